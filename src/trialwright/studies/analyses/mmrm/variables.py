"""What the names in a formula stand for in a trial."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.data.columns import find_level
from trialwright.data.names import fold, follows
from trialwright.errors import InputError, suggestion
from trialwright.studies.analyses.mmrm.arithmetic import Arithmetic
from trialwright.studies.analyses.mmrm.formula import Name
from trialwright.studies.analyses.visit_scores import Arms, Visits, baselines

# Columns whose numbers are codes, so that a slope on them would mean nothing.
_PLACES = r"(pool(ed)?)?(site|cent(er|re)|clinic|inv(estigator)?|country|region|strat(um|a))(id|no|gr\d*)?n?"


@dataclass(frozen=True, eq=False)
class Variable:
    """Numbers, or for a factor positions in `levels`; NaN where missing."""

    name: str
    values: np.ndarray  # (subjects, 1); or (subjects, visits) if it changes within a subject
    levels: tuple[str, ...] | None = None

    @property
    def changes(self) -> bool:
        return self.values.shape[1] > 1


@dataclass(frozen=True, eq=False)
class Variables:
    """Of one score. A column that only names the arms or the visits anew is `arm` or `visit` itself."""

    data: Data
    score: str
    arms: Arms
    visits: Visits
    arm: Variable
    visit: Variable

    @classmethod
    def of(cls, data: Data, score: str, arms: Arms, visits: Visits) -> "Variables":
        arm = Variable(arms.column, arms.codes[:, None] * 1.0, arms.levels)
        visit = Variable(visits.column, np.arange(len(visits.labels))[None] * 1.0, visits.labels)
        return cls(data, score, arms, visits, arm, visit)

    def arm_position(self, typed: Any) -> int:
        """Among `arms.levels`, of an arm as a user would type it."""
        column = self.arms.column
        return find_level(column, self.arms.levels, self.data.labels(column)[1][self.data.level(column, typed)])

    def find(self, name: Name) -> Variable:
        if not name.is_computed:
            return self._named(name.text, as_factor=False)
        arithmetic = Arithmetic.of(name.text)
        if (column := arithmetic.factor) is not None:
            return self._named(column, as_factor=True)
        numbers, zeros = {word: self._numbers(word) for word in arithmetic.words}, np.zeros((len(self.arms.codes), 1))
        values = arithmetic(numbers.__getitem__) + zeros
        if (~np.isfinite(values) & ~np.isnan(sum(numbers.values(), zeros))).any():
            raise InputError(f"{name.text} has no finite value for some subjects, as the log of 0 has none.")
        return Variable(name.text, values, ("no", "yes") if arithmetic.is_condition else None)

    def baseline(self) -> Variable | None:
        values = baselines(self.data, self.score)
        return None if np.isnan(values).all() else Variable("baseline", values[:, None])

    def numbers(self, name: str) -> Variable:
        return Variable(name := self.data.column(name), self._by_subject(name, self.data.numbers(name)))

    def column(self, name: str, as_factor: bool = False) -> Variable:
        data, name = self.data, self.data.column(name)
        if not (as_factor or data.is_factor(name)):
            return self.numbers(name)
        codes, levels = data.labels(name)
        return Variable(name, self._by_subject(name, np.where(codes < 0, np.nan, codes)), levels)

    def _named(self, word: str, as_factor: bool) -> Variable:
        """`baseline`, `arm` and `visit` need no column of that name."""
        if fold(word) == "baseline" and not as_factor and (baseline := self.baseline()):
            return baseline
        if word in ("arm", "visit") and column_named(self.data, word) != word:
            return self.arm if word == "arm" else self.visit
        if (name := self._column(word)) in (self.arm.name, self.visit.name):
            return self.arm if name == self.arm.name else self.visit
        variable = self.column(name, as_factor or follows(name, _PLACES))
        like = self.visit if variable.changes else self.arm
        return like if _renames(variable.values, like) else variable

    def _numbers(self, word: str) -> np.ndarray:
        if fold(word) == "baseline" and (baseline := self.baseline()):
            return baseline.values
        return self.numbers(self._column(word)).values

    def _column(self, word: str) -> str:
        if (name := column_named(self.data, word)) == self.data.column(self.score):
            raise InputError(f"{name} is the score, so it cannot be a term too. Its value at time 0 is `baseline`.")
        if name is not None:
            return name
        if fold(word) == "baseline":
            raise InputError(
                f"The term `baseline` needs a score at time 0 or before, and {self.score} has none. Name the column "
                f"that holds it in the formula, or pass baseline={{{self.score!r}: COLUMN}} (--baseline COLUMN)."
            )
        raise InputError(f"The term {word!r} names no column. {suggestion(word, self.data.frame.columns)}")

    def _by_subject(self, name: str, values: np.ndarray) -> np.ndarray:
        """From each row's value. If a subject's differ, only those on rows with a score after baseline count."""
        data, visits = self.data, self.visits
        own = np.fmax.reduceat(values, data.starts[:-1])
        if not (np.fmin.reduceat(values, data.starts[:-1]) < own).any():
            return own[:, None]
        subjects, scored = data.row_subjects[visits.rows], values[visits.rows]
        own[subjects[~np.isnan(scored)]] = scored[~np.isnan(scored)]
        if ((scored == own[subjects]) | np.isnan(scored)).all():
            return own[:, None]
        data.require(name, np.bincount(visits.rows, minlength=len(data)) > 0)
        table = np.full((len(own), len(visits.labels)), np.nan)
        table[subjects, visits.codes] = scored
        if (table[subjects, visits.codes] != scored).any():
            raise InputError(f"{name} differs between scores of one subject that are averaged, so it cannot be a term.")
        # A column of the schedule, such as the planned week, is known at the visits that a subject missed too.
        usual = np.fmax.reduce(table, axis=0)
        return np.tile(usual, (len(own), 1)) if (scored == usual[visits.codes]).all() else table


def column_named(data: Data, word: str) -> str | None:
    try:
        return data.column(word)
    except InputError:
        return None


def _renames(values: np.ndarray, factor: Variable) -> bool:
    """Whether the values are one for each level of the factor, and all different."""
    codes, each = factor.values.astype(np.int64), np.empty(len(factor.levels or ()))
    each[codes] = values[: len(codes)]
    return bool((each[codes] == values).all()) and len(set(each.tolist())) == len(each)
