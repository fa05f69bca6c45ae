"""Should the radiation dose be lowered in HPV-positive oropharyngeal cancer?

The model of "Applying Probabilistic Decision Models to Clinical Trial Design". That paper leaves some inputs unstated;
`ASSUMPTIONS` lists what stands in for them. None was tuned to its results.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trialwright.decision import radiotherapy
from trialwright.decision.cohorts.markov import Cohort
from trialwright.decision.diagram import Diagram
from trialwright.decision.inputs.distributions import Beta, Normal
from trialwright.decision.inputs.evidence import Near

STANDARD_DOSE, REDUCED_DOSE = 70, 55
# Three-year survival at the standard dose, with half the width of its 95% interval.
KNOWN_CONTROL = Near(0.824, 0.052)
DROP_TOLERANCE = 0.005
_WELL, _TOXIC = 0.88, {"xerostomia": 0.826, "dysphagia": 0.803, "both": 0.763}

ASSUMPTIONS = {
    "Tumour control": "1/(1 + (D50/dose)^(4 gamma50)). The form is inferred: it gives the paper's 82.4% at 70 Gy.",
    "Xerostomia": "1/(1 + (D50/parotid dose)^k). The form is assumed.",
    "Dysphagia": "The intercept, -6.09, is second-hand from Christianen et al. (2012). Each slope's +-0.02 is one SD.",
    "Curve parameters": "Betas with the paper's means and 95% widths, within 0-70 Gy and 0-2 for tumour control, "
    "and from 0 to twice the mean for xerostomia.",
    "Organ doses": "Betas with the paper's means, over its ranges; independent, and in proportion to the prescription.",
    "Utilities": "No toxicity 0.880; xerostomia 0.826, dysphagia 0.803, both 0.763, recurrence 0.6. The last four "
    "differ between patients, independently: betas below 0.880, with an SD of 0.05 by default.",
    "Course": "Tumour control and toxicity are independent, settled at the end of treatment, and lifelong.",
    "Survival": "Age 58 by default; a hazard of 0.011 exp(0.085 (age - 60)); after recurrence, 30% more die each year.",
    "Horizon": "Yearly cycles to age 100, with the half-cycle rule, and by default no discounting.",
    "Scenarios": "Control at 70 Gy within 5.2 points of 82.4%, and the drop at 55 Gy within 0.5 points of that named.",
}


def model(
    doses: Sequence[float] = (70, 65, 60, 55),
    *,
    age: int = 58,
    utility_sd: float = 0.05,
    burden: float = 1.0,
    discount: float = 0.0,
) -> Diagram:
    """The influence diagram under current knowledge. Its value is QALYs.

    `burden` multiplies the mean loss of utility from each toxicity, to ask what if those matter more than is assumed.
    """
    diagram = Diagram()
    diagram.decision("dose", doses)

    diagram.uncertain("d50", Beta(34.7, interval=(22.5, 45.7), bounds=(0, 70)), group="TCP")
    diagram.uncertain("gamma50", Beta(0.55, interval=(0.24, 0.98), bounds=(0, 2)), group="TCP")
    diagram.uncertain("parotid_d50", Beta(42.9, interval=(29, 56), bounds=(0, 85.8)), group="NTCP xerostomia")
    diagram.uncertain("parotid_k", Beta(1.7, interval=(0.5, 2.8), bounds=(0, 3.4)), group="NTCP xerostomia")
    diagram.uncertain("spcm_slope", Normal(0.06, 0.02), group="NTCP dysphagia")
    diagram.uncertain("sgl_slope", Normal(0.04, 0.02), group="NTCP dysphagia")

    diagram.patient("parotid_dose", Beta(21.4, range=(6, 38.9)), group="organ doses")
    diagram.patient("spcm_dose", Beta(63.0, range=(34.5, 69.8)), group="organ doses")
    diagram.patient("sgl_dose", Beta(52.5, range=(29.6, 67.4)), group="organ doses")
    means = {state: _WELL - burden * (_WELL - utility) for state, utility in _TOXIC.items()} | {"recurrence": 0.6}
    for state, mean in means.items():
        diagram.patient(f"u_{state}", Beta(mean, utility_sd, bounds=(0, _WELL)), group="utilities")

    diagram.computed("control", radiotherapy.tumor_control)
    # What a trial of the two doses would measure.
    diagram.computed("control_70", lambda d50, gamma50: radiotherapy.tumor_control(STANDARD_DOSE, d50, gamma50))
    diagram.computed("control_55", lambda d50, gamma50: radiotherapy.tumor_control(REDUCED_DOSE, d50, gamma50))
    diagram.computed("drop", lambda control_70, control_55: control_70 - control_55)

    @diagram.computed
    def xerostomia(dose: float, parotid_dose: Any, parotid_d50: Any, parotid_k: Any) -> Any:
        return radiotherapy.complication(parotid_dose * dose / STANDARD_DOSE, parotid_d50, parotid_k)

    @diagram.computed
    def dysphagia(dose: float, spcm_dose: Any, sgl_dose: Any, spcm_slope: Any, sgl_slope: Any) -> Any:
        scale = dose / STANDARD_DOSE
        return radiotherapy.dysphagia(spcm_dose * scale, sgl_dose * scale, spcm_slope, sgl_slope)

    def qalys(
        control: Any,
        xerostomia: Any,
        dysphagia: Any,
        u_xerostomia: Any,
        u_dysphagia: Any,
        u_both: Any,
        u_recurrence: Any,
    ) -> Cohort:
        return Cohort(
            states=["well", "xerostomia", "dysphagia", "both", "recurrence", "dead"],
            start={
                "well": control * (1 - xerostomia) * (1 - dysphagia),
                "xerostomia": control * xerostomia * (1 - dysphagia),
                "dysphagia": control * (1 - xerostomia) * dysphagia,
                "both": control * xerostomia * dysphagia,
                "recurrence": 1 - control,
            },
            transitions={"recurrence": {"dead": 0.3}},
            mortality=lambda age: 0.011 * np.exp(0.085 * (age - 60)),
            utilities={
                "well": _WELL,
                "xerostomia": u_xerostomia,
                "dysphagia": u_dysphagia,
                "both": u_both,
                "recurrence": u_recurrence,
            },
            age=age,
            cycles=100 - age,
            discount=discount,
        )

    diagram.value("QALYs", qalys)
    return diagram


def scenario(drop: float, diagram: Diagram | None = None) -> Diagram:
    """The model once a trial has found that 55 Gy lowers tumour control by `drop` (0.07 is 7 points)."""
    return (model() if diagram is None else diagram).given(control_70=KNOWN_CONTROL, drop=Near(drop, DROP_TOLERANCE))
