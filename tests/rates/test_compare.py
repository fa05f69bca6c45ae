import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

from trialwright import InputError, rates

CONTROL, TREATED = "1/4 0/2 5/7 2/3 3/9 1/1 2/6", "3/5 1/2 6/6 2/4 5/8 1/2 2/7"
LINKS = {"difference": lambda rate: rate, "ratio": np.log, "odds_ratio": special.logit}
subject_counts = st.integers(1, 12).flatmap(lambda trials: st.integers(0, trials).map(lambda x: f"{x}/{trials}"))
small_trials = st.lists(st.tuples(subject_counts, subject_counts), min_size=2, max_size=6)


def arrays(frame):
    return [frame.loc[frame["group"] == arm, ["alive", "born"]].to_numpy().T for arm in ("placebo", "drug")]


def test_weils_litters_match_values_computed_apart(compare, weil):
    result = compare(weil, variance="jackknife")
    assert result.difference == pytest.approx(-0.1263, abs=5e-5)
    assert [result.statistic, result.p_value] == pytest.approx([-1.702, 0.105], abs=5e-4)
    assert result.df == pytest.approx(19.4, abs=0.05)
    # The plain binomial p is 0.0028. E[1/sum] is 0.7% above 1/sum, which moves it by 0.0001.
    assert compare(weil, variance="ztpb").p_value == pytest.approx(0.0028, abs=2e-4)
    assert "t = -1.702 on 19.4 degrees of freedom, p = 0.105" in str(result)


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("estimator", ["pooled", "mean"])
@pytest.mark.parametrize("scale", LINKS)
def test_jackknife_matches_leaving_subjects_out_one_by_one(compare, counts, paired, estimator, scale):
    frame = counts(CONTROL, TREATED)

    def rate(arm):
        return arm[0].sum() / arm[1].sum() if estimator == "pooled" else np.mean(arm[0] / arm[1])

    seen = np.array([rate(arm) for arm in arrays(frame)])
    left = np.array([[rate(np.delete(arm, i, 1)) for i in range(7)] for arm in arrays(frame)])
    covariance = 6 * np.cov(left, ddof=0) * (1 if paired else np.eye(2))
    df = 6 if paired else 6 * covariance.trace() ** 2 / (covariance**2).sum()
    statistic = (seen[1] - seen[0]) / np.sqrt([-1, 1] @ covariance @ [-1, 1])
    slopes = [-1, 1] * (LINKS[scale](seen + 1e-6) - LINKS[scale](seen - 1e-6)) / 2e-6
    natural = np.asarray if scale == "difference" else np.exp

    result = compare(frame, subject="id" if paired else None, estimator=estimator, scale=scale, variance="jackknife")
    assert getattr(result, scale) == pytest.approx(natural(np.diff(LINKS[scale](seen))[0]))
    assert result.se == pytest.approx(np.sqrt(slopes @ covariance @ slopes))
    # No effect is one hypothesis on every scale.
    assert (result.statistic, result.df) == pytest.approx((statistic, df))
    assert result.p_value == pytest.approx(2 * stats.t.sf(statistic, df))


@pytest.mark.parametrize("scale", ["ratio", "odds_ratio"])
def test_the_conventional_test_reaches_ratios_by_the_delta_method(compare, counts, scale):
    frame = counts(CONTROL, TREATED)
    observed = np.array([events / trials for events, trials in arrays(frame)])
    seen = observed.mean(1)
    linear = observed / (seen if scale == "ratio" else seen * (1 - seen))[:, None]
    reference = stats.t(6, np.diff(LINKS[scale](seen))[0], stats.sem(linear[1] - linear[0]))
    result = compare(frame, subject="id", variance="t", scale=scale)
    assert result.interval == pytest.approx(np.exp(reference.interval(0.95)))


@given(st.lists(subject_counts, min_size=2, max_size=8), st.lists(subject_counts, min_size=9, max_size=30))
def test_unequal_arms_have_intervals_that_agree_with_the_test_either_way_round(compare, counts, few, many):
    frame = counts(" ".join(few), " ".join(many))
    result, swapped = compare(frame), compare(frame, control="drug")
    assert swapped.interval == pytest.approx(-np.array(result.interval[::-1]))
    for alternative, margin in (("greater", -result.interval[0]), ("less", result.interval[1])):
        if 0 <= margin < 1:
            assert compare(frame, alternative=alternative, margin=margin).p_value == pytest.approx(0.025)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize("control", [CONTROL, "0/4 0/2 0/7 0/3 0/9 0/1 0/6"])
