"""`trialwright convert`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="STREAM", help="a NONMEM control stream")
    parser.add_argument("--data", metavar="FILE", help="its data, if they are not where $DATA says")


def run(arguments: argparse.Namespace) -> int:
    from trialwright.nonmem.run import convert

    print(convert(arguments.file, arguments.data), end="")
    return 0
