import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialwright as tw

STRATEGIES = ["at-random", "jump-to-reference", "copy-reference", "copy-increments"]


def drawn(n, seed, leaving=0.15):
    """Simulated: the arms, the scores at weeks 0 to 3 with gaps and dropout, and each first lost visit."""
    rng, arm = np.random.default_rng(seed), np.arange(n) % 2
    y = 20 + rng.normal(0, 3, (n, 1)) + rng.normal(0, 2, (n, 4)).cumsum(axis=1) - np.outer(arm, [0, 2, 3, 4])
    y[np.arange(4) >= rng.geometric(leaving, (n, 1))] = np.nan
    y[::7, 1] = np.nan
    return arm, y, (~np.isnan(y) * np.arange(4)).max(axis=1)


def as_trial(arm, y, **columns):
    each = {"ID": np.arange(len(y)), "arm": np.array(["placebo", "drug", "high"])[arm], **columns}
    rows = {name: np.repeat(own, 4) for name, own in each.items()}
    return tw.read(pd.DataFrame(rows | {"week": np.tile(np.arange(4), len(y)), "y": y.ravel()}), arm="arm")


def reml(x, y, groups):
    """By the EM algorithm, with a flat prior on the coefficients (Laird and Ware 1982). y is (subjects, 3)."""
    seen, design = ~np.isnan(y), np.array([np.kron(row, np.eye(3)) for row in x])
    pairs, y, sigmas = seen[:, :, None] & seen[:, None], np.nan_to_num(y), np.array([20 * np.eye(3)] * 2)
    for _ in range(2000):
        sigma = sigmas[groups]
        weights = np.linalg.inv(np.where(pairs, sigma, np.eye(3))) * pairs
        spread = np.linalg.inv((design.mT @ weights @ design).sum(axis=0))
        beta = spread @ (design.mT @ weights @ y[..., None]).sum(axis=0)
        pull, loads = weights @ (y[..., None] - design @ beta), weights @ design
        squares = sigma + sigma @ (pull @ pull.mT - weights + loads @ spread @ loads.mT) @ sigma
        sigmas, last = np.array([squares[groups == min(k, groups.max())].mean(axis=0) for k in (0, 1)]), sigmas
        if np.abs(sigmas - last).max() < 1e-5:
            return beta.reshape(-1, 3), sigmas
    raise AssertionError("EM did not converge")


def completed(arm, y, firsts, strategies, by_arm=False):
    """Subject by subject, from the formulas of Carpenter, Roger and Kenward (2013): the last score and its variance."""
    x, scores = np.column_stack([np.ones(len(y)), y[:, 0], arm]), y[:, 1:]
    off = (np.arange(3) >= firsts[:, None]) & (strategies != "at-random")[:, None]
    beta, sigmas = reml(x, np.where(off, np.nan, scores), arm * by_arm)
    last = np.empty((len(y), 2))
    for i, (k, strategy) in enumerate(zip(firsts, strategies, strict=True)):
        mean, control, sigma, k = x[i] @ beta, x[i, :2] @ beta[:2], sigmas[arm[i]], k * (strategy != "copy-reference")
        if strategy != "at-random" and k < 3:
            gain = mean[k - 1] - control[k - 1] if strategy == "copy-increments" and k else 0
            mean, own, sigma = np.append(mean[:k], control[k:] + gain), sigma[:k, :k], sigmas[0].copy()
            slopes = np.linalg.solve(sigma[:k, :k], sigma[:k, k:]).T
            sigma[k:, k:] -= slopes @ (sigma[:k, :k] - own) @ slopes.T
            sigma[:k, :k], sigma[k:, :k], sigma[:k, k:] = own, slopes @ own, own @ slopes.T
        seen = ~np.isnan(scores[i])
        slopes = np.linalg.solve(sigma[np.ix_(seen, seen)], sigma[seen, 2])
        last[i] = mean[2] + slopes @ (scores[i] - mean)[seen], sigma[2, 2] - slopes @ sigma[seen, 2]
    return last.T


def ancova(arm, y, last):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), y[:, 0], arm]), last)[0][-1]


