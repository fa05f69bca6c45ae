"""`fit.individuals` of a stream. Expected values are the streams' formulas, worked out here from the ETAs."""

import numpy as np
import pandas as pd
import pytest

import trialwright as tw

SUBJECTS = 6
WEIGHTS = 50.0 + 8 * np.arange(SUBJECTS)
KINETICS = """
$PROBLEM one compartment
$INPUT ID TIME AMT DV WT OCC
$DATA data.csv IGNORE=@
$SUBROUTINES ADVAN1 TRANS2
$PK
{code}
TVV = THETA(2)
V = TVV
S1 = V
$ERROR
IPRED = F
Y = IPRED*(1 + EPS(1))
$THETA (0,2) (0,20)
{omega}
$SIGMA 0.02
$ESTIMATION METHOD=1 INTERACTION
"""


@pytest.fixture
def frame():
    """Made-up values. Weight rises by 1 on each row, and every other subject begins with occasion 2."""
    rows = {"TIME": [0, 1, 4, 12, 13, 20], "AMT": [100, 0, 0, 100, 0, 0]}
    parts = [
        pd.DataFrame({"ID": k + 1, **rows, "DV": np.array([0, 4.5, 3, 0, 6, 3]) * (0.7 + k / 8)}).assign(
            WT=WEIGHTS[k] + np.arange(6), OCC=np.repeat([2, 1] if k % 2 else [1, 2], 3)
        )
        for k in range(SUBJECTS)
    ]
    return pd.concat(parts)


def test_individual_parameters_have_their_covariates_at_the_first_observation(read, converted, frame, tmp_path):
    code = "TVCL = THETA(1)*(WT/70)**0.75\nCL = TVCL*EXP(ETA(1))"
    run = read(KINETICS.format(code=code, omega="$OMEGA 0.1"), frame)
    tw.evaluate(run.model, run.data, run.method).save(tmp_path / "fit.json")
    fits = [tw.evaluate(model, run.data, run.method) for model in (run.model, converted(run))]
    for own in (fit.individuals for fit in (*fits, tw.load(tmp_path / "fit.json", run.data))):
        assert list(own) == ["TVCL", "CL", "TVV", "V", "S1", "eta_CL"]
        assert own["eta_CL"].std() > 0.05
        np.testing.assert_allclose(own["CL"], 2 * ((WEIGHTS + 1) / 70) ** 0.75 * np.exp(own["eta_CL"]))
        np.testing.assert_allclose(own["V"], 20)


def test_a_parameter_that_varies_between_occasions_is_that_of_the_first(read, converted, frame, tmp_path):
    code = "ONE = ETA(2)\nIOV = ONE\nIF (OCC.EQ.2) IOV = ETA(3)\nCL = THETA(1)*EXP(ETA(1) + IOV)"
    omega = "$OMEGA 0.1 ; BSV\n$OMEGA BLOCK(1) 0.05 ; BOV\n$OMEGA BLOCK(1) SAME"
    run = read(KINETICS.format(code=code, omega=omega), frame)
    tw.evaluate(run.model, run.data, run.method).save(tmp_path / "fit.json")
    fits = [tw.evaluate(model, run.data, run.method) for model in (run.model, converted(run))]
    for own in (fit.individuals for fit in (*fits, tw.load(tmp_path / "fit.json", run.data))):
        np.testing.assert_allclose(own["CL"], 2 * np.exp(own["eta_BSV"] + own["eta_BOV[1]"]))
        assert "ONE" not in own  # half of the subjects begin with ETA(3)


def test_a_parameter_kept_from_the_first_record(read, frame):
    code = "IF (NEWIND.NE.2) FIRST = WT\nCL = THETA(1)*FIRST/70*EXP(ETA(1))"
    run = read(KINETICS.format(code=code, omega="$OMEGA 0.1"), frame)
    own = tw.evaluate(run.model, run.data, run.method).individuals
    np.testing.assert_allclose(own["CL"], 2 * WEIGHTS / 70 * np.exp(own["eta_CL"]))


def test_pred_lists_no_prediction_no_unset_variable_and_no_eta_under_a_variables_name(read, frame):
    stream = """
    $PROBLEM a line
    $INPUT ID TIME AMT=DROP DV WT OCC
    $DATA data.csv IGNORE=@
    $PRED
    BASE = THETA(1) + ETA(1)
    TREND = THETA(2)*TIME + ETA(2)
    IF (TIME.GT.5) LATE = THETA(3)*WT
    IPRED = BASE + TREND
    IF (TIME.GT.5) IPRED = IPRED + LATE
    Y = IPRED + EPS(1)
    $THETA 3 0.1 0.01
    $OMEGA 1 0.5
    $SIGMA 1
    $ESTIMATION METHOD=1
    """
    run = read(stream, frame)
    own = tw.evaluate(run.model, run.data, run.method).individuals
    assert list(own) == ["BASE", "eta_BASE", "eta_TREND"]
    np.testing.assert_allclose(own["BASE"], 3 + own["eta_BASE"])


def test_a_model_that_tabulates_nothing_lists_a_random_effect_under_its_own_name(frame):
    model = tw.model(lambda m: {"DV": tw.Normal(m.parameter("mean", 3) + m.random("drift"), 1)})
    own = tw.evaluate(model, frame.drop(columns="AMT")).individuals
    assert list(own) == ["drift", "eta_drift"]
    np.testing.assert_array_equal(own["drift"], own["eta_drift"])
