"""Variation between occasions. All data are simulated, and expected values are dense normal densities."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialwright as tw


@tw.model
def carried_over(m, time):
    """Linear in its effects. Each occasion's input stays in the compartment, so the occasions are coupled."""
    level, given = m.random("level", sd=0.5, per="OCC"), m.random("given", sd=0.8, per="OCC")
    m.correlate("level", "given")
    m.derivative(amount := m.compartment("amount"), given - 0.3 * amount)
    return {"DV": tw.Normal(m.individual("base", 2, sd=1.2) + level + amount, m.parameter("sd", 0.4, lower=0))}


def visits(most, seed=0):
    """Subjects with 1 to `most` occasions, whose labels are neither in order nor the same for all."""
    rng, rows = np.random.default_rng(seed), []
    for subject, count in enumerate([1, most, *rng.integers(1, most + 1, 7)]):
        labels = rng.permutation(3 * most)[:count].repeat(2)
        rows.append(pd.DataFrame({"ID": subject, "TIME": np.arange(2.0 * count), "OCC": labels}))
    frame = pd.concat(rows, ignore_index=True)
    return frame.assign(DV=rng.normal(2, 1.5, len(frame)))


def dense_loglik(frame, correlation):
    total = 0.0
    for _, rows in frame.groupby("ID"):
        level = pd.get_dummies(rows["OCC"]).to_numpy(dtype=float)
        given = np.zeros_like(level)
        for k in range(1, len(rows)):
            given[k] = given[k - 1] * np.exp(-0.3) + level[k] * -np.expm1(-0.3) / 0.3
        both = 0.4 * correlation * level @ given.T
        covariance = 1.2**2 + 0.25 * level @ level.T + 0.64 * given @ given.T + both + both.T + 0.16 * np.eye(len(rows))
        total += stats.multivariate_normal(np.full(len(rows), 2), covariance).logpdf(rows["DV"])
    return total


@pytest.mark.parametrize(("most", "method"), [(3, "auto"), (3, "focei"), (20, "auto")])
def test_the_likelihood_is_the_dense_normal_density(most, method):
    found = tw.evaluate(carried_over.update(corr_level_given=0.6), visits(most), method)
    assert found.loglik == pytest.approx(dense_loglik(visits(most), 0.6), abs=1e-7)


def test_a_fit_has_one_sd_for_all_occasions_and_is_the_maximum():
    frame = visits(3)
    fit = tw.fit(carried_over.fix("base", "sd", "sd_base", "sd_level", "sd_given"), frame)
    assert [name for name in fit.values if "level" in name] == ["sd_level", "corr_level_given"]
    assert fit.loglik == pytest.approx(max(dense_loglik(frame, own) for own in np.linspace(-1, 1, 41)), abs=0.01)


def test_too_many_occasions_are_refused():
    with pytest.raises(tw.InputError, match="limit is 200"):
        tw.fit(carried_over, visits(100))
