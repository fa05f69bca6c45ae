"""Fits the hard problems from many starts, and counts the fits that end below the highest maximum that any found.

Run as `python -m benchmarks.search`. `--without NAME` switches a strategy off, to show what it is for.
"""

import argparse
import time
from collections import Counter

import trialwright as tw
from benchmarks.dosing_models import CASES
from benchmarks.hard_problems import PROBLEMS, far_start, plausible_start, problem
from trialwright.estimation.search import strategies

STARTS = {"plausible": plausible_start, "far": far_start}


def outcome(fit, best):
    """Within a chi-square of 1 of the best, a fit is as good for any conclusion."""
    return "failed" if not fit.converged else "lower" if fit.loglik < best - 0.5 else "reached"


def run(name, seed, starts, method):
    """By (kind of start, its seed): the fit, and how it compares with the others and with one from the truth."""
    truth, data = problem(name, seed)
    models = {
        (kind, k): draw(truth, k) for kind, draw in STARTS.items() for k in range(seed * starts, (seed + 1) * starts)
    }
    fits = {key: tw.fit(model, data, method) for key, model in models.items()}
    best = max(fit.loglik for fit in [tw.fit(truth, data, method), *fits.values()] if fit.converged)
    return {key: (fit, outcome(fit, best)) for key, fit in fits.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS), help=f"also {', '.join(CASES)}")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--trials", type=int, default=3, help="of each problem")
    parser.add_argument("--starts", type=int, default=4, help="of each kind, for each trial")
    parser.add_argument("--without", help="a strategy")
    arguments = parser.parse_args()
    for chosen in strategies.STRATEGIES.values():
        chosen[:] = [strategy for strategy in chosen if strategy.__name__ != arguments.without]
    totals = Counter()
    print(
        f"{'problem':<20}{'reached':>8}{'lower':>6}{'failed':>7}{'evaluations':>12}{'seconds':>8}  strategies that won"
    )
    for name in arguments.problems:
        began, runs = time.process_time(), {}
        for seed in range(arguments.trials):
            runs |= run(name, seed, arguments.starts, arguments.method)
        counts = Counter(result for _, result in runs.values())
        totals.update((kind, result) for (kind, _), (_, result) in runs.items())
        attempts = [fit.search.attempts.query("accepted")["strategy"][1:] for fit, _ in runs.values()]
        won = Counter(strategy for own in attempts for strategy in set(own) - {"first start"})
        print(
            f"{name:<20}{counts['reached']:>8}{counts['lower']:>6}{counts['failed']:>7}"
            f"{sum(fit.search.evaluations for fit, _ in runs.values()) / len(runs):>12.0f}"
            f"{time.process_time() - began:>8.1f}  {', '.join(f'{own} {count}' for own, count in won.most_common())}"
        )
    for kind in STARTS:
        print(f"{kind} starts:", ", ".join(f"{totals[kind, own]} {own}" for own in ("reached", "lower", "failed")))


if __name__ == "__main__":
    main()
