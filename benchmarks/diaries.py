"""Daily diaries beside TMB and nlme, on one core: python -m benchmarks.diaries [pain] [ar1] [days]

TMB's `pain` takes minutes.
"""

import os
import sys
from functools import partial

from benchmarks.peers import DATA, ONE_CORE, time_peer, timed

os.environ.update(ONE_CORE)


import trialwright as tw

# The start of the TMB program.
PAIN = tw.pain.markov(covariates=["PARACETAMOL"]).update(
    beta_PARACETAMOL=0.3, sd_move_1=2**0.5, sd_move_2=0.5**0.5, corr_stay_move_1=0.5**0.5, corr_move_1_move_2=0.5
)


@tw.model
def ar1(m, time, PARACETAMOL):
    """nlme's model: a random line on the logit scale, with AR(1) errors."""
    line = m.individual("base", 0.0, sd=1) + m.individual("slope", 0.0, sd=0.01) * time
    m.correlate("base", "slope")
    mean = line + m.parameter("rescue", 0.0) * PARACETAMOL
    serial = tw.AR1(m.parameter("half_life", 1, lower=0))
    return {"logit": tw.Normal(mean, m.parameter("noise", 1, lower=0), serial=serial)}


def with_logits(data):
    return data.with_columns(logit=tw.logit((data.observed("PAIN") + 0.5) / 11))


def beside_peer(case, model, methods):
    data, peer = with_logits(tw.read(DATA / "pain_simulated.csv", time="DAY")), time_peer(case)
    print(f"{case:<5} {peer['peer']:<22} {peer['seconds']:9.3f} s           loglik {peer['loglik']:.2f}")
    for method in methods:
        seconds, fit = timed(partial(tw.fit, model, data, method), 3)
        ratio = peer["seconds"] / seconds
        print(f"{case:<5} {'trialwright, ' + method:<22} {seconds:9.3f} s {ratio:7.0f}x  loglik {fit.loglik:.2f}")


def by_days():
    """Ten times the days for each patient. Each model's trials come from it, with a course ten times as slow."""
    arms = {"none": tw.Arm(PARACETAMOL=0), "rescue": tw.Arm(PARACETAMOL=1)}
    cases = {
        "pain": (PAIN, PAIN.update(tw.pain.PUBLISHED), {"half_life": 1, "stay_slope": -1}),
        "ar1": (ar1, ar1.update(base=0.4, slope=-0.003, noise=0.7, half_life=2), {"slope": -1, "sd_slope": -1}),
    }
    for name, (start, truth, powers_of_time) in cases.items():
        seconds = []
        for longer in (1, 10):
            own_start, own_truth = (
                model.update({key: model.values[key] * longer**power for key, power in powers_of_time.items()})
                for model in (start, truth)
            )
            trial = tw.simulate(own_truth, tw.Design(arms=arms, times=range(126 * longer)), n=231, seed=1)
            seconds.append(timed(partial(tw.fit, own_start, trial, "laplace"), 1)[0])
        print(f"{name:<5} 126 days {seconds[0]:.3f} s, 1,260 days {seconds[1]:.3f} s: {seconds[1] / seconds[0]:.1f}x")


CASES = {
    "pain": partial(beside_peer, "pain", PAIN, ["laplace", "auto"]),
    "ar1": partial(beside_peer, "ar1", ar1, ["auto"]),
    "days": by_days,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        CASES[name]()
