import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import trialwright as tw

ITEMS = pd.DataFrame(
    {
        "low": [0, 0, 1, 0],
        "high": [2, 1, 3, 2],
        "reverse": [False, False, True, False],
        "discrimination": [1, 2.5, 1.5, 1.8],
        "difficulty_1": [-1, 0.3, -0.5, -0.8],
        "difficulty_2": [0.5, np.nan, 1, 0.6],
    },
    pd.Index(list("ABCD"), name="item"),
)


def item_model(items=ITEMS, **options):
    @tw.model
    def model(m, time):
        severity = m.random("level", 1) + m.parameter("slope", -0.5) * time
        return tw.questionnaire(m, severity, items, **options)

    return model.fix("sd_level")


@pytest.fixture(scope="module")
def data():
    return tw.simulate(item_model(), tw.Design(times=[0, 1]), 1500, seed=1)


def samejima(item, trait):
    """Information as the sum of (w_k - w_{k+1})^2 / P_k, times a^2, where w = P(1 - P) of the cumulative curves."""
    trait = -trait if item.reverse else trait
    inner = special.expit(item.discrimination * (trait - item["difficulty_1":].dropna().to_numpy(float)[:, None]))
    above = np.vstack([np.ones_like(trait), inner, np.zeros_like(trait)])
    return item.discrimination**2 * (np.diff(above * (1 - above), axis=0) ** 2 / -np.diff(above, axis=0)).sum(axis=0)


def test_information_has_samejimas_form(data):
    found, grid = tw.item_information(item_model(), data=data), np.linspace(-7, 7, 281)
    density = stats.norm.pdf(grid) + stats.norm.pdf(grid, -0.5)
    expected = pd.Series({name: samejima(item, grid) @ density / density.sum() for name, item in ITEMS.iterrows()})
    expected = expected.sort_values(ascending=False)
    assert found.table.index.tolist() == expected.index.tolist()
    assert found.table["information"].to_numpy() == pytest.approx(expected.to_numpy(), rel=2e-3)
    assert found.table["cumulative"].to_numpy() == pytest.approx(expected.cumsum() / expected.sum(), abs=1e-3)
    for name, curve in found.curves.groupby("item"):
        assert curve["information"].to_numpy() == pytest.approx(
            samejima(ITEMS.loc[name], curve["value"].to_numpy()), rel=1e-4
        )
    assert set(found.table["trait"]) == {"severity"}
    assert [text.get_text() for text in found.plot().axes[1].get_yticklabels()] == expected.index.tolist()


def test_each_trait_has_its_own_shares_however_the_items_are_written():
    @tw.model
    def model(m):
        mood, sleep = m.random("mood", 1), m.random("sleep", 1)
        return {
            "A": tw.Ordinal(m.parameter("a", 2) * mood + 0.6, [0]),
            "B": tw.GradedResponse(mood, 2, [-0.3]),
            "C": tw.GradedResponse(-sleep, 1, [0]),
        }

    table = tw.item_information(model).table
    assert table["trait"].to_dict() == {"A": "mood", "B": "mood", "C": "sleep"}
    assert table["share"].to_dict() == pytest.approx({"A": 0.5, "B": 0.5, "C": 1})


def test_the_true_model_meets_the_data_and_gives_its_table_back(data):
    curves = tw.item_curves(item_model(), data=data)
    z = (curves.table["observed"] - curves.table["expected"]) / curves.table["se"]
    assert z.abs().max() < 4
    assert 0.4 < z.std() < 1.4
    pd.testing.assert_frame_equal(curves.parameters, ITEMS)
    line = curves.curves.query("item == 'C' and score == 3")
    assert line["probability"].to_numpy() == pytest.approx(special.expit(1.5 * (-line["value"].to_numpy() - 1)))
    assert [axes.get_title() for axes in curves.plot().axes] == list("ABCD")
    assert "largest_gap" in str(curves)


def test_an_item_that_falls_again_at_the_top_stands_out(data):
    severe = data.observed("A") + data.observed("D") - data.observed("C") >= 3
    fit = tw.fit(item_model(), data.with_columns(B=np.where(severe, 0, data.observed("B"))))
    table = tw.item_curves(fit).table
    worst = table.loc[((table["observed"] - table["expected"]) / table["se"]).idxmin()]
    assert worst["item"] == "B"
    assert worst["value"] == table.query("item == 'B'")["value"].max()
    assert worst["observed"] < worst["expected"] - 4 * worst["se"]


def test_missing_answers_count_for_nothing(data):
    early = data.with_columns(A=np.where(data.times == 0, data.observed("A"), np.nan))
    table = tw.item_curves(item_model(), "A", data=early, bins=2).table
    assert set(table["item"]) == {"A"}
    assert table.groupby("score")["observed"].mean().to_numpy() == pytest.approx(
        [(early.frame["A"].dropna() >= score).mean() for score in (1, 2)], abs=0.01
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: tw.item_curves(item_model()), "needs data="),
        (lambda data: tw.item_curves(item_model(), data=data, bins=1), "bins="),
        (lambda data: tw.item_information(item_model(), ["E"], data=data), "no endpoint 'E'"),
        (lambda data: tw.item_information(tw.model(lambda m: {"A": tw.Poisson(1)})), "items with cutpoints"),
    ],
)
def test_mistakes(data, call, message):
    with pytest.raises(tw.InputError, match=message):
        call(data)


def test_item_curves_of_a_trial_too_large_for_one_batch_are_the_same_and_warn_of_nothing(data, monkeypatch):
    whole = tw.item_curves(item_model(), data=data)
    monkeypatch.setattr("trialwright.estimation.search.importance._DRAWS_AT_ONCE", 2**16)
    in_batches = tw.item_curves(item_model(), data=data)  # a RuntimeWarning is an error in these tests
    pd.testing.assert_frame_equal(in_batches.table, whole.table)
