"""`trialwright power`."""

import argparse
import math
import sys
from dataclasses import replace
from pathlib import Path

from trialwright.cli.modeling import (
    AT_HELP,
    Request,
    add_modeling_arguments,
    fit_from,
    fitting_options,
    request_from,
    visits_at,
)
from trialwright.errors import InputError
from trialwright.output.files import whole_file
from trialwright.output.text import to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_modeling_arguments(parser)
    add = parser.add_argument_group("the next trial").add_argument
    add("--n", metavar="50,100,200", type=_sizes, required=True, help="the numbers to randomise, over all arms")
    add("--allocation", metavar="ARM=WEIGHT,...", type=_pairs, help="by default the pilot's proportions")
    add("--times", metavar="0,4,8", type=numbers, help="the visits; by default the pilot's, with its gaps")
    add("--dropout", metavar="SHARE", type=float, help="with --times: the share that misses the last visit")
    add("--effect-size", metavar="0.5,1", type=numbers, default=[1.0], help="true effects, as multiples of the pilot's")
    add("--assurance", action="store_true", help="also average the power over the pilot's uncertainty")
    add = parser.add_argument_group("the study").add_argument
    add("--null", metavar="NAME=VALUE,...", type=_pairs, help="with --model: the values that mean no effect")
    add("--visit", metavar="COLUMN", help="names the visits, if their times differ between subjects")
    add("--strata", metavar="A,B", help="the columns within whose levels the trial is randomised; adjusts the analyses")
    add("--at", metavar="VISIT", type=visits_at, help=AT_HELP)
    add("--power", metavar="TARGET", type=float, default=0.8, help="for the sample size (0.8)")
    add("--alpha", type=float, default=0.05, help="the two-sided level (0.05)")
    add("--replicates", type=int, default=500, help="trials for each n, with and again without the effect (500)")
    add("--seed", type=int, default=1)
    add("--workers", type=int, help="processes (all cores)")
    add("--checkpoint", metavar="FILE", help="keeps the results so far; the same command resumes from it")
    add("--plot", metavar="FILE", type=_picture, help="save the power curves, as .png, .svg or .pdf")
    add("--json", action="store_true", help="print the result for programs")


def run(arguments: argparse.Namespace) -> int:
    from trialwright.workflows.analysis.models import Asked, by_visit
    from trialwright.workflows.planning import plan_trial

    if arguments.null and not arguments.model:
        raise InputError("Leave out --null. The standard model knows its own.")
    request, strata = _stratified(arguments, request_from(arguments))
    _as_its_checkpoint_has_it(arguments, request)
    pilot = None
    if request.model is None and len(request.scores) == 1:
        ((score, ends),) = request.scores.items()
        asked = Asked(
            arguments.control, arguments.visit, strata, sys.stderr.isatty(), fitting_options(arguments, request)
        )
        pilot = by_visit(request.data, score, ends, asked)
    same = ("null", "control", "allocation", "times", "dropout", "visit", "at", "assurance", "method")
    same_in_power = ("replicates", "alpha", "seed", "workers", "checkpoint")
    options = {name: getattr(arguments, name) for name in (*same, *same_in_power)}
    plan = plan_trial(
        pilot or fit_from(arguments, request),
        arguments.n,
        power=arguments.power,
        strata=strata,
        effect_sizes=arguments.effect_size,
        **options,
    )
    print(to_json(plan.summary()) if arguments.json else plan)
    if arguments.plot:
        with whole_file(arguments.plot) as path:
            plan.plot().savefig(path)
    return 0


def _stratified(arguments: argparse.Namespace, request: Request) -> tuple[Request, list[str]]:
    """With the strata as factors, and among the standard model's covariates."""
    from trialwright.data import read
    from trialwright.studies.subjects import subject_codes
    from trialwright.workflows.analysis.models import with_strata

    if not arguments.strata:
        return request, []
    strata = [request.data.column(name.strip()) for name in arguments.strata.split(",")]
    data = read(request.data, factors=strata)
    for name in strata:
        subject_codes(data, name, advice="A stratum is settled before randomisation.")
    fitting = {} if request.model else with_strata(data, fitting_options(arguments, request), strata)
    return replace(request, data=data, covariates=fitting.get("covariates", [])), strata


def _as_its_checkpoint_has_it(arguments: argparse.Namespace, request: Request) -> None:
    """A checkpoint that names no release was begun when the standard model's effect was smooth by default."""
    from trialwright.studies.running.checkpoints import header_of
    from trialwright.workflows.outcomes import Scale, family_for

    header = header_of(arguments.checkpoint) if arguments.checkpoint else None
    if header and "release" not in header and not arguments.model:
        arguments.effect = arguments.effect or "average"
        if len(request.scores) == 1:
            ((score, ends),) = request.scores.items()
            arguments.family = family_for(Scale.declared(score, *ends), arguments.family)
        print(
            "This checkpoint is of a study that simulates from a smooth effect, which is resumed as it was. For a plan "
            "that is matched to the pilot, name a new file.",
            file=sys.stderr,
        )


def numbers(text: str) -> list[float]:
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        values = [math.nan]
    if not all(map(math.isfinite, values)):
        raise argparse.ArgumentTypeError(f"needs numbers with commas between them, not {text!r}")
    return values


def _sizes(text: str) -> list[int]:
    if not all(size.is_integer() and size > 0 for size in numbers(text)):
        raise argparse.ArgumentTypeError(f"needs positive whole numbers, with no mark for thousands, not {text!r}")
    return [int(size) for size in numbers(text)]


def _pairs(text: str) -> dict[str, float]:
    pairs = [part.rpartition("=") for part in text.split(",")]
    if not all(name.strip() for name, _, _ in pairs):
        raise argparse.ArgumentTypeError(f"needs NAME=NUMBER, with commas between pairs, not {text!r}")
    return {name.strip(): numbers(value)[0] for name, _, value in pairs}


def _picture(text: str) -> str:
    """Checked now, and not once the study has run."""
    if Path(text).suffix.lower() not in (".png", ".svg", ".pdf") or not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError(f"needs a .png, .svg or .pdf file in a folder that exists, not {text!r}")
    return text
