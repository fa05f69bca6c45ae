"""The default test, on trials that plain NumPy drew. The expected level is the nominal 2.5%, with 3.1% as its limit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.rates_level import Setting, draw, rejections, relative_power
from trialwright import rates
from trialwright.rates.inference.analysis import SCALES, link
from trialwright.rates.inference.contrasts import contrast, rate_intervals

WEILS = (0.03, 0.37)
subject_counts = st.integers(1, 12).flatmap(lambda trials: st.integers(0, trials).map(lambda x: f"{x}/{trials}"))
small_trials = st.lists(st.tuples(subject_counts, subject_counts), min_size=2, max_size=9)


@pytest.mark.parametrize(
    "setting",
    [
        Setting((16, 16), (0.9, 0.9), WEILS),
        Setting((45, 15), (0.1, 0.1), WEILS),
        Setting((30, 30), (0.2, 0.1), (0.1, 0.5)),
        Setting((20, 20), (0.1, 0.1), WEILS, dispersion=6),
        Setting((20, 20), (0.1, 0.1), WEILS, size=(100, 100), estimator="mean"),
        Setting((16, 16), (0.1, 0.1), WEILS, correlation=0.6),
        Setting((16, 16), (0.4, 0.5), (0.85, 0.85), correlation=1),
        Setting((30, 30), (0.5, 0.3), (0.85, 0.85), size=(2, 2), correlation=1),
    ],
    ids=str,
)
def test_the_level_holds_on_all_scales_where_the_jackknifes_does_not(setting):
    jackknife, default = rejections(setting, 20_000, np.random.default_rng(1)).max((1, 2))
    assert default < 0.031
    assert jackknife > 0.045


@pytest.mark.parametrize("correlation", [None, 0.6])
def test_most_of_the_jackknifes_power_is_kept_at_equal_icc(correlation):
    settings = [
        Setting((n, n), (rate, rate), (icc, icc), correlation=correlation)
        for n in (16, 40)
        for rate in (0.1, 0.3, 0.5)
        for icc in (0.05, 0.3)
    ]
    assert (relative_power(settings, np.random.default_rng(1)) > 0.91).all()


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("n", [15, 30])
def test_the_exact_level_for_pairs_of_single_trials_that_disagree_one_way(scale, n):
    cells = np.array([(both, one, n - both - one) for both in range(n + 1) for one in range(n + 1 - both)])
    arms = (rates.Arm(np.arange(n) < x[:, None], np.ones((x.size, n))) for x in cells.cumsum(1).T[:2])
    analysis = rates.Analysis(scale=scale)
    effect = contrast(rates.Counts(*arms, paired=True).summary(analysis), analysis)
    for difference in np.arange(0.02, 0.31, 0.02):
        chances = stats.multinomial.pmf(cells, n, [0.3, difference, 0.7 - difference])
        verdict = effect.verdict(link(scale, 0.3 + difference) - link(scale, 0.3), 0.025)
        assert max(chances @ (verdict < 0), chances @ (verdict > 0)) < 0.031


def test_an_arms_own_interval_allows_for_subjects_that_it_missed():
    analysis = rates.Analysis()
    counts, _ = draw(Setting((16, 16), (0.1, 0.1), WEILS), 20_000, np.random.default_rng(1))
    lower, upper = rate_intervals(counts.summary(analysis), analysis, 0.025)
    assert max((lower > 0.1).mean(1).max(), (upper < 0.1).mean(1).max()) < 0.031


@pytest.mark.parametrize("scale", SCALES)
def test_many_single_trials_give_pearsons_test(compare, counts, scale):
    frame = counts("1/1 " * 300 + "0/1 " * 2700, "1/1 " * 350 + "0/1 " * 2650)
    pearson = stats.chi2_contingency([[300, 2700], [350, 2650]], correction=False).statistic
    assert compare(frame, scale=scale).statistic ** 2 == pytest.approx(pearson, rel=0.01)


def test_many_events_leave_nothing_to_allow_for(compare):
    trial = rates.simulate(control=0.3, treated=0.31, cluster_size=9, icc=0.03, treated_icc=0.37, n=4000, seed=1)
    names = {"events": "events", "trials": "trials", "arm": "arm", "control": "control"}
    default, jackknife = (compare(trial, **names, **chosen) for chosen in ({}, {"variance": "jackknife"}))
    assert np.ptp(default.interval) == pytest.approx(np.ptp(jackknife.interval), rel=0.01)


@given(pairs=small_trials, paired=st.booleans(), scale=st.sampled_from(list(SCALES)), margin=st.floats(0, 0.99))
def test_a_margin_is_rejected_exactly_if_it_is_outside_the_interval(compare, counts, pairs, paired, scale, margin):
    frame = counts(*(" ".join(half) for half in zip(*pairs, strict=True)))
    limit = -margin if scale == "difference" else np.exp(-10 * margin)
    result = compare(frame, subject="id" if paired else None, scale=scale, alternative="greater", margin=abs(limit))
    assert (result.p_value < 0.025) == (limit < result.interval[0])


@pytest.mark.parametrize(
    "options",
    [
        {"control": 0.9, "treated": 0.8, "icc": 0.03, "treated_icc": 0.37},
        {"control": 0.1, "treated": 0.03, "icc": 0.05},
        {"control": 0.3, "treated": 0.4, "icc": 0.4, "paired": True, "true_correlation": 1},
        {"control": 0.3, "treated": 0.36, "icc": 0.03, "treated_icc": 0.37},
    ],
    ids=str,
)
def test_a_planned_trial_has_its_power_under_the_default_test(options):
    planned = rates.sample_size(**options, cluster_size=9)
    setting = Setting(
        (planned.n_control, planned.n_treated),
        (options["control"], options["treated"]),
        (options["icc"], options.get("treated_icc", options["icc"])),
        dispersion=0,
        correlation=options.get("true_correlation"),
    )
    power = rejections(setting, 6_000, np.random.default_rng(1), null_rates=(0.5, 0.5))[1].max()
    assert power == pytest.approx(planned.power, abs=0.02)
