"""NONMEM's data items and tables. Expected values follow from NM-TRAN's rules, or from a closed form."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import trialwright as tw
from trialwright.data import read_table


def lines(text):
    return text.replace(" ", "\n") + "\n"


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("DATE", "01/02/2020", "01/03/2020"),
        ("DATE", "2020-01-02", "2020-01-03"),
        ("DATE", "31/01/2020", "01/02/2020"),
        ("DATE=DROP", "7", "8"),
        ("DAT1", "02/01/2020", "03/01/2020"),
        ("DAT2", "20-01-02", "20-01-03"),
        ("DAT3", "2020-02-01", "2020-03-01"),
    ],
)
def test_a_date_and_a_clock_time_are_hours_from_the_first_record(name, first, second, read):
    data = read(lines(f"ID,{name},TIME,AMT,ADDL,II,DV,ARM 1,{first},8:00,100,2,12,.,a 1,{second},9:30,.,.,.,5,a"))
    assert data.times.tolist() == [0, 12, 24, 25.5]
    assert data.numbers("AMT").tolist() == [100, 100, 100, 0]


def test_times_of_day_with_no_date(read):
    content = lines("ID,TIME,DV,MDV 1,8:00,7,0 1,14:45,3,0 2,10:00,8,0")
    assert read(content).times.tolist() == read(content, drop="MDV", start="first").times.tolist() == [0, 6.75, 0]
    assert read(content, start="8:00").times.tolist() == [0, 6.75, 2]
    with pytest.raises(tw.InputError, match="begin at different ones"):
        read(content, drop="MDV")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ID,DATE,TIME,DV 1,1,8,7 1,2,8.5,3", "write it like 8:30"),
        ("ID,TIME,AMT,ADDL,II 1,2024-01-01T08:00,5,1,12", "the unit of II"),
        ("ID,TIME,DOSE,ADDL,II,EVID,DV 1,0,5,2,1,1,. 1,1,0,.,.,0,3", "no AMT to repeat"),
        ("ID,TIME,AMT,EVID,DV 1,0,5,5,. 1,1,0,0,3", "EVID is 5 in row 2"),
        ("ID,TIME,AMT,EVID,DV 1,0,5,1,. 1,1,5,0,3", "AMT is 5 in row 3 .* no dose"),
        ("ID,TIME,DV,LIMIT 1,0,5,. 1,1,1,0", "LIMIT is 0 in row 3"),
        ("ID,TIME,DV 1,0,1 2,0,1 3,0,1 4,0,1 C5,0,999", "'C5' .* marks a comment"),
    ],
)
def test_what_is_not_honoured_is_refused_by_name(content, message, read):
    with pytest.raises(tw.InputError, match=message):
        read(lines(content))


def test_items_that_change_nothing_are_accepted(read):
    data = read(lines("ID,TIME,AMT,CMT,DUR,CENS,LIMIT,DV 1,0,5,1,0,0,.,. 1,1,0,2,.,0,.,3 2,0,5,0,0,0,.,."))
    assert_array_equal(data.scores("DV"), [nan, 3, nan])
    assert read(lines("id,time,cens 1,5,1 2,7,0")).scores("cens").tolist() == [1, 0]


def test_further_doses_bring_no_old_covariates_back(read):
    """Closed form: each dose decays at the rate of the row that ends each interval, 0.1 up to time 6 and 0.2 after."""
    data = read(lines("ID,TIME,AMT,ADDL,II,K,DV 1,0,100,2,12,0.1,. 1,6,0,0,0,0.1,1 1,30,0,0,0,0.2,1"))
    amount = 0.0
    for gap, rate, dose in zip(np.diff(data.times, prepend=0), data.numbers("K"), data.numbers("AMT"), strict=True):
        amount = amount * np.exp(-rate * gap) + dose
    assert_allclose(amount, 100 * np.exp([-0.6 - 0.2 * 24, -0.2 * 18, -0.2 * 6]).sum())


@given(st.integers(1, 99), st.integers(1, 30))
def test_a_trough_comes_before_the_further_dose_at_its_time_whatever_the_rounding(hundredths, count):
    rows = {"ID": 1, "TIME": [0, hundredths * count / 100], "AMT": [5, 0], "ADDL": [count, 0], "II": hundredths / 100}
    data = tw.read(rows)
    assert data.numbers("AMT").tolist()[-2:] == [0, 5]
    assert data.times[-1] == data.times[-2]


@pytest.mark.parametrize(
    "content",
    [
        "ID,TIME,AMT,DV 1,0,100,. 1,1,0,2 1,4,0,1 2,0,100,. 2,1,0,4 1,0,200,. 1,2,0,6",
        "ID,TIME,AMT,DV 1,0,100,. 1,1,0,2 1,4,0,1 1,0,200,. 1,2,0,6 2,0,100,. 2,1,0,4",
        "ID,TIME,DV 1,0,5 1,1,2 1,4,1 2,0,5 2,1,4 1,0.5,5 1,2,6",
    ],
)
def test_an_id_whose_time_starts_again_is_never_merged_silently(content, read):
    with pytest.raises(tw.InputError, match=r"starts again: row \d.*reused_ids='new'.*reused_ids='same'") as caught:
        read(lines(content), repeats=True)
    assert "repeats" not in str(caught.value)
    assert "ID 1" not in caught.value.anonymous
    assert np.diff(read(lines(content), reused_ids="same").starts).tolist() == [5, 2]
    data = read(lines(content), reused_ids="new")
    assert (data.subjects.tolist(), np.diff(data.starts).tolist()) == ([(1, 1), (1, 2), (2, 1)], [3, 2, 2])


@pytest.mark.parametrize("order", [["DVID", "ID", "TIME"], ["ID", "DVID", "TIME"], ["TIME", "ID"], ["text"], None])
def test_other_orders_of_rows_are_no_reuse(order):
    rows = pd.MultiIndex.from_product([range(20), [0, 2, 4, 8, 12], [1, 2]], names=["ID", "TIME", "DVID"]).to_frame(
        False
    )
    rows = rows.assign(DV=range(len(rows)), text=rows["ID"].astype(str) + " week " + rows["TIME"].astype(str))
    data = tw.read(rows.sort_values(order) if order else rows.sample(frac=1, random_state=1))
    assert data.scores("DV1").tolist() == rows["DV"].tolist()[::2]


def table(names, *rows):
    return f"TABLE NO.  1\n {names}\n" + "".join("".join(f" {cell:11.4E}" for cell in row) + "\n" for row in rows)


def test_a_tables_residuals_tell_its_doses_from_its_zeros(read):
    rows = [(1, 0, 0, 0, 0), (1, 1, 0, 0, 0), (1, 2, 20, 19, 1), (1, 12, 0, 25, 0), (1, 14, 0, 2, -2), (1, 15, 3, 3, 0)]
    assert_array_equal(read(table("ID TIME DV PRED RES", *rows)).scores("DV"), [nan, 0, 20, nan, 0, 3])
    with pytest.raises(tw.InputError, match="Add MDV"):
        read(table("ID TIME DV", *(row[:3] for row in rows)))


def test_a_tables_rounded_ids_are_refused_and_fortrans_numbers_are_read(read):
    with pytest.raises(tw.InputError, match=r"1.0100E\+05: their last digits are lost"):
        read(table("ID TIME DV", (101001, 0, 5), (101002, 1, 6)))
    assert read(table("ID TIME DV", (99999, 0, 5))).subjects.tolist() == [99999]
    assert read("ID,P\n1,1.2340-100\n2,-2.5D+01\n3,0.5\n").numbers("P").tolist() == [1.234e-100, -25, 0.5]


@pytest.mark.parametrize(
    "content",
    [
        "C ID,TIME,DOSE=AMT,DV=CONC,RATE=DROP\n1,0,5,0,9\nC1,1,0,99,9\n1,2,0,3,9\n",
        "C ID TIME AMT DV\n1 0 5 0\n1 2 0 3\n",
        "CID,TIME,AMT,DV\n1,0,5,0\n1,2,0,3\n",
        "C$INPUT,ID,TIME,AMT,DV\n1,0,5,0,\n1,2,0,3,\n",
    ],
)
def test_a_headers_marks_and_synonyms(content, read):
    data = read(content)
    assert data.subjects.tolist() == [1]
    assert_array_equal(data.scores("DV"), [nan, 3])


def test_marked_rows_are_left_out_among_ids_of_text(read, saved):
    assert read(lines("ID,TIME,DV S1,0,5 #S1,1,30 @S2,0,9 S3,0,7")).scores("DV").tolist() == [5, 7]
    assert read_table(saved("ID,DV\n#1,5\n#2,6\n\n"))["ID"].tolist() == ["#1", "#2"]


@pytest.mark.parametrize("cell", ["<1.0", "BLQ", "BQL", "< LLOQ", "below LOQ", ">500"])
def test_a_value_beyond_a_limit_is_to_be_censored_and_not_dropped(cell, read):
    content = f"ID,TIME,DV\n1,0,5\n1,1,{cell}\n"
    with pytest.raises(tw.InputError, match=r"tw\.Censored\(.*recode=") as caught:
        read(content).scores("DV")
    assert "missing" not in str(caught.value)
    assert read(content, recode={"DV": {cell: 1}}).scores("DV").tolist() == [5, 1]


@pytest.mark.parametrize("code", [-99, -999])
def test_a_likely_code_for_a_missing_value_is_asked_about(code, read):
    content = lines(f"ID,TIME,WT,CHG,DV 1,0,70,-3,5 2,{code},{code},{code},{code}")
    for use in (lambda data: data.numbers("WT"), lambda data: data.scores("DV")):
        with pytest.raises(tw.InputError, match=f"Is {code} a code"):
            use(read(content))
    assert read(content).numbers("CHG").tolist() == [-3, code]
    assert_array_equal(read(content, missing=[code]).numbers("WT"), [70, nan])
    assert read(content, missing={"wt": []}).numbers("WT").tolist() == [70, code]


def test_the_answers_about_a_code_hold_for_a_column_per_visit(read):
    content, wide = "ID,a,b\n1,1,-99\n", {"y": {0: "a", 1: "b"}}
    assert_array_equal(read(content, wide=wide, missing={"y": [-99]}).scores("y"), [1, nan])
    assert read(content, wide=wide, missing={"y": []}).scores("y").tolist() == [1, -99]


def test_further_doses_need_the_unit_of_durations():
    frame = pd.DataFrame({"ID": 1, "TIME": pd.to_timedelta([0], unit="h"), "AMT": 5, "ADDL": 1, "II": 12, "MDV": 0})
    with pytest.raises(tw.InputError, match="the unit of II"):
        tw.read(frame)
    assert tw.read(frame.assign(II=pd.Timedelta(hours=12))).times.tolist() == [0, 0.5]
