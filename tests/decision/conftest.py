import pytest
from scipy.stats import norm

from trialwright.decision import Diagram, Normal


@pytest.fixture(scope="session")
def normal_gain():
    """The closed form of the value of learning a normal gain: E[max(X, 0)] - max(E[X], 0)."""
    return lambda mean, sd: sd * norm.pdf(mean / sd) - abs(mean) * norm.cdf(-abs(mean) / sd)


@pytest.fixture
def normal():
    """Net benefit is 0 or a - b."""
    diagram = Diagram()
    diagram.decision("choice", ["usual", "new"])
    diagram.uncertain("a", Normal(1, 1))
    diagram.uncertain("b", Normal(0, 2))
    diagram.value("gain", lambda choice, a, b: a - b if choice == "new" else 0)
    return diagram


@pytest.fixture
def wildcatter():
    """Raiffa's oil wildcatter."""
    readings = {"dry": (0.1, 0.3, 0.6), "wet": (0.3, 0.4, 0.3), "soaking": (0.5, 0.4, 0.1)}
    table = {("yes", oil): dict(zip(["closed", "open", "diffuse"], row, strict=True)) for oil, row in readings.items()}
    diagram = Diagram()
    diagram.decision("test", ["yes", "no"])
    diagram.uncertain("oil", {"dry": 0.5, "wet": 0.3, "soaking": 0.2})
    diagram.chance("reading", table | {("no", oil): {"none": 1} for oil in readings}, given=["test", "oil"])
    diagram.decision("drill", ["yes", "no"], observes="reading")
    diagram.computed("worth", {"dry": -70, "wet": 50, "soaking": 200}, given="oil")
    diagram.value("payoff", lambda drill, worth: worth if drill == "yes" else 0)
    diagram.value("fee", {"yes": -10, "no": 0}, given="test")
    return diagram
