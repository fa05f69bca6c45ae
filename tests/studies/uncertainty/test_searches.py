import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialwright as tw


def course(shape, family=lambda mean, sd: tw.Normal(mean, sd, low=0, high=40)):
    @tw.model
    def model(m, time):
        mean = m.individual("base", 20.0, sd=3) + m.parameter("size", -6.0) * shape(time)
        return {"y": family(mean, m.parameter("sd", 2.0, lower=0))}

    return model


def test_courses_and_families_are_ranked_as_compare_ranks_them(visits):
    candidates = {
        "line": course(lambda time: time / 4),
        "$step": course(lambda time: time > 0),
        "bounded": course(lambda time: time / 4, lambda mean, sd: tw.BoundedInteger((mean - 20) / 16, sd / 16, 0, 40)),
    }
    data = tw.simulate(candidates["$step"], visits(), seed=1)
    broken = tw.model(lambda m, dose: {"y": tw.Normal(m.parameter("a", 0.0) * dose, 1)})
    search = tw.search_models(candidates | {"broken": broken}, data)
    expected = tw.compare({name: tw.fit(model, data) for name, model in candidates.items()}).table
    assert (search.best, search.fit.values["size"]) == ("$step", pytest.approx(-6, abs=0.7))
    np.testing.assert_allclose(search.table.loc[expected.index, "aic"], expected["aic"], atol=1e-3)
    assert search.table.loc["broken", "status"] == "failed"
    assert "no column 'dose'" in str(search)
    assert search.plot()._repr_png_().startswith(b"\x89PNG")

    standard = {
        name: lambda data, name=name: tw.standard_fit(data, "y", 0, 40, course=name) for name in ("linear", "step")
    }
    assert tw.search_models(standard, data).best == "step"


def test_stepwise_statistics_are_those_of_least_squares():
    """`proxy` is the best single predictor, and is dropped once the two that it is made of are in."""
    generator = np.random.default_rng(4)
    frame = pd.DataFrame(generator.normal(size=(300, 4)), columns=["u", "v", "junk", "error"]).assign(ID=range(300))
    frame = frame.assign(site=generator.choice(list("abc"), 300), proxy=frame["u"] + frame["v"] + 0.6 * frame["junk"])
    frame["y"] = frame["u"] + frame["v"] + (frame["site"] == "b") + frame["error"] / 2
    model = tw.model(lambda m: {"y": tw.Normal(m.parameter("a", 0.0), m.parameter("sd", 1.0, lower=0))})
    search = tw.search_covariates(tw.fit(model, frame), {"a": ["proxy", "u", "v", "site"]})

    def deviance(names):
        x = pd.get_dummies(frame[sorted(names)].assign(one=1), drop_first=True).to_numpy(dtype=float)
        return 300 * np.log(np.linalg.lstsq(x, frame["y"])[1][0])

    inside = set()
    for _, tests in search.table.groupby("step"):
        names = tests["term"].str.split().str[0]
        expected = [abs(deviance(inside ^ {name}) - deviance(inside)) for name in names]
        np.testing.assert_allclose(tests["statistic"], expected, atol=1e-3)
        np.testing.assert_allclose(tests["p_value"], stats.chi2.sf(expected, 1 + (names == "site")), rtol=2e-3)
        inside ^= set(names[tests["taken"]])
    assert search.table.loc[search.table["taken"], "term"].iloc[[0, -1]].tolist() == ["proxy on a"] * 2
    assert set(search.chosen) == {"u on a", "v on a", "site on a"}
    assert "proxy" not in str(search.fit.model)
    assert search.plot()._repr_png_().startswith(b"\x89PNG")


def test_the_chosen_model_is_the_one_that_a_user_would_write(visits, tmp_path):
    def build(effects):
        @tw.model
        def model(m, age, site):
            base, sd = m.individual("base", 20.0, sd=0.1, lower=0), m.parameter("sd", 1.0, lower=0)
            if effects:
                base = base * (age / 50) ** m.parameter("exponent", -0.7)
                sd = sd * np.exp(
                    m.parameter("south", 1.0) * (site == "south") + m.parameter("west", 0.0) * (site == "west")
                )
            return {"y": tw.Normal(base, sd)}

        return model

    data = tw.simulate(build(True), visits(), seed=1)
    by_hand, covariates = tw.fit(build(True), data), {"base": ["age", "noise"], "sd": "site"}
    search = tw.search_covariates(tw.fit(build(False), data), covariates, shapes=["linear", "power"])
    assert set(search.chosen) == {"age on base (power)", "site on sd"}
    assert search.fit.loglik == pytest.approx(by_hand.loglik, abs=0.01)
    assert search.fit.values["power_base_age"] == pytest.approx(by_hand.values["exponent"], abs=1e-3)
    search.fit.save(tmp_path / "fit.json")
    assert str(tw.load(tmp_path / "fit.json", data).model) == str(search.fit.model)


def test_nothing_is_chosen_where_nothing_acts(mixed):
    search = tw.search_covariates(mixed, ["age", "site"])
    assert (search.chosen, search.fit, search.table["df"].tolist()) == ((), mixed, [1, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: tw.search_covariates(fit, {"bass": ["age"]}), "Did you mean 'base'"),
        (lambda fit: tw.search_covariates(fit, ["agee"]), "Did you mean 'age'"),
        (lambda fit: tw.search_covariates(fit, ["y"]), "is the score"),
        (lambda fit: tw.search_covariates(fit, []), "Name the columns"),
        (lambda fit: tw.search_covariates(fit, ["age"], forward=5), "p-values"),
        (lambda fit: tw.search_covariates(fit, ["age"], shapes="cubic"), "shapes="),
        (lambda fit: tw.search_models({"one": fit.model}, fit.data), "two or more"),
        (lambda fit: tw.search_models([fit.model, fit.model.fix("drug")], fit.data), "one name"),
        (lambda fit: tw.search_models({"a": fit.model, "b": fit}, fit.data), "neither a model"),
    ],
)
def test_mistakes(mixed, call, message):
    with pytest.raises(tw.InputError, match=message):
        call(mixed)
