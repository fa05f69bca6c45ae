"""The ETAs as random effects."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from trialwright.expressions.graph import Expression, Value
from trialwright.modeling.structure import MOST_EFFECTS
from trialwright.nonmem.dataset.events import PREFIX
from trialwright.nonmem.translation.algebra import Name, Names, product, total
from trialwright.nonmem.translation.parameters import Parameters, Variances
from trialwright.nonmem.translation.program import Step, call
from trialwright.nonmem.translation.rows import Needs, Rows, column_names
from trialwright.nonmem.translation.symbols import Eta, found_in, symbol


@dataclass
class Effects:
    """Those that the likelihood uses. Leaving out the others is exact, since they integrate to 1."""

    parameters: Parameters
    rows: Rows
    needs: Needs
    names: Names
    steps: list[Step] = field(default_factory=list)
    replacements: dict[Expression, Value] = field(default_factory=dict)
    declared: list[str] = field(default_factory=list)  # the parameters that the steps add
    standard: list[str] = field(default_factory=list)  # the standard deviations that are held at 1
    joined: list[set[Expression]] = field(default_factory=list)  # the ETAs of each effect with `per=`

    def add(self, variances: Variances) -> None:
        size = len(variances.block)
        etas = [[symbol(Eta(start + row)) for row in range(size)] for start in variances.starts]
        copies = [own for own in etas if any(eta in self.needs for eta in own)]
        used = [row for row in range(size) if any(own[row] in self.needs for own in copies)]
        is_read = any(variances.sd(row) in self.needs and variances.sd(row).kinds for row in range(size))
        occasion = self._occasion(copies) if len(copies) > 1 and not is_read else None
        if is_read or (len(copies) > 1 and occasion is None):
            self._scaled(variances, copies, used)
            return
        for row in used:
            sd = self.parameters.initial[variances.sd_name(row)]
            self._declare(copies[0][row], variances.names[row], sd=sd, **({"per": occasion} if occasion else {}))
            self.replacements |= {own[row]: copies[0][row] for own in copies[1:]}
            self.joined += [{own[row] for own in copies if own[row] in self.needs}] if occasion else []
        pairs = variances.correlated(used)
        for group in [used] if pairs and pairs == list(combinations(used, 2)) else pairs:
            self.steps.append(Step(call("m.correlate", *(variances.names[row] for row in group))))
        self.declared += [*map(variances.sd_name, used), *(variances.correlation_name(*pair) for pair in pairs)]

    def _declare(self, eta: Expression, name: str, **options: object) -> None:
        self.steps.append(Step(call("m.random", name, **options), eta))
        self.names.setdefault(
            eta, Name(0, name if name.lower().startswith(("eta", "iiv", "iov", "bsv", "bov")) else f"eta_{name}")
        )

    def _scaled(self, variances: Variances, copies: list[list[Expression]], used: list[int]) -> None:
        """Standard normal effects times a factor, whose entries are ordinary parameters that can be shared and read."""
        factor = variances.factor(used)
        for k, own in enumerate(copies, start=1):
            draws = [symbol(Eta(-own[row].label.number)) for row in used]
            for row, draw, weights in zip(used, draws, factor, strict=True):
                name = self.parameters.new_effect(f"{variances.names[row]}_{k}", k)
                self._declare(draw, name, sd=1)
                self.standard.append(f"sd_{name}")
                self.replacements[own[row]] = total(map(product, weights, draws))

    def _occasion(self, copies: list[list[Expression]]) -> str | None:
        """The item that has one level for each copy, on all the rows that use it. Then no row uses two.

        Such an item is made up only if there would be too many effects without it, since no new design has it.
        """
        where = [np.any([self.needs[eta] for eta in own if eta in self.needs], axis=0) for own in copies]
        if not all(rows.any() for rows in where):
            return None
        for name in (name for name in column_names(self.needs) if not name.startswith(PREFIX)):
            levels = [np.unique(self.rows.columns[name][rows]) for rows in where]
            if all(len(own) == 1 for own in levels) and len(np.unique(levels)) == len(levels):
                return name
        count = len(found_in(self.needs, Eta))
        if count <= MOST_EFFECTS or (np.sum(where, axis=0) > 1).any():
            return None
        name = f"{PREFIX}OCCASION_{copies[0][0].label.number}"
        self.rows.columns[name] = np.argmax(where, axis=0) + 1.0
        return name
