"""Times to events as streams write them. The OFVs are from Weibull's closed form."""

import numpy as np
import pandas as pd
import pytest

import trialwright as tw

HEAD = "$PROBLEM\n$INPUT ID TIME DV EVID DOSE\n$DATA data.csv IGNORE=@\n"
TAIL = "\n$THETA (0,0.1) (0,1.4) -0.3\n$OMEGA 0 FIX\n$ESTIMATION METHOD=1 LAPLACE LIKE"
RATE = "RATE0 = THETA(1)*EXP(THETA(3)*DOSE + ETA(1))\nSHAPE = THETA(2)\n"
SOLVED = f"""$SUBROUTINES ADVAN6 TOL=9
$MODEL COMP=(HAZARD)
$PK
{RATE}$DES
DADT(1) = RATE0*SHAPE*T**(SHAPE-1)
$ERROR
NOW = RATE0*SHAPE*(TIME+1E-12)**(SHAPE-1)
"""
SINCE_LAST = SOLVED + "IF (NEWIND.NE.2) OLD = 0\nS = EXP(OLD - A(1))\nOLD = A(1)\n"
SINGLE = [(1, 0, 0, 2, 0), (1, 3, 1, 0, 0), (2, 0, 0, 2, 1), (2, 5, 0, 0, 1), (3, 0, 0, 2, 1), (3, 2, 1, 0, 1)]
REPEATED = [*SINGLE[:2], (1, 4, 1, 0, 0), (1, 6, 0, 0, 0), *SINGLE[2:]]
VISITS = [SINGLE[0], (1, 2, 0, 2, 0), *SINGLE[1:]]
LATE = [(1, 1, 0, 2, 0), *SINGLE[1:]]


def total(time, dose=0):
    return 0.1 * np.exp(-0.3 * dose) * time**1.4


def log_hazard(time, dose=0):
    return np.log(1.4 * total(time, dose) / time)


EXACT = log_hazard(3) + log_hazard(2, 1) - total(3) - total(5, 1) - total(2, 1)
BETWEEN = np.log(np.exp(-total(2)) - np.exp(-total(3))) - total(5, 1) + np.log(1 - np.exp(-total(2, 1)))
CASES = {
    "exact": (SOLVED + "Y = EXP(-A(1))\nIF (DV.EQ.1) Y = Y*NOW", SINGLE, EXACT, {}),
    "as a formula": (
        f"$PRED\n{RATE}S = EXP(-RATE0*TIME**SHAPE)\nY = S*(1 - DV + DV*RATE0*SHAPE*TIME**(SHAPE-1))",
        SINGLE[1::2],
        EXACT,
        {},
    ),
    "late entry": (SOLVED + "Y = EXP(-A(1))*NOW**DV", LATE, EXACT + total(1), {}),
    "repeated": (
        SINCE_LAST + "Y = S\nIF (DV.NE.0) Y = S*NOW",
        REPEATED,
        EXACT + log_hazard(4) + total(3) - total(6),
        {"repeated": True},
    ),
    "between visits": (
        SOLVED + "IF (NEWIND.NE.2) LAST = 1\nY = EXP(-A(1))\nIF (DV.EQ.1) Y = LAST - Y\nLAST = EXP(-A(1))",
        VISITS,
        BETWEEN,
        {"interval": True},
    ),
}


def frame(rows):
    return pd.DataFrame(rows, columns=["ID", "TIME", "DV", "EVID", "DOSE"])


@pytest.mark.parametrize("case", CASES)
def test_an_event_is_recognised_and_keeps_its_likelihood(read, converted, case):
    code, rows, expected, options = CASES[case]
    run = read(HEAD + code + TAIL, frame(rows))
    (event,) = run.model.structure.endpoints.values()
    assert isinstance(event, tw.Event)
    assert {name: True for name in ("interval", "repeated") if getattr(event, name)} == options
    for model in (run.model, converted(run)):
        assert tw.evaluate(model, run.data, run.method).ofv == pytest.approx(-2 * expected, abs=1e-7)


@pytest.mark.parametrize(
    ("code", "rows"),
    [
        (SOLVED + "Y = EXP(-A(1))*(2*NOW)**DV", SINGLE),
        (SOLVED + "Y = EXP(-A(1))*NOW**DV", REPEATED),
        (SINCE_LAST + "Y = S*NOW**DV", VISITS),
    ],
    ids=["another hazard", "time at risk counted twice", "time at risk lost"],
)
def test_what_is_not_an_events_likelihood_stays_as_written(read, code, rows):
    run = read(HEAD + code + TAIL, frame(rows))
    assert {type(family) for family in run.model.structure.endpoints.values()} == {tw.Likelihood}


def test_a_record_whose_y_is_not_set_is_left_out_with_nonmems_penalty_named(read):
    code = (
        "IF (NEWIND.NE.2) LAST = 1\nIF (DV.EQ.0) Y = EXP(-A(1))\nIF (DV.EQ.1) Y = LAST - EXP(-A(1))\nLAST = EXP(-A(1))"
    )
    run = read(HEAD + SOLVED + code + TAIL, frame([SINGLE[0], (1, 2, 2, 0, 0), *SINGLE[1:]]))
    assert tw.evaluate(run.model, run.data, run.method).ofv == pytest.approx(-2 * BETWEEN)
    assert run.ofv_constant == 10_000
    assert any("10,000" in note for note in run.notes)


def test_a_recognised_event_is_simulated_from_its_hazard(read):
    rows = [(subject, time, subject % 2 * (time > 0), 2 * (time == 0), 0) for subject in range(2000) for time in (0, 5)]
    run = read(HEAD + CASES["exact"][0] + TAIL, frame(rows))
    events = np.nansum(tw.simulate(run.model, run.data, seed=1).observed("EVENT"))
    assert events / 2000 == pytest.approx(1 - np.exp(-total(5)), abs=0.04)


def test_a_fit_is_saved_and_loaded(read, tmp_path):
    run = read(HEAD + CASES["repeated"][0] + TAIL, frame(REPEATED))
    tw.evaluate(run.model, run.data).save(tmp_path / "fit.json")
    assert tw.evaluate(tw.load(tmp_path / "fit.json").model, run.data).ofv == pytest.approx(-2 * CASES["repeated"][2])
