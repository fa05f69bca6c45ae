"""The simulator against the likelihood: at the truth, the subjects' scores average zero. All data are simulated."""

import numpy as np
import pytest

import trialwright as tw
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.search.solving import pose
from trialwright.simulation.trials import simulate_scores

DESIGN = tw.Design({"placebo": tw.Arm(dose=0), "active": tw.Arm(dose=2)}, [0, 1, 2.5, 6])


def bounded(a, b):
    return tw.BoundedInteger(a, b, low=0, high=10)


# Each takes a location and a positive number.
FAMILIES = {
    "bounded integer": bounded,
    "bounded integer, t": lambda a, b: tw.BoundedInteger(a, b, low=1, high=7, link="t"),
    "ordinal": lambda a, b: tw.Ordinal(a, [-b, 0, 1]),
    "graded response": lambda a, b: tw.GradedResponse(a, b, [-1, 0.5, 2]),
    "coarsened grid": lambda a, b: tw.CoarsenedGrid(a, b, low=0, high=10),
    "normal": tw.Normal,
    "censored normal": lambda a, b: tw.CensoredNormal(a, b, low=0, high=1),
    "logit normal": lambda a, b: tw.LogitNormal(a / 3, b / 3, low=0, high=10),
    "beta": lambda a, b: tw.Beta(tw.expit(a / 3), 60 * b, low=0, high=100),
    "AR1": lambda a, b: tw.Normal(a, 1, serial=tw.AR1(b)),
    "Wiener": lambda a, b: tw.Normal(a, 1, serial=tw.Wiener(b)),
    "Ornstein-Uhlenbeck": lambda a, b: tw.Normal(a, 0.5, serial=tw.OrnsteinUhlenbeck(1, 3 * b)),
    "Bernoulli": lambda a, b: tw.Bernoulli(tw.expit(a + b)),
    "binomial": lambda a, b: tw.Binomial(tw.expit(a + b), 7),
    "beta-binomial": lambda a, b: tw.BetaBinomial(tw.expit(a), 7, 5 * b),
    "Poisson": lambda a, b: tw.Poisson(np.exp(a + b), low=1),
    "negative binomial": lambda a, b: tw.NegativeBinomial(np.exp(a), b),
    "generalised Poisson": lambda a, b: tw.GeneralizedPoisson(np.exp(a), dispersion=1 + b),
    "tight generalised Poisson": lambda a, b: tw.GeneralizedPoisson(10 * tw.expit(a), tightness=b, low=0, high=10),
    "zero inflated": lambda a, b: tw.ZeroInflated(tw.Poisson(np.exp(a + 1)), b / 2),
    "Markov inflated": lambda a, b: tw.MarkovInflated(bounded(a, 0.8), stay=b / 2, moves=[0.3, 0.1]),
    "continuous Markov": lambda a, b: tw.ContinuousMarkov(tw.Ordinal(a, [-1, 1]), 3 * b),
}


def standardised_scores(model, data):
    problem = pose(model, data)
    scores = Laplace(problem)(problem.coordinates.locate(model.values)).gradients
    return scores.sum(axis=1) / np.linalg.norm(scores, axis=1)


@pytest.mark.parametrize("name", FAMILIES)
def test_scores_average_zero(name):
    @tw.model
    def model(m, time, dose):
        location = m.parameter("base", 0.3) + m.parameter("slope", -0.1) * time * dose
        return {"y": FAMILIES[name](location, m.parameter("spread", 0.7, lower=0))}

    data = tw.simulate(model, DESIGN, 4000, seed=1, recorded=False)
    assert np.abs(standardised_scores(model, data)).max() < 4
    assert np.abs(standardised_scores(model.update(base=0.55), data)).max() > 4


def test_correlated_effects_mixture_state_and_feedback():
    """Linear and normal within each class, so Laplace's formula is exact."""

    @tw.model
    def model(m, time, AMT, sex):
        base, slope = m.individual("base", 1, sd=1), m.random("slope", sd=0.3)
        m.correlate("base", "slope")
        amount = m.state("amount", 0) * np.exp(-m.parameter("rate", 0.3, lower=0) * m.elapsed) + AMT
        m.carry("amount", amount)
        responds = m.mixture("responder", tw.expit(m.parameter("odds", -0.5) + (sex == "f")))
        mean = base + slope * time + m.parameter("drug", 2) * responds * amount
        mean += m.parameter("memory", 0.3) * m.previous("y", first=1)
        return {"y": tw.Normal(mean, m.parameter("sd", 0.5, lower=0)), "z": tw.Normal(base + m.column("y"), 1)}

    design = DESIGN.update(doses=[0, 2], covariates={"sex": {"f": 0.4, "m": 0.6}})
    data = tw.simulate(model.update(corr_base_slope=-0.6), design, 4000, seed=1)
    assert np.abs(standardised_scores(model.update(corr_base_slope=-0.6), data)).max() < 4
    assert np.abs(standardised_scores(model, data)).max() > 10


def test_a_process_keeps_the_raw_draw_and_previous_the_recorded_score():
    @tw.model
    def model(m):
        echo = tw.Normal(m.previous("y"), 1e-9)
        return {"y": tw.Normal(5.2, 2, serial=tw.AR1(4), low=0, high=10), "echo": echo}

    raw, kept = (tw.simulate(model, DESIGN, 50, seed=1, recorded=choice).frame for choice in (False, True))
    assert np.array_equal(kept["y"], raw["y"].round().clip(0, 10))
    assert np.allclose(kept["echo"], kept.groupby("ID")["y"].shift(fill_value=0), atol=1e-6)


def test_own_rows_keep_their_gaps(ipss, ipss_truth):
    truth = ipss.update(ipss_truth)
    design = tw.Design({"placebo": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}, [0, 14, 30], dropout=0.3)
    data = tw.simulate(truth, design, 40, seed=1)
    data = data.with_columns(DV=np.where(np.arange(len(data)) % 7 == 0, np.nan, data.numbers("DV")))
    scores = simulate_scores(truth, data, 700, seed=1)["DV"]
    assert (np.isnan(scores) == np.isnan(data.numbers("DV"))).all()
    assert len(np.unique(np.nan_to_num(scores), axis=0)) == 700
    again = tw.simulate(truth, data, seed=2)
    assert again.frame.drop(columns="DV").equals(data.frame.drop(columns="DV"))
    assert not again.frame["DV"].equals(data.frame["DV"])
    entered = simulate_scores(truth, data, 50, seed=1, entry=lambda visit: visit["DV"] >= 25)["DV"]
    firsts = np.flatnonzero(~np.isnan(entered[0]))
    assert entered[:, firsts[np.unique(data.row_subjects[firsts], return_index=True)[1]]].min() == 25


def test_an_impossible_argument_is_refused():
    model = tw.model(lambda m, time: {"y": tw.BoundedInteger(0, m.parameter("noise", 2) - time, low=0, high=5)})
    with pytest.raises(tw.InputError, match=r"no distribution at time 2\.5"):
        tw.simulate(model, DESIGN, 10, seed=1)
