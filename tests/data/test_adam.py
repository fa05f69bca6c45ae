"""ADaM's flags and visits. Expected values are the cells written here, or published results where a test says so."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import trialwright as tw

TRIAL = """USUBJID,SITE,EFFFL,PARAMCD,PARAM,AVISIT,AVISITN,ADY,AVAL,ABLFL,ANL01FL,DTYPE
S-1,701,Y,HAMD,Depression,Screening,-1,-7,20,,Y,
S-1,701,Y,HAMD,Depression,Day 1,0,1,30,,Y,
S-1,701,Y,HAMD,Depression,Baseline,0,,25,Y,,AVERAGE
S-1,701,Y,HAMD,Depression,  Week 2,2,12,19,,,
S-1,701,Y,HAMD,Depression,  Week 2,2,15,18,,Y,
S-1,701,Y,HAMD,Depression,Unscheduled 2.1,2.1,18,17,,Y,
S-1,701,Y,HAMD,Depression,Week 4,4,15,18,,Y,LOCF
S-1,701,Y,HAMD,Depression,End of Treatment,99,15,18,,Y,
S-2,702,Y,HAMD,Depression,Baseline,0,2,22,Y,Y,
S-2,702,Y,HAMD,Depression,Week 4,4,29,11,,Y,
S-3,702,Y,HAMD,Depression,Screening,-1,-5,27,,Y,
S-3,702,Y,HAMD,Depression,Week 2,2,16,26,,Y,
S-4,703,N,HAMD,Depression,Baseline,0,1,21,Y,Y,
"""


@pytest.mark.parametrize(("time", "times"), [(None, [0, 14, 0, 28, 15]), ("AVISITN", [0, 2, 0, 4, 2])])
@pytest.mark.parametrize("choice", [{"population": "efffl"}, {"where": "EFFFL == 'Y'"}, {"where": {"EFFFL": "Y"}}])
def test_the_flags_choose_the_records_and_the_one_baseline(time, times, choice, read):
    data = read(TRIAL, time=time, **choice)
    assert data.times.tolist() == times
    assert data.scores("HAMD").tolist() == [25, 18, 22, 11, 26]
    assert data.labels(data.visit)[1] == ("Baseline", "Week 2", "Week 4")
    assert data.population == (
        "EFFFL is Y: 3 of 4 subjects.",
        "Records flagged by ANL01FL; 1 imputed one (LOCF) is left out.",
        "Left out: 2 records at no scheduled visit (Unscheduled 2.1, End of Treatment).",
        "Left out: 3 records up to time 0 that ABLFL does not flag as baseline.",
    )


def test_imputed_records_are_kept_on_request_at_their_visit(read):
    data = read(TRIAL, imputed=True, where="USUBJID == 'S-1'")
    assert (data.times.tolist(), data.scores("HAMD").tolist()) == ([0, 2, 4], [25, 18, 18])
    with pytest.raises(tw.InputError, match="ADY cannot be the time"):
        read(TRIAL, imputed=True, time="ADY")


def test_flags_that_were_not_applied_are_named_and_counted(read):
    assert any("Of 4 subjects, they mark: EFFFL 3" in note and "--population" in note for note in read(TRIAL).notes)
    with pytest.raises(tw.InputError, match="takes a flag"):
        read(TRIAL, population="SITE")


def test_another_analysis_flag_takes_the_place_of_the_first(read):
    content = "USUBJID,ADY,AVAL,ANL01FL,ANL02FL\nA,1,5,Y,Y\nA,8,6,Y,\nA,9,7,,Y\n"
    assert read(content, where="ANL02FL == 'Y'").scores("AVAL").tolist() == [5, 7]


def test_a_flagged_average_is_its_visits_record(read):
    content = "USUBJID,AVISITN,AVAL,ANL01FL,DTYPE\nA,1,5,,\nA,1,6,,\nA,1,5.5,Y,AVERAGE\nA,2,3,Y,\nA,2,4,Y,AVERAGE\n"
    assert read(content).scores("AVAL").tolist() == [5.5, 3]


def test_two_baselines_are_refused_unless_they_are_those_of_periods(read):
    content = "USUBJID,APERIOD,ADY,AVAL,ABLFL\nA,1,1,5,Y\nA,1,8,4,\nA,2,15,6,Y\n"
    assert read(content).times.tolist() == [0, 7, 14]
    with pytest.raises(tw.InputError, match=r"ABLFL flags two baselines .* row 2 .* row 4"):
        read(content, drop="APERIOD")


@pytest.mark.parametrize(
    ("header", "visits", "times"),
    [
        ("AVISITN", ["0", "4", "8", "99"], [0, 4, 8]),
        ("AVISITN", ["0", "12", "24", "98", "999"], [0, 12, 24]),
        ("AVISITN", ["1", "43", "85", "99"], [1, 43, 85, 99]),
        ("AVISITN", ["8", "99"], [8]),
        ("AVISITN,ADY", ["0,1", "4,29", "8,57", "900,30", "999,57"], [0, 4, 8]),
        ("AVISITN,ADY", ["0,1", "7,8", "14,15", "100,101"], [0, 7, 14, 100]),
        ("visit", ["0", "1", "2", "99"], [0, 1, 2]),
        ("week", ["0", "1", "2", "99"], [0, 1, 2, 99]),
        ("AVISITN,AVISIT", ["0,Baseline", "7,Week 1", "98,Week 14"], [0, 7, 98]),
        ("AVISITN,AVISIT", ["0,Baseline", "4,Week 4", "8,Week 8 (End of Treatment)", "9,Early Termination"], [0, 4, 8]),
        ("AVISITN,AVISIT", ["0,Baseline", "4,Week 4", "98,Weeks 4-24"], [0, 4]),
        ("AVISIT", ["Baseline", "Week 4", "Unscheduled", "EOT"], [0, 4]),
        ("VISITNUM,VISIT", ["0,BASELINE", "1,WEEK 2", "1.1,UNSCHEDULED 1.1"], [0, 1]),
    ],
)
def test_only_scheduled_visits_are_times(header, visits, times, read):
    content = f"USUBJID,{header},AVAL\n" + "".join(f"A,{visit},5\n" for visit in visits)
    assert read(content, time=header.split(",")[0]).times.tolist() == times


def test_a_visit_with_a_doubtful_name_can_be_given_a_time(read):
    content = "USUBJID,AVISIT,AVISITN,AVAL\nA,Baseline,0,5\nA,Week 4,4,5\nA,End of Treatment,8,3\nA,NA,9,3\n"
    assert read(content, recode={"AVISIT": {"End of Treatment": 8}}).times.tolist() == [0, 4, 8]


@pytest.mark.parametrize(
    ("header", "value"), [("PARAMCD,AVALC,AVAL", "AVAL"), ("PCTESTCD,PCORRES,PCSTRESN", "PCSTRESN")]
)
def test_a_result_below_the_limit_is_not_taken_for_a_missing_one(header, value, read):
    content = f"USUBJID,ADY,{header}\nA,1,X,<1,\nA,2,X,5,5\nA,2,Y,7,7\n"
    assert read(content).scores("Y")[1] == 7
    with pytest.raises(tw.InputError, match=f"censored.*'<1'.*below=1.*recode=.'{value}'"):
        read(content).scores("X")
    assert read(content, recode={value: {"<1": 1}}).scores("X").tolist() == [1, 5]


def test_what_the_file_says_of_itself_survives_changes(read):
    data = tw.read(read(TRIAL, where="USUBJID != 'S-4'"), factors="site")
    changed = replace(data.take_rows(np.arange(4)).with_columns(x=1), notes=()).take_subjects([1, 0])
    for each in (data, pickle.loads(pickle.dumps(changed))):
        assert (each.visit, each.title("hamd"), each.title("ady")) == ("AVISIT", "Depression", "ADY")
        assert [each.is_factor(name) for name in ("SITE", "AVISIT", "HAMD")] == [True, True, False]
        assert each.population[0] == "A condition on USUBJID: 3 of 4 subjects."
        assert each.selection_names_subjects
    plain = read("ID,TIME,DV\n1,0,5\n")
    assert (plain.visit, plain.population, plain.selection_names_subjects) == (None, (), False)


def test_a_column_stored_as_text_or_with_labels_is_a_factor_and_still_a_score(tmp_path):
    frame = pd.DataFrame({"ID": [1, 2, 3], "site": ["701", "702", "701"], "y": [1, 2, 2], "age": [50, 60, 99]})
    labels = {"y": {1: "mild", 2: "severe"}, "age": {99: "or more"}}
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels, column_labels={"y": "Severity"})
    frame.astype({"y": "category"}).to_parquet(tmp_path / "a.parquet")
    for source in (tmp_path / "a.sav", frame.astype({"y": "category"})):
        data = tw.read(source)
        assert [data.is_factor(name) for name in ("site", "y", "age")] == [True, True, False]
        assert data.labels("site")[1] == ("701", "702")
        assert (data.scores("y").tolist(), data.scores("site").tolist()) == ([1, 2, 2], [701, 702, 701])
    assert tw.read(tmp_path / "a.parquet").is_factor("site")
    assert tw.read(tmp_path / "a.sav").title("y") == "Severity"
    assert not tw.read(frame.astype(str)).is_factor("age")
    assert not tw.read(frame.assign(age=["50", ".", "61"])).is_factor("age")


def test_an_error_can_do_without_the_subjects_label(read):
    frame = pd.DataFrame({"who": ["Ann", "Ann"], "TIME": [0, 1], "DV": [5, 99]})
    for source in (frame, frame.set_index("who")):
        with pytest.raises(tw.InputError, match="who Ann") as caught:
            tw.read(source, subject="who").scores("DV", 0, 10)
        anonymous = pickle.loads(pickle.dumps(caught.value)).anonymous
        assert "DV is 99" in anonymous
        assert "Ann" not in anonymous
    assert tw.InputError("No label.").anonymous == "No label."


@pytest.mark.parametrize("time", ["ADY", "AVISITN"])
@pytest.mark.parametrize(
    ("file", "score"), [("cdisc_adas.csv", "ACTOT"), ("cdisc_npi.csv", "NPTOT"), ("cdisc_cibic.xpt", "CIBICVAL")]
)
def test_the_cdisc_pilot_has_the_records_that_pandas_selects(file, score, time, trial_file):
    path = trial_file(file)
    table = pd.read_csv(path) if file.endswith("csv") else pyreadstat.read_xport(path)[0]
    table = table[(table.EFFFL + table.ANL01FL + table.DTYPE.fillna("") == "YY") & (score == table.PARAMCD)]
    table = table.sort_values(["USUBJID", "AVISITN"])
    data = tw.read(path, arm="TRTP", population="EFFFL", time=time)
    observed = ~np.isnan(data.scores(score))
    assert_array_equal(data.scores(score)[observed], table.AVAL)
    assert_array_equal(data.frame[data.visit][observed], table.AVISIT.str.strip())
    assert_array_equal(data.times[observed] <= 0, table.AVISITN == 0)
    assert (len(data.subjects), data.title(score)) == (234, table.PARAM.iloc[0])


def test_the_cibic_ancova_with_locf_is_the_published_one(trial_file):
    """Table 14-3.02 of the CDISC pilot: the low dose against placebo has p = 0.489."""
    data = tw.read(trial_file("cdisc_cibic.xpt"), population="EFFFL", imputed=True)
    assert data.is_factor("SITEGR1")
    rows = data.frame[data.times == 24]
    terms = pd.get_dummies(rows[["SITEGR1", "TRTP"]].astype(str), drop_first=True).assign(one=1).to_numpy(float)
    estimates, (squares,), rank, _ = np.linalg.lstsq(terms, rows["CIBICVAL"])
    df = len(rows) - rank
    t = estimates[-2] / np.sqrt(squares / df * np.linalg.inv(terms.T @ terms)[-2, -2])
    assert (df, round(2 * stats.t.sf(abs(t), df), 3)) == (221, 0.489)
