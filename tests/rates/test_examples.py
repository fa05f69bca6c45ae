import pandas as pd
import pytest

from examples import rates_figures, rates_ivf, rates_tables


def test_tables(tmp_path):
    rates_tables.main(["--quick", "--output", str(tmp_path)])
    errors = pd.read_csv(tmp_path / "type_1_error_subjects_differ.csv", index_col=[0, 1])
    assert errors["jackknife"].mean() == pytest.approx(0.025, abs=0.006)
    assert errors.loc[(6.5, 0.5), "II exact"] > 0.05
    assert pd.read_csv(tmp_path / "power_trials_are_matched.csv")["II (pooled)"].is_monotonic_increasing


def test_ivf(tmp_path, capsys):
    rates_ivf.main(["--quick", "--output", str(tmp_path)])
    trial = pd.read_csv(tmp_path / "ivf_simulated.csv")
    assert trial["couple"].nunique() == 81
    assert trial["oocytes"].mean() == pytest.approx(6.5, abs=0.6)
    assert pd.read_csv(tmp_path / "ivf_sweep.csv")["p, ZTPB pooled"].is_monotonic_decreasing
    assert capsys.readouterr().out.startswith("Simulated data")


def test_figures(tmp_path):
    rates_figures.main(["--quick", "--output", str(tmp_path)])
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [b"\x89PNG"] * 3
