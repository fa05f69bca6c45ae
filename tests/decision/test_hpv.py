import numpy as np
import pandas as pd
import pytest

from examples import hpv_paper, hpv_trial_size
from trialwright.decision import hpv, radiotherapy


def test_the_curves_give_the_published_and_derived_values():
    assert radiotherapy.tumor_control(70, 34.7, 0.55) == pytest.approx(0.8240, abs=5e-5)
    # These pairs were derived, to three digits, for control 0.82 with drops of 7, 10 and 15 points.
    d50, gamma50 = np.array([29.2, 36.9, 44.5]), np.array([0.433, 0.593, 0.838])
    assert radiotherapy.tumor_control(70, d50, gamma50) == pytest.approx(0.82, abs=1e-3)
    assert radiotherapy.tumor_control(55, d50, gamma50) == pytest.approx([0.75, 0.72, 0.67], abs=1e-3)
    through = radiotherapy.tumor_control_through((70, 0.82), (55, np.array([0.75, 0.72, 0.67])))
    assert np.array(through) == pytest.approx(np.array([d50, gamma50]), rel=2e-3)
    assert radiotherapy.complication([0, 42.9, 85.8], 42.9, 2) == pytest.approx([0, 0.5, 0.8])
    assert radiotherapy.dysphagia(63, 52.5) == pytest.approx(1 / (1 + np.exp(0.21)))


def test_qalys_are_utilities_times_life_expectancies_summed_directly():
    results = hpv.model().simulate(50, seed=1)
    draw = results.nodes(["control", "xerostomia", "dysphagia", "utilities"], 60)
    alive = np.exp(-np.cumsum([0, *(0.011 * np.exp(0.085 * (np.arange(58, 100) - 60)))]))
    dry, hard = draw["xerostomia"], draw["dysphagia"]
    utility = (1 - dry) * ((1 - hard) * 0.88 + hard * draw["u_dysphagia"])
    utility += dry * ((1 - hard) * draw["u_xerostomia"] + hard * draw["u_both"])
    cured = draw["control"] * utility * np.trapezoid(alive)
    recurred = (1 - draw["control"]) * draw["u_recurrence"] * np.trapezoid(alive * 0.7 ** np.arange(43))
    assert results.effect[60].to_numpy() == pytest.approx((cured + recurred).to_numpy())


def test_inputs_have_the_papers_means_and_scenarios_its_order():
    means = hpv.model().simulate(20_000, seed=1).inputs.mean()
    paper = {"d50": 34.7, "gamma50": 0.55, "parotid_d50": 42.9, "parotid_k": 1.7, "spcm_dose": 63, "sgl_dose": 52.5}
    assert means[list(paper)].to_dict() == pytest.approx(paper, rel=0.01)
    values = []
    for drop in (0.15, 0.10, 0.07):
        results = hpv.scenario(drop).simulate(5000, seed=1)
        assert results.nodes("drop")["drop"].between(drop - 0.005, drop + 0.005).all()
        values.append(results.pooled_evpi().value)
    assert values[0] < values[1] < values[2]


def test_the_papers_example_runs(tmp_path, capsys):
    hpv_paper.main(["--quick", "--output", str(tmp_path)])
    printed = capsys.readouterr().out
    assert all(assumption in printed for assumption in hpv.ASSUMPTIONS.values())
    assert len(list(tmp_path.glob("hpv_figure_?.png"))) == 4
    table = pd.read_csv(tmp_path / "hpv_table_1.csv", index_col=[0, 1])
    assert table.loc[("7% drop", "paper"), "pooled EVPI"] == 1239
    assert table.xs("ours", level=1).notna().all(axis=None)


def test_the_sizing_example_runs(tmp_path, capsys):
    hpv_trial_size.main(["--quick", "--output", str(tmp_path)])
    # 2 x 0.824 x 0.176 x (1.960 + 0.842)^2 / 0.07^2 = 464.6 an arm.
    assert "80% power: n = 930" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "hpv_trial_size.csv", index_col=[0, 1])
    assert table.loc[(3, "everyone"), "best n"] > 0
    gains = table["QALYs gained by 55 Gy"]
    assert gains[3, "high dose"] > gains[3, "low dose"]
