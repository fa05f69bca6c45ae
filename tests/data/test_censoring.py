"""Marks of censored values. Expected values follow from Monolix's and CDISC's conventions."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

import trialwright as tw


def ranges(data, name):
    marks = data.censoring(name)
    return list(zip(marks.side, marks.lower, marks.upper, strict=True))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("<1.0", (1, -inf, 1)),
        ("< 0,5", (1, -inf, 0.5)),
        ("BLQ (<0.05 ng/mL)", (1, -inf, 0.05)),
        ("<=1e-3", (1, -inf, 0.001)),
        ("<LLOQ", (1, -inf, inf)),
        ("not detected", (1, -inf, inf)),
        (">500", (-1, 500, inf)),
        ("ALQ", (-1, -inf, inf)),
    ],
)
def test_text(cell, expected, read):
    data = read(f"ID;TIME;DV\n1;0;2,5\n1;1;{cell}\n1;2;\n")
    assert ranges(data, "DV")[1] == expected
    assert data.scores("DV", censored=True)[0] == 2.5
    assert np.isnan(data.observed("DV")).tolist() == [False, False, True]


@pytest.mark.parametrize("cell", [">1,000", "<1 000", "<1.2.3", "below 5", "<b>4.2</b>", "<b>BLQ</b>"])
def test_a_limit_in_doubt_is_an_error(cell, read):
    with pytest.raises(tw.InputError, match="must be a number"):
        read(f'ID,TIME,DV\n1,0,2.5\n1,1,"{cell}"\n').scores("DV", censored=True)


def test_cens_and_limit(read):
    content = "ID,TIME,AMT,Y,CENS,LIMIT\n1,0,5,.,1,0\n1,1,.,1,1,0\n1,2,.,3,0,0\n1,3,.,9,-1,.\n"
    assert ranges(read(content), "Y") == [(0, -inf, inf), (1, 0, 1), (0, -inf, inf), (-1, 9, inf)]
    with pytest.raises(tw.InputError, match=r"LIMIT is 1 in row 3.*LLOQ"):
        read(content.replace("1,1,0\n", "1,1,1\n")).scores("Y", censored=True)
    with pytest.raises(tw.InputError, match="CENS is 2 in row 5"):
        read(content.replace("-1", "2"))


@pytest.mark.parametrize(("flag", "options"), [("BLQ", {}), ("LOW", {"censored": {"cp": "low"}})])
def test_a_flag_belongs_to_the_endpoint_of_its_row(flag, options, read):
    data = read(f"ID,TIME,DVID,DV,{flag}\n1,0,cp,.,1\n1,0,pca,90,.\n1,1,cp,4,0\n1,1,pca,80,0\n", **options)
    assert data.censoring("cp").side.tolist() == [1, 0]
    assert data.scores("pca").tolist() == [90, 80]


def test_a_flag_follows_the_score_to_another_scale_but_not_to_another_endpoint(read):
    data = read("ID,TIME,CONC,PAIN,BLQ\n1,0,0,7,1\n1,1,4,3,0\n1,2,2,5,0\n1,3,1,4,0\n")
    assert data.censoring("PAIN") is None
    with pytest.raises(tw.InputError, match="1 censored value"):
        data.with_columns(root=np.sqrt(data.numbers("CONC"))).scores("root")
    assert data.with_columns(BLQ=0).scores("CONC").tolist() == [0, 4, 2, 1]


def test_rows_that_mdv_leaves_out_are_noted(read):
    data = read("ID,TIME,DV,MDV,BLQ\n1,0,4,0,0\n1,1,0,1,1\n")
    assert_array_equal(data.scores("DV"), [4, nan])
    assert any("MDV leaves out 1 row that BLQ" in note for note in data.notes)


def test_an_imputed_concentration_is_still_censored(read):
    data = read("USUBJID,ADY,PARAMCD,AVAL,AVALC,ALLOQ\nA,1,X,0.5,<1,1\nA,2,X,5,5,1\n")
    assert ranges(data, "X")[0] == (1, -inf, 1)


def test_a_baseline_row_keeps_the_marks_of_the_others(read):
    data = read("ID,TIME,DV,B\n1,1,<2,9\n1,2,BLQ,9\n1,3,4,9\n", baseline="B")
    assert ranges(data, "DV") == [(0, -inf, inf), (1, -inf, 2), (1, -inf, inf), (0, -inf, inf)]


def test_a_survival_table_has_a_subject_in_each_row_and_its_own_meaning_of_cens(read):
    data = read("futime,cens,age\n9,1,50\n5,0,60\n9,1,70\n")
    assert (len(data.subjects), data.times.tolist(), data.scores("cens").tolist()) == (3, [9, 5, 9], [1, 0, 1])
    assert len(read("ID,time,y\n1,3,1\n1,2,0\n", subject=False).subjects) == 2
