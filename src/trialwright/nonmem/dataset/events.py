"""A table of NONMEM's items as a trial's data.

The two do not always agree on an item: CMT 0 is the default compartment there and the first here, and a row that ADDL
adds is no record there. So the code reads a copy of each such item, NM_<item>, as NONMEM would hand it over. A copy
that turns out to equal its item wherever it matters is dropped again.
"""

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.columns import changes
from trialwright.data.names import counted, unused_name
from trialwright.data.reading.doses import check_doses, with_doses_written_out
from trialwright.data.tidy.dosing import refuse
from trialwright.data.tidy.origin import Origin
from trialwright.errors import InputError
from trialwright.nonmem.remarks import Remarks
from trialwright.nonmem.stream.subroutines import Kinetics

PREFIX = "NM_"
ADDED = f"{PREFIX}ADDED"  # 1 on the rows that ADDL adds
REPLICATES = f"{PREFIX}L2_RECORD"  # numbers the runs of records with one L2
DOSE_ITEMS = ("EVID", "AMT", "RATE", "SS", "II", "ADDL", "CMT")
COPIED = ("TIME", "DV", "MDV", *DOSE_ITEMS)
# These mean something to trialwright, and to NONMEM nothing.
_RENAMED = ("DUR", "TINF", "ADM", "CENS", "LIMIT", "BLQ", "BQL", "BLOQ")
_OUTPUT_NUMBERS = (100, 1000)


def column_of(item: str) -> str:
    """The column that the code reads for an item."""
    return f"{PREFIX}{item}" if item in (*COPIED, *_RENAMED) or item.startswith(PREFIX) else item


def compartment_numbers(items: np.ndarray, kinetics: Kinetics) -> np.ndarray:
    """Of the values of CMT or PCMT, whatever their sign."""
    return np.where(np.isin(np.abs(items), _OUTPUT_NUMBERS), kinetics.output, np.abs(items))


def trial_data(
    table: pd.DataFrame, name: str, kinetics: Kinetics | None, calls_at_doses: bool, remarks: Remarks
) -> Data:
    """With `calls_at_doses`, as for CALLFL=-2, the code sees the dose items of the doses that ADDL adds."""
    table = _without_ignored(table, remarks)
    if kinetics:
        table = _with_events(table, name)
    table = table.assign(MDV=table.get("MDV", 0.0), ID=table.get("ID", 1.0))
    frame = table.rename(columns=column_of)
    begins = changes(table["ID"].to_numpy())
    own = _items_for_predpp(table, kinetics) if kinetics else _items_for_pred(table, begins)
    frame = pd.concat([frame[["ID"]], own, frame.drop(columns="ID")], axis=1)
    if (table["ID"] == table["ID"].round()).all() and table["ID"].abs().max() < 2**53:
        frame["ID"] = frame["ID"].astype(np.int64)
    subject = ("ID",)
    if again := int(begins.sum()) - table["ID"].nunique():
        remarks.note(f"An ID comes back after another {counted(again, 'time')}. As in NONMEM, each is a new subject.")
        frame[number := unused_name(frame, "SUBJECT")] = np.cumsum(begins)
        subject = (number,)
    if "L2" in table:
        frame[REPLICATES] = np.cumsum(begins | changes(table["L2"].to_numpy()))
    if renamed := [item for item in table if item in _RENAMED]:
        remarks.note(f"NONMEM gives {', '.join(renamed)} no meaning, so in the data that has the prefix {PREFIX}.")
    data = Data(frame, subject, "TIME" if "TIME" in own else None, repeats=True, origin=Origin(name))
    if not data.observation_rows.any():
        raise InputError(f"No record of {name} is an observation: MDV, EVID or a dose rules out each.")
    return _with_doses(data, kinetics, calls_at_doses) if kinetics else data


def _without_ignored(table: pd.DataFrame, remarks: Remarks) -> pd.DataFrame:
    if "MDV" not in table or not (ignored := table["MDV"].isin([100, 101])).any() or ignored.all():
        return table
    remarks.note(f"Left out {counted(int(ignored.sum()), 'record')} with MDV 100 or 101, which estimation ignores.")
    return table[~ignored]


