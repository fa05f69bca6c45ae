"""`trialwright describe`: what was understood of a data file."""

import argparse
from dataclasses import replace

from trialwright.cli.reading import add_reading_arguments, read_data
from trialwright.errors import InputError
from trialwright.output.files import whole_file
from trialwright.output.text import to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_arguments(parser)
    parser.add_argument("--score", metavar="COLUMN", action="append", help="an endpoint to check; may be repeated")
    parser.add_argument("--plot", metavar="PATH", help="save the time course by arm, as .png, .svg or .pdf")
    parser.add_argument("--json", action="store_true", help="print the summary for programs")


def run(arguments: argparse.Namespace) -> int:
    scores = arguments.score or []
    if arguments.plot and not arguments.plot.lower().endswith((".png", ".svg", ".pdf")):
        raise InputError(f"--plot takes a path that ends in .png, .svg or .pdf, not {arguments.plot}.")
    data = read_data(arguments, scores)
    for name in scores:
        data.scores(name, censored=True)
    if scores:
        data = replace(data, endpoints=tuple(dict.fromkeys(map(data.column, scores))))
    if arguments.plot:
        with whole_file(arguments.plot) as path:
            data.plot().savefig(path)
    # The notes have gone to standard error already.
    print(to_json(data.summary()) if arguments.json else replace(data, notes=()))
    return 0
