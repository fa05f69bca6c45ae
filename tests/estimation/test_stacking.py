"""Stacked endpoints against likelihoods written out with SciPy and integrated on a dense grid."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import trialwright as tw
from trialwright.estimation.likelihood.stacking import is_stacked

GRID = np.linspace(-7, 7, 561)


def integrated(frame, chances):
    """`chances(frame, u)` gives each endpoint's probabilities, (rows, grid), for a standard normal u."""
    columns = {name: frame[name].to_numpy()[:, None] for name in frame}
    with np.errstate(all="ignore"):
        logs = sum(np.where(np.isnan(columns[name]), 0, np.log(p)) for name, p in chances(columns, GRID).items())
    by_subject = pd.DataFrame(logs).groupby(frame["ID"].to_numpy()).sum().to_numpy()
    return special.logsumexp(by_subject + stats.norm.logpdf(GRID), b=GRID[1] - GRID[0], axis=1).sum()


def ordered(score, latent, cutpoints, link=special.expit):
    edges, k = np.array([-np.inf, *cutpoints, np.inf]), np.nan_to_num(score).astype(int)
    return link(edges[k + 1] - latent) - link(edges[k] - latent)


def visits(seed, subjects=40, missing=0.25, **scores):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"ID": np.repeat(np.arange(subjects), 3), "time": np.tile([0.0, 1, 2], subjects)})
    level = random.normal(size=subjects)[frame["ID"]]
    for name, draw in scores.items():
        frame[name] = np.where(random.random(len(frame)) < missing, np.nan, draw(random, level))
    return frame


def steps(low, high):
    return lambda random, level: np.clip(np.round((low + high) / 2 + level + random.normal(size=len(level))), low, high)


def at_values(model, frame):
    assert is_stacked(model.structure)
    return tw.fit(model.fix(*model.values), frame).loglik


@settings(max_examples=12)
@given(
    st.lists(st.tuples(st.integers(-2, 2), st.integers(1, 6), st.booleans()), min_size=3, max_size=5),
    st.integers(0, 99),
)
def test_items_of_any_length_origin_and_direction(items, seed):
    frame = visits(seed, **{f"Q{k}": steps(low, low + size) for k, (low, size, _) in enumerate(items)})
    cuts = [np.linspace(-1, 1.5, size) + k / 10 for k, (_, size, _) in enumerate(items)]

    @tw.model
    def model(m, time):
        trait = m.random("trait", 1) + m.parameter("slope", 0.3) * time
        return {
            f"Q{k}": tw.GradedResponse(
                -trait if turned else trait, m.parameter(f"a{k}", 0.6 + k / 3), m.cutpoints(f"b{k}", size, cuts[k]), low
            )
            for k, (low, size, turned) in enumerate(items)
        }

    def chances(c, u):
        return {
            f"Q{k}": ordered(
                c[f"Q{k}"] - low, (0.6 + k / 3) * (u + 0.3 * c["time"]) * (-1) ** turned, (0.6 + k / 3) * cuts[k]
            )
            for k, (low, _, turned) in enumerate(items)
        }

    assert at_values(model, frame) == pytest.approx(integrated(frame, chances), abs=1e-4)


def test_other_families_share_the_rows_although_one_score_is_impossible_for_another():
    frame = visits(
        1,
        A=steps(0, 3),
        B=steps(0, 3),
        C=steps(0, 3),
        change=steps(-4, 4),
        count=lambda random, level: random.poisson(np.exp(level / 2)),
        share=steps(5, 9),
    )

    @tw.model
    def model(m):
        u = m.random("u", 1)
        return {
            "change": tw.Normal(u, m.parameter("sd", 1.2)),
            "A": tw.Ordinal(u, [-1, 0, 1]),
            "count": tw.Poisson(np.exp(m.parameter("rate", 0.5) * u)),
            "B": tw.Ordinal(u, [-1, 0.5, 1], link="probit"),
            "share": tw.LogitNormal(u, 1.5, low=5, high=9),
            "C": tw.Ordinal(2 * u, m.cutpoints("c", 3, [-2, 0, 1])),
        }

    def chances(c, u):
        share = (c["share"] - 4.5) / 5
        return {
            "change": stats.norm.pdf(c["change"], u, 1.2),
            "A": ordered(c["A"], u, [-1, 0, 1]),
            "count": stats.poisson.pmf(c["count"], np.exp(u / 2)),
            "B": ordered(c["B"], u, [-1, 0.5, 1], special.ndtr),
            "share": stats.norm.pdf(special.logit(share), u, 1.5) / (5 * share * (1 - share)),
            "C": ordered(c["C"], 2 * u, [-2, 0, 1]),
        }

    assert at_values(model, frame) == pytest.approx(integrated(frame, chances), abs=1e-4)


