"""NONMEM's and CDISC's conventions, baselines, and a column per visit."""

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

import trialwright as tw


@pytest.mark.parametrize(
    "content",
    [
        "ID,TIME,MDV,DV\n1,0,1,0\n1,1,0,5\n1,2,0,0\n",
        "ID,TIME,EVID,DV\n1,0,2,0\n1,1,0,5\n1,2,.,0\n",
        "ID,TIME,AMT,DV\n1,0,25,0\n1,1,.,5\n1,2,0,0\n",
        "ID,TIME,AMT,EVID,MDV,DV\n1,0,25,4,1,BLQ\n1,1,.,0,0,5\n1,2,.,0,0,0\n",
    ],
)
def test_events_stay_as_rows_but_are_no_observations(content, read):
    data = read(content)
    assert_array_equal(data.scores("DV"), [nan, 5, 0])
    assert "1 row of 3" in data.notes[0]


def test_rows_at_one_time_keep_the_files_order_and_no_dose_is_zero(read):
    data = read("ID,TIME,AMT,DV\n2,0,1,.\n1,12,.,7\n1,12,30,.\n1,0,25,.\n")
    assert data.numbers("AMT").tolist() == [25, 0, 30, 1]
    assert data.frame.index.tolist() == [5, 3, 4, 2]


def test_additional_doses_are_written_out_after_a_trough_at_the_same_time(read):
    data = read("ID,TIME,AMT,ADDL,II,DV\n1,0,10,2,12,.\n1,12,.,.,.,3\n1,30,.,.,.,4\n2,0,20,1,6,.\n")
    assert data.times.tolist() == [0, 12, 12, 24, 30, 0, 6]
    assert data.numbers("AMT").tolist() == [10, 0, 10, 10, 0, 20, 20]
    assert not data.numbers("ADDL").any()


def test_additional_doses_do_not_repeat_the_score_of_their_row(read):
    data = read("ID,TIME,AMT,ADDL,II,MDV,DV\n1,0,10,2,1,0,3\n1,5,0,0,0,0,6\n")
    assert_array_equal(data.scores("DV"), [3, nan, nan, 6])


@pytest.mark.parametrize(
    ("item", "values", "message"),
    [
        ("SS", (1, 0), "SS is 1 in row 2 .* II"),
        ("RATE", (-3, 0), "RATE is -3 in row 2"),
        ("ADDL", (3, 0), "ADDL is 3 in row 2 .* II"),
        ("ADDL", ("two", 0), "ADDL must be a number"),
        ("RATE", ("slow", 0), "RATE must be a number"),
        ("EVID", (1, 7), "EVID is 7 in row 3"),
        ("MDV", (1, "x"), "MDV must be a number"),
    ],
)
def test_other_dose_items_are_refused_by_name(item, values, message, read):
    content = f"ID,TIME,AMT,{item},DV\n1,0,10,{values[0]},.\n1,1,0,{values[1]},5\n"
    with pytest.raises(tw.InputError, match=message):
        read(content)
    assert_array_equal(read(content, drop=item).scores("DV"), [nan, 5])


def test_a_dose_on_every_row_is_explained(read):
    with pytest.raises(tw.InputError, match=r"No row .* is an observation.*drop=\['AMT'\]"):
        read("ID,TIME,AMT,DV\n1,0,10,4\n1,1,10,5\n")


@pytest.mark.parametrize("key", ["DVID", "CMT"])
def test_nonmem_endpoints_get_a_column_each_and_doses_keep_their_place(key, read):
    data = read(f"ID,TIME,AMT,{key},DV\n1,0,0,2,7\n1,0,0,1,20\n1,0,5,0,0\n1,0,0,3,1.5\n1,4,0,1,18\n")
    assert data.endpoints == ("DV1", "DV2", "DV3")
    assert data.numbers("AMT").tolist() == [0, 5, 0, 0]
    assert_array_equal(data.scores("DV1"), [20, nan, nan, 18])
    assert_array_equal(data.scores("DV2"), [7, nan, nan, nan])
    assert_array_equal(data.scores("DV3"), [nan, nan, 1.5, nan])
    with pytest.raises(tw.InputError, match=f"{key} has several values.*DV1, DV2, DV3"):
        data.scores("DV")
    with pytest.raises(tw.InputError, match="DV1 is 20 in row 3 "):
        data.scores("DV1", 0, 10)


def test_one_dvid_leaves_dv_as_it_is(read):
    assert read("ID,TIME,DVID,DV\n1,0,1,4\n1,1,1,5\n").endpoints == ("DV",)


ADAM = """USUBJID,SUBJID,TRTP,PARAMCD,PARAM,AVISITN,ADY,AVAL,BASE,DTYPE
S-02,2,Drug,HAMD,Depression,1,8,15,24,
S-02,2,Drug,HAMD,Depression,2,15,15,24,LOCF
S-02,2,Drug,HAMA,Anxiety,1,8,9,12,
S-01,1,Placebo,HAMD,Depression,1,7,20,21,
S-01,1,Placebo,HAMD,Depression,2,16,19,21,
S-01,1,Placebo,HAMA,Anxiety,2,16,11,14,
S-01,1,Placebo,HAMA,Anxiety,1,,,14,
"""


def test_adam_needs_no_options_and_its_imputed_rows_are_left_out(read):
    data = read(ADAM)
    assert (data.subject, data.time, data.endpoints) == (("USUBJID",), "ADY", ("HAMA", "HAMD"))
    assert data.times.tolist() == [6, 15, 7]  # Study day 1 is the day of the first dose.
    assert_array_equal(data.scores("HAMD"), [20, 19, 15])
    assert_array_equal(data.scores("HAMA"), [nan, 11, 9])
    assert "Left out 1 row as imputed or derived (DTYPE LOCF): 3." in data.notes
    with pytest.raises(tw.InputError, match="HAMA, HAMD"):
        data.scores("AVAL")


