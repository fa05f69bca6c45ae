"""$THETA, $OMEGA and $SIGMA. The forms of one block are the equivalent ones of NONMEM's page on $OMEGA."""

import math

import numpy as np
import pytest

import trialwright as tw

STREAM = "$PROB\n$INPUT ID OCC DV\n$DATA data.csv\n$PRED\nY = {}\n{}\n"
DATA = "1,1,1\n1,2,2\n2,1,3\n"


def test_every_form_of_theta(read):
    code = "+".join(f"THETA({k})" for k in range(1, 11)) + "+THETA(CL)+ETA(1)+EPS(1)"
    records = """
        $THETA 2 FIXED (0,.6,1) (-INF -2.7 0) (37 FIX) (0, 3) FIX
          (1,,100) (4,4,4) (0.5,1D0,1000000)x2 1FIX
        $THTA CL=(0,7)
        $OMEGA 1
        $SIGMA 1"""
    model = read(STREAM.format(code, records), DATA).model
    names = list(model.values)[:11]
    assert [model.values[name] for name in names] == [2, 0.6, -2.7, 37, 3, 10, 4, 1, 1, 1, 7]
    assert [k for k, name in enumerate(names, start=1) if name in model.fixed] == [1, 4, 5, 7, 10]
    bounds = [(own.lower, own.upper) for own in map(model.structure.parameters.get, names)]
    assert (bounds[1], bounds[2], bounds[8], names[10]) == ((0, 1), (-math.inf, 0), (0.5, math.inf), "CL")


@pytest.mark.parametrize(
    "omega",
    [
        "BLOCK(2) 0.64 -0.24 0.58",
        "STANDARD BLOCK(2) 0.8 -0.24 0.76158",
        "SD CORRELATION BLOCK (2) 0.8\n -0.39392 0.76158",
        "BLOCK(2) VARIANCE CORR 0.64, -0.39392, 0.58",
        "CHOLESKY BLOCK(2) 0.8 -0.3 0.7",
        "BLOCK(2) A=0.64 B=-0.24 0.58",
    ],
)
def test_every_form_of_a_block(read, omega):
    model = read(STREAM.format("ETA(1)+OCC*ETA(2)+EPS(1)", f"$OMEGA {omega}\n$SIGMA 1"), DATA).model
    np.testing.assert_allclose(model.covariance(), [[0.64, -0.24], [-0.24, 0.58]], rtol=1e-4)


def test_repeats_bands_and_what_is_fixed(read):
    records = """
        $OMEGA (0.2 SD)x2 0.3 FIX (0 FIX)
        $OMEGA BLOCK(3) 1 0.1 1 0 0.1 1
        $OMEGA BLOCK(2) FIX VALUES(0.5,0.1)
        $SIGMA 1 FIX"""
    model = read(STREAM.format("+".join(f"ETA({k})" for k in range(1, 10)) + "+EPS(1)", records), DATA).model
    np.testing.assert_allclose(np.diag(model.covariance()), [0.04, 0.04, 0.3, 1, 1, 1, 0.5, 0.5])
    assert model.fixed == {"sd_eta3", "sd_eta8", "sd_eta9", "corr_eta8_eta9"}
    assert [name for name in model.estimated if "corr" in name] == ["corr_eta5_eta6", "corr_eta6_eta7"]


@pytest.mark.parametrize(
    ("comment", "name"),
    [
        ("CL", "CL"),
        ("1. TVCL (L/h)", "TVCL"),
        ("TH1_Emax", "Emax"),
        ("--th1- CL/F [L/h]", "CL_F"),
        ("[LN(CL)]", "LN_CL"),
        ("1 ; slope of weight, per kg", "slope_of_weight"),
        ("[P]", "theta1"),
    ],
)
def test_names_come_from_the_comments(read, comment, name):
    records = f"$THETA 1 ; {comment}\n$OMEGA 1 ; IIV\n$SIGMA 1 ; IIV"
    assert list(read(STREAM.format("THETA(1)+ETA(1)+EPS(1)", records), DATA).model.values) == [
        name,
        "sd_IIV_1",
        "sd_IIV",
    ]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("$THETA (3,1)", "between its bounds"),
        ("$OMEGA BLOCK(2) 1 2 1", "not positive definite"),
        ("$OMEGA BLOCK(2) 1 1", "needs 3 initial values"),
        ("$OMEGA 0", "or 0 FIX"),
        ("$OMEGA BLOCK SAME", "needs a block"),
        ("$THETA (1)x999999", "from 1 to 2,000"),
    ],
)
def test_impossible_values_are_refused_with_their_line(read, record, message):
    with pytest.raises(tw.InputError, match=f"line 6: .*{message}"):
        read(STREAM.format("EPS(1)", f"{record}\n$SIGMA 1"), DATA)
