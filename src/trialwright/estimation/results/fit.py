"""A fitted model."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.names import counted
from trialwright.errors import InputError
from trialwright.estimation.likelihood.approximations import APPROXIMATIONS
from trialwright.estimation.results import individuals, uncertainty
from trialwright.estimation.results.nonmem import nonmem_table
from trialwright.estimation.results.status import Status
from trialwright.estimation.search.record import SearchRecord
from trialwright.estimation.search.solving import Solution, solve
from trialwright.modeling.limits import normal_records
from trialwright.modeling.model import Model
from trialwright.output.text import Printed, number, printable, table

METHOD_NAMES = {
    "exact": "exact likelihood",
    "quadrature": "adaptive quadrature",
    "importance": "adaptive importance sampling",
    **{name: own.title for name, own in APPROXIMATIONS.items()},
}


class _DataField:
    """A field that a loaded fit may lack, and then says so to whatever needs it."""

    def __get__(self, fit: "Fit | None", owner: type) -> Data:
        if fit is None:
            raise AttributeError("data")  # Tells dataclass that the field has no default.
        if not fit.has_data:
            raise InputError("That needs the data, and this fit was loaded without them. Use tw.load(path, data).")
        return vars(fit)["_data"]

    def __set__(self, fit: "Fit", data: Data | None) -> None:
        vars(fit)["_data"] = data


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Printed):
    """The result of `tw.fit` or `tw.evaluate`. Tables are computed when first asked for."""

    model: Model  # at the estimates, ready to simulate or refit
    data: Data
    if not TYPE_CHECKING:  # which would take the descriptor for a default
        data = _DataField()
    method: str  # the one that gave the result: a key of METHOD_NAMES
    errors: str  # where standard errors come from: a key of uncertainty.ERRORS
    status: Status
    loglik: float  # with all constants
    integration_error: float  # of loglik; NaN for Laplace and FOCEI, which cannot tell
    subjects: int
    observations: int
    notes: tuple[str, ...]
    solver_error: float = 0.0  # of loglik, from the steps of differential equations; 0 if there are none to take
    search: SearchRecord | None = None  # its attempts, evaluations and path; None for a loaded fit

    @cached_property
    def solution(self) -> Solution:
        """The working state. A fit that was copied or stored finds it again from its estimates."""
        model = self.model.fix(*self.values) if self.status.kind == "evaluated" else self.model
        return solve(model, self.data, "auto" if self.method == "exact" else self.method)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "solution"}

    @property
    def has_data(self) -> bool:
        """False for a fit that was loaded without its data."""
        return vars(self)["_data"] is not None

    def save(self, path: str | os.PathLike[str], data: bool = False) -> None:
        """Writes the estimates and the model as JSON, for `tw.load`. The rows and IDs go in only with `data=True`."""
        from trialwright.estimation.storage.files import save

        save(self, path, data)

    @property
    def converged(self) -> bool:
        """Whether this is a maximum. It may still lie on a boundary, or leave a parameter open: see `status`."""
        return self.status.kind not in ("not converged", "evaluated")

    @property
    def values(self) -> Mapping[str, float]:
        return self.model.values

    @property
    def parameters(self) -> int:
        """How many were estimated."""
        return len(self.model.estimated)

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        """With the log of the number of observations, as in R."""
        return self.parameters * math.log(self.observations) - 2 * self.loglik

    @cached_property
    def ofv(self) -> float:
        """NONMEM's objective function: -2 loglik, less log(2 pi) for each normally distributed record."""
        return -2 * self.loglik - normal_records(self.model, self.data) * math.log(2 * math.pi)

    @cached_property
    def _covariances(self) -> dict[str, np.ndarray]:
        return {}

    def covariance(self, errors: str | None = None) -> pd.DataFrame:
        """Of the estimated parameters, by "hessian", "sandwich" or "adjusted"; by default as the fit was asked."""
        names = list(self.model.estimated)
        return pd.DataFrame(self._covariance(errors or self.errors), names, names, copy=True)

    def _covariance(self, errors: str) -> np.ndarray:
        uncertainty.check_errors(errors)
        if errors not in self._covariances:
            unknown = np.full((self.parameters, self.parameters), np.nan)
            self._covariances[errors] = uncertainty.covariance(self.solution, errors) if self.converged else unknown
        return self._covariances[errors]

    @property
    def standard_errors(self) -> dict[str, float]:
        """Of each estimated parameter, without the cost of a table."""
        return self.standard_errors_from(self.errors)

    def standard_errors_from(self, errors: str) -> dict[str, float]:
        """The same by "hessian", "sandwich" or "adjusted"."""
        return dict(zip(self.model.estimated, np.sqrt(self._covariance(errors).diagonal()).tolist(), strict=True))

    @property
    def estimates(self) -> pd.DataFrame:
        """By name: estimate, se, rse (in percent), and the 95% interval, lower and upper."""
        return self.intervals()

    def degrees(self, errors: str | None = None) -> float:
        """The degrees of freedom of the t distribution behind the intervals: infinite unless errors are adjusted."""
        return max(self.subjects - 1, 1) if (errors or self.errors) == "adjusted" else math.inf

    def intervals(self, level: float = 0.95, errors: str | None = None) -> pd.DataFrame:
        """`estimates` at another level, or with other standard errors."""
        matrix = self.covariance(errors)
        variances, degrees = pd.Series(np.diag(matrix), matrix.index), self.degrees(errors)
        return uncertainty.estimates_table(self.values, self.model.structure.parameters, variances, level, degrees)

    def nonmem(self, errors: str = "sandwich") -> pd.DataFrame:
        """The estimates as THETA, OMEGA and SIGMA, by default with the sandwich errors that NONMEM reports.

        The table's heading says which standard errors it has, since they need not be those of `estimates`.
        """
        table = nonmem_table(self.model, self.covariance(errors))
        return table.rename_axis(columns=f"se from {uncertainty.ERRORS[errors]}")

    @cached_property
    def empirical_bayes(self) -> individuals.EmpiricalBayes:
        """Each subject's random effects and class, as arrays."""
        return individuals.empirical_bayes_of(self.solution, len(self.data.starts) - 1)

    @property
    def individuals(self) -> pd.DataFrame:
        """By subject: each individual parameter at its mode, each eta_<name>, and each mixture's p_<name>.

        What the model gives to `m.tabulate` is taken at the subject's first observation.

        An effect that varies between occasions has eta_<name>[1], [2] and so on, in the order in which the subject has
        them, and NaN for those that it lacks.
        """
        return individuals.individuals_table(self.model, self.data, self.empirical_bayes)

    @property
    def shrinkage(self) -> pd.Series:
        """For each random effect, 1 - the standard deviation of the subjects' estimates over the model's.

        The occasions of an effect are pooled.
        """
        return self._shrinkage.copy()

    @cached_property
    def _shrinkage(self) -> pd.Series:
        return individuals.shrinkage(self.model, self.data, self.empirical_bayes)

    @property
    def predictions(self) -> pd.DataFrame:
        """Each observation's expected score: of a typical subject (`population`), and of this one (`individual`)."""
        return individuals.predictions_table(self.model, self.data, self.empirical_bayes)

    def summary(self) -> dict[str, Any]:
        """The fit as plain values."""
        names = ("converged", "method", "loglik", "integration_error", "aic", "bic", "ofv", "subjects", "observations")
        return {
            "model": self.model.name,
            "status": str(self.status),
            "status_kind": self.status.kind,
            **{name: getattr(self, name) for name in names},
            "solver_error": self.solver_error,
            "values": dict(self.values),
            "errors": self.errors,
            "estimates": self.estimates.to_dict("index"),
            "shrinkage": self.shrinkage.to_dict(),
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        estimates = self.estimates.rename_axis(None)
        estimates["rse"] = [f"{rse:.0f}%" if rse < 1e4 else "-" for rse in estimates["rse"]]
        if len(shrinkage := self.shrinkage.dropna()):
            shares = {
                self.model.structure.effect(name).sd: f"{round(100 * share)}%" for name, share in shrinkage.items()
            }
            estimates["shrinkage"] = [shares.get(name, "") for name in estimates.index]
        estimates.index = [f"{name} (fixed)" if name in self.model.fixed else name for name in estimates.index]
        sizes = {"integration": self.integration_error, "solver": self.solver_error}
        error = ", ".join(f"{source} error {number(size, 1)}" for source, size in sizes.items() if size > 0)
        error = error and f" ({error})"
        lines = [
            f"Fit of {self.model.name} to {counted(self.observations, 'observation')} of "
            f"{counted(self.subjects, 'subject')}, by {METHOD_NAMES[self.method]}",
            self.status,
            *self.notes,
            f"log-likelihood {self.loglik:.2f}{error}, AIC {self.aic:.2f}, BIC {self.bic:.2f}, OFV {self.ofv:.2f}",
            "",
            table(estimates),
        ]
        if self.converged:
            lines += ["", f"Standard errors and 95% intervals are from {uncertainty.ERRORS[self.errors]}."]
        return printable("\n".join(lines))
