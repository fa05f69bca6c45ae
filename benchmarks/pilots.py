"""How well a plan's trials reproduce published pilots: python -m benchmarks.pilots FOLDER

The folder has the data sets that docs/validation.md lists.
"""

import sys
from pathlib import Path

import pandas as pd

import trialwright as tw
from trialwright.workflows.planning import plan_trial

_ADAM = {"arm": "TRTP", "population": "EFFFL"}
_NAILS = {"outcome": {"none or mild": 0, "moderate or severe": 1}}
# For each file, the options of reading and then those of the analysis.
PILOTS = {
    "antidepressant.csv": (
        {"time": "RELDAYS", "arm": "THERAPY", "baseline": {"HAMDTL17": "BASVAL"}},
        {"score": "HAMDTL17", "low": 0, "high": 52, "visit": "VISIT"},
    ),
    "dystonia.csv": (
        {"subject": ["site", "id"], "time": "week", "arm": "treat"},
        {"score": "twstrs", "low": 0, "high": 87, "control": 3},
    ),
    "schizophrenia.csv": ({"time": "Week", "arm": "TxDrug"}, {"score": "imps79o", "low": 1, "high": 4}),
    "toenail.csv": (
        {"subject": "patientID", "time": "time", "arm": "treatment", "recode": _NAILS},
        {"score": "outcome", "low": 0, "high": 1, "control": "itraconazole", "visit": "visit"},
    ),
    "epilepsy.csv": (
        {"subject": "subject", "time": "period", "arm": "trt", "baseline": {"y": "base"}},
        {"score": "y", "family": "negative-binomial"},
    ),
    "cdisc_adas.csv": (_ADAM, {"score": "ACTOT", "low": 0, "high": 70}),
    "cdisc_npi.csv": (_ADAM, {"score": "NPTOT", "low": 0, "high": 108}),
    "cdisc_cibic.xpt": (_ADAM, {"score": "CIBICVAL", "low": 1, "high": 7}),
}


def likeness(path):
    reading, options = PILOTS[path.name]
    analysis = tw.analyze(tw.read(path, **reading), **options, replicates=20)
    return plan_trial(analysis.choice, [100], replicates=1, workers=1, seed=1).likeness


def main(folder):
    rows = {}
    for name in PILOTS:
        found = likeness(Path(folder) / name)
        table = found.table
        rows[name] = {
            "pilot's se": found.pilot_se,
            "simulated": found.simulated_se,
            "ratio": found.simulated_se / found.pilot_se,
            "means, worst in sds": ((table["mean"] - table["simulated_mean"]) / table["sd"].mean()).abs().max(),
            "sds, mean ratio": table["simulated_sd"].mean() / table["sd"].mean(),
            "dropout, worst": (table["left"] - table["simulated_left"]).abs().max(),
        }
    print(pd.DataFrame(rows).T.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main(sys.argv[1])
