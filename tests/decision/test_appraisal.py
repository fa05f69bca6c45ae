"""What a technology appraisal asks for. All the numbers are made up, and the expected values are worked by hand."""

from io import BytesIO

import cloudpickle
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from trialwright import InputError
from trialwright.decision import (
    Beta,
    Cohort,
    Diagram,
    Dirichlet,
    Estimate,
    Gamma,
    LogNormal,
    MultivariateNormal,
    Normal,
    PartitionedSurvival,
    Samples,
    Survival,
)

Z = stats.norm.ppf(0.975)


def exponential(rate):
    return Survival(lambda time: np.exp(-rate * time))


def oncology(options=("usual", "new"), stable="stable"):
    diagram = Diagram()
    diagram.decision("drug", options)
    diagram.uncertain("b", MultivariateNormal({"pfs": np.log(0.8), "os": np.log(0.3)}, [[0.01], [0.006, 0.02]]))
    diagram.uncertain("ratio", LogNormal(median=0.7, interval=(0.55, 0.89)))
    diagram.uncertain("utility", Beta(0.75, 0.05))
    diagram.computed("price", 20_000)
    diagram.cost("test", lambda drug: 500 * (drug != options[0]))

    @diagram.value
    def qalys(drug, b, ratio, utility, price):
        new = drug != options[0]
        pfs, os = (exponential(np.exp(b[name])).scaled(ratio if new else 1) for name in ("pfs", "os"))
        return PartitionedSurvival(
            curves={stable: pfs, "progressed": os},
            utilities={stable: utility, "progressed": 0.5},
            costs={stable: price * new, "progressed": 4000},
            death_cost=6000,
            cycles=120,
            cycle_length=1 / 12,
            discount=0.035,
        )

    return diagram


def by_hand(new, ratio=0.7, utility=0.75, price=20_000):
    """Life-years, QALYs and costs of the model above."""
    time = np.arange(121) / 12
    pfs, os = (np.exp(-rate * (ratio if new else 1) * time) for rate in (0.8, 0.3))
    stable, progressed = (np.trapezoid(share * 1.035**-time, time) for share in (pfs, os - pfs))
    dying = 6000 * -np.diff(os) @ 1.035 ** -time[1:]
    cost = new * (price * stable + 500) + 4000 * progressed + dying
    return np.array([np.trapezoid(os, time), utility * stable + 0.5 * progressed, cost])


@pytest.fixture(scope="module")
def results():
    return oncology().simulate(2000, seed=1, wtp=50_000)


def test_a_partitioned_survival_model_against_a_calculation_by_hand(results):
    base = results.base_case()
    expected = np.array([by_hand(False), by_hand(True)])
    assert base.table[["effect", "cost"]].to_numpy() == pytest.approx(expected[:, 1:])
    assert base.by_state().totals[["life_years", "effect", "cost"]].to_numpy() == pytest.approx(expected)
    assert base.by_state().table.loc["new"].index.tolist() == ["stable", "progressed", "alive to dead", "test"]
    assert base.trace("usual").loc[1].tolist() == pytest.approx(np.diff([0, np.exp(-0.8), np.exp(-0.3), 1]))


def test_the_states_add_up_to_the_results(results):
    totals = results.by_state().totals
    assert totals["effect"].tolist() == pytest.approx(results.effect.mean().tolist())
    assert totals["cost"].tolist() == pytest.approx(results.cost.mean().tolist())
    results.by_state().plot().savefig(BytesIO())


