"""Standard errors by quadrature, which may use fewer nodes than the fit, against a fine grid. Data are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import trialwright as tw

TIMES = np.array([-1.0, 0, 1])
GRID = np.linspace(-6, 6, 81)
STEP = 0.003


@tw.model
def counts(m, time):
    return {"y": tw.Poisson(np.exp(m.individual("base", 0.0, sd=1.0) + m.individual("slope", 0.0, sd=0.5) * time))}


def grid_loglik(y, base, sd_base, slope, sd_slope):
    first, second = (axis.reshape(-1, 1) for axis in np.meshgrid(GRID, GRID))
    logs = base + sd_base * first + (slope + sd_slope * second) * TIMES
    rest = (stats.norm.logpdf(first) + stats.norm.logpdf(second))[:, 0] - np.exp(logs).sum(axis=1)
    return special.logsumexp(y @ logs.T + rest, axis=1).sum()


@pytest.mark.parametrize("base", [-1, 0, 1])
def test_sparse_counts_with_two_random_effects(base):
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(rng.normal(base, 0.9, (150, 1)) + rng.normal(0.2, 0.6, (150, 1)) * TIMES))
    fit = tw.fit(counts, pd.DataFrame({"id": np.arange(150).repeat(3), "time": np.tile(TIMES, 150), "y": y.ravel()}))
    names = ["base", "sd_base", "slope", "sd_slope"]
    best, steps = np.array([fit.values[name] for name in names]), STEP * np.eye(4)
    hessian = [
        [-sum(i * j * grid_loglik(y, *(best + i * a + j * b)) for i in (1, -1) for j in (1, -1)) for a in steps]
        for b in steps
    ]
    assert fit.method == "quadrature"
    expected = 2 * STEP * np.diag(np.linalg.inv(hessian)) ** 0.5
    assert [fit.standard_errors[name] for name in names] == pytest.approx(expected, rel=0.01)
