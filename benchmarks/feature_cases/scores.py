"""Fits of scores, their checks and uncertainty, and rates."""

import numpy as np
import pandas as pd

import trialwright as tw
from benchmarks import models
from benchmarks.feature_cases.feature import Feature, Input, sizes
from benchmarks.peers import DATA


def _trial(patients):
    rng, frame = np.random.default_rng(7), models.ipss_trial(patients, seed=7)
    return frame.assign(AGE=rng.integers(50, 85, patients + 1)[frame["ID"]])


def _unequal():
    """Most patients have 1 to 8 rows; three have 2,000, made of their own scores again."""
    rng, frame = np.random.default_rng(7), models.ipss_trial(300, seed=7)
    frame = frame[frame.groupby("ID").cumcount() < rng.integers(1, 9, 301)[frame["ID"]]]
    long = frame[frame["ID"] <= 3].groupby("ID").sample(2000, replace=True, random_state=7)
    return pd.concat([frame, long.assign(TIME=long["TIME"] + np.arange(1, len(long) + 1) / 1e4)])


def _diaries(patients):
    """Eight weeks of the published Markov model, without a drug effect."""
    truth = tw.pain.markov(covariates=["PARACETAMOL"]).update(tw.pain.PUBLISHED)
    arms = {name: tw.Arm(PARACETAMOL=0) for name in ("placebo", "active")}
    return tw.simulate(truth, tw.Design(arms, range(56)), patients, seed=7).frame


