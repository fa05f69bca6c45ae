"""Who counts as a responder, by a condition on the score such as "score <= 0.5 * baseline"."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trialwright.data.names import fold
from trialwright.errors import InputError
from trialwright.studies.analyses.intercurrent.strategies import Courses
from trialwright.studies.analyses.mmrm.arithmetic import Arithmetic
from trialwright.studies.analyses.mmrm.formula import Name
from trialwright.studies.analyses.mmrm.variables import Variables


def condition_from(text: Any) -> Arithmetic:
    if not isinstance(text, str) or not (condition := Arithmetic.of(text)).is_condition:
        raise InputError(f'responder= is a condition on the score, such as "score <= 0.5 * baseline", not {text!r}.')
    return condition


@dataclass(frozen=True, eq=False)
class Responders:
    """Call it as a `rubin.Outcome`."""

    condition: Arithmetic
    constants: dict[str, np.ndarray]  # each subject's value of the condition's other words
    failed: np.ndarray  # (subjects, visits): non-responders by an event
    is_whole: bool  # then an imputed score is rounded first, as the scale would have

    @classmethod
    def of(cls, text: str, variables: Variables, used: np.ndarray, courses: Courses) -> "Responders":
        condition, constants, of_score = condition_from(text), {}, {"score", fold(variables.score)}
        for word in condition.words:
            if fold(word) not in of_score:
                variable = variables.find(Name(f"`{'baseline' if fold(word) == 'change' else word}`", is_computed=True))
                if variable.changes or np.isnan(variable.values[used]).any():
                    raise InputError(f"responder= needs one value of {word} for each subject, which some lack.")
                constants[word] = variable.values[used, 0]
        if not {*of_score, "change"} & set(map(fold, condition.words)):
            raise InputError(f"responder= must name the score, as `score` or {variables.score}, or its `change`.")
        seen = variables.data.observed(variables.score)[variables.visits.rows]
        return cls(condition, constants, ~np.isnan(courses.non_responses), bool((seen == np.round(seen)).all()))

    def __call__(self, scores: np.ndarray, subjects: np.ndarray, visit: int) -> np.ndarray:
        scores = np.round(scores) if self.is_whole else scores

        def column(word: str) -> np.ndarray:
            if word not in self.constants:
                return scores
            own = self.constants[word][subjects]
            return scores - own if fold(word) == "change" else own

        return (self.condition(column) == 1) & ~self.failed[subjects, visit]
