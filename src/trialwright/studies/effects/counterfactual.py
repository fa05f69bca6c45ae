"""A trial's patients as they would be under each arm, with a row at every visit whether they attended or not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data
from trialwright.data.names import as_list, fold
from trialwright.data.tidy.runs import runs
from trialwright.errors import InputError
from trialwright.expressions.columns import Elapsed, FirstRow, Input, Level, Number, Occasion, OfEndpoint
from trialwright.expressions.graph import Expression, leaves
from trialwright.modeling.evaluation import roots_of
from trialwright.modeling.inputs import column_values
from trialwright.modeling.model import Model
from trialwright.modeling.structure import column
from trialwright.modeling.substitution import substituted
from trialwright.studies.effects.regimens import Regimens
from trialwright.studies.subjects import scored_rows, subject_codes

MOST_VISITS = 25
_CHANCE = 1e-6  # randomisation does not leave a covariate this far out of balance
_ROUNDED = 0.02  # how far an age may stray from a straight line in time, as a share of its usual step
_COURSES = ("carried", "clock", "schedule")
_SUBJECT, _TIME = "virtual patient", "virtual time"


@dataclass(frozen=True, eq=False)
class Track:
    """One of the model's columns as numbers, which can be read at any time for any subject."""

    name: str
    values: np.ndarray  # for each row, NaN where missing
    data: Data
    arms: np.ndarray  # each subject's
    is_event: bool  # such as a dose, which is 0 between the rows that have one
    is_occasion: bool = False
    stated: str | None = None  # its `kind`, if the user gave that

    @cached_property
    def _known(self) -> pd.DataFrame:
        data = self.data
        rows = {"subject": data.row_subjects, "arm": self.arms[data.row_subjects], "time": data.times}
        return pd.DataFrame({**rows, "value": self.values}).dropna()

    @cached_property
    def _steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The changes in value and in time between a subject's consecutive rows."""
        within = np.diff(self._known["subject"]) == 0
        return np.diff(self._known["value"])[within], np.diff(self._known["time"])[within]

    def _follows(self, *keys: str) -> bool | None:
        """Whether it is one curve over time, for all subjects or, with the key "arm", for each arm's.

        It is not if two subjects differ at one time. If none do, it is if every time has two subjects to show that, or
        if the rows of all subjects together rise and fall no more often than one subject's do. Else it is None.
        """
        known = self._known
        at_times = known.groupby([*keys, "time"])
        if (at_times["value"].nunique() > 1).any():
            return False
        if (at_times["subject"].nunique() > 1).all():
            return True
        return _most_turns(known.sort_values([*keys, "time"]), *keys) <= _most_turns(known, "subject") or None

    @cached_property
    def kind(self) -> str:
        """How it is filled in: "constant", "event", "clock", "schedule" (by arm), "ageing" or "carried" forward."""
        changes, gaps = self._steps
        if self.stated or not changes.any():
            return self.stated or "constant"
        if self.is_event:
            return "event"
        if self.is_occasion:
            return "carried"
        if clock := self._follows():
            return "clock"
        if schedule := self._follows("arm"):
            return "schedule"
        if np.abs(changes - self._slope * gaps).max() < _ROUNDED * np.abs(changes).mean():
            return "ageing"
        if None in (clock, schedule):
            raise InputError(
                f"{self.name} changes over time, and too few patients share a time to tell whether it is each one's "
                f"own. Say how it goes on where a patient has no row: courses={{{self.name!r}: 'carried'}} keeps the "
                "patient's last value, 'clock' takes the others' value at that time, and 'schedule' the arm's."
            )
        return "carried"

    @property
    def _slope(self) -> float:
        changes, gaps = self._steps
        return float(changes @ gaps / (gaps @ gaps or 1))

    def at(self, subjects: np.ndarray, times: np.ndarray) -> np.ndarray:
        known = self._known
        if self.kind in ("clock", "schedule"):
            result = np.empty(len(times))
            for arm in np.unique(self.arms[subjects]):
                own = (known if self.kind == "clock" else known[known["arm"] == arm]).groupby("time")["value"].first()
                rows = self.arms[subjects] == arm
                result[rows] = np.interp(times[rows], own.index, own)
            return result
        if self.kind == "event":
            return np.zeros(len(times))
        grid = np.unique(np.append(known["time"], times))
        owners, known_times, values = (known[name].to_numpy() for name in ("subject", "time", "value"))
        keys = owners * len(grid) + grid.searchsorted(known_times)
        latest = keys.searchsorted(subjects * len(grid) + grid.searchsorted(times), "right") - 1
        found = np.maximum(latest, owners.searchsorted(subjects))
        return values[found] + (self._slope * (times - known_times[found]) if self.kind == "ageing" else 0)

    def goes_with_arm(self, control: int) -> bool:
        """Whether it is a dose or an exposure: the controls all have one value, and most of the others another."""
        known = self._known[self._known["arm"] >= 0]
        if self.kind == "clock":
            return False
        if self.kind == "schedule" or known.groupby("arm")["value"].nunique().max() == 1:
            return known["value"].nunique() > 1
        untreated = known.loc[known["arm"] == control, "value"]
        differs = (known["value"] != untreated.max()).groupby([known["arm"], known["subject"]]).any()
        return untreated.nunique() <= 1 and differs.groupby("arm").mean().max() > 0.5

    def is_out_of_balance(self) -> bool:
        """By an analysis of variance of the subjects' means."""
        means = self._known[self._known["arm"] >= 0].groupby(["arm", "subject"])["value"].mean()
        fitted, arms = means.groupby("arm").transform("mean"), means.index.get_level_values("arm").nunique()
        between, within = ((fitted - means.mean()) ** 2).sum(), ((means - fitted) ** 2).sum()
        if self.kind == "clock" or not between > 0 or len(means) <= arms:
            return False
        return bool(special.betainc((len(means) - arms) / 2, (arms - 1) / 2, within / (within + between)) < _CHANCE)


