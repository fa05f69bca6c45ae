"""Net benefit from a table that another tool wrote, with a column or two for each strategy."""

import re
from collections.abc import Sequence

import pandas as pd

from trialwright.decision.checks import numbers
from trialwright.decision.draws import by_strategy, numeric_columns
from trialwright.errors import InputError

_WORDS = {"cost": "costs?|c", "effect": "effects?|effectiveness|eff|qalys?|e"}


def net_benefit_columns(
    frame: pd.DataFrame,
    strategies: Sequence[str],
    wtp: float | None = None,
    costs: Sequence[str] | None = None,
    effects: Sequence[str] | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """The net benefit by strategy, and the columns that it came from.

    Without `wtp`, each strategy's name is its column of net benefit. With it, each has a column of costs and one of
    effects: those named, or else those called such as `cost_usual` and `usual_qaly`.
    """
    if len({_plain(name) for name in strategies}) < max(len(strategies), 2):
        raise InputError("Name two or more different strategies, such as --strategies usual,new.")
    if wtp is None:
        lacking = {_plain(name) for name in strategies} - {_plain(name) for name in frame.columns}
        if costs or effects or (lacking and all(_matches(frame, name, "cost") for name in strategies)):
            raise InputError("Costs and effects need --wtp, the willingness to pay for a unit of effect.")
        benefit = by_strategy(numeric_columns(frame, strategies))
        return benefit.set_axis(list(strategies), axis=1), list(benefit.columns)
    spent, gained = (_outcome(frame, strategies, kind, named) for kind, named in (("cost", costs), ("effect", effects)))
    values = numbers(wtp, "The willingness to pay", 0) * gained.to_numpy() - spent.to_numpy()
    return pd.DataFrame(values, frame.index, list(strategies)), [*spent.columns, *gained.columns]


def _outcome(frame: pd.DataFrame, strategies: Sequence[str], kind: str, named: Sequence[str] | None) -> pd.DataFrame:
    if named is None:
        named = []
        for strategy in strategies:
            found = _matches(frame, strategy, kind)
            if len(found) != 1:
                fault = (
                    f"any of {', '.join(map(repr, found))}" if found else f"in no column such as '{kind}_{strategy}'"
                )
                raise InputError(
                    f"The {kind} of {strategy!r} is {fault}. Name the columns with --{kind}s, "
                    "or leave out --wtp if the strategies' columns hold net benefit."
                )
            named += found
    if len(named) != len(strategies):
        raise InputError(f"--{kind}s needs a column for each of the {len(strategies)} strategies, in their order.")
    return numeric_columns(frame, named)


def _matches(frame: pd.DataFrame, strategy: str, kind: str) -> list[str]:
    own, word = re.escape(_plain(strategy)), _WORDS[kind]
    return [name for name in frame.columns if re.fullmatch(f"(?:{word}) {own}|{own} (?:{word})", _plain(name))]


def _plain(name: object) -> str:
    return re.sub(r"[\s_.:()\[\]-]+", " ", str(name)).strip().casefold()
