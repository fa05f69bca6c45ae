"""Observations beyond a limit of measurement."""

import re
from itertools import product

import numpy as np
import pandas as pd

from trialwright.data.columns import as_numbers, flagged, gaps, plain
from trialwright.data.names import conventional, counted, match_column
from trialwright.data.tidy.checks import BEYOND_LIMIT, HOW_TO_CENSOR
from trialwright.data.tidy.dosing import refuse
from trialwright.data.tidy.events import has_events
from trialwright.data.tidy.trial import Data

_BELOW_LIMIT = "blq|bql|bloq"


def check_censoring(data: Data) -> list[str]:
    frame = data.frame
    # Elsewhere CENS is more likely the endpoint of a survival table.
    if not (has_events(frame) or (data.time and conventional(frame, ["dv|y|conc|obs(ervation)?"]))):
        return []
    if not conventional(frame, [f"cens|limit|{_BELOW_LIMIT}"]):
        return []
    score = match_column(frame, "DV")
    rows = data.observation_rows & (~gaps(frame[score]) if score else True)
    advice = "If the column means something else, rename it."
    if name := match_column(frame, "CENS"):
        numbers, text = as_numbers(frame[name])
        censored = rows & ((np.nan_to_num(numbers) != 0) | (text & flagged(frame[name])))
        reason = f"censoring by a column is not supported. {HOW_TO_CENSOR} Then pass drop=[{name!r}] (--drop {name})."
        refuse(data, "CENS", censored, f"{reason} {advice}")
    if name := match_column(frame, "LIMIT"):
        limited = rows & np.isfinite(as_numbers(frame[name])[0])
        refuse(data, "LIMIT", limited, f"a limit for each row is not supported. {HOW_TO_CENSOR} {advice}")
    below = {name: int((rows & flagged(frame[name])).sum()) for name in conventional(frame, [_BELOW_LIMIT])}
    return [
        f"{name} marks {counted(count, 'observation')}, which only a model that uses {name} treats as censored."
        for name, count in below.items()
        if count
    ]


def with_limits_shown(frame: pd.DataFrame) -> pd.DataFrame:
    """CDISC leaves a numeric result blank where its text is such as <1.0. This puts the text there, to be refused."""
    for numeric, written in (("aval", "avalc"), ("..stresn", "..stresc|..orres")):
        for name, other in product(conventional(frame, [numeric]), conventional(frame, [written])):
            texts = frame[other][frame[name].isna().to_numpy()]
            beyond = [text for text in texts.dropna().unique() if re.search(BEYOND_LIMIT, str(text))]
            if beyond:
                rows = frame[name].isna().to_numpy() & frame[other].isin(beyond).to_numpy()
                spelt = frame[name].map(plain, na_action="ignore").astype("str")
                frame = frame.assign(**{name: pd.array(np.where(rows, frame[other], spelt), dtype="str")})
    return frame