def test_conventional_test_matches_scipy(compare, counts, alternative, control):
    frame = counts(control, TREATED)
    second, first = (events / trials for events, trials in arrays(frame))
    paired = compare(frame, subject="id", variance="t", alternative=alternative)
    assert paired.p_value == pytest.approx(stats.ttest_rel(first, second, alternative=alternative).pvalue)
    assert paired.interval == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()))
    welch = stats.ttest_ind(first, second, equal_var=False, alternative=alternative)
    assert compare(frame, variance="t", alternative=alternative).p_value == pytest.approx(welch.pvalue)


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("minimum", [1, 2])
def test_ztpb_variances_match_sums_over_scipy(compare, counts, paired, minimum):
    frame = counts(CONTROL.replace("1/1", "1/2"), TREATED)
    sizes, spreads = np.arange(minimum, 60), {}
    for events, trials in arrays(frame):

        def truncated(lam):
            return stats.poisson.pmf(sizes, lam) / stats.poisson.sf(minimum - 1, lam)

        chances = truncated(optimize.brentq(lambda lam, mean: truncated(lam) @ sizes - mean, 0.1, 20, trials.mean()))
        total = np.polynomial.polynomial.polypow(np.append(np.zeros(minimum), chances), 7)
        upper, pooled, mean = chances @ (2 / (sizes + 1)), events.sum() / trials.sum(), np.mean(events / trials)
        for key, rate, factor in [
            (("pooled", "ztpb"), pooled, 7 * total[1:] @ (1 / np.arange(1, total.size))),
            (("pooled", "ztpb-cautious"), pooled, (upper + 1 / trials.mean()) / 2),
            (("mean", "ztpb"), mean, chances @ (1 / sizes)),
            (("mean", "ztpb-cautious"), mean, upper),
        ]:
            spreads.setdefault(key, []).append(np.sqrt(rate * (1 - rate) * factor / 7))
    correlation = np.corrcoef(*(events / trials for events, trials in arrays(frame)))[0, 1] * paired

    table = compare(frame, subject="id" if paired else None, minimum_size=minimum).side_by_side()
    table = table.set_index(["estimator", "variance"])
    for key, (first, second) in spreads.items():
        se = np.sqrt(first**2 + second**2 - 2 * correlation * first * second)
        assert table.loc[key, "se"] == pytest.approx(se)
        assert table.loc[key, "p_value"] == pytest.approx(2 * stats.norm.sf(abs(table.loc[key, "estimate"]) / se))


@pytest.mark.parametrize("scale", LINKS)
@pytest.mark.parametrize(("alternative", "end"), [("greater", 0), ("less", 1)])
@pytest.mark.parametrize("first_row", [0, 9])
def test_a_margin_at_the_intervals_end_gives_the_intervals_level(compare, weil, scale, alternative, end, first_row):
    weil = weil.iloc[first_row:]
    limit = compare(weil, scale=scale, level=0.99).interval[end]
    assert compare(weil, scale=scale, alternative=alternative, margin=abs(limit)).p_value == pytest.approx(0.005)


def test_icc_matches_an_analysis_of_variance_of_the_single_trials(compare, counts):
    frame = counts("1/4 0/4 4/4 2/4 3/4", "0/4 0/4 1/4 4/4")
    outcomes = [[np.arange(4) < x for x in events] for events, _ in arrays(frame)]
    ratio = np.array([stats.f_oneway(*arm).statistic for arm in outcomes])
    assert compare(frame).arms["icc"].to_numpy() == pytest.approx((ratio - 1) / (ratio + 3))


def test_correlations_recover_the_simulated_ones():
    sizes = rates.ZeroTruncatedPoisson(6.5)
    trial = rates.simulate(
        n=30_000, control=0.3, treated=0.3, cluster_size=sizes, icc=0.2, paired=True, true_correlation=0.6, seed=1
    )
    result = rates.compare(trial, events="events", trials="trials", arm="arm", control="control", subject="subject")
    assert result.icc == pytest.approx(0.2, abs=0.01)
    assert result.true_correlation == pytest.approx(0.6, abs=0.04)
    assert result.correlation == pytest.approx(0.6 * 0.2 / (0.18866 + 0.2 * (1 - 0.18866)), abs=0.02)


