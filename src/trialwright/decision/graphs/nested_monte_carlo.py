"""Nested Monte Carlo: hold some nodes at each outer draw, and average over all the others."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtri

from trialwright.chunks import chunks
from trialwright.decision.graphs.evaluation import CHUNK, Deviates, Strategy, net_benefit, outcomes
from trialwright.decision.graphs.graph import Block, Graph
from trialwright.decision.graphs.nodes import OUTCOMES, RANDOM
from trialwright.decision.graphs.sampling import Sample, by_node, stream
from trialwright.decision.inputs.from_scipy import Multivariate
from trialwright.errors import InputError
from trialwright.output.progress import tracked

_FIRST_INNER, _MOST_INNER = 16, 1024
_Draw = Callable[[slice, int, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Halves:
    """Mean effects and costs at each outer draw, from two independent halves of the inner draws."""

    first: np.ndarray  # (2, strategies, outer)
    second: np.ndarray
    inner: int

    @property
    def whole(self) -> np.ndarray:
        return (self.first + self.second) / 2

    def gain(self, wtp: float | None, ceiling: np.ndarray | None = None) -> tuple[float, float, float]:
        """The gain from choosing anew at each outer draw, its Monte Carlo error, and the bias that was taken off.

        The maximum of noisy means is too high, by a term in 1 / inner. Half as many inner draws double that term,
        so the difference between the halves' maxima and the whole's measures it.

        `ceiling` is the gain from knowing everything, in each of the sample's draws, the outer ones first. As a control
        variate it corrects for the luck of using only those, so that the result agrees with others from the sample.
        """
        first, second = (net_benefit(half[0], half[1], wtp) for half in (self.first, self.second))
        whole = (first + second) / 2
        bias = (first.max(axis=0) + second.max(axis=0)) / 2 - whole.max(axis=0)
        gains = whole.max(axis=0) - whole[whole.mean(axis=1).argmax()] - bias
        value, variance = gains.mean(), gains.var(ddof=1) / len(gains)
        if ceiling is not None and np.ptp(own := ceiling[: len(gains)]) > 0:
            (_, covariance), (_, spread) = np.cov(gains, own)
            value = min(value - covariance / spread * (own.mean() - ceiling.mean()), ceiling.mean())
            variance -= covariance**2 / spread * (1 / len(gains) - 1 / len(ceiling))
        return max(float(value), 0.0), float(np.sqrt(variance)), float(bias.mean())


def conditional_outcomes(
    graph: Graph,
    strategies: Sequence[Strategy],
    drawn: Sample,
    held: Collection[str],
    outer: int,
    inner: int | None,
    tolerances: Sequence[tuple[float | None, float]],
) -> Halves:
    """Expected outcomes given the `held` nodes, at the sample's first `outer` draws.

    Without `inner`, the inner draws double until, at each (wtp, tolerance), the bias is below the tolerance or half
    the Monte Carlo error.
    """
    random = stream(drawn.seed, None, "inner", *sorted(held))

    def averaged(size: int) -> np.ndarray:
        measure = partial(outcomes, graph, strategies)
        return inner_mean(graph, drawn, held, outer, size, random, measure, graph.named(*OUTCOMES))

    half = (inner or _FIRST_INNER) // 2
    halves = Halves(averaged(half), averaged(half), 2 * half)
    while inner is None and halves.inner < _MOST_INNER:
        checks = [(*halves.gain(wtp)[1:], tolerance) for wtp, tolerance in tolerances]
        if all(bias <= max(error / 2, tolerance) for error, bias, tolerance in checks):
            break
        halves = Halves(halves.whole, averaged(halves.inner), 2 * halves.inner)
    return halves


def inner_mean(
    graph: Graph,
    drawn: Sample,
    held: Collection[str],
    outer: int,
    inner: int,
    random: np.random.Generator,
    measure: Callable[[Deviates, int], np.ndarray],
    measured_nodes: Sequence[str],
) -> np.ndarray:
    """The mean of `measure(deviates, size)`, of shape (..., size), over inner draws: (..., outer)."""
    for name in held:
        if loose := [other for other in graph.named(*RANDOM) if other in graph.lineage[name] and other not in held]:
            raise InputError(f"Nested Monte Carlo cannot hold {name!r} without {loose[0]!r}, on which it depends.")
    observed = [name for decision in graph.named("decision") for name in graph.nodes[decision].parents]
    needed = set(graph.needed([*measured_nodes, *observed]))
    draws = [(block, _inner_draws(graph, block, drawn, held)) for block in graph.blocks if needed & set(block.names)]
    means = []
    for rows in tracked(chunks(outer, max(1, CHUNK // inner)), "Outer draws"):
        deviates: dict[str, np.ndarray] = {}
        for block, draw in draws:
            deviates |= by_node(graph, block, draw(rows, inner, random))
        measured = measure(deviates, (rows.stop - rows.start) * inner)
        means.append(measured.reshape(*measured.shape[:-1], -1, inner).mean(axis=-1))
    return np.concatenate(means, axis=-1)


def _inner_draws(graph: Graph, block: Block, drawn: Sample, held: Collection[str]) -> _Draw:
    """A function that draws a block's deviates (deviates, rows * inner), given the held ones at some outer rows."""
    outer = np.concatenate([drawn.deviates[name] for name in block.names])
    stays = np.array([name in held for name in block.names for _ in range(graph.nodes[name].width)])
    # A chance node that a scenario observed is a result in the past: it stays with the inputs that it informed.
    inputs = [name for name in block.names if graph.nodes[name].kind != "chance"]
    if stays.all() or (block.evidence and inputs and all(name in held for name in inputs)):
        return lambda rows, inner, _: np.repeat(outer[:, rows], inner, axis=1)
    if block.evidence:
        if stays.any():
            raise InputError(
                f"The scenario ties {', '.join(inputs)} together, so nested Monte Carlo must hold all of them or none. "
                "Regression has no such limit."
            )
        pool = outer[:, np.argsort(outer[0])]
        return lambda rows, inner, random: pool[:, (_strata(1, rows, inner, random)[0] * drawn.size).astype(np.intp)]
    if isinstance(source := graph.nodes[block.names[0]].source, Multivariate):  # only a scenario ties it to others
        return lambda rows, inner, random: source.deviates((rows.stop - rows.start) * inner, random)
    cross = block.correlation[np.ix_(~stays, stays)]
    slopes = cross @ np.linalg.inv(block.correlation[np.ix_(stays, stays)])
    spread = np.linalg.cholesky(block.correlation[np.ix_(~stays, ~stays)] - slopes @ cross.T)

    def conditional_normal(rows: slice, inner: int, random: np.random.Generator) -> np.ndarray:
        deviates = np.repeat(outer[:, rows], inner, axis=1)
        deviates[~stays] = slopes @ deviates[stays] + spread @ ndtri(_strata(len(spread), rows, inner, random))
        return deviates

    return conditional_normal


def _strata(dimensions: int, rows: slice, inner: int, random: np.random.Generator) -> np.ndarray:
    """A Latin hypercube of `inner` points for each outer row, which removes most of the inner noise."""
    shape = (dimensions, rows.stop - rows.start, inner)
    cells = random.permuted(np.broadcast_to(np.arange(inner, dtype=float), shape), axis=-1)
    return np.clip((cells + random.random(shape)) / inner, 1e-12, 1 - 1e-12).reshape(dimensions, -1)
