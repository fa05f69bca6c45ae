"""A program on many rows, arranged so that the processor seldom waits.

A row's formula is a long chain of steps, each of which waits for the last, and is too long for the processor to see the
next row. So the rows go in short runs, and a run goes in legs: small loops that each take one slow link of the chain
through all of its rows.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

import casadi as ca

from trialwright.kernels.arrays import Array
from trialwright.kernels.builder import Operand, Register
from trialwright.kernels.program import MASKS, Inputs, Program

ROWS_A_RUN = 8
_SLOW = {ca.OP_EXP, ca.OP_EXPM1, ca.OP_LOG, ca.OP_LOG1P, ca.OP_INV, ca.OP_SQRT}
_SLOW_A_LEG = 2
_LONG_WAY = 20  # instructions that lead to a slow one, and are then a leg of their own
_CHEAPER_AGAIN = {ca.OP_INPUT, ca.OP_CONST, *MASKS}  # than to keep


@dataclass(frozen=True)
class _Leg:
    """Instructions of a program: its own; those that it takes from earlier legs; and those that later ones take."""

    written: list[int]
    taken: list[int]
    kept: list[int]


def _slow_links(program: Program, started: Collection[int], inputs: Iterable[str]) -> Iterator[list[int]]:
    """The slow instructions that these inputs decide, a few at a time that do not wait for each other."""
    depths, slow = dict[int, int](), list[int]()
    for position in program.decided_by(inputs):
        depths[position] = max((depths[k] for k in program.operands(position)), default=0)
        if program.code(position) in _SLOW and position not in started:
            depths[position] += 1
            slow.append(position)
    for _, group in groupby(sorted(slow, key=lambda k: (depths[k], program.operands(k))), depths.__getitem__):
        alike = list(group)
        yield from (alike[k : k + _SLOW_A_LEG] for k in range(0, len(alike), _SLOW_A_LEG))


def _legs(program: Program, started: Collection[int], inputs: Iterable[str]) -> list[_Leg]:
    """The last has whatever is left."""
    known, written, taken = set(started), list[list[int]](), list[set[int]]()

    def worth_keeping(positions: Iterable[int]) -> list[int]:
        return [position for position in positions if program.code(position) not in _CHEAPER_AGAIN]

    def add(wanted: list[int]) -> None:
        written.append(own := program.leading_to(wanted, known))
        taken.append(set(wanted).union(*map(program.operands, own)).difference(own, started))
        known.update(worth_keeping(own))

    for link in _slow_links(program, started, inputs):
        if len(worth_keeping(program.leading_to(link, known))) > _LONG_WAY:
            add(worth_keeping(operand for position in link for operand in program.operands(position)))
        add(link)
    add(program.results)
    kept = set[int]().union(*taken)
    return [_Leg(own, sorted(given), sorted(kept.intersection(own))) for own, given in zip(written, taken, strict=True)]


@contextmanager
def runs(count: Register) -> Iterator[tuple[Register, Register]]:
    """A loop over the runs of so many rows. It yields the first row and the length."""
    b = count.builder
    with b.loop(0, b.binary("udiv", count + (ROWS_A_RUN - 1), ROWS_A_RUN)) as run:
        first = run * ROWS_A_RUN
        yield first, b.integer("smin", count - first, ROWS_A_RUN)


@contextmanager
def last_leg(
    program: Program,
    started: Mapping[int, Operand],
    names: Iterable[str],
    length: Register,
    inputs: Callable[[Register], Inputs],
) -> Iterator[tuple[Register, dict[int, Operand]]]:
    """Takes a run as far as the named inputs allow. `inputs` gives those that have not `started`, for a place in it.

    The body is a loop over the places, and gets what is known at each, for `Program.finish`.
    """
    b, (*ahead, rest) = length.builder, _legs(program, started, names)
    slots = {position: k for k, position in enumerate(position for leg in ahead for position in leg.kept)}
    kept = Array.unset(b, ROWS_A_RUN, len(slots))

    def known(leg: _Leg, place: Register) -> dict[int, Operand]:
        return {**started, **{position: kept[place, slots[position]] for position in leg.taken}}

    for leg in ahead:
        with b.loop(0, length) as place:
            values = program.write(b, leg.written, inputs(place), known(leg, place))
            for position in leg.kept:
                kept[place, slots[position]] = values[position]
    with b.loop(0, length) as place:
        yield place, known(rest, place)
