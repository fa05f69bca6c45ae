"""Scores that a model can predict with certainty. All data are simulated."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special

import trialwright as tw

FAMILIES = {
    "bernoulli": (1, lambda m, latent: tw.Bernoulli(tw.expit(m.parameter("a", 0.0) + latent))),
    "ordinal": (3, lambda m, latent: tw.Ordinal(latent, m.cutpoints("cut", 3))),
    "poisson": (4, lambda m, latent: tw.Poisson(np.exp(m.parameter("a", 0.0) + latent))),
    "bounded": (
        10,
        lambda m, latent: tw.BoundedInteger(m.parameter("a", 0.0) + latent, m.parameter("s", 0.5, lower=0), 0, 10),
    ),
}
ROWS = pd.DataFrame({"ID": np.arange(40).repeat(4), "TIME": np.tile([0, 1, 2, 3], 40)})
ARM = ROWS["ID"] % 2 == 1


@cache
def model_of(family):
    return tw.model(lambda m, x: {"y": FAMILIES[family][1](m, m.parameter("b", 0.0) * x + m.random("u", sd=1))})


def scores(family, seed):
    rng = np.random.default_rng(seed)
    return rng.binomial(FAMILIES[family][0], special.expit(rng.normal(0, seed % 2, 40)[ROWS["ID"]]))


@pytest.mark.parametrize("method", ["none", "auto", "laplace", "importance"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_group_at_the_floor(family, method):
    """The group is the drug's arm, its visits after baseline, one subject, or the control arm."""
    model, method = (model_of(family).fix(sd_u=0), "auto") if method == "none" else (model_of(family), method)
    after, one = ARM & (ROWS["TIME"] > 0), ROWS["ID"] == 0
    for seed, (x, floor) in enumerate(
        [(ARM, ARM), (after, after), (after, after), (one, one), (ARM, ~ARM), (ARM, ~ARM)]
    ):
        frame = ROWS.assign(x=x * 1.0, y=scores(family, seed) * ~floor)
        fit = tw.fit(model, frame, method)
        assert (fit.status.kind, "b" in fit.status.parameters["unidentified"]) == ("unidentified", True)
        assert abs(fit.values["b"]) < 100
        assert np.isnan(fit.standard_errors["b"])
        # In the limit those scores are certain, so the likelihood is that of the others alone.
        others = tw.fit(model.fix(b=0), frame[~floor], method)
        assert fit.loglik == pytest.approx(others.loglik, abs=0.15 if method == "importance" else 0.01)


def test_an_intercept_and_an_effect_that_run_off_together():
    """No control is off the floor. In this trial the search stops while their gradients still look independent."""
    fit = tw.fit(model_of("bounded"), ROWS.assign(x=ARM * 1.0, y=scores("bounded", 3) * ARM))
    assert fit.status.parameters["unidentified"] == ("b", "a")


@pytest.mark.parametrize("family", FAMILIES)
def test_one_score_off_the_floor_gives_an_estimate(family):
    frame = ROWS.assign(x=ARM * 1.0, y=np.where(ARM, ROWS.index == 5, scores(family, 1)))
    assert 0 < tw.fit(model_of(family), frame).standard_errors["b"] < 2


@pytest.mark.parametrize("method", ["auto", "laplace"])
@pytest.mark.parametrize("family", ["bernoulli", "ordinal", "bounded"])
def test_complete_separation(family, method):
    frame = ROWS.assign(x=ARM * 1.0, y=ARM * FAMILIES[family][0])
    fit = tw.fit(model_of(family), frame, method)
    assert (fit.status.kind, "separation is complete" in fit.status) == ("unidentified", True)
    assert fit.loglik == pytest.approx(0, abs=0.01)
    assert abs(fit.values["b"]) < 200
    assert fit.estimates["se"].isna().all()
    assert np.isnan(tw.Wald(model_of(family), "b", method=method)(frame).p_value)


def test_subjects_whose_scores_never_change():
    fit = tw.fit(model_of("bernoulli"), ROWS.assign(x=ARM * 1.0, y=ROWS["ID"] % 3 == 0))
    assert (fit.converged, "separate the scores completely" in fit.status) == (False, True)


def test_the_standard_count_model_with_an_arm_at_the_floor():
    """Some time courses then leave a subject's curvature to rounding error."""
    frame = ROWS.assign(TIME=np.tile([0, 2, 4, 12], 40), arm=np.where(ARM, "placebo", "drug"))
    frame["y"] = np.random.default_rng(1).binomial(20, 0.5, len(frame)) * (ARM | (frame["TIME"] == 0))
    fit = tw.standard_fit(tw.read(frame, arm="arm"), "y", 0, 20, control="placebo", family="poisson").fit
    assert "drug" in fit.status.parameters["unidentified"]
    assert fit.estimates["se"].filter(like="drug").isna().all()
