"""`trialwright mmrm`."""

import argparse
from typing import Any

from trialwright.cli.prespecified import (
    add_output_arguments,
    add_plan_arguments,
    deliver,
    items,
    numbers_by_name,
    plan_from,
)
from trialwright.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_arguments(parser, "hypothetical, treatment-policy or non-responder")
    add = parser.add_argument_group("the tests").add_argument
    add("--df", choices=["satterthwaite", "kenward-roger", "sandwich"], default="satterthwaite")
    add("--weights", choices=["equal", "observed"], default="equal", help="of a factor's levels in least-squares means")
    add("--adjust", choices=["dunnett"], help="test each active arm against the control, allowing for their number")
    add("--contrast", metavar="ARM[@VISIT]=WEIGHT,...", action="append", default=[], help='as in "high=1,low=-1"')
    add("--trend", metavar="COLUMN|ARM=DOSE,...", help="test the slope of the means on the dose")
    add("--subgroups", metavar="A,B", type=items, help='columns, or conditions such as "age >= 65"')
    add = add_output_arguments(parser, "the least-squares means").add_argument
    add("--forest", metavar="FILE", help="save the subgroups' forest plot, as .png, .svg or .pdf")


def run(arguments: argparse.Namespace) -> int:
    from trialwright.studies.analyses.mmrm import MMRM
    from trialwright.studies.analyses.mmrm.layout import contrasts_table

    if arguments.forest and not arguments.subgroups:
        raise InputError("--forest plots the subgroups. Name them with --subgroups.")
    data, options = plan_from(arguments, arguments.forest)
    result = MMRM(**options, df=arguments.df, weights=arguments.weights, adjust=arguments.adjust)(data)
    if result.failure:
        raise InputError(f"{result.title}: no result. {result.failure}")
    contrasts = {text: result.contrast(_weights(text)) for text in arguments.contrast}
    if doses := arguments.trend:
        doses = numbers_by_name(doses, "--trend", "placebo=0,low=10,high=20") if "=" in doses else doses
        contrasts["Slope per unit of dose"] = result.trend(doses)
    tables, figures = [result.study_table()], [(arguments.plot, result.plot)]
    tables += [contrasts_table(contrasts, result.title, arguments.level)] if contrasts else []
    if subgroups := arguments.subgroups and result.subgroups(arguments.subgroups):
        tables.append(subgroups.study_table())
        figures.append((arguments.forest, subgroups.plot))

    def summary() -> dict[str, Any]:
        further = {"contrasts": {name: own.summary() for name, own in contrasts.items()}}
        return dict(result.summary()) | further | {"subgroups": subgroups.summary() if subgroups else None}

    deliver(arguments, tables, summary, figures)
    return 0


def _weights(text: str) -> dict[Any, float]:
    weights = numbers_by_name(text, "--contrast", "high@24=1,placebo@24=-1")
    return {tuple(map(str.strip, key.rsplit("@", 1))) if "@" in key else key: own for key, own in weights.items()}
