"""Distributions by their public names and arguments."""

import inspect
import sys
from dataclasses import is_dataclass
from importlib import import_module
from numbers import Integral, Real
from typing import Any

from trialwright.estimation.storage import values
from trialwright.estimation.storage.graph import Reader, Writer
from trialwright.expressions.graph import Expression

# All that a file can name: the module of `families` that has it, and its arguments.
KNOWN = {
    "Bernoulli": ("bernoulli", "probability"),
    "Beta": ("beta", "mean precision low high"),
    "BetaBinomial": ("beta_binomial", "probability trials precision"),
    "Binomial": ("binomial", "probability trials"),
    "BoundedInteger": ("bounded_integer", "latent noise low high cutpoints link"),
    "Categorical": ("categorical", "probabilities low"),
    "Censored": ("censored", "distribution below above"),
    "CensoredNormal": ("censored_normal", "mean sd low high"),
    "CoarsenedGrid": ("coarsened_grid", "latent sd low high"),
    "ContinuousMarkov": ("continuous_markov", "distribution equilibration_time"),
    "Event": ("event", "hazard cumulative_hazard interval repeated ends_follow_up entry"),
    "GeneralizedPoisson": ("generalized_poisson", "mean dispersion tightness low high"),
    "GradedResponse": ("graded_response", "trait discrimination difficulties low link"),
    "Likelihood": ("likelihood", "log_likelihood"),
    "LogitNormal": ("logit_normal", "latent sd low high serial"),
    "MarkovInflated": ("markov_inflated", "distribution stay moves"),
    "NegativeBinomial": ("negative_binomial", "mean size low high"),
    "Normal": ("normal", "mean sd serial low high"),
    "Ordinal": ("ordinal", "latent cutpoints low link"),
    "Poisson": ("poisson", "mean low high"),
    "ZeroInflated": ("zero_inflated", "distribution probability"),
    "AR1": ("serial", "half_life"),
    "OrnsteinUhlenbeck": ("serial", "sd half_life"),
    "SharedErrors": ("shared_errors", "loadings within"),
    "Wiener": ("serial", "variance_per_time"),
}
_MOST_NESTING = 6


class Foreign(Exception):
    """A distribution, or a part of one, that the format has no name for."""


def _class(name: str) -> Any:
    return getattr(import_module(f"trialwright.families.{KNOWN[name][0]}"), name)


def write(item: Any, position: Writer) -> Any:
    if isinstance(item, Expression):
        return {"node": position(item)}
    if isinstance(item, tuple | list):
        return [write(part, position) for part in item]
    if item is None or isinstance(item, str):
        return item
    if isinstance(item, Real):
        return int(item) if isinstance(item, Integral) else values.written(item)
    name = type(item).__name__
    if not (is_dataclass(item) and name in KNOWN and type(item) is _class(name)):
        raise Foreign
    arguments = KNOWN[name][1].split()
    for other in inspect.signature(type(item)).parameters.values():
        if other.name not in arguments and getattr(item, other.name) is not other.default:
            raise Foreign
    return {"family": name, **{argument: write(getattr(item, argument), position) for argument in arguments}}


def read(entry: Any, expression: Reader, depth: int = 0) -> Any:
    if depth > _MOST_NESTING:
        raise values.Malformed(f"distributions are nested more than {_MOST_NESTING} deep")
    if isinstance(entry, list):
        return tuple(read(part, expression, depth + 1) for part in entry)
    if not isinstance(entry, dict):
        return entry if entry is None or type(entry) is int else values.number(entry)
    if "family" not in entry:
        return expression(entry["node"])
    name = values.one_of(entry["family"], KNOWN, "a distribution")
    arguments = {  # A default is known by identity, and so left out of the printout.
        key: sys.intern(values.name(entry[key])) if key == "link" else read(entry[key], expression, depth + 1)
        for key in KNOWN[name][1].split()
    }
    return _class(name)(**arguments)
