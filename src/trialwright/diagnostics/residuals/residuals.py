"""`tw.residuals`: two kinds of residual that are standard normal under a true model, whatever its family."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data
from trialwright.diagnostics.arguments import chosen_endpoint
from trialwright.diagnostics.posterior import posterior
from trialwright.diagnostics.residuals.series import KINDS, pairs_apart
from trialwright.diagnostics.residuals.weighted import weighted_residuals
from trialwright.diagnostics.survival.residuals import event_residuals
from trialwright.diagnostics.trials import LEAST_REPLICATES, MOST_REPLICATES, Trials, is_whole
from trialwright.errors import InputError
from trialwright.estimation.results.individuals import row_distributions
from trialwright.families.censored import uncensored
from trialwright.families.family import Family
from trialwright.families.gaussian import Gaussian
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.modeling.limits import Limits, limits_of
from trialwright.modeling.model import Model
from trialwright.modeling.tracing import with_endpoints
from trialwright.output.text import Printed, printable, table
from trialwright.simulation.dropout import Rule
from trialwright.studies.arguments import check_count, fit_behind

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_USUAL_SCORES, _MOST_SCORES = 100_000_000, 1_000_000_000  # simulated ones, which are all held at once
_AT_ONCE = 100_000  # simulated scores, which then stay in the processor's cache
_TIE_BITS = 14  # the fewest random ones: the ties that are left then move a mean rank by under a 30,000th of the range
_SMALLEST = 1e-15  # tail probability, which is a residual of about 8


@dataclass(frozen=True, eq=False, repr=False)
class Residuals(Printed):
    """`table` has a row for each observation, with the data's index.

    `quantile` measures a score against its distribution given the subject's own effects and earlier scores, whose
    mean is `individual`. `npde` measures it against the population, whose mean is `population`.
    Normal and logit-normal endpoints also have `cwres`, from `tw.weighted_residuals`.
    `censored` is 1 below a limit and -1 above one. The residuals of such a row are drawn from the range that it allows.
    """

    table: pd.DataFrame
    subjects: np.ndarray  # of each row
    decorrelated: dict[str, np.ndarray]  # by endpoint, the scores that the NPDE rank
    time: str | None
    notes: tuple[str, ...]

    @cached_property
    def tests(self) -> pd.DataFrame:
        """By endpoint and kind: the moments, the correlation of consecutive residuals, and a test of them all."""
        rows = {
            (name, kind): _moments(*self.series(kind, name), self.decorrelated[name] if kind == "npde" else None)
            for name in self.table["endpoint"].unique()
            for kind in self.kinds(name)
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["endpoint", "residual"])

    def kinds(self, endpoint: str | None = None) -> list[str]:
        """The residuals that an endpoint has."""
        rows = self.table[self.table["endpoint"] == chosen_endpoint(self.table["endpoint"].unique(), endpoint)]
        return [kind for kind in KINDS if kind in rows and rows[kind].notna().all()]

    def series(self, kind: str = "quantile", endpoint: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        """One endpoint's residuals in order, and each one's subject."""
        if kind not in (kinds := self.kinds(endpoint)):
            raise InputError(f"The residuals here are {' and '.join(map(repr, kinds))}, not {kind!r}.")
        own = (self.table["endpoint"] == chosen_endpoint(self.table["endpoint"].unique(), endpoint)).to_numpy()
        return self.table[kind].to_numpy()[own], self.subjects[own]

    def autocorrelation(self, kind: str = "quantile", endpoint: str | None = None, lags: int = 10) -> pd.DataFrame:
        """By the number of scores apart within a subject: the correlation, and the range that 95% would keep to."""
        values, subjects = self.series(kind, endpoint)
        rows = []
        for lag in range(1, min(lags, np.bincount(subjects).max() - 1) + 1):
            earlier, later, _ = pairs_apart(values, subjects, lag)
            if len(later) > max(3, len(values) / 20):
                reach = math.tanh(1.959964 / math.sqrt(len(later) - 3))
                rows.append((lag, len(later), np.corrcoef(earlier, later)[0, 1], -reach, reach))
        return pd.DataFrame(rows, columns=["lag", "pairs", "correlation", "lower", "upper"]).set_index("lag")

    def plot(self, kind: str = "quantile", endpoint: str | None = None, against: str | None = None) -> "Figure":
        """Against normal quantiles, time and the prediction; and consecutive residuals, with their autocorrelation.

        against="tad" puts the time after dose in place of time.
        """
        from trialwright.diagnostics.residuals.plots import overview

        name = chosen_endpoint(self.table["endpoint"].unique(), endpoint)
        series, rows = self.series(kind, name), self.table[self.table["endpoint"] == name]
        return overview(rows, *series, self.autocorrelation(kind, name), kind, self.time, against)

    def summary(self) -> dict[str, Any]:
        """The tests as plain values."""
        return {"tests": self.tests.reset_index().to_dict("records"), "notes": list(self.notes)}

    def __str__(self) -> str:
        closing = "Under a true model sd is 1, and the other moments and the correlation with the previous one are 0."
        return printable("\n".join([table(self.tests.round(3), 3), "", closing, *self.notes]))


def residuals(
    fit: Any,
    *,
    entry: Rule | None = None,
    screening: float | None = None,
    dropout: Any = True,
    replicates: int | None = None,
    seed: int = 1,
) -> Residuals:
    """Randomised quantile residuals, and normalised prediction distribution errors (NPDE), of every observation.

    The first test the scores' distribution within a subject, and the second the whole model. The options are those of
    the simulation behind the NPDE, as in `tw.vpc`. There are 1,000 replicates, or fewer beyond 100,000 scores.

    Whole scores become normal scores, with ties broken at random, before they are decorrelated. A continuous score that
    was rounded counts by its interval, though with `serial=` the posterior has only its density.
    Events have `tw.event_residuals`, which is what a fit with nothing else gives.
    """
    fit = fit_behind(fit, "tw.residuals")
    if len(events_of(fit.model.structure)) == len(fit.model.structure.endpoints):
        return event_residuals(fit, seed=seed)  # type: ignore[return-value]
    if replicates is None:
        replicates = int(np.clip(_USUAL_SCORES // fit.observations, 100, 1000))
    check_count("replicates", replicates, LEAST_REPLICATES, min(MOST_REPLICATES, _MOST_SCORES // fit.observations))
    trials = Trials.like(fit.model, fit.data, replicates, seed, entry, screening, dropout)
    random, data = np.random.default_rng([seed, *b"residuals"]), fit.data
    simulations, tables, subjects, decorrelated = trials.gathered(compact=True, censored=False), [], [], {}
    with np.errstate(all="ignore"):  # rows that observe nothing may lack a covariate
        drawn = posterior(_as_recorded(fit.model, data), data, random)[0]
        for name, family in row_distributions(fit.model, drawn).items():
            if name not in trials.rows:
                continue
            scores, rows = data.observed(name), trials.rows[name]
            whole, simulated = is_whole(family, scores[rows]), simulations.pop(name)
            population, limits = simulated.mean(axis=0, dtype=float), limits_of(fit.model, data, name)
            own = trials.observed()[name][0].astype(simulated.dtype)  # so that it ties with the same simulated value
            if limits is not None:
                # Censored values rank beyond all others, and among themselves at random.
                below, above = (end[rows].astype(np.float32) for end in (limits.below, limits.above))
                own, simulated = np.split(_scattered(np.vstack([own, simulated]), below, above, random), [1])
            errors, decorrelated[name] = npde(
                own.ravel(), simulated, data.row_subjects[rows], whole, random, ranked=limits is not None
            )
            columns = {
                "observed": (scores if limits is None else limits.shown(scores))[rows],
                "population": population,
                "individual": np.broadcast_to(family.expectation(), len(data))[rows],
                "quantile": quantile_residuals(family, np.nan_to_num(scores), whole, random, limits)[rows],
                "npde": errors,
            }
            columns |= {} if limits is None else {"censored": limits.side[rows]}
            columns |= {"time_after_dose": data.time_after_dose[rows]} if data.dosing.is_dose.any() else {}
            tables.append(data.frame[data.key_columns].iloc[rows].assign(endpoint=name, **columns))
            subjects.append(data.row_subjects[rows])
    found = pd.concat(tables)
    if normal := [
        name for name, family in fit.model.structure.endpoints.items() if isinstance(uncensored(family), Gaussian)
    ]:
        found.loc[found["endpoint"].isin(normal), "cwres"] = weighted_residuals(fit, seed)["CWRES"].to_numpy()
    return Residuals(found, np.concatenate(subjects), decorrelated, data.time, trials.notes)


def _as_recorded(model: Model, data: Data) -> Model:
    """With the probability of each rounded score in place of its density, which would draw the effects too near it."""
    endpoints = dict(model.structure.endpoints)
    for name, family in model.structure.endpoints.items():
        scores = data.observed(name)
        if not family.discrete and is_whole(family, scores[~np.isnan(scores)]):
            with suppress(InputError):  # with serial correlation it has no closed form
                endpoints[name] = family.as_recorded(*map(int, family.support()))
    if all(endpoints[name] is family for name, family in model.structure.endpoints.items()):
        return model
    return replace(model, structure=with_endpoints(model.structure, endpoints))


def _scattered(scores: np.ndarray, below: np.ndarray, above: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The scores, with a random place beyond the limit for each that is at it or beyond."""
    beyond = (2 + random.random(scores.shape, dtype=np.float32)) * (1 + np.abs(scores).max())
    return np.where(scores <= below, -beyond, np.where(scores >= above, beyond, scores))


