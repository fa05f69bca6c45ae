"""An analysis with events must equal the plain analysis of the scores as pandas edits them by the strategy's rule."""

import numpy as np
import pandas as pd
import pytest

import trialwright as tw

REASONS = ["Completed", "Adverse event", "Rescue", "Lack of efficacy"]
STRATEGY = {"adverse event": "treatment-policy", "rescue": "hypothetical", "lack of efficacy": "non-responder"}
BEGAN = pd.Timestamp("2024-01-20")


@pytest.fixture(scope="module")
def subjects():
    """Simulated. Some events fall on the very day of a visit."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"ID": [f"S{k:03}" for k in range(80)], "why": rng.choice(REASONS, 80, p=[0.55, *[0.15] * 3])})
    table["when"] = np.where(table["why"] == "Completed", np.nan, rng.choice([3, 14, 20, 28, 40], 80))
    return table.assign(TRTSDT=BEGAN + pd.to_timedelta(np.arange(80), "D"))


@pytest.fixture(scope="module")
def rows(subjects):
    rng, ids = np.random.default_rng(2), np.arange(80).repeat(4)
    y = rng.normal(20, 3, 80)[ids] + rng.normal(0, 2, 320)
    return pd.DataFrame({"ID": subjects["ID"].to_numpy()[ids], "day": [0, 14, 28, 56] * 80, "arm": ids % 2, "y": y})


def edited(rows, subjects, window=0):
    both = rows.merge(subjects)
    after, baseline = both["day"] > both["when"] + window, both.groupby("ID")["y"].transform("first")
    y = both["y"].mask(after & (both["why"] == "Rescue"))
    return rows.assign(y=y.mask(after & (both["why"] == "Lack of efficacy"), baseline))


def analysed(data, events, kind=tw.MMRM, strategy=STRATEGY):
    return kind("y", events=events, strategy=strategy)(data)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.table, expected.table, rtol=1e-6)


@pytest.mark.parametrize("kind", [tw.MMRM, tw.ANCOVA])
@pytest.mark.parametrize("window", [0, 11])
def test_a_strategy_for_each_reason(rows, subjects, kind, window):
    found = analysed(rows.merge(subjects), tw.Intercurrent("when", "why", window=window), kind)
    assert_same(found, kind("y")(edited(rows, subjects, window)))
    assert "Set aside" in str(found)


def test_imputation_counts_non_responders_and_imputes_what_is_hypothetical(rows, subjects):
    strategy = STRATEGY | {"adverse event": "at-random"}
    found = analysed(rows, tw.Intercurrent("when", "why", source=subjects), tw.Imputation, strategy)
    rescued = (subjects["why"] == "Rescue").groupby(np.arange(80) % 2).sum()
    assert found.means.query("visit == '56'")["imputed"].tolist() == rescued.tolist()
    only = subjects.query("why != 'Rescue'")
    found = analysed(rows, tw.Intercurrent("when", "why", source=only), tw.Imputation)
    assert found.estimate == pytest.approx(tw.ANCOVA("y")(edited(rows, subjects.replace("Rescue", "none"))).estimate)


@pytest.mark.parametrize("form", ["time", "study day", "date", "day first", "visit", "workbook"])
def test_the_subject_level_file_in_any_form(rows, subjects, form, tmp_path):
    table, path = (
        subjects.sample(frac=1, random_state=1),
        tmp_path / ("adsl.xlsx" if form == "workbook" else "adsl.csv"),
    )
    table["EOTDY"], table["EOTDT"] = table["when"] + 1, table["TRTSDT"] + pd.to_timedelta(table["when"], "D")
    table["next"] = table["when"].map({3: 14, 14: 28, 20: 28, 28: 56, 40: 56})
    if form == "workbook":
        table.to_excel(path, index=False)
    else:
        table.to_csv(path, index=False, date_format="%d/%m/%Y" if form == "day first" else None)
    named = {"time": {"time": "when"}, "study day": {"time": "EOTDY"}, "visit": {"visit": "next"}}
    events = tw.Intercurrent(**named.get(form, {"time": "EOTDT"}), reason="why", source=path)
    assert_same(analysed(rows, events), tw.MMRM("y")(edited(rows, subjects)))


def test_of_several_events_the_first_that_ends_the_scores_counts(rows, subjects):
    earlier = subjects.assign(why="Adverse event", when=1)
    later = subjects.query("why in ('Rescue', 'Lack of efficacy')").assign(why="Rescue", when=50)
    events = tw.Intercurrent("when", "why", source=pd.concat([later, subjects, earlier]))
    assert_same(analysed(rows, events), tw.MMRM("y")(edited(rows, subjects)))


def test_who_is_still_in_the_trial_has_not_left(rows, subjects):
    ongoing = subjects.assign(why=np.where(subjects.index < 30, "Ongoing", "Completed"))
    cut, events = rows.query("ID >= 'S030' or day < 56"), tw.Intercurrent(reason="why", source=ongoing)
    found = tw.Imputation("y", events=events, strategy={"dropout": "jump-to-reference"}, shift=5)(cut)
    assert_same(found, tw.Imputation("y")(cut))


def test_mistakes_are_named(rows, subjects):
    def refused(message, table=subjects, strategy=STRATEGY, time="when"):
        with pytest.raises(tw.InputError, match=message):
            analysed(rows, tw.Intercurrent(time, "why", source=table), strategy=strategy)

    first = subjects.dropna().index[0]
    early = subjects.assign(when=subjects["when"].mask(subjects.index == first, -2))
    refused(f"when is -2 for subject S{first:03} .* before randomisation", early)
    dated = early.assign(EOTDT=early["TRTSDT"] + pd.to_timedelta(early["when"], "D"))
    refused(f"subject S{first:03} .* before randomisation", dated, time="EOTDT")
    refused(
        "why is missing", subjects.assign(why=subjects["why"].mask(subjects.index == first).replace("Completed", None))
    )
    refused("why is missing", subjects.assign(why=None, when=20))
    refused("no strategy for 'Rescue'", strategy={"adverse event": "hypothetical", "lack of efficacy": "hypothetical"})
    refused("Did you mean 'Rescue'", strategy={"rescu": "hypothetical", "*": "treatment-policy"})
    refused("Did you mean 'hypothetical'", strategy="hypotetical")
    refused("No subject of", subjects.assign(ID=range(80)))
    refused("no column 'stop'", time="stop")


def test_in_a_power_study_each_analysis_is_judged_by_its_own_estimand():
    """The drug lowers the score by 3 while it is taken, 40% stop it, and placebo lowers it by 1 from baseline."""

    @tw.model
    def truth(m, time, TRT):
        return {"y": tw.Normal(m.individual("base", 20, sd=2) + (m.parameter("drug", -3) * TRT - 1) * (time > 0), 1.5)}

    arms = {"placebo": tw.Arm(TRT=0), "drug": tw.Arm(TRT=1)}
    design = tw.Design(arms, [0, 1, 2, 3], stopping={"adverse event": tw.Stopping(0.4, followed=0.6)})
    analyses = {
        "hypothetical": tw.MMRM("y", strategy="hypothetical"),
        "policy": tw.Imputation("y", strategy="treatment-policy"),
        "jump": tw.Imputation("y", strategy="jump-to-reference", imputations=20),
        "non-responder": tw.ANCOVA("y", strategy={"adverse event": "non-responder"}),
        "plain": tw.MMRM("y"),
    }
    table = tw.power(truth, design, analyses, n=120, replicates=40, workers=1).parameters.set_index("analysis")
    assert table["true_value"].tolist() == pytest.approx([-3, -1.8, -1.8, -1.8, -1.8], abs=0.03)
    assert (table["bias"].abs() < 3 * table["bias_se"]).tolist() == [True] * 4 + [False]
