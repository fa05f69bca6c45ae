"""`tw.predict_scales`: the scores that a patient was not asked for, from those that were recorded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.names import counted, listed, match_column
from trialwright.diagnostics.arguments import model_and_data
from trialwright.diagnostics.scales.row_draws import RowDraws, row_draws
from trialwright.diagnostics.scales.totals import Sum, Totals, find_sum, probabilities, recorded, require_no_history
from trialwright.errors import InputError
from trialwright.estimation.results.uncertainty import check_level
from trialwright.expressions.columns import Level
from trialwright.expressions.graph import leaves, substitute
from trialwright.families.family import Family, arguments_of, map_arguments
from trialwright.modeling.evaluation import distributions, roots_of
from trialwright.modeling.inputs import require_columns
from trialwright.modeling.model import Model
from trialwright.output.text import Printed, printable, table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EFFECTIVE = 128
_COLUMNS = ["mean", "sd", "median", "lower", "upper"]


@dataclass(frozen=True, eq=False, repr=False)
class ScalePredictions(Printed):
    """Frames have the index of `data.frame`, and a row for each visit at which the scale is missing."""

    table: pd.DataFrame  # subject, time, endpoint, mean, sd, median, and the prediction interval, lower and upper
    probabilities: Mapping[str, pd.DataFrame]  # for each bounded scale, a column for each score
    level: float
    data: Data
    scales: tuple[Sum, ...]  # all that have scores or predictions

    def summary(self) -> dict[str, Any]:
        """The predictions as plain values."""
        return {"level": self.level, "predictions": self.table.to_dict("records")}

    def plot(self, *subjects: Any) -> "Figure":
        """These subjects' recorded and predicted scores over time; by default the first three."""
        from trialwright.diagnostics.scales.unmeasured_plots import predicted_courses

        recorded = {scale.name: scale.observed(self.data) for scale in self.scales}
        return predicted_courses(self.table, self.data, recorded, self.level, subjects)

    def __str__(self) -> str:
        rest = [f"and {counted(len(self.table) - 20, 'row')} more in .table"] if len(self.table) > 20 else []
        title = f"Predicted scores, given each subject's recorded ones, with {100 * self.level:g}% intervals"
        return printable("\n".join([title, table(self.table.head(20), 3, index=False), *rest]))


def predict_scales(
    fit: Any, data: Any = None, scales: Sequence[str] | None = None, *, totals: Totals = None, level: float = 0.9
) -> ScalePredictions:
    """The distribution of each missing score, averaged over the subject's posterior given all of their recorded ones.

    fit: a fit, or a model with values. The values are taken as known.
    data: by default those of the fit. Other patients need no column for a scale that they lack, and a row without
        any score asks for a prediction at its time.
    scales: those to predict; by default the `totals`, or else every endpoint with a gap.
    totals: {name: items}. A total is predicted where any of its items is missing; the recorded items count as they are.
    """
    check_level(level)
    model, found, fitted = model_and_data(fit, data, "tw.predict_scales")
    if found is None:
        raise InputError("tw.predict_scales needs data= with a model: the patients' visits and recorded scores.")
    if data is not None and fitted is not None and fitted.has_data:
        model = _for_levels(model, fitted.data, found)
    data, structure = _with_endpoints(model, found), model.structure
    names = [scales] if isinstance(scales, str) else scales or totals or structure.endpoints
    asked = {scale.name: scale for scale in (find_sum(structure, name, totals) for name in names)}
    gaps = {name: np.isnan(scale.observed(data)) & data.observation_rows for name, scale in asked.items()}
    if not (wanted := {name: scale for name, scale in asked.items() if gaps[name].any()}):
        raise InputError(f"No score of {listed(asked)} is missing. Pass data= without those that you want predicted.")
    for name, scale in wanted.items():
        require_no_history(structure, scale.signs, "tw.predict_scales")
        require_columns(arguments_of([structure.endpoints[item] for item in scale.signs]), data, gaps[name])

    pieces: dict[str, list[pd.DataFrame]] = {name: [] for name in wanted}
    with np.errstate(all="ignore"):  # rows that need no prediction may lack a covariate
        for draws in row_draws(model, data, _EFFECTIVE):
            for name, own in wanted.items():
                if len((needed := draws.on(gaps[name])).rows):
                    pieces[name].append(_predicted(model, data, own, needed, level))
    keys, tables, chances = data.frame[data.key_columns], [], {}
    for name, own_pieces in pieces.items():
        whole = pd.concat(own_pieces).sort_index()
        tables.append(
            keys.iloc[whole.index].assign(endpoint=name, **{part: whole[part].to_numpy() for part in _COLUMNS})
        )
        if len(whole.columns) > len(_COLUMNS):
            scores = whole.drop(columns=_COLUMNS).set_axis(tables[-1].index)
            chances[name] = scores.set_axis(pd.Index(scores.columns, dtype=int, name=name), axis=1)
    summed = {item for scale in asked.values() for item in scale.signs}
    rest = [name for name in structure.endpoints if name not in summed and not np.isnan(data.observed(name)).all()]
    shown = (*(find_sum(structure, name, None) for name in rest), *asked.values())
    return ScalePredictions(pd.concat(tables), chances, level, data, shown)