def test_arms_get_wilsons_interval_when_each_subject_is_one_trial(compare, counts):
    # With so many subjects the jackknife's n - 1 and the t quantile make no difference at this tolerance.
    arms = compare(counts("1/1 " * 30 + "0/1 " * 2970, "0/1 " * 3000)).arms
    for (_, arm), events in zip(arms.iterrows(), (30, 0), strict=True):
        expected = stats.binomtest(events, 3000).proportion_ci(method="wilson")
        assert (arm["lower"], arm["upper"]) == pytest.approx(tuple(expected), rel=1e-3)


@pytest.mark.parametrize("subject", [None, "id"])
@pytest.mark.parametrize("count", ["0/6 ", "6/6 "])
def test_no_events_or_all_events_give_an_interval_like_the_exact_one(compare, counts, subject, count):
    result = compare(counts(count * 30, count * 30), subject=subject)
    exact = 1 - 0.025 ** (1 / 30)  # Clopper and Pearson's limit for the share of subjects who could differ
    assert (result.difference, result.p_value) == (0, 1)
    assert result.interval == pytest.approx((-exact, exact), rel=0.1)
    assert "cautious" in result.notes[0]


def test_one_arm_without_events_bounds_the_ratio_on_one_side(compare, counts):
    frame = counts("2/6 1/6 3/6 " * 10, "0/6 " * 30)
    result = compare(frame, scale="ratio")
    assert result.ratio == result.interval[0] == 0
    # The conditional exact limit is 0.063 for independent trials.
    assert 0.063 < result.interval[1] < 0.2
    assert compare(frame, scale="ratio", control="drug").interval == pytest.approx((1 / result.interval[1], np.inf))
    assert result.p_value < 0.001


@given(pairs=small_trials, paired=st.booleans(), scale=st.sampled_from(list(LINKS)))
def test_any_small_trial_gives_usable_results_that_mirror_when_arms_swap(compare, counts, pairs, paired, scale):
    frame = counts(*(" ".join(half) for half in zip(*pairs, strict=True)))
    options = {"subject": "id" if paired else None, "scale": scale}
    result = compare(frame, **options)
    table = result.side_by_side()
    assert (table["upper"] - table["lower"] > 1e-4).all()
    assert table["p_value"].between(0, 1).all()
    assert not ((table["estimate"] < table["lower"]) | (table["estimate"] > table["upper"])).any()
    assert (result.arms["upper"] > result.arms["lower"]).all()
    mirrored = compare(frame.sample(frac=1, random_state=0), control="drug", **options)
    assert mirrored.p_value == pytest.approx(result.p_value)


def test_subjects_without_trials_or_counts_are_reported(compare, counts):
    result = compare(counts(f"0/0 {CONTROL} nan/4", f"{TREATED} 0/0 nan/0"))
    assert result.p_value == compare(counts(CONTROL, TREATED)).p_value
    assert result.left_out == {"no_trials": 3, "missing": 1, "too_few_trials": 0}
    assert "3 subjects with no trials: 1 in 'placebo', 2 in 'drug' (rows 0, 16, 17)" in str(result)


def test_a_pair_with_an_empty_half_is_left_out_whole(compare, counts):
    result = compare(counts(f"0/0 {CONTROL}", f"1/1 {TREATED}"), subject="id")
    assert result.p_value == pytest.approx(compare(counts(CONTROL, TREATED), subject="id").p_value)
    assert result.left_out["no_trials"] == 1