def test_a_formula_may_be_undefined_on_the_rows_of_other_endpoints():
    frame = visits(2, A=steps(0, 1), B=steps(0, 1), C=steps(0, 1), D=steps(0, 1))
    frame["dose"] = np.where(frame["A"].isna(), np.nan, 1 + frame["ID"] % 3)
    frame["gap"] = np.where(frame["B"].isna(), -5.0, frame["time"])

    @tw.model
    def model(m, time, dose, gap):
        u, b = m.random("u", 1), m.parameter("b", 0.4, lower=0)
        latents = {
            "A": u + b * np.log(dose),
            "B": u * np.sqrt(gap + b),
            "C": u + (time - b) ** 2,
            "D": u + (time - b) ** 3,
        }
        return {name: tw.Bernoulli(tw.expit(latent)) for name, latent in latents.items()}

    def loglik(b):
        def chances(c, u):
            latents = [
                u + b * np.log(c["dose"]),
                u * np.sqrt(c["gap"] + b),
                *(u + (c["time"] - b) ** k for k in (2, 3)),
            ]
            return {name: ordered(c[name], latent, [0]) for name, latent in zip("ABCD", latents, strict=True)}

        return integrated(frame, chances)

    best, fit = optimize.minimize_scalar(lambda b: -loglik(b), bounds=(0.01, 3)), tw.fit(model.fix("sd_u"), frame)
    assert (fit.loglik, fit.values["b"]) == pytest.approx((-best.fun, best.x), abs=1e-3)


def test_a_mixture_counts_once_for_each_subject_and_history_stays_with_its_endpoint():
    frame = visits(3, A=steps(0, 2), B=steps(0, 2), C=steps(0, 2))
    frame["last"] = frame.groupby("ID")["A"].transform(lambda scores: scores.ffill().shift()).fillna(1)

    @tw.model
    def model(m):
        u = m.random("u", 1) + m.mixture("high", m.parameter("share", 0.3))
        latents = {"A": u + m.previous("A", first=1) / 2, "B": u, "C": u}
        return {name: tw.Ordinal(latent, [-1, 1]) for name, latent in latents.items()}

    def subject(rows, shift):
        def chances(c, u):
            return {name: ordered(c[name], u + shift + (name == "A") * c["last"] / 2, [-1, 1]) for name in "ABC"}

        return np.exp(integrated(rows, chances))

    expected = sum(np.log(0.7 * subject(rows, 0) + 0.3 * subject(rows, 1)) for _, rows in frame.groupby("ID"))
    assert at_values(model, frame) == pytest.approx(expected, abs=1e-4)


def test_each_endpoint_has_its_own_random_effect():
    """Independent endpoints, so the joint fit is the three separate ones, which are not stacked."""
    frame = visits(4, 80, A=steps(0, 4), B=steps(0, 2), C=steps(1, 2))
    ends = {"A": (0, 4), "B": (0, 2), "C": (1, 2)}

    def fit(*names):
        @tw.model
        def model(m, time):
            return {
                name: tw.Ordinal(
                    m.random(name, 1) + m.parameter(f"slope_{name}", 0) * time,
                    m.cutpoints(name, ends[name][1] - ends[name][0]),
                    ends[name][0],
                )
                for name in names
            }

        return tw.fit(model, frame, "laplace")

    joint, apart = fit(*ends), [fit(name) for name in ends]
    assert joint.loglik == pytest.approx(sum(own.loglik for own in apart), abs=1e-4)
    expected = pd.concat(own.estimates for own in apart)
    pd.testing.assert_frame_equal(
        joint.estimates[["estimate", "se"]], expected[["estimate", "se"]], rtol=5e-3, atol=1e-3
    )
