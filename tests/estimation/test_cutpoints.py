"""Without covariates, the most likely cutpoints are the link's quantiles of the cumulative shares: a closed form."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import trialwright as tw
from trialwright.estimation.search.cutpoints import settle_cutpoints

COUNTS = st.lists(st.sampled_from([0, 0, 1, 2, 30, 200]), min_size=6, max_size=6).filter(
    lambda counts: np.count_nonzero(counts) > 1
)


@tw.model
def shares(m):
    return {"Y": tw.Ordinal(0, m.cutpoints("cut", 5), low=1)}


def scored(counts, name="Y"):
    scores = np.repeat(np.arange(len(counts)) + 1, counts)
    return pd.DataFrame({"ID": np.arange(len(scores)), name: scores})


def multinomial(counts):
    return special.xlogy(counts, np.divide(counts, sum(counts))).sum()


@given(COUNTS)
def test_any_categories_may_be_empty(counts):
    fit, below = tw.fit(shares, scored(counts)), np.cumsum(counts)[:-1] / sum(counts)
    assert fit.converged
    assert fit.loglik == pytest.approx(multinomial(counts), abs=1e-5)
    assert special.expit(list(fit.values.values())) == pytest.approx(below, abs=1e-3)
    known = fit.estimates["se"].notna().to_numpy()
    assert known.sum() == np.count_nonzero(counts) - 1
    binomial = (sum(counts) * below[known] * (1 - below[known])) ** -0.5
    assert fit.estimates["se"][known].to_numpy() == pytest.approx(binomial, rel=0.01)


@given(COUNTS, COUNTS)
def test_a_fit_to_other_data_is_a_good_start(first, second):
    fit = tw.fit(tw.fit(shares, scored(first)).model, scored(second))
    assert fit.converged
    assert fit.loglik == pytest.approx(multinomial(second), abs=1e-5)


@pytest.mark.parametrize(("first", "second"), [([9, 5, 0], [9, 5, 3]), ([0, 5, 9], [3, 5, 0]), ([5, 0, 9], [0, 5, 9])])
def test_so_it_is_with_two_cutpoints(first, second):
    model = tw.model(lambda m: {"Y": tw.BoundedInteger(0, 0.3, 1, 3, m.cutpoints("cut", 2))})
    assert tw.fit(tw.fit(model, scored(first)).model, scored(second)).loglik == pytest.approx(multinomial(second))


@pytest.mark.parametrize("counts", [[10, 20, 5, 40, 3, 8], [10, 20, 0, 40, 3, 0], [0, 20, 5, 40, 0, 8]])
def test_one_cutpoint_may_be_held_in_place_of_an_intercept(counts):
    model = tw.model(lambda m: {"Y": tw.Ordinal(m.parameter("level", 0), m.cutpoints("cut", 5), low=1)})
    fit = tw.fit(model.fix(cut_2=3), scored(counts))
    assert fit.converged
    assert fit.loglik == pytest.approx(multinomial(counts), abs=0.01)
    assert fit.values["level"] == pytest.approx(3 - special.logit(sum(counts[:2]) / sum(counts)), abs=0.01)


@pytest.mark.parametrize("written", [list, lambda cutpoints: [cutpoint + 0 for cutpoint in cutpoints]])
def test_a_category_is_empty_only_if_it_is_for_all_that_share_the_cutpoints(written):
    @tw.model
    def model(m):
        cutpoints = m.cutpoints("cut", 3)
        return {"A": tw.Ordinal(0, cutpoints, low=1), "B": tw.Ordinal(0, written(cutpoints), low=1)}

    frame = scored([10, 0, 20, 0], "A").merge(scored([5, 10, 5, 10], "B"))
    assert tw.fit(model, frame).loglik == pytest.approx(multinomial([15, 10, 25, 10]), abs=1e-5)


def test_starts_follow_the_latent_value_on_the_rows_that_have_a_score():
    counts = [10, 20, 5, 40, 3, 8]
    frame = pd.concat([scored(counts).assign(age=70), scored(counts).assign(ID=lambda rows: rows.ID + 99, Y=np.nan)])
    model = tw.model(lambda m, age: {"Y": tw.BoundedInteger(age, 5, 1, 6, m.cutpoints("cut", 5))})
    starts = list(settle_cutpoints(model, tw.read(frame)).model.values.values())
    assert starts == pytest.approx(70 + 5 * special.ndtri(np.cumsum(counts)[:-1] / sum(counts)), abs=0.2)


def test_one_score_for_all_is_refused():
    with pytest.raises(tw.InputError, match="Every score of Y is the same"):
        tw.fit(shares, scored([0, 7, 0]))
