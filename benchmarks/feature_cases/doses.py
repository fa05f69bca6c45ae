"""Doses and compartments, written in Python and as a NONMEM control stream."""

import trialwright as tw
from benchmarks.feature_cases.feature import Feature, sizes

STREAM = """$PROBLEM Oral doses, one compartment
$INPUT ID TIME AMT DV EVID
$DATA {} IGNORE=@
$SUBROUTINES ADVAN2 TRANS2
$PK
CL = THETA(1) * EXP(ETA(1))
V = THETA(2) * EXP(ETA(2))
KA = THETA(3)
S2 = V
$ERROR
Y = F * (1 + EPS(1))
$THETA (0, 4) (0, 25) (0, 1)
$OMEGA 0.1 0.1
$SIGMA 0.05
$ESTIMATION METHOD=1 INTERACTION
"""


@tw.model
def oral(m):
    clearance, volume = m.individual("clearance", 5, sd=0.35, lower=0), m.individual("volume", 30, sd=0.25, lower=0)
    cp = tw.pk(m, clearance, volume, absorption_rate=m.parameter("ka", 1.4, lower=0))
    return {"DV": tw.Normal(cp, m.parameter("error", 0.2, lower=0) * cp)}


@tw.model
def saturable(m):
    depot, central = m.compartment("depot"), m.compartment("central")
    cp = central / m.individual("volume", 30, sd=0.25, lower=0)
    absorbed = m.parameter("ka", 1.4, lower=0) * depot
    m.derivative(depot, -absorbed)
    m.derivative(
        central, absorbed - m.individual("vmax", 40, sd=0.3, lower=0) * cp / (m.parameter("km", 5, lower=0) + cp)
    )
    return {"DV": tw.Normal(cp, m.parameter("error", 0.2, lower=0) * cp)}


DESIGN = tw.Design(doses=dict.fromkeys(range(0, 84, 12), 200), times=[0.5, 1.5, 4, 11, 35, 73, 76, 83, 96])


def _trial(truth):
    def make(patients):
        frame = tw.simulate(truth, DESIGN, patients, seed=7).frame.rename(columns=str.upper)
        return frame.assign(EVID=(frame["AMT"] > 0).astype(int))[["ID", "TIME", "AMT", "DV", "EVID"]].fillna(0)

    return make


LINEAR = sizes("dosed", _trial(oral), 24, 3000, beside=((".mod", STREAM),))
SATURABLE = sizes("dosed, saturable", _trial(saturable), 24, 200)

READ = "from benchmarks.feature_cases import doses; data = tw.read(file)"
FITTED = f"{READ}; fit = tw.fit(doses.oral, data, 'focei')"
MODEL = "{} --model benchmarks/feature_cases/doses.py:"

FEATURES = [
    Feature("pk, fit", LINEAR, READ, "str(tw.fit(doses.oral, data))", f"fit {MODEL}oral"),
    Feature("pk, fit of equations", SATURABLE, READ, "str(tw.fit(doses.saturable, data))", f"fit {MODEL}saturable"),
    Feature("pk, simulate", LINEAR, READ, "tw.simulate(doses.oral, doses.DESIGN, len(data.subjects), seed=1)"),
    Feature("pk, vpc", LINEAR, FITTED, "tw.vpc(fit, correct=True, against='tad')"),
    Feature("pk, residuals", LINEAR, FITTED, "tw.residuals(fit)"),
    Feature("nonmem, read", LINEAR, "", "tw.from_nonmem(f'{file}.mod')", "convert {}.mod"),
    Feature(
        "nonmem, fit",
        LINEAR,
        "run = tw.from_nonmem(f'{file}.mod')",
        "str(tw.fit(run.model, run.data, run.method))",
        "fit {}.mod",
    ),
]
