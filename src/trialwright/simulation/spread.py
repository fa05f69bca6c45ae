"""A fit's uncertainty as a normal distribution, on scales where every point is a valid set of parameters."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from trialwright.covariances import square_root
from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.formula import formula_of
from trialwright.estimation.results.fit import Fit
from trialwright.modeling.model import Model

# A standard deviation that is known less well than this goes by its own scale, since its log would reach absurd values.
_MOST_RSE_FOR_LOG = 0.5


@dataclass(frozen=True, eq=False)
class Spread:
    """Maps a standard normal vector to parameters. Those that have no standard error stay where they are."""

    model: Model  # at the estimates
    coordinates: Coordinates
    centre: np.ndarray
    axes: np.ndarray  # (coordinates, dimensions): each is one standard error long
    logged: np.ndarray  # the standard deviations that move by their logs

    @classmethod
    def of(cls, fit: Fit) -> "Spread":
        return cls.around(fit.model, error_rows(fit))

    @classmethod
    def around(cls, model: Model, rows: Mapping[str, np.ndarray]) -> "Spread":
        """`rows` are as `error_rows` gives them."""
        known, root = list(rows), np.reshape(list(rows.values()), (len(rows), len(rows)))
        errors = np.linalg.norm(root, axis=1)
        anchors = tuple(
            int(np.argmin([errors[known.index(name)] if name in known else np.inf for name in names]))
            for names in model.structure.cutpoints.values()
        )
        formula = formula_of(model.structure)
        everything = Coordinates(model, formula, anchors, {})
        located = dict(zip(everything.names, everything.locate(model.values).tolist(), strict=True))
        coordinates = Coordinates(
            model, formula, anchors, {name: x for name, x in located.items() if name not in known}
        )
        centre = np.array([located[name] for name in known])
        slopes = coordinates.natural(centre)[1][:, np.isin(list(model.values), known)]
        axes = np.linalg.solve(slopes.T, root)
        return cls(model, coordinates, centre, axes, coordinates.sds & (errors < _MOST_RSE_FOR_LOG * centre))

    @property
    def dimensions(self) -> int:
        return len(self.centre)

    @property
    def held(self) -> list[str]:
        """The estimated parameters that have no standard error."""
        return list(self.coordinates.pinned)

    def values(self, standard: np.ndarray) -> dict[str, float]:
        """Every parameter's value, so many standard errors along each axis."""
        values, parameters = self.coordinates.natural(self._moved(standard))[0], self.model.structure.parameters
        # A cutpoint or a correlation that is held follows the others, as far as it must to stay possible.
        return values | {name: self.model.values[name] for name in self.held if parameters[name].kind == "population"}

    def is_principal(self, standard: np.ndarray) -> bool:
        """False for a mirror image of another point: a standard deviation below 0, or a correlation turned past 1."""
        x = self._moved(standard)
        return bool((x[self.coordinates.sds] >= 0).all() and (np.abs(x[self.coordinates.angles]) <= np.pi / 2).all())

    def _moved(self, standard: np.ndarray) -> np.ndarray:
        move = self.axes @ standard
        x = self.centre + move
        x[self.logged] = self.centre[self.logged] * np.exp(move[self.logged] / self.centre[self.logged])
        return x


def error_rows(fit: Fit) -> dict[str, np.ndarray]:
    """The rows of a square root of the estimates' covariance, for the parameters that have a standard error."""
    covariance = fit.covariance()
    known = covariance.index[np.diag(covariance) > 0]
    return dict(zip(known, square_root(covariance.loc[known, known].to_numpy()), strict=True))


def open_parameters(fit: Fit) -> list[str]:
    """Those that the data leave undecided. The cutpoint of an empty category is decided: the category has no width."""
    parameters = fit.model.structure.parameters
    return [name for name in fit.status.parameters.get("unidentified", ()) if parameters[name].kind != "cutpoint"]
