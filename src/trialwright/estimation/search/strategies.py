"""The other places to start from, when the first start may not have led to the highest maximum.

A strategy looks at the best result so far, and gives starts for as long as it sees cause. `Search.improve` follows
each one, and `Optimum.is_better_than` decides. For each, tests/estimation/test_search.py has a problem that fails
without it.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
from scipy import special

from trialwright.data import Data
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.problem import Objective, Point
from trialwright.estimation.search.branches import far_modes
from trialwright.estimation.search.curvature import Spectrum
from trialwright.estimation.search.descent import descend
from trialwright.estimation.search.optimum import Optimum
from trialwright.estimation.search.record import SearchRecord
from trialwright.estimation.search.roles import Roles
from trialwright.estimation.search.sample import on_a_sample
from trialwright.estimation.search.starts import ROUGH_MODES, USUAL_SD, widened
from trialwright.expressions.columns import Number
from trialwright.modeling.dynamics.loop import is_exact
from trialwright.modeling.evaluation import structure_roots
from trialwright.modeling.inputs import column_values

_FAR_A_SUBJECT, _FAR_A_SCORE = 3, 0.5  # gains in log-likelihood since the start, beyond which it was far off
# A start's loss for each score, beyond which it is not followed. The hard problems' winners begin within 8, and far
# beyond that an evaluation of differential equations can cost hundreds of usual ones.
_HOPELESS = 20
_LOST = 3  # a standard error in a log: a factor of 20
_NEIGHBOUR, _EXCHANGE = 1.5, 2  # moves in a log
_PLAINLY = 3  # standard errors of a difference in log-likelihood (Vuong 1989)
_MOST_PROBED, _STEPS_OF_A_PROBE = 2, 5  # with more scales than that, moving one alone leads nowhere
_CORRELATED, _SIGNIFICANT, _EXCESS_INFORMATION, _OUTLIER = 0.4, 2, 2.5, 0.05  # see `_misfit` and `other_modes`
_MOST_CHANGES_OF_MODE = 3  # each moves the estimates, which may favour another subject's other mode
_MOST_ROUNDS, _ELSEWHERE = 3, 0.5  # of the strategies; and a gain after which each may see new cause
_CLEAR_GAIN, _STAGE_DECREMENT = 0.01, 0.1
_LAPLACE_TOO_HIGH, _FAR_TOO_HIGH = 0.01, 0.1  # in log-likelihood for each subject, beside 1 and 10 in all


@dataclass(eq=False)
class Search:
    laplace: Laplace
    data: Data
    roles: Roles
    record: SearchRecord
    start: Point  # the model's own values
    thorough: bool  # whether to look for further maxima even if all seems well
    best: Optimum = field(init=False)
    rough: Optimum = field(init=False)  # the best by Laplace's approximation, once that search has ended

    def improve(self, first: Optimum, follow: Callable[[Point, Optimum], Optimum]) -> Optimum:
        """Tries the strategies for the likelihood that `first` is of. `follow` takes a start and the result to beat."""
        self.best, hopeless = first, _HOPELESS * self.laplace.problem.layout.observations
        self.record.add_attempt("first start", first, accepted=True)
        seen: dict[Callable[[Search], Iterator[Point]], float] = {}  # the best value as each strategy last began
        for strategy in STRATEGIES["laplace"] * _MOST_ROUNDS if first.method == "laplace" else STRATEGIES["true"]:
            if strategy in seen and not self.best.point.value < seen[strategy] - _ELSEWHERE:
                continue
            seen[strategy] = self.best.point.value
            for start in strategy(self):
                if start.value < (self.best.point.value + hopeless if self.best.converged else math.inf):
                    accepted = (found := follow(start, self.best)).is_better_than(self.best)
                    self.record.add_attempt(strategy.__name__.replace("_", " "), found, accepted)
                    self.best = found if accepted else self.best
        return self.best

    @property
    def worst(self) -> float:
        """A true value at Laplace's optimum that shows it to be false, with posteriors too odd to integrate quickly."""
        return self.rough.point.value + 10 + _FAR_TOO_HIGH * len(self.rough.point.values)

    @property
    def began_far(self) -> bool:
        layout, gain = self.laplace.problem.layout, self.start.value - self.best.point.value
        return gain > len(self.start.x) + max(_FAR_A_SUBJECT * len(layout.subjects), _FAR_A_SCORE * layout.observations)


def scales_of_the_data(search: Search) -> Iterator[Point]:
    """A half-life or an ED50 far from the data's times or doses hardly matters, and no slope leads back from there."""
    for scale in _typical_values(search) if _lost(search).any() else ():
        if (lost := _lost(search)).any():
            yield _in_stages(search, np.where(lost, math.log(scale), _neutral(search)))


