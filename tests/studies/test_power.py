"""Power studies against closed forms. All data are simulated."""

import json

import numpy as np
import pytest
from scipy import stats
from scipy.special import chdtrc, ndtr

import trialwright as tw
from trialwright.output.text import to_json
from trialwright.studies.power import inflation
from trialwright.studies.power.rejections import Rejections
from trialwright.studies.power.sample_sizes import Reference, shift_from_statistics

DESIGN = tw.Design({"placebo": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}, [1])
Z = stats.norm.ppf(0.975)
NEEDED = 4 * ((Z + stats.norm.ppf(0.8)) / 0.5) ** 2  # for 80% power of the z test


@tw.model
def means(m, TRT):
    return {"y": tw.Normal(m.parameter("base", 0) + m.parameter("drug", 0.5) * TRT, m.parameter("sd", 1, lower=0))}


def z_test(trial, sd=1.0):
    control, active = trial.numbers("y").reshape(2, -1)
    difference, se = active.mean() - control.mean(), sd * np.sqrt(2 / len(active))
    return {"p_value": 2 * ndtr(-abs(difference) / se), "estimate": difference, "se": se, "mean": control.mean()}


def near(found, expected, replicates):
    return (np.abs(found - expected) <= 3.5 * np.sqrt(expected * (1 - expected) / replicates)).all()


def run(truth=means, analyses=z_test, n=60, replicates=1000, design=DESIGN, **options):
    return tw.power(truth, design, analyses, n, replicates, **{"seed": 1, "workers": 1} | options)


def test_a_linear_model_has_the_power_of_the_noncentral_t():
    analyses = {"t": tw.ANCOVA("y", covariates=[]), "ratio": tw.LikelihoodRatio(means, "drug")}
    study = run(analyses=analyses, n=100, replicates=600)
    critical = np.array([stats.t.ppf(0.975, 98), np.sqrt(98 * np.expm1(Z**2 / 100))])
    assert near(study.table["power"], stats.nct.sf(critical, 98, 2.5), 600)
    rows = study.parameters.set_index("parameter").loc[["effect", "drug"]]
    assert rows["true_value"].tolist() == pytest.approx([0.5, 0.5])
    assert rows["rmse"].tolist() == pytest.approx([0.2, 0.2], rel=0.1)
    assert rows["bias"].abs().max() < 3.5 * 0.2 / np.sqrt(600)
    assert near(rows["coverage"], 0.95, 600)
    assert study.sample_size()["n"].tolist() == pytest.approx([NEEDED] * 2, rel=0.12)
    assert study.curve([50, 200])["power"].tolist() == pytest.approx([ndtr(1.768 - Z), ndtr(3.536 - Z)] * 2, abs=0.05)
    row = study.replicates.iloc[7]
    assert analyses["t"](study.trial(100, 7)).p_value == row["p_value"]


def test_too_high_a_type_1_error_is_shown_and_calibrated_away():
    analyses = {"fair": z_test, "bold": lambda trial: z_test(trial, sd=0.6)}
    study = run(analyses=analyses, n=[80, 180], null={"drug": 0})
    fair, bold = (study.table.query("analysis == @name", local_dict={"name": name}) for name in analyses)
    assert near(fair["power"], ndtr(0.25 * np.sqrt(fair["n"]) - Z), 1000)
    assert near(fair["type_1_error"], 0.05, 1000)
    assert near(bold["type_1_error"], 2 * ndtr(-0.6 * Z), 1000)
    assert bold["inflated"].all()
    assert bold["calibrated_power"].tolist() == fair["calibrated_power"].tolist()
    assert bold["calibrated_power"].tolist() == pytest.approx(ndtr(0.25 * np.sqrt(fair["n"]) - Z).tolist(), abs=0.08)
    sizes = study.sample_size()
    assert sizes["calibrated"].iloc[1]
    assert sizes["n"].tolist() == pytest.approx([NEEDED] * 2, rel=0.15)
    assert ((sizes["lower"] < sizes["n"]) & (sizes["n"] < sizes["upper"])).all()
    assert "bold: the type I error is too high" in str(study)
    assert len(study.plot().axes) == 3
    assert json.loads(to_json(study.summary()))["table"][0]["n"] == 80


def test_several_degrees_of_freedom_scale_as_a_noncentral_chi_square():
    design = tw.Design({k: tw.Arm(TRT=k) for k in range(3)}, [1])
    curve = run(analyses=tw.ANCOVA("y", covariates=[]), design=design, n=60, replicates=400).curve([30, 120])
    expected = stats.ncx2.sf(stats.chi2.ppf(0.95, 2), 2, np.array([30, 120]) / 6)
    assert curve["power"].tolist() == pytest.approx(expected, abs=0.06)


