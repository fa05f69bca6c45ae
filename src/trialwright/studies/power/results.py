"""What `tw.power` gives."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.names import counted, listed
from trialwright.errors import InputError
from trialwright.output.text import Printed, printable, table
from trialwright.studies.analyses.analysis import Tally
from trialwright.studies.power.lines import Line
from trialwright.studies.power.outcomes import Outcomes
from trialwright.studies.power.rejections import Interval
from trialwright.studies.power.replicates import MEASURES, Job, Replicator, Row
from trialwright.studies.power.sample_sizes import scaled_power

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OF_COURSE = ("expected_n", "duration")


@dataclass(frozen=True, eq=False, repr=False)
class PowerStudy(Printed):
    """Tables have the columns `truth` and `design` if those were mappings. Intervals are 95% Monte Carlo ones."""

    replicator: Replicator
    cells: Mapping[tuple[Any, Any], Mapping[str, int]]  # for a truth and a design, the scenario of each kind of trial
    named: tuple[str, ...]
    sizes: Sequence[int]
    numbers: Sequence[np.ndarray]  # for each scenario, (sizes, replicates, the entries of a row)
    words: Mapping[tuple[int, int, str], Mapping[int, Mapping[str, Any]]]  # by scenario, n and analysis; by replicate
    # By scenario and analysis, then by n: the p-values of null trials that were added to settle a doubtful level.
    further: Mapping[tuple[int, str], Mapping[int, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        replicator: Replicator,
        cells: Any,
        named: tuple[str, ...],
        sizes: list[int],
        jobs: list[Job],
        rows: list[Row],
    ) -> "PowerStudy":
        numbers: dict[int, np.ndarray] = {}
        words: dict[tuple[int, int, str], dict[int, Any]] = {}
        for (scenario, n, number), (values, texts) in zip(jobs, rows, strict=True):
            if scenario not in numbers:
                numbers[scenario] = np.empty((len(sizes), jobs[-1][2] + 1, len(values)))
            numbers[scenario][sizes.index(n), number] = values
            for analysis, own in (texts or {}).items():
                words.setdefault((scenario, n, analysis), {})[number] = own
        return cls(replicator, cells, named, sizes, list(numbers.values()), words)

    @property
    def seed(self) -> int:
        return self.replicator.seed

    @property
    def alpha(self) -> float:
        return self.replicator.alpha

    @cached_property
    def _lines(self) -> list[Line]:
        outcomes = {
            (k, name): Outcomes(self.replicator, k, name, numbers)
            for k, numbers in enumerate(self.numbers)
            for name in self.replicator.analyses
        }
        return [
            Line(
                {key: label for key, label in zip(("truth", "design"), cell, strict=True) if key in self.named}
                | {"analysis": name},
                {kind: outcomes[k, name] for kind, k in kinds.items()},
                self.sizes,
                self.further.get((kinds.get("null", -1), name), {}),
            )
            for cell, kinds in self.cells.items()
            for name in self.replicator.analyses
        ]

    def _doubts(self) -> list[tuple[int, int, str]]:
        """The null scenario, n and analysis of each type I error that needs further trials."""
        found = [
            (line.outcomes["null"].scenario, n, line.keys["analysis"]) for line in self._lines for n in line.doubtful()
        ]
        return list(dict.fromkeys(found))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each analysis and n. `power` is the share of all trials that is significant in the direction of
        the true effect. `failed` is a count of trials, and those are not significant."""
        return pd.DataFrame([row for line in self._lines for row in self._rows(line)])

    def _rows(self, line: Line) -> Iterator[dict[str, Any]]:
        effect = line.outcomes["effect"]
        screened = any(scenario.design.entry for scenario in self.replicator.scenarios)
        uncertain = line.trials("uncertain") if "uncertain" in line.outcomes else {}
        for k, (n, trials) in enumerate(line.trials().items()):
            row = line.keys | {"n": n} | _ends("power", trials.power())
            row |= {"failed": trials.failed, "wrong_direction": trials.wrong_direction()}
            if trials.null is not None:
                row |= _ends("type_1_error", trials.type_1_error())
                row |= {"failed_null": int(np.isinf(trials.null).sum()), "inflated": line.inflated[n]}
                row |= _ends("calibrated_power", trials.calibrated_power()) | {"critical_p": trials.critical}
            if uncertain:
                row |= _ends("assurance", line.rate(uncertain[n])) | {"failed_uncertain": uncertain[n].failed}
            yield row | self._course(line, n) | ({"screened": effect.numbers[k, :, 0].mean()} if screened else {})

    @cached_property
    def _tallies(self) -> dict[tuple[int, str, int], Tally]:
        """By scenario, analysis and n."""
        each = {(own.scenario, own.analysis, self.sizes[k]): (own, k, words) for _, own, k, words in self._each()}
        return {key: own.tally(k, words) for key, (own, k, words) in each.items()}

    def _course(self, line: Line, n: int) -> dict[str, float]:
        """The analysis's own columns; and with looks or accrual anywhere, every trial's expected size and duration."""
        name, scenarios = line.keys["analysis"], self.replicator.scenarios
        tallies = {kind: self._tallies[own.scenario, name, n].columns for kind, own in line.outcomes.items()}
        fixed = {"expected_n": float(n)} if any(own.has_looks for own in self.replicator.analyses.values()) else {}
        kinds = {"effect": "", "null": "_null"} if fixed else {"effect": ""}
        if any(scenario.design.accrual for scenario in scenarios):
            fixed["duration"] = scenarios[line.outcomes["effect"].scenario].design.duration(n)
        columns = {
            column + suffix: tallies[kind].get(column, value)
            for kind, suffix in kinds.items()
            if kind in tallies
            for column, value in fixed.items()
        }
        return columns | {name: value for name, value in tallies["effect"].items() if name not in _OF_COURSE}

    def _own_table(self, name: str, needs: str) -> pd.DataFrame:
        parts = []
        for keys, own, k, _ in self._each():
            if (part := self._tallies[own.scenario, own.analysis, self.sizes[k]].tables.get(name)) is not None:
                parts.append(pd.DataFrame({key: [value] * len(part) for key, value in keys.items()}).join(part))
        if not parts:
            raise InputError(f"The study has no {name}: that needs {needs} among its analyses.")
        return pd.concat(parts, ignore_index=True)

    @property
    def looks(self) -> pd.DataFrame:
        """The share of trials that `stops` at each look, and why; and those trials' mean subjects and duration."""
        return self._own_table("looks", "a tw.GroupSequential")

    @property
    def doses(self) -> pd.DataFrame:
        """How often each dose is `chosen`, and which is `right`. The row without a dose is for choosing none."""
        return self._own_table("doses", "a tw.MCPMod with delta=")

    @property
    def hypotheses(self) -> pd.DataFrame:
        """How often each is `rejected`, and not against its true effect."""
        return self._own_table("hypotheses", "a tw.MultipleTest")

    def _each(self) -> Iterator[tuple[dict[str, Any], Outcomes, int, Mapping[int, Mapping[str, Any]]]]:
        for line in self._lines:
            for kind, own in line.outcomes.items():
                for k, n in enumerate(self.sizes):
                    yield (
                        line.keys | {"n": n, "simulated": kind},
                        own,
                        k,
                        self.words.get((own.scenario, n, own.analysis), {}),
                    )

    @property
    def replicates(self) -> pd.DataFrame:
        """A row for each analysis of each trial. `simulated` is "effect", "null" or "uncertain"."""
        parts = []
        for keys, own, k, words in self._each():
            numbers = range(own.numbers.shape[1])
            columns = {name: [value] * len(numbers) for name, value in keys.items()} | {"replicate": numbers}
            columns |= {name: own[name][k] for name in MEASURES if name != "degrees"}
            columns |= {"failed": ~own.succeeded[k], "failure": [words.get(j, {}).get("failure") for j in numbers]}
            further: dict[str, Any] = {name: values[0][k] for name, values in own.parameters().items()}
            further |= {f"se_{name}": values[1][k] for name, values in own.parameters().items()}
            further |= {f"true_{name}": values[k] for name, values in own.drawn().items()}
            extras = dict.fromkeys(name for row in words.values() for name in row if name != "failure")
            further |= {name: [words.get(j, {}).get(name, math.nan) for j in numbers] for name in extras}
            parts.append(pd.DataFrame(columns | {name + "_" * (name in columns): own for name, own in further.items()}))
        return pd.concat(parts, ignore_index=True).astype({"failure": "str"})

    @property
    def parameters(self) -> pd.DataFrame:
        """Bias, RMSE and coverage, against the true parameter of the same name. `intervals` counts those there were."""
        rows = [
            keys | row
            for keys, own, k, words in self._each()
            if keys["simulated"] != "uncertain"
            for row in own.accuracy(k, words)
        ]
        return pd.DataFrame(rows)

    @property
    def failures(self) -> pd.DataFrame:
        """Each trial that an analysis failed on, with the reason. `trial` gives it back."""
        rows = [
            keys | {"replicate": number, "failure": row["failure"]}
            for keys, _, _, words in self._each()
            for number, row in words.items()
            if "failure" in row
        ]
        return pd.DataFrame(rows, columns=[*self.named, "analysis", "n", "simulated", "replicate", "failure"])

    def trial(self, n: int, replicate: int, simulated: str = "effect", truth: Any = "", design: Any = "") -> Data:
        """One of the study's trials, simulated again."""
        if simulated not in self.cells.get((truth, design), ()):
            options = ", ".join(f"{name}=" for name in (*self.named, "simulated"))
            raise InputError(f"The study has no such trials. Give {options} as in study.replicates.")
        return self.replicator.trial((self.cells[truth, design][simulated], n, replicate))

    def sample_size(self, power: float = 0.8, *, assurance: float | None = None) -> pd.DataFrame:
        """For each analysis, the n to randomise for this power (or assurance), with `lower` and `upper`.

        It is interpolated if the sizes simulated lie on both sides, and otherwise scaled as in `curve`. It comes from
        calibrated power where the type I error is too high. An infinite n means that power does not rise that far.
        """
        target, kind = (power, "effect") if assurance is None else (assurance, "uncertain")
        if not isinstance(target, Real) or not self.alpha < target < 1:
            raise InputError(f"The target is between alpha and 1, such as 0.8, not {target!r}.")
        if not all(kind in line.outcomes for line in self._lines):
            raise InputError("Assurance needs a study run with uncertainty=.")
        rows = []
        for line in self._lines:
            interval, method = line.sample_size(target, kind)
            ends = dict(zip(("n", "lower", "upper"), np.ceil(interval), strict=True))
            rows.append(line.keys | ends | {"calibrated": line.calibrated, "method": method})
        return pd.DataFrame(rows)

    def curve(self, n: Sequence[int] | None = None, from_n: int | None = None) -> pd.DataFrame:
        """Power at any n by parametric power estimation, from the trials of one size: by default, of those simulated,
        the one whose power is nearest 80%. It is calibrated where the type I error is too high."""
        sizes = np.unique(np.linspace(0, 2 * max(self.sizes), 41)[1:].round().astype(int)) if n is None else np.ravel(n)
        if sizes.dtype.kind not in "fiu" or not (sizes > 0).all():
            raise InputError(f"n= lists positive numbers of subjects, not {n!r}.")
        if from_n is not None and from_n not in self.sizes:
            raise InputError(f"from_n= is one of the sizes simulated: {listed(self.sizes)}.")
        parts = []
        for line in self._lines:
            shift, reference = line.shift(source := from_n or line.nearest(0.8))
            powers: Any = scaled_power(shift, source, reference, line.completion(), sizes[:, None]).T
            columns = {name: [value] * len(sizes) for name, value in line.keys.items()} | {"n": sizes}
            parts.append(pd.DataFrame(columns | _ends("power", powers) | {"calibrated": line.calibrated}))
        return pd.concat(parts, ignore_index=True)

    @property
    def notes(self) -> list[str]:
        reasons = {name: analysis.needs_calibration() for name, analysis in self.replicator.analyses.items()}
        notes = [f"{name}: {reason} Use its calibrated power." for name, reason in reasons.items() if reason]
        levels = {name: analysis.significance(self.alpha) for name, analysis in self.replicator.analyses.items()}
        notes += [f"{name} is tested at its own level, {own:g}." for name, own in levels.items() if own != self.alpha]
        for line in self._lines:
            name, effect = ", ".join(map(str, line.keys.values())), line.outcomes["effect"]
            for n in self.sizes:
                notes += [f"{name}, n = {n}: {own}" for own in self._tallies[effect.scenario, effect.analysis, n].notes]
            if line.points_the_wrong_way:
                notes.append(
                    f"{name}: most significant results have the opposite sign to the truth, and do not count as power. "
                    "If the two models give the parameter opposite meanings, rename it in one."
                )
            for n, p_values in line.further.items():
                notes.append(
                    f"{name}: the type I error looked high at n = {n}. In {counted(len(p_values), 'further trial')} it "
                    f"was {100 * np.mean(p_values <= line.outcomes['null'].alpha):.1f}%"
                    f"{'' if line.inflated[n] else ', so chance can explain it'}."
                )
            if any(line.inflated.values()):
                notes.append(f"{name}: the type I error is too high, so the sample size is from calibrated power.")
        for name, failed in self.failures.groupby("analysis", sort=False)["failure"]:
            notes.append(
                f"{name} failed on {counted(len(failed), 'trial')}, counted as not significant, most often thus: "
                f"{failed.mode()[0]}"
            )
        return notes

    def summary(self) -> dict[str, Any]:
        """The study as plain values."""
        tables = {"table": self.table.to_dict("records"), "parameters": self.parameters.to_dict("records")}
        further = dict.fromkeys(name for tally in self._tallies.values() for name in tally.tables)
        tables |= {name: self._own_table(name, "").to_dict("records") for name in further}
        return {
            "replicates": self.numbers[0].shape[1],
            "alpha": self.alpha,
            "seed": self.seed,
            **tables,
            "notes": self.notes,
        }

    def plot(self) -> "Figure":
        """Power against n, and beneath it the type I error, with a column of panels for each truth and design."""
        from trialwright.studies.power.plots import power_grid

        return power_grid(self.table, self.named, self.alpha, self.curve() if len(self.sizes) == 1 else None)

    def __str__(self) -> str:
        frame = self.table
        shown = frame[[*self.named, "analysis", "n"]].copy()
        for name in ("power", "type_1_error", "calibrated_power", "assurance"):
            if name in frame:
                values = 100 * frame[[name, f"{name}_lower", f"{name}_upper"]].to_numpy()
                shown[name] = ["-" if np.isnan(row[0]) else "{:.1f} ({:.1f}-{:.1f})".format(*row) for row in values]
        if "inflated" in frame and frame["inflated"].any():
            shown["type_1_error"] += np.where(frame["inflated"], " !", "  ")
        if frame["wrong_direction"].any():
            shown["wrong_direction"] = (100 * frame["wrong_direction"]).map("{:.1f}".format)
        for name in frame.columns.intersection(["right_dose", "power_all", "false_rejection"]):
            shown[name] = (100 * frame[name]).round(1)
        shown = shown.join(frame.filter(regex=f"^({'|'.join(_OF_COURSE)})").round(1))
        shown["failed"] = frame.filter(regex="^failed").sum(axis=1)
        if "screened" in frame:
            shown["screened"] = frame["screened"].round().astype(int)
        trials = counted(self.numbers[0].shape[1], "simulated trial")
        title = f"{trials} for each figure, alpha {self.alpha:g}, seed {self.seed}"
        lines = [title, "Percentages, with 95% Monte Carlo intervals", "", table(shown, index=False)]
        return printable("\n".join([*lines, "", *self.notes]).rstrip())


def _ends(name: str, interval: Interval) -> dict[str, Any]:
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), interval, strict=True))
