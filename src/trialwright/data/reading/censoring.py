"""Observations beyond a limit of measurement."""

import re
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.columns import BEYOND_LIMIT, as_numbers, flagged, plain
from trialwright.data.names import conventional, counted, fold, match_column
from trialwright.data.tidy.censoring import FLAGS, usual_scores
from trialwright.data.tidy.events import item
from trialwright.data.tidy.trial import Data
from trialwright.data.tidy.values import refuse
from trialwright.errors import InputError


def with_flags_assigned(data: Data, censored: Any) -> Data:
    """`censored=` as a column of the conventional name for each score, such as cp_BLQ."""
    if censored is None:
        return data
    if not isinstance(censored, Mapping):
        raise InputError("censored= gives each score's flag for values below the limit, such as {'conc': 'FLAG'}.")
    frame, columns = data.frame, {}
    for score, given in censored.items():
        score = data.column(score)
        flag = match_column(frame, f"{score}_{given}") or data.column(given)
        if fold(given) == "cens" and (limit := match_column(frame, "LIMIT")) and flag == data.column(given):
            columns[f"{score}_LIMIT"] = frame[limit].array
        columns[f"{score}_{'CENS' if fold(given) == 'cens' else 'BLQ'}"] = frame[flag].array
    return data.with_columns(**columns)


def with_censoring_noted(data: Data, named: Any) -> Data:
    """Counts the censored scores, and those that MDV leaves out. `named` is `censored=`."""
    frame, notes = data.frame, []
    scores = dict.fromkeys([*data.endpoints, *usual_scores(frame)[:1], *map(data.column, named or ())])
    for name in scores:
        if (marks := data.censoring(name)) is not None and (count := int(np.count_nonzero(marks.side))):
            notes.append(f"{name} has {counted(count, 'censored value')}, for a model with tw.Censored.")
    if scores and data.time and (limit := match_column(frame, "LIMIT")) and not match_column(frame, "CENS"):
        reason = "there is no CENS to say which values it bounds. If it is the limit of quantification, rename it LLOQ."
        refuse(data, limit, data.observation_rows & np.isfinite(as_numbers(frame[limit])[0]), reason)
    if scores and (missing := item(frame, "MDV")) is not None:
        for flag in filter(None, (match_column(frame, name) for name in FLAGS)):
            if count := int((flagged(frame[flag]) & (missing != 0) & ~data.dosing.is_dose).sum()):
                notes.append(
                    f"MDV leaves out {counted(count, 'row')} that {flag} marks as censored, which can bias a fit. To "
                    "use them with tw.Censored, set MDV to 0 there or pass drop=['MDV'] (--drop MDV)."
                )
    return data.noting(*notes) if notes else data


def with_limits_shown(frame: pd.DataFrame) -> pd.DataFrame:
    """CDISC leaves a numeric result blank where its text is such as <1.0. This puts the text there.

    A table of concentrations, known by its column of limits, may have an imputed value there instead.
    """
    is_assay = bool(conventional(frame, ["(a|..)?[lu]loq"]))
    for numeric, written in (("aval", "avalc"), ("..stresn", "..stresc|..orres")):
        for name, other in product(conventional(frame, [numeric]), conventional(frame, [written])):
            unmeasured = frame[name].isna().to_numpy() | is_assay
            texts = frame[other][unmeasured]
            beyond = [text for text in texts.dropna().unique() if re.search(BEYOND_LIMIT, str(text))]
            if beyond:
                rows = unmeasured & frame[other].isin(beyond).to_numpy()
                spelt = frame[name].map(plain, na_action="ignore").astype("str")
                frame = frame.assign(**{name: pd.array(np.where(rows, frame[other], spelt), dtype="str")})
    return frame