def quantile_residuals(
    family: Family, scores: np.ndarray, whole: bool, random: np.random.Generator, limits: Limits | None = None
) -> np.ndarray:
    """The normal quantile of a uniform number between P(Y < score) and P(Y <= score) (Dunn and Smyth 1996).

    A continuous score that was recorded as a whole number stands for all the values that round to it, and a censored
    one for all those in its range.
    """
    low, high = family.support()
    if family.discrete:
        below, through = np.where(scores <= low, 0, family.cumulative(scores - 1)), family.cumulative(scores)
    elif whole:
        below = np.where(scores <= low, 0, family.cumulative(scores - 0.5))
        through = np.where(scores >= high, 1, family.cumulative(scores + 0.5))
    else:
        below, through = family.cumulative(np.nextafter(scores, -np.inf)), family.cumulative(scores)
    if limits is not None:
        below = np.where(limits.side == 0, below, np.where(np.isinf(limits.lower), 0, family.cumulative(limits.lower)))
        through = np.where(
            limits.side == 0, through, np.where(np.isinf(limits.upper), 1, family.cumulative(limits.upper))
        )
    return special.ndtri(np.clip(below + random.random(len(scores)) * (through - below), _SMALLEST, 1 - _SMALLEST))


def npde(
    scores: np.ndarray,
    simulated: np.ndarray,
    subjects: np.ndarray,
    whole: bool,
    random: np.random.Generator,
    ranked: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Decorrelates each subject's scores, and gives their ranks among the simulations', as normal quantiles; and them.

    Whole numbers first become the normal scores of their ranks, with ties broken at random: a linear map would leave
    skewed counts dependent. So do scores of which only the ranks have meaning, if `ranked`. The observed trial is
    pooled with the simulated ones throughout, so it is exchangeable with them, and its ranks are exactly uniform. A
    long series is decorrelated in blocks that the replicates can span.
    """
    trials = len(simulated) + 1
    normal_scores = special.ndtri((np.arange(trials) + 0.5) / trials)
    normal_scores /= np.linalg.norm(normal_scores)
    within = np.arange(len(subjects)) - np.searchsorted(subjects, subjects)
    firsts = np.flatnonzero(within % max(1, min(trials // 5, 200)) == 0)
    sizes, (ranks, decorrelated) = np.diff(firsts, append=len(subjects)), np.empty((2, len(subjects)))
    for size in np.unique(sizes):
        blocks = firsts[sizes == size][:, None] + np.arange(size)
        for rows in np.array_split(blocks, min(len(blocks), 1 + blocks.size * trials // _AT_ONCE)):
            pool = np.concatenate([scores[rows][..., None], simulated.T[rows]], axis=2)
            if whole and not ranked:
                pool = _by_rank(_untied(pool, random), normal_scores)
            elif ranked:
                pool = _by_rank(pool + (random.random(pool.shape) if whole else np.float64(0)), normal_scores)
            else:
                pool = pool - pool.mean(axis=2, keepdims=True, dtype=float)
                pool /= np.maximum(np.linalg.norm(pool, axis=2, keepdims=True), 1e-300)
            pool = np.linalg.inv(np.linalg.cholesky(pool @ pool.mT + 1e-10 * np.eye(size))) @ pool
            below, tied = (test(pool, pool[..., :1]).sum(axis=2, dtype=np.int32) for test in (np.less, np.equal))
            ranks[rows], decorrelated[rows] = below + random.random(rows.shape) * tied, pool[..., 0]
    return special.ndtri(np.clip(ranks / trials, _SMALLEST, 1 - _SMALLEST)), decorrelated


def _untied(whole: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Numbers in the same order, with ties broken at random. For a usual scale they are short, and sort sooner."""
    whole = whole - whole.min()
    spare = 32 - int(whole.max()).bit_length()
    if spare - whole.shape[-1].bit_length() < _TIE_BITS:
        return whole + random.random(whole.shape)
    keys = random.integers(2**64, size=whole.size // 2 + 1, dtype=np.uint64).view(np.uint32) >> 32 - spare
    return keys[: whole.size].reshape(whole.shape) | whole.astype(np.int32).view(np.uint32) << spare


def _by_rank(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """`ordered`, arranged along the last axis as the values are. It overwrites the values.

    Each value carries its place in its last few bits, since a plain sort is several times as quick as `argsort`.
    """
    size, bits = len(ordered), values.reshape(-1, len(ordered)).view(f"i{values.itemsize}")
    last = (1 << size.bit_length()) - 1
    bits &= ~last
    bits |= np.arange(size, dtype=bits.dtype)
    bits.view(values.dtype).sort()
    bits &= last
    arranged = np.empty(values.size)
    arranged[(bits + np.arange(0, values.size, size)[:, None]).ravel()] = np.tile(ordered, len(bits))
    return arranged.reshape(values.shape)


def _moments(values: np.ndarray, subjects: np.ndarray, decorrelated: np.ndarray | None) -> dict[str, float]:
    """The k-th Hermite polynomial of a standard normal has mean 0 and variance k!. Bonferroni's rule joins the tests.

    Residuals of one subject need not be independent, so a sum's variance is raised to what the subjects' sums show.
    """
    earlier, later, owners = pairs_apart(values, subjects, 1)
    terms = [(special.eval_hermitenorm(k, values) / math.sqrt(math.factorial(k)), subjects) for k in (1, 2, 3, 4)]
    if len(later):  # Ranking bends NPDE, which a true model may leave correlated. Before it, they are not.
        first, second, _ = pairs_apart(values if decorrelated is None else decorrelated, subjects, 1)
        terms.append((first * second / (1 if decorrelated is None else decorrelated.var() or 1), owners))
    largest = max(
        abs(term.sum()) / math.sqrt(max(len(term), (np.bincount(who, term) ** 2).sum())) for term, who in terms
    )
    sd = float(values.std())
    standard = (values - values.mean()) / (sd or math.nan)
    return {
        "n": len(values),
        "mean": float(values.mean()),
        "sd": sd,
        "skewness": float((standard**3).mean()),
        "kurtosis": float((standard**4).mean()) - 3,
        "correlation": float(np.corrcoef(earlier, later)[0, 1]) if len(later) > 3 else math.nan,
        "p_value": min(1.0, 2 * len(terms) * float(special.ndtr(-largest))),
    }