def test_one_way_moves_one_input_and_holds_the_rest(results):
    one_way = results.base_case().one_way("new", "usual", ranges={"price": (10_000, 30_000)})
    low = 0.7 * np.sqrt(0.55 / 0.89)
    _, effect, cost = by_hand(True, ratio=low) - by_hand(False)
    row = one_way.table.loc["ratio"]
    assert row[["base", "low", "icer_low", "at_low"]].tolist() == pytest.approx(
        [0.7, low, cost / effect, 50_000 * effect - cost]
    )
    assert one_way.table.loc["price", "cost_high"] == pytest.approx((by_hand(True, price=30_000) - by_hand(False))[2])
    assert one_way.table.loc["b[os]", "high"] == pytest.approx(np.log(0.3) + Z * np.sqrt(0.02))
    for measure in ("net_benefit", "icer"):
        one_way.plot(measure).savefig(BytesIO())
    with pytest.raises(InputError, match="Did you mean 'price'"):
        results.base_case().one_way(ranges={"prise": (1, 2)})


def test_the_base_case_of_each_kind_of_input():
    diagram = Diagram()
    diagram.decision("act", [0, 1])
    inputs = {
        "gamma": Gamma(events=6, exposure=2),
        "scipy": stats.lognorm(0.5),
        "sample": Samples([1.0, 2.0, 6.0]),
        "vector": stats.multivariate_normal([4, 5]),
        "shares": Dirichlet({"a": 10, "b": 30, "c": 60}),
        "child": lambda gamma: Normal(2 * gamma, 1),
        "switch": {"on": 0.25, "off": 0.75},
        "seen": Normal(0, 1),
    }
    for name, source in inputs.items():
        diagram.uncertain(name, source)
    diagram.patient("age", Normal(0, 2))
    diagram.value("gain", lambda act, age, switch, shares: act * (age**2 + 4 * (switch == "on") + shares["c"]))
    base = diagram.given(seen=Estimate(2, se=1)).base_case()
    expected = {"gamma": 3, "scipy": np.exp(0.125), "sample": 3, "vector[1]": 5, "shares[b]": 0.3, "child": 6}
    assert base.inputs[list(expected)].to_dict() == pytest.approx(expected)
    assert base.inputs["seen"] == pytest.approx(1, abs=0.03)
    assert base.table.loc[1, "effect"] == pytest.approx(4 + 1 + 0.6, abs=0.25)
    assert "switch" in base.notes[0]
    table = base.one_way().table
    assert table.loc["switch", ["low", "high", "swing"]].tolist() == ["off", "on", pytest.approx(4)]
    assert table.loc["shares[a]", "swing"] == pytest.approx(np.ptp(stats.beta(10, 90).interval(0.95)) * 2 / 3)


def test_a_covariance_in_each_form_gives_the_same_draws():
    matrix, names = np.array([[4, -1.2, 0.3], [-1.2, 1, 0], [0.3, 0, 0.25]]), ["a", "b", "c"]
    mean, frame = dict(zip(names, [1, 2, 3], strict=True)), pd.DataFrame(matrix, names, names)
    forms = [
        MultivariateNormal(mean, frame.iloc[::-1]),
        MultivariateNormal(pd.Series(mean).iloc[::-1], frame),
        MultivariateNormal([1, 2, 3], frame.where(np.tri(3, dtype=bool))),
        MultivariateNormal(mean, cholesky=np.linalg.cholesky(matrix)),
        MultivariateNormal(mean, cholesky=np.linalg.cholesky(matrix).T),
    ]
    for form in forms:
        root = pd.DataFrame(form.draw(np.eye(3)))[names].to_numpy() - [1, 2, 3]
        assert root.T @ root == pytest.approx(matrix)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 0], [0.5, 1]], "Cholesky"),
        ([[1, 2], [2, 1]], "eigenvalue -1"),
        (np.eye(3), "3 by 3"),
        ([[1], [0]], "2 by 1"),
    ],
)
def test_an_impossible_covariance_is_refused(matrix, message):
    with pytest.raises(InputError, match=message):
        MultivariateNormal([0, 0], matrix)


@given(st.floats(0.01, 3), st.floats(0.01, 3))
def test_competing_curves_give_the_cumulative_incidences(first, second):
    moves = {"well": {"ill": exponential(first), "dead": exponential(second)}}
    trace = Cohort(states=["well", "ill", "dead"], start="well", transitions=moves, cycles=8, cycle_length=0.25).trace()
    gone = -np.expm1(-2 * (first + second))
    assert trace.loc[2].tolist() == pytest.approx([1 - gone, *(gone * np.array([first, second]) / (first + second))])


