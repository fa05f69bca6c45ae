"""NONMEM has one column of observations, and one Y. This parts them into endpoints, each with its family."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from trialwright.data.columns import plain
from trialwright.data.names import counted
from trialwright.expressions.graph import Expression, Value, as_expression, walk
from trialwright.expressions.rewriting import of_data
from trialwright.nonmem.dataset.events import ADDED, PREFIX, column_of
from trialwright.nonmem.remarks import Refused, Remarks
from trialwright.nonmem.stream.estimation import LIKELIHOOD, MINUS_2LL, PREDICTION
from trialwright.nonmem.translation.algebra import Names, is_condition, make, rewritten
from trialwright.nonmem.translation.equations import Equations
from trialwright.nonmem.translation.program import Call, call
from trialwright.nonmem.translation.recognition import (
    Tail,
    discrete_family,
    log_likelihood_of,
    probability_of,
    tail_of,
)
from trialwright.nonmem.translation.residuals import Normal, normal_of
from trialwright.nonmem.translation.rows import agree, column_names
from trialwright.nonmem.translation.scope import StreamScope
from trialwright.nonmem.translation.survival import Survival, SurvivalSearch
from trialwright.nonmem.translation.symbols import SCORE, Amount, Eps, data_column, found_in

_MOST_ENDPOINTS, _MOST_LEVELS_NAMED = 60, 3
_KINDS_OF_RECORD = {column_of(name) for name in ("EVID", "MDV", "AMT", "CMT")} | {ADDED}
_ALWAYS_KEYS = ("DVID", column_of("CMT"))
_USUAL_KEYS = re.compile(r"\w*(FLAG|FLG|TYPE|ITEM)\w*")
_PENALTY = 10_000  # in NONMEM's OFV, for a likelihood of 0
_NO_LIMIT = 1e30
_APART = 1e-9  # how far a limit is moved, so that a value measured at it is not taken as censored


@dataclass(frozen=True, eq=False)
class Endpoint:
    rows: np.ndarray
    scores: np.ndarray  # for every row
    family: Call
    name: str = "DV"

    @property
    def is_event(self) -> bool:
        """Its formula is then a hazard, which holds between the rows too."""
        return self.family.function == "tw.Event"


@dataclass(frozen=True, eq=False)
class _Part:
    """Observations with one formula."""

    rows: np.ndarray
    y_is: float
    y: Expression


@dataclass
class Observations:
    equations: Equations
    scope: StreamScope
    names: Names
    remarks: Remarks
    estimates: bool  # whether the stream has an $ESTIMATION
    penalty: float = 0.0
    _taken: set[str] = field(default_factory=set)

    def endpoints(self) -> list[Endpoint]:
        rows, (y, y_is) = self.scope.rows, (self.equations.y, self.equations.y_is)
        if y_is.kinds - {"column"} or (y_is.kinds and not len(rows)):
            return [Endpoint(rows.observed, rows.columns["DV"], self._mixed(y, y_is))]
        if not len(rows):
            return self._of_parts([_Part(rows.observed, float(y_is.label), y)])
        kinds = rows.values(y_is)
        if not np.isin(kinds[rows.observed], (PREDICTION, LIKELIHOOD, MINUS_2LL)).all():
            raise Refused("F_FLAG must be 0, 1 or 2 on every observation.")
        left = rows.observed & ~self._impossible(rows.observed & (kinds == LIKELIHOOD))
        search = SurvivalSearch(self.equations, rows, self.scope.parameters, self.names)
        found = list(search.among(left & (kinds != PREDICTION), left))
        events = [self._event(own, k if len(found) > 1 else None) for k, own in enumerate(found, start=1)]
        if not (left := left & ~np.any([own.rows for own in found], axis=0)).any():
            return events
        parts, keys = self._parts(kinds, left)
        return [*self._named(self._of_parts(parts), keys), *events]

    def _impossible(self, rows: np.ndarray) -> np.ndarray:
        """Those of these likelihoods that are 0 whatever the parameters, as where the code does not set Y."""
        needs = self.scope.rows.needs([(self.equations.y, rows)])
        rows = rows & ~np.any([own for item, own in needs.items() if item.kinds - {"column"}], axis=0)
        if rows.any():
            rows[rows] = self._probe(rows)([self.equations.y])[0][: rows.sum()] <= 0
        if count := int(rows.sum()):
            if count == self.scope.rows.observed.sum():
                raise Refused("The likelihood Y is 0 on every observation.")
            self.penalty = count * _PENALTY
            self.remarks.note(
                f"Left out {counted(count, 'observation')} whose likelihood Y is not set, or is 0 whatever the "
                f"parameters. NONMEM adds {_PENALTY:,} to its OFV for each."
            )
        return rows

    def _event(self, survival: Survival, number: int | None) -> Endpoint:
        """The start of an interval is a record of the event, though it may be no observation to NONMEM."""
        columns, rows = self.scope.rows.columns, ~np.isnan(survival.records)
        free = self.scope.rows.subjects[(survival.records == 0) & (columns["TIME"] > 0)]
        if "interval" in survival.family.keywords and np.bincount(free, minlength=1).max() < 2:
            self.remarks.note(
                "Of the visits without the event, the data have only each subject's last. A simulated event is seen at "
                "the next record, and so too late: add a record for every visit before checking the survival curve."
            )
        columns |= {name: np.where(rows, 0, columns[name]) for name in ("MDV", "EVID") if name in columns}
        return Endpoint(rows, survival.records, survival.family, self._unused(f"EVENT{number or ''}"))

    def _unused(self, name: str) -> str:
        while name.casefold() in {*map(str.casefold, self.scope.rows.columns), *self._taken}:
            name += "_"
        self._taken.add(name.casefold())
        return name

    def _of_parts(self, parts: list[_Part]) -> list[Endpoint]:
        scores = self.scope.rows.columns["DV"]
        normals = {part: self._normal(part) for part in parts if part.y_is == PREDICTION}
        found = {part: Endpoint(part.rows, scores, normal.family()) for part, normal in normals.items()}
        for part in parts:
            if part not in normals and not self._censors(part, normals, found):
                found[part] = Endpoint(part.rows, scores, self._family(part))
        return [found[part] for part in parts if part in found]

    def _parts(self, kinds: np.ndarray, observed: np.ndarray) -> tuple[list[_Part], list[str]]:
        """Observations differ in what Y is, in the compartments that it reads, or by an item such as DVID."""
        rows, y = self.scope.rows, self.equations.y
        read = column_names([y])
        keys = [name for name in read if name in _ALWAYS_KEYS]
        keys += [name for name in read if _USUAL_KEYS.fullmatch(name) and rows.varies_within_subjects(name, observed)]
        needs = rows.needs([(y, observed)])
        sources = _codes([needs[amount] for amount in found_in([y], Amount)], observed)
        if sources.max():
            keys += [name for name in read if name not in keys and _decides(rows.columns[name], sources, observed)][:1]
        codes = _codes([kinds, sources, *(rows.columns[name] for name in keys)], observed)
        if codes.max() >= _MOST_ENDPOINTS:
            codes, keys = _codes([kinds], observed), []
        deciding = [name for name in column_names([self.equations.y_is]) if name not in keys]
        selectors = {*keys, *deciding, *_KINDS_OF_RECORD}
        parts = self._specialised(codes, observed, kinds, selectors)
        normal = [part for part in parts if part.y_is == PREDICTION]
        together = np.any([part.rows for part in normal], axis=0)
        if len(normal) > 1 and normal_of(y, together, self.scope, {}).shared:
            parts = self._specialised(np.where(together, codes.max() + 1, codes), observed, kinds, selectors)
        return parts, [*keys, *deciding]

    def _specialised(
        self, codes: np.ndarray, observed: np.ndarray, kinds: np.ndarray, selectors: set[str]
    ) -> list[_Part]:
        """Y for each group of observations, without the choices that the selectors make alike for all of it."""
        rows, y = self.scope.rows, self.equations.y
        tests = [item for item in walk([y]) if of_data(item) and (is_condition(item) or not item.arguments)]
        tests = [item for item in tests if item is not SCORE and set(column_names([item]) or [""]) <= selectors]
        if SCORE.label.name in selectors:  # only its comparisons with a limit
            deciding = set(walk([self.equations.y_is]))
            tests = [item for item in tests if item in deciding or SCORE.label.name not in column_names([item])]
        values = {item: rows.values(item) for item in tests}
        parts: dict[object, _Part] = {}
        for code in np.unique(codes[observed]):
            own = observed & (codes == code)
            first = int(own.argmax())
            known: dict[Expression, Value] = {
                item: each[first] for item, each in values.items() if (each[own] == each[first]).all()
            }
            part = _Part(own, kinds[first], rewritten([y], known, self.names)[0])
            levels = [rows.columns[name][first] for name in _ALWAYS_KEYS[:1] if name in selectors]
            key = (part.y_is, id(part.y), *levels)
            parts[key] = replace(part, rows=own | parts[key].rows) if key in parts else part
        return list(parts.values())

    def _normal(self, part: _Part) -> Normal:
        normal = normal_of(part.y, part.rows, self.scope, self.names)
        needs = self.scope.rows.needs([(part.y, part.rows)])
        bare = part.rows & ~np.any([needs[error] for error in found_in([part.y], Eps)], axis=0)
        if bare.any() or not (normal.own or normal.shared):
            where = f" on {counted(int(bare.sum()), 'observation')}" if bare.any() else ""
            if self.estimates or SCORE.label.name in column_names([part.y]):
                raise Refused(f"Y has no residual error{where}. If it is a likelihood, add LIKELIHOOD to $ESTIMATION.")
            self.remarks.note("Y has no residual error, so the model predicts and simulates, but cannot be fitted.")
        if not normal.is_linear:
            self.remarks.note("As in NONMEM's estimation, Y is taken as linear in EPS: F*EXP(EPS(1)) is F*(1+EPS(1)).")
        return normal

    def _probe(self, rows: np.ndarray) -> Callable[..., list[np.ndarray]]:
        return partial(self.scope.rows.probe, rows=rows, parameters=self.scope.parameters)

    def _censors(self, part: _Part, normals: dict[_Part, Normal], found: dict[_Part, Endpoint]) -> bool:
        """Joins these rows to a normal endpoint, if their likelihood is its probability of lying beyond a limit."""
        tail = tail_of(probability_of(part.y, part.y_is == MINUS_2LL)) if part.rows.any() else None
        for other, normal in normals.items() if tail else ():
            if tail is None or normal.shared or tail.side in found[other].family.keywords:
                continue
            mean, sd, own_mean, own_sd = self._probe(part.rows)([normal.mean, normal.sd, tail.mean, tail.sd])
            alike = agree(mean, own_mean) and agree(np.abs(sd), np.abs(own_sd)) and not (own_sd < 0).all()
            if alike:
                before, limit = found[other], self._limit(tail, part.rows, other.rows)
                limits = before.family.keywords if before.family.function == "tw.Censored" else {}
                scores = np.where(part.rows, self.scope.rows.values(limit), before.scores)
                family = call("tw.Censored", normal.family(), **limits, **{tail.side: limit})
                found[other] = Endpoint(before.rows | part.rows, scores, family)
                return True
        return False

    def _limit(self, tail: Tail, censored: np.ndarray, measured: np.ndarray) -> Expression:
        """The stream's own if it can be, and else a column, such that no measured value lies at or beyond it."""
        rows, limit, sign = self.scope.rows, tail.limit, 1 if tail.side == "below" else -1
        limits, scores = rows.values(limit), rows.columns["DV"]
        if SCORE.label.name in column_names([limit]):  # the limit stands in place of a censored value
            lowest = sign * (sign * limits[censored]).min()
            limit, limits = as_expression(lowest), np.where(censored, limits, lowest)
        if beyond := int((measured & (sign * (scores - limits) < 0)).sum()):
            self.remarks.note(
                f"{counted(beyond, 'value')} {tail.side} the limit of quantification count as measured, as in the "
                "stream. A simulation does not censor their rows either."
            )
        elif (rows.values(limit) == limits).all() and (scores != limits)[measured].all():
            return limit
        moved = np.where(sign * (scores - limits) < 0, -sign * _NO_LIMIT, limits - sign * _APART * (1 + abs(limits)))
        name = self._unused(f"{PREFIX}{tail.side.upper()}")
        rows.columns[name] = np.where(measured & (sign * (scores - limits) <= 0), moved, limits)
        return data_column(name)

    def _family(self, part: _Part) -> Call:
        is_minus_2ll = part.y_is == MINUS_2LL
        if found_in([part.y], Eps):
            y = rewritten([part.y], dict.fromkeys(found_in([part.y], Eps), 0), self.names)[0]
            part = replace(part, y=y)
        scores = self.scope.rows.columns["DV"][part.rows]
        if len(scores) and (
            known := discrete_family(probability_of(part.y, is_minus_2ll), scores, self._probe(part.rows))
        ):
            return known
        return call("tw.Likelihood", log_likelihood_of(part.y, is_minus_2ll))

    def _mixed(self, y: Expression, y_is: Expression) -> Call:
        """For an F_FLAG that the data do not decide."""
        normal = normal_of(y, self.scope.rows.observed, self.scope, self.names)
        density = make("divide", normal.minus_2ll(), -2)
        written = make(
            "where", make("equal", y_is, LIKELIHOOD), *(log_likelihood_of(normal.mean, own) for own in (False, True))
        )
        return call("tw.Likelihood", make("where", make("equal", y_is, PREDICTION), density, written))

    def _named(self, endpoints: list[Endpoint], keys: list[str]) -> list[Endpoint]:
        """By the levels of the items that tell them apart, as DV_CMT2."""
        if len(endpoints) == 1:
            return endpoints
        columns, named, observed = self.scope.rows.columns, [], np.any([own.rows for own in endpoints], axis=0)
        for k, endpoint in enumerate(endpoints, start=1):
            name, alike = "DV", observed & ~endpoint.rows
            for key in (key for key in keys if key != SCORE.label.name):
                levels = np.unique(columns[key][endpoint.rows])
                if len(levels) <= _MOST_LEVELS_NAMED and (alike & ~np.isin(columns[key], levels)).any():
                    name += f"_{key.removeprefix(PREFIX)}{'_'.join(map(plain, levels.tolist()))}"
                    alike &= np.isin(columns[key], levels)
            name = re.sub(r"\W", "_", name.replace("-", "minus")) + (f"_{k}" if alike.any() else "")
            named.append(replace(endpoint, name=self._unused(name)))
        return named


def _codes(columns: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """On these rows, a number from 0 for each combination of the columns' values."""
    codes = np.zeros(len(rows), dtype=np.int64)
    for column in columns:
        own, levels = pd.factorize(column[rows], sort=True, use_na_sentinel=False)
        codes[rows] = pd.factorize(codes[rows] * len(levels) + own, sort=True)[0]
    return codes


def _decides(column: np.ndarray, codes: np.ndarray, rows: np.ndarray) -> bool:
    levels = _codes([column], rows).max()
    return bool(levels < _MOST_ENDPOINTS and _codes([column, codes], rows).max() == levels)