def test_columns_levels_and_subjects_are_found_as_users_name_them(compare, counts):
    frame = counts(CONTROL, TREATED)
    expected = compare(frame, subject="id").p_value
    frame = frame.assign(site=frame["id"] % 2, id=frame["id"] // 2, dose=np.where(frame["group"] == "drug", 10.0, 0.0))
    frame = pd.concat([frame, frame.head(3).assign(dose=20)], ignore_index=True)
    result = compare(frame, events="ALIVE", arm="Dose", control="0", treated=10, subject=["site", "ID"])
    assert result.p_value == pytest.approx(expected)
    assert result.notes[0] == "Left out 3 rows in neither '0' nor '10'."


@pytest.mark.parametrize(
    ("control", "treated", "options", "message"),
    [
        ("1/4 5/3", "1/2 1/3", {}, "Row 1 has more events than trials: alive is 5 and born is 3"),
        ("1/4 1/0", "1/2 1/3", {}, "more events than trials"),
        ("1/4 -1/3", "1/2 1/3", {}, "'-1' in row 1 is negative"),
        ("1/4 1/3", "1/2.5 1/3", {}, "'2.5' in row 2 is not a whole number"),
        ("1/4 1/inf", "1/2 1/3", {}, "born must be a count"),
        ("1/4 1/1e15", "1/2 1/3", {}, "above the limit"),
        ("1/4", "1/2 1/3", {}, "'placebo' has 1 subject"),
        ("1/4 0/0", "1/2 1/3", {}, "has 1 subject.*no trials"),
        ("1/4", "1/2", {"subject": "id"}, "has 1 subject"),
        ("1/4 1/3", "1/2 1/3 2/2", {"subject": "id"}, r"id 3 \(row 4\) is unpaired: it has no row for 'placebo'"),
        ("1/4 1/3", "1/2 1/5", {"subject": "born"}, "no subject is in both"),
        ("1/4 1/3", "1/2 1/3", {"subject": "alive"}, "several rows for 'placebo'"),
        ("1/4 1/3", "", {}, "holds only 'placebo'"),
        ("1/4 1/3", "1/2 1/3", {"control": "sham"}, "no level 'sham'"),
        ("1/4 1/3", "1/2 1/3", {"treated": "placebo"}, "both 'placebo'"),
        ("1/4 1/3", "1/2 1/3 1/2", {"arm": "id", "control": 1}, "treated="),
        ("1/4 1/3", "1/2 1/3", {"events": "alve"}, "Did you mean 'alive'"),
        ("1/4 1/3", "1/2 1/3", {"events": "born"}, "three different columns"),
        ("1/4 1/3", "1/2 1/3", {"variance": "jacknife"}, "Did you mean 'jackknife'"),
        ("1/4 1/3", "1/2 1/3", {"variance": "t", "estimator": "pooled"}, "no pooled form"),
        ("1/4 1/3", "1/2 1/3", {"margin": 0.1}, "one-sided alternative"),
        ("1/4 1/3", "1/2 1/3", {"margin": -0.1, "alternative": "greater"}, "may be worse"),
        ("1/4 1/3", "1/2 1/3", {"margin": 0.8, "alternative": "less", "scale": "ratio"}, "at least 1"),
        ("1/4 1/3", "1/2 1/3", {"level": 95}, "below 1"),
    ],
)
def test_bad_input_is_named(compare, counts, control, treated, options, message):
    with pytest.raises(InputError, match=message):
        compare(counts(control, treated), **options)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("group", None, "Row 2 has counts but no group"), ("id", None, "Row 2 has no id"), ("born", "7?", "not a number")],
)
def test_a_spoilt_cell_is_named(compare, counts, column, value, message):
    frame = counts(CONTROL, TREATED).astype(object)
    frame.loc[2, column] = value
    with pytest.raises(InputError, match=message):
        compare(frame, subject="id")


@pytest.mark.parametrize(("copies", "caution"), [((1, 1), "fewer than 10"), ((3, 9), None), ((3, 3), None)])
def test_results_that_are_rough_say_so(compare, counts, copies, caution):
    notes = compare(counts(f"{CONTROL} " * copies[0], f"{TREATED} " * copies[1])).notes
    assert [caution in note for note in notes] == ([True] if caution else [])


def test_a_missing_code_spares_the_subject_with_that_number(compare, counts):
    frame = counts(f"{CONTROL} 99/4", f"{TREATED} 1/4").replace({"id": {1: 99}})
    expected = compare(counts(CONTROL, TREATED), subject="id").p_value
    assert compare(frame, subject="id", missing=[99]).p_value == pytest.approx(expected)


@pytest.mark.parametrize(("column", "message"), [("id", "Row 0 has no id"), ("group", "Row 0 has counts but no group")])
def test_a_missing_code_that_is_a_word_is_no_subject_and_no_arm(compare, counts, column, message):
    frame = counts(CONTROL, TREATED).astype(str)
    frame.loc[[0, 7], column] = "unknown"
    with pytest.raises(InputError, match=message):
        compare(frame, subject="id", missing=["unknown"])