def test_the_wrong_direction_is_shown_apart():
    study = run(
        {"small": means.update(drug=0.1), "none": means.update(drug=0)},
        tw.ANCOVA("y", covariates=[]),
        8,
        500,
        alpha=0.5,
    )
    small, none = study.table.to_dict("records")
    critical = stats.t.ppf(0.75, 6)
    expected = np.array([stats.nct.sf(critical, 6, 0.1414), stats.nct.cdf(-critical, 6, 0.1414), 0.5])
    assert near(np.array([small["power"], small["wrong_direction"], none["power"]]), expected, 500)
    assert none["wrong_direction"] == 0


@pytest.mark.parametrize(("degrees", "shift", "signed"), [(1, 0, False), (1, 2, True), (3, 2, False)])
def test_parametric_intervals_cover_the_true_noncentrality(degrees, shift, signed):
    generator, covered = np.random.default_rng(1), []
    for _ in range(200):
        normals = generator.normal(size=(degrees, 300)) + shift * np.eye(degrees)[:, :1]
        trials = Rejections(chdtrc(degrees, (normals**2).sum(axis=0)), signed & (normals[0] < 0), 0.05)
        _, lower, upper = shift_from_statistics(trials, Reference(0.05, degrees, False, signed))
        covered.append(lower <= shift <= upper)
    assert near(np.mean(covered), 0.95 if shift else 0.975, 200)


def test_assurance_averages_power_over_the_uncertainty():
    study = run(n=[40, 200], uncertainty={"drug": stats.norm(0.5, 0.3)})
    se = 2 / np.sqrt(study.table["n"])
    assert near(study.table["assurance"], ndtr((0.5 - Z * se) / np.hypot(se, 0.3)), 1000)
    assert 40 < study.sample_size(assurance=0.6)["n"].item() < 200
    assert np.isnan(study.sample_size(assurance=0.99)["n"].item())
    assert study.replicates["true_drug"].std() == pytest.approx(0.3, rel=0.1)


def test_a_replicate_depends_on_its_identity_alone():
    truths = {"half": means.update(drug=0.25), "whole": means}
    designs = {"short": DESIGN, "screened": DESIGN.update(entry=lambda visit: visit["y"] > -1)}
    study = run(truths, {"other": lambda trial: True, "z": z_test}, [20, 60], 12, designs, null={"drug": 0})
    rows = study.replicates.query("truth == 'whole' and design == 'short' and analysis == 'z' and n == 60")
    assert rows["p_value"].iloc[:5].tolist() == run(replicates=5).replicates["p_value"].tolist()
    assert rows["mean"].notna().all()
    assert len(study.table) == 16
    assert len(study.replicator.scenarios) == 6
    assert len(study.plot().axes) == 12
    paired = run({"plain": means, "screened": (means, designs["screened"])}, replicates=12).table
    assert paired["screened"].tolist() == [60, study.table["screened"].iloc[-1]]


def test_failures_are_counted_and_a_hopeless_analysis_stops_the_study():
    def fragile(trial):
        return 0.01 if trial.numbers("y")[0] > -1 else 1 / 0

    study = run(analyses=fragile, replicates=200)
    assert study.table["power"].item() == 1 - len(study.failures) / 200
    assert study.table["failed"].item() == len(study.failures) > 0
    assert all(study.trial(60, number).numbers("y")[0] <= -1 for number in study.failures["replicate"])
    assert "ZeroDivisionError" in str(study)
    with pytest.raises(tw.InputError, match=r"'MMRM' failed on each of the first 10 trials.*no column 'DV'"):
        run(analyses=tw.MMRM("DV"), replicates=100_000)


def failing(share):
    """The z test, failing whatever its result: the difference of two controls is independent of the means."""

    def analysis(trial):
        scores = trial.numbers("y")
        if ndtr((scores[0] - scores[1]) / np.sqrt(2)) < share(len(scores)):
            raise ArithmeticError
        return z_test(trial)

    return analysis


def test_a_failed_trial_is_not_significant():
    study = run(analyses=failing(lambda n: 0.3), n=120, null={"drug": 0}, uncertainty={"drug": stats.norm(0.5, 0.01)})
    row, trials = study.table.iloc[0], study.replicates
    assert near(row[["power", "assurance"]].to_numpy(float), 0.7 * ndtr(0.25 * np.sqrt(120) - Z), 1000)
    assert row["type_1_error"] == (trials.query("simulated == 'null'")["p_value"] <= 0.05).mean()
    assert row["calibrated_power"] == pytest.approx(
        0.7 * ndtr(0.25 * np.sqrt(120) + stats.norm.ppf(0.025 / 0.7)), abs=0.06
    )
    assert near(row[["failed", "failed_null", "failed_uncertain"]].to_numpy(float) / 1000, 0.3, 1000)
    assert study.curve([2000])["power"].item() == pytest.approx(1 - row["failed"] / 1000)
    size = study.sample_size(0.8).iloc[0]
    assert size["n"] == np.inf
    assert size["method"].startswith("out of reach while")


