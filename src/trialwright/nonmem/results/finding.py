"""The results that lie beside a stream."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from trialwright.errors import InputError
from trialwright.nonmem.files import find
from trialwright.nonmem.remarks import Remarks
from trialwright.nonmem.results.listing import read_listing, with_more_digits
from trialwright.nonmem.results.tables import Results, read_ext, read_phi
from trialwright.nonmem.translation.parameters import Element

_LISTINGS = (".lst", ".res", ".out")


def results_for(
    base: Path, is_listing: bool, ext_name: str, elements: Sequence[Element], remarks: Remarks
) -> Results | None:
    """From the files whose names differ from `base` only in their ends. Those that cannot be used are noted."""

    def beside(*suffixes: str) -> Path | None:
        return next(filter(None, (find(base.parent, base.stem + suffix) for suffix in suffixes)), None)

    listing = base if is_listing else beside(*_LISTINGS)
    ext = (find(base.parent, ext_name) if ext_name else None) or beside(".ext")
    found: list[Results] = []
    for path in filter(None, (ext, listing)):
        try:
            found.append(_checked(read_ext(path) if path == ext else _of_listing(path, elements), elements))
        except InputError as error:
            remarks.note(f"{error} It is not used.")
    if not found:
        return None
    results = replace(found[0], seconds=found[-1].seconds, observations=found[-1].observations, stream=found[-1].stream)
    if phi := beside(".phi"):
        try:
            results = replace(results, individuals=read_phi(phi))
        except InputError as error:
            remarks.note(f"{error} It is not used.")
    return results


def _of_listing(path: Path, elements: Sequence[Element]) -> Results:
    results, iteration = read_listing(path)
    candidates = [{own.label: own.initial} for own in elements if own.fixed]
    candidates.append({own.label: own.initial for own in elements})  # if it only evaluated them
    free = [own.label for own in elements if not own.fixed]
    if len(iteration) == len(free):  # an iteration gives each matrix column by column
        by_column = sorted(
            free, key=lambda label: ("TOS".index(label[0]), [*map(int, re.findall("[0-9]+", label))][::-1])
        )
        candidates += [dict(zip(labels, iteration, strict=True)) for labels in (free, by_column)]
    return with_more_digits(results, candidates)


def _checked(results: Results, elements: Sequence[Element]) -> Results:
    thetas = [label for label in results.estimates if label.startswith("THETA")]
    lacking = [own for own in elements if not abs(results.estimates.get(own.label, math.nan)) < 1e100]
    if any(not own.fixed for own in lacking):
        raise InputError(f"{results.source} has no estimate of {lacking[0].label}, so it is not of this stream.")
    if len(thetas) > sum(own.label.startswith("THETA") for own in elements) > 0:
        raise InputError(f"{results.source} has more THETAs than the stream, so it is not of this stream.")
    ofv = results.ofv if results.ofv is not None and math.isfinite(results.ofv) else None
    return replace(results, ofv=ofv, estimates=results.estimates | {own.label: own.initial for own in lacking})
