"""`tw.item_curves` and `tw.item_information`: how well each item is described, and how much it tells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.names import as_list
from trialwright.diagnostics.arguments import chosen_endpoint, model_and_data
from trialwright.diagnostics.scales.binned_chances import binned_chances
from trialwright.diagnostics.scales.population import Population, population
from trialwright.diagnostics.scales.row_draws import row_draws
from trialwright.diagnostics.scales.rulers import Placed, place
from trialwright.diagnostics.scales.totals import require_no_history
from trialwright.errors import InputError
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, Value, as_expression
from trialwright.families.threshold import Ruler, Threshold
from trialwright.kernels.elementwise import evaluate
from trialwright.modeling.model import Model
from trialwright.output.text import Printed, printable, table
from trialwright.studies.arguments import check_count

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GRID = 101
_EFFECTIVE = 32  # draws for each subject; their errors average out over the subjects


@dataclass(frozen=True, eq=False)
class _Trait:
    name: str
    axis: Expression
    rulers: dict[str, Ruler]
    placed: dict[str, Placed]
    points: Population
    given: dict[Expression, Value]

    def quantiles(self, shares: np.ndarray) -> np.ndarray:
        (values,) = compute([self.axis], self.given)
        return np.quantile(values, shares, weights=self.points.weights, method="inverted_cdf")

    def grid(self) -> np.ndarray:
        low, high = self.quantiles(np.array([0.001, 0.999]))
        return np.linspace(low, high, _GRID)


@dataclass(frozen=True, eq=False, repr=False)
class ItemCurves(Printed):
    """`value` is the trait's, and `probability`, `observed` and `expected` are of a score of at least `score`."""

    table: pd.DataFrame  # item, score, value (the bin's mean), observed, expected, and the se of their difference
    curves: pd.DataFrame  # item, score, value, probability
    parameters: pd.DataFrame  # by item, as `tw.questionnaire` takes them
    traits: pd.Series  # by item

    def summary(self) -> dict[str, Any]:
        """The items' parameters and the check as plain values."""
        return {"parameters": self.parameters.to_dict("index"), "bins": self.table.to_dict("records")}

    def plot(self) -> "Figure":
        """A panel for each item: the model's curves, and the data's shares."""
        from trialwright.diagnostics.scales.item_plots import characteristic_curves

        return characteristic_curves(self.table, self.curves, self.traits)

    def __str__(self) -> str:
        gaps = (self.table["observed"] - self.table["expected"]).abs().groupby(self.table["item"])
        shown = self.parameters.assign(mean_gap=gaps.mean(), largest_gap=gaps.max()).rename_axis(None)
        legend = "Gaps are between the observed and expected shares with at least each score, in bins of the trait."
        return printable("\n".join([table(shown, 3), "", legend]))


@dataclass(frozen=True, eq=False, repr=False)
class ItemInformation(Printed):
    """Fisher's information on the trait. Its sum over items is 1 / the variance of one visit's estimate."""

    table: pd.DataFrame  # by item, the best of each trait first: trait, information, share, cumulative
    curves: pd.DataFrame  # trait, item, value, information

    def summary(self) -> dict[str, Any]:
        """The table as plain values."""
        return {"items": self.table.to_dict("index")}

    def plot(self) -> "Figure":
        """For each trait, the items' information along it, and their shares."""
        from trialwright.diagnostics.scales.item_plots import information_curves

        return information_curves(self.table, self.curves)

    def __str__(self) -> str:
        title = "Each item's information on its trait at one visit, averaged over the population"
        return printable("\n".join([title, table(self.table.rename_axis(None), 3)]))


