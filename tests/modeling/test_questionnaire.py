import numpy as np
import pandas as pd
import pytest

import trialwright as tw

# mirt's graded response model of science_items.csv, with a standard normal trait.
MIRT = pd.DataFrame(
    [
        [1.0406, -4.6728, -2.5361, 1.4082],
        [1.2258, -2.3853, -0.7351, 1.8489],
        [2.3006, -2.2799, -0.9644, 0.8552],
        [1.0938, -3.0599, -0.9064, 1.5428],
    ],
    ["Comfort", "Work", "Future", "Benefit"],
    ["a", "b1", "b2", "b3"],
).assign(low=1, high=4)
MIRT_LOGLIK = -1608.8694


def one_trait(items, **options):
    return tw.model(lambda m: tw.questionnaire(m, m.random("trait", 1), items, **options))


def test_science_items_as_mirt(trial_file):
    fit = tw.fit(one_trait(dict.fromkeys(MIRT.index, (1, 4))).fix(sd_trait=1), trial_file("science_items.csv"))
    estimates = fit.estimates.drop("sd_trait")
    assert fit.loglik == pytest.approx(MIRT_LOGLIK, abs=0.01)
    assert (abs(estimates["estimate"] - MIRT.iloc[:, :4].to_numpy().ravel()) < 0.02 * estimates["se"]).all()


def test_held_items_leave_the_trait_to_estimate(trial_file):
    fit = tw.fit(one_trait(MIRT, hold=True).update(sd_trait=0.4), trial_file("science_items.csv"))
    assert fit.values == pytest.approx({"sd_trait": 1}, abs=1e-3)
    assert fit.loglik == pytest.approx(MIRT_LOGLIK, abs=0.01)


def test_a_reversed_item_is_the_item_recoded():
    frame = tw.simulate(one_trait(MIRT, hold=True), tw.Design(times=[0]), 400, seed=1).frame
    items = MIRT[["low", "high"]]
    plain = tw.fit(one_trait(items).fix(sd_trait=1), frame)
    turned = one_trait(items.assign(reverse=["no", "Yes", None, 0])).fix(sd_trait=1)
    turned = tw.fit(turned, frame.assign(Work=5 - frame["Work"]))
    assert turned.loglik == pytest.approx(plain.loglik, abs=1e-3)
    assert turned.values["difficulty_Work_1"] == pytest.approx(-plain.values["difficulty_Work_3"], abs=0.01)


def test_a_trait_without_a_unit_is_reported():
    data = tw.simulate(one_trait(MIRT, hold=True), tw.Design(times=[0]), 400, seed=1)
    assert "sd_trait" in tw.fit(one_trait(MIRT), data).status.parameters["unidentified"]


def test_two_correlated_traits_that_change_with_missing_items_and_anchors():
    items = pd.DataFrame(
        {"item": list("ABCDEF"), "trait": ["pain"] * 3 + ["Sleep"] * 3, "low": 0, "high": [2, 2, 1, 2, 2, 2]}
    ).assign(discrimination=[1.5, 2, 1, 1.2, 1.8, 2.2], difficulty_1=-0.8, difficulty_2=[0.5, 1, None, 0.2, 0.6, 0.9])

    def two_traits(table):
        @tw.model
        def model(m, time):
            traits = {
                name: m.individual(name, 0, 1) + m.parameter(f"{name}_slope", 0) * time for name in ("pain", "sleep")
            }
            m.correlate("pain", "sleep")
            return tw.questionnaire(m, traits, table)

        return model

    truth = two_traits(items.assign(hold=[True, False, False] * 2))
    truth = truth.update(pain=0.3, pain_slope=-0.4, sleep_slope=0.2, sd_sleep=1.3, corr_pain_sleep=0.6)
    frame = tw.simulate(truth, tw.Design(times=[0, 1, 2]), 500, seed=1).frame
    frame[list("ABCDEF")] = frame[list("ABCDEF")].mask(np.random.default_rng(1).random((len(frame), 6)) < 0.2)
    items.loc[[1, 2, 4, 5], "discrimination":] = None
    fit = tw.fit(two_traits(items.assign(hold=[True, False, False] * 2)), frame)
    assert "discrimination_A" not in fit.values
    assert ((fit.estimates["estimate"] - pd.Series(truth.values)) / fit.estimates["se"]).abs().max(skipna=False) < 3.5


@pytest.mark.parametrize(
    "items",
    [
        {"Q": (0, 6)},
        {"Q": "ipss-qol"},
        [{"Item": "Q ", " LOW": 0, "High": 6.0}],
        {"item": ["Q"], "low": [0], "high": [6]},
        pd.DataFrame({"low": 0, "high": 6}, ["Q"]),
    ],
)
def test_forms_of_the_table(items):
    assert list(one_trait(items).values) == [
        "sd_trait",
        "discrimination_Q",
        *(f"difficulty_Q_{k}" for k in range(1, 7)),
    ]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ({}, "no items"),
        ("items.csv", "a data frame"),
        ({"Q": 5}, "lowest and highest"),
        ({"Q": (3, 3)}, "low < high"),
        ({"Q": (0, 3), "q": (0, 3)}, "twice"),
        (MIRT.reset_index(drop=True), "needs a column 'item'"),
        (MIRT.drop(columns="high"), "needs a number for high"),
        (MIRT.assign(reversed=True), "Did you mean 'reverse'"),
        (MIRT.assign(reverse="maybe"), "true or false"),
        (MIRT.assign(discrimination=1), "twice"),
        (MIRT.assign(a="1,5"), "needs a number for discrimination, not '1,5'"),
        (MIRT.assign(a=-1), "set reverse"),
        (MIRT.assign(b1=5), "difficulties that increase"),
        (MIRT.assign(high=5), "needs 4 difficulties, not 3"),
        (MIRT[["low", "high", "a"]].assign(hold=True), "needs 3 difficulties, not 0"),
        (MIRT.assign(trait="mood"), "pass the traits by name"),
    ],
)
def test_mistakes(items, message):
    with pytest.raises(tw.InputError, match=message):
        one_trait(items)


@pytest.mark.parametrize(("items", "message"), [(MIRT, "needs a value"), (MIRT.assign(trait="moods"), "mean 'mood'")])
def test_each_item_needs_one_of_several_traits(items, message):
    with pytest.raises(tw.InputError, match=message):
        tw.model(lambda m: tw.questionnaire(m, {"mood": m.random("mood"), "sleep": m.random("sleep")}, items))
