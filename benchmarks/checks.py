"""Times the checks and the whole analysis on one core, in units of one TMB fit of `ipss`.

With --calibration, measures instead how the checks behave under a true model, and under one without its Markov term.
"""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.peers import DATA, ONE_CORE, time_peer, timed

os.environ.update(ONE_CORE)

import pandas as pd

import trialwright as tw
from benchmarks.models import IPSS_TRUTH, ipss, ipss_trial

DYSTONIA = "--score twstrs --range 0 87 --subject site,id --time week --arm treat --control 3"
TRIALS = 200


def analyze_seconds(cache):
    """The command in a new process, with its report."""
    command = [sys.executable, "-m", "trialwright", "analyze", DATA / "dystonia.csv", *DYSTONIA.split()]
    start = time.perf_counter()
    options = ["--workers", "1", "--report", os.path.join(cache, "report.html")]
    subprocess.run(command + options, env=os.environ | {"TRIALWRIGHT_CACHE": cache}, capture_output=True, check=True)
    return time.perf_counter() - start


def speed():
    unit = time_peer("ipss")["seconds"]
    fit, large = tw.fit(ipss, DATA / "ipss_simulated.csv"), tw.fit(ipss, ipss_trial(4030, 1))
    largest = tw.evaluate(fit.model, ipss_trial(20_000, 1), "laplace")
    rows = {
        "VPC of ipss, 1,000 replicates": (timed(lambda: tw.vpc(fit, by="TRT"))[0], 0.25),
        "  ten times the patients": (timed(lambda: tw.vpc(large, by="TRT"), 1)[0], None),
        "its four transition checks": (timed(lambda: tw.vpc(fit, "transitions"))[0], None),
        "its quantile residuals and NPDE": (timed(lambda: tw.residuals(fit))[0], None),
        "  20,000 patients": (timed(lambda: tw.residuals(largest), 1)[0], 1),
        "item curves of 20,000 patients": (timed(lambda: tw.item_curves(largest), 2)[0], 1),
    }
    with tempfile.TemporaryDirectory() as cache:
        rows["analyze dystonia.csv, nothing compiled"] = analyze_seconds(cache), 1.5
        rows["  again"] = analyze_seconds(cache), None
    print(f"One TMB fit of ipss: {unit:.2f} s\n{'':40}{'seconds':>9}{'TMB fits':>10}{'at most':>9}")
    for name, (seconds, target) in rows.items():
        print(f"{name:40}{seconds:9.2f}{seconds / unit:10.3f}{target or '':>9}")


@tw.model
def independent(m, time, PARACETAMOL):
    """Daily pain scores with no Markov term."""
    placebo = tw.curves.exponential(time, m.individual("placebo", -0.3), m.parameter("half_life", 28, lower=0))
    latent = m.individual("base", 0.2) + placebo + m.parameter("paracetamol", 0.0) * PARACETAMOL
    return {"PAIN": tw.BoundedInteger(latent, m.individual("noise", 0.3, lower=0), low=0, high=10)}


def calibration():
    truth, checks, tests = ipss.fix(IPSS_TRUTH), [], []
    for seed in range(TRIALS):
        data = ipss_trial(403, seed)
        kinds = ["percentiles", "mean", "change", "shares", "transitions"]
        checks.append(tw.vpc(truth, kinds, data=data, by="TRT", seed=seed).overview)
        tests.append(tw.residuals(tw.fit(truth, data, method="laplace"), seed=seed).tests)
    print(f"{TRIALS} trials simulated from the ipss model, and checked against it")
    for rows, level in ((checks, "kind"), (tests, "residual")):
        table = pd.concat(rows)
        print(table.assign(rejected=table["p_value"] < 0.05).groupby(level).mean().round(3).to_string())
    totals = pd.concat(checks).sum()
    print(f"Inside their bands, of all statistics: {1 - totals['outside'] / totals['statistics']:.3f}")

    diary = tw.read(DATA / "pain_simulated.csv", time="DAY")
    markov = tw.pain.markov(covariates=["PARACETAMOL"]).update(tw.pain.PUBLISHED)
    for name, model in {"The true Markov model": markov, "Without a Markov term": tw.fit(independent, diary)}.items():
        print(name, tw.vpc(model, "transitions", data=diary).overview.round(3), sep="\n")


if __name__ == "__main__":
    calibration() if "--calibration" in sys.argv else speed()
