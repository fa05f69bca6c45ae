"""Likelihoods of times to events, which streams write by hand in many ways.

The way does not matter here. Y is worked out on every record of the data, with random values for the parameters and
for a supposed cumulative hazard. It is an event's if each record then has an event's likelihood.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, walk
from trialwright.modeling.structure import TIME
from trialwright.nonmem.dataset.events import PREFIX
from trialwright.nonmem.stream.estimation import MINUS_2LL
from trialwright.nonmem.translation.algebra import Names, make, rewritten
from trialwright.nonmem.translation.equations import Equations
from trialwright.nonmem.translation.parameters import Parameters
from trialwright.nonmem.translation.program import Call, call
from trialwright.nonmem.translation.rows import Rows, column_names
from trialwright.nonmem.translation.symbols import SCORE, Amount, Kept, data_column, found_in, item

_ENTRY = f"{PREFIX}ENTRY"
_TOLERANCE = 1e-6  # of a record's likelihood. Streams add tiny numbers to the time, and not the same one everywhere
_STEP = 1e-5  # of the time, for the slope of a cumulative hazard
_MOST_FORMULAS = 40
_Given = dict[Expression, np.ndarray]


@dataclass(frozen=True, eq=False)
class Survival:
    rows: np.ndarray  # the stream's observations that it stands for
    records: np.ndarray  # 1 for an event, 0 where the subject is known to be free of it, or NaN
    family: Call


@dataclass(frozen=True, eq=False)
class _Candidate:
    rows: np.ndarray
    definition: Call
    given: _Given  # of every leaf but the kept variables
    accumulated: np.ndarray
    hazard: Expression | np.ndarray
    visits: np.ndarray  # the rows on which the code keeps the cumulative hazard for later


@dataclass(frozen=True, eq=False)
class SurvivalSearch:
    equations: Equations
    rows: Rows
    parameters: Parameters
    names: Names

    def among(self, written: np.ndarray, observed: np.ndarray) -> Iterator[Survival]:
        """`written` are the observations whose Y is a likelihood."""
        columns = self.rows.columns
        if not written.any() or "TIME" not in columns or (columns.get("EVID", 0) * ~self.rows.first >= 3).any():
            return
        for candidates in (self._compartments, self._formulas):
            for candidate in candidates(written):
                if not (candidate.rows & ~written).any() and (found := self._tested(candidate, observed)):
                    written = written & ~found.rows
                    yield found

    def _given(self) -> _Given:
        return self.rows.drawn(self.equations.roots(), self.parameters)

    def _compartments(self, written: np.ndarray) -> Iterator[_Candidate]:
        """Those that start empty and only fill up."""
        equations, rows, times = self.equations, self.rows, self.rows.columns["TIME"]
        needs, starts = rows.needs([(equations.y, written)]), times[rows.first][rows.subjects]
        memory = [value for own, value in equations.carried.items() if own in needs]
        kept = rows.needs([(value, rows.first | True) for value in memory])
        for own in equations.compartments:
            if own.amount not in needs or {"initial", "kept"} & set(own.options) or rows.doses(own.number).any():
                continue
            # With a hazard that reads an amount, the engine starts all compartments at time 0.
            if (starts < 0).any() or (starts.any() and found_in([own.derivative], Amount)):
                continue
            rows.columns[_ENTRY] = starts
            steps = ~rows.first & (np.diff(times, prepend=0) > 0)
            sizes = steps * np.random.default_rng(0).uniform(0.5, 1.5, len(rows))
            sizes = np.cumsum(sizes / np.maximum(np.bincount(rows.subjects, steps), 1)[rows.subjects])
            accumulated = sizes - sizes[rows.first][rows.subjects]
            yield _Candidate(
                needs[own.amount],
                call("tw.Event", own.derivative, **({"entry": data_column(_ENTRY)} if starts.any() else {})),
                self._given() | {own.amount: accumulated},
                accumulated,
                own.derivative,
                kept.get(own.amount, rows.first & False),
            )

    def _formulas(self, written: np.ndarray) -> Iterator[_Candidate]:
        """Parts of Y that depend on the time alone and start at 0, or at 1 as a probability of survival does."""
        rows, clock = self.rows, item("TIME")
        if not written.any() or (rows.columns["TIME"] < 0).any():
            return
        moving = {
            name for name in column_names([self.equations.y]) if rows.varies_within_subjects(name, rows.first | True)
        }
        timed, unfit = {clock}, {SCORE, *map(data_column, moving - {clock.label.name})}
        unfit |= {*found_in([self.equations.y], Amount), *found_in([self.equations.y], Kept)}
        for part in walk([self.equations.y]):
            for marked in (timed, unfit):
                marked.update([part] if not marked.isdisjoint(part.arguments) else [])
        parts = [part for part in walk([self.equations.y]) if part in timed - unfit and "parameter" in part.kinds]
        given = self._given() if parts else {}
        for part in parts[-_MOST_FORMULAS:]:
            at_zero = self._values([part], given | {clock: 0 * given[clock]})[0]
            if not (is_survival := np.allclose(at_zero, 1, atol=0)) and not np.allclose(at_zero, 0):
                continue
            cumulative = make("negative", make("log", part)) if is_survival else part
            now, before, after = (
                self._values([cumulative], given | {clock: given[clock] * (1 + step)})[0] for step in (0, -_STEP, _STEP)
            )
            with np.errstate(all="ignore"):
                hazard = (after - before) / (2 * _STEP * given[clock])
            definition = call("tw.Event", cumulative_hazard=rewritten([cumulative], {clock: TIME}, self.names)[0])
            y = rewritten([self.equations.y], {part: TIME}, {})[0]
            if (own := rows.needs([(y, written)]).get(TIME)) is not None:
                yield _Candidate(own, definition, given, now, hazard, rows.first & False)

    def _values(self, roots: list[Expression], given: _Given) -> list[np.ndarray]:
        return [np.broadcast_to(values, len(self.rows)) for values in compute(roots, given)]

    @np.errstate(all="ignore")
    def _tested(self, candidate: _Candidate, observed: np.ndarray) -> Survival | None:
        equations, rows, own, total = self.equations, self.rows, candidate.rows, candidate.accumulated
        if not own.any():
            return None
        roots = [equations.y, equations.y_is, *candidate.definition.expressions()]
        given = candidate.given | rows.remembered(roots, equations.carried, equations.initial, candidate.given)
        y, y_is = self._values(roots[:2], given)
        hazard = candidate.hazard
        hazard = hazard if isinstance(hazard, np.ndarray) else self._values([hazard], given)[0]
        chance = np.where(y_is == MINUS_2LL, np.exp(-y / 2), y)

        covered = rows.latest(total, own)
        visits = candidate.visits & ~own & ~np.isin(rows.columns.get("EVID", 0), (1, 4)) & (total > covered)
        free = rows.latest(total, own | visits)  # up to the last visit

        def is_likelihood(values: np.ndarray) -> np.ndarray:
            return own & (values != 0) & np.isclose(chance, values, rtol=_TOLERANCE, atol=0)

        censored, is_later = is_likelihood(np.exp(covered - total)), total > 0
        exact = is_likelihood(np.exp(covered - total) * hazard) & is_later & ~censored
        between = is_likelihood(np.exp(covered - free) * -np.expm1(free - total)) & ~censored
        events, interval = own & ~censored, not (own == censored | exact).all()
        if not events.any() or (interval and not (own == censored | between).all()):
            return None

        records = np.where(own, events, np.nan)
        if interval:
            records[visits & (rows.latest(own, own, backward=True) > 0)] = 0
        after, times = rows.latest(events, events) > 0, rows.columns["TIME"]
        options = {"interval": True} if interval else {}
        if (after & own).any():
            options["repeated"] = True
        elif (after & observed & (times > rows.latest(times, events))).any():
            options["ends_follow_up"] = False
        definition = candidate.definition
        return Survival(own, records, Call("tw.Event", definition.arguments, {**definition.keywords, **options}))
