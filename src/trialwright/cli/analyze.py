"""`trialwright analyze`."""

import argparse
import re
import shlex
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from trialwright.cli.modeling import AT_HELP, add_modeling_arguments, fitting_options, request_from, visits_at
from trialwright.errors import InputError
from trialwright.output.text import printable, to_json

if TYPE_CHECKING:
    from trialwright.data import Data


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "To try it on a simulated trial: trialwright analyze example --report report.html"
    add_modeling_arguments(parser)
    add = parser.add_argument_group("the analysis").add_argument
    add("--visit", metavar="COLUMN", help="names the visits, where their times differ between subjects")
    add("--at", metavar="VISIT", type=visits_at, help=AT_HELP)
    add("--observational", action="store_true", help="the arms were not randomised, so give no p-value")
    add(
        "--strata",
        metavar="A,B",
        help="the columns within whose levels the trial was randomised; adjusts the estimates",
    )
    add("--null", metavar="NAME=VALUE,...", help="with --model, the values at which the arms do not differ")
    add("--permutations", metavar="N", type=int, default=999, help="for the randomisation test (default: 999)")
    add("--replicates", metavar="N", type=int, default=1000, help="simulated trials for the checks (default: 1000)")
    add("--seed", metavar="N", type=int, default=1, help="(default: 1)")
    add("--workers", metavar="N", type=int, help="processes for the permutations (default: all cores)")
    add = parser.add_argument_group("the output").add_argument
    add("--report", metavar="FILE.html", help="write the whole analysis as one self-contained page")
    add("--title", help="of the report")
    add("--patients", action="store_true", help="also show single subjects' scores and labels in the report")
    add("--json", action="store_true", help="print the result for programs")


def run(arguments: argparse.Namespace) -> int:
    from trialwright.workflows.whole_analysis import analyze, report

    if arguments.report is not None:
        from trialwright.workflows.report.report import check_destination

        check_destination(arguments.report)
    null, request = _null(arguments), request_from(arguments)
    command = _command({} if arguments.patients else _private(arguments, request.data))
    same = ("control", "visit", "at", "observational", "permutations", "replicates", "seed", "workers")
    analysis = analyze(
        request.data,
        request.scores or None,
        model=request.model,
        null=null,
        strata=[name.strip() for name in arguments.strata.split(",")] if arguments.strata else (),
        progress=sys.stderr.isatty(),
        **{name: getattr(arguments, name) for name in same},
        **fitting_options(arguments, request),
    )
    try:
        print(to_json(analysis.summary()) if arguments.json else analysis, flush=True)
    finally:  # a reader that has seen enough, such as `head`, must not cost the report
        if arguments.report is not None:
            report(analysis, arguments.report, title=arguments.title, patients=arguments.patients, command=command)
            print(printable(f"Wrote {arguments.report}"), file=sys.stderr)
    return 0 if analysis.fit.converged else 1


def _private(arguments: argparse.Namespace, data: "Data") -> dict[str, str]:
    """The options' values that may hold a subject's label, and what to show for each."""
    from trialwright.data.columns import GAPS, NUMBER
    from trialwright.data.names import fold, match_column
    from trialwright.data.reading.population import identifies

    def may_identify(given: str) -> bool:
        name = match_column(data.frame, given)
        return name is None or identifies(data.frame, name, data.subject, data.row_subjects)

    hidden = {arguments.where: "..."} if data.selection_names_subjects else {}
    columns = {text: text.partition(":")[0] for text in arguments.recode or ()}
    columns |= {text: text.rpartition(":")[0] for text in arguments.missing or ()}
    for text, column in columns.items():
        if column and may_identify(column):
            hidden[text] = f"{column}:..."
        elif not column and not all(fold(code) in GAPS or re.match(NUMBER, code.strip()) for code in text.split(",")):
            hidden[text] = "..."  # A word that is a code in all columns is one among the IDs too.
    return hidden


def _command(private: Mapping[str, str]) -> str | None:
    """The command as it was typed, but for the `private` values."""
    if sys.argv[1:2] != ["analyze"]:
        return None

    def shown(word: str) -> str:
        option = word[: word.find("=") + 1] if word.startswith("--") else ""
        return option + private.get(word.removeprefix(option), word.removeprefix(option))

    return shlex.join(["trialwright", *map(shown, sys.argv[1:])])


def _null(arguments: argparse.Namespace) -> dict[str, float] | None:
    if arguments.null is None:
        return None
    if not arguments.model:
        raise InputError("Leave out --null. It is for --model; the standard model knows its own.")
    try:
        pairs = [item.partition("=") for item in arguments.null.split(",")]
        return {name.strip(): float(value or 0) for name, _, value in pairs}
    except ValueError:
        raise InputError(f"--null {arguments.null} cannot be read. Write it like --null drug=0,slope=0.") from None
