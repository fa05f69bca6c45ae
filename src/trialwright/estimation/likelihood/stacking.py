"""The log-likelihood of one row. Many endpoints of one family become rows of one formula."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce

import numpy as np

from trialwright.expressions.columns import Membership, Observed, Score, Supplied
from trialwright.expressions.functions import lookup, where
from trialwright.expressions.graph import Expression, Value, as_expression, node, substitute
from trialwright.modeling.structure import Structure, column

# When endpoints are stacked, a row holds one score, and the position of its endpoint in the model (or -1).
ITEM, ITEM_SCORE = column(Supplied("item")), column(Supplied("item score"))
# Whether it is the first, or the last, of those that one row of the data has become.
OPENS, CLOSES = column(Supplied("opens")), column(Supplied("closes"))
FIRST_KEPT = column(Supplied("first kept"))  # of the subject's rows
_LEAST_TO_STACK = 3


def is_stacked(structure: Structure) -> bool:
    """Side by side, a questionnaire's items would take a compile each. But each stacked row works out every state."""
    alike = max(Counter(map(type, structure.conditionals.values())).values())
    return alike >= _LEAST_TO_STACK * (1 + structure.has_state) and len(structure.states) < alike


def row_log_likelihood(structure: Structure, stacked: bool) -> Expression:
    """On the rows that a `Layout` keeps."""
    terms = {
        name: as_expression(family.log_probability(column(Score(name))))
        for name, family in structure.conditionals.items()
    }
    if stacked:
        parts = _stacked(structure, terms)
        parts = [where(ITEM >= 0, part, 0) for part in parts] if structure.has_state else parts
    elif len(terms) == 1 and not structure.has_state:  # then only the observed rows are kept
        parts = list(terms.values())
    else:
        parts = [where(column(Observed(name)), term, 0) for name, term in terms.items()]
    for name, probability in structure.mixtures.items():
        prior = where(column(Membership(name)), np.log(probability), np.log1p(-probability))
        parts.append(where(FIRST_KEPT, prior, 0))
    return reduce(Expression.__add__, parts)


def _stacked(structure: Structure, terms: dict[str, Expression]) -> list[Expression]:
    shared = substitute(list(terms.values()), {column(Score(name)): ITEM_SCORE for name in terms})
    kinds = [type(family) for family in structure.conditionals.values()]
    parts = []
    for kind in dict.fromkeys(kinds):
        members = [position for position, other in enumerate(kinds) if other is kind]
        index = lookup([members.index(k) if k in members else 0 for k in range(len(kinds))], ITEM)
        merged = _merged(tuple(shared[position] for position in members), index, {})
        parts.append(merged if len(members) == len(kinds) else where(ITEM.isin(members), merged, 0))
    return parts


def _merged(
    items: tuple[Expression, ...], index: Expression, done: dict[tuple[Expression, ...], Expression]
) -> Expression:
    """One expression that equals items[index], and shares as much of their form as they have in common."""
    if items not in done:
        first, distinct = items[0], list(dict.fromkeys(items))
        if len(distinct) == 1:
            done[items] = first
        elif all(item.operation == "lookup" and _is_table(item.arguments[1:]) for item in items):
            tables = [item.arguments[1:] for item in items]
            sizes = np.array([len(table) for table in tables])
            within: Value = _merged(tuple(item.arguments[0] for item in items), index, done)
            position = lookup((sizes.cumsum() - sizes).tolist(), index) + np.clip(
                within, 0, lookup((sizes - 1).tolist(), index)
            )
            done[items] = lookup([entry for table in tables for entry in table], position)
        elif first.arguments and not _is_table(distinct) and len({_form(item) for item in distinct}) == 1:
            arguments = zip(*(item.arguments for item in items), strict=True)
            done[items] = node(first.operation, [_merged(each, index, done) for each in arguments], first.label)
        else:
            positions = {item: position for position, item in enumerate(distinct)}
            which = lookup([positions[item] for item in items], index)
            done[items] = lookup(distinct, which) if _is_table(distinct) else _chosen(distinct, which)
    return done[items]


def _chosen(formulas: Sequence[Expression], which: Expression, first: int = 0) -> Expression:
    """By `where`, whose branch may be undefined where it is not taken: on the rows of another endpoint."""
    if (half := len(formulas) // 2) == 0:
        return formulas[0]
    return where(
        which < first + half, _chosen(formulas[:half], which, first), _chosen(formulas[half:], which, first + half)
    )


def _is_table(entries: Sequence[Expression]) -> bool:
    return all(entry.kinds <= {"parameter"} for entry in entries)


def _form(item: Expression) -> tuple[object, ...]:
    return item.operation, item.label, len(item.arguments)
