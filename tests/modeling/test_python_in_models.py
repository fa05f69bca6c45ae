"""Python that cannot mean in a model what its author meant is refused. All data are simulated."""

import functools
import math
import threading
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialwright as tw
from trialwright.expressions.graph import leaf

DESIGN = tw.Design({"placebo": tw.Arm(), "active": tw.Arm()}, [0, 1])


def model_of(term):
    return tw.model(lambda m, time, arm, age: {"y": tw.Normal(m.parameter("k", 1) * term(time, arm, age), 1)})


def swallowing(arm):
    try:
        return {"active": 2}[arm]
    except Exception:
        return 1


@pytest.mark.parametrize(
    ("term", "advice"),
    [
        (lambda time, arm, age: arm in {"low", "high"}, "isin"),
        (lambda time, arm, age: time not in frozenset([0, 1]), "isin"),
        (lambda time, arm, age: {"active": 2}.get(arm, 1), "dictionary"),
        (lambda time, arm, age: {"active": 2}[arm], "dictionary"),
        (lambda time, arm, age: {("active", 1): 2}.get((arm, time), 1), "dictionary"),
        (lambda time, arm, age: defaultdict(float)[arm], "dictionary"),
        (lambda time, arm, age: Counter([arm])["active"], "dictionary"),
        (lambda time, arm, age: len({arm} & {"active"}), "dictionary"),
        (lambda time, arm, age: pd.Series({"active": 2}).get(arm, 1), "dictionary"),
        (lambda time, arm, age: swallowing(arm), "dictionary"),
        (lambda time, arm, age: arm in ["active"], "tw.where"),
        (lambda time, arm, age: str(arm) == "active", "no text"),
        (lambda time, arm, age: f"{arm}".startswith("a"), "no text"),
        (lambda time, arm, age: age == 1 & (time > 0), "brackets"),
        (lambda time, arm, age: time > 0 & age, "brackets"),
        (lambda time, arm, age: round(time), r"np.floor\(x \+ 0.5\)"),
        (lambda time, arm, age: time ^ 2, r"Write \*\*"),
        (lambda time, arm, age: 2.0 ^ time, r"Write \*\*"),
        (lambda time, arm, age: age - age.mean(), "column's mean"),
        (lambda time, arm, age: arm.str.startswith("a"), "one row at a time"),
        (lambda time, arm, age: "act" in arm, "one row at a time"),
        (lambda time, arm, age: arm in "active", "one row at a time"),
        (lambda time, arm, age: age[0] + len(age), "one row at a time"),
        (lambda time, arm, age: sum(age), "one row at a time"),
        (lambda time, arm, age: divmod(time, 7)[0], "one row at a time"),
        (lambda time, arm, age: math.trunc(time), "one row at a time"),
        (lambda time, arm, age: time(1 + age), "one row at a time"),
        (lambda time, arm, age: np.exp(np.array([time, age]))[0], "one row at a time"),
        (lambda time, arm, age: int(time), "np.floor"),
        (lambda time, arm, age: [1, 2][time], "index into a list"),
        (lambda time, arm, age: np.array([1, 2])[time], "model"),
        (lambda time, arm, age: stats.norm.cdf(time), "model"),
        (lambda time, arm, age: np.round(time), "cannot use round"),
        (lambda time, arm, age: np.interp(time, [0, 1], [1, 2]), "cannot use interp"),
        (lambda time, arm, age: np.isin(arm, ["active"], invert=True), "cannot use isin"),
        (lambda time, arm, age: arm.isin("active"), "takes a list"),
    ],
)
def test_a_row_s_value_is_not_taken_for_one_label_or_number(term, advice):
    with pytest.raises(tw.InputError, match=advice):
        model_of(term)
    assert leaf("parameter", "k") in {leaf("parameter", "k")}


def test_an_error_that_has_nothing_to_do_with_tracing_stays_python_s():
    with pytest.raises(TypeError):
        model_of(lambda time, arm, age: len(3))


def test_a_family_is_guarded_too():
    class Ends(tw.Family):
        p: float

        def log_probability(self, score):
            return np.log(self.p if score in {0, 10} else 1 - self.p)

    with pytest.raises(tw.InputError, match="isin"):
        tw.model(lambda m: {"y": Ends(m.parameter("p", 0.5))})


def test_another_thread_may_use_graphs_while_a_model_is_traced():
    found = []

    def term(time, arm, age):
        (other := threading.Thread(target=lambda: found.append(time in {time}))).start()
        other.join()
        return time

    model_of(term)
    assert found == [True]


def test_clip_heeds_its_keywords_and_isin_takes_any_collection():
    x = leaf("parameter", "x")
    assert np.clip(x, a_max=5, a_min=0) is np.clip(x, 0, 5) is np.minimum(np.maximum(x, 0), 5)
    assert np.clip(x, max=5) is np.minimum(x, 5)
    assert x.isin({2, 1}) is np.isin(x, [1, 2])
    assert x.isin([]).label == 0


def aged(m, age=50):
    return {"y": tw.Normal(m.parameter("slope", 1) * age, m.parameter("sd", 1, lower=0))}


def test_a_default_may_not_hide_a_column():
    model, frame = tw.model(aged), pd.DataFrame({"ID": range(4), "y": [90, 110, 95, 105]})
    assert tw.fit(model, frame).values["slope"] == pytest.approx(2, abs=1e-4)
    assert tw.fit(tw.model(functools.partial(aged, age=25)), frame.assign(age=3)).values["slope"] == pytest.approx(
        4, abs=1e-4
    )
    for use in (
        lambda: tw.fit(model, frame.assign(AGE=[30, 40, 50, 60])),
        lambda: tw.simulate(model, frame.assign(age=30)),
        lambda: tw.simulate(model, DESIGN.update(covariates={"age": stats.norm(60, 5)}), 10),
        lambda: tw.simulate(tw.model(lambda m, time=0: {"y": tw.Normal(time, 1)}), DESIGN, 10),
    ):
        with pytest.raises(tw.InputError, match="has a default, which would hide the column"):
            use()