def no_effects(search: Search) -> Iterator[Point]:
    """After a failure, or if a far start or a mixture has left anything open: the plainest form of the model."""
    mixed = search.laplace.problem.layout.classes > 1
    if not search.best.converged or (search.best.undetermined and (mixed or search.began_far)):
        yield _in_stages(search, _neutral(search))


def neighbouring_scales(search: Search) -> Iterator[Point]:
    """A curve with one or two scales may fit another feature of the data. Each is tried longer and shorter.

    In a large trial, a sample of the subjects can show that a move is plainly for the worse.
    """
    laplace, scales = search.laplace, search.roles.scales
    if scales.sum() > _MOST_PROBED or not (search.thorough or search.began_far):
        return
    sample = on_a_sample(laplace)
    for held in np.eye(len(scales), dtype=bool)[scales]:
        for step in (-_NEIGHBOUR, _NEIGHBOUR):
            if sample is not laplace:
                point, loss = _probe(sample, best := sample(search.best.point.x, None, ROUGH_MODES), held, step)
                if loss > _PLAINLY * np.linalg.norm(point.values - best.values):
                    continue
            point, loss = _probe(laplace, search.best.point, held, step)
            if loss < -_CLEAR_GAIN:
                yield point


def _probe(laplace: Laplace, best: Point, held: np.ndarray, step: float) -> tuple[Point, float]:
    """A point with one coordinate moved and held; and its loss, less what going further might gain.

    It goes on only while the other parameters could make up its loss, so most cost one or two evaluations.
    """
    objective = _holding(laplace, held)
    point = objective(best.x + step * held, replace(best, detail=best), ROUGH_MODES)
    for _ in range(_STEPS_OF_A_PROBE):
        if 0 < (loss := point.value - best.value) < math.inf:
            point = descend(objective, laplace.problem.coordinates, point, None, loss, iterations=1).point
    return point.detail, point.value - best.value - max(-step * point.detail.gradient @ held / 2, 0)


def exchanged_scales(search: Search) -> Iterator[Point]:
    """Two rates can change places and give the same curve, as absorption and elimination do ("flip-flop").

    The random effects are then on the wrong ones, which shows. The scales are moved up and down by the binary digits
    of their positions, so that every pair passes each other, both ways. The typical curve is fitted first, since
    subjects who are far from it would each change their own rates' places.
    """
    scales, x = search.roles.scales, search.best.point.x
    compartments = search.laplace.problem.coordinates.model.structure.compartments
    affordable = not compartments or is_exact(compartments)  # at such starts a solver can need a thousandfold steps
    if not (search.roles.nonlinear.any() and (search.began_far or (search.thorough and affordable))):
        return
    for digit in range(int(max(scales.sum() - 1, 0)).bit_length()):
        move = _EXCHANGE * scales * (-1) ** (np.maximum(scales.cumsum() - 1, 0) >> digit)
        for moved in (x + move, x - move):
            if _misfit(search):
                point = _in_stages(search, np.where(search.roles.nonlinear, USUAL_SD, moved), hold_shapes=False)
                yield widened(search.laplace, point, search.roles)


def other_modes(search: Search) -> Iterator[Point]:
    """Each subject's mode was followed from the start, and another may now be higher, as when a lag passes a sample.

    So the modes are sought again from 0. If one is improbably far out, as when a subject's own rates changed places,
    they are sought from far to each side too.
    """
    laplace, units = search.laplace, search.laplace.problem.layout.units
    for _ in range(0 if laplace.problem.formula.is_quadratic else _MOST_CHANGES_OF_MODE):
        point, modes = search.best.point, search.best.point.detail
        mode, lowest, zero = modes.mode.copy(), modes.joint[:units] - _CLEAR_GAIN, np.zeros((units, len(modes.mode)))
        outlying = units * special.chdtrc(len(mode), (mode[:, :units] ** 2).sum(axis=0).max()) < _OUTLIER
        from_zero = laplace.piece(modes, modes.shared, zero, zero, zero)
        for piece in chain([from_zero], far_modes(laplace, modes) if outlying else ()):
            higher = np.flatnonzero(piece.joint < lowest)
            mode[:, higher], lowest[higher] = piece.mode[higher].T, piece.joint[higher]
        if not np.array_equal(mode, modes.mode, equal_nan=True):
            yield laplace(point.x, replace(point, detail=replace(modes, mode=mode)), ROUGH_MODES)
        if search.best.point is point:
            return


