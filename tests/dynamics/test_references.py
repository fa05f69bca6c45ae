"""Fits of published data from the peer's own starting values.

nlmixr2 5.0 gives 1420.603 for `turnover` at these estimates. The other OFVs are from a separate program with a fixed
mesh and from a closed form; nlmixr2's own searches stop just above them, at 6650.71 and 6508.73.
"""

import pytest

import trialwright as tw
from benchmarks.dosing_models import CASES

OFVS = {"turnover": (1420.61, 1422.06), "saturable": (6650.27, 6648.09), "linear": (6508.61, 6505.59)}


@pytest.mark.parametrize("case", CASES)
def test_focei_and_the_true_likelihood_reach_the_reference(case, trial_file):
    model, data = CASES[case][0], tw.read(trial_file(CASES[case][1]), repeats=True)
    focei, exact = tw.fit(model, data, "focei"), tw.fit(model, data)
    assert focei.converged
    assert exact.converged
    assert focei.ofv == pytest.approx(OFVS[case][0], abs=0.05)
    # The reference is sampled too. An OFV has twice the error of a log-likelihood.
    assert exact.ofv == pytest.approx(OFVS[case][1], abs=0.05 + 3 * 2 * exact.integration_error)
    if case == "turnover":
        wanted = {"ka": 0.517, "cl": 0.1366, "v": 7.624, "ec50": 1.132, "kout": 0.0509, "e0": 96.53}
        assert {name: focei.values[name] for name in wanted} == pytest.approx(wanted, rel=0.005)
