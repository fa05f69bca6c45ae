"""One-sided type I errors at 2.5%: `python -m benchmarks.design_levels [TRIALS [CASE ...]]`.

The trials are simulated. Patients have slopes of their own, and those with high scores leave sooner.
"""

import sys

import numpy as np

import trialwright as tw

SHAPES = {"linear": None, "emax": [10, 50], "exponential": 80}


@tw.model
def course(m, time, dose):
    mean = m.individual("base", 20, sd=4) + m.individual("slope", -0.1, sd=0.15) * time
    effect = m.parameter("drug", 0) * 1.25 * dose / (dose + 25) * time / 12
    return {"DV": tw.Normal(mean + effect, m.parameter("sd", 3, lower=0))}


@tw.model
def survival(m):
    return {"death": tw.Event(m.parameter("hazard", 0.03, lower=0) * np.exp(m.random("frailty", sd=0.5)))}


def design(*doses):
    dropout = tw.Dropout(0.15, score="DV", hazard_ratio=1.05, reference=20)
    return tw.Design({str(dose): tw.Arm(dose=dose) for dose in doses}, [0, 2, 4, 8, 12], dropout=dropout, accrual=8)


class Shared(tw.MMRM):
    """Fits each trial once for all the tests that are built on it."""

    def analyse(self, data):
        if vars(self).get("data") is not data:
            vars(self).update(data=data, finding=super().analyse(data))
        return self.finding


def cases():
    """The truth, design, analyses and n of each."""
    two, five, less = design(0, 100), design(0, 10, 25, 50, 100), {"alternative": "less"}
    mmrm, names = Shared("DV", **less), ["100", "50", "25", "10"]
    doses = {name: (mmrm, name) for name in names}
    onward = {"100": {"50": 0.5, "25": 0.5}, "50": {"100": 0.5, "10": 0.5}, "25": {"50": 1}, "10": {"100": 1}}
    several = {method: tw.MultipleTest(doses, method) for method in ("fixed-sequence", "holm", "hochberg")}
    several["graph"] = tw.MultipleTest(doses, weights={"100": 0.6, "50": 0.4}, transitions=onward)
    several["MCP-Mod on MMRM"] = tw.MCPMod(mmrm, shapes=SHAPES)
    jump = tw.Imputation("DV", strategy="jump-to-reference", **less)
    finding = tw.MCPMod(tw.MMRM("DV", **less), shapes=SHAPES)

    def looks(analysis, **options):
        return tw.GroupSequential(analysis, [0.4, 0.7, 1], **options)

    return {
        "sequential": (course, two, {"MMRM, three looks": looks(tw.MMRM("DV", **less))}, 200),
        "several": (course, five, several, 200),
        "one-score": (course, five.update(times=[12]), {"MCP-Mod": tw.MCPMod("DV", shapes=SHAPES)}, 100),
        "pocock": (course, two, {"MMRM, Pocock looks": looks(tw.MMRM("DV", **less), spending="pocock")}, 100),
        "events": (
            survival,
            two.update(times=[60], dropout=0.2),
            {"log-rank": looks(tw.LogRank("death", **less), events=100)},
            200,
        ),
        "sequential-doses": (course, five, {"MCP-Mod, three looks": looks(finding)}, 300),
        "imputation": (course, two, {"jump to reference, three looks": looks(jump)}, 200),
    }


def main(trials=20_000, *chosen):
    for case, (truth, plan, analyses, n) in cases().items():
        if case in (chosen or ("sequential", "several", "one-score")):
            study = tw.power(truth, plan, analyses, n, int(trials), seed=1)
            for row in study.table.itertuples():
                rate = f"{row.power:.2%} ({row.power_lower:.2%} to {row.power_upper:.2%})"
                print(f"{row.analysis:32} {rate} of {int(trials):,} trials of {n}; {row.failed} failed", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
