"""What happened in a fit, and what to do about it."""

from typing import Literal

import numpy as np

from trialwright.estimation.search.solving import Solution
from trialwright.estimation.search.undetermined import Undetermined

Kind = Literal["converged", "zero variance", "boundary", "unidentified", "not converged", "evaluated"]
_GRAVITY: tuple[Kind, ...] = ("converged", "boundary", "zero variance", "unidentified", "not converged", "evaluated")

_RUN_OFF = 25  # in a log or a logit


class Status(str):
    """Text for a person. For a program, `kind` is the gravest finding and `parameters` names those of each kind."""

    kind: Kind = "converged"
    parameters: dict[Kind, tuple[str, ...]]

    @classmethod
    def of(cls, findings: list[tuple[Kind, list[str], str]]) -> "Status":
        kind = _GRAVITY[max((_GRAVITY.index(kind) for kind, _, _ in findings), default=0)]
        opening = [] if kind in ("not converged", "evaluated") else ["Converged."]
        status = cls(" ".join([*opening, *(sentence for _, _, sentence in findings)]))
        status.kind, status.parameters = kind, {}
        for own, names, _ in findings:
            status.parameters[own] = (*status.parameters.get(own, ()), *names)
        return status


EVALUATED = Status.of(
    [("evaluated", [], "Evaluated at the model's own values, with no search: nothing was estimated.")]
)


def status_of(solution: Solution) -> Status:
    optimum, coordinates = solution.optimum, solution.problem.coordinates
    names, values = coordinates.names, coordinates.natural(optimum.point.x)[0]
    if optimum.separated:
        return Status.of([_separation(list(coordinates.model.estimated), optimum.converged)])
    findings: list[tuple[Kind, list[str], str]] = []
    if not optimum.converged:
        name = names[_unsettled(solution)]
        sentence = (
            f"Did not converge: the likelihood still changes with {name}, so these are not the estimates. Start nearer "
            f"with model.update(), hold it with model.fix({name}=...), or take out a random effect."
        )
        findings.append(("not converged", [name], sentence))

    idle = coordinates.model.structure.correlations_of(
        [names[item.index] for item in optimum.undetermined if item.kind == "zero"]
    )
    findings += [
        _finding(item, names[item.index], values) for item in optimum.undetermined if names[item.index] not in idle
    ]
    if tied := [name for name, loaded in zip(names, optimum.on_ridges(), strict=True) if loaded]:
        sentence = f"The data identify only a combination of {', '.join(tied)}. Hold one of them with model.fix()."
        findings.append(("unidentified", tied, sentence))
    if pinned := list(coordinates.pinned):
        sentence = (
            f"Categories that nobody scored leave {', '.join(pinned)} unidentified; the other estimates stand. "
            "Merge such categories, or use fixed cutpoints."
        )
        findings.append(("unidentified", pinned, sentence))
    return Status.of(findings)


def _separation(names: list[str], at_highest: bool) -> tuple[Kind, list[str], str]:
    if at_highest:
        sentence = (
            "The separation is complete: the model predicts every score with certainty as its parameters run off to "
            "infinity, so none has an estimate. A likelihood-ratio test still works."
        )
        return "unidentified", names, sentence
    sentence = (
        "Did not converge: the random effects separate the scores completely, as when no subject's score ever changes, "
        "so their spread runs off to infinity. These are not estimates. Take out a random effect, or analyse one score "
        "for each subject."
    )
    return "not converged", names, sentence


def _unsettled(solution: Solution) -> int:
    """The coordinate that pulls hardest. But once a log has run off, the others' gradients are rounding error."""
    point, coordinates = solution.optimum.point, solution.problem.coordinates
    strayed = np.abs(point.x - coordinates.start) * coordinates.unitless
    pull = np.abs(point.gradient) / np.sqrt(np.abs(solution.optimum.curvature.diagonal()) + 1e-300)
    return int(np.argmax(strayed if strayed.max() > _RUN_OFF else pull))


def _finding(item: Undetermined, name: str, values: dict[str, float]) -> tuple[Kind, list[str], str]:
    if item.kind == "zero":
        return (
            "zero variance",
            [name],
            f"{name} is at zero: the data show no such variation. The other estimates stand, and are those of "
            f"model.fix({name}=0).",
        )
    if item.kind == "bound" and name.startswith("corr_") and abs(values[name]) < 0.9999:
        return (
            "boundary",
            [name],
            f"{name} is as extreme as the other correlations allow: one random effect is a combination of the others, "
            "and the standard errors assume so. The estimates stand; a model with one effect fewer would do as well.",
        )
    if item.kind == "bound":
        return (
            "boundary",
            [name],
            f"{name} is at its boundary ({round(values[name], 4) + 0.0:g}), so it has no standard error. The other "
            "estimates stand; hold it there with model.fix(), or simplify the model.",
        )
    reason = "the likelihood does not depend on it"
    if item.kind == "infinite":
        reason = f"it runs off to infinity, and {values[name]:.3g} is only where that ceases to matter"
    return "unidentified", [name], f"{name} is unidentified: {reason}. Hold it with model.fix(), or take it out."
