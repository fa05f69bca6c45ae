"""Whether a model can take an endpoint's censored scores, and what the data tell it of them."""

from collections.abc import Iterable

import numpy as np

from trialwright.data import Data
from trialwright.data.names import fold
from trialwright.data.tidy.censoring import ABOVE, BELOW, FLAGS
from trialwright.data.tidy.values import refuse
from trialwright.expressions.columns import Input
from trialwright.expressions.graph import Expression
from trialwright.families.censored import Censored, Mark, Marks
from trialwright.families.censored_normal import CensoredNormal
from trialwright.families.censored_ranges import OPEN, reach
from trialwright.families.family import Family
from trialwright.families.gaussian import Gaussian


def takes_censored(family: Family, columns: Iterable[Expression], data: Data, name: str) -> bool:
    """Whether the endpoint's censored scores are in good hands. `columns` are those that its distribution reads."""
    if (marks := data.censoring(name)) is None:
        return False
    below, above = marks.side == BELOW, marks.side == ABOVE
    if isinstance(family, Censored):
        _require_limit(data, name, below & np.isinf(marks.upper) & (family.below is None), "below")
        _require_limit(data, name, above & np.isinf(marks.lower) & (family.above is None), "above")
        low, high = reach(family.distribution)
        bounded = (below & (marks.lower > low)) | (above & (marks.upper < high))
        if not isinstance(family.distribution, Gaussian):
            reason = "a range with two ends needs a Normal or LogitNormal distribution. Pass drop=['LIMIT']."
            refuse(data, marks.columns[-1] if marks.columns else name, bounded, reason)
        return True
    if isinstance(family, CensoredNormal):
        (low, high), scores = family.support(), data.observed(name)
        is_bounded = np.isfinite(marks.lower[below]).any() or np.isfinite(marks.upper[above]).any()
        return bool((scores[below] == low).all() and (scores[above] == high).all() and not is_bounded)
    # A likelihood that the user wrote may read the flag itself.
    flags = {fold(column) for column in marks.columns} | {fold(flag) for flag in FLAGS}
    return any(isinstance(item.label, Input) and fold(item.label.name) in flags for item in columns)


def _require_limit(data: Data, name: str, lacking: np.ndarray, side: str) -> None:
    if lacking.any():
        raise data.error(
            lambda place: (
                f"{name} is {side} a limit in {place(int(lacking.argmax()), name)}, and neither that row nor the model "
                f"says which. Give tw.Censored the limit as {side}=, a number or a column."
            )
        )


def mark_values(mark: Mark, data: Data) -> np.ndarray:
    """A field of `Marks` on every row."""
    found = data.censoring(mark.name)
    marks = Marks() if found is None else Marks(1, found.side, *np.clip([found.lower, found.upper], -OPEN, OPEN))
    return np.zeros(len(data)) + vars(marks)[mark.part]
