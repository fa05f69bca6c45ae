"""From a pilot in cervical dystonia to a recommended trial. The data are simulated, and every value is assumed."""

import argparse
from pathlib import Path

import numpy as np

import trialwright as tw
from trialwright.decision import Diagram, Gamma, Normal, Population

ARMS = {"placebo": tw.Arm(TRT=0), "toxin": tw.Arm(TRT=1)}
DESIGNS = {
    "five visits to week 16": tw.Design(ARMS, [0, 2, 4, 8, 12, 16], dropout=0.1, time="week"),
    "one visit at week 4": tw.Design(ARMS, [0, 4], dropout=0.03, time="week"),
}


@tw.model
def dystonia(m, time, TRT):
    """TWSTRS, 0 to 87: an injection's effect sets in, peaks after some weeks, and wears off."""
    base = m.individual("base", 0.07, sd=0.3)
    response = m.individual("response", -0.14, sd=0.19)
    drug = m.parameter("drug", -0.2)
    peak = m.parameter("peak", 3.5, lower=0)
    latent = base + (response + drug * TRT) * (time / peak) * np.exp(1 - time / peak)
    return {"twstrs": tw.BoundedInteger(latent, m.parameter("noise", 0.18, lower=0), low=0, high=87)}


def decision_model():
    """Whether to offer the toxin, in three 16-week cycles a year for five years."""
    diagram = Diagram()
    diagram.decision("offer", ["usual care", "toxin"])
    diagram.uncertain("effect", Normal(-4, 2))  # points over a cycle; the score model's draws take its place
    diagram.uncertain("utility_per_point", Gamma(0.008, sd=0.002))
    diagram.cost("price", {"usual care": 0, "toxin": 15 * 450}, given="offer")  # close to what it is worth
    diagram.value(
        "qalys", lambda offer, effect, utility_per_point: -5 * effect * utility_per_point * (offer == "toxin")
    )
    return diagram


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="200 draws and two sizes, not 10,000 and six")
    parser.add_argument("--output", type=Path, default=Path("design_value_output"), help="the folder for the results")
    options = parser.parse_args(words)
    options.output.mkdir(parents=True, exist_ok=True)
    print(__doc__)

    pilot = tw.simulate(dystonia, DESIGNS["five visits to week 16"], n=40, seed=1)
    fit = tw.fit(dystonia, pilot)
    effect = tw.treatment_effect(fit, times=[1, 3, 5, 7, 9, 11, 13, 15])
    print(
        f"\n{fit}\n\nThe effect in points, averaged over a cycle:\n{effect.average.round(2).to_string(index=False)}\n"
    )

    long, short = DESIGNS
    value = tw.trial_value(
        fit,
        DESIGNS,
        tw.ANCOVA("twstrs", at="average"),
        decision_model(),
        n=[25, 200] if options.quick else [25, 50, 100, 200, 400, 800],
        outcomes=effect,
        wtp=30_000,
        population=Population(per_year=3000, years=10, discount=0.035),
        fixed_cost=500_000,
        cost_per_patient={long: 6000, short: 3500},
        recruitment=400,
        follow_up={long: 0.8, short: 0.6},
        draws=200 if options.quick else 10_000,
        seed=1,
    )
    print(value)
    value.table.to_csv(options.output / "design_value.csv", index=False)
    effect.plot().savefig(options.output / "design_value_pilot.png", dpi=80)
    value.plot().savefig(options.output / "design_value_sizes.png", dpi=80)
    print(f"\nThe table and figures are in {options.output}")
    return value


if __name__ == "__main__":
    main()
