"""Decision models and the value of information."""

import numpy as np
import pandas as pd

from benchmarks.feature_cases import events
from benchmarks.feature_cases.feature import Feature, Input, sizes
from trialwright.decision import Beta, Diagram, Estimates, Gamma, PartitionedSurvival


def appraisal(fit):
    """Twenty years of monthly cycles, on the two curves of `events.cancer`."""
    diagram = Diagram()
    diagram.decision("drug", ["usual", "new"])
    diagram.uncertain("fitted", Estimates(fit, time_unit="months"))
    diagram.uncertain("u_stable", Beta(events=80, trials=100))
    diagram.uncertain("u_progressed", Beta(events=30, trials=60))
    diagram.uncertain("care", Gamma(8000, sd=1500))

    @diagram.value
    def life(drug, fitted, u_stable, u_progressed, care):
        pfs, os = (fitted.survival(event, TRT=drug == "new") for event in ("pfs", "os"))
        return PartitionedSurvival(
            curves={"stable": pfs, "progressed": os},
            utilities={"stable": u_stable, "progressed": u_progressed},
            costs={"stable": 2000 + 12_000 * (drug == "new"), "progressed": care},
            cycles=240,
            cycle_length=1 / 12,
            discount=0.03,
        )

    return diagram


def _draws(count):
    a, b = np.random.default_rng(7).normal([1, 0], [1, 2], (count, 2)).T
    return pd.DataFrame({"usual": 0, "new": a - b, "a": a, "b": b})


DRAWS = sizes("draws", _draws, 1000, 100_000)

READ = "import pandas; d = pandas.read_csv(file)"
COHORT = f"{READ}; from benchmarks.decision import sick_sicker"
CURVES = f"{events.FITTED}; from benchmarks.feature_cases.decisions import appraisal"
SIMULATED = "results = sick_sicker().simulate(len(d), seed=1, wtp=100_000)"
APPRAISED = "results = appraisal(fit).simulate(5000, seed=1, wtp=50_000)"

FEATURES = [
    Feature("decision, cohort", DRAWS, COHORT, SIMULATED),
    Feature("decision, tornado", DRAWS, f"{COHORT}; {SIMULATED}", "results.tornado('B', 'standard')"),
    Feature("decision, workbook", DRAWS, f"{COHORT}; {SIMULATED}", "results.to_excel(f'{file}.xlsx')"),
    Feature("decision, fitted curves", events.SURVIVAL[:1], CURVES, APPRAISED),
    Feature(
        "decision, tornado of curves", events.SURVIVAL[:1], f"{CURVES}; {APPRAISED}", "results.tornado('new', 'usual')"
    ),
    Feature(
        "decision, base case of curves",
        events.SURVIVAL[:1],
        f"{CURVES}; {APPRAISED}",
        "results.base_case().one_way('new', 'usual')",
    ),
    Feature(
        "voi",
        DRAWS,
        READ,
        "tw.decision.evppi(d[['usual', 'new']], d[['a', 'b']], of=['a'])",
        "voi {} --strategies usual,new --inputs a",
    ),
    Feature(
        "voi, EVSI of five sizes",
        DRAWS,
        f"{READ}; study = tw.decision.NormalStudy('a', 'b', sd=5)",
        "tw.decision.evsi(d[['usual', 'new']], d[['a', 'b']], study, [20, 50, 100, 200, 400], seed=1)",
    ),
    Feature(
        "voi, a design, 400 trials",
        (Input("the example", large=True),),
        "from examples import design_value",
        "design_value.main(['--quick', '--output', f'{file}.out'])",
    ),
]
