"""Table 1 and Figures 1-4 of the HPV dose de-escalation paper, with its figures beside ours.

python examples/hpv_paper.py [--quick] [--output FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from trialwright.decision import hpv, radiotherapy
from trialwright.decision.plots import plot_distributions

# From "Applying Probabilistic Decision Models to Clinical Trial Design", in QALYs per 10,000 patients.
COLUMNS = ["pooled EVPI", "utilities", "TCP", "NTCP xerostomia", "NTCP dysphagia", "organ doses"]
PAPER = {
    "current knowledge": [617, 112, 66, 0, 14, 0],
    "15% drop": [714, 239, 70, 0, 94, 0],
    "10% drop": [1175, 564, 172, 24, 437, 5],
    "7% drop": [1239, 653, 31, 37, 614, 22],
}
PAPER_MOST_QALYS_AT_55 = 16.7
DROPS = {"15% drop": 0.15, "10% drop": 0.10, "7% drop": 0.07}


def scenarios(diagram):
    return {"current knowledge": diagram} | {name: hpv.scenario(drop, diagram) for name, drop in DROPS.items()}


def table_1(results):
    """The paper's columns, and then the two values that its pooled EVPI mixes."""
    rows = {}
    for name, found in results.items():
        values = found.information().table
        totals = values["of"].str.startswith("all ")
        values = values.set_index(values["measure"].where(totals, values["of"]))[["value", "se"]] * 10_000
        rows[name, "paper"] = pd.Series(PAPER[name], COLUMNS)
        rows[name, "ours"], rows[name, "SE"] = values["value"], values["se"]
    frame = pd.DataFrame(rows).T[[*COLUMNS, "EVPI", "individualised care"]]
    return frame.rename(columns={"EVPI": "research"})


def by_utilities(settings, patients):
    """How the pooled EVPI moves with the utilities, which the paper does not print."""
    rows = {}
    for burden, sd in settings:
        models = scenarios(hpv.model(burden=burden, utility_sd=sd))
        rows[burden, sd] = {
            name: model.simulate(patients, seed=1).pooled_evpi().value for name, model in models.items()
        }
    return (pd.DataFrame(rows).T * 10_000).rename_axis(["burden", "utility SD"])


def by_true_drop(diagram):
    """The model with the drop as an input, which sets the curve through 82.4% at 70 Gy.

    A scenario would not serve for Figure 4: under the paper's ranges a drop below 4 points is all but impossible.
    """

    def curve(drop):
        return radiotherapy.tumor_control_through((70, 0.824), (55, 0.824 - drop))

    return diagram.fix(drop=0.07, d50=lambda drop: curve(drop)[0], gamma50=lambda drop: curve(drop)[1])


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="2,000 patients instead of 50,000")
    parser.add_argument("--output", type=Path, default=Path("hpv_output"), help="the folder for figures and tables")
    options = parser.parse_args(words)
    options.output.mkdir(parents=True, exist_ok=True)
    patients = 2_000 if options.quick else 50_000

    print("Assumptions (none was tuned to the paper's results)")
    for topic, assumption in hpv.ASSUMPTIONS.items():
        print(f"  {topic}: {assumption}")

    diagram = hpv.model()
    results = {name: model.simulate(patients, seed=1) for name, model in scenarios(diagram).items()}
    for name, found in results.items():
        print(f"\nQALYs by dose, {name}: {found}")

    values = table_1(results)
    values.to_csv(options.output / "hpv_table_1.csv")
    print("\nTable 1: value of information, in QALYs per 10,000 patients")
    print(values.to_string(float_format="{:.1f}".format, na_rep="-"))
    settings = [(1, 0.15)] if options.quick else [(1, 0.01), (1, 0.05), (1, 0.1), (1, 0.15), (2, 0.05), (3, 0.05)]
    print("\nPooled EVPI under other utilities (burden multiplies the mean losses from toxicity)")
    print(by_utilities(settings, patients).to_string(float_format="{:.0f}".format))

    seven = results["7% drop"]
    print(f"\nMost QALYs at 55 Gy with a 7% drop: {seven.effect[55].max():.1f} (paper: {PAPER_MOST_QALYS_AT_55})")
    print("\nWho gains by 55 Gy over 70 Gy, and those whose QALYs at 70 Gy lie outside the whole range at 55 Gy")
    print(seven.who_benefits(55, over=70, nodes=["xerostomia", "dysphagia"]))

    drops = [0.01, 0.07, 0.15] if options.quick else [0.0025, 0.005, *np.arange(1, 16) / 100]
    sweep = by_true_drop(diagram).sweep("drop", drops, patients, seed=1)
    print(f"\nFigure 4: {sweep}")

    figures = [
        diagram.plot(),
        plot_distributions({f"{dose} Gy": qalys for dose, qalys in seven.effect.items()}, "QALYs, given a 7% drop"),
        plot_distributions({name: found.effect[55] for name, found in results.items()}, "QALYs at 55 Gy"),
        sweep.plot(),
    ]
    figures[3].axes[0].set_xlabel("Drop in tumour control from 70 to 55 Gy")
    figures[3].axes[0].legend(title="Dose (Gy)", frameon=False, loc="center right")
    for number, figure in enumerate(figures, 1):
        figure.savefig(options.output / f"hpv_figure_{number}.png", dpi=90)
    print(f"\nFigures and Table 1 are in {options.output}")


if __name__ == "__main__":
    main()
