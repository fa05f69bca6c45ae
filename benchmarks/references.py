"""Fits by other software, which the tests match and docs/validation.md sets beside ours.

Each has the peer's log-likelihood and, by parameter, its estimate or its (estimate, standard error). "Own quadrature"
is a separate 21- or 31-node adaptive Gauss-Hermite program, which agrees with clmm and mixor where they apply.
"""

from typing import NamedTuple

import numpy as np

import trialwright as tw
from benchmarks import models


class Reference(NamedTuple):
    model: object
    file: str
    method: str
    peer: str
    loglik: float
    estimates: dict


READING = {
    "dystonia.csv": {"subject": ["site", "id"], "time": "week"},
    "ipss_simulated.csv": {},
    "schizophrenia.csv": {"time": "Week"},
    "toenail.csv": {"time": "time", "recode": {"outcome": {"none or mild": 0, "moderate or severe": 1}}},
    "epilepsy.csv": {"subject": "subject", "time": "period"},
}


@tw.model
def dystonia(m, time, treat):
    base, response = m.individual("base", 0.0, sd=0.3), m.individual("response", -0.1, sd=0.3)
    drug, peak = m.parameter("drug", 0.0), m.parameter("peak", 4, lower=0)
    latent = base + (response + drug * (treat < 3)) * (time / peak) * np.exp(1 - time / peak)
    return {"twstrs": tw.BoundedInteger(latent, m.parameter("noise", 0.3, lower=0), low=0, high=87)}


@tw.model
def dystonia_linear(m, time, treat):
    b0, (b1, b2, b3) = m.individual("b0", 40, sd=5), (m.parameter(name, 0.0) for name in ("b1", "b2", "b3"))
    mean = b0 + b1 * (time > 0) + b2 * time + b3 * ((time > 0) & (treat < 3))
    return {"twstrs": tw.Normal(mean, m.parameter("residual", 5, lower=0), low=0, high=87)}


@tw.model
def toenail(m, time, treatment):
    b0, (b1, b2, b3) = m.individual("b0", 0.0, sd=1), (m.parameter(name, 0.0) for name in ("b1", "b2", "b3"))
    treated = treatment == "terbinafine"
    return {"outcome": tw.Bernoulli(tw.expit(b0 + b1 * treated + b2 * time + b3 * treated * time))}


_DYSTONIA = {
    "base": (0.0746, 0.0317),
    "response": (-0.1409, 0.0453),
    "drug": (-0.2200, 0.0546),
    "peak": (3.4943, 0.1843),
    "noise": (0.1776, 0.0060),
    "sd_base": (0.3000, 0.0229),
    "sd_response": (0.1861, 0.0266),
}
REFERENCES = {
    "bounded integer, exact": Reference(dystonia, "dystonia.csv", "auto", "own quadrature", -2193.4188, _DYSTONIA),
    "bounded integer, Laplace": Reference(dystonia, "dystonia.csv", "laplace", "own quadrature", -2193.4188, _DYSTONIA),
    "bounded integer, 5 effects, Laplace": Reference(
        models.ipss,
        "ipss_simulated.csv",
        "laplace",
        "TMB",
        -8923.596,
        {
            "base": 0.0950,
            "pmax": -0.2402,
            "half_life": 20.615,
            "drug": -0.1947,
            "noise": 0.2133,
            "sd_base": 0.3154,
            "sd_pmax": 0.3057,
            "sd_half_life": 0.0653,
            "sd_drift": 0.2467,
            "sd_noise": 0.3741,
        },
    ),
    "ordinal, exact": Reference(
        models.schizophrenia(False),
        "schizophrenia.csv",
        "auto",
        "clmm, 25 nodes",
        -1701.3796,
        {
            "b1": (-0.0585, 0.3137),
            "b2": (-0.7658, 0.1308),
            "b3": (-1.2061, 0.1527),
            "cut_1": -5.8592,
            "cut_2": -2.8264,
            "cut_3": -0.7085,
            "sd_intercept": 1.9426,
        },
    ),
    "ordinal with slope, Laplace": Reference(
        models.schizophrenia(True),
        "schizophrenia.csv",
        "laplace",
        "clmm",
        -1679.3080,
        {
            "b1": (0.0382, 0.3718),
            "b2": (-0.8593, 0.2076),
            "b3": (-1.6572, 0.2401),
            "cut_1": -7.1772,
            "cut_2": -3.3505,
            "cut_3": -0.8086,
            "sd_intercept": 2.4606,
            "sd_slope": 1.2700,
            "corr_intercept_slope": -0.3518,
        },
    ),
    "ordinal with slope, exact": Reference(
        models.schizophrenia(True),
        "schizophrenia.csv",
        "auto",
        "own quadrature",
        -1662.741,
        {
            "b1": (0.0567, 0.3908),
            "b2": (-0.8828, 0.2178),
            "b3": (-1.6945, 0.2521),
            "cut_1": -7.3205,
            "cut_2": -3.4191,
            "cut_3": -0.8131,
            "sd_intercept": 2.6457,
            "sd_slope": 1.4176,
            "corr_intercept_slope": -0.4025,
        },
    ),
    "binary, Laplace": Reference(
        toenail,
        "toenail.csv",
        "laplace",
        "glmmTMB",
        -627.8089,
        {
            "b0": -2.5233,
            "b1": -0.3070,
            "b2": -0.4001,
            "b3": -0.1373,
            "sd_b0": 4.5709,
        },
    ),
    "binary, exact": Reference(
        toenail,
        "toenail.csv",
        "auto",
        "lme4, 100 nodes",
        -625.3975,
        {
            "b0": (-1.6183, 0.4343),
            "b1": (-0.1608, 0.5839),
            "b2": (-0.3910, 0.0444),
            "b3": (-0.1368, 0.0680),
            "sd_b0": 4.0066,
        },
    ),
    "Poisson, Laplace": Reference(
        models.epilepsy(False),
        "epilepsy.csv",
        "laplace",
        "glmmTMB",
        -667.1904,
        {
            "b0": (1.8420, 0.1088),
            "b1": (1.0112, 0.1010),
            "b2": (-0.3354, 0.1514),
            "b3": (-0.1611, 0.0546),
            "sd_b0": 0.5237,
        },
    ),
    "negative binomial, Laplace": Reference(
        models.epilepsy(True),
        "epilepsy.csv",
        "laplace",
        "glmmTMB",
        -626.8664,
        {
            "b0": (1.8497, 0.1100),
            "b1": (1.0113, 0.1006),
            "b2": (-0.3358, 0.1510),
            "b3": (-0.1181, 0.0871),
            "sd_b0": 0.4883,
            "size": 7.4388,
        },
    ),
    "normal, exact": Reference(
        dystonia_linear,
        "dystonia.csv",
        "auto",
        "nlme",
        -2205.4908,
        {
            "b0": 45.6514,
            "b1": -8.3529,
            "b2": 0.6387,
            "b3": -3.0279,
            "sd_b0": 10.5387,
            "residual": 6.2322,
        },
    ),
}
