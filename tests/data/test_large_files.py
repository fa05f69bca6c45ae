"""Files of several batches, and the shortcuts that only long columns take. Expected values are the cells written."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trialwright as tw
from trialwright.data.columns import factorize, sorting
from trialwright.data.files.delimited import read_delimited

ROWS = 120_000


@pytest.fixture(scope="module")
def trial():
    rows = np.arange(ROWS)
    return pd.DataFrame({"ID": 3 * (rows // 8), "TIME": rows % 8, "DV": rows * 7 % 200})


@pytest.fixture(scope="module")
def text(trial):
    content = trial.to_csv(index=False)
    assert len(content) > 2**20
    return content


@given(st.lists(st.from_regex(r"[0-9]{0,3}|[0-9]{14,21}|[-+ ]1|0x1F|1e3|127|128", fullmatch=True), min_size=1))
def test_cells_keep_their_spelling(cells):
    content = "ID,DV\n" + "1,2\n" * 5 + "".join(f"1,{cell}\n" for cell in cells)
    source = read_delimited("trial.csv", content.encode(), ",", "ascii", None)
    assert source.frame["DV"].astype("str").tolist()[5:] == cells


@pytest.mark.parametrize(("cell", "score"), [("", np.nan), ("2.5", 2.5), ("-1", -1), ("70000", 70_000)])
def test_a_late_cell_of_another_kind_spoils_no_earlier_one(read, trial, text, cell, score):
    np.testing.assert_array_equal(read(f"{text}99999,0,{cell}\n").scores("DV"), [*trial["DV"], score])


def test_a_late_leading_zero_keeps_subjects_apart(read, text):
    assert {"3", "03"} <= set(read(f"{text}03,0,1\n").subjects)


def test_a_late_fault_is_named_by_its_row(read, text):
    with pytest.raises(tw.InputError, match=f"Row {ROWS + 2} .* has 4 values"):
        read(f"{text}99999,0,1,2\n99999,1,1\n")


@pytest.mark.parametrize("label", [int, "S{:06d}".format])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_long_file_comes_out_in_order(trial, label, shuffle):
    expected = trial.assign(ID=trial["ID"].map(label), ARM=np.where(trial["ID"] % 2, "drug", "placebo"))
    expected["ARM"] = expected["ARM"].mask(trial["ID"] % 5 == 0)
    written = expected.sample(frac=1, random_state=1) if shuffle else expected
    data = tw.read(io.StringIO(written.to_csv(index=False)))
    pd.testing.assert_frame_equal(data.frame.reset_index(drop=True), expected, check_dtype=False)
    codes, levels = data.labels("ARM")
    assert np.array([*levels, ""])[codes].tolist() == expected["ARM"].fillna("").tolist()


@pytest.mark.parametrize("limits", [(1,), (5, 3), (2**40, 2**40), (4, 2**50, 3, 2**20)])
def test_sorting_matches_numpys_lexsort(limits):
    random = np.random.default_rng(1)
    codes = [random.choice(random.integers(0, limit, 6), 500) for limit in limits]
    np.testing.assert_array_equal(sorting(*codes), np.lexsort(codes[::-1]))


def test_an_empty_column_is_said_to_have_no_levels(clean):
    with pytest.raises(tw.InputError, match="ARM is empty"):
        tw.read(clean.assign(ARM=None)).level("ARM", "Drug")


@pytest.mark.parametrize("last", ["S9999", "s0000a", "Z1", "a1", "7", "S0000"])
def test_sorted_text_ids_are_in_the_order_of_any_others(last, tmp_path):
    """Numbers come first, then the alphabet without regard to case; Python's sort gives the expected order."""
    labels = sorted([*(f"S{k:04}" for k in range(3000)), last])
    frame = pd.DataFrame({"ID": np.repeat(labels, 4), "TIME": np.arange(4 * len(labels))})
    frame.assign(DV=frame["TIME"] % 7).to_csv(tmp_path / "trial.csv", index=False)
    data = tw.read(tmp_path / "trial.csv")
    assert data.subjects.tolist() == sorted(set(labels), key=lambda label: (not label.isdigit(), label.lower()))
    assert data.frame.sort_values("TIME")["ID"].tolist() == frame["ID"].tolist()


def test_a_changed_column_does_not_keep_its_old_runs():
    parts = [pd.Series(np.repeat(labels, 6000), dtype="str") for labels in (["a", "b"], ["b", "c"])]
    column = pd.concat(parts, ignore_index=True)
    assert np.bincount(factorize(column)[0]).tolist() == [6000, 12_000, 6000]
    column[7000:9000] = "c"
    assert np.bincount(factorize(column)[0]).tolist() == [6000, 10_000, 8000]
