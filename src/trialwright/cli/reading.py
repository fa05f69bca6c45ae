"""The options by which every command reads a trial's data."""

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from trialwright.output.text import printable

if TYPE_CHECKING:
    from trialwright.data import Data


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    for name in ("subject", "time", "arm", "baseline", "start", "where", "sheet"):
        parser.add_argument(f"--{name}")
    parser.add_argument("--repeats", action="store_true")


def read_data(arguments: argparse.Namespace, scores: Sequence[str] = ()) -> "Data":
    from trialwright.data import read

    data = read(
        arguments.file,
        subject=arguments.subject and arguments.subject.split(","),
        time=arguments.time,
        arm=arguments.arm,
        baseline=arguments.baseline and {scores[0]: arguments.baseline},
        start=arguments.start and float(arguments.start),
        where=arguments.where,
        repeats=arguments.repeats,
    )
    for note in data.notes:
        print(printable(note), file=sys.stderr)
    return data
