"""`trialwright size`."""

import argparse
from typing import Any

from trialwright.cli.power import numbers
from trialwright.output.text import to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a score").add_argument
    add("--difference", type=float, help="between the arms at the last visit")
    add("--sd", type=float, help="of the score at the last visit, not of its change")
    add("--correlation", type=float, help="between a subject's scores, baseline included (0)")
    add("--covariance", help="compound-symmetry (the default), or ar1: the correlation is that of neighbouring visits")
    add = parser.add_argument_group("or a yes or no").add_argument
    add("--rates", metavar="CONTROL,TREATED", type=numbers, nargs="+", help="the shares that respond, such as 0.3,0.45")
    add = parser.add_argument_group("the trial").add_argument
    add(
        "--visits", metavar="4 or 0,2,4,8", type=_count_or_list, help="how many follow the baseline, or their times (1)"
    )
    add("--dropout", metavar="SHARE", type=float, help="the share that misses the last visit (0)")
    add("--allocation", type=float, help="treated subjects to each control (1)")
    add("--power", type=float, help="(0.8)")
    add("--alpha", type=float, help="the two-sided level (0.05)")
    add("--accrual", metavar="RATE", type=float, help="subjects randomised in one unit of the visits' time")
    add = parser.add_argument_group("interim looks").add_argument
    add("--looks", metavar="3 or 0.5,1", type=_count_or_list, help="so many equal ones, or shares of the information")
    add("--spending", choices=["obrien-fleming", "pocock", "none"], help="of alpha (obrien-fleming)")
    add("--futility", type=_rule, help="obrien-fleming or pocock, to spend beta; or a conditional power, such as 0.1")
    add = parser.add_argument_group("output").add_argument
    add("--simulate", metavar="TRIALS", type=int, nargs="?", const=2000, help="confirm by simulation (2000 trials)")
    add("--seed", type=int, default=1)
    add("--workers", type=int, help="processes (all cores)")
    add("--json", action="store_true", help="print the result for programs")


def run(arguments: argparse.Namespace) -> int:
    from trialwright.workflows.sizes.size import sample_size

    given = {
        name: value for name, value in vars(arguments).items() if value is not None and name not in ("run", "json")
    }
    if "rates" in given:
        given["rates"] = [rate for part in given["rates"] for rate in part]
    if given.get("spending") == "none":
        given["spending"] = None
    size = sample_size(**given)
    print(to_json(size.summary()) if arguments.json else size)
    return 0


def _count_or_list(text: str) -> int | list[float]:
    return int(text) if text.isdecimal() else numbers(text)


def _rule(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        return text
