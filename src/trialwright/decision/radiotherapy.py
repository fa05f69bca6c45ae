"""Dose-response curves of radiotherapy: the probabilities of tumour control and of complications. Doses are in Gy."""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from trialwright.decision.checks import numbers
from trialwright.errors import InputError


def tumor_control(dose: Any, d50: Any, gamma50: Any) -> Any:
    """1 / (1 + (d50 / dose)^(4 gamma50)): half are controlled at `d50`, where dose x slope is `gamma50`."""
    return complication(dose, d50, 4 * np.asarray(gamma50))


def tumor_control_through(first: tuple[Any, Any], second: tuple[Any, Any]) -> tuple[Any, Any]:
    """The (d50, gamma50) of the curve that passes through two points, each (dose, control)."""
    log_doses = [np.log(numbers(dose, "A dose", 0, strict=True)) for dose, _ in (first, second)]
    logits = [logit(numbers(control, "Tumour control", 0, 1, strict=True)) for _, control in (first, second)]
    if np.any((logits[0] - logits[1]) * (log_doses[0] - log_doses[1]) <= 0):
        raise InputError("Tumour control must be greater at the higher of two different doses.")
    slope = (logits[0] - logits[1]) / (log_doses[0] - log_doses[1])
    return np.exp(log_doses[0] - logits[0] / slope), slope / 4


def complication(dose: Any, d50: Any, k: Any) -> Any:
    """1 / (1 + (d50 / dose)^k): half have the complication when the organ's mean dose is `d50`."""
    ratio = numbers(dose, "A dose", 0) / numbers(d50, "D50", 0, strict=True)
    with np.errstate(divide="ignore"):  # no dose has no effect, by way of log 0
        return expit(k * np.log(ratio))


def dysphagia(
    constrictor_dose: Any,
    larynx_dose: Any,
    constrictor_slope: Any = 0.06,
    larynx_slope: Any = 0.04,
    intercept: Any = -6.09,
) -> Any:
    """A logistic model in the mean doses to the superior pharyngeal constrictor muscle and the supraglottic larynx."""
    return expit(intercept + constrictor_slope * constrictor_dose + larynx_slope * larynx_dose)
