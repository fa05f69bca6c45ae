"""Importance sampling on posteriors that are far from normal, against sums over a fine grid. Data are simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import trialwright as tw
from benchmarks import models
from trialwright.estimation.likelihood.flows import steadiest
from trialwright.estimation.likelihood.node_kernel import totals_sheet
from trialwright.estimation.results import uncertainty
from trialwright.estimation.search import importance
from trialwright.estimation.search.descent import descend
from trialwright.estimation.search.solving import pose

GRID = np.linspace(-6.5, 6.5, 3000)
NOISE = 0.1


@tw.model
def ridge(m):
    """The score is a difference of two log-normal rates. Where both are large, the posterior is a long, thin ridge."""
    return {"y": tw.Normal(m.individual("gain", 1.0, sd=1.2, lower=0) - np.exp(m.random("loss", sd=1.0)), NOISE)}


def ridge_loglik(y, gain, sd):
    """The outer sum is over the smaller rate, and the inner one over the noise, so that both are smooth."""
    noise, weights = np.polynomial.hermite_e.hermegauss(40)
    difference, u = (y[:, None] - NOISE * noise)[:, :, None], GRID[::15] * 2.5 - 6
    smaller = np.exp(u)
    first, second = smaller + np.maximum(difference, 0), smaller + np.maximum(-difference, 0)
    logs = -(np.log(first / gain) ** 2) / (2 * sd**2) - np.log(second) ** 2 / 2 - np.log(first * second) + u
    return np.log(np.exp(logs).sum(axis=2) @ weights * (u[1] - u[0]) / (2 * np.pi) ** 1.5 / sd).sum()


def seeded(model, frame, monkeypatch, seeds=20):
    for seed in range(seeds):
        monkeypatch.setattr(importance, "SEED", seed)
        yield tw.fit(model, frame, "importance")


def test_a_thin_ridge(monkeypatch):
    rng = np.random.default_rng(0)
    y = np.exp(rng.normal(0, 1.2, 100)) - np.exp(rng.normal(0, 1, 100)) + rng.normal(0, NOISE, 100)
    best = optimize.minimize(lambda x: -ridge_loglik(y, *x), [1, 1.2], bounds=[(0.3, 3)] * 2)
    steps = 0.003 * np.eye(2)
    corners = [(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]
    hessian = [
        [-sum(sign * ridge_loglik(y, *(best.x + i * a + j * b)) for i, j, sign in corners) / 0.006**2 for a in steps]
        for b in steps
    ]
    frame, covered = pd.DataFrame({"id": range(100), "y": y}), []
    for fit in seeded(ridge.fix("sd_loss"), frame, monkeypatch, seeds=100):
        assert fit.integration_error < 0.05
        covered.append(abs(fit.loglik + best.fun) < 2 * fit.integration_error)
        assert list(fit.standard_errors.values()) == pytest.approx(np.diag(np.linalg.inv(hessian)) ** 0.5, rel=0.15)
    assert np.mean(covered) >= 0.9


def test_a_second_mode(monkeypatch):
    """The score is a square, so each subject has two narrow modes, far apart."""
    model = tw.model(lambda m: {"y": tw.Normal(m.individual("root", 0.4, sd=1) ** 2, NOISE / 2)})
    rng = np.random.default_rng(0)
    y = rng.normal(0.4, 1, 60) ** 2 + rng.normal(0, NOISE / 2, 60)
    joint = stats.norm.logpdf(y[:, None], (0.4 + GRID) ** 2, NOISE / 2) + stats.norm.logpdf(GRID)
    expected = special.logsumexp(joint, axis=1, b=GRID[1] - GRID[0]).sum()
    fits = list(seeded(model.fix(*model.values), pd.DataFrame({"id": range(60), "y": y}), monkeypatch))
    assert max(fit.integration_error for fit in fits) < 0.05
    assert np.mean([abs(fit.loglik - expected) < 2 * fit.integration_error for fit in fits]) >= 0.9


@np.errstate(all="ignore")
def test_the_last_step_ends_near_the_maximum_that_eight_times_the_draws_give():
    """A long descent on the fit's own draws is no guide: it feeds on their noise, and on average ends further away."""
    optima = [tw.fit(models.ipss, models.ipss_trial(400, seed)).solution.optimum for seed in range(8)]
    losses = []
    for optimum in (optimum for optimum in optima if optimum.extrapolated):
        nodes = importance.redrawn(optimum.objective, optimum.objective.rule.levels + 3, 999, 2)
        best = descend(nodes, nodes.problem.coordinates, point := nodes(optimum.point.x), optimum.curvature, 1e-4, 10)
        losses.append(point.value - best.point.value)
        assert optimum.point.value == pytest.approx(best.point.value, abs=3 * optimum.error)
        assert optimum.point.values.sum() == pytest.approx(optimum.point.value)
    assert len(losses) >= 3
    assert np.mean(losses) < 0.02  # a fifth of a standard error


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("row", [0, 30])
def test_one_wild_draw_does_not_spoil_the_standard_errors(seed, row):
    """The Hessian is the outer product, but for one subject's draw that is wild in one parameter and less in others."""
    rng = np.random.default_rng(seed)
    gradients = np.linalg.cholesky(0.1 * np.eye(4) + 0.9) @ rng.normal(size=(4, 200)) / 200**0.5
    wild, excess = np.array([3, 0.2, -0.2, 0.1]), np.zeros((4, 4, 200))
    excess[:, :, 0] = -np.outer(wild, wild)
    excess[0, 1, 0] = excess[1, 0, 0] = excess[0, 1, 0] + row
    blend = uncertainty._blended(gradients, excess, excess.diagonal().T ** 2)
    assert np.linalg.inv(blend).diagonal() == pytest.approx(np.linalg.inv(gradients @ gradients.T).diagonal(), rel=0.02)


