import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, stats

import trialwright as tw
from benchmarks.trial_scenarios import SCENARIOS

DESIGN = tw.Design({"placebo": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}, [0, 1, 2, 4])


@tw.model
def linear(m, time, TRT):
    mean = m.individual("base", 10, sd=4) + (m.random("slope", sd=1) + m.parameter("drug", -1) * TRT) * time
    return {"y": tw.Normal(mean, 2)}


def test_antidepressant_matches_gls(trial_file):
    """nlme::gls by REML, with an unstructured covariance."""
    path = trial_file("antidepressant.csv")
    by_visit = tw.read(path, subject="PATIENT", time="VISIT")
    by_day = tw.read(path, subject="PATIENT", time="RELDAYS", baseline={"HAMDTL17": "BASVAL"})
    for result in (
        tw.MMRM("CHANGE", arm="THERAPY", covariates=["BASVAL"])(by_visit),
        tw.MMRM("HAMDTL17", arm="THERAPY", visit="VISIT")(by_day),
        tw.MMRM("HAMDTL17", arm="THERAPY", visit="VISIT", covariates=["BASVAL"])(by_day),
    ):
        assert result.table["estimate"].tolist() == pytest.approx([0.0918, -1.4032, -2.2247, -2.8018], abs=2e-4)
        assert result.table["se"].tolist() == pytest.approx([0.6826, 0.9240, 0.9999, 1.1140], abs=2e-4)
        assert result.estimate == pytest.approx(-2.8018, abs=2e-4)
    with pytest.raises(tw.InputError, match="visit="):
        tw.MMRM("HAMDTL17", arm="THERAPY")(by_day)


def wide(trial):
    return trial.frame.pivot(index=["ID", "TRT"], columns="TIME", values="y").reset_index()


def test_satterthwaite_matches_dense_reml_by_finite_differences():
    trial = tw.simulate(linear, DESIGN.update(dropout=0.35), 24, seed=1)
    trial = trial.with_columns(
        y=np.where((trial.times == 1) & (trial.row_subjects % 5 == 0), np.nan, trial.numbers("y"))
    )
    table = wide(trial)
    scores = table[[1, 2, 4]].to_numpy().ravel()
    seen = ~np.isnan(scores)
    x, y = np.kron(np.column_stack([np.ones(24), table[0], table["TRT"]]), np.eye(3))[seen], scores[seen]

    def solve(entries):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = entries
        v = linalg.block_diag(*[root @ root.T] * 24)[np.ix_(seen, seen)]
        information = x.T @ np.linalg.solve(v, x)
        beta = np.linalg.solve(information, x.T @ np.linalg.solve(v, y))
        logs = np.linalg.slogdet(v)[1] + np.linalg.slogdet(information)[1]
        return np.array(
            [
                (logs + (y - x @ beta) @ np.linalg.solve(v, y - x @ beta)) / 2,
                beta[-1],
                np.linalg.inv(information)[-1, -1],
            ]
        )

    def slope(function, at):
        return np.array([function(at + step) - function(at - step) for step in 1e-3 * np.eye(6)]) / 2e-3

    best = optimize.minimize(lambda entries: solve(entries)[0], [3, 0, 3, 0, 0, 3], tol=1e-9).x
    (_, estimate, variance), gradient = solve(best), slope(solve, best)[:, 2]
    hessian = slope(lambda at: slope(solve, at)[:, 0], best)
    row = tw.MMRM("y")(trial).table.iloc[-1]
    degrees = 2 * variance**2 / (gradient @ np.linalg.solve(hessian, gradient))
    assert [row["estimate"], row["se"], row["df"]] == pytest.approx([estimate, np.sqrt(variance), degrees], rel=1e-3)


def test_without_covariates_ancova_is_the_t_test_and_anova():
    trial = tw.simulate(linear, DESIGN.update(dropout=0.3), 40, seed=1)
    control, active = (part[4].dropna() for _, part in wide(trial).groupby("TRT"))
    assert tw.ANCOVA("y", covariates=[])(trial).p_value == pytest.approx(stats.ttest_ind(active, control).pvalue, 1e-5)
    for alternative, shift in (("less", -3), ("greater", 3)):
        expected = stats.ttest_ind(active + shift, control, alternative=alternative).pvalue
        result = tw.ANCOVA("y", covariates=[], alternative=alternative, margin=3)(trial)
        assert result.p_value == pytest.approx(expected, 1e-5)
    three = tw.simulate(linear, DESIGN.update(arms={k: tw.Arm(TRT=k) for k in range(3)}), 30, seed=1)
    expected = stats.f_oneway(*(part[2] for _, part in wide(three).groupby("TRT"))).pvalue
    for kind in (tw.ANCOVA, tw.MMRM):
        assert kind("y", covariates=[], at=2)(three).p_value == pytest.approx(expected, 1e-5)