def _with_endpoints(model: Model, data: Data) -> Data:
    absent = [name for name in model.structure.endpoints if match_column(data.frame, name) is None]
    if len(absent) == len(model.structure.endpoints):
        data.column(absent[0])  # says that it is not there, and what is
    return data.with_columns(**dict.fromkeys(absent, np.nan))


def _for_levels(model: Model, fitted: Data, data: Data) -> Model:
    """A few new patients may lack a level that the model asks about, but may not have one that the fit never saw."""
    absent = {}
    for item in leaves(roots_of(model), "column"):
        if isinstance(item.label, Level):
            name, levels = item.label.name, data.labels(item.label.name)[1]
            if fitted.level(name, item.label.level) not in [fitted.level(name, level) for level in levels]:
                absent[item] = 0.0
    if not absent:
        return model

    def without(parts: Mapping[str, Any]) -> dict[str, Any]:
        return {name: map_arguments(part, lambda root: substitute([root], absent)[0]) for name, part in parts.items()}

    changed = {
        part: without(getattr(model.structure, part)) for part in ("endpoints", "conditionals", "states", "mixtures")
    }
    return replace(model, structure=replace(model.structure, **changed))  # type: ignore[arg-type]


def _predicted(model: Model, data: Data, scale: Sum, draws: RowDraws, level: float) -> pd.DataFrame:
    """By position in the data: the summaries and, for a bounded scale, each score's probability."""
    size, shares = draws.weights.size, np.array([0.5, (1 - level) / 2, (1 + level) / 2])
    families = distributions([model.structure.endpoints[name] for name in scale.signs], draws.given, size)
    if recorded(families[0]) is None:
        return pd.DataFrame(dict(zip(_COLUMNS, _unbounded(families[0], draws, shares), strict=True)), draws.rows)
    items = {name: _chances(data, name, family, draws) for name, family in zip(scale.signs, families, strict=True)}
    chances = draws.average(scale.chances(items, size))
    scores = int(scale.low) + np.arange(len(chances))
    mean = scores @ chances
    sd = np.sqrt(((scores[:, None] - mean) ** 2 * chances).sum(axis=0))
    quantiles = scores[(chances.cumsum(axis=0)[:-1] < shares[:, None, None]).sum(axis=1)]
    return pd.DataFrame(np.vstack([mean, sd, quantiles, chances]).T, draws.rows, [*_COLUMNS, *scores.tolist()])


def _chances(data: Data, item: str, family: Family, draws: RowDraws) -> np.ndarray:
    """Of each score in each cell; a recorded score is certain."""
    chances = probabilities(recorded(family) or family, draws.weights.size)
    known = np.repeat(data.observed(item)[draws.rows], draws.weights.shape[1]).round() - family.support()[0]
    return chances if np.isnan(known).all() else np.where(np.isnan(known), chances, known == np.c_[: len(chances)])


def _unbounded(family: Family, draws: RowDraws, shares: np.ndarray) -> list[np.ndarray]:
    """The mixture's mean and sd; and its quantiles, by bisection between Cantelli's bounds."""
    size, count = draws.weights.size, draws.weights.shape[1]
    means = np.broadcast_to(family.expectation(), size)
    mean = draws.average(means)
    sd = np.sqrt(draws.average(family.variance() + (means - np.repeat(mean, count)) ** 2))
    found = [mean, sd]
    for share in shares:
        below, above = mean - sd * np.sqrt((1 - share) / share), mean + sd * np.sqrt(share / (1 - share))
        if family.discrete:
            below, above = np.maximum(np.floor(below), family.support()[0]) - 1, np.ceil(above)
        while (above - below > (1 if family.discrete else 1e-4 * sd)).any():
            middle = np.ceil((below + above) / 2) if family.discrete else (below + above) / 2
            reached = draws.average(family.cumulative(np.repeat(middle, count))) >= share
            below, above = np.where(reached, below, middle), np.where(reached, middle, above)
        found.append(above)
    return found
