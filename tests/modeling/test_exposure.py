import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import trialwright as tw

DOSING = pd.DataFrame(
    {
        "ID": 1,
        "TIME": [0, 0.01, 2, 12, 12, 12.5, 13.5, 24, 30, 200],
        "AMT": [100, 0, 0, 0, 50, 0, 0, 80, 0, 0],
        "DV": [None, 1, 6, 2, None, 3, 5, None, 4, 0.1],
    }
)


def by_matrices(values, oral, effect):
    """The concentration on each observed row, by mpmath's exponential of the differential equations' matrix."""
    clearance, volume, absorption, following = (values[name] for name in ("clearance", "volume", "ka", "ke0"))
    rates = np.array([[-absorption, 0, 0], [absorption, -clearance / volume, 0], [0, following / volume, -following]])
    state, found = np.zeros(3), []
    for gap, dose in zip(np.diff(DOSING["TIME"], prepend=0), DOSING["AMT"], strict=True):
        state = np.array(mpmath.expm(mpmath.matrix(rates * gap)).tolist(), dtype=float) @ state
        state[0 if oral else 1] += dose
        found.append(state[2] if effect else state[1] / volume)
    return np.array(found)[DOSING["AMT"] == 0]


def kinetics(oral, effect):
    @tw.model
    def concentrations(m, AMT):
        clearance, volume = m.parameter("clearance", 2.0, lower=0), m.parameter("volume", 10.0, lower=0)
        absorption, following = m.parameter("ka", 0.2, lower=0), m.parameter("ke0", 0.2, lower=0)
        curve, more = (tw.curves.first_order_absorption, [absorption]) if oral else (tw.curves.bolus, [])
        return {"DV": tw.Normal(curve(m, AMT, clearance, volume, *more, effect_rate=following if effect else None), 1)}

    return concentrations


@pytest.mark.parametrize("oral", [False, True])
@pytest.mark.parametrize("effect", [False, True])
@pytest.mark.parametrize(("ka", "ke0"), [(1.5, 0.05), (0.2, 0.2), (0.2 + 1e-9, 3.0), (0.01, 0.2001), (500.0, 500.0)])
def test_concentrations_solve_the_differential_equations(oral, effect, ka, ke0):
    model = kinetics(oral, effect).fix("clearance", "volume", ka=ka, ke0=ke0)
    found = tw.fit(model, DOSING).predictions["individual"].to_numpy()
    assert found == pytest.approx(by_matrices(model.values, oral, effect), rel=1e-8, abs=1e-12)


def test_a_fit_leaves_a_start_at_which_all_three_rates_are_equal():
    model, scores = kinetics(True, True).fix("volume", "ka", "ke0"), DOSING["DV"].dropna()
    best = optimize.minimize_scalar(
        lambda x: -stats.norm.logpdf(scores - by_matrices(model.values | {"clearance": x}, True, True)).sum(), (1, 2)
    )
    fit = tw.fit(model, DOSING)
    assert [fit.loglik, fit.values["clearance"]] == pytest.approx([-best.fun, best.x], rel=1e-3)


def test_two_drugs_need_two_names():
    def both(m, AMT, name="drug"):
        return {"DV": tw.Normal(tw.curves.bolus(m, AMT, 1, 10) + tw.curves.bolus(m, AMT, 2, 10, name=name), 1)}

    with pytest.raises(tw.InputError, match="declared twice"):
        tw.model(both)
    assert len(tw.model(lambda m, AMT: both(m, AMT, "other")).structure.compartments) == 2
