"""Adaptive importance sampling, for more random effects than quadrature can take.

Each unit's main proposal is logistic, so heavier in the tails than any normal posterior, with the mean and the shape
that the previous round's draws gave. Its `branches` cover what that would miss. No round is adapted on its own draws.
The draws are shifted lattices (Sloan and Joe 1994), and two independent shifts give the error.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from trialwright.estimation.likelihood.coordinates import Coordinates
from trialwright.estimation.likelihood.flows import Flow
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.likelihood.lattices import Components, LatticeRule, lattice_rule
from trialwright.estimation.likelihood.nodes import NodeSum
from trialwright.estimation.likelihood.problem import Point, Problem
from trialwright.estimation.likelihood.rules import active_effects
from trialwright.estimation.search.branches import Branches, find_branches
from trialwright.estimation.search.curvature import TINY, Spectrum
from trialwright.estimation.search.descent import descend
from trialwright.estimation.search.optimum import Optimum
from trialwright.estimation.search.rounding import sufficient_precision
from trialwright.estimation.search.undetermined import suspects
from trialwright.expressions.precision import DOUBLE, Precision

SEED = 1
FEWEST_LEVEL, _TOP_LEVEL = 6, 15  # a unit has about 2^level draws in each replicate
_MOST_ROUNDS, _MOST_APPROACHES, _MOST_ENLARGEMENTS, _ROUNDS_OF_DRAWS = 24, 10, 4, 4
_IDLE_ROUNDS = 3  # running, that gain next to nothing on fresh draws and so end the search
_NEAR_GOAL, _MOST_SHRINKING = 1.3, 4  # of the error, which is itself an estimate: over the goal; and in one round
_LEAST_GAIN, _NEAR_A_SUBJECT = 0.05, 0.005  # in log-likelihood; the second moves a posterior by a tenth of its spread
_LAST_GAIN, _SUBJECTS_A_PARAMETER = 0.4, 10  # the most and the fewest for `_last_step`
_CLEAR_OF_ZERO = 3  # standard errors; nearer to 0, the likelihood of a standard deviation is far from quadratic
_DRAWS_AT_ONCE = 2**19  # that are kept in memory
_SCORES_FOR_SINGLE = 2**21  # times their effective draws; with fewer, compiling costs more than it saves
_ROWS_A_DRAW = 3  # what making a draw costs, beside evaluating the rows at it


@dataclass(frozen=True, eq=False)
class _Proposal:
    """What is known of each unit's posterior."""

    mean: np.ndarray  # (units, effects)
    covariance: np.ndarray
    values: np.ndarray  # minus the log-likelihood
    roughness: np.ndarray  # the draws over their effective number
    flow: Flow | None = None
    branches: Branches | None = None  # None until they are looked for

    @classmethod
    def of(cls, anchor: Point, units: int) -> "_Proposal":
        modes = anchor.detail
        mean, covariance = modes.normal(units)
        return cls(mean, covariance, modes.values[:units], np.ones(units))

    def main(self, levels: np.ndarray, active: np.ndarray) -> Components:
        """A scale of 0.6 suits a normal posterior best. The error, though, comes from rare draws in real posteriors'
        tails, and a lattice handles the smooth middle well; so the more draws for each dimension, the wider they go.
        """
        scale = 0.6 + 0.3 * np.clip((levels - 3.5) / 5, 0, 1) * min(1, math.sqrt(5 / active.sum()))
        root = np.linalg.cholesky(self.covariance) * np.where(active, scale[:, None, None], 1)
        return Components(np.arange(len(root)), self.mean, root, np.ones(len(root)))


def _lattices(objective: NodeSum) -> LatticeRule:
    assert isinstance(objective.rule, LatticeRule)
    return objective.rule


def redrawn(objective: NodeSum, levels: np.ndarray, round: int, replicates: int) -> NodeSum:
    """Other draws from the same proposals."""
    rule = _lattices(objective)
    return objective.by(lattice_rule(objective.problem, rule.source, levels, [SEED, round], replicates, rule.precision))


def usual_error(problem: Problem) -> float:
    """What the default aims for in the log-likelihood: 0.01 for each subject, added in squares.

    A small trial's likelihood is flat, so the same noise moves its estimates further, and draws cost it little. So it
    gets more. With few random effects each further digit costs little, and with many it costs more.
    """
    layout, effects = problem.layout, sum(active_effects(problem))
    size = max(len(layout.subjects) / 400, layout.observations / 3200)
    price = 0.25 if effects <= 3 else min(max(1, effects / 5) ** 3, 5)
    return 0.01 * min(1, size) ** (1 / 3) * price * math.sqrt(len(layout.subjects))