def _with_events(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """With EVID and MDV, as NM-TRAN supplies them."""
    if "TIME" not in table:
        raise InputError(f"PREDPP needs the item TIME, and $INPUT does not name it for {name}.")
    if "EVID" not in table:
        doses = (table.filter(["AMT", "RATE", "SS"]) != 0).any(axis=1)
        table = table.assign(EVID=np.where(doses, 1.0, 2.0 * (table.get("MDV", 0) != 0)))
    return table if "MDV" in table else table.assign(MDV=(table["EVID"] != 0) * 1.0)


def _items_for_pred(table: pd.DataFrame, begins: np.ndarray) -> pd.DataFrame:
    """$PRED knows no events, and takes its records in any order."""
    kept = ["DV", "MDV"]
    if "TIME" in table and (begins | (np.diff(table["TIME"], prepend=0) >= 0)).all():
        kept.insert(0, "TIME")
    if "AMT" in table and (table["AMT"] >= 0).all():
        kept.append("AMT")
    return table[kept]


def _items_for_predpp(table: pd.DataFrame, kinetics: Kinetics) -> pd.DataFrame:
    own = table.filter(COPIED)
    doses = own["EVID"].isin([1, 4])
    if "AMT" not in own:
        own["AMT"] = 0.0
    if "CMT" in own or kinetics.default_dose != 1:
        given = own["CMT"] if "CMT" in own else 0 * own["EVID"]
        own["CMT"] = given.mask(doses & (given == 0), kinetics.default_dose).abs()
    return own


def _with_doses(data: Data, kinetics: Kinetics, calls_at_doses: bool) -> Data:
    frame = data.frame
    back = ~changes(data.row_subjects) & (np.diff(frame["TIME"], prepend=0) < 0) & ~frame["EVID"].isin([3, 4])
    refuse(data, "TIME", back.to_numpy(), "the record before it is later. Only a reset (EVID 3 or 4) can go back.")
    if "CMT" in frame:
        given = frame[column_of("CMT")].to_numpy() if column_of("CMT") in frame else frame["CMT"].to_numpy()
        known = np.isin(compartment_numbers(given, kinetics), range(kinetics.output + 1))
        doses = frame["EVID"].isin([1, 4]).to_numpy()
        known &= ~doses | ((given >= 0) & (given < kinetics.output))
        reason = f"the model has {counted(kinetics.output - 1, 'compartment')} and one for the output."
        refuse(data, "CMT", ~known & (frame["EVID"] != 3).to_numpy(), reason)
    data = with_doses_written_out(check_doses(data))
    added = data.frame.index.duplicated()
    if not added.any():
        return data
    frame = data.frame
    columns = {ADDED: added * 1.0, "DV": frame["DV"].mask(added, 0.0)}
    for item in ("DV", "MDV", *DOSE_ITEMS) if calls_at_doses else ():
        if (copy := column_of(item)) in frame:
            columns[copy] = frame[copy][~added].reindex(frame.index)
    return data.with_columns(**{name: np.asarray(values) for name, values in columns.items()})


def switches(data: Data, kinetics: Kinetics, number: int, begins_on: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each row, whether a compartment was on up to it, and whether it is on after it."""
    frame = data.frame
    kinds = frame["EVID"].to_numpy()
    named = compartment_numbers(frame["CMT"].to_numpy(), kinetics) if "CMT" in frame else np.isin(kinds, (1, 4))
    negative = frame[column_of("CMT")].to_numpy() < 0 if column_of("CMT") in frame else np.zeros(len(frame), dtype=bool)
    negative = negative & np.isin(kinds, (0, 2))
    begins = changes(data.row_subjects) | np.isin(kinds, (3, 4))
    status = np.where(begins, float(begins_on), np.nan)
    status[(named == number) & np.isin(kinds, (1, 2, 4))] = 1
    status[(named == number) & negative] = 0
    after = pd.Series(status).ffill().to_numpy() == 1
    return np.where(begins, begins_on, np.roll(after, 1)), after
