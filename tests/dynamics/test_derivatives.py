"""The loop's derivatives against central differences of its own values, on seeded random models and simulated rows."""

import numpy as np
import pytest

import trialwright as tw
from benchmarks.doses_by_scipy import random_records
from trialwright.estimation.likelihood import derivatives
from trialwright.estimation.likelihood.binding import bind
from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.problem import Problem
from trialwright.estimation.search import quadrature
from trialwright.kernels import machine

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the internals are called without their errstate


def laplace_of(model, frame, focei=False):
    data = tw.read(frame)
    model, formula, layout = bind(model, data, "focei" if focei else "laplace", tolerance=1e-8)
    return Laplace(Problem(formula, layout, Coordinates(model, formula, (), {})))


def check_gradient(objective, x, near=None, rel=2e-5):
    found, steps = objective(x, near), 1e-5 * np.eye(len(x))
    wanted = [(objective(x + step, near).value - objective(x - step, near).value) / 2e-5 for step in steps]
    assert np.abs(wanted).min() > 1e-6  # every parameter counts
    assert found.gradient == pytest.approx(wanted, rel=rel, abs=rel * 0.1)


def random_formula(rng, terms):
    """A bounded, smooth function of all the terms."""
    terms = list(terms)
    while len(terms) > 1:
        first, second = (terms.pop(rng.integers(len(terms))) for _ in range(2))
        ways = [first + second, first - 0.7 * second, np.tanh(first) * second + first, first + np.sin(second)]
        terms.append(ways[rng.integers(len(ways))])
    return np.tanh(0.4 * terms[0])


def with_state(seed, effects, items):
    rng = np.random.default_rng(seed)

    @tw.model
    def recursion(m, time, x):
        own = [m.random(f"e{k}", sd=0.2) for k in range(effects)]
        a, b, first, second = (
            m.parameter("a", 0.3),
            m.parameter("b", -0.4),
            m.state("first", own[0]),
            m.state("second", 0.2),
        )
        m.correlate("e0", "e1")
        m.carry("first", random_formula(rng, [first, second, a, x, *own[1::2]]))
        m.carry("second", random_formula(rng, [second * np.exp(-m.elapsed), b, m.score("y0"), *own[::2]]))
        latent, sd = random_formula(rng, [first, second, own[-1], 0.1 * time]), m.parameter("sd", 0.9, lower=0)
        return {
            f"y{k}": tw.Normal(latent * m.parameter(f"slope{k}", 1 + k / 9), sd * np.exp(second / 4))
            for k in range(items)
        }

    frame = (
        random_records(rng, 11, [1], ("plain",), doses=2)[["ID", "TIME"]]
        .sample(frac=0.8, random_state=seed)
        .sort_index()
    )
    scores = {
        f"y{k}": np.where(rng.random(len(frame)) < 0.2, np.nan, rng.normal(size=len(frame))) for k in range(items)
    }
    return recursion.update(corr_e0_e1=0.3), frame.assign(x=rng.normal(size=len(frame)), **scores)


@pytest.mark.parametrize(
    ("seed", "effects", "items", "focei"),
    [(0, 2, 1, False), (1, 3, 2, True), (2, 14, 1, False), (3, 14, 1, True), (4, 2, 6, False)],
)
def test_laplace_and_focei_with_state(seed, effects, items, focei):
    laplace = laplace_of(*with_state(seed, effects, items), focei)
    formula = laplace.problem.formula
    assert formula.stacked == (items > 2)
    assert isinstance(derivatives.derivatives_of(formula), derivatives.ByDirection) == (effects > 3)
    check_gradient(laplace, laplace.problem.coordinates.start)


def dosed(saturable):
    """Lags, durations, rates and a switch all move with the random effects."""

    @tw.model
    def kinetics(m, time):
        rate, lag, length = (
            m.individual(name, value, 0.15, lower=0) for name, value in [("k", 0.3), ("lag", 1.4), ("d", 3)]
        )
        share, ka, turn = m.parameter("f", 0.7, 0, 1), m.parameter("ka", 0.3, lower=0), m.parameter("turn", 5.2)
        depot = m.compartment("depot", lag=lag, bioavailability=share, rate=60 / length, duration=length)
        central = m.compartment("central", initial=3 * lag)
        m.derivative(depot, -ka * depot)
        m.derivative(central, ka * depot - rate * central * (1 + (time > turn)) / (1 + saturable * central / 90))
        return {"DV": tw.Normal(np.log(1 + central), m.parameter("sd", 0.8, lower=0) * (1 + rate))}

    rng = np.random.default_rng(5)
    records = random_records(rng, 5, [1], ("plain", "steady", "added", "reset"), doses=2)
    return kinetics, records.assign(DV=records["DV"] * rng.uniform(1.5, 3.5, len(records)))


@pytest.mark.parametrize(("saturable", "focei"), [(0, False), (0, True), (1, True)])
def test_laplace_and_focei_with_doses(saturable, focei):
    laplace = laplace_of(*dosed(saturable), focei)
    check_gradient(laplace, laplace.problem.coordinates.start, rel=2e-4)


@pytest.mark.parametrize("case", [with_state(1, 3, 2), dosed(0), dosed(1)])
def test_sums_over_nodes(case):
    laplace = laplace_of(*case, focei=True)
    anchor = laplace(laplace.problem.coordinates.start)
    objective = quadrature.integrate(laplace, anchor, np.ones(laplace.problem.layout.units, dtype=int), 1.0, top=2)[0]
    check_gradient(objective, anchor.x + 0.01, anchor, rel=2e-4)


def test_a_tape_that_is_too_short_grows(monkeypatch):
    laplace = laplace_of(*dosed(1), focei=True)
    wanted = laplace(laplace.problem.coordinates.start)
    monkeypatch.setattr(machine, "_LEAST_TAPE", 64)
    monkeypatch.setattr(machine, "_scratch", machine._Scratch())
    assert laplace(wanted.x).gradient.tolist() == wanted.gradient.tolist()