def test_a_mixture_s_number_is_a_start():
    """The classes are far apart, so the estimate is the share of subjects in the upper one."""
    model = tw.model(lambda m: {"y": tw.Normal(20 * m.mixture("slow", 0.5), m.parameter("sd", 1, lower=0))})
    scores = np.random.default_rng(1).normal(size=100) + 20 * (np.arange(100) < 15)
    frame = pd.DataFrame({"ID": range(100), "y": scores})
    assert tw.fit(model, frame).values["p_slow"] == pytest.approx(0.15, abs=1e-4)
    assert tw.fit(model.fix("p_slow"), frame).values["p_slow"] == 0.5
    with pytest.raises(tw.InputError, match="p_slow needs a value from 0 to 1"):
        tw.model(lambda m: {"y": tw.Normal(m.mixture("slow", 50), 1)})


def test_states_cannot_share_a_name():
    def clashing(m):
        m.carry("y.error", (level := m.state("y.error", 0) + 1))
        return {"y": tw.Normal(level, 1, serial=tw.AR1(2))}

    class Wrapper(tw.Family):
        inner: tw.Family
        carries: bool

        def given(self, history):
            if self.carries:
                history.carry("error", history.score)
            return tw.Normal(history.state("last") + self.inner.given(history).mean, 1)

    with pytest.raises(tw.InputError, match=r"Rename the state 'y\.error'"):
        tw.model(clashing)
    for carries, message in ((True, "carries 'error' twice"), (False, "never carries")):
        with pytest.raises(tw.InputError, match=message):
            tw.model(lambda m, carries=carries: {"y": Wrapper(tw.Normal(0, 1, serial=tw.AR1(2)), carries)})


def counted(m):
    m.carry("count", count := m.state("count", 0) + 1)
    return count


def handed_on(m):
    share = m.state("share", 0)
    m.carry("share", counted(m) / 49)
    return share == 1


COUNTS = np.arange(1.0, 151)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (lambda m, time: counted(m) % 49 == 0, COUNTS % 49 == 0),
        (lambda m, time: time // m.parameter("period", 49), COUNTS // 49),
        (lambda m, time: tw.where(counted(m) / 49 - 2, 0, 1), COUNTS == 98),
        (lambda m, time: counted(m) * 0.1 - 0.5 > 0, COUNTS * 0.1 - 0.5 > 0),
        (lambda m, time: 2 ** counted(m) >= 8, COUNTS >= 3),
        (lambda m, time: counted(m) ** 0.5 % 1 == 0, np.sqrt(COUNTS) % 1 == 0),
        (lambda m, time: handed_on(m), COUNTS == 50),
    ],
)
def test_kernels_fall_on_a_jump_where_numpy_does(term, expected):
    @tw.model
    def jumping(m, time):
        return {"y": tw.Normal(m.individual("base", 0, sd=0.1) + 100 * term(m, time), m.parameter("sd", 1, lower=0))}

    model = jumping.fix(*jumping.values.keys() & {"period"})
    noise = np.random.default_rng(1).normal(size=(3, 150))
    frame = pd.DataFrame(
        {"ID": np.repeat([1, 2, 3], 150), "time": np.tile(COUNTS, 3), "y": (100 * expected + noise).ravel()}
    )
    assert tw.fit(model, frame).values["sd"] == pytest.approx(noise.std(), rel=0.01)
    assert np.array_equal(np.round(tw.simulate(model, frame, seed=1).numbers("y") / 100), np.tile(expected, 3))


def scaled_geometric(factor, high):
    class Scaled(tw.Family):
        mean: float

        def support(self):
            return 0, high

        def log_probability(self, score):
            return np.log(factor) + score * np.log(self.mean) - (score + 1) * np.log1p(self.mean)

    return Scaled


@pytest.mark.parametrize(("factor", "high"), [(0.5, math.inf), (2, math.inf), (1, 5), (0.9, 100), (1.1, 100)])
def test_a_family_that_does_not_sum_to_one_is_not_drawn_from(factor, high):
    family = scaled_geometric(factor, high)
    for wrap in (lambda own: own, lambda own: tw.ZeroInflated(own, 0.2)):
        model = tw.model(lambda m, wrap=wrap: {"y": wrap(family(m.individual("mean", 2, lower=0)))})
        with pytest.raises(tw.InputError, match="do not sum to 1, but to"):
            tw.simulate(model, DESIGN, 5000, seed=1)
    with pytest.raises(tw.InputError, match="do not sum to 1"):
        family(np.array([2.0])).expectation()


def test_a_second_mode_far_away_is_waited_for():
    class TwoModes(tw.Family):
        far: float

        def log_probability(self, score):
            return np.logaddexp(stats.poisson.logpmf(score, 1), stats.poisson.logpmf(score, self.far)) - np.log(2)

    assert TwoModes(np.array([500.0, 6000.0])).expectation() == pytest.approx([250.5, 3000.5])


def test_rounding_in_a_built_in_family_s_sum_is_no_fault():
    """The expected mean is SciPy's, of a negative binomial above 8."""
    means, counts = np.geomspace(0.01, 3, 60), np.arange(9, 400)[:, None]
    weights = stats.nbinom.pmf(counts, 0.5, 0.5 / (0.5 + means))
    expected = (weights * counts).sum(axis=0) / weights.sum(axis=0)
    assert tw.NegativeBinomial(means, 0.5, low=9).expectation() == pytest.approx(expected, rel=1e-5)