@dataclass(frozen=True, eq=False)
class Cohort:
    data: Data
    visits: np.ndarray  # (patients, visits): the row of each


@dataclass(frozen=True, eq=False)
class Counterfactual:
    """A virtual patient has the covariates of any patient of the trial, and the treatment of one in the arm."""

    model: Model  # reads the cohorts' columns
    data: Data
    arms: np.ndarray  # each subject's; -1 for one who is left out
    tracks: dict[str, Track]
    treatment: tuple[str, ...]  # the data's columns that go with the arm
    visits: np.ndarray
    remembers: bool  # whether a row depends on the rows before it
    regimens: Regimens | None

    @classmethod
    def of(
        cls,
        model: Model,
        data: Data,
        arm: str,
        control: int,
        columns: Sequence[str] | None,
        visits: np.ndarray,
        courses: Mapping[str, str] | None = None,
    ) -> "Counterfactual":
        structure, used = model.structure, leaves(roots_of(model), "column")
        inputs = [item for item in used if isinstance(item.label, Input) and not is_score(item, model)]
        given = column_values(inputs, data)
        values = {item: _with_gaps(item, own, data) for item, own in given.items()}
        observed = scored_rows(model, data)
        advice = "Name the column of randomised arms with arm=, and the doses that go with it with columns=."
        arms = subject_codes(data, arm, observed, advice)
        carried = set(leaves(structure.carried(), "column"))
        if not isinstance(courses := courses or {}, Mapping) or any(own not in _COURSES for own in courses.values()):
            raise InputError(f"courses= gives a column one of {', '.join(map(repr, _COURSES))}, not {courses!r}.")
        stated = {data.column(name): course for name, course in courses.items()}
        tracks = {
            f"column {k}": Track(
                data.column(item.label.name),
                own,
                data,
                arms,
                is_event=item in carried and np.mean(own[observed] > 0) < 0.5 and not isinstance(item.label, Occasion),
                is_occasion=isinstance(item.label, Occasion),
                stated=stated.get(data.column(item.label.name)),
            )
            for k, (item, own) in enumerate(values.items())
        }
        renamed = substituted(
            structure, {item: column(Number(name)) for item, name in zip(values, tracks, strict=True)}
        )
        remembers = bool(structure.states) or any(
            isinstance(item.label, Elapsed | FirstRow | OfEndpoint) for item in used
        )
        own = [track for track in tracks.values() if not track.is_occasion]
        treatment = _treatment(own, data, arm, control, columns)
        covariates = [track.name for track in own if track.kind == "constant" and track.name not in treatment]
        if regimens := Regimens.of(structure, data, arm, covariates):
            treatment = tuple(dict.fromkeys([*treatment, data.column("AMT")]))
        if not treatment:
            raise InputError(
                f"The model uses neither {arm} nor a column that is seen to go with it, so the arms would not differ. "
                "If it acts through a dose or an exposure, name that with columns=[...]."
            )
        return cls(replace(model, structure=renamed), data, arms, tracks, treatment, visits, remembers, regimens)

    @property
    def patients(self) -> int:
        return int((self.arms >= 0).sum())

    @property
    def rows_each(self) -> float:
        """About how many rows a virtual patient has."""
        return len(self.visits) + (len(self.data) / len(self.arms) if self.remembers else 0)

    def notes(self) -> list[str]:
        kinds = {track.name: track.kind for track in self.tracks.values()}
        sentences = {"carried": "keeps its last value", "event": "is 0"}
        filled = [(name, sentences[kind]) for name, kind in kinds.items() if kind in sentences]
        notes = [f"Where a patient has no row, {name} {how}." for name, how in filled]
        return [*notes, self.regimens.note()] if self.regimens else notes

    def cohort(self, arm: int, size: int) -> Cohort:
        """Patients 2k and 2k + 1 are alike. Cohorts of one size have the same covariates in every arm."""
        everyone, members = np.flatnonzero(self.arms >= 0), np.flatnonzero(self.arms == arm)
        members = self.regimens.lenders(members) if self.regimens else members
        pairs, shuffle = np.arange(size) // 2, np.random.default_rng(0).permutation
        patients = shuffle(everyone)[pairs * len(everyone) // (size // 2)]
        treated = shuffle(members)[pairs % len(members)]
        calendar = self._calendar(members)
        owners = calendar["subject"].to_numpy()
        firsts, sizes = owners.searchsorted(treated), np.bincount(owners)[treated]
        virtual = np.repeat(np.arange(size), sizes)
        rows = runs(firsts, sizes)[1]
        times, source = calendar["time"].to_numpy(), calendar["row"].to_numpy()

        frame = {_SUBJECT: virtual, _TIME: times[rows]}
        frame |= self.regimens.columns(source[rows], patients[virtual]) if self.regimens else {}
        for name, track in self.tracks.items():
            if track.name in self.treatment or track.is_occasion or track.kind == "event":
                own = np.where(source >= 0, track.values[source], np.nan)
                frame[name] = np.where(np.isnan(own), track.at(owners, times), own)[rows]
            else:
                frame[name] = track.at(patients[virtual], times[rows])
        for name, family in self.model.structure.endpoints.items():
            placeholder = float(np.clip(0, *family.support()))
            frame[name] = np.where(calendar[f"observes {name}"].to_numpy()[rows], placeholder, np.nan)
        data = Data(pd.DataFrame(frame), (_SUBJECT,), _TIME, repeats=True)
        return Cohort(data, np.flatnonzero(calendar["visit"].to_numpy()[rows]).reshape(size, -1))

    def _calendar(self, members: np.ndarray) -> pd.DataFrame:
        """These subjects' rows: the visits and, if the past matters, their own and those of any common schedule."""
        data, times = self.data, self.data.times
        observed = {name: ~np.isnan(data.observed(name)) for name in self.model.structure.endpoints}
        scored, grid = np.any(list(observed.values()), axis=0), self.visits
        if shared := self.remembers and len(np.unique(times[scored])) <= 2 * np.diff(data.starts).max():
            grid = np.union1d(grid, times[scored & (times < grid[-1])])
        own = pd.DataFrame({"subject": data.row_subjects, "time": times, "row": np.arange(len(data)), "scored": scored})
        own = own[np.isin(data.row_subjects, members) & (times <= grid[-1]) & (self.remembers | np.isin(times, grid))]
        added = pd.DataFrame({"subject": members.repeat(len(grid)), "time": np.tile(grid, len(members)), "row": -1})
        able = own[data.observation_rows[own["row"]]]
        added = added[~pd.MultiIndex.from_frame(added.iloc[:, :2]).isin(pd.MultiIndex.from_frame(able.iloc[:, :2]))]
        parts = [own, added.assign(scored=True)]  # Where there are dose records, a visit comes before that time's dose.
        calendar = pd.concat(parts[::-1] if self.regimens else parts).sort_values(["subject", "time"], kind="stable")
        calendar = calendar.reset_index(drop=True)
        source = calendar["row"].to_numpy()
        candidates = calendar[calendar["time"].isin(grid) & ((source < 0) | data.observation_rows[source])]
        chosen = candidates.sort_values("scored", kind="stable").drop_duplicates(["subject", "time"], keep="last")
        on_grid = calendar.index.isin(chosen.index)
        calendar["visit"] = on_grid & calendar["time"].isin(self.visits)
        for name, rows in observed.items():
            scheduled = on_grid & calendar["time"].isin(times[rows]) & shared
            calendar[f"observes {name}"] = calendar["visit"] | scheduled | ((source >= 0) & rows[source])
        return calendar


def _most_turns(rows: pd.DataFrame, *keys: str) -> int:
    """The most runs of rising or of falling values in any group of the rows, which are in order."""
    steps = np.sign(np.diff(rows["value"]))
    groups = np.cumsum(np.diff(rows[list(keys)], axis=0).any(axis=1), dtype=int)
    moves = (steps != 0) & (np.diff(groups, prepend=0) == 0)
    begins = (np.diff(steps[moves], prepend=0) != 0) | (np.diff(groups[moves], prepend=-1) != 0)
    return int(np.bincount(groups[moves][begins]).max(initial=0))


def is_score(item: Expression, model: Model) -> bool:
    """Whether the column is one of the model's endpoints, which another depends on."""
    return isinstance(item.label, Number) and fold(item.label.name) in map(fold, model.structure.endpoints)


def _with_gaps(item: Expression, values: np.ndarray, data: Data) -> np.ndarray:
    return np.where(data.labels(item.label.name)[0] < 0, np.nan, values) if isinstance(item.label, Level) else values


def _treatment(
    tracks: list[Track], data: Data, arm: str, control: int, columns: Sequence[str] | None
) -> tuple[str, ...]:
    used = list(dict.fromkeys(track.name for track in tracks))
    if columns is not None:
        chosen = {arm, *map(data.column, as_list(columns))}
    else:
        chosen = {arm, *(track.name for track in tracks if track.goes_with_arm(control))}
        if unclear := [track.name for track in tracks if track.name not in chosen and track.is_out_of_balance()]:
            raise InputError(
                f"{unclear[0]} differs between the arms by far more than chance, but also among the controls, so it "
                "may be a treatment or a covariate. List those that go with the arm: columns=[...], or [] for none."
            )
    return tuple(name for name in used if name in chosen)