def jackknife(estimate, n):
    others = np.array([estimate(np.arange(n) != i) for i in range(n)])
    return [estimate(np.arange(n) >= 0), np.sqrt((n - 1) * others.var())]


@pytest.mark.parametrize("by_arm", [False, True])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_conditional_means_by_brute_force(strategy, by_arm):
    arm, y, firsts = drawn(80, 1)
    expected = ancova(arm, y, completed(arm, y, firsts, np.full(80, strategy), by_arm)[0])
    found = tw.Imputation("y", strategy=strategy, covariance_by_arm=by_arm)(as_trial(arm, y))
    assert found.estimate == pytest.approx(expected, abs=1e-4)


def test_the_jackknife_by_brute_force_with_reasons_shifts_and_scores_seen_afterwards():
    arm, y, firsts = drawn(48, 2, leaving=0.08)
    firsts[3::8] = np.minimum(firsts[3::8], 2)
    reasons = np.array(STRATEGIES)[np.arange(48) // 2 % 4]
    shifts = np.where(arm, 1.5, -0.5) * np.isnan(y[:, 3])

    def estimate(kept):
        return ancova(arm[kept], y[kept], completed(arm[kept], y[kept], firsts[kept], reasons[kept])[0] + shifts[kept])

    trial = as_trial(arm, y, stop=firsts + 0.5, why=np.char.add("for ", reasons))
    plan = {"events": tw.Intercurrent("stop", "why"), "strategy": {f"for {name}": name for name in STRATEGIES}}
    found = tw.Imputation("y", **plan, shift={"drug": 1.5, "placebo": -0.5})(trial)
    assert [found.estimate, found.se] == pytest.approx(jackknife(estimate, 48), rel=2e-4)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_rubins_rules_centre_on_the_conditional_means_and_keep_the_information(strategy):
    """Under any of these assumptions Rubin's variance is nearly MMRM's (Cro, Carpenter and Kenward 2019)."""
    arm, y, firsts = drawn(400, 3)
    trial, expected = as_trial(arm, y), ancova(arm, y, completed(arm, y, firsts, np.full(400, strategy))[0])
    found, mmrm = tw.Imputation("y", strategy=strategy, imputations=2000)(trial), tw.MMRM("y")(trial)
    assert found.estimate == pytest.approx(expected, abs=4 * found.se * np.sqrt(0.4 / 2000))
    assert found.se == pytest.approx(mmrm.se, rel=0.03 if strategy == "at-random" else 0.08)


def test_rubins_rules_are_those_of_the_completed_trials():
    """Rubin (1987) and Barnard and Rubin (1999), on an ANCOVA of each imputation."""
    arm, y, _ = drawn(60, 4)
    found = tw.Imputation("y", strategy="jump-to-reference", imputations=7, shift=2)(as_trial(arm, y))
    lost, x, last = np.isnan(y[:, 3]), np.column_stack([np.ones(60), y[:, 0], arm]), np.tile(y[:, 3], (7, 1))
    last[:, lost] = found.imputed.pooled.draws[-1] + 2 * arm[lost]
    beta, squares, *_ = np.linalg.lstsq(x, last.T)
    within, between = squares.mean() / 57 * np.linalg.inv(x.T @ x)[-1, -1], beta[-1].var(ddof=1) * 8 / 7
    share = between / (within + between)
    degrees = 1 / (share**2 / 6 + 1 / (58 / 60 * 57 * (1 - share)))
    assert [found.estimate, found.se**2, found.extras["df"]] == pytest.approx(
        [beta[-1].mean(), within + between, degrees]
    )
    assert found.p_value == pytest.approx(2 * stats.t.sf(abs(found.estimate) / found.se, degrees))


def test_responders_are_counted_by_their_chance_of_responding():
    arm, y, firsts = drawn(400, 5)
    mean, variance = completed(arm, y, firsts, np.full(400, "jump-to-reference"))
    chances = stats.norm.cdf((y[:, 0] - 3 - mean) / np.sqrt(np.maximum(variance, 1e-12)))
    trial, plan = as_trial(arm, y), {"responder": "change <= -3"}
    found = tw.Imputation("y", **plan, strategy="jump-to-reference")(trial)
    assert found.estimate == pytest.approx(ancova(arm, y, chances), abs=0.1 * found.se)
    failing = tw.Imputation("y", **plan, strategy="non-responder")(trial)
    assert failing.estimate == pytest.approx(ancova(arm, y, y[:, 3] - y[:, 0] <= -3))


def test_the_treatment_policy_imputes_from_those_seen_after_stopping():
    """Simulated: stopping adds 6 to the drug's later scores, and then half of those who stop are lost."""
    arm, y, _ = drawn(4000, 6, leaving=1e-9)
    stops = np.random.default_rng(6).random(4000) < 0.4
    y[stops & (arm == 1), 2:] += 6
    whole = ancova(arm, y, y[:, 3])
    y[stops & (np.arange(4000) % 4 < 2), 2:] = np.nan
    trial = as_trial(arm, y, stop=np.where(stops, 1.5, np.nan))
    found = tw.Imputation("y", events=tw.Intercurrent("stop"), strategy="treatment-policy")(trial)
    assert found.estimate == pytest.approx(whole, abs=0.25)
    assert tw.MMRM("y")(trial).estimate < whole - 0.5
    y[stops, 3] = np.nan
    lost = as_trial(arm, y, stop=np.where(stops, 1.5, np.nan))
    assert (
        "has 0 at week 3"
        in tw.Imputation("y", events=tw.Intercurrent("stop"), strategy="treatment-policy")(lost).failure
    )


@pytest.mark.parametrize("imputations", [None, 50])
def test_the_tipping_point_is_where_a_shifted_analysis_tips(imputations):
    arm, y, _ = drawn(100, 7)
    trial = as_trial(arm, y)

    def shifted(drug, placebo):
        return tw.Imputation("y", imputations=imputations, shift={"drug": drug, "placebo": placebo})(trial)

    tipping = shifted(0, 0).tipping_point([0, 3, 6], [-2, 0])
    assert tipping.significant
    assert shifted(tipping.shift, 0).p_value == pytest.approx(0.05, rel=1e-4)
    assert shifted(tipping.boundary["shift"][0], -2).p_value == pytest.approx(0.05, rel=1e-4)
    cell = tipping.table.set_index(["shift", "control_shift"]).loc[(6, -2)]
    assert cell["p_value"] == pytest.approx(shifted(6, -2).p_value)
    assert cell["estimate"] - shifted(0, 0).estimate == pytest.approx(
        ancova(arm, y, np.where(arm, 6, -2) * np.isnan(y[:, 3]))
    )
    assert len(tipping.plot().axes[0].texts) == 6


def test_with_nothing_missing_nothing_tips():
    arm, y, _ = drawn(60, 8, leaving=1e-9)
    found = tw.sensitivity(as_trial(arm, y), "y")
    assert found.table["estimate"].tolist() == pytest.approx([ancova(arm, y, y[:, 3])] * 5)
    assert "Tipping point" not in str(found)
    assert all("has no missing scores to shift" in own.sentence for own in found.tipping_points.values())


@pytest.mark.parametrize(
    ("strategy", "estimate", "se"),
    list(zip(STRATEGIES, [-2.8018, -2.1256, -2.3707, -2.4492], [1.1067, 0.8581, 0.9811, 1.0008], strict=True)),
)
def test_the_antidepressant_trial(trial_file, strategy, estimate, se):
    """By a separate program. For the jump R's rbmi gives 2.126 (0.858), and by Rubin's rules 2.126 (1.123)."""
    data = tw.read(trial_file("antidepressant.csv"), subject="PATIENT", time="VISIT")
    plan = {"arm": "THERAPY", "covariates": ["BASVAL"], "strategy": strategy}
    found = tw.Imputation("CHANGE", **plan)(data)
    assert [found.estimate, found.se] == pytest.approx([estimate, se], abs=1e-4)
    if strategy == "jump-to-reference":
        found = tw.Imputation("CHANGE", **plan, imputations=5000)(data)
        assert [found.estimate, found.se] == pytest.approx([-2.126, 1.123], abs=0.02)
