import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.decision import COSTS, RATES, RATIOS, UTILITIES, sick_sicker
from trialwright import InputError
from trialwright.decision import Cohort, Diagram, Dirichlet, LifeTable, probability_to_rate, rate_to_probability

HIV_COUNTS = {
    "A": {"A": 1251, "B": 350, "C": 116, "dead": 17},
    "B": {"A": 0, "B": 731, "C": 512, "dead": 15},
    "C": {"C": 1312, "dead": 437},
}


def hiv():
    diagram = Diagram()
    diagram.decision("therapy", ["mono", "combination"])
    for state, counts in HIV_COUNTS.items():
        diagram.uncertain(state, Dirichlet(counts), group="transitions")

    @diagram.value
    def life_years(therapy, A, B, C):
        def treated(cycle):
            return therapy == "combination" and cycle <= 2

        return Cohort(
            states=["A", "B", "C", "dead"],
            start="A",
            transitions={
                state: {
                    to: lambda cycle, p=p: p * (0.509 if treated(cycle) else 1) for to, p in row.items() if to != state
                }
                for state, row in {"A": A, "B": B, "C": C}.items()
            },
            utilities=dict.fromkeys("ABC", 1),
            costs={
                state: lambda cycle, cost=cost: cost + 2278 + 2086.5 * treated(cycle)
                for state, cost in {"A": 2756, "B": 3052, "C": 9007}.items()
            },
            cycles=20,
            cost_discount=0.06,
            weights="end",
        )

    return diagram


def test_hiv_matches_briggs_claxton_and_sculpher():
    table = hiv().base_case().frontier().table
    assert table["cost"].tolist() == pytest.approx([44663.4535637, 50601.6513312], abs=1e-7)
    assert table["effect"].tolist() == pytest.approx([7.9912066, 8.9373889], abs=1e-7)
    assert table.loc["combination", "icer"] == pytest.approx(6275.9556, abs=1e-4)


def test_by_state_matches_powers_of_the_matrix():
    counts = pd.DataFrame(HIV_COUNTS).T.fillna(0).loc[list("ABC")]
    step = counts.div(counts.sum(axis=1), axis=0)[list("ABC")].to_numpy()
    shares = np.array([np.linalg.matrix_power(step, t)[0] for t in range(1, 21)])
    table = hiv().base_case().by_state().table.loc["mono"]
    assert table["life_years"].tolist() == pytest.approx(shares.sum(axis=0))
    costs = 1.06 ** -np.arange(1, 21) @ shares * (np.array([2756, 3052, 9007]) + 2278)
    assert table["cost"].tolist() == pytest.approx(costs)


def test_rows_of_counts_are_drawn_and_valued_whole():
    results = hiv().simulate(2000, seed=1, wtp=6276)
    assert results.inputs["A[B]"].mean() == pytest.approx(350 / 1734, abs=1e-3)
    assert 0.9 < results.evppi("transitions").value / results.evpi().value <= 1
    assert results.trace("mono").loc[1, "A"] == pytest.approx(results.inputs["A[A]"].mean())
    assert results.tornado().table.loc["B[A]", "low"] == 0


def test_sick_sicker_matches_darth():
    values = RATES | RATIOS | COSTS | UTILITIES
    results = sick_sicker().fix(**values).simulate(2)
    assert results.cost.mean().tolist() == pytest.approx([152262.29, 285676.92, 259991.52, 379955.45], abs=0.005)
    assert results.effect.mean().tolist() == pytest.approx([21.03815, 21.82884, 22.51120, 23.46685], abs=5e-6)
    assert results.frontier().table.loc["A", "status"] == "dominated"
    published = sick_sicker([1 / 3, *[2 / 3, 4 / 3] * 37, 1 / 3]).fix(**values).simulate(2)
    assert published.cost["standard"].mean() == pytest.approx(151_580, abs=0.5)
    assert published.effect["standard"].mean() == pytest.approx(20.711, abs=5e-4)


def survival(**options):
    return Cohort(**{"states": ["alive", "dead"], "start": "alive", "utilities": {"alive": 1}, "cycles": 10} | options)


@pytest.mark.parametrize("per_year", [12, 52])
def test_short_cycles_approach_the_integral_of_discounted_survival(per_year):
    cohort = survival(mortality=0.1, discount=0.05, cycle_length=1 / per_year, cycles=10 * per_year)
    force = 0.1 + np.log(1.05)
    # The trapezoid rule's relative error is (force x step)^2 / 12.
    assert cohort.totals().effect == pytest.approx(-np.expm1(-10 * force) / force, rel=(force / per_year) ** 2 / 11)


@pytest.mark.parametrize(
    ("weights", "expected"), [("start", 1.5), ("end", 0.75), ("half-cycle", 1.125), ([2, 4, 8], 6)]
)
def test_weights_by_hand(weights, expected):
    assert survival(transitions={"alive": {"dead": 0.5}}, cycles=2, weights=weights).totals().effect == expected


@pytest.mark.parametrize("weights", ["start", "end", "half-cycle"])
def test_a_cost_of_two_cycles_is_paid_twice_under_every_rule(weights):
    assert survival(costs={"alive": lambda cycle: 10 * (cycle <= 2)}, weights=weights).totals().cost == 20


def every_path(cycles, move, reward, toll, discount, state="well", spent=0, cycle=1):
    """The expected reward by brute force over each patient's history, counted at the end of each cycle."""
    if cycle > cycles:
        return 0
    total = 0
    for target, chance in move(state, spent, cycle).items():
        later = spent + 1 if target == state else 0
        now = (reward(target, later, cycle) + toll(state, target, spent)) / (1 + discount) ** cycle
        total += chance * (now + every_path(cycles, move, reward, toll, discount, target, later, cycle + 1))
    return total


