"""The randomisation test against enumeration. All data are simulated."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import trialwright as tw
from trialwright.estimation.comparison.nearby import Nearby
from trialwright.studies.analyses.permutations import Permuter

SCORES = np.array([0.1, 1.4, -0.6, 0.9, 1.1, 2.3, 0.5, 1.9])
FRAME = pd.DataFrame({"ID": range(8), "TRT": [0] * 4 + [1] * 4, "site": list("abababab"), "y": SCORES})


@tw.model
def means(m, TRT):
    return {"y": tw.Normal(m.parameter("base", 0) + m.parameter("drug", 0) * TRT, m.parameter("sd", 1, lower=0))}


@pytest.mark.parametrize(("strata", "alternative"), [((), "two-sided"), ("site", "two-sided"), ((), "greater")])
def test_p_value_matches_enumeration(strata, alternative):
    groups = [group for group in combinations(range(8), 4) if not strata or sum(k % 2 for k in group) == 2]
    differences = np.array([SCORES[list(group)].mean() - SCORES.mean() for group in groups])
    differences = np.abs(differences) if alternative == "two-sided" else differences
    exact = np.mean(differences >= SCORES[4:].mean() - SCORES.mean() - 1e-9)
    options = {"strata": strata, "alternative": alternative, "permutations": 499, "seed": 1, "workers": 1}
    result = tw.randomization_test(means, FRAME, permute=["TRT"], null={"drug": 0}, **options)
    assert result.p_value == pytest.approx(exact, abs=3.5 * np.sqrt(exact * (1 - exact) / 499))


def test_each_arm_is_tested_against_the_control():
    @tw.model
    def arms(m, arm):
        mean = m.parameter("base", 0) + sum(m.parameter(name, 0) * (arm == name) for name in ("low", "high"))
        return {"y": tw.Normal(mean, m.parameter("sd", 1, lower=0))}

    noise = np.random.default_rng(1).normal(size=20)
    frame = pd.DataFrame({"ID": range(60), "arm": np.repeat(["placebo", "low", "high"], 20)})
    data = tw.read(frame.assign(y=np.concatenate([noise, noise, noise + 3])), arm="arm")
    result = tw.randomization_test(arms, data, null=["low", "high"], permutations=99, seed=1)
    assert result.table.set_index("arm")["p_value"].to_dict() == {"all": 0.01, "high": 0.01, "low": 1.0}


def test_doses_and_exposure_travel_with_the_arm():
    design = tw.Design(
        {"placebo": tw.Arm(TRT=0, dose=0), "low": tw.Arm(TRT=1, dose=1), "high": tw.Arm(TRT=1, dose=5)},
        [0, 1, 3],
        covariates={"age": range(20, 80), "clearance": [1.0, 2.0, 4.0]},
        doses=[0, 2],
        exposure={"AUC": lambda dose, time, clearance: dose * time / clearance},
    )
    data = tw.simulate(means, design, 30, seed=1)
    permuter = Permuter.of(data, ["TRT"], [], ["dose", "AMT", "AUC", "age"])
    assert set(permuter.columns) == {"TRT", "dose", "AMT", "AUC"}
    donors = np.random.default_rng(1).permutation(30)
    given, own, theirs = permuter.given(donors), data.frame, data.take_subjects(donors).frame
    for name in ("TRT", "dose", "AUC"):
        assert given.frame.query("EVID == 0")[name].tolist() == pytest.approx(theirs.query("EVID == 0")[name].tolist())
    doses = [frame.query("AMT > 0")[["TIME", "AMT"]].to_numpy().tolist() for frame in (given.frame, theirs)]
    assert doses[0] == doses[1]
    kept = ~np.isnan(given.observed("y"))
    assert (
        given.frame[kept][["ID", "age", "y"]].to_numpy().tolist()
        == own.dropna()[["ID", "age", "y"]].to_numpy().tolist()
    )


def test_the_level_holds_under_a_wrong_model():
    """The analysis takes a subject's repeated scores for independent ones."""
    truth = tw.model(lambda m, TRT: {"y": tw.Normal(m.random("level", sd=2) + m.parameter("drug", 0) * TRT, 1)})
    design = tw.Design({"placebo": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}, range(6))
    analyses = {
        "ratio": tw.LikelihoodRatio(means, "drug"),
        "permuted": tw.RandomizationTest(means, "drug", permutations=19),
    }
    table = tw.power(truth, design, analyses, 20, replicates=200, seed=1, workers=1).table.set_index("analysis")
    assert table.loc["ratio", "power"] > 0.3
    assert table.loc["permuted", "power"] == pytest.approx(0.05, abs=3 * np.sqrt(0.05 * 0.95 / 200))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"permute": "site"}, "does not use site"),
        ({"permute": ["TRT", "y"]}, "is an endpoint"),
        ({"strata": "TRT"}, "cannot be permuted"),
        ({"null": {"drug": 1}}, "arms do not differ"),
        ({"null": None}, "null= names"),
        ({"permutations": 0}, "positive whole number"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(tw.InputError, match=message):
        tw.randomization_test(means, FRAME, **{"permute": "TRT", "null": "drug"} | options)


@pytest.mark.parametrize("method", ["laplace", "focei"])
def test_a_descent_from_the_null_reaches_the_maximum_of_a_full_search(method):
    @tw.model
    def growth(m, time, TRT):
        mean = m.individual("base", 10, sd=0.3, lower=0) * (1 + m.parameter("drug", 0.02) * TRT * time)
        return {"y": tw.Normal(mean, m.parameter("cv", 0.1, lower=0) * mean)}

    design = tw.Design({"placebo": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}, range(4))
    data, generator = tw.simulate(growth, design, 40, seed=1), np.random.default_rng(1)
    permuter, null = Permuter.of(data, ["TRT"], [], []), tw.fit(growth.fix(drug=0), data, method)
    nearby = Nearby.of(null.model.free("drug"), method, permuter.draw(generator))
    for trial in (data, *(permuter.draw(generator) for _ in range(5))):
        assert nearby.fit(trial, measure=False).loglik == pytest.approx(tw.fit(growth, trial, method).loglik, abs=1e-4)
