"""`trialwright fit`."""

import argparse

from trialwright.cli.modeling import add_modeling_arguments, fit_from
from trialwright.errors import InputError
from trialwright.output.text import table, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_modeling_arguments(parser)
    parser.add_argument("--nonmem", action="store_true", help="also give the estimates as THETA, OMEGA and SIGMA")
    parser.add_argument("--save", metavar="FILE.json", help="keep the fit, without the data, for tw.load")
    parser.add_argument("--json", action="store_true", help="print the result for programs")


def run(arguments: argparse.Namespace) -> int:
    if arguments.save and not arguments.save.lower().endswith(".json"):
        raise InputError(f"--save takes a path that ends in .json, not {arguments.save}.")
    fit, standard = fit_from(arguments)
    result = standard or fit
    if arguments.json:
        print(to_json(result.summary() | ({"nonmem": fit.nonmem().to_dict("index")} if arguments.nonmem else {})))
    else:
        print(result, *([table(fit.nonmem())] if arguments.nonmem else []), sep="\n\n")
    if arguments.save:
        fit.save(arguments.save)
    return 0 if fit.converged else 1
