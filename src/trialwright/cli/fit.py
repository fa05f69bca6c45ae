"""`trialwright fit`."""

import argparse

from trialwright.cli.modeling import add_modeling_arguments, fit_from, request_from
from trialwright.errors import InputError
from trialwright.nonmem.sniffing import is_stream
from trialwright.output.text import printable, table, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_modeling_arguments(parser, also_methods=["nonmem"])
    add = parser.add_argument_group("if FILE is a NONMEM control stream (--method nonmem is its own)").add_argument
    add("--data", metavar="FILE", help="its data, if they are not where $DATA says")
    add("--results", metavar="FILE", help="NONMEM's .ext file or listing, if its name is not the stream's")
    parser.add_argument("--nonmem", action="store_true", help="also give the estimates as THETA, OMEGA and SIGMA")
    parser.add_argument("--save", metavar="FILE.json", help="keep the fit, without the data, for tw.load")
    parser.add_argument("--json", action="store_true", help="print the result for programs")


def run(arguments: argparse.Namespace) -> int:
    from trialwright.studies.arguments import fit_behind

    if arguments.save and not arguments.save.lower().endswith(".json"):
        raise InputError(f"--save takes a path that ends in .json, not {arguments.save}.")
    if is_stream(arguments.file):
        from trialwright.cli.stream import fit_stream

        return fit_stream(arguments)
    if arguments.data or arguments.results or arguments.method == "nonmem":
        raise InputError(
            f"--data, --results and --method nonmem are for a control stream, and {arguments.file} is none."
        )
    result = fit_from(arguments, request_from(arguments))
    fit, blocks = fit_behind(result, "trialwright fit"), [str(result)]
    extras: dict[str, object] = {}
    if fit is not result:
        from trialwright.workflows.analysis.effect_text import effect_lines
        from trialwright.workflows.analysis.effects import standard_effects

        effects = standard_effects(result)
        extras["effects"] = {name: own.summary() for name, own in effects.items()}
        blocks += [printable("\n".join(effect_lines(own))) for own in effects.values()]
    if arguments.nonmem:
        extras |= {"nonmem": fit.nonmem().to_dict("index"), "nonmem_errors": "sandwich"}
        blocks.append(table(fit.nonmem()))
    print(to_json(result.summary() | extras) if arguments.json else "\n\n".join(blocks))
    if arguments.save:
        fit.save(arguments.save)
    return 0 if fit.converged else 1
