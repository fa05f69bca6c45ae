"""The options by which a command gets its fit: the user's own model, or the standard one."""

import argparse
import runpy
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

from trialwright.cli.reading import add_reading_arguments, read_data
from trialwright.errors import InputError, suggestion

if TYPE_CHECKING:
    from trialwright.estimation.fit import Fit
    from trialwright.modeling.model import Model
    from trialwright.workflows.standard import StandardFit

_STANDARD_ONLY = ("range", "control", "family", "covariates", "course", "effect")


def add_modeling_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_arguments(parser)
    add = parser.add_argument_group("the standard model").add_argument
    add("--score", metavar="NAME[:LOW:HIGH]", action="append", help="the column of scores")
    add("--range", metavar=("LOW", "HIGH"), nargs=2, type=float, help="the lowest and highest scores of the scale")
    add("--control", metavar="LEVEL", help="the control arm")
    add(
        "--family",
        help="bounded-integer (the default), ordinal, normal, logit-normal, censored-normal, coarsened-grid, beta, "
        "bernoulli, binomial, beta-binomial, poisson or negative-binomial",
    )
    add("--covariates", metavar="A,B", help="columns that shift a subject's level")
    add("--course", help="a time course, in place of the choice by AIC")
    add("--effect", choices=["average", "constant"], help="whether an arm's effect may vary about its average (it may)")
    add = parser.add_argument_group("the fit").add_argument
    add("--model", metavar="FILE.py:NAME", help="your own model, in place of the standard one")
    add("--method", default="auto", choices=["auto", "laplace", "focei", "quadrature", "importance"])
    add("--errors", choices=["hessian", "sandwich", "adjusted"], help="the kind of standard errors")


def fit_from(arguments: argparse.Namespace) -> "tuple[Fit, StandardFit | None]":
    """The fit, and the choices behind it if the model is the standard one."""
    from trialwright.estimation.fitting import fit
    from trialwright.workflows.standard import standard_fit

    if arguments.model:
        if given := [name for name in (*_STANDARD_ONLY, "score") if getattr(arguments, name) is not None]:
            raise InputError(f"--{given[0]} belongs to the standard model. With --model, the model itself says that.")
        model = load_model(arguments.model)
        data = read_data(arguments, list(model.structure.endpoints))
        return fit(model, data, arguments.method, arguments.errors or "hessian"), None

    scores = [_score(text, arguments.range) for text in arguments.score or ()]
    data = read_data(arguments, [name for name, _, _ in scores])
    if not scores and len(data.endpoints) == 1:
        scores = [_score(data.endpoints[0], arguments.range)]
    if len(scores) != 1:
        raise InputError(
            f"Name one column of scores with --score. {suggestion('', data.endpoints or data.frame.columns)}"
        )
    standard = standard_fit(
        data,
        *scores[0],
        control=arguments.control,
        family=arguments.family,
        covariates=[name.strip() for name in arguments.covariates.split(",")] if arguments.covariates else (),
        course=arguments.course,
        effect=arguments.effect or "average",
        method=arguments.method,
        errors=arguments.errors or "adjusted",
        progress=(lambda text: print(text, file=sys.stderr)) if sys.stderr.isatty() else None,
    )
    return standard.fit, standard


def _score(text: str, scale: list[float] | None) -> tuple[str, float | None, float | None]:
    name, *ends = text.rsplit(":", 2)
    try:
        low, high = map(float, ends)
    except ValueError:  # then the colons, if any, are part of the column's name
        return (text, scale[0], scale[1]) if scale else (text, None, None)
    if scale and scale != [low, high]:
        raise InputError(f"--score {text} and --range disagree. Give one of them.")
    return name, low, high


def load_model(reference: str) -> "Model":
    """Runs the user's file, as Python would, and takes the named model from it, or its only one."""
    from trialwright.modeling.model import Model

    file, _, name = (reference, "", "") if reference.endswith(".py") else reference.rpartition(":")
    if not (path := Path(file)).is_file():
        raise InputError(f"There is no file {file or reference}. Write --model FILE.py:NAME.")
    sys.path.insert(0, str(path.resolve().parent))
    try:
        defined = runpy.run_path(str(path))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{path}{f', line {lines[-1]}' if lines else ''}: {cause}") from error
    models = {key: value for key, value in defined.items() if isinstance(value, Model)}
    if name in models or (not name and len(models) == 1):
        return models[name or next(iter(models))]
    if callable(defined.get(name)):
        raise InputError(f"{name} in {path} is not a model. Put @tw.model above it.")
    raise InputError(f"Name a model of {path}, as in --model {path}:NAME. {suggestion(name, models)}")
