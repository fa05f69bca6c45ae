"""Who is who: subjects' identifiers and their arms."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from trialwright.data.columns import (
    SPREADSHEET_ERROR,
    changes,
    distinct,
    encode,
    matching_with,
    only_digits,
    plain,
    texts_of,
)
from trialwright.data.files.cells import merge_spellings
from trialwright.data.names import counted, listed
from trialwright.data.tidy.trial import Data
from trialwright.errors import InputError

_MOST_SUSPECTS = 20


def subject_codes(frame: pd.DataFrame, names: Sequence[str], source: str) -> np.ndarray:
    """Each row's subject, numbered in an order that depends on the labels alone."""
    subjects = None
    for name in names:
        codes, levels = encode(frame[name])
        # A formula that failed identifies nobody.
        is_text = levels.dtype == "str"
        unusable = matching_with("#", texts_of(levels), SPREADSHEET_ERROR) if is_text else levels == np.inf
        if unusable.any():
            codes = np.where(unusable[codes], -1, codes)
        if (codes < 0).any():
            raise InputError(
                f"{name} is missing in row {frame.index[codes.argmin()]} of {source}, so the row belongs to nobody. "
                f'Fill it in, or leave such rows out with where="{name} is not None" (--where).'
            )
        rounded = levels.dtype.kind == "f" and np.abs(levels.to_numpy()).max() >= 2**53
        if rounded or (is_text and matching_with("+", texts_of(levels), r"^\d[.,]\d+[eE]\+(1[5-9]|[2-9]\d)$").any()):
            raise InputError(
                f"{name} in {source} has values such as {plain(levels[-1])}, too long to be stored as numbers: their "
                "last digits are lost, so different subjects may look the same. Export the column again, as text."
            )
        subjects = codes if subjects is None else encode(pd.Series(subjects * len(levels) + codes))[0]
    assert subjects is not None
    return subjects


def with_spellings_merged(
    frame: pd.DataFrame, names: Sequence[str], time: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """Makes a01 and A01 one subject, unless both have a row at one time and so are two people."""
    notes = []
    keys = [*names, *([time] if time else [])]
    for name in names:
        column, merged = merge_spellings(frame[name]) if frame[name].dtype == "str" else (frame[name], [])
        if merged:
            joined = frame.assign(**{name: column.array})
            if joined.duplicated(keys).sum() == frame.duplicated(keys).sum():
                frame = joined
                notes.append(f"In {name}, {listed(merged, 4)}.")
            else:
                notes.append(f"Labels in {name} that differ only in letter case were kept apart, as they share times.")
    return frame, notes


def check_identifiers(data: Data) -> Data:
    """Notes the few IDs that are not numbers where the rest are, and refuses one that is a slip of the pen."""
    for name in data.subject if data.time else ():
        column = data.frame[name]
        if column.dtype != "str" or not only_digits(distinct(column)[0]).any():
            continue
        labels = data.subjects.get_level_values(name)
        odd = np.flatnonzero(~only_digits(texts_of(labels)))
        if len(odd) and 4 * len(odd) <= len(labels):
            _check_not_comments(data, name, labels[odd], int(data.starts[odd[0]]))
            for subject in odd[np.diff(data.starts)[odd] == 1][:_MOST_SUSPECTS]:
                _check_not_stray(data, name, int(data.starts[subject]))
            data = data.noting(
                f"{name} is a number except in {counted(len(odd), 'subject')}: "
                f"{listed(map(repr, labels[odd].unique()), 4)}. Check that these are not other subjects, mistyped."
            )
    return data


def _check_not_comments(data: Data, name: str, labels: pd.Index, row: int) -> None:
    """Refuses a few IDs such as C6 among numbers in the first column, which NONMEM's IGNORE=C would leave out."""
    if name == data.frame.columns[0] and labels.str.fullmatch(r"[Cc] ?\d+").all():
        label = labels[0]
        raise InputError(
            f"{name} is {label!r} in {data.place(row)}, among IDs that are numbers. If the C marks a comment, as in "
            f'NONMEM, leave such rows out with where="{name} != {label!r}" (--where). If it is a subject, give it a '
            f'number of its own with recode= (--recode "{name}:{label}=NUMBER").',
            anonymous=f"{name} in {data.place(row)} starts with C, which may mark a comment.",
        )


def _check_not_stray(data: Data, name: str, row: int) -> None:
    """Refuses a subject of one row, such as "ca. 12", that fills a gap in the times of subject 12."""
    keys = data.frame[list(data.subject)]
    label = keys[name].iloc[row]
    number = re.sub(r"^\D+|\D+$", "", label)
    if not number.isdigit():
        return
    wanted = keys.iloc[row].to_dict() | {name: number}
    owner = np.all([keys[key] == value for key, value in wanted.items()], axis=0)
    if owner.any() and data.times[row] not in data.times[owner]:
        raise InputError(
            f"{name} is {label!r} in {data.place(row, labelled=True)} alone, and subject {number} has no row at "
            "that time. Correct it, "
            f'or pass recode={{{name!r}: {{{label!r}: {number!r}}}}} (--recode "{name}:{label}={number}"). '
            "If it is another subject, give it a number of its own in that way.",
            anonymous=f"{name} in {data.place(row)} looks like another subject's, mistyped. Correct it.",
        )


def check_arms(data: Data) -> Data:
    """Notes subjects who change arm. An arm that only one of them ever visits is a slip of the pen, and is refused."""
    if data.arm is None:
        return data
    codes, levels = data.labels(data.arm)
    subjects = data.row_subjects
    known = np.flatnonzero(codes >= 0) if codes.min() < 0 else slice(None)
    differs = np.zeros(len(codes), dtype=bool)
    differs[known] = changes(codes[known]) & ~changes(subjects[known])
    if not differs.any():
        return data
    changing = np.unique(subjects[differs])
    for code, level in enumerate(levels):
        rows = np.flatnonzero(codes == code)
        if len(data.starts) > 3 and subjects[rows[0]] == subjects[rows[-1]] and subjects[rows[0]] in changing:
            raise _stray_arm_error(data, level, int(rows[0]))
    place = data.place(int(differs.argmax()))
    return data.noting(f"{data.arm} changes within {counted(len(changing), 'subject')}, first in {place}.")


def _stray_arm_error(data: Data, level: str, row: int) -> InputError:
    arms = listed(map(repr, data.labels(str(data.arm))[1]))
    return data.error(
        lambda place: (
            f"{data.arm} is {level!r} in {place(row)}, but that subject has another arm on other rows, and nobody "
            f"else has this one. The arms are {arms}. Correct the row."
        )
    )
