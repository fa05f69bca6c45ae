"""What the families share that give some scores more than their share of a discrete distribution."""

import math
from collections.abc import Hashable
from numbers import Real

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Expression, Value
from trialwright.families.counts import search_quantile
from trialwright.families.family import Family


def check_share(what: str, share: Value) -> None:
    if not isinstance(share, Expression | np.ndarray) and not (
        isinstance(share, Real) and not abs(float(share) - 0.5) > 0.5
    ):
        raise InputError(f"{what} must be from 0 to 1, not {share!r}.")


class Wrapper(Family):
    """A family that changes the probabilities of a discrete `distribution`, on the same scale."""

    distribution: Family

    def __post_init__(self) -> None:
        if not isinstance(self.distribution, Family) or not self.distribution.discrete:
            raise InputError(
                f"{type(self).__name__} first takes a distribution of whole scores, such as tw.Poisson(...) or "
                f"tw.Ordinal(...), not {type(self.distribution).__name__}."
            )

    def support(self) -> tuple[float, float]:
        return self.distribution.support()

    def requirements(self, score: Value) -> dict[str, Value]:
        return self.distribution.requirements(score)

    def measure(self) -> Hashable:
        return self.distribution.measure()


class Inflated(Wrapper):
    """A mixture: some probability goes straight to a few scores, and the rest follows `distribution`."""

    def atoms(self) -> tuple[list[tuple[Value, Value]], Value]:
        """The favoured scores, each with the probability that goes straight to it; and the rest."""
        raise NotImplementedError

    def log_mixture(self, score: Value, favoured: Value, extra: Value, rest: Value) -> Value:
        """The log of extra + rest x P(score). Where nothing is added it stays a log, and cannot underflow."""
        own = self.distribution.log_probability(score)
        return np.log(where(favoured, extra + rest * np.exp(own), rest)) + where(favoured, 0, own)

    def cumulative(self, score: Value) -> np.ndarray:
        atoms, rest = self.atoms()
        return rest * self.distribution.cumulative(score) + sum(extra * (atom <= score) for atom, extra in atoms)

    def expectation(self) -> np.ndarray:
        atoms, rest = self.atoms()
        return rest * self.distribution.expectation() + sum(extra * atom for atom, extra in atoms)

    def variance(self) -> np.ndarray:
        (atoms, rest), mean = self.atoms(), self.expectation()
        own = self.distribution.variance() + (self.distribution.expectation() - mean) ** 2
        return rest * own + sum(extra * (atom - mean) ** 2 for atom, extra in atoms)

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        innermost: Family = self
        while isinstance(innermost, Wrapper):
            innermost = innermost.distribution
        # The search stops early, so it would not see that a user's probabilities fail to sum to 1.
        summed = math.isfinite(self.support()[1]) or type(innermost).draw is Family.draw
        return super().draw(uniform) if summed else search_quantile(self, uniform)
