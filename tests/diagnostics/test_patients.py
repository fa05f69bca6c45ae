"""On a simulated one-way layout, where each subject's estimates and each deletion have closed forms."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialwright as tw

N, VISITS = 60, 4


@tw.model
def one_way(m):
    return {"DV": tw.Normal(m.individual("mean", 0, sd=1), m.parameter("sd", 1, lower=0))}


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    subjects = pd.DataFrame({"ID": [f"${k:03}$" for k in range(N)], "age": random.uniform(20, 80, N)})
    subjects["site"], subjects["level"] = random.choice(list("abc"), N), random.normal(0, 1, N) + subjects["age"] / 20
    subjects.loc[7, "level"] += 5
    rows = subjects.merge(pd.DataFrame({"time": range(VISITS)}), how="cross")
    return rows.assign(DV=rows.pop("level") + random.normal(0, 0.7, len(rows)))


@pytest.fixture(scope="module")
def fit(frame):
    return tw.fit(one_way, frame)


def drawn(result):
    result.plot().savefig(io.BytesIO(), format="svg")
    return result.table


def test_individual_fits_are_the_best_linear_predictions(fit, frame):
    table = drawn(tw.individual_fits(fit, ["$007$", "$002$"]))
    mean, between, within = (fit.values[name] for name in ("mean", "sd_mean", "sd"))
    own = frame.groupby("ID")["DV"].mean()[table["ID"]].to_numpy()
    expected = mean + between**2 / (between**2 + within**2 / VISITS) * (own - mean)
    assert list(table["ID"].unique()) == ["$007$", "$002$"]
    np.testing.assert_allclose(table["individual"], expected, atol=1e-6)
    np.testing.assert_allclose(table[["lower", "upper"]].T, stats.norm(expected, within).interval(0.9), atol=1e-6)
    assert tw.individual_fits(fit, 6).table["ID"].nunique() == 6
    with pytest.raises(tw.InputError, match="Did you mean"):
        tw.individual_fits(fit, ["$07$"])


def test_simulated_patients_are_new_subjects_at_the_same_visits(fit, frame):
    table = tw.simulated_patients(fit, N, replicates=10).table
    assert sorted(table["observed"]) == sorted(frame["DV"])
    simulated = table.filter(like="simulated")
    assert simulated.stack().std() == pytest.approx(np.hypot(fit.values["sd_mean"], fit.values["sd"]), rel=0.1)
    assert abs(simulated.corrwith(table["observed"]).mean()) < 0.15
    assert len(drawn(tw.simulated_patients(fit, 2))) == 2 * VISITS


def test_the_covariate_check_agrees_with_scipy(fit):
    result = tw.covariate_check(fit)
    table, effect = drawn(result).set_index("covariate"), result.effects["mean"]
    assert list(table.index) == ["age", "site"]
    by_age = stats.pearsonr(effect, result.covariates["age"].rank())
    by_site = stats.f_oneway(*(part for _, part in effect.groupby(result.covariates["site"])))
    np.testing.assert_allclose(table["p_value"], [by_age.pvalue, by_site.pvalue])
    assert table.loc["age", "adjusted"] == pytest.approx(2 * by_age.pvalue)
    assert by_age.pvalue < 0.001
    with pytest.raises(tw.InputError, match="ID cannot be checked"):
        tw.covariate_check(fit, ["ID"])


def test_a_covariate_that_the_model_has_shows_no_relation():
    """Most of these subjects score 0 throughout, and the ranks of their modes would tell the arms apart."""
    model = tw.model(
        lambda m, TRT: {"DV": tw.Bernoulli(tw.expit(m.individual("a", -3, 3) + m.parameter("b", -1) * TRT))}
    )
    design = tw.Design(arms={"a": tw.Arm(TRT=0), "b": tw.Arm(TRT=1)}, times=range(5))
    fit = tw.fit(model, tw.simulate(model, design, n=600, seed=1))
    assert tw.covariate_check(fit, ["TRT"]).table["p_value"].iloc[0] > 0.05


def test_influence_agrees_with_deletion_by_closed_form(fit, frame):
    """In a balanced layout the estimate of the mean is the mean of the subjects' means."""
    means = frame.groupby("ID")["DV"].mean()
    expected = ((means.sum() - means) / (N - 1) - means.mean()) / (means.std(ddof=0) / np.sqrt(N))
    stepped, refitted = tw.influence(fit, refit=0), tw.influence(fit, refit=3)
    assert drawn(stepped).index[0] == "$007$"
    ordinary = stepped.changes["mean"].drop("$007$")
    np.testing.assert_allclose(ordinary, expected[ordinary.index], rtol=0.15, atol=0.005)
    exact = refitted.changes["mean"][refitted.table["refitted"]]
    assert len(exact) == 3
    np.testing.assert_allclose(exact, expected[exact.index], atol=0.01)
