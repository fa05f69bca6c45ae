"""Ordered categories."""

from collections.abc import Sequence

from trialwright.expressions.graph import Value
from trialwright.families.threshold import Ruler, Threshold


class Ordinal(Threshold):
    """P(Y > low + k - 1) = F(latent - cutpoint_k). With the logit link this is the proportional odds model."""

    latent: Value
    cutpoints: Sequence[Value]
    low: int = 0
    link: str = "logit"

    def ruler(self) -> Ruler:
        return Ruler(self.latent, 1.0, self.cutpoints, self.low, self.link)
