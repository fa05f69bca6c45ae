"""What cannot be worked out is an error that names the subject and the time, and in a search only a rejected point."""

import numpy as np
import pandas as pd
import pytest

import trialwright as tw


def records(**dose):
    """The second subject's dose at time 2 has these items."""
    rows = pd.DataFrame(
        {"ID": [7, 7, 8, 8, 8], "TIME": [0, 1, 0, 2, 9], "AMT": [10, 0, 0, 10, 0], "X": [0, 0, 1, 1, 1]}
    )
    return rows.assign(DV=[None, 3, 0.1, None, 2], **{name: [0, 0, 0, value, 0] for name, value in dose.items()})


def one_compartment(rate=lambda amount, x, time: -0.2 * amount, **arguments):
    @tw.model
    def single(m, X, time):
        amount = m.compartment("central", **{name: value(X) for name, value in arguments.items()})
        m.derivative(amount, rate(amount, X, time))
        return {"DV": tw.Normal(amount * m.individual("scale", 1, lower=0), m.parameter("sd", 1, lower=0))}

    return single


@pytest.mark.parametrize("call", [tw.predict, tw.fit])
@pytest.mark.parametrize(
    ("model", "dose", "message"),
    [
        (one_compartment(lag=lambda x: 0.5 - x), {}, r"lag .*ID 8, TIME 2\b.* negative"),
        (one_compartment(duration=lambda x: 1 - x), {"RATE": -2}, r"infusion .*ID 8, TIME 2\b"),
        (one_compartment(), {"RATE": -1}, "must give the infusion's rate"),
        (one_compartment(), {"CMT": 3}, r"ID 8, TIME 2\b"),
        (one_compartment(lambda a, x, t: 0.1 * a), {"SS": 1, "II": 12}, r"ID 8, TIME 2\b.* no steady state"),
        (one_compartment(lambda a, x, t: -0.5 * a / (1 + a)), {"SS": 1, "II": 12}, r"ID 8, TIME 2\b.* no steady state"),
        (one_compartment(lambda a, x, t: x * a**2), {}, r"blows? up.*ID 8, TIME 9\b|ID 8, TIME 9\b.*blows? up"),
        (one_compartment(lambda a, x, t: -x * np.sqrt(5 - t)), {}, r"undefined .*ID 8, TIME 9\b"),
        (one_compartment(lambda a, x, t: x * np.sin(1e7 * t**2)), {}, r"more steps .*ID 8"),
    ],
)
def test_the_error_names_the_cause_and_the_place(call, model, dose, message):
    with pytest.raises(tw.InputError, match=message):
        call(model, records(**dose))


def test_a_search_goes_round_parameters_at_which_the_system_blows_up():
    """y' = g y^2 has the closed form 1 / (1 / y0 - g t), and a pole just beyond the last sample. Simulated data."""
    rng, times = np.random.default_rng(0), np.array([0.2, 0.5, 0.9])
    starts = np.exp(rng.normal(0, 0.02, (20, 1)))
    frame = pd.DataFrame({"ID": np.arange(20).repeat(4), "TIME": np.tile([0, *times], 20)})
    frame["DV"] = -np.log(1 / starts - np.array([0, *times])).ravel() + rng.normal(0, 0.05, 80)

    def growth(m, time, solved):
        start, g = m.individual("start", 1, sd=0.02, lower=0), m.parameter("g", 0.3)
        if not solved:
            m.derivative(amount := m.compartment("y", initial=start), g * amount**2)
        return {
            "DV": tw.Normal(
                -np.log(1 / start - g * time) if solved else np.log(amount), m.parameter("sd", 0.3, lower=0)
            )
        }

    found, wanted = (
        tw.fit(tw.model(lambda m, time, solved=own: growth(m, time, solved)), frame) for own in (False, True)
    )
    assert found.converged
    assert found.loglik == pytest.approx(wanted.loglik, abs=0.03)
    assert found.values["g"] == pytest.approx(wanted.values["g"], abs=1e-3)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda m: m.compartment("a"), "no m.derivative"),
        (lambda m: [m.derivative(own := m.compartment("a"), 1), m.derivative(own, 2)], "two derivatives"),
        (lambda m: m.derivative(2 * m.compartment("a"), 1), "what m.compartment gave"),
        (lambda m: [m.compartment(f"a{k}") for k in range(51)], "at most 50"),
        (lambda m: tw.pk(m, 1, 1, transit=2), "needs an absorption_rate"),
        (lambda m: tw.pk(m, 1, 1, peripheral=(1, 2)), "a clearance and a volume"),
        (lambda m: m.output("dv", 1), "both an endpoint and an output"),
    ],
)
def test_a_mistake_in_the_model_is_named(body, message):
    with pytest.raises(tw.InputError, match=message):
        tw.model(lambda m: [body(m), {"DV": tw.Normal(m.parameter("mean", 0), 1)}][1])


@pytest.mark.parametrize(("ka", "volume", "mirrored"), [(1.0, 10, False), (0.1, 1, True)])
def test_a_fit_from_a_flip_flops_mirror_image_says_so(ka, volume, mirrored):
    """Simulated by the closed form, with absorption at 1.2 and elimination at 0.1."""
    rng, times = np.random.default_rng(1), np.array([0.0, 0.5, 1, 2, 4, 8, 16, 24])
    frame = pd.DataFrame({"ID": np.arange(12).repeat(8), "TIME": np.tile(times, 12)})
    curve = 10 * 1.2 / 1.1 * (np.exp(-0.1 * frame["TIME"]) - np.exp(-1.2 * frame["TIME"]))
    frame = frame.assign(AMT=100 * (frame["TIME"] == 0), DV=(curve + rng.normal(0, 0.3, 96)).where(frame["TIME"] > 0))

    @tw.model
    def oral(m):
        parts = (m.parameter(name, value, lower=0) for name, value in [("cl", 1), ("v", volume), ("ka", ka)])
        return {"DV": tw.Normal(tw.pk(m, *parts), m.parameter("sd", 1, lower=0))}

    fit = tw.fit(oral, frame)
    assert fit.values["ka"] == pytest.approx(0.1 if mirrored else 1.2, rel=0.1)
    assert any("mirror image" in note for note in fit.notes) == mirrored