@pytest.mark.parametrize("subjects", [1, 11])
def test_the_steadiest_flow_is_the_least_squares_one(subjects):
    """Each gradient's regression on the slope, by NumPy's lstsq on made-up draws."""

    @tw.model
    def line(m, time):
        mean = m.individual("base", 1.0, sd=1) + m.individual("slope", 0.0, sd=0.5) * time
        m.correlate("base", "slope")
        return {"y": tw.Poisson(np.exp(mean))}

    problem = pose(line, tw.read(pd.DataFrame({"ID": range(subjects), "time": 1, "y": 2})))
    shared, random = problem.coordinates.shared(problem.coordinates.start + 0.3)[0], np.random.default_rng(0)
    draws = random.normal(size=(subjects, 200, 9)) @ random.normal(size=(9, 9)) + 1
    slope, stretch, of_factor, of_shared = np.split(draws, [2, 4, 7], axis=2)
    scale = of_factor * shared[2:] @ np.eye(2)[[j for _, j in problem.formula.factor_cells]]
    draws[..., 2:4] = stretch = scale + stretch  # so that about half is learned
    gradients, ones = np.concatenate([of_shared, of_factor], axis=2), np.ones((subjects, 200, 1))
    parts = {"weight": ones, "square": ones, "slope": slope, "stretch": stretch, "gradients": gradients}
    parts |= {"stretch_square": stretch**2, "stretch_scale": stretch * scale}
    parts["products"] = (draws[..., None] * slope[:, :, None]).reshape(subjects, 200, -1)
    sheet = totals_sheet(problem.formula)
    totals = sheet.empty(subjects)
    for name, values in parts.items():
        totals[sheet.rows[name]] = values.sum(axis=1).T
    flow = steadiest(problem, totals, shared, np.arange(5))
    for k in range(subjects):
        terms = np.column_stack([slope[k], ones[k]])
        np.testing.assert_allclose(flow.motion[..., k], -np.linalg.lstsq(terms, gradients[k])[0][:2].T, rtol=1e-6)
        np.testing.assert_allclose(flow.drift[..., k], np.linalg.lstsq(terms, stretch[k])[0][:2].T, rtol=1e-6)
        learned = [np.linalg.lstsq(np.c_[stretch[k, :, j], terms], scale[k, :, j])[0][0] for j in range(2)]
        np.testing.assert_allclose(flow.learned[:, k], np.clip(learned, 0, 0.9999), rtol=1e-6)


def test_a_search_that_gains_nothing_ends_although_its_curvature_is_never_sure(monkeypatch):
    data, rounds = tw.read(models.ipss_trial(100, 1)), []
    expected = tw.fit(models.ipss, data)

    def unsure(*arguments):
        rounds.append(descent := descend(*arguments))
        return replace(descent, decrement=1.0)

    monkeypatch.setattr(importance, "descend", unsure)
    monkeypatch.setattr(importance, "_last_step", lambda *arguments: None)
    fit = tw.fit(models.ipss, data)
    assert fit.converged
    assert len(rounds) < 24
    assert fit.loglik == pytest.approx(expected.loglik, abs=4 * expected.integration_error)