def test_on_complete_data_both_are_least_squares():
    trial = tw.simulate(linear, DESIGN.update(covariates={"site": ["a", "b", "c"]}), 40, seed=1)
    table = wide(trial)
    sites = pd.get_dummies(trial.frame.groupby("ID")["site"].first()).to_numpy(float)
    x = np.column_stack([sites, table[0], table["TRT"]])
    beta, (squares,), *_ = np.linalg.lstsq(x, table[[1, 2, 4]].mean(axis=1))
    se = np.sqrt(squares / 35 * np.linalg.inv(x.T @ x)[-1, -1])
    for kind in (tw.ANCOVA, tw.MMRM):
        result = kind("y", at="average", covariates="site")(trial)
        assert [result.estimate, result.se, result.summary()["df"]] == pytest.approx([beta[-1], se, 35], rel=1e-5)


def test_what_cannot_be_estimated_is_a_failure_and_a_mistake_an_error():
    trial = tw.simulate(linear, DESIGN, 20, seed=1)
    no_controls = np.where((trial.times == 4) & (trial.numbers("TRT") == 0), np.nan, trial.numbers("y"))
    assert "no scores" in tw.MMRM("y")(trial.with_columns(y=no_controls)).failure
    assert "cannot be fitted" in str(tw.MMRM("y")(tw.simulate(linear, DESIGN, 5, seed=1)))
    with pytest.raises(tw.InputError, match="has no baseline"):
        tw.MMRM("y")(tw.simulate(linear, DESIGN.update(times=[1, 2]), 20, seed=1))
    with pytest.raises(tw.InputError, match="which TRT is the control"):
        tw.MMRM("y", "TRT")(tw.read(trial.frame.assign(TRT=trial.row_subjects % 3 + 1)))
    with pytest.raises(tw.InputError, match="direction of benefit"):
        tw.MMRM("y", margin=1)


def steep_lines(seed, noise):
    """Simulated: 200 subjects on their own lines, so that late visits correlate by 0.99999 and more."""
    rng, weeks = np.random.default_rng(seed), np.array([0, 2, 6, 12, 24, 36, 52, 70, 88, 104])
    y = rng.normal(2000, 300, (200, 1)) + rng.normal(-2, 60, (200, 1)) * weeks + rng.normal(0, noise, (200, 10))
    ids = np.arange(200).repeat(10)
    return pd.DataFrame({"ID": ids, "TIME": np.tile(weeks, 200), "ARM": ids % 2, "y": y.ravel()})


@pytest.mark.parametrize("noise", [10, 0.3])
@pytest.mark.parametrize("seed", range(4))
def test_closely_correlated_visits(seed, noise):
    """With dropout alone the estimate is that of least squares, each visit on the earlier ones (Anderson 1957)."""
    frame, rng = steep_lines(seed, noise), np.random.default_rng(seed)
    complete, ancova = (kind("y", arm="ARM")(frame) for kind in (tw.MMRM, tw.ANCOVA))
    assert [complete.estimate, complete.se] == pytest.approx([ancova.estimate, ancova.se], rel=1e-4)

    frame.loc[frame["TIME"] > rng.uniform(2, 300, 200)[frame["ID"]], "y"] = np.nan
    y, effects = frame["y"].to_numpy().reshape(200, 10), [0.0]
    for visit in range(1, 10):
        x, seen = np.column_stack([np.ones(200), np.arange(200) % 2, y[:, :visit]]), ~np.isnan(y[:, visit])
        effects.append(np.linalg.lstsq(x[seen], y[seen, visit])[0] @ [0, 1, *effects])
    dropout = tw.MMRM("y", arm="ARM")(frame)
    assert dropout.estimate == pytest.approx(effects[-1], abs=1e-3 * dropout.se)

    frame.loc[frame["TIME"].between(6, 70) & (rng.random(len(frame)) < 0.15), "y"] = np.nan
    assert tw.MMRM("y", arm="ARM")(frame).estimate == pytest.approx(effects[-1], abs=0.2 * dropout.se)


def test_a_failure_names_its_cause():
    frame = steep_lines(0, 300)
    copied = frame.assign(y=frame["y"].mask(frame["TIME"] == 104).ffill())
    assert "follow from those at others" in tw.MMRM("y", arm="ARM")(copied).failure
    assert "too few subjects (10)" in tw.MMRM("y", arm="ARM")(frame[frame["ID"] < 10]).failure


def test_a_covariance_that_comes_out_singular_is_a_failure_and_not_an_endless_interval():
    """Simulated yes/no scores of 60 subjects. In a few trials of a hundred, Satterthwaite's df are then about 0."""
    trials = (SCENARIOS["binary dropout"].trial(np.random.default_rng([3, k]), 60) for k in range(100))
    trials = [tw.read(rows.drop(columns="week"), arm="arm") for rows in trials]
    findings = list(map(tw.MMRM("y"), trials))
    assert not any((found.table["df"] < 0.5).any() for found in map(tw.MMRM("y", at=1), trials) if not found.failure)
    assert any("singular" in (found.failure or "") for found in findings)
    assert all(found.failure or found.extras["df"] > 1 for found in findings)
