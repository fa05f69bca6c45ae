"""PREDPP's models, against SciPy's matrix exponential and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

import trialwright as tw

STREAM = """$PROB
$INPUT {items}
$DATA data.csv IGNORE=@
$SUBROUTINES {subroutines}
$PK
{pk}
$ERROR
{error}
$THETA 1
$SIGMA 1
"""
TIMES = np.array([0.5, 2, 7])
BOLUS = pd.DataFrame({"ID": 1, "TIME": [0, *TIMES], "AMT": [100, 0, 0, 0], "DV": 1})


@pytest.fixture
def predicted(read):
    def at_observations(subroutines, pk, data=BOLUS, error="Y = F + EPS(1)"):
        run = read(
            STREAM.format(items=" ".join(data), subroutines=subroutines, pk=pk.replace(";", "\n"), error=error), data
        )
        found = tw.predict(run.model, run.data)
        own = [np.where(np.isnan(run.data.observed(name)), 0, found[name]) for name in run.data.endpoints]
        return np.sum(own, axis=0)[run.data.observation_rows]

    return at_observations


def system(depot, peripherals):
    """Of clearance 2 and volume 10, and these flows and volumes."""
    matrix = np.zeros((2 + len(peripherals),) * 2)
    matrix[:2, 0], matrix[1, 1] = (-1.3, 1.3), -0.2
    for k, (flow, volume) in enumerate(peripherals, start=2):
        matrix[np.ix_([1, k], [1, k])] += [[-flow / 10, flow / volume], [flow / 10, -flow / volume]]
    return matrix if depot else matrix[1:, 1:]


ONE, TWO = [(3, 20)], [(3, 20), (1, 50)]
ALPHA, BETA = np.sort(-np.linalg.eigvals(system(False, ONE)))[::-1]
EXPONENTS = "ALPHA={};BETA={};GAMMA={}".format(*np.sort(-np.linalg.eigvals(system(False, TWO)))[::-1])
MODELS = {
    "ADVAN1": ("K=0.2", False, []),
    "ADVAN2 TRANS2": ("CL=2;V=10", True, []),
    "ADVAN3 TRANS3": ("CL=2;V=10;Q=3;VSS=30", False, ONE),
    "ADVAN=3,TRANS=5": (f"ALPHA={ALPHA};BETA={BETA};AOB={(ALPHA - 0.15) / (0.15 - BETA)}", False, ONE),
    "ADVAN4 TRANS4": ("CL=2;V2=10;Q=3;V3=20", True, ONE),
    "ADVAN4 TRANS6": (f"ALPHA={ALPHA};BETA={BETA};K32=0.15", True, ONE),
    "ADVAN11": ("K=0.2;K12=0.3;K21=0.15;K13=0.1;K31=0.02", False, TWO),
    "ADVAN11 TRANS6": (f"{EXPONENTS};K21=0.15;K31=0.02", False, TWO),
    "ADVAN12 TRANS4": ("CL=2;V2=10;Q3=3;V3=20;Q4=1;V4=50", True, TWO),
    "ADVAN5\n$MODEL COMP=(DEPOT) COMP=(CENTRAL) COMP=(TISSUE)": ("K12=KA;K24=0.2;K2T3=0.3;K32=0.15", True, ONE),
}


@pytest.mark.parametrize("subroutines", MODELS)
def test_each_linear_model(predicted, subroutines):
    pk, depot, peripherals = MODELS[subroutines]
    expected = [10 * expm(system(depot, peripherals) * time)[int(depot), 0] for time in TIMES]
    np.testing.assert_allclose(predicted(subroutines, f"KA=1.3;SC=10*THETA(1);{pk}"), expected, rtol=1e-8)


def test_saturable_elimination(predicted):
    amounts = predicted("ADVAN10", "VM=12*THETA(1);KM=30")
    np.testing.assert_allclose((100 - amounts + 30 * np.log(100 / amounts)) / 12, TIMES, rtol=1e-4)


@pytest.mark.parametrize("advan", [6, 8, 9, 13, 14, 15])
def test_each_general_solver_gives_the_exponential(predicted, advan):
    found = predicted(f"ADVAN{advan} TOL=6\n$MODEL NCOMP=1", "K=0.2*THETA(1);$DES;DADT(1)=-K*A(1)")
    np.testing.assert_allclose(found, 100 * np.exp(-0.2 * TIMES), rtol=1e-8)


def test_time_in_pk_is_the_records_and_t_runs_on(predicted):
    des = "$DES;DADT(1)=RATE1;DADT(2)=T"
    found = predicted(
        "ADVAN6\n$MODEL NCOMP=2",
        f"RATE1=TIME*THETA(1);A_0(2)=5;{des}",
        BOLUS.assign(AMT=0, DV=1),
        "Y=A(1)+1000*A(2)+EPS(1)",
    )
    times = np.array([0, *TIMES])
    np.testing.assert_allclose(
        found, np.cumsum(times * np.diff(times, prepend=0)) + 1000 * (5 + times**2 / 2), rtol=1e-6
    )


def test_the_code_does_not_run_at_the_doses_that_addl_adds(predicted):
    data = pd.DataFrame({"ID": 1, "TIME": [0, 5], "AMT": [10, 0], "ADDL": [2, 0], "II": [2, 0], "DV": 1})
    found = predicted("ADVAN1", "IF (AMT.GT.0) LAST=TIME;K=0.02*(TIME-LAST)*THETA(1)", data)
    np.testing.assert_allclose(found, [10 * np.exp(-0.1 * np.array([5, 3, 1])).sum()])


def test_default_dose_lag_bioavailability_and_modelled_duration(predicted):
    model = "ADVAN7\n$MODEL COMP=(SPARE) COMP=(BODY DEFDOSE DEFOBS)"
    found = predicted(model, "K20=0.2*THETA(1);ALAG2=1;F2=0.5;D2=2;R2=7", BOLUS.assign(RATE=[-2, 0, 0, 0]))
    np.testing.assert_allclose(found, [0, 125 * (1 - np.exp(-0.2)), 125 * (1 - np.exp(-0.4)) * np.exp(-0.8)])


def test_urine_collects_in_the_output_compartment_while_it_is_on(predicted):
    records = [(0, 100, 1, 1), (1, 0, 2, 2), (3, 0, 0, -2), (3, 0, 2, 2), (4, 0, 0, 1), (6, 0, 0, -2), (9, 0, 0, 2)]
    data = pd.DataFrame([(1, *record, 1) for record in records], columns=["ID", "TIME", "AMT", "EVID", "CMT", "DV"])
    left = lambda time: 100 * np.exp(-0.2 * time)  # noqa: E731
    expected = [0.6 * (left(1) - left(3)) / 2, left(4), 0.6 * (left(3) - left(6)) / 2, 0]
    np.testing.assert_allclose(predicted("ADVAN1", "K=0.2*THETA(1);F0=0.6;S2=2", data), expected, atol=1e-9)


def test_callfl_1_keeps_the_first_records_items(predicted):
    found = predicted("ADVAN1", "CALLFL=1;K=WT*THETA(1)", BOLUS.assign(WT=[0.2, 0, 0, 0]))
    np.testing.assert_allclose(found, 100 * np.exp(-0.2 * TIMES))


def test_a_model_event_time_switches_a_parameter_between_records(predicted):
    found = predicted("ADVAN1", "MTIME(1)=THETA(1);K=0.2+0.3*MPAST(1)")
    np.testing.assert_allclose(found, 100 * np.exp(-0.2 * TIMES - 0.3 * np.maximum(TIMES - 1, 0)), rtol=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"TIME": [0, 3, 2, 7]}, "TIME is 2 in row 4 of data.csv"),
        ({"CMT": [1, 1, 3, 1]}, "CMT is 3"),
        ({"RATE": [-1, 0, 0, 0]}, "R1"),
    ],
)
def test_records_that_predpp_would_refuse(predicted, changes, message):
    with pytest.raises(tw.InputError, match=message):
        predicted("ADVAN1", "K=THETA(1)", BOLUS.assign(**changes))


@pytest.mark.parametrize(
    ("code", "share"),
    [("F1=FORM", 0.5), ("IF (AMT.GT.0) GIVEN=FORM;F1=GIVEN", 0.9)],
    ids=["from the next record", "kept from the dose's"],
)
def test_a_lagged_dose_has_the_bioavailability_at_its_arrival(predicted, code, share):
    """Guide VI, III.F.6: PK computes it with the record that follows the lagged time."""
    found = predicted("ADVAN1", f"K=0.2*THETA(1);ALAG1=0.25;{code}", BOLUS.assign(FORM=[0.9, 0.5, 0.5, 0.5]))
    np.testing.assert_allclose(found, 100 * share * np.exp(-0.2 * (TIMES - 0.25)))


def test_tscale_multiplies_every_rate_constant(predicted):
    np.testing.assert_allclose(predicted("ADVAN1", "K=0.2*THETA(1);TSCALE=3"), 100 * np.exp(-0.6 * TIMES))
