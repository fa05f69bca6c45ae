"""The options by which every command reads a trial's data."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trialwright.errors import InputError
from trialwright.output.text import printable

if TYPE_CHECKING:
    from trialwright.data import Data


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds FILE and the options of `tw.read`."""
    parser.add_argument("file", metavar="FILE", help="text, Excel, SAS, SPSS, Stata, Parquet, Dataset-JSON; or example")
    add = parser.add_argument_group("the trial's data").add_argument
    add("--subject", metavar="A,B", type=_items, help="the column or columns that identify a subject")
    add("--time", metavar="COLUMN", help="the column of times or dates")
    add("--arm", metavar="COLUMN", help="the column of treatment arms")
    add("--baseline", metavar="[SCORE=]COLUMN", action="append", help="a column that holds the score at time 0")
    add("--start", metavar="WHEN", help="when treatment began: a time, a date, a column or first (default: 0)")
    add("--where", metavar="CONDITION", help='the rows to keep, such as "site != 3 and age >= 18"')
    add("--population", metavar="FLAG", type=_items, help="a flag that is Y for the subjects to keep, such as EFFFL")
    add("--imputed", action="store_true", help="keep the records that ADaM's DTYPE marks, such as LOCF")
    add("--factors", metavar="A,B", type=_items, help="columns whose numbers name groups, such as a site's code")
    add("--repeats", action="store_true", help="accept several scores for one subject and time")
    add("--reused-ids", choices=["same", "new", "reset"], help="what an ID whose time starts again stands for")
    add("--wide", metavar="SCORE:TIME=COLUMN,...", action="append", help="a column per visit, as in bdi:0=pre,2=month2")
    add("--long", metavar="ENDPOINT,VALUE", type=_items, help="a row per endpoint: the columns of its name and value")
    add("--recode", metavar="COLUMN:LABEL=NUMBER,...", action="append", help="as in outcome:mild=0,severe=1")
    add("--censored", metavar="SCORE=FLAG", action="append", help="its flag for values below the limit, if not BLQ")
    add("--drop", metavar="A,B", type=_items, help="columns to leave out")
    add("--day-first", dest="dayfirst", action="store_const", const=True, help="01/02/2024 is in February")
    add("--month-first", dest="dayfirst", action="store_const", const=False, help="01/02/2024 is in January")
    add_table_arguments(parser)


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the options of `read_table`, which any command that takes a file can use."""
    add = parser.add_argument_group("the file").add_argument
    add(
        "--missing",
        metavar="[COLUMN:]CODES",
        action="append",
        help="codes for a missing value, as in --missing=-99,999",
    )
    add("--sheet", help="a workbook's sheet or a transport file's data set, by name or by number from 1")
    add("--columns", metavar="A,B", type=_items, help="the columns' names, for a file with no header")
    add("--separator", metavar="CHARACTER", help="between a text file's values (default: found from the file)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or , (default: found from the file)")
    add("--encoding", help="of a file that is neither Unicode nor Windows-1252")


def table_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """What `add_table_arguments` gathered, as keywords for `read_table` or `read`."""
    given = [text.rpartition(":") for text in arguments.missing or ()]
    missing: dict[str, list[str]] = {}
    for column, _, codes in given:
        missing.setdefault(column, []).extend(_items(codes))
    if "" in missing and len(missing) > 1:
        raise InputError("Give --missing either codes for all columns or COLUMN:CODES for each, not both.")
    return {
        "missing": missing.get("", missing or None),
        "separator": {"tab": "\t", "\\t": "\t", "space": " "}.get(arguments.separator, arguments.separator),
        **{name: getattr(arguments, name) for name in ("sheet", "columns", "decimal", "encoding")},
    }


def read_data(arguments: argparse.Namespace, scores: Sequence[str] = ()) -> "Data":
    """Reads the command's file and prints its notes to standard error. A bare baseline is that of the first score."""
    from trialwright.data import read
    from trialwright.workflows.example import read_example

    same = ["subject", "time", "arm", "start", "where", "population", "imputed", "factors"]
    same += ["repeats", "reused_ids", "long", "drop", "dayfirst"]
    options = {name: getattr(arguments, name) for name in same} | table_options(arguments)
    options["baseline"] = _baseline(arguments.baseline or (), scores)
    options["wide"] = _mappings(arguments.wide, "--wide", "bdi:0=pre,2=month2")
    options["recode"] = _mappings(arguments.recode, "--recode", "outcome:mild=0,severe=1")
    options["censored"] = _flags(arguments.censored)
    data = read_example(**options) if is_example(arguments) else read(arguments.file, **options)
    print_notes(data.notes)
    return data


def is_example(arguments: argparse.Namespace) -> bool:
    """Whether FILE stands for the simulated trial that ships with the package."""
    return arguments.file == "example" and not Path(arguments.file).is_file()


def print_notes(notes: Sequence[str]) -> None:
    """Says on standard error what was left out or changed, and any cautions."""
    for note in notes:
        print(printable(note), file=sys.stderr)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _baseline(given: Sequence[str], scores: Sequence[str]) -> str | dict[str, str] | None:
    pairs = [text.rpartition("=") for text in given]
    bare = [column for score, _, column in pairs if not score]
    if len(given) == 1 and bare and not scores:
        return bare[0]
    if len(bare) > bool(scores):
        raise InputError("With several baselines, say whose each is: --baseline SCORE=COLUMN.")
    return {score or scores[0]: column for score, _, column in pairs} or None


def _flags(given: Sequence[str] | None) -> dict[str, str] | None:
    pairs = [text.partition("=") for text in given or ()]
    if not all(score and flag for score, _, flag in pairs):
        raise InputError("Write --censored as SCORE=FLAG, such as --censored conc=BELOW.")
    return {score.strip(): flag.strip() for score, _, flag in pairs} or None


def _mappings(given: Sequence[str] | None, option: str, example: str) -> dict[str, Any] | None:
    """Each NAME:KEY=VALUE,KEY=VALUE as {NAME: {KEY: VALUE}}."""
    mappings: dict[str, Any] = {}
    for text in given or ():
        name, _, rest = text.partition(":")
        pairs = [item.rpartition("=") for item in _items(rest)]
        if not all(key and value for key, _, value in pairs):
            raise InputError(f"{option} {text} cannot be read. Write it like {option} {example}.")
        mappings.setdefault(name.strip(), {}).update({key.strip(): value.strip() for key, _, value in pairs})
    return mappings or None
