"""Informative dropout in whole analyses, on simulated trials."""

import pytest

import trialwright as tw
from benchmarks.events import DESIGN, informative


def test_analyze_shows_the_row_only_where_many_leave():
    options = {"replicates": 20, "permutations": 19, "family": "normal"}
    many, few = (
        tw.analyze(tw.simulate(informative.update(rate=rate), DESIGN, 150, seed=1), "y", -40, 80, **options)
        for rate in (0.025, 0.001)
    )
    assert "informative dropout" in str(many)
    assert "cannot test" in many.summary()["effects"]["y"]["informative_dropout"]["assumes"]
    assert "informative" not in str(few)


def test_the_true_effect_is_that_had_nobody_left():
    assert tw.MMRM("y").true_effect(informative, DESIGN) == pytest.approx(12 * -0.3, abs=0.01)
