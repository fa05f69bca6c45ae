"""The jackknife's test, alone and within the default, away from a hypothesis of no effect between like arms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from trialwright import rates
from trialwright.rates import ZeroTruncatedPoisson
from trialwright.rates.inference.contrasts import contrast
from trialwright.rates.inference.moments import Moments
from trialwright.rates.inference.restricted import restricted_rates

TREATED_RATE = {
    "difference": lambda control, null: control + null,
    "ratio": lambda control, null: control * np.exp(null),
    "odds_ratio": lambda control, null: special.expit(special.logit(control) + null),
}
SHARED = {"paired": True, "true_correlation": 1}
observed_rates = st.integers(0, 50).map(lambda events: events / 50)


@pytest.mark.parametrize("scale", TREATED_RATE)
@given(control=observed_rates, treated=observed_rates, weight=st.floats(0.05, 20), null=st.floats(-0.9, 0.9))
def test_restricted_rates_fit_as_well_as_scipys_optimum(scale, control, treated, weight, null):
    seen, weights = np.array([control, treated]), np.array([1, weight])
    null *= 1 if scale == "difference" else 5

    def loss(rate):
        both = np.clip([rate, TREATED_RATE[scale](rate, null)], 1e-15, 1 - 1e-15)
        return -weights @ (seen * np.log(both) + (1 - seen) * np.log1p(-both))

    bounds = {"difference": (-null, 1 - null), "ratio": (0, np.exp(-null)), "odds_ratio": (0, 1)}[scale]
    best = optimize.minimize_scalar(loss, bounds=np.clip(bounds, 0, 1), options={"xatol": 1e-12})
    found = restricted_rates(scale, seen, weights, null)
    assert found[1] == pytest.approx(TREATED_RATE[scale](min(found[0], 1), null), abs=1e-9)
    assert loss(min(found[0], 1)) <= best.fun + 1e-9


def test_restricted_rates_keep_their_digits_for_very_rare_events():
    # In Poisson's limit 3/t + 5/(t + 1) = 2, in units of 1e-10, so t = (3 + sqrt(15))/2.
    found = restricted_rates("difference", np.array([3e-10, 5e-10]), np.ones(2), 1e-10)
    assert found[0] * 1e10 == pytest.approx((3 + np.sqrt(15)) / 2, rel=1e-8)


@pytest.mark.parametrize("design", [{}, {"paired": True, "true_correlation": 0.6}, SHARED], ids=str)
def test_third_moments_match_draws(design):
    plan = rates.make_plan(control=0.15, treated=0.3, icc=0.2, cluster_size=4, **design)
    control, treated = (arm.rates for arm in plan.draw((10**6, 10**6), 1, np.random.default_rng(1)).arms)
    shared = plan.pairs.covariance if design else None
    model = Moments(np.array([0.15, 0.3]), np.ones(2), np.full(2, 1 / 4), 0.2, shared)
    for weight in (1, 2):
        drawn = stats.moment(treated - weight * control, 3, axis=None)
        assert model.contrast_third(np.array([weight, 1])) == pytest.approx(drawn, rel=0.1, abs=0.001)


@pytest.mark.parametrize(
    ("scale", "control", "null"), [("difference", 0.05, 0.1), ("ratio", 0.05, np.log(3)), ("odds_ratio", 0.8, 1)]
)
@pytest.mark.parametrize("subjects", [(100, 100), (50, 150), (150, 50)])
def test_the_exact_level_for_single_trials_by_listing_every_outcome(scale, control, null, subjects):
    events = np.indices(np.add(subjects, 1)).reshape(2, -1, 1)
    arms = [rates.Arm(np.arange(n) < x, np.ones((x.size, n))) for x, n in zip(events, subjects, strict=True)]
    truth = control, TREATED_RATE[scale](control, null)
    chances = np.prod([stats.binom.pmf(x[:, 0], n, p) for x, n, p in zip(events, subjects, truth, strict=True)], 0)
    analysis = rates.Analysis(scale=scale)
    verdict = contrast(rates.Counts(*arms, paired=False).summary(analysis), analysis).verdict(null, 0.025)
    # With under 3 events expected in an arm, one tail is cautious.
    assert 0.01 < max(chances @ (verdict > 0), chances @ (verdict < 0)) < 0.03


@pytest.mark.parametrize(
    "options",
    [
        {"n": 60},
        {"n": 60, "scale": "ratio", "margin": 3},
        {"n": 80, "allocation": 1 / 3},
        {"n": 80, "allocation": 3},
        {"n": 30, **SHARED},
        {"n": 30, "scale": "ratio", "margin": 3, **SHARED},
        {"n": 30, "scale": "odds_ratio", "margin": 57 / 17, **SHARED},
        {"n": 60, "treated": 0.05, "margin": 0, "icc": 0, "treated_cluster_size": ZeroTruncatedPoisson(1)},
    ],
    ids=str,
)
def test_the_level_holds_at_rare_rates(options):
    # In these settings the variance at the estimate errs in 0.04 to 0.08 of trials.
    design = {"control": 0.05, "treated": 0.15, "icc": 0.5, "cluster_size": ZeroTruncatedPoisson(6.5)}
    test = {"margin": 0.1, "alternative": "less", "alpha": 0.025}
    result = rates.power(**design | test | options, method="simulation", replicates=50_000, seed=1).table.iloc[0]
    assert max(result["power"], result["wrong_direction"]) < 0.03
    assert result["coverage"] > 0.945


@pytest.mark.parametrize("p", [1e-10, 1 - 1e-10])
@pytest.mark.parametrize("subject", [None, "id"])
def test_many_events_among_the_most_trials_need_no_correction(compare, counts, p, subject):
    events = np.random.default_rng(0).binomial(10**12, p, (2, 20))
    frame = counts(*(" ".join(f"{x}/1e12" for x in arm) for arm in events))
    default, plain = (compare(frame, subject=subject, variance=name).effects for name in ("jackknife", "t"))
    assert ((default["upper"] - default["lower"]) / (plain["upper"] - plain["lower"])).tolist() == pytest.approx(
        [1, 1, 1], abs=0.01
    )


def test_a_small_arm_that_is_uniform_by_chance_proves_nothing(compare, counts):
    # Fisher's exact test gives 0.5.
    assert compare(counts("0/1 0/1", "0/1 1/1 " * 50)).p_value > 0.2


@pytest.mark.parametrize("scale", TREATED_RATE)
@pytest.mark.parametrize("design", [{"n": 60}, {"n": 60, "allocation": 3}, {"n": 30, **SHARED}], ids=str)
@pytest.mark.parametrize("seed", range(5))
def test_the_interval_is_the_set_that_the_test_accepts(scale, design, seed):
    plan = rates.make_plan(
        control=0.1, treated=0.2, icc=0.3, cluster_size=[1, 3, 8], **{k: v for k, v in design.items() if k != "n"}
    )
    analysis = rates.Analysis(scale=scale)
    effect = contrast(plan.draw(plan.split(design["n"]), 1, np.random.default_rng(seed)).summary(analysis), analysis)
    nulls = np.linspace(-1, 1, 2000) * (1 if scale == "difference" else 8)
    lower, upper = effect.interval(0.025)
    assert ((analysis.p_value(*effect.test(nulls)) >= 0.05) == ((lower <= nulls) & (nulls <= upper))).all()
