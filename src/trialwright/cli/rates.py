"""`trialwright rates`: compare two arms' rates and, taking the data as a pilot, size the next trial."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trialwright.cli.reading import add_table_arguments, print_notes, table_options
from trialwright.errors import InputError
from trialwright.output.files import whole_file
from trialwright.output.text import table, to_json

if TYPE_CHECKING:
    from trialwright.rates import Comparison

_PLANNING = ("difference", "alpha", "allocation", "icc", "true_correlation", "replicates", "seed")
_PICTURES = (".png", ".pdf", ".svg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("data").add_argument
    add("file", metavar="FILE", help="a row for each subject or, if paired, for each subject and arm")
    add("--events", required=True, metavar="COLUMN", help="the numerator")
    add("--trials", required=True, metavar="COLUMN", help="the denominator, which includes the events")
    add("--arm", required=True, metavar="COLUMN")
    add("--control", required=True, metavar="LEVEL")
    add("--treated", metavar="LEVEL", help="needed if there are more than two arms")
    add("--subject", metavar="COLUMNS", help="pairs the arms; several columns go between commas")
    add("--minimum-size", type=int, default=1, metavar="N", help="leave out subjects with fewer trials")
    add_table_arguments(parser)

    add = parser.add_argument_group("analysis").add_argument
    add("--estimator", help="pooled (the default), or mean: the mean of subjects' rates")
    add(
        "--variance",
        default="jackknife-cautious",
        help="jackknife-cautious (the default), jackknife, ztpb, ztpb-cautious or t",
    )
    add("--scale", default="difference", help="what is tested: difference (the default), ratio or odds_ratio")
    add("--alternative", default="two-sided", help="two-sided (the default), or that treated is greater or less")
    add("--margin", type=float, help="for non-inferiority: how much worse treated may be, or the worst ratio")
    add("--level", type=float, default=0.95, help="the confidence level of the intervals (0.95)")
    add("--side-by-side", action="store_true", help="also show every estimator and variance")

    add = parser.add_argument_group("planning, with the data as a pilot").add_argument
    add("--power", type=float, help="find the size of trial that has this power, such as 0.8")
    add("--difference", type=float, help="the difference to detect (the pilot's own)")
    add("--alpha", type=float, help="the level of the planned test (0.05)")
    add("--allocation", type=float, help="treated subjects to each control (1)")
    add("--icc", type=float, help="the intraclass correlation (the pilot's own)")
    add("--true-correlation", type=float, metavar="R", help="of a pair's true rates (the pilot's own)")
    add("--replicates", type=int, metavar="N", help="simulate so many trials, even where the formula is good")
    add("--seed", type=int, help="for the simulation")
    add("--screening", action="store_true", help="also show the numbers enrolled and screened at each minimum size")

    add = parser.add_argument_group("output").add_argument
    add("--plot", type=Path, metavar="FILE", help=f"save a picture of the rates ({', '.join(_PICTURES)})")
    add("--json", action="store_true", help="print the result for programs")


def run(arguments: argparse.Namespace) -> int:
    planning = {name: value for name in _PLANNING if (value := getattr(arguments, name)) is not None}
    if arguments.power is None and (planning or arguments.screening):
        option = next(iter(planning), "screening").replace("_", "-")
        raise InputError(f"--{option} is for planning a trial, so it needs --power too.")
    if arguments.plot and arguments.plot.suffix.lower() not in _PICTURES:
        raise InputError(f"The name after --plot must end in one of {', '.join(_PICTURES)}.")

    from trialwright import rates

    result = _compare(arguments)
    texts, values = [result.without_notes()], result.summary()
    if arguments.side_by_side:
        methods = result.side_by_side()
        texts.append(table(methods, index=False))
        values["side_by_side"] = methods.to_dict("records")
    if arguments.power is not None:
        planning |= {"pilot": result, "power": arguments.power}
        planning["method"] = "simulation" if "replicates" in planning else "auto"
        size = rates.sample_size(**planning)
        texts.append(str(size))
        values["sample_size"] = size.summary()
        if arguments.screening:
            minimums = rates.screening(**planning).table
            texts.append(table(minimums, index=False))
            values["screening"] = minimums.to_dict("records")
    if arguments.plot:
        with whole_file(arguments.plot) as scratch:
            result.plot().savefig(scratch)
    print_notes(result.notes)
    print(to_json(values) if arguments.json else "\n\n".join(texts))
    return 0


def _compare(arguments: argparse.Namespace) -> "Comparison":
    from trialwright.rates import compare

    names = "events trials arm control treated minimum_size estimator variance scale alternative margin level"
    options: dict[str, Any] = {name: getattr(arguments, name) for name in names.split()}
    subject = arguments.subject.split(",") if arguments.subject else None
    return compare(arguments.file, subject=subject, **options, **table_options(arguments))
