"""The graded response model of a questionnaire's item (Samejima 1969)."""

from collections.abc import Sequence
from numbers import Real

from trialwright.errors import InputError
from trialwright.expressions.graph import Value
from trialwright.families.threshold import Ruler, Threshold


class GradedResponse(Threshold):
    """P(Y > low + k - 1) = F(discrimination x (trait - difficulty_k)), with a logistic F unless `link` is another.

    The discrimination is positive: an item that runs the other way takes `-trait`. With one difficulty this is the
    two-parameter logistic model.
    """

    trait: Value
    discrimination: Value
    difficulties: Sequence[Value]
    low: int = 0
    link: str = "logit"

    def __post_init__(self) -> None:
        if isinstance(self.discrimination, Real) and not float(self.discrimination) > 0:
            raise InputError(
                f"A discrimination must be above 0, not {self.discrimination}. "
                "For an item that runs the other way, pass -trait."
            )
        super().__post_init__()

    def ruler(self) -> Ruler:
        return Ruler(self.trait, 1 / self.discrimination, self.difficulties, self.low, self.link)
