"""The older RxODE's codes for doses, which nlmixr's data sets use, as NONMEM's items."""

import numpy as np
import pandas as pd

from trialwright.data.tidy.dosing import on_rows
from trialwright.data.tidy.events import item
from trialwright.data.tidy.trial import Data
from trialwright.data.tidy.values import refuse

_INFUSION = 10_000


def with_rxode_doses_translated(data: Data) -> Data:
    """EVID 201 is a bolus into compartment 2. EVID 10201 starts an infusion at the rate AMT, or ends it at -AMT."""
    kinds = item(data.frame, "EVID")
    if kinds is None or not (coded := (kinds % _INFUSION > 100) & (kinds < 2 * _INFUSION) & (kinds % 100 == 1)).any():
        return data
    places, given = kinds % _INFUSION // 100, on_rows(data, "CMT")
    refuse(data, "CMT", coded & (given != 0) & (given != places), "RxODE's code in EVID names another compartment.")
    columns = {"EVID": np.where(coded, 1, kinds), "CMT": np.where(coded, places, given)}
    if (infusions := coded & (kinds > _INFUSION)).any():
        amounts, rates = on_rows(data, "AMT"), on_rows(data, "RATE", ~infusions)
        starts, ends = _pairs(data, np.flatnonzero(infusions & (amounts != 0)), places, amounts)
        rates[starts] = amounts[starts]
        amounts[starts] *= data.times[ends] - data.times[starts]
        amounts[ends], columns["EVID"][ends] = 0, 2
        columns |= {"AMT": amounts, "RATE": rates}
    return data.with_columns(**columns).noting(f"RxODE's codes in EVID, such as {kinds[coded][0]:.0f}, became doses.")


def _pairs(data: Data, rows: np.ndarray, places: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row that starts each infusion, and the one that ends it."""
    keys = {"period": data.row_periods, "place": places, "size": np.abs(rates), "ends": rates < 0}
    table = pd.DataFrame(keys).iloc[rows].assign(row=rows)
    table["turn"] = table.groupby(list(keys)).cumcount()
    pairs = table[~table["ends"]].merge(table[table["ends"]], on=["period", "place", "size", "turn"])
    pairs = pairs[pairs["row_x"] < pairs["row_y"]]
    starts, ends = pairs["row_x"].to_numpy(), pairs["row_y"].to_numpy()
    alone = np.isin(np.arange(len(data)), np.setdiff1d(rows, [*starts, *ends]))
    refuse(data, "EVID", alone, "RxODE's infusion needs a row with its rate in AMT, then one with the negative of it.")
    return starts, ends
