"""The models of peer_programs/time_nlmixr2.R, from the same starting values, for benchmarks and tests."""

import numpy as np

import trialwright as tw


def log_normal(m, sd=0.1**0.5, **starts):
    return [m.individual(name, value, sd=sd, lower=0) for name, value in starts.items()]


def warfarin(m):
    (ka,) = log_normal(m, 0.5**0.5, ka=1)
    cl, v, ec50, kout, e0 = log_normal(m, cl=0.1, v=8, ec50=1, kout=0.05, e0=100)
    prop, add, noise = (m.parameter(name, value, lower=0) for name, value in {"prop": 0.2, "add": 0.5, "pd": 5}.items())
    cp = tw.pk(m, cl, v, ka)
    response = tw.curves.turnover(m, e0, kout, inhibits_production=cp / (ec50 + cp))
    return {"cp": tw.Normal(cp, np.sqrt((prop * cp) ** 2 + add**2)), "pca": tw.Normal(response, noise)}


turnover = tw.model(warfarin)


@tw.model
def saturable(m):
    ka, vm, km, v = log_normal(m, ka=1, vm=1100, km=300, v=60)
    depot, central = m.compartment("depot"), m.compartment("central")
    cp = central / v
    m.derivative(depot, -ka * depot)
    m.derivative(central, ka * depot - vm * cp / (km + cp))
    return {"DV": tw.Normal(cp, m.parameter("prop", 0.3, lower=0) * cp)}


@tw.model
def linear(m):
    ka, cl, v, q, vp = log_normal(m, ka=1, cl=5, v=60, q=5, vp=60)
    depot, central, tissue = (m.compartment(name) for name in ("depot", "central", "tissue"))
    cp = central / v
    m.derivative(depot, -ka * depot)
    m.derivative(central, ka * depot - cl * cp - q * (cp - tissue / vp))
    m.derivative(tissue, q * (cp - tissue / vp))
    return {"DV": tw.Normal(cp, m.parameter("prop", 0.3, lower=0) * cp)}


# Each with its published data set.
CASES = {
    "turnover": (turnover, "warfarin.csv"),
    "saturable": (saturable, "oral_saturable.csv"),
    "linear": (linear, "oral_linear.csv"),
}
