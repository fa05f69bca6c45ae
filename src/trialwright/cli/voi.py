"""`trialwright voi`: EVPI and EVPPI from a table of draws."""

import argparse

from trialwright.cli.reading import add_table_arguments, print_notes, table_options
from trialwright.errors import InputError
from trialwright.output.text import printable, table, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="a table with a row for each draw of a probabilistic analysis")
    parser.add_argument(
        "--strategies",
        required=True,
        type=_names,
        metavar="A,B",
        help="the columns of net benefit; with --wtp, the names in columns such as cost_A and qaly_A",
    )
    parser.add_argument(
        "--inputs",
        nargs="+",
        action="extend",
        default=[],
        metavar="X,Y",
        help="columns whose EVPPI is wanted, each alone",
    )
    parser.add_argument(
        "--group",
        action="append",
        default=[],
        metavar="[NAME=]X,Y",
        help="columns to be learnt together; may be repeated",
    )
    parser.add_argument("--wtp", type=float, help="the willingness to pay for a unit of effect")
    parser.add_argument("--costs", type=_names, metavar="A,B", help="the columns of costs, in the strategies' order")
    parser.add_argument("--effects", type=_names, metavar="A,B", help="the columns of effects, likewise")
    parser.add_argument("--population", type=float, metavar="N", help="also give each value for so many patients")
    parser.add_argument("--json", action="store_true", help="print the result for programs")
    add_table_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from trialwright.data import find_column, read_table
    from trialwright.decision.checks import numbers
    from trialwright.decision.economics import best_shares
    from trialwright.decision.voi.outcome_columns import net_benefit_columns
    from trialwright.decision.voi.perfect_information import information

    frame = read_table(arguments.file, **table_options(arguments))
    print_notes(frame.attrs["notes"])
    benefit, used = net_benefit_columns(frame, arguments.strategies, arguments.wtp, arguments.costs, arguments.effects)
    groups = _groups(arguments.inputs, arguments.group)
    for name in (name for members in groups.values() for name in members):
        if find_column(frame, name) in used:
            raise InputError(f"{name!r} is a strategy's outcome, so it cannot also be an input.")
    worth = information(benefit, frame.drop(columns=list(used)), groups)
    values = worth.table
    if arguments.population is not None:
        values["population_value"] = values["value"] * numbers(arguments.population, "--population", 0, strict=True)
    strategies = benefit.mean().to_frame("net_benefit").assign(probability_best=best_shares(benefit.to_numpy().T))
    best = strategies["net_benefit"].idxmax()
    if arguments.json:
        found = values.drop(columns=["measure", "of"]).to_dict("records")
        result = {"draws": len(benefit), "wtp": arguments.wtp, "best": best, "strategies": strategies.to_dict("index")}
        result |= {"evpi": found[0], "evppi": dict(zip(values["of"][1:], found[1:], strict=True))}
        print(to_json(result | {"notes": worth.notes}))
    else:
        print(printable(f"{len(benefit):,} draws. Best on average: {best}\n"))
        print(f"{table(strategies)}\n\nValue of information, per patient\n{worth}")
    return 0


def _groups(inputs: list[str], groups: list[str]) -> dict[str, list[str]]:
    """The columns of each input and of each group, by name."""
    found = {name: [name] for name in _names(",".join(inputs))}
    for text in groups:
        name, _, members = text.rpartition("=")
        name = name.strip() or " + ".join(_names(members))
        if found.setdefault(name, _names(members)) != _names(members):
            raise InputError(f"Two groups or inputs are called {name!r}.")
    return found


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
