"""The level and bias of each analysis, on simulated trials of 403 patients. docs/power.md quotes these results.

python -m benchmarks.type_1_error [--replicates 1000] [--workers N] [level] [wrong] [standard] [figure]
"""

import argparse
from pathlib import Path

from scipy.special import ndtr

import trialwright as tw
from benchmarks.models import IPSS_DAYS, IPSS_TRUTH, ipss

DESIGN = tw.Design({"placebo": tw.Arm(weight=1, TRT=0), "active": tw.Arm(weight=3, TRT=1)}, IPSS_DAYS)
TRUTH, NULL = ipss.update(IPSS_TRUTH), {"drug": 0}
NO_DRIFT = ipss.fix(sd_drift=0)


def show(study):
    keys = [name for name in ("truth", "analysis") if name in study.table]
    estimates = study.replicates.groupby(keys, sort=False)["estimate"].agg(["mean", "sem"]).reset_index()
    table = study.table.merge(estimates)[[*keys, "power", "power_lower", "power_upper", "failed", "mean", "sem"]]
    print(table.rename(columns=lambda name: name.replace("power", "rejected")).round(4).to_string(index=False), "\n")


def level(**options):
    """The true model, without a drug effect."""
    analyses = {
        "default": tw.LikelihoodRatio(ipss, NULL),
        "Laplace": tw.LikelihoodRatio(ipss, NULL, method="laplace"),
        "MMRM": tw.MMRM("DV"),
    }
    study = tw.power(TRUTH.update(NULL), DESIGN, analyses, 403, **options)
    show(study)
    print(study.parameters.drop(columns=["n", "simulated"]).round(3).to_string(index=False), "\n")


def wrong(**options):
    """The same trials, analysed without the drift term."""
    analyses = {
        "default": tw.LikelihoodRatio(NO_DRIFT, NULL, errors=None),
        "Laplace": tw.LikelihoodRatio(NO_DRIFT, NULL, method="laplace", errors=None),
        "randomisation": tw.RandomizationTest(NO_DRIFT, NULL, permutations=99),
        "model averaging": tw.ModelAveraging(NO_DRIFT, NULL, method="laplace"),
    }
    show(tw.power(TRUTH.update(NULL), DESIGN, analyses, 403, **options))


def standard_model(trial):
    """The standard model with a smooth effect, and its choice of a time course."""
    fit = tw.standard_fit(trial, "DV", 0, 35, family="bounded-integer", effect="average", method="laplace").fit
    estimate, se = fit.values["drug"], fit.standard_errors["drug"]
    return {"p_value": 2 * ndtr(-abs(estimate) / se), "estimate": estimate, "se": se}


def standard(**options):
    """The estimates at true effects of -0.12, 0 and 0.12, none by the true model."""
    analyses = {
        "standard model": standard_model,
        "no drift": tw.LikelihoodRatio(NO_DRIFT, NULL, method="laplace", errors=None),
        "model averaging": tw.ModelAveraging(NO_DRIFT, NULL, method="laplace"),
    }
    truths = {f"{drug:g}": TRUTH.update(drug=drug) for drug in (-0.12, 0, 0.12)}
    show(tw.power(truths, DESIGN, analyses, 403, **options | {"replicates": options["replicates"] * 3 // 10}))


def figure(**options):
    analyses = {
        "bounded integer": tw.LikelihoodRatio(ipss, NULL, errors=None),
        "without drift": tw.LikelihoodRatio(NO_DRIFT, NULL, method="laplace", errors=None),
        "MMRM": tw.MMRM("DV"),
    }
    options |= {"replicates": options["replicates"] // 2}
    study = tw.power(TRUTH, DESIGN, analyses, [60, 120, 240, 400], null=NULL, **options)
    print(study, study.sample_size(), sep="\n\n")
    study.plot().savefig(Path(__file__).parents[1] / "docs" / "figures" / "power_curves.png", dpi=80)


if __name__ == "__main__":
    experiments = {run.__name__: run for run in (level, wrong, standard, figure)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(experiments))
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    for name in arguments.names:
        print(experiments[name].__doc__ or name, flush=True)
        experiments[name](replicates=arguments.replicates, workers=arguments.workers, seed=1)
