"""How large should a trial of 55 Gy against 70 Gy be: by convention, by value of information, and by stratum?

python examples/hpv_trial_size.py [--quick] [--output FOLDER]
"""

import argparse
from math import ceil, sqrt
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd

from trialwright.decision import Between, BinaryStudy, Population, enbs, hpv

# From the paper: tumour control at 70 Gy, the SE of that estimate, and the threshold that follows from it.
CONTROL, CONTROL_SE, MARGIN = 0.824, 0.025, 0.07

# Assumed for illustration: the paper has no costs and no population.
WTP = 100_000  # for a QALY
PER_YEAR, YEARS, DISCOUNT = 12_000, 20, 0.03  # patients who face the choice
FIXED_COST, COST_PER_PATIENT = 2_000_000, 10_000
RECRUITMENT, FOLLOW_UP = 300, 3  # patients a year; years
HIGH_DOSE = 65  # Gy to the superior pharyngeal constrictor, at the standard prescription
STRATA = {"everyone": Between(), "high dose": Between(low=HIGH_DOSE), "low dose": Between(high=HIGH_DOSE)}


def conventional_sizes():
    """Patients in both arms, by the normal approximation for two proportions that are in truth equal."""
    variance, score = CONTROL * (1 - CONTROL), NormalDist().inv_cdf
    sizes = {"7 points just significant (the paper's threshold)": 2 * ceil(variance / CONTROL_SE**2)}
    for power in (0.8, 0.9):
        per_arm = 2 * variance * ((score(0.975) + score(power)) / MARGIN) ** 2
        sizes[f"non-inferiority within 7 points, {power:.0%} power"] = 2 * ceil(per_arm)
    return sizes


def assurance(results, n):
    """The chance that the conventional trial shows non-inferiority, and that if it does, 55 Gy is in fact worse."""
    worlds = results.nodes(["control_70", "control_55"])
    observed = BinaryStudy("control_70", "control_55")(worlds, n, np.random.default_rng(1)).to_numpy().T
    upper = observed[0] - observed[1] + 1.96 * np.sqrt((observed * (1 - observed)).sum(axis=0)) / sqrt(n / 2)
    shown = upper < MARGIN
    return shown.mean(), (results.effect[55] - results.effect[70])[shown].mean()


def designs(results):
    """A trial that counts tumour control alone, and one that also counts dysphagia."""
    arms = [[f"control_{dose}", results.average("dysphagia", dose, patients=16)] for dose in (70, 55)]
    return {"control only": BinaryStudy("control_70", "control_55"), "control and dysphagia": BinaryStudy(*arms)}


def size_trial(results, sizes, share=1.0, strata=None):
    """The net benefit of a trial among a `share` of all patients."""
    # Half of those in the trial get the dose that is worse on present knowledge, and that is a cost too.
    forgone = np.ptp(results.net_benefit.mean()) / 2
    return enbs(
        results.evsi(designs(results), sizes, strata=strata),
        population=Population(PER_YEAR * share, YEARS, DISCOUNT),
        fixed_cost=FIXED_COST,
        cost_per_patient=COST_PER_PATIENT + forgone,
        recruitment=RECRUITMENT * share,
        follow_up=FOLLOW_UP,
    )


def summary(results, trial, share, conventional):
    curve = trial.curve[trial.curve["design"] == "control only"]
    return {
        "share": share,
        "QALYs gained by 55 Gy": (results.effect[55] - results.effect[70]).mean(),
        "best n": trial.best_n,
        "within 5%": "{}-{}".format(*trial.near_best) if trial.best_n else "-",
        "endpoints": trial.best_design or "no trial",
        "ENBS (millions)": trial.value / 1e6,
        "SE": trial.se / 1e6,
        f"ENBS at n={conventional}": np.interp(conventional, curve["n"], curve["enbs"]) / 1e6,
    }


def main(words=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="2,000 draws instead of 50,000, and fewer sizes")
    parser.add_argument("--output", type=Path, default=Path("hpv_output"), help="the folder for the figure and table")
    options = parser.parse_args(words)
    options.output.mkdir(parents=True, exist_ok=True)
    draws = 2_000 if options.quick else 50_000
    sizes = [50, 400, 3200] if options.quick else [50, 100, 200, 400, 800, 1600, 3200]

    print("The conventional way (one-sided 2.5%)")
    for name, n in conventional_sizes().items():
        print(f"  {name}: n = {n}")
    conventional = list(conventional_sizes().values())[1]

    print(
        f"\nBy value of information. Assumed: {WTP:,} a QALY; {PER_YEAR:,} patients a year for {YEARS} years, "
        f"discounted at {DISCOUNT:.0%};\na trial costs {FIXED_COST:,} and {COST_PER_PATIENT:,} a patient, recruits "
        f"{RECRUITMENT} a year and reports {FOLLOW_UP} years later.\nThe strata split at {HIGH_DOSE} Gy to the "
        "swallowing muscles. Burden 1 is the model as it stands; 2 and 3 multiply the losses from toxicity."
    )
    rows, trials = {}, {}
    for burden in (1, 3) if options.quick else (1, 2, 3):
        diagram = hpv.model([70, 55], burden=burden)
        everyone = diagram.simulate(draws, seed=1, wtp=WTP)
        chance, gain = assurance(everyone, conventional)
        print(
            f"  Burden {burden}: at n = {conventional}, non-inferiority is shown with probability {chance:.2f}, "
            f"and 55 Gy then gains {gain:+.2f} QALYs on average."
        )
        doses = everyone.inputs["spcm_dose"]
        for name, members in STRATA.items():
            results = (
                everyone if name == "everyone" else diagram.given(spcm_dose=members).simulate(draws, seed=1, wtp=WTP)
            )
            trials[burden, name] = size_trial(results, sizes, members(doses).mean())
            rows[burden, name] = summary(results, trials[burden, name], members(doses).mean(), conventional)
        stratified = size_trial(everyone, sizes, strata=doses >= HIGH_DOSE)
        rows[burden, "everyone, dose by stratum"] = summary(everyone, stratified, 1.0, conventional)

    found = pd.DataFrame.from_dict(rows, "index").rename_axis(["burden", "enrolled"])
    found.to_csv(options.output / "hpv_trial_size.csv")
    print(f"\n{found.to_string(float_format='{:.2f}'.format)}")
    print(f"\nBurden 3, everyone enrolled. {trials[3, 'everyone']}")
    figure = trials[3, "everyone"].plot()
    figure.axes[0].axvline(conventional, color="0.4", linestyle=":", label="conventional size")
    figure.axes[0].legend(frameon=False, loc="center left", fontsize=9)
    figure.axes[0].set_title("If toxicity costs three times the assumed utility", fontsize="medium")
    figure.savefig(options.output / "hpv_trial_size.png", dpi=90)
    print(f"\nThe figure and table are in {options.output}")


if __name__ == "__main__":
    main()
