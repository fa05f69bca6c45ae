"""Every family, exported or a user's own, comes back from a file; and so does the file kept of each format version."""

import inspect
import json
import math
import pickle
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import trialwright as tw
from trialwright.estimation.storage import families, graph, models
from trialwright.estimation.storage.files import VERSION
from trialwright.estimation.storage.own_family import OwnFamily
from trialwright.expressions.graph import ARITY
from trialwright.families.family import arguments_of
from trialwright.modeling.evaluation import distributions

EXPORTED = {
    name: item
    for name in tw.__all__
    if name[0].isupper()
    and tw._HOMES.get(name, "").startswith("families.")
    and (item := getattr(tw, name)) is not tw.Family
}


def example(kind, m):
    """A family whose required arguments are made up from their names."""
    x, positive = m.individual("x", 0.2), lambda name: m.parameter(name, 2.0, lower=0)
    by_name = {
        **dict.fromkeys(["latent", "trait"], lambda: x),
        **dict.fromkeys(["probability", "stay"], lambda: tw.expit(x - 1)),
        **dict.fromkeys(["cutpoints", "difficulties"], lambda: m.cutpoints("cut", 4, [-1, 0, 0.5, 1])),
        "mean": lambda: tw.expit(x),
        "distribution": lambda: tw.Poisson(np.exp(x), high=4),
        "moves": lambda: [0.2, tw.expit(x - 2)],
        "probabilities": lambda: [0.2, 0.8 * tw.expit(x), 0.8 * tw.expit(-x)],
        "loadings": lambda: [positive("shared")],
        "within": lambda: 1,
        "dispersion": lambda: 1.3,
        "trials": lambda: 4,
        "low": lambda: 0,
        "high": lambda: 4,
    }
    if kind is tw.Censored:
        return tw.Censored(tw.Normal(x, 1.0), below=0, above=positive("limit"))
    if kind is tw.Event:
        return tw.Event(np.exp(x), repeated=True)
    wanted = [
        name
        for name, item in inspect.signature(kind).parameters.items()
        if item.default is item.empty or name in by_name
    ]
    made = kind(**{name: by_name[name]() if name in by_name else positive(name) for name in wanted})
    return made if isinstance(made, tw.Family) else tw.Normal(x, 1.0, serial=made)


def reloaded(model):
    return models.read(json.loads(json.dumps(models.write(model), allow_nan=False)))


def scores(model, rows):
    return tw.simulate(model, tw.read(rows), seed=2, recorded=False).frame["score"]


@pytest.mark.parametrize("name", EXPORTED)
def test_every_exported_family_is_saved_by_name_with_all_its_arguments(name, rows):
    assert families.KNOWN[name][1].split() == list(inspect.signature(EXPORTED[name]).parameters)
    model = tw.model(lambda m: {"score": example(EXPORTED[name], m)})
    loaded = reloaded(model)
    assert str(loaded) == str(model)
    first, second = (own.structure.conditionals["score"] for own in (model, loaded))
    assert type(first) is type(second)
    assert list(map(id, arguments_of(first))) == list(map(id, arguments_of(second)))
    assert name == "Likelihood" or scores(loaded, rows).equals(scores(model, rows))  # which cannot be simulated


def test_the_format_has_every_operation_of_the_engine():
    assert ARITY.items() <= graph.OPERATIONS.items()


class Geometric(tw.Family):
    mean: float

    def log_probability(self, score):
        return score * np.log(self.mean) - (score + 1) * np.log1p(self.mean)


class Following(tw.Family):
    """A count whose mean follows a running average of the earlier ones."""

    mean: float

    def given(self, history):
        history.carry("average", (history.state("average") + history.score) / 2)
        return Geometric(self.mean + history.state("average") / 3)


class Poisson(tw.Poisson):
    """Has the name of a known family, but not its formula."""

    def log_probability(self, score):
        return Geometric(self.mean).log_probability(score)

    draw = tw.Family.draw


