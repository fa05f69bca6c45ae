import pickle

import numpy as np
import pytest

import trialwright as tw
from trialwright.estimation.likelihood.formula import formula_of
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import leaf
from trialwright.modeling.evaluation import parameter_values


def normal_model(body):
    return tw.model(lambda m: {"y": tw.Normal(body(m), 1.0)})


def test_parameters_come_in_the_order_of_declaration(ipss):
    assert list(ipss.values)[:4] == ["base", "sd_base", "pmax", "sd_pmax"]
    assert "drift" not in ipss.values
    assert ipss.values["half_life"] == 20


def test_update_fix_and_free_leave_the_original_alone_and_share_its_formula(ipss):
    changed = ipss.update(drug=-0.1).fix("pmax", sd_drift=0)
    assert (ipss.values["drug"], ipss.fixed) == (0, frozenset())
    assert (changed.values["drug"], changed.values["sd_drift"], changed.fixed) == (-0.1, 0, {"pmax", "sd_drift"})
    assert changed.free("pmax").fixed == {"sd_drift"}
    assert formula_of(changed.structure) is formula_of(ipss.structure)
    with pytest.raises(TypeError, match="update"):
        ipss.values["drug"] = 1


def test_a_pickled_model_finds_its_compiled_formula(ipss):
    copy = pickle.loads(pickle.dumps(ipss.fix(drug=0.5)))
    assert (copy.values["drug"], copy.fixed) == (0.5, {"drug"})
    assert formula_of(copy.structure) is formula_of(ipss.structure)


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ({}, 3.5),
        ({"lower": 0}, 3 * np.exp(0.5)),
        ({"lower": 1}, 1 + 2 * np.exp(0.5)),
        ({"upper": 4}, 4 - np.exp(0.5)),
        ({"lower": 2, "upper": 6}, 2 + 4 / (1 + 3 * np.exp(-0.5))),
    ],
)
def test_bounds_set_an_individual_parameters_distribution(bounds, expected):
    model = normal_model(lambda m: m.individual("a", 3, **bounds))
    given = parameter_values(model) | {leaf("effect", "a"): np.array([0, 0.5])}
    assert compute([model.structure.individuals["a"]], given)[0] == pytest.approx([3, expected])


def correlated(m):
    total = m.random("a", 1) + m.random("b", 2) + m.random("c", 3)
    m.correlate("c", "a", "b")
    return total


def test_correlations():
    model = normal_model(correlated).update(corr_c_a=0.5)
    np.testing.assert_allclose(model.covariance(), [[1, 0, 1.5], [0, 4, 0], [1.5, 0, 9]])
    assert "corr_c_a" not in model.fix(sd_a=0).estimated
    with pytest.raises(tw.InputError, match="all of these correlations"):
        model.update(corr_c_a=0.9, corr_c_b=0.9, corr_a_b=-0.9).covariance()


def test_cutpoints_can_be_held_together():
    model = tw.model(lambda m: {"y": tw.Ordinal(0, m.cutpoints("cut", 2, values=[-1, 1]))})
    assert model.fix("cut").fixed == {"cut_1", "cut_2"}
    with pytest.raises(tw.InputError, match="cut_1 is above cut_2"):
        model.update(cut_1=2)


def test_the_printout_uses_the_functions_own_names(ipss):
    text = str(ipss.fix(drug=0))
    assert "half_life_i = half_life * exp(eta_half_life)" in text
    assert "latent = base_i + placebo + drug * TRT * (time > 0)" in text
    assert "DV ~ BoundedInteger(latent, noise_i, low=0, high=35)" in text
    assert text.splitlines()[-1].split() == ["drug", "0", "fixed"]


def test_the_printout_shows_curves_states_and_mixtures():
    @tw.model
    def busy(m, time, dose):
        amount = m.state("amount", 0) / 2 + dose
        m.carry("amount", amount)
        placebo = tw.curves.exponential(time, m.parameter("pmax", 1), 7)
        return {"y": tw.Normal(placebo + amount * m.mixture("responder", 0.4), 1)}

    assert "placebo = exponential(time, pmax, 7)" in str(busy)
    assert "amount starts at 0" in str(busy)
    assert "responder ~ Bernoulli(p_responder)" in str(busy)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda m: m.parameter("a", 0) + m.parameter("a", 1), "declared twice"),
        (lambda m: m.parameter("a", -1, lower=0), "a needs a value from 0 to inf"),
        (lambda m: m.parameter("a", 1, lower=2, upper=1), "lower < upper"),
        (lambda m: m.parameter("a", "one"), "finite number"),
        (lambda m: m.parameter(1, 1), "name comes first"),
        (lambda m: m.random("a", sd=-1), "sd_a needs a value"),
        (lambda m: sum(m.random(f"e{k}") for k in range(31)), "at most 30 random effects"),
        (lambda m: m.cutpoints("cut", 2000), "from 1 to 1,999"),
        (lambda m: (m.random("base"), m.correlate("base", "bsae")), "Did you mean 'base'"),
        (lambda m: m.state("amount", 0), "never handed on"),
        (lambda m: m.carry("amount", 0), "needs m.state"),
        (lambda m: "text", "not with 'text'"),
    ],
)
def test_mistakes_in_a_model_are_named(body, message):
    with pytest.raises(tw.InputError, match=message):
        normal_model(body)


def test_what_a_model_must_return():
    with pytest.raises(tw.InputError, match="must return a mapping"):
        tw.model(lambda m: tw.Normal(0, 1))
    with pytest.raises(tw.InputError, match="needs a distribution"):
        tw.model(lambda m: {"y": m.parameter("a", 0)})


def test_an_unknown_parameter_gets_the_nearest_name(ipss):
    for change in (lambda: ipss.update(drgu=1), lambda: ipss.fix("drgu"), lambda: ipss.free("drgu")):
        with pytest.raises(tw.InputError, match="Did you mean 'drug'"):
            change()
