"""The variance factors of Xie and Zhang's ZTPB analysis: a rate's variance is p (1 - p) factor / n."""

from functools import lru_cache
from typing import Any

from trialwright.rates.checks import one_of
from trialwright.rates.distributions.sizes import ZeroTruncatedPoisson, as_sizes

ESTIMATORS = {"pooled": "pooled rate", "mean": "mean of subjects' rates"}


def variance_factor(cluster_size: Any, n: int, estimator: str = "pooled", cautious: bool = False) -> float:
    """n Var(rate) / (p (1 - p)), if all n subjects have one true rate p.

    It is exactly E[1/Y] for the mean of rates and n E[1/sum] for the pooled rate. With a = 2 E[1/(Y + 1)] and
    b = 1/E[Y], which bound both, the cautious factors are a for the mean and c = (a + b)/2 for the pooled rate.
    """
    one_of("estimator", estimator, ESTIMATORS)
    sizes = as_sizes(cluster_size)
    if cautious:
        lower, upper = sizes.mean_inverse_bounds()
        return upper if estimator == "mean" else (lower + upper) / 2
    return sizes.mean_inverse() if estimator == "mean" else n * sizes.mean_inverse(n)


@lru_cache(maxsize=2**16)
def fitted_factor(trials: float, n: int, minimum: int, estimator: str, cautious: bool) -> float:
    """The factor of the truncated Poisson that is fitted to n subjects with so many trials in all."""
    fitted = ZeroTruncatedPoisson.from_mean(trials / n, minimum) if trials > n * minimum else minimum
    return variance_factor(fitted, n, estimator, cautious)
