"""`trialwright sensitivity`."""

import argparse

from trialwright.cli.prespecified import (
    add_output_arguments,
    add_plan_arguments,
    deliver,
    items,
    numbers_by_name,
    plan_from,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_plan_arguments(
        parser,
        "that of the first row and the tipping point: at-random (the default), jump-to-reference, copy-reference, "
        "copy-increments, treatment-policy, hypothetical or non-responder",
    )
    add = parser.add_argument_group("the imputation").add_argument
    add("--imputations", metavar="N", type=int, help="use Rubin's rules, in place of conditional means and a jackknife")
    add("--responder", metavar="CONDITION", help='compare the shares with, say, "score <= 0.5 * baseline"')
    add("--shift", metavar="ARM=NUMBER,...", help="added to the imputed scores under every strategy")
    add("--seed", metavar="N", type=int, default=1, help="(default: 1)")
    add = parser.add_argument_group("the tipping point").add_argument
    add("--shifts", metavar="A,B", type=numbers, help="of the active arm, as in --shifts=-2,0,2,4")
    add("--control-shifts", metavar="A,B", type=numbers, help="of the control")
    add("--alpha", metavar="SHARE", type=float, help="the level at which it tips (default: 0.05, or one-sided 0.025)")
    add_output_arguments(parser, "the tipping point")


def numbers(text: str) -> list[float]:
    return list(map(float, items(text)))


def run(arguments: argparse.Namespace) -> int:
    from trialwright.studies.analyses.imputation.sensitivity import sensitivity

    data, options = plan_from(arguments)
    same = ("imputations", "responder", "seed", "shifts", "control_shifts", "alpha")
    shift = arguments.shift and numbers_by_name(arguments.shift, "--shift", "drug=2")
    result = sensitivity(data, **options, shift=shift, **{name: getattr(arguments, name) for name in same})
    deliver(arguments, result.study_tables(), result.summary, [(arguments.plot, result.plot)])
    return 0