@pytest.mark.parametrize(
    "build", [Geometric, Following, Poisson, lambda mean: tw.MarkovInflated(tw.ZeroInflated(Geometric(mean), 0.1), 0.3)]
)
def test_an_own_discrete_family_simulates_and_refits_the_same(build, rows, tmp_path):
    model = tw.model(lambda m: {"score": build(np.exp(m.individual("level", 0.5)))})
    data = tw.read(rows.assign(score=scores(model, rows).to_numpy()))
    fit = tw.fit(model, data, "laplace")
    fit.save(tmp_path / "fit.json")
    loaded = pickle.loads(pickle.dumps(tw.load(tmp_path / "fit.json", data)))
    assert isinstance(loaded.model.structure.endpoints["score"], OwnFamily)
    assert scores(loaded, rows).equals(scores(fit, rows))
    assert tw.fit(loaded.model, data, "laplace").loglik == pytest.approx(fit.loglik, abs=1e-5)
    assert scores(reloaded(loaded.model), rows).equals(scores(fit, rows))


def continuous(log_density, low=-math.inf, high=math.inf):
    class Own(tw.Family):
        discrete: ClassVar[bool] = False
        a: float

        def support(self):
            return low, high

        def log_probability(self, score):
            return log_density(score, self.a)

    return reloaded(tw.model(lambda m, a: {"score": Own(a)})).structure.endpoints["score"]


def on(family, a):
    return distributions([family], dict.fromkeys(arguments_of(family), a), len(a))[0]


A = np.array([0.3, 2.0, 400.0])


@pytest.mark.parametrize(
    ("log_density", "support", "reference"),
    [
        (lambda y, a: -abs(y - 1000 * a) / a - np.log(2 * a), (), stats.laplace(1000 * A, A)),
        (lambda y, a: (a - 1) * np.log(y) - y - special.gammaln(a), (0,), stats.gamma(A)),
        (lambda y, a: np.log(a) + (a - 1) * np.log(y), (0, 1), stats.beta(A, 1)),
        (lambda y, a: np.log(3 / 8 / a) - 2.5 * np.log1p((y / a) ** 2 / 4), (), stats.t(4, 0, A)),
    ],
)
def test_an_own_continuous_family_matches_scipy_from_its_density_alone(log_density, support, reference):
    family, uniform = on(continuous(log_density, *support), A), np.array([0.001, 0.2, 0.5, 0.93, 0.999])[:, None]
    np.testing.assert_allclose(reference.cdf(family.draw(uniform)), uniform + 0 * A, atol=2e-4)
    np.testing.assert_allclose(family.cumulative(reference.ppf(uniform)), uniform + 0 * A, atol=2e-4)
    assert (abs(family.expectation() - reference.mean()) < 1e-3 * reference.std()).all()
    np.testing.assert_allclose(family.variance(), reference.var(), rtol=1e-3)


def test_a_density_that_does_not_integrate_to_1_is_not_drawn_from():
    with pytest.raises(tw.InputError, match=r"integrates to 1\.772"):
        on(continuous(lambda y, a: -((y - a) ** 2)), A).draw(np.full(3, 0.5))


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_the_file_kept_of_each_version_opens_whole(version, tmp_path):
    """Simulated data, and a model with every kind of part. Loading it checks the hash and the joint density."""
    path = Path(__file__).with_name(f"version_{version}.json")
    fit, content = tw.load(path), json.loads(path.read_text())
    assert fit.values == {name: entry["value"] for name, entry in content["model"]["parameters"]}
    assert fit.loglik == content["results"]["loglik"]
    assert fit.estimates["se"].dropna().tolist() == np.sqrt(np.diag(content["results"]["covariances"][0][1])).tolist()
    assert len(fit.individuals) == fit.subjects
    fit.save(tmp_path / "again.json", data=True)
    again = json.loads((tmp_path / "again.json").read_text())
    for part in ("results", "subjects", "data"):
        assert content[part].items() <= again[part].items()
    assert str(tw.load(tmp_path / "again.json").model) == str(fit.model)
    simulated = tw.simulate(fit, fit.data, seed=1).frame
    pd.testing.assert_frame_equal(simulated.isna(), fit.data.frame.isna())


def test_a_fit_of_the_first_release_keeps_its_meaning_where_the_rules_have_changed():
    """Of simulated data, with m.mixture("high", 0.5), a state "y.total", and count % 49 == 0, which was misjudged."""
    with pytest.warns(UserWarning, match="fit the model again"):
        fit = tw.load(Path(__file__).parent / "version_1_rounding.json")
    assert "high ~ Bernoulli(0.5)" in str(fit.model)
    assert list(fit.values) == ["b", "s"]
    assert len(fit.data) == 49
