"""From dose records to the effect on a score, and its report. The trials are simulated here, from closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trialwright as tw
from trialwright.diagnostics.concentrations import concentrations

DOSES, VISITS, PER_KG = np.array([0, 12, 24, 36]), np.array([0, 6, 24, 48]), {"placebo": 0, "low": 1, "high": 3}
RATE, SLOPE = 0.1, -2.0


@tw.model
def by_weight(m, WT):
    volume = m.parameter("volume", 0.5, lower=0) * WT
    concentration = tw.pk(m, m.parameter("rate", RATE, lower=0) * volume, volume)
    level = m.individual("base", 20, sd=3) + m.random("visit", 0.5, per="OCC")
    return {
        "cp": tw.Censored(tw.Normal(concentration, 0.02 + m.parameter("error", 0.1, lower=0) * concentration), 0.3),
        "score": tw.Normal(level + m.parameter("slope", SLOPE) * concentration, m.parameter("noise", 1, lower=0)),
    }


def troughs(times, per_kg):
    """The concentration before any bolus at that time."""
    since = np.subtract.outer(times, DOSES)
    return per_kg / 0.5 * np.where(since > 0, np.exp(-RATE * since), 0).sum(axis=-1)


@pytest.fixture(scope="module")
def fit():
    """Doses are by weight. A third of the patients leave after 6 hours, and some others miss the visit at 24."""
    random, rows = np.random.default_rng(1), []
    for subject in range(90):
        arm, weight, base = list(PER_KG)[subject % 3], random.uniform(40, 120), random.normal(20, 3)
        last, shifts = 6 if subject < 30 else 48, random.normal(0, 0.5, 2)
        for time in VISITS[(last >= VISITS) & ((VISITS != 24) | (subject < 60))]:
            true = troughs(time, PER_KG[arm])
            cp, score = random.normal(true, 0.02 + 0.1 * true), random.normal(base + SLOPE * true, 1)
            cells = f"{cp:.4f}" if cp > 0.3 else "<0.3", score + shifts[int(time > 20)]
            rows.append((subject, arm, weight, time, 1 + (time > 20), 0, *cells))
        for time in DOSES[(last > DOSES) & (arm != "placebo")]:
            rows.append((subject, arm, weight, time, 1 + (time > 20), PER_KG[arm] * weight, None, None))
    frame = pd.DataFrame(rows, columns=["ID", "arm", "WT", "TIME", "OCC", "AMT", "cp", "score"])
    return tw.fit(by_weight, tw.read(frame.sort_values(["ID", "TIME"], kind="stable"), arm="arm"), "laplace")


def test_the_effect_is_that_of_the_whole_regimen_for_any_weight(fit):
    effect = tw.treatment_effect(tw.evaluate(by_weight, fit.data, "laplace"), score="score", draws=256)
    for arm in ("low", "high"):
        found = effect.table.reset_index().query("arm == @arm")["estimate"]
        assert_allclose(found, SLOPE * troughs(VISITS[1:], PER_KG[arm]), rtol=1e-5)
    assert "stayed until dosing ended, scaled by WT" in str(effect)


def test_the_report_is_of_the_score_and_checks_the_concentration_as_one(fit, tmp_path):
    assert concentrations(fit.model, fit.data) == ["cp"]
    analysis = tw.report(fit, tmp_path / "report.html", replicates=50, permutations=99)
    assert list(analysis.effects) == ["score"]
    primary = analysis.effects["score"].primary.set_index("arm").loc["high"]
    assert abs(primary["estimate"] - SLOPE * troughs(48, 3)) < 3 * primary["se"]
    assert analysis.p_value == 0.01
    (check,) = analysis.checks.predictive["cp"]
    assert (check.corrected, check.against) == (True, "time after dose")
    assert set(check.table["kind"]) == {"percentiles", "censored"}
    assert "180 doses of" in (tmp_path / "report.html").read_text("utf-8")


def test_goodness_of_fit_leaves_censored_values_out_of_its_errors(fit):
    result, rows = tw.goodness_of_fit(tw.evaluate(by_weight, fit.data, "laplace")), fit.data.frame
    rows = rows[rows["cp"].notna() & (rows["cp"] != "<0.3")]
    errors = rows["cp"].astype(float) - troughs(rows["TIME"].to_numpy(), rows["arm"].map(PER_KG).to_numpy(float))
    expected = [len(rows), errors.mean(), np.sqrt((errors**2).mean())]
    assert_allclose(result.overview.loc["cp", "population"], expected, rtol=1e-4)
    assert [panel.get_xscale() for panel in result.plot(log="cp").axes] == ["log", "log", "linear", "linear"]


def test_an_endpoint_with_a_level_of_its_own_is_no_concentration(fit):
    @tw.model
    def model(m):
        concentration = tw.pk(m, 4, 40)
        change = m.parameter("slope", SLOPE) * concentration
        return {"cp": tw.Censored(tw.Normal(np.log(concentration + 0.01), 1), 0.3), "score": tw.Normal(change, 1)}

    assert concentrations(model, fit.data) == ["cp"]


def test_a_censored_outcome_has_the_models_effect_and_no_analysis_that_ignores_its_limit(fit):
    @tw.model
    def model(m, WT):
        level = m.individual("base", 20, sd=3) + m.parameter("slope", SLOPE) * tw.pk(m, RATE * 0.5 * WT, 0.5 * WT)
        return {"score": tw.Censored(tw.Normal(level, m.parameter("noise", 1, lower=0)), below=14)}

    scores = fit.data.observed("score")
    data = fit.data.with_columns(score=np.maximum(scores, 14), score_CENS=1 * (scores < 14))
    analysis = tw.analyze(tw.fit(model, data), replicates=20)
    table = analysis.effects["score"].table.query("arm == 'high'")
    assert (abs(table["estimate"] - SLOPE * troughs(VISITS[1:], 3)) < 3 * table["se"]).all()
    assert table["mmrm_estimate"].isna().all()
    assert analysis.test is None
    assert not analysis.sensitivity
