"""A covariance's square root, which makes independent normal draws correlated."""

import numpy as np


def square_root(covariance: np.ndarray) -> np.ndarray:
    """R with R R' = covariance, which may be singular. From the correlations' symmetric root, which is unique."""
    sds = np.sqrt(covariance.diagonal())
    scale = np.where(sds > 0, sds, 1)
    eigenvalues, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    return sds[:, None] * ((axes * np.sqrt(np.maximum(eigenvalues, 0))) @ axes.T)
