"""The normal deviates behind a simulation: correlated if asked, and conditioned on a scenario."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np

from trialwright.decision.checks import count
from trialwright.decision.graphs.evaluation import evaluate
from trialwright.decision.graphs.graph import Block, Graph
from trialwright.decision.inputs.evidence import likelihood
from trialwright.decision.inputs.from_scipy import Multivariate
from trialwright.errors import InputError
from trialwright.seeds import checked_seed

MOST_DRAWS = 10_000_000
_BATCH = 32768
_FEWEST_KEPT = 100


@dataclass(frozen=True)
class Sample:
    """Independent draws. `agreement` is the share of prior draws that a scenario keeps; 1 without one."""

    deviates: dict[str, np.ndarray]
    size: int
    agreement: float
    seed: int


def stream(seed: int, *names: Any) -> np.random.Generator:
    """Random numbers of these names' own, so that adding a node or a scenario leaves other nodes' draws alone.

    Uses other than a node's draws start their names with None, which no node is called.
    """
    return np.random.default_rng([seed, int.from_bytes(sha256(repr(names).encode()).digest()[:8])])


def by_node(graph: Graph, block: Block, stacked: np.ndarray) -> dict[str, np.ndarray]:
    """A block's stacked deviates (deviates, draws), split among its nodes."""
    ends = np.cumsum([graph.nodes[name].width for name in block.names])
    return dict(zip(block.names, np.split(stacked, ends[:-1]), strict=True))


def sample(graph: Graph, draws: int, seed: int | None) -> Sample:
    """So many draws, or fewer if a scenario is too unlikely to supply them."""
    size, seed = count(draws, "The number of draws", 2, MOST_DRAWS), checked_seed(seed)
    deviates: dict[str, np.ndarray] = {}
    agreement = 1.0
    for block in graph.blocks:
        random = stream(seed, *block.names)
        if block.evidence:
            stacked, share = _conditioned(graph, block, size, random)
            size, agreement = stacked.shape[1], agreement * share
        else:
            stacked = _prior(graph, block, size, random)
        deviates |= by_node(graph, block, stacked)
    return Sample({name: values[:, :size] for name, values in deviates.items()}, size, agreement, seed)


def _prior(graph: Graph, block: Block, size: int, random: np.random.Generator) -> np.ndarray:
    """A block's stacked deviates (deviates, size), before any scenario."""
    independent = random.standard_normal((size, len(block.correlation))).T
    stacked = independent if len(independent) == 1 else np.linalg.cholesky(block.correlation) @ independent
    for name, deviates in by_node(graph, block, stacked).items():
        if isinstance(source := graph.nodes[name].source, Multivariate):
            deviates[:] = source.deviates(size, random)
    return stacked


def _conditioned(graph: Graph, block: Block, size: int, random: np.random.Generator) -> tuple[np.ndarray, float]:
    """Rejection sampling, and the share kept.

    Unlike weighting or resampling, it leaves independent draws of equal weight: their number is the effective number,
    and every standard error holds as it stands. Only the ancestors of the observed nodes are evaluated.
    """
    kept: list[np.ndarray] = []
    found = tried = 0
    patience = max(2_000_000, min(1000 * size, 200_000_000))
    while found < size and tried < (patience if found >= _FEWEST_KEPT else 5_000_000):
        candidates = _prior(graph, block, _BATCH, random)
        values = evaluate(graph, [name for name, _ in block.evidence], by_node(graph, block, candidates), {})
        kept.append(candidates[:, random.random(_BATCH) < likelihood(block.evidence, values)])
        found, tried = found + kept[-1].shape[1], tried + _BATCH
    if found < min(size, _FEWEST_KEPT):
        said = " and ".join(f"{name}={observed!r}" for name, observed in block.evidence)
        raise InputError(
            f"Only {found} of {tried:,} draws agree with {said}. The scenario is all but impossible under the inputs, "
            "or too exact: a continuous node needs a tolerance, such as Near(value, within)."
        )
    return np.concatenate(kept, axis=1)[:, :size], found / tried
