"""`tw.fit` and `tw.evaluate`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from trialwright.data import Data, read
from trialwright.data.names import counted, listed
from trialwright.errors import InputError
from trialwright.estimation.likelihood.approximations import APPROXIMATIONS
from trialwright.estimation.results.fit import Fit
from trialwright.estimation.results.status import EVALUATED, status_of
from trialwright.estimation.results.uncertainty import check_errors
from trialwright.estimation.search.solving import Solution, solve
from trialwright.modeling.dynamics.mirror import flip_flops
from trialwright.modeling.evaluation import roots_of
from trialwright.modeling.inputs import column_values
from trialwright.modeling.model import Model


def fit(model: Model, data: Any, method: str = "auto", errors: str = "hessian", tolerance: float | None = None) -> Fit:
    """Estimates a model's parameters by maximum likelihood, starting from its values.

    data: what `tw.read` gives, or anything that it reads without options.
    method: "auto" maximises the true likelihood, by whichever of "quadrature" and "importance" suits the model.
        "laplace" and "focei" are NONMEM's approximations, which can be biased. So are "laplace-no-interaction", "foce"
        and "fo", which are for matching older runs.
    errors: "hessian"; "sandwich", which holds if the model is wrong; or "adjusted", a sandwich for small trials.
    tolerance: the integration error to aim for in the log-likelihood. The error from the steps of differential
        equations is kept below it too.
    """
    check_errors(errors)
    data = _checked("tw.fit", model, data)
    return fit_of(solve(model, data, method, tolerance), data, errors)


def evaluate(model: Model, data: Any, method: str = "auto", tolerance: float | None = None) -> Fit:
    """A fit at the model's own values, with no search, as NONMEM's MAXEVAL=0. The arguments are as for `tw.fit`.

    It has the likelihood, the subjects' estimates and the predictions, and the checks take it. It is no maximum, so it
    has no standard errors, and `converged` is False.
    """
    data = _checked("tw.evaluate", model, data)
    if unset := [name for name, value in model.values.items() if math.isnan(value)]:
        raise InputError(f"{unset[0]} has no value yet. Fit the model, or give its cutpoints values.")
    solution = solve(model.fix(*model.values), data, method, tolerance)
    if model.structure.occasions:  # it has been given as many as the data have
        model = replace(model, structure=solution.problem.coordinates.model.structure)
    result = replace(fit_of(solution, data), model=model, status=EVALUATED)
    vars(result)["solution"] = solution
    return result


def _checked(caller: str, model: Model, data: Any) -> Data:
    if not isinstance(model, Model):
        raise InputError(f"{caller} takes a model first. Put @tw.model above the function.")
    return read(data)


def fit_of(solution: Solution, data: Data, errors: str = "hessian") -> Fit:
    layout, coordinates = solution.problem.layout, solution.problem.coordinates
    model = coordinates.model.update(coordinates.natural(solution.optimum.point.x)[0])
    result = Fit(
        model=model,
        data=data,
        method=solution.method,
        errors=errors,
        status=status_of(solution),
        loglik=solution.loglik,
        integration_error=math.nan if solution.method in APPROXIMATIONS else solution.optimum.error,
        subjects=len(layout.subjects),
        observations=layout.observations,
        notes=(*_notes(solution, data), *_mirror_images(model, data)),
        solver_error=solution.solver_error,
        search=solution.record,
    )
    vars(result)["solution"] = solution
    return result


def _notes(solution: Solution, data: Data) -> Iterator[str]:
    layout, everyone = solution.problem.layout, len(data.starts) - 1
    if len(layout.subjects) < everyone:
        absent = np.setdiff1d(np.arange(everyone), layout.subjects)
        yield f"Left out {counted(len(absent), 'subject')} with no observations: {_named(data, absent)}."
    if solution.method == "laplace" and len(units := solution.optimum.point.detail.floored):
        floored = np.unique(layout.subjects[units // layout.classes])
        yield (
            f"Laplace's approximation is unreliable for {counted(len(floored), 'subject')}, whose curvature is nearly "
            f"singular: {_named(data, floored)}. The default method does not depend on it."
        )
        if (
            solution.optimum.objective is solution.laplace
            and solution.optimum.converged
            and solution.problem.coordinates.names
        ):
            yield (
                "It rises without limit as a curvature turns singular, so the estimates are those with a floor on the "
                "curvature. The log-likelihood is without the floor."
            )
    if solution.optimum.discontinuous:
        yield (
            "The approximation jumps near this optimum, as a subject's mode vanishes. The estimates are good to a "
            "fraction of a standard error, and the outer product of the gradients stands in for the Hessian."
        )


def _mirror_images(model: Model, data: Data) -> list[str]:
    if not (model.structure.compartments and model.estimated):
        return []
    return flip_flops(model.structure, model.values, column_values(roots_of(model), data))


def _named(data: Data, positions: np.ndarray) -> str:
    labels = data.subjects[positions]
    return listed("/".join(map(str, label)) if isinstance(label, tuple) else label for label in labels)