def _litters(count):
    rng = np.random.default_rng(7)
    trials = rng.poisson(8, count) + 1
    events = rng.binomial(trials, rng.beta(3, 5, count))
    return pd.DataFrame({"arm": np.tile(["a", "b"], count // 2), "trials": trials, "events": events})


ONE_FIT, MANY_FITS = sizes("patients", _trial, 20, 20_000), sizes("patients", _trial, 20, 2000)
DIARIES, LITTERS = sizes("diaries", _diaries, 20, 200), sizes("litters", _litters, 20, 200_000)
PAQUID = (Input("paquid", lambda: pd.read_csv(DATA / "paquid.csv"), large=True),)

READ = "data = tw.read(file, arm='TRT')"
FITTED = f"{READ}; fit = tw.fit(ipss, data, 'laplace')"
STANDARD = "tw.standard_fit(data, 'DV', 0, 35, control=0)"
TRIAL = "{} --score DV --range 0 35 --arm TRT --control 0"
COHORT = "data = tw.read(file, time='age')"
JOINT = "tw.joint_fit(data, {'MMSE': 'mmse', 'CESD': 'cesd'})"
DIARY = "data = tw.read(file, arm='arm'); model = tw.pain.markov(data, control='placebo')"
DIARY_FITTED = f"{DIARY}; fit = tw.fit(model, data, 'laplace')"
RATES = "events='events', trials='trials', arm='arm', control='a'"
RATES_OPTIONS = "{} --events events --trials trials --arm arm --control a"

FEATURES = [
    Feature("read", ONE_FIT, "", "tw.read(file, arm='TRT').summary()", "describe {} --arm TRT"),
    Feature(
        "fit, own model",
        (*ONE_FIT, Input("unequal rows", _unequal, large=True)),
        READ,
        "str(tw.fit(ipss, data))",
        "fit {} --model benchmarks/models.py:ipss",
    ),
    Feature("fit, standard model", ONE_FIT, READ, f"str({STANDARD})", f"fit {TRIAL}"),
    Feature(
        "fit, standard model",
        PAQUID,
        COHORT,
        "str(tw.standard_fit(data, 'MMSE', 0, 30))",
        "fit {} --time age --score MMSE:0:30",
    ),
    Feature("fit, joint", PAQUID, COHORT, f"str({JOINT})", "fit {} --time age --score MMSE:0:30 --score CESD:0:60"),
    Feature(
        "fit, Markov",
        DIARIES,
        DIARY,
        "str(tw.fit(model, data))",
        "fit {} --model pain-markov --score PAIN --arm arm --control placebo",
    ),
    Feature("compare", ONE_FIT, f"{FITTED}; null = tw.fit(ipss.fix(drug=0), data, 'laplace')", "tw.compare(fit, null)"),
    Feature(
        "model search",
        MANY_FITS,
        READ,
        "tw.search_models({'full': ipss, 'no drift': ipss.fix(sd_drift=0)}, data, method='laplace')",
    ),
    Feature("derived quantity", ONE_FIT, FITTED, "tw.derive(fit, ratio=lambda drug, pmax: drug / pmax)"),
    Feature("save and load", ONE_FIT, FITTED, "fit.save(f'{file}.json'); tw.load(f'{file}.json')"),
    Feature("simulate", ONE_FIT, FITTED, "tw.simulate(fit, data, seed=1)"),
    Feature("vpc, 200 trials", ONE_FIT, FITTED, "tw.vpc(fit, replicates=200, seed=1)"),
    Feature("vpc of transitions", DIARIES, DIARY_FITTED, "tw.vpc(fit, 'transitions', replicates=200, seed=1)"),
    Feature("residuals", ONE_FIT, FITTED, "tw.residuals(fit, seed=1)"),
    Feature(
        "weighted residuals",
        DIARIES,
        f"{DIARY}; fit = tw.fit(tw.pain.ar1(data, control='placebo'), data, 'focei')",
        "tw.weighted_residuals(fit)",
    ),
    Feature("simulated patients", ONE_FIT, FITTED, "tw.simulated_patients(fit)"),
    Feature("individual fits", ONE_FIT, FITTED, "tw.individual_fits(fit)"),
    Feature("covariate check", ONE_FIT, FITTED, "tw.covariate_check(fit)"),
    Feature("influence", MANY_FITS, FITTED, "tw.influence(fit)"),
    Feature("crosswalk", PAQUID, f"{COHORT}; fit = {JOINT}.fit", "tw.crosswalk(fit, 'MMSE', 'CESD')"),
    Feature("predict a scale", PAQUID, f"{COHORT}; fit = {JOINT}.fit", "tw.predict_scales(fit, data)"),
    Feature("item curves", ONE_FIT, FITTED, "tw.item_curves(fit), tw.item_information(fit)"),
    Feature("treatment effect", ONE_FIT, FITTED, "tw.treatment_effect(fit)"),
    Feature("treatment effect", DIARIES, DIARY_FITTED, "tw.treatment_effect(fit)"),
    Feature("profile of one", MANY_FITS, FITTED, "tw.profile(fit, 'drug')"),
    Feature("bootstrap, 100", MANY_FITS, FITTED, "tw.bootstrap(fit, 100, seed=1)"),
    Feature("SIR", MANY_FITS, FITTED, "tw.sir(fit, seed=1)"),
    Feature("covariate search", MANY_FITS, FITTED, "tw.search_covariates(fit, {'base': ['AGE'], 'pmax': ['AGE']})"),
    Feature(
        "randomisation test, 199",
        MANY_FITS,
        FITTED,
        "tw.randomization_test(fit.model, data, permute=['TRT'], null={'drug': 0}, permutations=199, seed=1)",
    ),
    Feature("analyze", MANY_FITS, READ, "tw.analyze(data, 'DV', 0, 35, control=0)", f"analyze {TRIAL}"),
    Feature(
        "report", MANY_FITS, f"{READ}; done = tw.analyze(data, 'DV', 0, 35, control=0)", "done.report(f'{file}.html')"
    ),
    Feature(
        "power, 100 trials of 60",
        ONE_FIT[:1],
        f"{READ}; from trialwright.workflows.planning import plan_trial",
        f"plan_trial({STANDARD}, [60], replicates=100, seed=1)",
        f"power {TRIAL} --n 60 --replicates 100 --seed 1",
    ),
    Feature("rates", LITTERS, "", f"tw.rates.compare(file, {RATES})", f"rates {RATES_OPTIONS}"),
    Feature(
        "rates, size from a pilot",
        LITTERS,
        "",
        f"tw.rates.sample_size_from_pilot(file, {RATES}, difference=0.1, power=0.9)",
        f"rates {RATES_OPTIONS} --power 0.9 --difference 0.1",
    ),
]
