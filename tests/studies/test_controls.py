"""Options that the analyses of arms share: which is the control, and the level of the intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialwright as tw


@pytest.fixture(scope="module")
def trial():
    """Simulated and complete. The drug, which lowers the score and the hazard, comes first in the alphabet."""
    generator, treated = np.random.default_rng(1), np.arange(80) % 2
    arms = np.where(treated, "Levamisole", "Observation")
    first = pd.DataFrame({"id": range(80), "arm": arms, "time": 0, "y": generator.normal(20, 2, 80)})
    died = generator.random(80) < 0.8 - 0.6 * treated
    last = first.assign(time=4, y=first["y"] - 3 * treated + generator.normal(0, 1, 80), died=died * 1)
    return tw.read(pd.concat([first, last]).sort_values(["id", "time"], ignore_index=True), arm="arm")


@pytest.mark.parametrize(
    ("kind", "column", "options"),
    [
        *((kind, "y", {"alternative": "less"}) for kind in ("MMRM", "ANCOVA", "VisitRegression")),
        ("Imputation", "y", {"strategy": "jump-to-reference"}),
        *((kind, "died", {"alternative": "less"}) for kind in ("LogRank", "Cox")),
    ],
)
def test_a_conclusion_never_rests_on_the_order_of_the_alphabet(trial, kind, column, options):
    with pytest.raises(tw.InputError, match="Say which arm is the control"):
        getattr(tw, kind)(column, **options)(trial)
    named = getattr(tw, kind)(column, control="Observation", **options)(trial)
    assert named.estimate < 0
    assert named.p_value < 0.001


def test_a_look_for_futility_does_not_take_the_drug_for_the_control(trial):
    with pytest.raises(tw.InputError, match="Say which arm is the control"):
        tw.GroupSequential(tw.LogRank("died"), futility=0.2, direction="less")(trial, look=1)
    named = tw.GroupSequential(tw.LogRank("died", control="Observation"), futility=0.2, direction="less")
    assert named(trial, look=1).decision == "efficacy"


def test_a_two_sided_test_needs_no_control_and_says_which_it_took(trial):
    taken, named = tw.MMRM("y")(trial), tw.MMRM("y", control="Observation")(trial)
    assert "against arm Levamisole" in taken.title
    assert (taken.estimate, taken.p_value) == pytest.approx((-named.estimate, named.p_value))


def test_intervals_have_the_level_asked_for(trial):
    """The quantiles are SciPy's."""
    for kind in (tw.MMRM, tw.Imputation, tw.VisitRegression):
        row = kind("y", control="Observation", level=0.8)(trial).table.iloc[-1]
        assert row["upper"] == pytest.approx(row["estimate"] + stats.t.ppf(0.9, row["df"]) * row["se"])
    row = tw.Cox("died", control="Observation", level=0.8)(trial).table.iloc[0]
    assert np.log(row["upper"]) == pytest.approx(row["estimate"] + stats.norm.ppf(0.9) * row["se"])


def test_an_imputations_plot_shows_its_difference(trial):
    result = tw.Imputation("y", control="Observation")(trial)
    assert result.plot().axes[1].lines[0].get_ydata().tolist() == pytest.approx([result.estimate])


def test_complete_data_have_no_grid_of_shifts(trial):
    result = tw.sensitivity(trial, "y", control="Observation")
    assert len(result.study_tables()) == 1
    assert result.tipping_points["Levamisole"].sentence.endswith("has no missing scores to shift.")
