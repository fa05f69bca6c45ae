import contextlib
import csv
import io

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import trialwright as tw

ARMS = ["placebo", "None", "5 µg", "Drug, high", "a;b", 'the "new" one', "Ärzte", "=1+1", "O'Brien"]
VISITS = st.lists(st.tuples(st.integers(1, 2000), st.integers(-8, 400)), min_size=2, max_size=25, unique=True)


@st.composite
def trials(draw):
    visits = sorted(draw(VISITS))
    scores = st.one_of(st.integers(0, 35), st.integers(-9999, 9999).map(lambda number: number / 100), st.just(np.nan))
    rows = [(subject, time / 4, draw(st.sampled_from(ARMS)), float(draw(scores))) for subject, time in visits]
    return pd.DataFrame(rows, columns=["ID", "TIME", "ARM", "DV"])


@st.composite
def files(draw, trial):
    """The trial, with its rows and columns in any order, in any dialect."""
    frame = trial.iloc[draw(st.permutations(range(len(trial))))][draw(st.permutations(list(trial)))]
    separator, decimal = draw(st.sampled_from([",.", ",,", ";.", ";,", "\t.", "\t,", "|.", " ."]))
    ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    text = frame.to_csv(
        index=False,
        sep=separator,
        decimal=decimal,
        lineterminator=ending,
        na_rep=draw(st.sampled_from([".", "NA"] if separator == " " else [".", "NA", ""])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL])),
    )
    title = draw(st.sampled_from(["", "Study 12\n", "Results; final, checked\n\n"])).replace("\n", ending)
    return (title + text).encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))


@settings(max_examples=120)
@given(st.data())
def test_a_table_in_any_dialect_reads_back_the_same(choices):
    trial = choices.draw(trials())
    data = tw.read(io.BytesIO(choices.draw(files(trial))))
    pd.testing.assert_frame_equal(data.frame[list(trial)].reset_index(drop=True), trial, check_dtype=False)


@given(trials(), st.randoms(use_true_random=False))
def test_the_order_of_subjects_is_the_same_for_numbers_and_text(trial, random):
    shuffled = trial.sample(frac=1, random_state=random.randrange(1000))
    padded = shuffled.assign(ID=shuffled["ID"].map("{:05d}".format))
    assert tw.read(shuffled).frame.index.tolist() == tw.read(padded).frame.index.tolist() == trial.index.tolist()


@given(trials(), trials())
def test_a_long_table_equals_the_wide_one(first, second):
    parts = {"A": first.dropna(), "B": second.dropna()}
    if all(len(part) for part in parts.values()):
        long = pd.concat([part.assign(DVID=name) for name, part in parts.items()]).drop(columns="ARM")
        wide = long.pivot(index=["ID", "TIME"], columns="DVID", values="DV").reset_index()
        np.testing.assert_array_equal(tw.read(long).frame[["ID", "TIME", "A", "B"]], wide)


PIECES = ["ID", "TIME", "DV", "AMT", "MDV", "DVID", "ADDL", "II", "C", "1", "0", "2.5", "1,234", "-", "x", "NA", "."]
PIECES += ["inf", "1e999", "2024-01-31", "1/2/03", "8:00", "Week 2", "#", '"', "", " ", "é", "\0", "TABLE NO."]
STARTS = [b"", b"ID,TIME,DV\n", b"\xff\xfe", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"$FL2", b"PAR1\x15", b"<stata_dta>"]


@st.composite
def jumbles(draw):
    """Text that comes near enough to a trial's to get past the first checks."""
    header = ["ID", *draw(st.lists(st.sampled_from(PIECES[1:9]), max_size=4))]
    cell = st.one_of(st.sampled_from(["0", "1", "2"]), st.sampled_from(PIECES))
    rows = draw(st.lists(st.lists(cell, min_size=len(header), max_size=len(header)), max_size=6))
    return "\n".join(map(draw(st.sampled_from(",;\t ")).join, [header, *rows])).encode()


@settings(max_examples=250)
@given(st.one_of(jumbles(), st.tuples(st.sampled_from(STARTS), st.binary(max_size=300)).map(b"".join)))
def test_any_bytes_give_data_or_an_input_error(content):
    with contextlib.suppress(tw.InputError):
        data = tw.read(io.BytesIO(content))
        assert "subject" in str(data)
        assert len(data.scores("DV")) == len(data.frame) == data.starts[-1]
