"""Residuals in the order of each subject's scores."""

import numpy as np

KINDS = {"quantile": "Quantile residual", "npde": "NPDE", "cwres": "CWRES"}


def pairs_apart(values: np.ndarray, subjects: np.ndarray, lag: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The earlier and later of each two values so far apart in one subject, and that subject."""
    same = subjects[lag:] == subjects[:-lag]
    return values[:-lag][same], values[lag:][same], subjects[lag:][same]
