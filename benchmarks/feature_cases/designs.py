"""Interim looks, dose finding, multiplicity and sizes."""

import trialwright as tw
from benchmarks.feature_cases.feature import Feature, Input, sizes


@tw.model
def response(m, time, dose):
    change = m.individual("placebo", -1, sd=1) + m.parameter("emax", -2) * dose / (dose + 15)
    return {"y": tw.Normal(m.individual("base", 20, sd=3) + change * time / 12, m.parameter("noise", 2, lower=0))}


DOSES = 5, 10, 20, 40, 80
ARMS = {f"{dose} mg": tw.Arm(dose=dose) for dose in (0, *DOSES)}
DESIGN = tw.Design(ARMS, [0, 4, 8, 12], dropout=0.2, accrual=tw.Accrual(10))
MMRM = tw.MMRM("y", control="0 mg", alternative="less")
FINDING = tw.MCPMod(MMRM, dose="dose", shapes={"linear": None, "emax": [5, 30], "exponential": 60}, delta=-1)
LOOKS = tw.GroupSequential(FINDING, looks=[0.4, 0.7, 1], futility=0.1)
GRAPH = tw.MultipleTest({f"{dose} mg": (MMRM, f"{dose} mg") for dose in DOSES})

TRIALS = sizes("on six doses", lambda n: tw.simulate(response, DESIGN, n, seed=7).frame, 120, 30_000)
NO_DATA = (Input("none"),)

READ = "from benchmarks.feature_cases import designs; data = tw.read(file, arm='arm')"
POWER = "tw.power(designs.response, designs.DESIGN, {{'own': designs.{}}}, n=300, replicates=100, seed=1, workers=1)"
SIZE = "size --difference 2 --sd 7 --correlation 0.6 --visits 5 --dropout 0.2"

FEATURES = [
    Feature("designs, MCP-Mod", TRIALS, READ, "str(designs.FINDING(data))"),
    Feature("designs, multiple tests", TRIALS, READ, "str(designs.GRAPH(data))"),
    Feature("designs, 100 trials with looks", TRIALS[:1], READ, POWER.format("LOOKS")),
    Feature("designs, 100 trials of multiple tests", TRIALS[:1], READ, POWER.format("GRAPH")),
    Feature("size", NO_DATA, "", "", SIZE),
    Feature("size, five looks", NO_DATA, "", "", f"{SIZE} --looks 5 --futility pocock"),
    Feature("size, 500 trials", NO_DATA, "", "", f"{SIZE} --looks 3 --accrual 30 --simulate 500 --seed 1"),
]