def test_a_curve_from_a_later_state_needs_its_clock():
    def cohort(curve):
        moves = {"well": {"ill": 0.5}, "ill": {"dead": curve}}
        return Cohort(states=["well", "ill", "dead"], start="well", transitions=moves, cycles=3)

    weibull = Survival(lambda time: np.exp(-0.1 * time**2))
    ill = {clock: cohort(weibull.timed_from(clock)).trace().loc[3, "ill"] for clock in ("start", "arrival")}
    assert ill["arrival"] == pytest.approx(0.5 * np.exp(-0.4) + 0.25 * np.exp(-0.1) + 0.125)
    assert ill["start"] == pytest.approx(0.5 * np.exp(-0.8) + 0.25 * np.exp(-0.5) + 0.125)
    with pytest.raises(InputError, match="timed_from"):
        cohort(weibull).totals()


def test_curves_are_held_in_order_and_to_general_mortality():
    late = Survival(lambda time: 0.3 + 0.7 * np.exp(-3 * time))
    trace = PartitionedSurvival(curves={"a": late, "b": exponential(0.3)}, cycles=5).trace()
    assert trace.loc[5].tolist() == pytest.approx([np.exp(-1.5), 0, -np.expm1(-1.5)])
    floored = PartitionedSurvival(curves={"a": exponential(0.01)}, cycles=4, mortality=lambda time: 0.1 * (time >= 2))
    assert floored.trace().loc[4, "a"] == pytest.approx(np.exp(-0.22))
    with pytest.raises(InputError, match="best to the worst"):
        PartitionedSurvival(curves={"b": exponential(0.3), "a": exponential(0.8)}, cycles=8).totals()
    with pytest.raises(InputError, match="starts at 1"):
        PartitionedSurvival(curves={"a": lambda time: 1 - np.exp(-time)}, cycles=8).totals()


def test_a_workbook_has_the_numbers_and_keeps_text_as_text(tmp_path):
    labels = ["=1+1", "<r>&</r>", "http://example.org", "{=SUM(A1)}", "007"]
    results = oncology(labels, "@state").simulate(60, seed=1, wtp=50_000)
    for _ in range(2):
        results.to_excel(tmp_path / "results.xlsx", draws=50)
    book = openpyxl.load_workbook(tmp_path / "results.xlsx")
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}
    assert not any(cell.hyperlink for cell in cells)
    rows = list(book["Base case"].iter_rows(min_row=3, max_row=7, values_only=True))
    assert [row[0] for row in rows] == labels
    assert rows[1][1:3] == pytest.approx(by_hand(True)[1:])
    draws = pd.read_excel(tmp_path / "results.xlsx", "Draws", header=1, engine="openpyxl")
    assert draws["cost =1+1"].tolist() == pytest.approx(results.cost["=1+1"].head(50).tolist())


def test_another_workbook_is_not_replaced(tmp_path, results):
    pd.DataFrame({"age": [1]}).to_excel(path := tmp_path / "life table.xlsx")
    with pytest.raises(InputError, match="left as it is"):
        results.to_excel(path)
    assert pd.read_excel(path, engine="openpyxl")["age"].tolist() == [1]


def test_a_curve_is_scaled_once_also_after_it_was_copied():
    copied = cloudpickle.loads(cloudpickle.dumps(exponential(0.3)))
    assert copied.scaled(2).hazards(np.arange(3.0)) == pytest.approx(0.6)
    with pytest.raises(InputError, match="scaled already"):
        copied.scaled(1.0).scaled(2)


def test_a_lone_strategy_has_nothing_to_be_compared_with():
    with pytest.raises(InputError, match="only one strategy"):
        oncology(options=("usual",)).simulate(100, wtp=30_000, seed=1).pair(None, None)
