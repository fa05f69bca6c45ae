"""The default analysis beside MMRM, on trials that NumPy drew: python -m benchmarks.default_analysis

Each trial goes through what `tw.analyze` does for the effect and its tests: reading, the visits, the choice between
scores and their ranks, the regressions and the permutations. The model that the checks use plays no part in those, and
is left out. With --whole, `tw.analyze` itself is run; with --standard, the effect is that of `tw.standard_fit`'s model.
"""

import argparse

import numpy as np
import pandas as pd

import trialwright as tw
from benchmarks.trial_scenarios import ARMS, SCENARIOS, counts, yes_no
from trialwright.studies.analyses.visit_scores import arms_of
from trialwright.workflows.analysis.effects import Comparison
from trialwright.workflows.analysis.testing import by_visits
from trialwright.workflows.schedule import Schedule


def analysed(scenario, frame, how):
    """The table of effects, the primary p-value and that of the test at any time."""
    data = tw.read(frame.drop(columns="week"), arm="arm")
    if how == "whole":
        analysis = tw.analyze(data, "y", **scenario.options, permutations=199, replicates=20)
        return analysis.effects["y"].table, analysis.p_value, analysis.test.p_value
    measure = {yes_no: "risk", counts: "rate"}.get(scenario.scores)
    comparison = Comparison(Schedule.of(data, "y", None), arms_of(data, None, None), measure=measure)
    if how == "standard":
        effects = comparison.by_model(tw.standard_fit(data, "y", **scenario.options).fit)
    else:
        effects = comparison.by_regression()
    return effects.table, effects.p_value, by_visits([comparison], (), 199, 1).p_value


def cell(name, n, trials, seed, how="effect"):
    """Figures over all arms and visits: the worst bias, the range of coverage, and so on."""
    scenario, tables, p_values = SCENARIOS[name], [], []
    means = scenario.means
    for trial in range(trials):
        generator = np.random.default_rng([seed, list(SCENARIOS).index(name), n, trial])
        table, *tests = analysed(scenario, scenario.trial(generator, n), how)
        arms, visits = table["arm"].map(list(ARMS).index), table.groupby("arm").cumcount()
        tables.append(table.assign(number=visits, active=means[arms, visits], control=means[0, visits]))
        p_values.append(tests)
    rows = pd.concat(tables)
    truth = rows["active"] - rows["control"]
    covers = rows["lower"].le(truth) & rows["upper"].ge(truth)
    if scenario.scores is counts and "ratio" in rows:  # the interval that the report leads with
        ratio = rows["active"] / rows["control"]
        covers = rows["ratio_lower"].le(ratio) & rows["ratio_upper"].ge(ratio)
    rows = rows.assign(
        error=rows["estimate"] - truth,
        covers=covers,
        mmrm_covers=rows["mmrm_lower"].le(truth) & rows["mmrm_upper"].ge(truth),
        width=rows["upper"] - rows["lower"],
        mmrm_width=rows["mmrm_upper"] - rows["mmrm_lower"],
    )
    each, both = rows.groupby(["arm", "number"]), rows.dropna(subset=["estimate", "mmrm_estimate"]).query("number == 4")
    last, (primary, any_time) = both.groupby("arm"), (np.array(p_values, dtype=float) <= 0.05).mean(axis=0)
    return {
        "scenario": name,
        "n": n,
        "bias/se": (each["error"].mean() / each["estimate"].std()).abs().max(),
        "least cover": 100 * each["covers"].mean().min(),
        "most cover": 100 * each["covers"].mean().max(),
        "MMRM's cover": 100 * both["mmrm_covers"].mean(),
        "primary": 100 * primary if np.abs(means[1:, -1] - means[0, -1]).max() < 0.005 * means[0, -1] else np.nan,
        "any time": 100 * any_time if np.abs(means[1:] - means[0]).max() < 0.005 * means[0, -1] else np.nan,
        "width": (last["width"].mean() / last["mmrm_width"].mean()).max(),
        "variance": (last["estimate"].var() / last["mmrm_estimate"].var()).max(),
        "none": int(rows["estimate"].isna().sum()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--n", type=int, nargs="+", default=[60, 300])
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--whole", dest="how", action="store_const", const="whole", default="effect")
    parser.add_argument("--standard", dest="how", action="store_const", const="standard")
    arguments, first = parser.parse_args(), True
    for name in arguments.scenarios:
        for n in arguments.n:
            row = pd.DataFrame([cell(name, n, arguments.trials, arguments.seed, arguments.how)])
            print(
                row.to_string(index=False, header=first, float_format="{:.3f}".format, col_space=14, na_rep="-"),
                flush=True,
            )
            first = False


if __name__ == "__main__":
    main()