def item_information(fit: Any, items: Sequence[str] | None = None, *, data: Any = None) -> ItemInformation:
    """Each item's share of the information, over the population's visits. `fit` may be a model with values."""
    model, data, _ = model_and_data(fit, data, "tw.item_information")
    tables, curves = [], []
    for trait in _traits(model, data, items, "tw.item_information"):
        grid, (x,), averages = trait.grid(), compute([trait.axis], trait.given), {}
        for name, item in trait.placed.items():
            (noise,) = compute([as_expression(trait.rulers[name].noise)], trait.given)
            relative = noise / np.exp(trait.points.mean(np.log(noise)))
            averages[name] = trait.points.mean(_information(item._replace(noise=item.noise * relative), x))
            along = {"trait": trait.name, "item": name, "value": grid, "information": _information(item, grid)}
            curves.append(pd.DataFrame(along))
        ranked = pd.Series(averages).sort_values(ascending=False, kind="stable")
        shares = ranked / ranked.sum()
        columns = {"trait": trait.name, "information": ranked, "share": shares, "cumulative": shares.cumsum()}
        tables.append(pd.DataFrame(columns))
    return ItemInformation(pd.concat(tables).rename_axis("item"), pd.concat(curves, ignore_index=True))


def _information(item: Placed, x: np.ndarray) -> np.ndarray:
    """The sum over the scores of (dP/dx)^2 / P."""
    step = 1e-5 * np.abs(item.noise)
    below, above = (-np.diff(item.above(x + side * step), axis=0, prepend=1.0, append=0.0) for side in (-1, 1))
    slopes, chances = (above - below) / (2 * step), (above + below) / 2
    return np.divide(slopes**2, chances, out=np.zeros_like(chances), where=chances > 1e-10).sum(axis=0)


def item_curves(fit: Any, items: Sequence[str] | None = None, *, data: Any = None, bins: int = 8) -> ItemCurves:
    """Item characteristic curves against the data, in bins that hold equal shares of the population's trait.

    A visit counts in each bin by its posterior probability of lying there. Binning by the mode would show a misfit
    under the true model, since modes are shrunk, and drawn toward the very scores that are checked.
    """
    check_count("bins", bins, 2, 50)
    model, data, _ = model_and_data(fit, data, "tw.item_curves")
    if data is None:
        raise InputError("tw.item_curves needs data= with a model: the scores to check it against.")
    traits = _traits(model, data, items, "tw.item_curves")
    curves = [
        _long(name, trait.rulers[name], value=grid, probability=item.above(grid))
        for trait, grid in ((trait, trait.grid()) for trait in traits)
        for name, item in trait.placed.items()
    ]
    return ItemCurves(
        pd.concat(_binned(model, data, traits, bins), ignore_index=True).dropna(subset="observed"),
        pd.concat(curves, ignore_index=True),
        _parameters(traits),
        pd.Series({name: trait.name for trait in traits for name in trait.rulers}),
    )


@np.errstate(all="ignore")  # a bin may be empty
def _binned(model: Model, data: Data, traits: Sequence[_Trait], bins: int) -> list[pd.DataFrame]:
    edges = [trait.quantiles(np.arange(1, bins) / bins) for trait in traits]
    sums: dict[str, np.ndarray] = {}  # for each item, (6, cutpoints, bins)
    for draws in row_draws(model, data, _EFFECTIVE):
        firsts, shape = np.flatnonzero(np.diff(data.row_subjects[draws.rows], prepend=-1)), draws.weights.shape
        for trait, own_edges in zip(traits, edges, strict=True):
            x = np.nan_to_num(evaluate([trait.axis], draws.given, draws.weights.size), copy=False).reshape(shape)
            given = draws.given | {trait.axis: x.ravel()}
            places = sum((x > edge for edge in own_edges), np.zeros(shape, np.int8))
            cells = (np.arange(len(x))[:, None] * bins + places).ravel()
            weight, moment = (
                np.bincount(cells, own.ravel(), len(x) * bins).reshape(-1, bins)
                for own in (draws.weights, draws.weights * x)
            )
            for name, ruler in trait.rulers.items():
                latent, noise = compute(list(map(as_expression, ruler[:2])), given)
                seen = ~np.isnan(scores := data.observed(name)[draws.rows] - ruler.low)
                cutpoints = np.array(compute(list(map(as_expression, ruler.cutpoints)), draws.given), dtype=float)
                expected = binned_chances(
                    ruler.link, cutpoints, latent, noise, draws.weights * seen[:, None], places, bins
                ).mT
                observed = (scores[:, None] > np.arange(len(cutpoints)))[:, :, None] * weight[:, None]
                squares = np.add.reduceat(observed - expected, firsts) ** 2
                binomial = expected * (weight[:, None] - expected)
                totals = (part.sum(axis=0) for part in (observed, expected, squares, binomial))
                parts = (seen @ weight, seen @ moment, *totals)
                sums[name] = sums.get(name, 0) + np.array(np.broadcast_arrays(*parts))
    tables = []
    for name, ruler in ((name, ruler) for trait in traits for name, ruler in trait.rulers.items()):
        count, moment, observed, expected, squares, binomial = sums[name]
        # The subjects' own gaps allow for their repeated visits, but are all near 0 where nobody has a rare score.
        shares = {
            "observed": observed / count,
            "expected": expected / count,
            "se": np.maximum(squares, binomial) ** 0.5 / count,
        }
        tables.append(_long(name, ruler, value=moment / count, **shares))
    return tables


