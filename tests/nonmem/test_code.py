"""Abbreviated code. The expected values are worked by hand from NM-TRAN's rules, or by Python's own arithmetic."""

import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import trialwright as tw
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import as_expression, leaves

STREAM = """$PROB
$INPUT ID TIME X DV
$DATA data.csv
{abbreviations}
$PRED
{code}
Y = Z + EPS(1)
$THETA 2 3 5
$OMEGA 0.1 0.1
$SIGMA 1
"""
DATA = "1,0,1,5\n1,1,2,6\n1,2,0,7\n2,0,3,8\n2,1,0,9\n"


def mean_of(model, data):
    """Of a model that keeps nothing from row to row, with its effects at 0; by NumPy, which spares a compile."""
    mean = as_expression(model.structure.endpoints["DV"].mean)
    given = {own: model.values[own.label] for own in leaves([mean], "parameter")}
    given |= dict.fromkeys(leaves([mean], "effect"), 0.0)
    given |= {own: data.numbers(getattr(own.label, "name", "TIME")) for own in leaves([mean], "column")}
    return np.broadcast_to(compute([mean], given)[0], len(data))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("Z = -THETA(1)**2 + 2**3**2/4/2 + 2**-1", [60.5] * 5),
        ("z = dexp(Log(theta(1))) * 1.D1 + &\n  sqrt(9.) ; comment", [23] * 5),
        ("Z = INT(-X/2) + MOD(X,2) + MAX(X,1,2) + ABS(-1)", [4, 2, 3, 4, 3]),
        ("Z = PHI(0*X) + EXP(GAMLN(X+1)) + LOG10(100)", [3.5, 4.5, 3.5, 8.5, 3.5]),
        ("Z = 0\nIF (X.EQ.1.OR.X.GE.2.AND.ID/=1) Z = 1", [1, 0, 0, 1, 0]),
        ("IF (X<1) THEN\nZ=1\nELSE IF (.NOT.X>1) THEN\nZ=2\nELSE\nZ=3\nIF (X==3) Z=4\nEND IF", [2, 3, 1, 4, 1]),
        ("IF (X.GT.0) Z = 1 + ETA(1)", [1, 1, 0, 1, 0]),  # a random variable is 0 where no condition holds
        ("I = X + 1\nIF (I.GT.3) I = 3\nZ = THETA(I)", [3, 5, 2, 5, 2]),
        ("Z = 1\nI = 1\nDO WHILE (I.LE.X)\nZ = Z*I\nI = I + 1\nENDDO", [1, 2, 1, 6, 1]),
        ("Z = OMEGA(1,1) + SIGMA(1) + ETA(1)", [1.1] * 5),
        ("Z = 1\nIF (ICALL.EQ.4) THEN\nCALL RANDOM(2,R)\nDV = R\nZ = R\nENDIF\nW = FUNCA(UNKNOWN)", [1] * 5),
        ("IF (ICALL.EQ.1) K = 7\nZ = K", [7] * 5),
        ("IFX = 2\nCALLED = 3\nDOSE = IFX*CALLED\nZ = DOSE", [6] * 5),
    ],
)
def test_statements(read, converted, code, expected):
    run = read(STREAM.format(abbreviations="", code=code), DATA)
    for model in (run.model, converted(run)):
        np.testing.assert_allclose(mean_of(model, run.data), expected)


@pytest.mark.parametrize(
    ("abbreviations", "code", "expected"),
    [
        ("$ABBR REPLACE THETA(CL)=THETA(2)\n$ABBR REPLACE PI=3.5", "PIE = 1\nZ = THETA(CL)*PI + PIE", [11.5] * 5),
        ("$ABBR REPLACE THETA(A,B)=THETA(2 TO 3)", "Z = THETA(A) - THETA( B )", [-2] * 5),
        ("$ABBR REPLACE THETA(X_CL)=THETA(3,0,1)", "Z = THETA(X_CL)", [5, 0, 0, 2, 0]),
        ("$ABBR DECLARE INTEGER N", "N = X/2\nZ = N", [0, 1, 0, 1, 0]),
    ],
)
def test_abbreviations(read, abbreviations, code, expected):
    run = read(STREAM.format(abbreviations=abbreviations, code=code), DATA)
    np.testing.assert_allclose(mean_of(run.model, run.data), expected)


def test_values_persist_from_record_to_record(read, converted):
    code = """
        IF (NEWIND.NE.2) THEN
          TOTAL = 0
          LAST = 0
        ENDIF
        TOTAL = TOTAL + X*EXP(ETA(1))
        IF (X.GT.0) SINCE = TIME
        IF (X.GT.0) THEN
          HELD = X + ETA(2)
        ELSE
          HELD = HELD
        ENDIF
        Z = TOTAL + 10*SINCE + 100*HELD + 1000*LAST
        LAST = DV"""
    run = read(STREAM.format(abbreviations="", code=code), DATA)
    for model in (run.model, converted(run)):
        np.testing.assert_allclose(tw.predict(model, run.data)["DV"], [101, 5213, 6213, 303, 8303])
    assert not any("before it is set" in note for note in run.notes)


def test_a_value_that_would_come_from_the_subject_before_is_noted(read):
    run = read(STREAM.format(abbreviations="", code="IF (X.EQ.2) K = TIME\nZ = K"), DATA)
    assert any(note.startswith("K is used before it is set, in 2 subjects") for note in run.notes)


def formulas():
    """As Fortran, and as Python, whose operators bind alike."""
    atoms = st.sampled_from([("X", "x"), ("THETA(1)", "2.0"), ("0", "0.0"), ("1", "1.0"), ("2.5", "2.5")])

    def grown(inner):
        joined = st.tuples(inner, st.sampled_from(["+", "-", "*", "/", "**", "*-"]), inner)
        wrapped = st.tuples(
            st.sampled_from([("(", "("), ("-(", "-("), ("ABS(", "abs("), ("ATAN(", "math.atan(")]), inner
        )
        return joined.map(lambda own: tuple(own[0][k] + own[1] + own[2][k] for k in (0, 1))) | wrapped.map(
            lambda own: tuple(f"{own[0][k]}{own[1][k]})" for k in (0, 1))
        )

    return st.recursive(atoms, grown, max_leaves=12)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(formula=formulas())
def test_any_formula_has_its_value_in_the_model_and_in_its_python(read, converted, formula):
    try:
        expected = float(eval(formula[1], {"math": math, "x": 1.5}))
    except (ArithmeticError, TypeError):
        return
    run = read(STREAM.format(abbreviations="", code=f"Z = {formula[0]} + THETA(2) - 3"), "1,0,1.5,0\n")
    for model in (run.model, converted(run)):
        assert mean_of(model, run.data)[0] == pytest.approx(expected, rel=1e-9, abs=1e-9)
