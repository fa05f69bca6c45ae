"""Times to events, alone and with a score."""

import numpy as np

import trialwright as tw
from benchmarks.feature_cases.feature import Feature, sizes


@tw.model
def cancer(m, time, TRT):
    def hazard(name, scale):
        shape, ratio = m.parameter(f"{name}_shape", 1.3, lower=0), m.parameter(f"{name}_ratio", 0.75, lower=0)
        return tw.curves.weibull_hazard(time, m.parameter(f"{name}_scale", scale, lower=0), shape) * ratio**TRT

    return {"pfs": tw.Event(hazard("pfs", 8), ends_follow_up=False), "os": tw.Event(hazard("os", 20))}


@tw.model
def joint(m, time, TRT):
    slope = m.individual("slope", 0.2, sd=0.3) + m.parameter("drug", -0.15) * TRT
    latent = m.individual("base", 10, sd=2) + slope * time
    hazard = m.parameter("rate", 0.02, lower=0) * np.exp(m.parameter("association", 0.2) * (latent - 10))
    return {"score": tw.Normal(latent, m.parameter("noise", 1.5, lower=0)), "death": tw.Event(hazard)}


ARMS = {"usual": tw.Arm(TRT=0), "new": tw.Arm(TRT=1)}
FOLLOWED, VISITED = tw.Design(ARMS, times=[24]), tw.Design(ARMS, times=[0, 2, 4, 8, 12, 18, 24])
SURVIVAL = sizes("followed", lambda n: tw.simulate(cancer, FOLLOWED, n, seed=7).frame, 120, 10_000)
JOINT = sizes("scored and followed", lambda n: tw.simulate(joint, VISITED, n, seed=7).frame, 60, 5000)

READ = "from benchmarks.feature_cases import events; data = tw.read(file, arm='arm')"
FITTED, JOINT_FITTED = (f"{READ}; fit = tw.fit(events.{name}, data)" for name in ("cancer", "joint"))
MODEL = "{} --model benchmarks/feature_cases/events.py:"

FEATURES = [
    Feature("events, fit", SURVIVAL, READ, "str(tw.fit(events.cancer, data))", f"fit {MODEL}cancer"),
    Feature("events, joint fit", JOINT, READ, "str(tw.fit(events.joint, data))", f"fit {MODEL}joint"),
    Feature("events, Cox and log-rank", SURVIVAL, READ, "str(tw.Cox('os')(data)), str(tw.LogRank('os')(data))"),
    Feature("events, vpc", SURVIVAL, FITTED, "tw.vpc(fit)"),
    Feature("events, joint vpc", JOINT, JOINT_FITTED, "tw.vpc(fit)"),
    Feature("events, residuals", JOINT, JOINT_FITTED, "tw.event_residuals(fit)"),
    Feature("events, effect", JOINT, JOINT_FITTED, "tw.survival_effect(fit, control='usual')"),
    Feature(
        "events, power, 200 trials",
        SURVIVAL[:1],
        FITTED,
        "tw.power(fit, events.FOLLOWED, {'cox': tw.Cox('os')}, n=400, replicates=200, seed=1, workers=1)",
    ),
]