def _long(name: str, ruler: Ruler, **columns: np.ndarray) -> pd.DataFrame:
    """From arrays that have a row for each cutpoint."""
    arrays = np.broadcast_arrays(ruler.low + 1 + np.c_[: len(ruler.cutpoints)], *columns.values())
    return pd.DataFrame(
        {"item": name} | {key: own.ravel() for key, own in zip(["score", *columns], arrays, strict=True)}
    )


def _parameters(traits: Sequence[_Trait]) -> pd.DataFrame:
    rows = {}
    for trait in traits:
        for name, item in trait.placed.items():
            low, sign = trait.rulers[name].low, np.sign(item.noise)
            rows[name] = {
                **({"trait": trait.name} if len(traits) > 1 else {}),
                "low": low,
                "high": low + len(item.cutpoints),
                "reverse": sign < 0,
                "discrimination": 1 / abs(item.noise),
                **{f"difficulty_{k}": sign * cutpoint for k, cutpoint in enumerate(item.cutpoints, start=1)},
            }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("item")


def _traits(model: Model, data: Data | None, items: Sequence[str] | None, caller: str) -> list[_Trait]:
    """Items share a trait if their latent values are the same but for a linear function, which is then taken off."""
    structure = model.structure
    rulers = {name: own.ruler() for name, own in structure.endpoints.items() if isinstance(own, Threshold)}
    chosen = [chosen_endpoint(structure.endpoints, name) for name in as_list(items) or rulers]
    if not chosen or not set(chosen) <= set(rulers):
        raise InputError(f"{caller} takes items with cutpoints: GradedResponse, Ordinal or BoundedInteger.")
    require_no_history(structure, chosen, caller)
    if varying := [name for name in chosen if any(as_expression(cut).kinds - {"parameter"} for cut in rulers[name][2])]:
        raise InputError(f"The cutpoints of {varying[0]} differ between patients or visits, so it has no one curve.")
    layers = {name: _layers(as_expression(ruler.latent)) for name, ruler in rulers.items()}
    names, traits, cores = dict(structure.names), [], dict.fromkeys(layers[name][-1] for name in chosen)
    for core in cores:
        members = [name for name in rulers if layers[name][-1] is core]
        common = [own for own in layers[members[0]] if all(own in set(layers[name]) for name in members)]
        axis = next((own for own in common if own.operation != "negative"), core)
        own_rulers = {name: rulers[name] for name in chosen if name in members}
        points = population(model, data, list(own_rulers))
        placed = dict(zip(own_rulers, place(list(own_rulers.values()), axis, model, points), strict=True))
        name = names.get(axis, f"trait of {members[0]}" if len(cores) > 1 else "trait")
        traits.append(_Trait(name, axis, own_rulers, placed, points, points.given(model)))
    return traits


def _layers(latent: Expression) -> list[Expression]:
    """The expression, and what is left each time that a sign, or a term or factor of parameters, is taken off."""
    inner = [part for part in latent.arguments if not part.kinds <= {"parameter"}]
    linear = latent.operation in ("negative", "add", "subtract", "multiply") or (
        latent.operation == "divide" and latent.arguments[1].kinds <= {"parameter"}
    )
    return [latent, *(_layers(inner[0]) if linear and len(inner) == 1 else [])]