def test_adams_base_is_each_endpoints_own(read):
    data = read(ADAM, time="AVISITN", baseline="BASE")
    assert data.times.tolist() == [0, 1, 2, 0, 1]
    assert_array_equal(data.scores("HAMD"), [21, 20, 19, 24, 15])
    assert_array_equal(data.scores("HAMA"), [14, nan, 11, 12, 9])


def test_one_parameter_answers_to_its_code_and_to_aval(read):
    data = read(ADAM, where="PARAMCD == HAMD", baseline={"AVAL": "BASE"})
    assert data.scores("AVAL").tolist() == data.scores("HAMD").tolist() == [21, 20, 19, 24, 15]


def test_sdtm_finds_its_baseline_visit_by_the_flag(read):
    data = read("USUBJID,QSTESTCD,QSSTRESN,QSBLFL,VISITNUM\nA,PAIN,8,,1\nA,PAIN,7,Y,2\nA,PAIN,4,,3\n")
    assert data.times.tolist() == [-1, 0, 1]
    assert data.scores("PAIN").tolist() == [8, 7, 4]


def test_any_long_table_and_its_repeats(read):
    data = read("id,week,test,result\n1,0,a,3\n1,0,b,yes\n1,0,a,4\n", long=("test", "result"))
    assert_array_equal(data.scores("b"), [1, nan])
    with pytest.raises(tw.InputError, match=r"two scores .* row 2 .* and row 4 "):
        data.scores("a")


VISITS = "id,week,arm,pre,y,other\n2,2,b,30,25,1\n2,4,b,30,24,2\n1,2,a,20,18,3\n3,2,a,,9,4\n"


def test_a_baseline_column_becomes_the_row_at_time_zero(read):
    with pytest.raises(tw.InputError, match=r"y has no baseline.*baseline=\{'y': COLUMN\}"):
        read(VISITS).require_baseline("y")
    data = read(VISITS, baseline={"Y": "pre"})
    data.require_baseline("y")
    assert data.times.tolist() == [0, 2, 0, 2, 4, 2]
    assert data.scores("y").tolist() == [20, 18, 30, 25, 24, 9]
    assert data.frame["arm"].tolist() == list("aabbba")
    assert data.frame.index.fillna(0).tolist() == [0, 4, 0, 2, 3, 5]
    with pytest.raises(tw.InputError, match=r"other is missing in the baseline row made from pre .*\(id 1, week 0\)"):
        data.require("other", np.ones(6, dtype=bool))


def test_a_baseline_row_observes_no_other_score(read):
    data = read("id,week,pre,y,z\n1,6,20,18,3\n", baseline={"y": "pre"})
    assert_array_equal(data.scores("z"), [nan, 3])


def test_a_baseline_that_has_its_row_already_is_not_counted_twice(read):
    data = read("ID,TIME,B,DV\n1,0,5,5\n1,1,5,4\n2,-1,6,6\n2,1,6,3\n3,0,7,\n4,1,8,2\n", baseline="B")
    assert data.times.tolist() == [0, 1, -1, 1, 0, 0, 1]
    assert data.scores("DV").tolist() == [5, 4, 6, 3, 7, 8, 2]


def test_a_baseline_comes_before_the_first_dose(read):
    data = read("ID,TIME,AMT,MDV,B,DV\n1,0,10,1,5,0\n1,1,0,0,5,4\n", baseline="B")
    assert data.numbers("AMT").tolist() == [0, 10, 0]
    assert_array_equal(data.scores("DV"), [5, nan, 4])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ID,TIME,B,DV\n1,1,5,4\n1,2,6,4\n", "B is 5 in row 2 .* and 6 in row 3"),
        ("ID,TIME,B,DV\n1,0,5,4\n", "DV is 4 in row 2 .* baseline in B is 5.*start="),
        ("ID,TIME,B,y\n1,1,5,4\n", "Say which score B is the baseline of"),
    ],
)
def test_a_doubtful_baseline_is_refused(content, message, read):
    with pytest.raises(tw.InputError, match=message):
        read(content, baseline="B")


def test_the_antidepressant_trial_gains_a_baseline_for_each_patient(trial_file):
    """Goldstein et al. (2004): 172 patients, 84 of them on the drug; the file has 608 rows."""
    data = tw.read(trial_file("antidepressant.csv"), time="RELDAYS", arm="THERAPY", baseline={"HAMDTL17": "BASVAL"})
    assert len(data) == 608 + 172
    assert data.summary()["arms"] == {"DRUG": 84, "PLACEBO": 88}
    assert_array_equal(data.scores("HAMDTL17", 0, 52, True)[data.starts[:-1]], data.numbers("BASVAL")[data.starts[:-1]])


def test_a_column_per_visit(read):
    wide = {"score": {0: "pre", 2: "month2"}, "qol": {2: "q2"}}
    data = read("arm,pre,month2,q2\na,29,2,5\nb,32,,6\n", wide=wide)
    assert (data.subjects.tolist(), data.times.tolist()) == ([1, 2], [0, 2, 0, 2])
    assert_array_equal(data.scores("score"), [29, 2, 32, nan])
    assert_array_equal(data.scores("qol"), [nan, 5, nan, 6])
    assert data.frame.index.tolist() == [2, 2, 3, 3]


def test_visits_may_be_named_by_numbers(read):
    data = read("Pain by week\nid,0,2,4\n7,9,8,5\n8,6,6,4\n", wide={"pain": {0: 0, 2: 2, 4: 4}}, time="week")
    assert data.scores("pain").tolist() == [9, 8, 5, 6, 6, 4]
