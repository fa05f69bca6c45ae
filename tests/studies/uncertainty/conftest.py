"""All data here are simulated."""

import numpy as np
import pandas as pd
import pytest

import trialwright as tw


@tw.model
def two_groups(m, TRT):
    return {"y": tw.Normal(m.parameter("a", 0.0) + m.parameter("b", 0.0) * TRT, m.parameter("sd", 1.0, lower=0))}


@tw.model
def intercepts(m, time, TRT):
    mean = m.individual("base", 20.0, sd=3) + (m.parameter("shift", -2.0) + m.parameter("drug", -3.0) * TRT) * (
        time > 0
    )
    return {"y": tw.Normal(mean, m.parameter("sd", 2.0, lower=0))}


@pytest.fixture(scope="package")
def linear():
    """Least squares on 30 subjects with one score each, 10 of them treated."""
    treated = np.arange(30) < 10
    y = 5 + 2 * treated + np.random.default_rng(1).normal(size=30) * np.where(treated, 2, 1)
    return tw.fit(two_groups, tw.read(pd.DataFrame({"ID": range(30), "TRT": treated * 1, "y": y}), arm="TRT"))


@pytest.fixture(scope="package")
def visits():
    """Makes 120 subjects' rows at these times, half of them treated, with covariates and scores of 0."""

    def make(times=(0, 1, 2, 4)):
        generator = np.random.default_rng(2)
        subjects = pd.DataFrame({"ID": range(120), "TRT": np.arange(120) % 2, "age": generator.uniform(20, 80, 120)})
        subjects = subjects.assign(site=generator.choice(["north", "south", "west"], 120), noise=generator.random(120))
        return subjects.merge(pd.DataFrame({"time": times}), how="cross").assign(y=0.0)

    return make


@pytest.fixture(scope="package")
def mixed(visits):
    return tw.fit(intercepts, tw.simulate(intercepts, tw.read(visits(), arm="TRT"), seed=3))