def deviations(point: Point) -> np.ndarray:
    """Half the difference between two replicates, in each subject's log-likelihood: one draw of its error."""
    return (np.nan_to_num(point.detail.replicates[0] - 1).reshape(point.shares.shape) * point.shares).sum(axis=1)


def _with_branches(laplace: Laplace, anchor: Point, proposal: _Proposal) -> _Proposal:
    active = np.array(active_effects(laplace.problem))
    main = proposal.main(np.full(len(proposal.mean), _TOP_LEVEL), active)
    return replace(proposal, branches=find_branches(laplace, anchor.detail, main, proposal.values, active))


def _sample(
    laplace: Laplace,
    anchor: Point,
    proposal: _Proposal,
    levels: np.ndarray,
    round: int,
    replicates: int,
    precision: Precision,
) -> NodeSum:
    problem, active = laplace.problem, np.array(active_effects(laplace.problem))
    main = proposal.main(levels, active)
    source = main if proposal.branches is None else proposal.branches.beside(main, proposal.values, active)
    flow = Flow.of_modes(anchor.detail, len(levels))
    flow = flow if proposal.flow is None else proposal.flow.completed_by(flow)
    rule = lattice_rule(problem, source, levels, [SEED, round], replicates, precision)
    return NodeSum(problem, anchor.detail, main.centres, main.roots, rule, flow)


def _adapted(laplace: Laplace, objective: NodeSum, point: Point, old: _Proposal) -> _Proposal:
    """The posterior's moments, drawn toward the old ones where few nodes carry the weight."""
    point = point if objective.has_learned(point) else objective.learning()(point.x)
    (mean, covariance), effective, centre = (
        objective.moments(point),
        objective.effective(point.detail.totals),
        point.detail.centre.T,
    )
    active, stretch = np.array(active_effects(objective.problem)), point.detail.stretch.T
    usable = np.isfinite(covariance).all(axis=(1, 2)) & (effective > 0)
    trust = np.where(usable, effective / (effective + 1.5 * active.sum()), 0)[:, None]
    shift, weight = np.nan_to_num(mean - centre), trust[:, :, None] * np.outer(active, active)
    seen = np.nan_to_num(covariance) + (1 - weight) * shift[:, None] * shift[:, :, None]
    roughness = np.where(usable, _lattices(objective).draws * len(point.detail.replicates) / effective, 1)
    shared = objective.problem.coordinates.shared(point.x)[0]
    return _Proposal(
        mean=centre + trust * shift,
        covariance=weight * seen + (1 - weight) * old.covariance * stretch[:, None] * stretch[:, :, None],
        values=point.detail.values,
        roughness=(2 * roughness + old.roughness) / 3,
        flow=objective.steadiest(point, centre + trust * shift),
        branches=old.branches and old.branches.followed(laplace, shared, centre - old.mean),
    )


