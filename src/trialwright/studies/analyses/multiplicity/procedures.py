"""Adjusted p-values: for each hypothesis, the least familywise level at which it is rejected."""

import numpy as np


def by_graph(p_values: np.ndarray, weights: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """The sequentially rejective procedure of Bretz, Maurer, Brannath and Posch (2009).

    Each hypothesis has the share `weights` of the level. Once it is rejected, its row of `transitions` hands that on.
    """
    adjusted, left, highest = np.ones(len(p_values)), np.ones(len(p_values), dtype=bool), 0.0
    while (live := np.flatnonzero(left & (weights > 0))).size:
        ratios = p_values[live] / weights[live]
        rejected, highest = live[ratios.argmin()], max(highest, ratios.min())
        if highest >= 1:
            break
        adjusted[rejected], left[rejected] = highest, False
        onward, inward = transitions[rejected], transitions[:, rejected]
        weights = weights + weights[rejected] * onward
        kept = (1 - inward * onward)[:, None]  # what does not come straight back
        transitions = (transitions + np.outer(inward, onward)) / np.where(kept > 1e-12, kept, np.inf)
        transitions *= np.outer(left, left) & ~np.eye(len(left), dtype=bool)
    return adjusted


def hochberg(p_values: np.ndarray) -> np.ndarray:
    """Steps up from the largest p-value, holding the k-th largest to a k-th of the level."""
    order, adjusted = np.argsort(-p_values), np.empty(len(p_values))
    adjusted[order] = np.minimum.accumulate(p_values[order] * np.arange(1, len(order) + 1))
    return adjusted


def holm_transitions(weights: np.ndarray) -> np.ndarray:
    """A rejected hypothesis's share goes to the others, in proportion to their weights."""
    others = weights * ~np.eye(len(weights), dtype=bool)
    return others / np.maximum(others.sum(axis=1, keepdims=True), 1e-300)
