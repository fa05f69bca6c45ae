"""A planned trial: what is assumed of its subjects, and how it will be analysed."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialwright.output.text import number
from trialwright.rates.distributions.clustered import ClusteredBinomial
from trialwright.rates.distributions.pairs import Pairs
from trialwright.rates.distributions.sizes import PairedSizes
from trialwright.rates.inference.analysis import Analysis, link
from trialwright.rates.inference.counts import Arm, Counts

# The numbers of subjects in the control and the treated arm. In a paired design they are the same subjects.
Subjects = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything about a trial but its size. `make_plan` builds one from a user's options."""

    control: ClusteredBinomial
    treated: ClusteredBinomial
    paired: bool
    halves: PairedSizes | None  # without them, both halves of a pair have one size
    true_correlation: float
    allocation: float
    analysis: Analysis
    alpha: float
    notes: tuple[str, ...]

    @property
    def arms(self) -> tuple[ClusteredBinomial, ClusteredBinomial]:
        return self.control, self.treated

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(self.control, self.treated, self.halves, self.true_correlation)

    @property
    def effect(self) -> float:
        """The true effect on the working scale."""
        return float(link(self.analysis.scale, self.treated.p) - link(self.analysis.scale, self.control.p))

    @property
    def direction(self) -> int:
        """The sign of a statistic that counts towards power."""
        return {"greater": 1, "less": -1}.get(self.analysis.alternative, -1 if self.effect < 0 else 1)

    @property
    def distance(self) -> float:
        """How far the truth lies beyond the null hypothesis, in the direction tested."""
        return self.direction * (self.effect - self.analysis.null)

    @property
    def tail(self) -> float:
        """The level of the test on one side."""
        return self.alpha / self.analysis.sides

    def total(self, subjects: Subjects) -> int:
        return subjects[0] if self.paired else sum(subjects)

    def beside(self, controls: int) -> Subjects:
        """The arms' sizes when the control arm has so many subjects."""
        return controls, max(2, math.ceil(round(controls * self.allocation, 9)))

    def split(self, n: int) -> Subjects:
        """The arms' sizes when there are n subjects in all."""
        if self.paired:
            return n, n
        # A planned size, whose treated arm was rounded up, is split as it was planned.
        planned = self.beside(math.floor(round(n / (1 + self.allocation), 9)))
        controls = round(n / (1 + self.allocation))
        return planned if sum(planned) == n else (controls, n - controls)

    def at_least(self, minimum: int) -> "Plan":
        """The plan if only subjects with so many trials or more are enrolled."""
        halves = self.halves and self.halves.at_least(minimum)
        sizes = (halves.control, halves.treated) if halves else [arm.sizes.at_least(minimum) for arm in self.arms]
        control, treated = (ClusteredBinomial(size, arm.p, arm.icc) for size, arm in zip(sizes, self.arms, strict=True))
        analysis = replace(self.analysis, minimum_size=max(minimum, self.analysis.minimum_size))
        return replace(self, control=control, treated=treated, halves=halves, analysis=analysis)

    def draw(self, subjects: Subjects, replicates: int, generator: np.random.Generator) -> Counts:
        """The counts of simulated trials, with the shape (replicates, subjects)."""
        if self.paired:
            drawn = self.pairs.draw((replicates, subjects[0]), generator)
        else:
            drawn = [arm.draw((replicates, n), generator) for arm, n in zip(self.arms, subjects, strict=True)]
        control, treated = (Arm(events, trials) for events, trials in drawn)
        return Counts(control, treated, self.paired)

    def __str__(self) -> str:
        def both(control: object, treated: object) -> str:
            return str(control) if control == treated else f"control {control}, treated {treated}"

        design = "paired" if self.paired else "parallel arms"
        if self.allocation != 1:
            design += f", {self.allocation:g} treated to each control"
        icc = both(*(number(arm.icc, 3) for arm in self.arms))
        if self.paired and self.control.icc and self.treated.icc:
            icc += f"; true rates correlate by {number(self.true_correlation, 3)}"
        lines = {
            "design": design,
            "rates": f"control {number(self.control.p)}, treated {number(self.treated.p)}",
            "sizes": self.halves or both(*(str(arm.sizes) for arm in self.arms)),
            "icc": icc,
            "analysis": self.analysis.method,
            "test": f"{self.analysis.hypothesis}, alpha {self.alpha:g}",
        }
        return "\n".join(f"{name:9} {text}" for name, text in lines.items())