def without_laplace(search: Search) -> Iterator[Point]:
    """Laplace's optimum may be made of its own error, as when an item or a visit seems to have no noise.

    The true likelihood is then well below Laplace's, and is maximised from the model's own values. If it was so far
    below that Laplace's optimum was not followed at all, that has its turn last, unless it has been beaten.
    """
    laplace, first, rough = search.laplace, search.best.point, search.rough.point
    if not search.best.converged or first.value > rough.value + 1 + _LAPLACE_TOO_HIGH * len(rough.values):
        yield widened(laplace, laplace(search.start.x), search.roles)
    if not search.best.converged:
        yield widened(laplace, laplace(_neutral(search)), search.roles)
    if first.value >= search.worst and not (search.best.converged and search.best.point.value < first.value):
        yield rough


STRATEGIES: dict[str, list[Callable[[Search], Iterator[Point]]]] = {
    "laplace": [scales_of_the_data, no_effects, neighbouring_scales, exchanged_scales, other_modes],
    "true": [without_laplace],
}


def _lost(search: Search) -> np.ndarray:
    """The scales that have ended where they hardly matter; or all, if a far start has left anything open."""
    best, scales = search.best, search.roles.scales
    if not (scales.any() and best.converged) or (search.began_far and (best.undetermined or best.discontinuous)):
        return scales
    lost = (np.linalg.norm(Spectrum.of(best.curvature).directions(), axis=1) > _LOST) | best.on_ridges()
    lost |= best.discontinuous & (np.abs(best.point.x - search.start.x) > _LOST)  # at a cliff, errors cannot show it
    lost[[item.index for item in best.undetermined]] = True
    return scales & lost


def _misfit(search: Search) -> bool:
    """Whether effects that should be independent are not, or a scale varies between subjects beyond the model.

    The second is the information matrix test, which tells a lower maximum from the highest (Gan and Jiang 1999).
    """
    point, shares = search.best.point, search.best.point.shares.ravel()
    mean, covariance = point.detail.normal(len(shares))
    moments = (mean.T * shares) @ mean + np.tensordot(shares, covariance, 1)
    correlations = np.tril(moments / np.sqrt(np.outer(moments.diagonal(), moments.diagonal())), -1)
    information = (point.gradients**2).sum(axis=1) / np.abs(search.best.curvature.diagonal())
    limit = max(_CORRELATED, math.tanh(_SIGNIFICANT / math.sqrt(len(point.values))))  # by Fisher's z
    return bool((np.abs(correlations) > limit).any() or (information[search.roles.scales] > _EXCESS_INFORMATION).any())


def _typical_values(search: Search) -> list[float]:
    """Values that suit a time, a rate or a dose, whatever the data's units: from the times and the model's columns."""
    columns = column_values(structure_roots(search.laplace.problem.coordinates.model.structure), search.data)
    measured = [search.data.times, *(values for item, values in columns.items() if isinstance(item.label, Number))]
    medians = dict.fromkeys(float(np.median(values[values > 0])) for values in measured if (values > 0).any())
    first, *others = [median for median in medians if median != 1] or [1.0]
    slowest = 1 / max(search.data.times.max(), first)  # at which no curve has died away, as proportional errors need
    return [first / 2, 1 / first, *(median / 2 for median in others[:2]), slowest]


def _neutral(search: Search) -> np.ndarray:
    """The model's own scales and spreads, with no coefficients or correlations, and each share at a half."""
    roles, angles = search.roles, search.laplace.problem.coordinates.angles
    plain = np.where(roles.coefficients | angles | (roles.shapes & ~roles.scales), 0, search.start.x)
    return np.where(roles.nonlinear, USUAL_SD, plain)


def _in_stages(search: Search, x: np.ndarray, hold_shapes: bool = True) -> Point:
    """Fits the rest first. The curves' shapes make the worst traps, so they are nearly alike in all subjects."""
    laplace, roles = on_a_sample(search.laplace), search.roles
    if not math.isfinite((point := laplace(np.where(roles.nonlinear, USUAL_SD / 100, x), None, ROUGH_MODES)).value):
        return point
    held = roles.shapes | roles.nonlinear if hold_shapes else roles.nonlinear
    point, objective = widened(laplace, point, roles), _holding(laplace, held)
    start = objective(point.x, replace(point, detail=point), ROUGH_MODES)
    reached = descend(objective, laplace.problem.coordinates, start, None, _STAGE_DECREMENT).point
    return search.laplace(np.where(roles.nonlinear, x, reached.x), None, ROUGH_MODES)


def _holding(laplace: Laplace, held: np.ndarray) -> Objective:
    """With no slope along some coordinates. The `detail` of its points is the whole point."""

    def objective(x: np.ndarray, near: Point | None, tolerance: float) -> Point:
        whole = laplace(x, near and near.detail, tolerance)
        return replace(whole, gradient=whole.gradient * ~held, gradients=whole.gradients * ~held[:, None], detail=whole)

    return objective
