"""The options by which a command gets its fit: of the user's own model, a ready-made one or the standard one."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from trialwright.cli.reading import add_reading_arguments, is_example, read_data
from trialwright.errors import InputError, suggestion
from trialwright.estimation.likelihood.approximations import APPROXIMATIONS
from trialwright.modeling.scales import find_scale

if TYPE_CHECKING:
    from trialwright.data import Data
    from trialwright.estimation.results.fit import Fit
    from trialwright.modeling.model import Model
    from trialwright.workflows.standard import StandardFit

AT_HELP = "the visit of the primary contrast (default: the last); or A,B or 'average' for the mean over visits"
Ends = tuple[float | None, float | None]
_EXAMPLE = {"score": ["score"], "range": [0, 35]}
_OF_THE_STANDARD_MODEL = ("score", "range", "scale", "family", "covariates", "exposure", "course", "effect")


@dataclass(frozen=True)
class Request:
    """What the options ask for. Without a model, the standard one is meant."""

    data: "Data"
    model: "Model | None"
    scores: dict[str, Ends]
    covariates: list[str]


def add_modeling_arguments(parser: argparse.ArgumentParser, also_methods: Sequence[str] = ()) -> None:
    add_reading_arguments(parser)
    add = parser.add_argument_group("the standard model").add_argument
    add("--score", metavar="NAME[:LOW:HIGH]", action="append", help="the column of scores; several are fitted jointly")
    add("--range", metavar=("LOW", "HIGH"), nargs=2, type=float, help="the lowest and highest scores of the scale")
    add("--scale", metavar="NAME", help="a common scale in place of its range, such as ipss or hamd-17")
    add("--control", metavar="LEVEL", help="the control arm, unless it is called placebo or the like")
    add(
        "--family",
        help="bounded-integer (the default), ordinal, normal, logit-normal, censored-normal, coarsened-grid, beta, "
        "bernoulli, binomial, beta-binomial, poisson or negative-binomial",
    )
    add("--covariates", metavar="A,B", help="columns that shift a subject's level")
    add("--course", help="a time course, in place of the choice by AIC")
    add("--exposure", metavar="COLUMN", help="for counts, the time at risk behind each")
    add(
        "--effect",
        choices=["free", "average", "constant"],
        help="the effect's shape in time: free at each visit (the default), smooth about its average, or constant",
    )
    add = parser.add_argument_group("the fit").add_argument
    add("--model", metavar="FILE.py:NAME", help="your own model; or pain-markov, pain-ar1 or pain-wiener")
    add("--method", default="auto", choices=["auto", "quadrature", "importance", *APPROXIMATIONS, *also_methods])
    add("--errors", choices=["hessian", "sandwich", "adjusted"], help="the kind of standard errors")


def visits_at(text: str) -> str | list[str]:
    """What --at names."""
    return [item.strip() for item in text.split(",")] if "," in text else text


def request_from(arguments: argparse.Namespace) -> Request:
    from trialwright.cli.model_file import load_model
    from trialwright.workflows.arms import with_arms
    from trialwright.workflows.pain import READY
    from trialwright.workflows.standard import on_the_trials_clock

    if is_example(arguments) and not (arguments.model or arguments.scale):
        vars(arguments).update({name: value for name, value in _EXAMPLE.items() if getattr(arguments, name) is None})
    covariates = [name.strip() for name in arguments.covariates.split(",")] if arguments.covariates else []
    if arguments.model and arguments.model not in READY:
        _refuse(arguments, "With --model, the model itself says that", *_OF_THE_STANDARD_MODEL)
        model = load_model(arguments.model)
        return Request(read_data(arguments, list(model.structure.endpoints)), model, {}, [])

    given = [_score(text, arguments) for text in arguments.score or ()]
    data = read_data(arguments, [name for name, _ in given])
    data = with_arms(data, covariates)
    if not given and len(data.endpoints) != 1:
        raise InputError(f"Name the scores with --score. {suggestion('', data.endpoints or data.frame.columns)}")
    scores = {data.column(name): ends for name, ends in given or [_score(data.endpoints[0], arguments)]}
    if len(scores) < len(given):
        raise InputError("--score names the same column twice.")
    if not arguments.model:
        return Request(data, None, scores, covariates)

    _refuse(arguments, f"{arguments.model} has its own", "family", "exposure", "course", "effect")
    if list(scores.values()) not in ([(None, None)], [(0, 10)]):
        raise InputError(f"{arguments.model} takes one score, from 0 to 10.")
    data = on_the_trials_clock(data)
    return Request(data, READY[arguments.model](data, next(iter(scores)), covariates, arguments.control), {}, [])


def fitting_options(arguments: argparse.Namespace, request: Request) -> dict[str, Any]:
    """Those that were given, as `tw.standard_fit` takes them."""
    options = {
        name: getattr(arguments, name) for name in ("family", "exposure", "course", "effect", "method", "errors")
    }
    return {name: value for name, value in (options | {"covariates": request.covariates}).items() if value}


def fit_from(arguments: argparse.Namespace, request: Request) -> "Fit | StandardFit":
    import trialwright as tw

    options = fitting_options(arguments, request)
    if request.model:
        return tw.fit(request.model, request.data, **options)
    options |= {"control": arguments.control, "progress": sys.stderr.isatty()}
    if len(request.scores) > 1:
        _refuse(arguments, "Several scores are always bounded integers", "family", "exposure")
        return tw.joint_fit(request.data, request.scores, **options)
    ((score, ends),) = request.scores.items()
    return tw.standard_fit(request.data, score, *ends, **options)


def _refuse(arguments: argparse.Namespace, reason: str, *options: str) -> None:
    if given := [name for name in options if getattr(arguments, name) is not None]:
        raise InputError(f"Leave out --{given[0]}. {reason}.")


def _score(text: str, arguments: argparse.Namespace) -> tuple[str, Ends]:
    """A score's column and range: its own, if it has one, or else that of --range or --scale."""
    if arguments.range and arguments.scale:
        raise InputError("Give --range or --scale, not both.")
    common = find_scale(arguments.scale) if arguments.scale else arguments.range or (None, None)
    name, *ends = text.rsplit(":", 2)
    try:
        low, high = map(float, ends)
    except ValueError:  # then the colons, if any, are part of the column's name
        return text, (common[0], common[1])
    if len(arguments.score or ()) == 1 and tuple(common) not in ((None, None), (low, high)):
        raise InputError(f"--score {text} and --{'scale' if arguments.scale else 'range'} disagree. Give one of them.")
    return name, (low, high)
