"""Simulated trials for the tests of designs."""

import pytest

import trialwright as tw


@tw.model
def _course(m, time, dose):
    """Compound symmetry, with a difference from placebo of `drug` at dose 100 and time 12."""
    effect = m.parameter("drug", -2) * 1.25 * dose / (dose + 25) * time / 12
    return {"DV": tw.Normal(m.individual("base", 20, sd=4) + effect, m.parameter("sd", 3, lower=0))}


@pytest.fixture(scope="session")
def course():
    return _course


@pytest.fixture(scope="session")
def two_arms():
    return tw.Design({"placebo": tw.Arm(dose=0), "active": tw.Arm(dose=100)}, [0, 4, 8, 12], dropout=0.15, accrual=8)


@pytest.fixture(scope="session")
def five_arms(two_arms):
    return two_arms.update(arms={str(dose): tw.Arm(dose=dose) for dose in (0, 10, 25, 50, 100)})
