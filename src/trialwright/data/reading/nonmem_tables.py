"""NONMEM's output tables, which have a row for every dose too, whether or not they say which rows those are."""

import numpy as np
import pandas as pd

from trialwright.data.columns import as_numbers, run_starts
from trialwright.data.names import counted, listed, match_column
from trialwright.data.tidy.events import item, observation_rows
from trialwright.errors import InputError

# NONMEM computes these itself, and writes 0 on each row that is no observation.
_RESIDUALS = ("RES", "WRES", "CWRES", "NPDE")


def with_observations_marked(frame: pd.DataFrame, source: str, is_table: bool) -> tuple[pd.DataFrame, list[str]]:
    """A table that lacks MDV with one made from its residuals. Refuses it if those cannot tell doses from scores."""
    residuals = {name: values for name in _RESIDUALS if (values := item(frame, name)) is not None}
    if not (score := match_column(frame, "DV")) or match_column(frame, "MDV") or not (is_table or residuals):
        return frame, []
    scores, rows, predictions = as_numbers(frame[score])[0], observation_rows(frame), item(frame, "PRED")
    if not is_table and predictions is None:
        return frame, []
    unfitted = rows & ~np.isnan(scores) & ~np.any([np.zeros(len(frame)), *residuals.values()], axis=0)
    events_known = bool(match_column(frame, "EVID")) or not rows.all()
    if predictions is not None:
        # A score that equals its prediction has no residual either. Only a first dose is likely to look the same.
        times = item(frame, "TIME")
        unfitted &= (scores != predictions) | ((scores == 0) & (times is None or times == 0) & (not events_known))
    zeros = unfitted & (scores == 0)
    if residuals and (zeros == unfitted).all():
        if not zeros.any():
            return frame, []
        count = counted(int(zeros.sum()), "row")
        note = f"MDV was added: it is 1 in {count} whose {score} and {listed(residuals)} are 0."
        return frame.assign(MDV=(zeros | ~rows).astype(np.int64)), [note]
    # True scores have no residuals either: the table lacks them, or the run had a likelihood of its own.
    if not is_table or events_known:
        return frame, []
    firsts = run_starts(frame[match_column(frame, "ID") or frame.columns[0]])
    suspects = unfitted if residuals and (rows & ~unfitted).any() else zeros
    if suspects[firsts].mean() > 0.5:
        raise InputError(
            f"{source} is a NONMEM table with no MDV, EVID or AMT, so nothing tells whether a row such as "
            f"{frame.index[suspects][0]} is a dose or an observation. Add MDV to $TABLE, or read the run's data set. "
            "If every row is an observation, remove the line TABLE NO."
        )
    return frame, ["The table has no MDV, EVID or AMT, so every row is an observation."] * bool(suspects.any())
