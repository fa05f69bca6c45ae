"""Decision models beside heormodel (pip install heormodel) and R's mgcv, on one core, by CPU time.

python -m benchmarks.decision
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

if __name__ == "__main__":
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np
import pandas as pd

from trialwright.decision import Beta, Cohort, Diagram, Gamma, LogNormal, evppi, rate_to_probability

DRAWS = 10_000
STRATEGIES = ["standard", "A", "B", "AB"]
# The Sick-Sicker model's published values (DARTH workgroup). The spreads around them below are assumed.
RATES = {"r_death": 0.002, "r_sick": 0.15, "r_recover": 0.5, "r_worsen": 0.105}
RATIOS = {"hr_sick": 3, "hr_sicker": 10, "hr_b": 0.6}
COSTS = {"c_healthy": 2000, "c_sick": 4000, "c_sicker": 15000, "c_a": 12000, "c_b": 13000}
UTILITIES = {"u_sick": 0.75, "u_sicker": 0.5, "u_a": 0.95}


def sick_sicker(weights="half-cycle"):
    diagram = Diagram()
    diagram.decision("strategy", STRATEGIES)
    for name, mean in (RATES | COSTS).items():
        diagram.uncertain(name, Gamma(mean, sd=0.15 * mean))
    for name, median in RATIOS.items():
        diagram.uncertain(name, LogNormal(median=median, sd=0.05 * median))
    for name, mean in UTILITIES.items():
        diagram.uncertain(name, Beta(mean, sd=0.02))
    names = [*RATES, *RATIOS, *COSTS, *UTILITIES]

    def course(strategy, *values):
        draw = dict(zip(names, values, strict=True))
        worsen, drugs, u_sick = treatment(draw, strategy)
        return Cohort(
            states=["H", "S1", "S2", "dead"],
            start="H",
            transitions={
                "H": {"S1": rate_to_probability(draw["r_sick"])},
                "S1": {"H": rate_to_probability(draw["r_recover"]), "S2": rate_to_probability(worsen)},
            },
            mortality=draw["r_death"],
            hazard_ratios={"S1": draw["hr_sick"], "S2": draw["hr_sicker"]},
            utilities={"H": 1, "S1": u_sick, "S2": draw["u_sicker"]},
            costs={"H": draw["c_healthy"], "S1": draw["c_sick"] + drugs, "S2": draw["c_sicker"] + drugs},
            cycles=75,
            discount=0.03,
            weights=weights,
        )

    diagram.value("QALYs", course, given=["strategy", *names])
    return diagram


def treatment(draw, strategy):
    """The rate of worsening, the yearly cost of drugs, and the utility of being sick."""
    a, b = "A" in strategy, "B" in strategy
    return (
        draw["r_worsen"] * (draw["hr_b"] if b else 1),
        a * draw["c_a"] + b * draw["c_b"],
        draw["u_a" if a else "u_sick"],
    )


def heormodel_sick_sicker():
    from heormodel.models.markov import CohortSpec, MarkovModel

    def matrices(row, strategy):
        draw = dict(zip(row.index, row.to_numpy(), strict=True))
        worsen, drugs, u_sick = treatment(draw, strategy)
        sick, recover, sicker = -np.expm1([-draw["r_sick"], -draw["r_recover"], -worsen])
        alive = np.exp(-draw["r_death"] * np.array([1, draw["hr_sick"], draw["hr_sicker"]]))
        moves = np.eye(4)
        moves[:3, :3] = alive[:, None] * [[1 - sick, sick, 0], [recover, 1 - recover - sicker, sicker], [0, 0, 1]]
        moves[:3, 3] = 1 - alive
        costs = np.array([draw["c_healthy"], draw["c_sick"] + drugs, draw["c_sicker"] + drugs, 0])
        return CohortSpec(moves, costs, np.array([1, u_sick, draw["u_sicker"], 0]))

    return MarkovModel(
        states=["H", "S1", "S2", "dead"],
        interventions=STRATEGIES,
        transitions_and_rewards=matrices,
        n_cycles=75,
        cycle_correction="half_cycle",
    )


def timed(work, repeats):
    """The result, and the least CPU time of several runs."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def markov_row():
    """Our time includes building the model and drawing the inputs; the peer is handed the same draws."""
    ours, our_time = timed(lambda: sick_sicker().simulate(DRAWS, seed=1), 5)
    model, draws = heormodel_sick_sicker(), ours.inputs.rename_axis("iteration")
    theirs, their_time = timed(lambda: model.evaluate(draws), 1)
    pairs = (ours.effect, theirs.effects_wide()), (ours.cost, theirs.costs_wide())
    gap = max(np.abs(own.to_numpy() / other[STRATEGIES].to_numpy() - 1).max() for own, other in pairs)
    return "Sick-Sicker, 4 strategies", "heormodel", our_time, their_time, f"every draw agrees to {gap:.0e}"


def evppi_row(width, sets):
    """Net benefit is a sum of products of pairs, plus noise. Errors are from the true EVPPI, as shares of EVPI."""

    def problem(size, seed):
        random = np.random.default_rng(seed)
        inputs = pd.DataFrame(random.normal(0.5, 1, (size, width))).add_prefix("x")
        expected = (inputs.to_numpy()[:, ::2] * inputs.to_numpy()[:, 1::2]).sum(axis=1)
        return inputs, expected, expected + 2 * random.standard_normal(size)

    _, expected, gain = problem(5_000_000, 0)
    truth, scale = np.maximum(-expected, 0).mean(), np.maximum(-gain, 0).mean()
    runs = []
    for seed in range(1, sets + 1):
        inputs, _, gain = problem(DRAWS, seed)
        benefit = pd.DataFrame({"usual": 0.0, "new": gain})
        ours, our_time = timed(lambda benefit=benefit, inputs=inputs: evppi(benefit, inputs, list(inputs)), 3)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "draws.csv")
            inputs.assign(gain=gain).to_csv(path, index=False)
            command = ["Rscript", Path(__file__).with_suffix(".R"), path, "3" if width < 4 else "1"]
            theirs, their_time = map(float, subprocess.run(command, check=True, capture_output=True).stdout.split())
        runs.append((our_time, their_time, ours.value - truth, theirs - truth))
    times, errors = np.median(runs, axis=0)[:2], np.sqrt(np.mean(np.square(runs), axis=0))[2:] / scale
    return (
        f"EVPPI of {width} inputs",
        "mgcv",
        *times,
        f"RMS error {errors[0]:.1%} against {errors[1]:.1%} ({sets} sets)",
    )


def million():
    """Run in a process of its own, so that the peak of memory is this work's."""
    import resource

    def work():
        results = sick_sicker().simulate(1_000_000, seed=1, wtp=100_000)
        return results.evpi(), results.evppi(["c_b", "hr_b", "u_a", "c_a"])

    seconds = timed(work, 1)[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"A million draws of Sick-Sicker, with EVPI and a four-input EVPPI: {seconds:.1f} s, peak {peak:.0f} MB")


def main():
    subprocess.run([sys.executable, "-c", "from benchmarks.decision import million; million()"], check=True)
    rows = [markov_row(), evppi_row(2, 8), evppi_row(4, 5)]
    table = pd.DataFrame(rows, columns=[f"{DRAWS:,} draws", "peer", "ours (s)", "peer (s)", "accuracy"])
    table.insert(4, "ratio", table["peer (s)"] / table["ours (s)"])
    print(table.to_string(index=False, float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
