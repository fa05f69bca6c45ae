"""Runs of consecutive rows, as each subject has one."""

import numpy as np


def runs(firsts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Runs of these sizes from these rows on, end to end: where each starts (and the last ends), and the rows."""
    starts = np.append(0, np.cumsum(sizes))
    return starts, np.repeat(firsts - starts[:-1], sizes) + np.arange(starts[-1])


def rows_of(starts: np.ndarray, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For copies of these subjects: where each starts, and the row that each of their rows copies."""
    return runs(starts[subjects], starts[subjects + 1] - starts[subjects])


def places_in_runs(sizes: np.ndarray) -> np.ndarray:
    """0, 1, 2 and so on, afresh in each run."""
    return runs(np.zeros_like(sizes), sizes)[1]