def weighted_draws(laplace: Laplace, effective: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Posterior draws at the model's own values, with at least so many effective ones (a power of 2) for each subject.

    It yields some subjects' positions in the data; their random effects, (effects, subjects, draws), class after class;
    and the weights, which sum to 1, or are NaN if the scores are impossible. A subject with too few effective draws
    gets four times as many, from an adapted proposal.
    """
    problem, layout = laplace.problem, laplace.problem.layout
    anchor, waiting = laplace(problem.coordinates.start), np.arange(len(layout.subjects))
    if not any(active_effects(problem)):
        yield (
            layout.subjects,
            np.zeros((problem.formula.effects, *anchor.shares.shape)),
            _class_shares(anchor.detail.values[: layout.units], layout.classes),
        )
        return
    proposal, factor = _Proposal.of(anchor, layout.units), problem.formula.factor_values(anchor.detail.shared)
    worth_a_kernel = layout.observations * effective > _SCORES_FOR_SINGLE
    precision = sufficient_precision(problem, anchor, math.inf) if worth_a_kernel else DOUBLE
    for round in range(_ROUNDS_OF_DRAWS):
        level = max(effective.bit_length() + 1, FEWEST_LEVEL) + 2 * round
        nodes, short = _sample(laplace, anchor, proposal, np.full(layout.units, level), round, 1, precision), []
        for who in np.array_split(waiting, -(-(len(waiting) * layout.classes << level) // _DRAWS_AT_ONCE)):
            u, weights, values = _only(nodes, who).draws(anchor.x)
            weights = weights.reshape(len(who), layout.classes, -1)
            weights *= _class_shares(values, layout.classes)[who, :, None] / (weights.sum(axis=2, keepdims=True) + TINY)
            weights = weights.reshape(len(who), -1)
            done = ((weights**2).sum(axis=1) * effective <= 1) | (round == _ROUNDS_OF_DRAWS - 1)
            if done.any():
                own = slice(None) if done.all() else done  # a slice copies nothing
                yield layout.subjects[who[own]], (factor @ u).reshape(-1, *weights.shape)[:, own], weights[own]
            short.append(who[~done])
        if not len(waiting := np.concatenate(short)):
            return
        nodes = _only(nodes, waiting)
        proposal = _adapted(laplace, nodes, nodes.learning()(anchor.x), proposal)


def _only(nodes: NodeSum, subjects: np.ndarray) -> NodeSum:
    """With no nodes for the other subjects of the layout."""
    return nodes.only(np.isin(np.arange(nodes.problem.layout.units) // nodes.problem.layout.classes, subjects))


def _class_shares(values: np.ndarray, classes: int) -> np.ndarray:
    """Each class's posterior probability, (subjects, classes). It is NaN for a subject whom no class can give."""
    return special.softmax(-np.where(np.isnan(values), np.inf, values).reshape(-1, classes), axis=1)


def _allocate(objective: NodeSum, proposal: _Proposal, point: Point, shrink: float) -> np.ndarray:
    """The levels that should divide the error by `shrink` at the least cost: most draws for rough and short units.

    A unit's error is judged half by its roughness, which is steady, and half by its replicates, which are not fooled.
    """
    rule, layout, shares = _lattices(objective), objective.problem.layout, point.shares.ravel()
    price = np.sqrt(layout.lengths[: layout.units] + _ROWS_A_DRAW)
    expected = (np.minimum(proposal.roughness, 8 * np.median(proposal.roughness)) * (shares + 0.02)) ** 2
    met = (np.nan_to_num(point.detail.replicates[0] - 1) * shares) ** 2 * rule.draws
    need = np.sqrt(expected / expected.sum() + met / (met.sum() + 1e-300))
    draws = need / price * (need @ price) / (need**2 / rule.draws).sum()
    draws *= shrink**1.55  # lattices beat the square root
    return np.clip(np.round(np.log2(draws)), rule.levels, _TOP_LEVEL).astype(int)


def _tempered(curvature: np.ndarray | None, point: Point) -> np.ndarray | None:
    """Kept near the outer product of the subjects' gradients. Few draws make the objective bumpy along a parameter that
    the data say little of, and BFGS then learns a flatness or a stiffness that is not there.
    """
    if curvature is None:
        return None
    axes = Spectrum.of(curvature).directions()
    gradients = axes.T @ point.gradients
    eigenvalues, vectors = np.linalg.eigh(gradients @ gradients.T)
    root = curvature @ axes @ vectors * np.sqrt(np.clip(1, eigenvalues / 2, 1.5 * np.abs(eigenvalues) + 0.2))
    return root @ root.T


def _last_step(start: Point, curvature: np.ndarray | None, coordinates: Coordinates, most: float) -> Point | None:
    """An ordinary maximum by one step of Newton's method, which spares a pass over the draws; or None.

    BFGS has learned its `curvature` from fewer draws. The outer product of the subjects' gradients is from these, but
    is a Hessian only if the model holds. So the step is midway between theirs, if they agree and it gains under `most`.
    """
    few = len(start.values) < _SUBJECTS_A_PARAMETER * len(start.x)
    if few or curvature is None or suspects(coordinates, start, curvature).any():
        return None
    learned, product = (Spectrum.of(own).directions() for own in (curvature, start.gradients @ start.gradients.T))
    if (np.abs(start.x) < _CLEAR_OF_ZERO * np.linalg.norm(product, axis=1))[coordinates.sds].any():
        return None
    first, second = (-axes @ (axes.T @ start.gradient) for axes in (learned, product))
    step = (first + second) / 2
    slopes, gaps = step @ start.gradients, (first - second) @ start.gradients
    if not (0 < (gain := -slopes.sum() / 2) < most and gaps @ gaps < most):
        return None
    values = start.values + slopes + gain * slopes**2 / (slopes @ slopes)
    return replace(start, x=start.x + step, value=start.value - gain, gradient=0 * step, values=values)


def maximise(
    laplace: Laplace,
    anchor: Point,
    curvature: np.ndarray | None,
    goal: float,
    branches: bool = True,
    worst: float = math.inf,
) -> Optimum:
    """Each round draws anew, descends on those draws, and adapts the proposals to where it ended.

    The first rounds approach the maximum on few draws. Then draws are added until the error is within the `goal`.
    The last round is one whose fresh draws find little to gain, so that the search has not fed on their noise.
    A start whose value is above `worst` is not followed.
    """
    problem, units, size = laplace.problem, laplace.problem.layout.units, len(anchor.x)
    proposal, levels, subjects = _Proposal.of(anchor, units), np.full(units, FEWEST_LEVEL), len(anchor.values)
    # Gains in log-likelihood: one that the draws' noise could give, which grows with the parameters and a subject's
    # error; and one after which the posteriors are still much as they were.
    little = max(_LEAST_GAIN, 4 * goal * min(max(size, 8) / math.sqrt(subjects), 1))
    near = max(1 + size / 5, _NEAR_A_SUBJECT * subjects)
    last_gain = min(little, _LAST_GAIN, 10 * goal**2)  # a step misses by a quarter of its length, so by about the goal
    approaching, enlargements, unsettled_rounds, idle_rounds, gain_since_branches = True, 0, 0, 0, math.inf
    checked = math.inf  # the value where the precision was chosen
    for round in range(_MOST_ROUNDS):
        if branches and not approaching and gain_since_branches > near:
            proposal, gain_since_branches = _with_branches(laplace, anchor, proposal), 0.0
        if not abs(anchor.value - checked) < subjects:
            precision, checked = sufficient_precision(problem, anchor, goal), anchor.value
        nodes = _sample(laplace, anchor, proposal, levels, round, 1 if approaching else 2, precision)
        if not (start := (nodes if enlargements else nodes.learning())(anchor.x)).value < worst:
            return Optimum("importance", nodes, start, np.eye(size), False, math.inf)
        error = _error(start)
        enough = error < _NEAR_GOAL * goal or enlargements >= _MOST_ENLARGEMENTS or levels.mean() > _TOP_LEVEL - 1
        closeness, steps = (little / 20, 6) if enough else (0.5 if approaching else little / 5, 4)
        curvature = _tempered(curvature, start)
        if enough and (last := _last_step(start, curvature, problem.coordinates, last_gain)):
            error = math.hypot(error, (start.value - last.value) / 2)
            assert curvature is not None
            return Optimum("importance", nodes, last, curvature, True, error, extrapolated=True)
        descent = descend(nodes.learning(), problem.coordinates, start, curvature, closeness, steps)
        point, curvature, gain = descent.point, descent.curvature, start.value - descent.point.value
        if settled := enough and gain + descent.decrement / 2 < little and _error(point) < 2 * max(error, goal):
            # Noise can also teach BFGS a stiffness that hides a long slope. The gradients' own spread does not.
            softer = point.gradients @ point.gradients.T + Spectrum.of(curvature).positive() / 50
            if settled := point.gradient @ np.linalg.solve(softer, point.gradient) < 0.02 + little / 4:
                break
            curvature = softer
        # With about as many parameters as subjects, no estimate of the curvature is sure, and more draws do not help.
        idle_rounds = idle_rounds + 1 if enough and gain < closeness else 0
        if settled := idle_rounds == _IDLE_ROUNDS:
            break
        proposal, gain_since_branches = _adapted(laplace, nodes, point, proposal), gain_since_branches + gain
        unsettled_rounds += enough  # if two have not settled, then noise is in the way whatever the error says
        if not approaching and (not enough or unsettled_rounds % 2 == 0):
            levels = _allocate(nodes, proposal, point, 1.5 if enough else min(error / goal, _MOST_SHRINKING))
            enlargements += 1
        approaching = approaching and round < _MOST_APPROACHES and max(gain, descent.decrement) > near
        anchor = laplace(point.x, anchor)
    return Optimum("importance", nodes, point, descent.curvature, bool(settled), _error(point))


def _error(point: Point) -> float:
    """The standard error of the value. One replicate cannot tell."""
    return float(np.linalg.norm(deviations(point))) if len(point.detail.replicates) > 1 else math.inf
