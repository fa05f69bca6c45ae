"""A text file's cells, gathered a batch at a time so that they are never all held as text."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from trialwright.data.columns import EXACT_DIGITS


def gather(batches: Iterable[pa.RecordBatch], width: int) -> pd.DataFrame:
    """Columns of text, but integers for those whose every cell can be written back from its integer, to the letter.

    Nothing is interpreted here: a gap, a sign, a space or a leading zero anywhere leaves the whole column as text.
    """
    columns: list[list[Any]] = [[] for _ in range(width)]
    for batch in batches:
        for parts, texts in zip(columns, batch.columns, strict=True):
            is_text = parts and isinstance(parts[-1], pa.Array)
            parts.append(texts if is_text else _packed(texts))
    return pd.DataFrame({number: _joined(parts) for number, parts in enumerate(columns)}, copy=False)


def _packed(texts: pa.Array) -> Any:
    """The texts as the narrowest integers, if that loses nothing."""
    if texts.null_count or not len(texts):
        return texts
    offsets = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset :]
    letters = np.frombuffer(texts.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[len(texts)]]
    if not len(letters) or letters.min() < ord("0") or letters.max() > ord("9"):
        return texts
    try:
        values = texts.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:  # An empty cell, or too many digits.
        return texts
    largest = int(values.max())
    if largest >= 10**EXACT_DIGITS:
        return texts
    values = values.astype(np.min_scalar_type(-largest - 1))
    # Only leading zeros can make the texts longer than their numbers' digits.
    digits = len(values) + sum(np.count_nonzero(values >= 10**power) for power in range(1, len(str(largest))))
    return values if digits == len(letters) else texts


def _joined(parts: list[Any]) -> Any:
    if parts and isinstance(parts[-1], np.ndarray):
        return np.concatenate(parts, dtype=np.int64)
    texts = [pa.array(part).cast(pa.large_string()) if isinstance(part, np.ndarray) else part for part in parts]
    return pd.array(pa.chunked_array(texts, pa.large_string()), dtype="str")
