"""Power and type I error for the BPH paper's models (its Figures 1-3), and what the paper could not run.

Each study keeps a checkpoint in the output folder, so the same command resumes an interrupted run.
"""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import trialwright as tw
from examples.bph_models import ARMS, MODELS, TIMES, TRIAL, bounded, fitted_trial, options, patients, show

NULL = {"drug": 0}
SIZES = [100, 200, 400]
COLUMNS = [
    "power",
    "type_1_error",
    "type_1_error_lower",
    "type_1_error_upper",
    "calibrated_power",
    "failed",
    "failed_null",
]
# For each of the paper's figures: the scale, the fitted models that also serve as truths, and the analyses.
FIGURES = {
    1: ("IPSS", ["IPSS-B", "IPSS-C", "IPSS-D"], ["IPSS-A", "IPSS-B", "IPSS-C", "IPSS-D"]),
    2: ("QOL", ["QoL-A", "QoL-B", "QoL-C"], ["QoL-A", "QoL-B", "QoL-C"]),
    3: ("BII", ["BII-B", "BII-C"], ["BII-A", "BII-B", "BII-C"]),
}
PAPERS_EFFECTS = {"QoL-A": -0.5, "QoL-B": -0.1, "QoL-C": -0.1}
# The paper's item model gives all patients the same consistency.
ITEM_TRUTH = patients.update(sd_consistency=0), TRIAL


def likelihood_ratio(model, method="laplace"):
    return tw.LikelihoodRatio(model, NULL, method=method, errors=None)


def fitted_truth(fit, scale, drug=None):
    """A fit describes patients who have met the entry criteria, so its design has none."""
    return fit.model.update({} if drug is None else {"drug": drug}), tw.Design(ARMS, {scale: TIMES[scale]})


def studies(fits):
    """By name: the truths, each with its design; the analyses; the sizes; and the replicates."""
    tests, found = {name: likelihood_ratio(fit.model) for name, fit in fits.items()}, {}
    for number, (scale, truths, analyses) in FIGURES.items():
        own = {name: fitted_truth(fits[name], scale, PAPERS_EFFECTS.get(name)) for name in truths}
        found[f"figure_{number}"] = {"items": ITEM_TRUTH} | own, {name: tests[name] for name in analyses}, SIZES, 500

    items, c, d = {"items": ITEM_TRUTH}, MODELS["IPSS"]["IPSS-C"], MODELS["IPSS"]["IPSS-D"]
    twin = bounded("IPSS", varies=True, drift=False, twin=True)
    found["calibration"] = items, {"IPSS-D": tests["IPSS-D"]}, [100], 10_000
    found["continuous"] = items, {name: tests[name] for name in ("IPSS-A", "IPSS-A, additive", "IPSS-A-2")}, [200], 500
    exact = {
        "IPSS-C": tests["IPSS-C"],
        "IPSS-C, exact": likelihood_ratio(c, "auto"),
        "IPSS-D, exact": likelihood_ratio(d, "auto"),
    }
    found["exact"] = {"IPSS-C": fitted_truth(tw.fit(c, fits["IPSS-C"].data), "IPSS")}, exact, [400], 500
    remedies = {
        "IPSS-D": tests["IPSS-D"],
        "twin term": likelihood_ratio(twin),
        "randomisation test": tw.RandomizationTest(fits["IPSS-D"].model, NULL, permute=["TRT"], permutations=39),
        "model averaging": tw.ModelAveraging(fits["IPSS-D"].model, NULL, method="laplace", control="placebo"),
    }
    found["remedies"] = items, remedies, [200], 300
    return found


def run(name, truths, analyses, sizes, replicates, arguments):
    tables = {}
    for label, (truth, design) in truths.items():
        kept = None if arguments.quick else arguments.output / f"{name}_{label}.checkpoint"
        study = tw.power(
            truth, design, analyses, sizes, replicates, seed=1, null=NULL, workers=arguments.workers, checkpoint=kept
        )
        null = study.replicates.query("simulated == 'null'").groupby(["analysis", "n"])["estimate"].mean()
        tables[label] = study.table.set_index(["analysis", "n"])[COLUMNS].assign(estimate_under_null=null)
    return pd.concat(tables, names=["truth"])


def power_figure(table):
    truths = table.groupby("truth", sort=False)
    figure = Figure(figsize=(2.6 * len(truths), 4.6), layout="constrained")
    axes = figure.subplots(2, len(truths), sharex=True, sharey="row", squeeze=False)
    for (truth, rows), (above, below) in zip(truths, axes.T, strict=True):
        for k, (name, own) in enumerate(rows.reset_index().groupby("analysis", sort=False)):
            sizes, style = own["n"] + 5 * k, {"color": f"C{k}", "marker": "osD^"[k], "markersize": 4}
            above.plot(sizes, own["power"], label=name, **style)
            below.plot(sizes, own["type_1_error"], **style)
            below.vlines(sizes, own["type_1_error_lower"], own["type_1_error_upper"], color=style["color"])
        below.axhline(0.05, color="0.4", linestyle=":")
        above.set_title(f"Simulated from {truth}", fontsize=10)
        below.set_xlabel("patients")
    for panel, name, top in zip(axes[:, 0], ["power", "type I error"], [1.02, None], strict=True):
        panel.set(ylabel=name, ylim=(0, top))
        panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def main(words=None):
    parser = options(__doc__, "2 replicates of 60 patients")
    parser.add_argument("--workers", type=int, help="processes; by default one for each core")
    parser.add_argument("--replicates", type=int, help="in place of each study's own number")
    parser.add_argument("--only", nargs="+", metavar="STUDY", help="such as figure_1 or remedies")
    arguments = parser.parse_args(words)
    arguments.output.mkdir(parents=True, exist_ok=True)
    print("Simulated data, from illustrative values.")
    planned = studies(fitted_trial()[1])
    if unknown := set(arguments.only or ()) - set(planned):
        parser.error(f"there is no study {unknown.pop()}; choose from {', '.join(planned)}")
    for name in arguments.only or planned:
        truths, analyses, sizes, replicates = planned[name]
        size = sizes, arguments.replicates or replicates
        table = run(name, truths, analyses, *(([60], 2) if arguments.quick else size), arguments)
        show(arguments.output, name, table)
        if name.startswith("figure"):
            power_figure(table).savefig(arguments.output / f"bph_{name}.png", dpi=80)


if __name__ == "__main__":
    main()
