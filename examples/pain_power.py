"""The simulation study of Plan et al. (2010): three models of a 0-10 score, on trials from an ordinal one.

python examples/pain_power.py [--quick] [--output FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import trialwright as tw

DOSES = (0, 100, 200, 400)
DESIGN = tw.Design(arms={f"{dose} mg": tw.Arm(dose=dose) for dose in DOSES}, times=range(-6, 8))
# Assumed, since the paper prints no values: most scores are central, with a median of 6.
TRUTH = {f"cut_{k}": cut for k, cut in enumerate([-8.0, -6.5, -5.2, -3.9, -2.4, -0.8, 0.9, 2.7, 4.7, 6.6], start=1)}
TRUTH |= {"sd_level": 2.5, "drug": -0.2}


def response(m, time, dose):
    """Linear in each 100 mg, with its twin: a step for everyone when treatment begins."""
    return tw.curves.step(time, m.parameter("shift", 0.0) + m.parameter("drug", 0.0) * dose / 100)


@tw.model
def ordinal(m, time, dose):
    latent = m.random("level", sd=2) + response(m, time, dose)
    return {"PAIN": tw.Ordinal(latent, m.cutpoints("cut", 10))}


@tw.model
def generalized_poisson(m, time, dose):
    mean = 10 * tw.expit(m.individual("level", 0.4, sd=0.7) + response(m, time, dose))
    return {"PAIN": tw.GeneralizedPoisson(mean, tightness=m.parameter("tightness", 1.0), low=0, high=10)}


@tw.model
def logit_normal(m, time, dose):
    latent = m.individual("level", 0.4, sd=0.7) + response(m, time, dose)
    return {"PAIN": tw.LogitNormal(latent, m.parameter("noise", 0.5, lower=0), low=0, high=10)}


MODELS = {"ordinal": ordinal, "generalised Poisson": generalized_poisson, "logit-normal": logit_normal}


def shares(trial):
    scores = trial.observed("PAIN").astype(int)
    return np.bincount(scores, minlength=11) / len(scores)


def resimulated_shares(replicates):
    """Each score's share in trials without a drug effect, and in a new trial from each model's fit to each."""
    random, rows = np.random.default_rng(1), {}
    for replicate in range(replicates):
        trial = tw.simulate(ordinal.update(TRUTH, drug=0), DESIGN, n=231, seed=random)
        rows["simulated", replicate] = shares(trial)
        for name, model in MODELS.items():
            fit = tw.fit(model.fix(shift=0, drug=0), trial)
            if fit.converged:
                rows[name, replicate] = shares(tw.simulate(fit.model, trial, seed=random))
    return pd.DataFrame.from_dict(rows, orient="index").set_axis(pd.MultiIndex.from_tuples(rows))


def shares_figure(table):
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    panel = figure.subplots()
    for k, (name, rows) in enumerate(table.groupby(level=0, sort=False)):
        lower, median, upper = np.percentile(100 * rows, [2.5, 50, 97.5], axis=0)
        errors, color = [median - lower, upper - median], ("black", "#0072B2", "#D55E00", "#009E73")[k]
        panel.errorbar(np.arange(11) + 0.17 * (k - 1.5), median, errors, fmt="o", markersize=4, color=color, label=name)
    panel.set(xlabel="Pain score", ylabel="Percent (median and 95% of trials)", xticks=range(11))
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(frameon=False)
    return figure


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="3 trials instead of 100")
    parser.add_argument("--output", type=Path, default=Path("pain_output"), help="the folder for figures and tables")
    options = parser.parse_args(words)
    options.output.mkdir(parents=True, exist_ok=True)
    replicates = 3 if options.quick else 100

    print("Simulated data, from assumed values. Percent of scores, averaged over the trials:")
    table = resimulated_shares(replicates)
    by_model = table.groupby(level=0, sort=False)
    means = (100 * by_model.mean()).assign(trials=by_model.size())
    print(means.round(1).to_string())
    means.to_csv(options.output / "pain_shares.csv")
    shares_figure(table).savefig(options.output / "pain_shares.png", dpi=90)

    analyses = {name: tw.LikelihoodRatio(model, {"drug": 0}, errors=None) for name, model in MODELS.items()}
    sizes, workers = ([231], 1) if options.quick else ([24, 48, 96, 231], None)
    study = tw.power(
        ordinal.update(TRUTH), DESIGN, analyses, sizes, replicates, seed=1, null={"drug": 0}, workers=workers
    )
    print(f"\n{study}")
    study.table.to_csv(options.output / "pain_power.csv", index=False)
    study.plot().savefig(options.output / "pain_power.png", dpi=80)


if __name__ == "__main__":
    main()
