"""What a search did: every evaluation of the likelihood, and every attempt at its maximum."""

import logging
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.laplace import Modes
from trialwright.estimation.likelihood.problem import Point
from trialwright.estimation.search.optimum import Optimum
from trialwright.output.progress import count
from trialwright.output.text import Printed, printable

_log = logging.getLogger("trialwright.search")


class SearchRecord(Printed):
    """`fit.search`. The logger "trialwright.search" gets each attempt at INFO, and each evaluation at DEBUG."""

    def __init__(self, coordinates: Coordinates) -> None:
        self._coordinates, self._counted, self._ended = coordinates, 0, False
        self._points: list[tuple[str, float, np.ndarray]] = []
        self._attempts: list[tuple[str, str, float, bool, bool, int]] = []

    @property
    def evaluations(self) -> int:
        """Of the likelihood with its gradient."""
        return len(self._points)

    @property
    def attempts(self) -> pd.DataFrame:
        """A row for each start that was followed to its end. The last one accepted gave the result."""
        columns = ["strategy", "method", "loglik", "converged", "accepted", "evaluations"]
        return pd.DataFrame(self._attempts, columns=columns).rename_axis("attempt")

    @cached_property
    def path(self) -> pd.DataFrame:
        """A row for each evaluation: the parameters' values, by `evaluation`, `likelihood` and `loglik`."""
        keys = [(k, likelihood, loglik) for k, (likelihood, loglik, _) in enumerate(self._points)]
        index = pd.MultiIndex.from_tuples(keys, names=["evaluation", "likelihood", "loglik"])
        return pd.DataFrame([self._coordinates.natural(x)[0] for _, _, x in self._points], index)

    def add_point(self, point: Point) -> None:
        count()
        if not self._ended:
            self._points.append(("laplace" if isinstance(point.detail, Modes) else "true", -point.value, point.x))
            _log.debug("%s log-likelihood %.6f at %s", *self._points[-1])

    def add_attempt(self, strategy: str, optimum: Optimum, accepted: bool) -> None:
        spent, self._counted = self.evaluations - self._counted, self.evaluations
        self._attempts.append((strategy, optimum.method, -optimum.point.value, optimum.converged, accepted, spent))
        _log.info("%s, by %s: log-likelihood %.3f; converged %s; accepted %s; %d evaluations", *self._attempts[-1])

    def end(self) -> "SearchRecord":
        """Later evaluations, such as those for standard errors, are no part of the search."""
        self._ended = True
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"path": self.path, "_coordinates": None}

    def __str__(self) -> str:
        attempts = self.attempts.to_string(float_format="{:.3f}".format, index=False)
        return printable(f"{attempts}\n{self.evaluations:,} evaluations in all")
