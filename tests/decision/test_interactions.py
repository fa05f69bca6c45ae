"""Effects that are spread over many inputs. Each true EVPPI is the mean gain under the exact expected net benefit."""

import numpy as np
import pandas as pd
import pytest

from trialwright.decision import Diagram, Samples, evpi, evppi, evsi_from_summaries, information


def square_of_sum(x):
    return x.sum(axis=1) ** 2 / x.shape[1] - 1


def all_pairs(x):
    weights = np.triu(np.random.default_rng(0).normal(size=(x.shape[1],) * 2), 1)
    return ((x @ weights) * x).sum(axis=1) / np.linalg.norm(weights)


def all_triples(x):
    index = x.sum(axis=1) / np.sqrt(x.shape[1])
    return (index**3 - 3 * index) / np.sqrt(6)


def problem(expected, width, size, noise=0.0):
    """Net benefit, the inputs with the noise as a last column, the names of the others, and the true EVPPI."""
    random = np.random.default_rng(1)
    inputs = pd.DataFrame(random.standard_normal((size, width + 1))).add_prefix("x")
    gain = expected(inputs.to_numpy()[:, :-1]) + noise * inputs.iloc[:, -1]
    exact = expected(random.standard_normal((100_000, width)))
    truth = np.maximum(exact, 0).mean() - max(exact.mean(), 0)
    return pd.DataFrame({"old": 0.0, "new": gain}), inputs, list(inputs)[:-1], truth


@pytest.mark.parametrize(("expected", "width"), [(square_of_sum, 30), (all_pairs, 30), (all_triples, 20)])
def test_many_small_interactions_that_explain_everything_are_worth_evpi(expected, width):
    benefit, inputs, names, _ = problem(expected, width, 5000)
    found = evppi(benefit, inputs[names], names)
    assert found.value == pytest.approx(evpi(benefit).value, rel=0.03)
    assert found.se < 0.1 * found.value


def test_interactions_too_faint_to_fit_are_measured_and_the_result_says_so():
    benefit, inputs, names, truth = problem(all_pairs, 30, 5000, noise=2)
    found = information(benefit, inputs, {"group": names})
    value, se = found.table.loc[1, ["value", "se"]]
    assert value == pytest.approx(truth, abs=min(2 * se, 0.1 * evpi(benefit).value))
    assert "group: The regression left" in str(found)
    assert "follows these inputs" in str(found)


def test_a_trial_with_many_summaries_gets_the_same():
    benefit, inputs, names, _ = problem(square_of_sum, 20, 1000)
    assert evsi_from_summaries(benefit, {10: inputs[names]}).value == pytest.approx(evpi(benefit).value, rel=0.03)


@pytest.mark.parametrize(("width", "size"), [(1, 1000), (8, 5000)])
def test_a_step_is_not_smoothed_away(width, size):
    errors = []
    for seed in range(24 // width):
        x = np.random.default_rng(seed).standard_normal((size, width + 1))
        gain = np.sign(x[:, 1:].sum(axis=1)) + x[:, 0]
        # With the sample's own mean gain, the value of its exact rule is the same but for the luck of the draws.
        exact = np.mean(gain * (x[:, 1:].sum(axis=1) > 0)) - max(gain.mean(), 0)
        errors.append(evppi(np.column_stack([0 * gain, gain]), x, range(1, width + 1)).value - exact)
    assert abs(np.mean(errors)) < 0.025


def test_noise_from_other_inputs_is_not_taken_for_a_pattern():
    benefit, inputs, names, truth = problem(lambda x: x.sum(axis=1) / np.sqrt(20), 20, 5000)
    benefit["new"] += np.exp(inputs["x0"] / 2) * (np.exp(inputs["x20"]) - np.exp(0.5))  # skewed, and of varying size
    found = evppi(benefit, inputs, names)
    assert found.value == pytest.approx(truth, abs=2 * found.se)
    assert found.se < 0.05 * evpi(benefit).value
    assert found.unexplained == pytest.approx(0.885, abs=0.05)  # exp(1/2) (e^2 - e), over 1 more than that
    assert not found.note


def test_with_no_other_inputs_the_result_names_evpi_as_the_bound():
    benefit, inputs, names, _ = problem(lambda x: x.prod(axis=1), 9, 3000)
    found = evppi(benefit, inputs[names], names)
    assert f"the value is EVPI, {evpi(benefit).value:.4g}" in str(found)
    assert found.se > evppi(benefit, inputs, names).se


@pytest.mark.parametrize("idle", [["s[1]"], [f"s[{k}]" for k in range(1, 7)]])
def test_rows_that_are_drawn_again_do_not_pass_for_information(idle):
    diagram = Diagram()
    diagram.decision("choice", ["old", "new"])
    diagram.uncertain("s", Samples(np.random.default_rng(1).standard_normal((3000, 7))))
    diagram.value("gain", lambda choice, s: s[0] * (choice == "new"))
    results = diagram.simulate(10_000, seed=1)
    found = results.evppi(idle)
    assert found.value < 0.25 * results.evpi().value
    assert not found.note
