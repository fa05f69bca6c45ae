"""The options that `mmrm` and `sensitivity` share: the model, the intercurrent events and the output."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trialwright.cli.modeling import AT_HELP, visits_at
from trialwright.cli.reading import add_reading_arguments, read_data
from trialwright.errors import InputError
from trialwright.output.files import check_folder, whole_file
from trialwright.output.tables import StudyTable, check_destination, save_tables
from trialwright.output.text import printable, to_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from trialwright.data import Data

_PICTURES = (".png", ".svg", ".pdf")


def add_plan_arguments(parser: argparse.ArgumentParser, strategies: str) -> None:
    add_reading_arguments(parser)
    add = parser.add_argument_group("the model").add_argument
    add("--score", metavar="NAME", help="the column of scores (default: the formula's left side, or the only one)")
    add("--control", metavar="LEVEL", help="the control arm, unless it is called placebo or the like")
    add("--formula", metavar="TERMS", help='such as "baseline + site + arm * visit"')
    add("--covariates", metavar="A,B", type=items, help="in place of a formula: each has a coefficient at each visit")
    add("--visit", metavar="COLUMN", help="names the visits, where their times differ between subjects")
    add("--at", metavar="VISIT", type=visits_at, help=AT_HELP)
    add(
        "--covariance",
        metavar="A,B",
        type=items,
        default=["unstructured"],
        help="to try in turn: unstructured (the default), toeplitz, ar1, compound-symmetry or antedependence, the last "
        "four also as heterogeneous-...",
    )
    add("--covariance-by-arm", action="store_true", help="each arm has its own")
    add("--alternative", choices=["two-sided", "less", "greater"], default="two-sided")
    add("--margin", metavar="NUMBER", type=float, default=0.0, help="of non-inferiority, with a one-sided alternative")
    add("--level", metavar="SHARE", type=float, default=0.95, help="of the intervals (default: 0.95)")
    add = parser.add_argument_group("intercurrent events (by default, leaving the trial)").add_argument
    add("--events", metavar="FILE", help="a subject-level file with these columns, if FILE does not have them")
    add("--event-time", metavar="COLUMN", help="each event's time, study day or date")
    add("--event-visit", metavar="COLUMN", help="in place of its time, the first visit after it")
    add("--event-reason", metavar="COLUMN", help="blank or Completed means that there was none")
    add("--event-start", metavar="COLUMN", help="the dates on which treatment began (default: TRTSDT)")
    add("--event-window", metavar="TIME", type=float, default=0.0, help="for so long a score is still from before it")
    add("--no-event", metavar="REASON", action="append", default=[], help="a further reason that means none")
    add("--strategy", metavar="[REASON=]NAME", action="append", help=f"{strategies}; without a reason, for all others")
    add("--non-response", metavar="SCORE", type=float, help="what a non-responder scores (default: their baseline)")


def add_output_arguments(parser: argparse.ArgumentParser, plotted: str) -> Any:
    group = parser.add_argument_group("the output")
    group.add_argument("--output", metavar="FILE", help="also write the tables to Word (.docx) or Excel (.xlsx)")
    group.add_argument("--plot", metavar="FILE", help=f"save {plotted}, as .png, .svg or .pdf")
    group.add_argument("--json", action="store_true", help="print the result for programs")
    return group


def items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def numbers_by_name(text: str, option: str, example: str) -> dict[str, float]:
    try:
        pairs = [item.rsplit("=", 1) for item in items(text)]
        return {name.strip(): float(number) for name, number in pairs}
    except ValueError:
        raise InputError(f'{option} {text} cannot be read. Write it like {option} "{example}".') from None


def plan_from(arguments: argparse.Namespace, *pictures: str | None) -> tuple["Data", dict[str, Any]]:
    """The trial, and the options that the analyses share. The files to be written are checked first."""
    from trialwright.data.names import listed
    from trialwright.data.tidy.summary import score_columns
    from trialwright.studies.analyses.mmrm.formula import parse

    if arguments.output is not None:
        check_destination(arguments.output)
    for picture in (Path(name) for name in (arguments.plot, *pictures) if name is not None):
        if picture.suffix.lower() not in _PICTURES:
            raise InputError(f"A plot's name must end in one of {listed(_PICTURES)}, which {picture} does not.")
        check_folder(picture)
    score = arguments.score or (parse(arguments.formula).score if arguments.formula is not None else None)
    data = read_data(arguments, [score] if score else [])
    if len(scores := [score] if score else score_columns(data)) != 1:
        raise InputError(f"Name the column of scores with --score: one of {listed(scores or data.frame, 30)}.")
    same = ["control", "formula", "covariates", "visit", "at", "covariance", "covariance_by_arm", "alternative"]
    options = {name: getattr(arguments, name) for name in (*same, "margin", "level", "non_response")}
    strategy = {"strategy": _strategy(arguments.strategy)} if arguments.strategy else {}
    return data, options | strategy | {"score": scores[0], "events": _events(arguments)}


def _strategy(given: Sequence[str]) -> str | dict[str, str]:
    pairs = [text.rpartition("=") for text in given]
    strategies = {reason.strip() or "*": name.strip() for reason, _, name in pairs}
    if len(strategies) < len(given):
        raise InputError("--strategy is given twice for one reason. Write each like --strategy REASON=NAME.")
    return strategies["*"] if list(strategies) == ["*"] else strategies


def _events(arguments: argparse.Namespace) -> Any:
    from trialwright.studies.analyses.intercurrent.events import Intercurrent

    columns = {name: getattr(arguments, f"event_{name}") for name in ("time", "reason", "visit")}
    others = {"source": arguments.events, "start": arguments.event_start, "window": arguments.event_window}
    if not any(columns.values()):
        if any(others.values()) or arguments.no_event:
            raise InputError("Name the events' columns, with --event-time or --event-visit, and --event-reason.")
        return None
    return Intercurrent(**columns, **others, no_event=arguments.no_event, dayfirst=arguments.dayfirst)


def deliver(
    arguments: argparse.Namespace,
    tables: Sequence[StudyTable],
    summary: Callable[[], dict[str, Any]],
    figures: Sequence[tuple[str | None, Callable[[], "Figure"]]],
) -> None:
    try:
        print(to_json(summary()) if arguments.json else "\n\n".join(map(str, tables)), flush=True)
    finally:  # a reader that has seen enough, such as `head`, must not cost the files
        if arguments.output is not None:
            save_tables(tables, arguments.output)
            print(printable(f"Wrote {arguments.output}"), file=sys.stderr)
        for name, figure in figures:
            if name is not None:
                with whole_file(name) as path:
                    figure().savefig(path)
                print(printable(f"Wrote {name}"), file=sys.stderr)