@given(st.lists(st.floats(0, 0.4), min_size=1, max_size=3), st.floats(0, 0.1), st.floats(0, 0.2), st.integers(1, 5))
def test_age_time_in_state_and_transition_rewards_match_brute_force(risks, rate, discount, cycles):
    risks = np.array(risks)
    cohort = Cohort(
        states=["well", "ill", "dead"],
        start="well",
        transitions={
            "well": {"ill": lambda age: risks * age / 60},
            "ill": {"well": lambda time_in_state: risks / (1 + time_in_state)},
        },
        mortality=lambda age: rate * age / 50,
        hazard_ratios={"ill": lambda time_in_state: 2 + time_in_state},
        costs={"well": 1, "ill": lambda time_in_state, cycle: 100 / (1 + time_in_state) + cycle},
        transition_costs={("well", "ill"): 30, ("ill", "dead"): lambda time_in_state: 7 * time_in_state},
        age=50,
        cycles=cycles,
        discount=discount,
        weights="end",
    )

    def brute_force(risk):
        def move(state, spent, cycle):
            if state == "dead":
                return {}
            age, ill = 49 + cycle, state == "ill"
            alive = np.exp(-rate * age / 50 * (2 + spent if ill else 1))
            leaves = risk / (1 + spent) if ill else risk * age / 60
            return {"dead": 1 - alive, "well" if ill else "ill": alive * leaves, state: alive * (1 - leaves)}

        return every_path(
            cycles,
            move,
            lambda state, spent, cycle: {"well": 1, "ill": 100 / (1 + spent) + cycle, "dead": 0}[state],
            lambda state, target, spent: {("well", "ill"): 30, ("ill", "dead"): 7 * spent}.get((state, target), 0),
            discount,
        )

    assert cohort.totals().cost == pytest.approx([brute_force(risk) for risk in risks])
    assert cohort.trace().sum(axis=1).to_numpy() == pytest.approx(1)


def test_a_cap_on_time_in_state_equals_a_tunnel_of_states():
    common = {"start": "well", "cycles": 30, "cycle_length": 0.5, "discount": 0.03}
    capped = Cohort(
        states=["well", "ill"],
        transitions={"well": {"ill": 0.2}, "ill": {"well": lambda time_in_state: 0.4 - 0.3 * time_in_state}},
        costs={"ill": lambda time_in_state: 10 + 2 * time_in_state},
        max_time_in_state=1,
        **common,
    )
    tunnel = Cohort(
        states=["well", "new", "recent", "old"],
        transitions={
            "well": {"new": 0.2},
            "new": {"well": 0.4, "recent": 0.6},
            "recent": {"well": 0.25, "old": 0.75},
            "old": {"well": 0.1},
        },
        costs={"new": 10, "recent": 11, "old": 12},
        **common,
    )
    assert capped.totals().cost == pytest.approx(tunnel.totals().cost)


def test_a_life_table_gives_the_product_of_its_survivals_whatever_the_cycle(tmp_path):
    pd.DataFrame({"Age": [62, 60, 61, 63], "qx": [0.3, 0.1, 0.2, 1]}).to_csv(tmp_path / "life.csv", index=False)
    table = LifeTable.read(tmp_path / "life.csv", probability="qx")
    for cycles in (1, 3, 36):
        trace = survival(mortality=table, age=60, cycles=cycles, cycle_length=3 / cycles).trace()
        assert trace["alive"].iloc[-1] == pytest.approx(0.9 * 0.8 * 0.7)
    by_age = survival(mortality=table, age=np.array([60, 62, 70]), cycles=2, weights="end").totals().effect
    assert by_age == pytest.approx([0.9 + 0.72, 0.7, 0])


def test_rates_and_probabilities_are_inverse():
    assert rate_to_probability(np.log(2), years=2) == pytest.approx(0.75)
    assert probability_to_rate(0.75, years=2) == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transitions": {"alive": {"ded": 0.1}}}, "Did you mean 'dead'"),
        ({"transitions": {"alive": {"alive": 0.8, "dead": 0.1}}}, "sum to 0.9, not 1"),
        ({"transitions": {"alive": {"dead": lambda cycle: cycle / 4}}}, "in cycle 5 must be between 0 and 1, not 1.25"),
        ({"transitions": {"alive": {"dead": lambda year: 0.1}}}, "may use only cycle"),
        ({"transitions": {"alive": {"dead": lambda age: 0.1}}}, "needs its age"),
        ({"states": ["alive", "ill", "dead"], "transitions": {"alive": {"ill": 0.6, "dead": 0.6}}}, "more than 1"),
        ({"states": ["alive", "ill", "dead"], "mortality": 0.1}, "'ill' has no utility"),
        ({"start": {"alive": 0.9}}, "sum to 0.9"),
        ({"mortality": lambda age=60: 0.1, "age": 60}, "never advance"),
        ({"discount": 3}, "0.03 is 3%"),
        ({"weights": [1, 1]}, "11 weights"),
        ({"cycles": 10**7}, "100,000"),
        ({"transition_costs": {("dead", "alive"): 1}}, "can move by"),
        ({"mortality": LifeTable([60], rates=[0.1]), "age": 50}, "starts at age 60"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        survival(**options).totals()


@pytest.mark.parametrize(("ages", "message"), [([60, 65], "whole band"), ([60, 60], "twice")])
def test_ambiguous_life_tables_are_refused(ages, message):
    with pytest.raises(InputError, match=message):
        LifeTable(ages, probabilities=[0.1, 0.2])
