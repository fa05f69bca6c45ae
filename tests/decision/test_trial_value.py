"""A normal sample's EVSI is `normal_gain` at the posterior mean's SD; a binary one's is summed over its results."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import quad

from trialwright import InputError
from trialwright.decision import (
    Beta,
    BinaryStudy,
    Diagram,
    Normal,
    NormalStudy,
    Population,
    enbs,
    evsi,
    evsi_from_summaries,
)

EVPI = 0.4798107
SIZES = [5, 15, 50, 150, 500, 1500]


def posterior_spread(prior_sd, se):
    return prior_sd**2 / np.hypot(prior_sd, se)


def test_a_normal_study_rises_to_evppi_as_in_closed_form(normal, normal_gain):
    results = normal.simulate(100_000, seed=1)
    table = results.evsi(NormalStudy("b", sd=10), SIZES).table
    assert table["evsi"].to_numpy() == pytest.approx(
        normal_gain(1, posterior_spread(2, 10 / np.sqrt(SIZES))), abs=0.02 * EVPI
    )
    assert table["evsi"].is_monotonic_increasing
    assert 0 <= table["evsi"].min() <= table["evsi"].max() <= results.evppi("b").value <= results.evpi().value


def test_arms_share_the_patients(normal, normal_gain):
    found = normal.simulate(100_000, seed=1).evsi(NormalStudy("a", "b", sd=10, allocation=[3, 1]), 100)
    spread = np.hypot(posterior_spread(1, 10 / np.sqrt(75)), posterior_spread(2, 10 / np.sqrt(25)))
    assert found.value == pytest.approx(normal_gain(1, spread), abs=3 * found.se)


@pytest.mark.parametrize("n", [4, 60])
def test_a_binary_study_matches_the_sum_over_its_results(n):
    diagram = Diagram()
    diagram.decision("arm", ["old", "new"])
    diagram.uncertain("p_old", Beta(events=4, trials=10))
    diagram.uncertain("p_new", Beta(events=2, trials=4))
    diagram.value("cures", lambda arm, p_old, p_new: p_new if arm == "new" else p_old)
    size, events = n // 2, np.arange(n // 2 + 1)
    best = np.maximum.outer((4 + events) / (10 + size), (2 + events) / (4 + size))
    truth = stats.betabinom(size, 4, 6).pmf(events) @ best @ stats.betabinom(size, 2, 2).pmf(events) - 0.5
    results = diagram.simulate(100_000, seed=1)
    assert results.evsi(BinaryStudy("p_old", "p_new"), n).value == pytest.approx(truth, abs=0.02 * results.evpi().value)


def test_a_users_study_and_its_summaries_agree_and_failed_trials_teach_nothing(normal, normal_gain):
    def study(inputs, n, random):
        return random.normal(inputs["b"].to_numpy()[:, None], 4, (len(inputs), n)).mean(axis=1)

    results = normal.simulate(40_000, seed=1)
    truth = normal_gain(1, posterior_spread(2, 4 / np.sqrt(8)))
    found = evsi(results.net_benefit, results.inputs, study, 8, seed=1)
    assert found.value == pytest.approx(truth, abs=3 * found.se)
    estimates = pd.Series(study(results.inputs, 8, np.random.default_rng(2)))
    designs = {("sound", 8): estimates, ("frail", 8): estimates.where(estimates.index % 2 == 0)}
    table = evsi_from_summaries(results.net_benefit, designs).table
    assert (abs(table["evsi"] - [truth, truth / 2]) < 3 * table["se"]).all()
    assert table["failed"].tolist() == [0, 20_000]


def test_strata_choose_apart_and_studies_see_population_means(normal_gain):
    diagram = Diagram()
    diagram.decision("choice", ["usual", "new"])
    diagram.uncertain("effect", Normal(0, 1))
    diagram.patient("shift", {-1: 0.25, 1: 0.75})
    diagram.computed("response", lambda choice, effect, shift: (effect + shift) * (choice == "new"))
    diagram.value("gain", lambda response: response)
    results = diagram.simulate(40_000, seed=1)
    mean = results.average("response", "new", patients=8)
    assert mean == pytest.approx(results.inputs["effect"].to_numpy() + 0.5)
    for strata, lead in [(None, 0.5), ("shift", 1)]:
        found = results.evsi(NormalStudy(mean, sd=2), 16, strata=strata)
        assert found.value == pytest.approx(normal_gain(lead, posterior_spread(1, 0.5)), abs=3 * found.se)
    with pytest.raises(InputError, match=r"average\(\)"):
        results.evsi(NormalStudy("response", sd=2), 16)


def test_the_best_size_is_that_of_the_closed_form(normal, normal_gain):
    study = NormalStudy("b", sd=10)
    values = normal.simulate(50_000, seed=1).evsi({"cheap": study, "dear": study}, SIZES)
    found = enbs(values, population=10_000, fixed_cost=100, cost_per_patient={"cheap": 2, "dear": 3})
    sizes = np.arange(1, 2000)
    truth = normal_gain(1, posterior_spread(2, 10 / np.sqrt(sizes))) * (10_000 - sizes) - 100 - 2 * sizes
    assert found.best_design == "cheap"
    assert truth[found.best_n - 1] > 0.99 * truth.max()
    assert found.value == pytest.approx(truth.max(), abs=3 * found.se)
    assert found.near_best[0] < sizes[truth.argmax()] < found.near_best[1]
    assert enbs(values, population=100, cost_per_patient=10).best_n == 0
    assert "widen" in str(enbs(values, population=1e9, cost_per_patient=1))


def test_patients_who_arrive_before_the_result_do_not_count(normal):
    values = normal.simulate(500, seed=1).evsi(NormalStudy("b", sd=10), [200, 5000])
    found = enbs(values, population=Population(1000, 10, 0.03), cost_per_patient=1, recruitment=100, follow_up=1)
    assert found.table["patients"].tolist() == pytest.approx([quad(lambda year: 1000 * 1.03**-year, 3, 10)[0], 0])


@pytest.mark.parametrize(
    ("study", "n", "message"),
    [
        (BinaryStudy("a"), 10, "As a probability, 'a'"),
        (NormalStudy("a", "b", sd=1), 1, "arm empty"),
        (NormalStudy("c", sd=1), 10, "no column 'c'"),
        (lambda inputs, n, random: [1, 2], 10, "2 rows of summaries"),
        (NormalStudy("a", sd=1), 2.5, "whole number"),
    ],
)
def test_mistakes_are_named(normal, study, n, message):
    with pytest.raises(InputError, match=message):
        normal.simulate(100, seed=1).evsi(study, n)
