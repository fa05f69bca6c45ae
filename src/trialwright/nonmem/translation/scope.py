"""What the names in a stream's code mean, other than its own variables."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from trialwright.expressions.calculus import ZERO
from trialwright.expressions.graph import Expression, as_expression
from trialwright.expressions.rewriting import of_data
from trialwright.nonmem.dataset.events import ADDED, PREFIX
from trialwright.nonmem.remarks import Refused
from trialwright.nonmem.stream.abbreviations import Abbreviations
from trialwright.nonmem.stream.subroutines import Kinetics
from trialwright.nonmem.translation.algebra import make, value_of
from trialwright.nonmem.translation.parameters import Parameters
from trialwright.nonmem.translation.rows import Rows
from trialwright.nonmem.translation.symbols import Eps, Eta, data_column, item, symbol

ESTIMATION_CALL = 2  # the value of ICALL
# NONMEM's variables that are constant during estimation.
_CONSTANTS = {"IREP": 0, "NREP": 0, "COMACT": 0, "NPDE_MODE": 0, "IPROB": 1, "NPROB": 1, "PRED_IGNORE_DATA_TEST": 0}
_COUNTERS = ("NIREC", "NDREC", "LIREC")  # the subject's number, its record's, and how many records it has
_NOT_TO_SET = {
    **dict.fromkeys(["RPTO", "RPTON"], "repeats records"),
    **dict.fromkeys(["THETA", "ETA", "EPS", "ERR", "OMEGA", "SIGMA"], "is NONMEM's to set"),
    "CORRL2": "correlates the errors of records",
    "I_SS": "starts at a steady state. Give the amounts with A_0",
    "A_U": "changes an amount between doses",
}


@dataclass
class StreamScope:
    labels: dict[str, str]  # the data item of each
    parameters: Parameters
    abbreviations: Abbreviations
    kinetics: Kinetics | None
    rows: Rows
    single_subject: bool  # then the ETAs are the residual errors
    # What the block that is running can read: values such as T, and elements such as ("A", 1).
    reserved: dict[str | tuple[str, int], Expression] = field(default_factory=dict)
    held: dict[str, Expression] = field(default_factory=dict)  # items that it sees as on an earlier record
    always_zero: set[Expression] = field(default_factory=set)  # by 0 FIX. To NM-TRAN they are still random

    def given(self, name: str) -> Expression | None:
        if name in self.labels:
            return self.held.get(self.labels[name], item(self.labels[name]))
        if name in _COUNTERS:
            return self._counter(name)
        return as_expression(_CONSTANTS[name]) if name in _CONSTANTS else self.reserved.get(name)

    def _counter(self, name: str) -> Expression:
        rows = self.rows
        is_record = rows.columns.get(ADDED, np.zeros(len(rows))) == 0
        counts = np.bincount(rows.subjects, is_record)
        earlier = (np.cumsum(counts) - counts)[rows.subjects]
        found = rows.subjects + 1.0, np.cumsum(is_record) - earlier, counts[rows.subjects]
        rows.columns[PREFIX + name] = found[_COUNTERS.index(name)]
        return data_column(PREFIX + name)

    def element(self, name: str, subscripts: Sequence[int]) -> Expression | None:
        if name in ("OMEGA", "SIGMA"):
            return self.parameters.covariance(name, subscripts[0], subscripts[-1])
        if len(subscripts) > 1:
            return None
        if name == "THETA":
            return self.parameters.theta(subscripts[0])
        if name not in ("ETA", "EPS", "ERR"):
            return self.reserved.get((name, subscripts[0]))
        is_error = name != "ETA" or self.single_subject
        variances, _, row = self.parameters.locate(self.matrix_of_errors if is_error else "OMEGA", subscripts[0])
        own = symbol((Eps if is_error else Eta)(subscripts[0]))
        self.always_zero.update([own] if variances.sd(row) is ZERO else [])
        return own

    @property
    def matrix_of_errors(self) -> str:
        return "OMEGA" if self.single_subject else "SIGMA"

    def subscript(self, array: str, label: str) -> Expression | None:
        if choices := self.abbreviations.selections.get((array, label)):
            return self._selected(label, choices)
        if array in ("A", "A_0", "DADT") and self.kinetics:
            names = [own.name for own in self.kinetics.compartments]
            return as_expression(names.index(label) + 1) if label in names else None
        number = self.parameters.subscripts.get(("EPS" if array == "ERR" else array, label))
        return None if number is None else as_expression(number)

    def _selected(self, label: str, choices: list[int]) -> Expression:
        """The label is a data item, alone or joined to the name of a parameter: OCC, OCC_CL or CL_OCC."""
        named = [own for own in self.labels if label == own or label.startswith(f"{own}_") or label.endswith(f"_{own}")]
        if not named or (selector := self.given(max(named, key=len))) is None:
            raise Refused(f"{label} selects by a data item, and names none.")
        chosen = ZERO
        for level, number in reversed(list(enumerate(choices, start=1))):
            chosen = make("where", make("equal", make("floor", selector), level), number, chosen)
        return chosen

    def possible(self, value: Expression) -> list[float] | None:
        if (constant := value_of(value)) is not None:
            return [constant]
        if of_data(value) and len(self.rows):
            return np.unique(self.rows.values(value)).tolist()
        return _outcomes(value)

    def check_assignment(self, name: str) -> None:
        if name in self.labels:
            raise Refused(f"It changes the data item {name}. Change the data file, or use another variable.")
        if name in _NOT_TO_SET:
            raise Refused(f"{name} is not supported: it {_NOT_TO_SET[name]}.")


def _outcomes(value: Expression) -> list[float] | None:
    """The constants among which it chooses, if it does no more than that."""
    found, seen, stack = set(), set(), [value]
    while stack:
        if (part := stack.pop()).operation == "where" and part not in seen:
            seen.add(part)
            stack += part.arguments[1:]
        elif part not in seen:
            found.add(value_of(part))
    return None if None in found else sorted(each for each in found if each is not None)