@pytest.mark.parametrize("sizes", [[100], [400], [100, 180, 260, 900]])
def test_the_sample_size_makes_up_for_failed_trials(sizes):
    size = run(analyses=failing(lambda n: 0.1), n=sizes).sample_size(0.8).iloc[0]
    needed = 4 * ((Z + stats.norm.ppf(0.8 / 0.9)) / 0.5) ** 2  # 162, for 126 without failures
    assert size["n"] == pytest.approx(needed, rel=0.1)
    assert size["lower"] < needed < size["upper"]


def test_failures_in_small_trials_alone_set_the_size():
    """Every completed trial is significant, and the share completed passes 80% at n = 50."""
    study = run(means.update(drug=3), failing(lambda n: 0.7 - n / 100), [20, 40, 60])
    assert study.sample_size(0.8)["n"].item() == pytest.approx(50, abs=3)


def flagged(level, sizes, replicates, studies=20_000):
    """The share of studies in which a test of this true level is called inflated, from binomial draws."""
    generator = np.random.default_rng(1)
    counts = generator.binomial(replicates, level, (studies, sizes))
    further = inflation.FURTHER * replicates * inflation.doubtful(counts, replicates, 0.05)
    return (
        inflation.inflated(counts + generator.binomial(further, level), replicates + further, 0.05).any(axis=1).mean()
    )


@pytest.mark.parametrize("sizes", [1, 2, 3, 6])
def test_chance_seldom_marks_a_valid_test_and_a_level_of_9_percent_is_caught(sizes):
    assert max(flagged(0.05, sizes, replicates) for replicates in (120, 500)) < 0.001
    assert flagged(0.09, sizes, 500) > 0.97


@pytest.mark.parametrize(("later", "verdict"), [(20, False), (11, True)])
def test_a_doubtful_level_is_settled_by_further_trials(later, verdict):
    """Of the planned null trials 8% are significant; of further ones, 1 in `later`."""
    calls = []

    def scripted(trial):
        calls.append(trial.truth["drug"])
        number = calls.count(0)
        return 0.01 if calls[-1] or (number <= 40 if number <= 500 else number % later == 0) else 0.5

    study = run(analyses={"sound": lambda trial: 0.5, "scripted": scripted}, n=4, replicates=500, null={"drug": 0})
    assert calls.count(0) == 1500
    assert study.table["inflated"].tolist() == [False, verdict]
    assert study.table["type_1_error"].tolist() == [0, 0.08]
    assert study.sample_size()["calibrated"].tolist() == [False, verdict]
    assert "In 1,000 further trials" in study.notes[0]


def test_the_drift_term_decides_the_level(ipss, ipss_truth):
    """A short form of benchmarks/type_1_error.py. Lyauk et al. (2021) found about 65% without the term."""
    design = tw.Design({"placebo": tw.Arm(TRT=0), "active": tw.Arm(3, TRT=1)}, [0, 14, 30, 61, 91, 121, 152, 182])
    analyses = {
        "true": tw.LikelihoodRatio(ipss, "drug", errors=None),
        "no drift": tw.LikelihoodRatio(ipss.fix(sd_drift=0), "drug", method="laplace", errors=None),
    }
    table = run(ipss.update(ipss_truth, drug=0), analyses, 403, 50, design).table
    assert near(table["power"], np.array([0.05, 0.65]), 50)
    assert not table["failed"].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": [60, 0.5]}, "positive whole number"),
        ({"n": []}, "positive whole number"),
        ({"replicates": 0}, "replicates="),
        ({"replicates": 10**9}, "the limit is"),
        ({"alpha": 5}, "alpha="),
        ({"null": {"drugs": 0}}, "Did you mean 'drug'"),
        ({"analyses": {"MMRM": tw.MMRM}}, "analyses= maps"),
        ({"analyses": lambda trial: None}, "must give a p-value"),
        ({"uncertainty": True}, "needs a converged fit"),
        ({"workers": 0}, "workers="),
        ({"seed": -1}, "seed="),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(tw.InputError, match=message):
        run(**options)


@pytest.mark.parametrize(("level", "expected"), [(0.05, 0.8), (0.1, 0.4)])
def test_calibration_keeps_the_power_of_a_yes_or_no(level, expected):
    """A rule that holds its level needs no calibration. One that errs twice too often is heeded half of the time."""

    def decisions(share):
        return (np.arange(2000) >= 2000 * share) * 1.0

    trials = Rejections(decisions(0.8), np.zeros(2000, dtype=bool), 0.05, decisions(level))
    assert trials.calibrated_power()[0] == pytest.approx(expected, abs=0.01)


def test_a_parameter_of_the_opposite_meaning_is_pointed_out():
    def shifted(sign):
        return tw.model(lambda m, TRT: {"y": tw.Normal(sign * m.parameter("drug", 2) * TRT, 1)})

    design = tw.Design({"placebo": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}, [1])
    analyses = {"same": tw.Wald(shifted(1), "drug"), "opposite": tw.Wald(shifted(-1), "drug")}
    (note,) = tw.power(shifted(1), design, analyses, 20, 20, seed=1, workers=1).notes
    assert note.startswith("opposite: most significant results have the opposite sign")
