"""Multiple imputation, pooled by Rubin's rules with the degrees of freedom of Barnard and Rubin (1999).

Each imputation has its own parameters. The covariance is drawn from a normal approximation to its posterior, in its
structure's own steps, and the coefficients from their exact posterior given that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from trialwright.errors import InputError
from trialwright.output.progress import tracked
from trialwright.studies.analyses.imputation.incomplete import Incomplete
from trialwright.studies.analyses.mmrm.inference import Estimates
from trialwright.studies.analyses.mmrm.likelihood import Covariance, state_at
from trialwright.studies.analyses.mmrm.reml import NotEstimable, Optimum, batches

_MOST_DRAWS = 200_000_000
_MOST_REDRAWS = 50
# From scores (..., subjects), those subjects' positions and the visit's, to what is analysed.
Outcome = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


@dataclass(frozen=True, eq=False)
class Rubin:
    trial: Incomplete
    draws: Sequence[np.ndarray]  # for each visit, (imputations, the subjects who lack it)
    responds: Outcome | None

    @classmethod
    def of(
        cls, trial: Incomplete, optimum: Optimum, count: int, generator: np.random.Generator, responds: Outcome | None
    ) -> "Rubin":
        missing = trial.cases.missing[trial.cases.codes]
        if count * missing.sum() > _MOST_DRAWS:
            raise InputError(
                f"{count:,} imputations of {missing.sum():,} missing scores pass the limit of {_MOST_DRAWS:,} in all."
            )
        who, visits = np.flatnonzero(missing.any(axis=1)), missing.shape[1]
        draws = [np.empty((count, size)) for size in missing.sum(axis=0)]
        for part in tracked(batches(count, optimum.size + len(who) * visits**2 // 4), "Imputing"):
            state = state_at(optimum.moments, _covariances(optimum, size := part.stop - part.start, generator))
            errors = state.axes @ generator.standard_normal((size, state.axes.shape[2], 1))
            coefficients = state.coefficients + errors.reshape(state.coefficients.shape)
            noise, roots = generator.standard_normal((size, len(who), visits)), state.covariance.roots
            completed = trial.cases.completed(coefficients, roots, trial.cases.codes[who], trial.rows[None, who], noise)
            for visit, own in enumerate(draws):
                own[part] = completed[:, missing[who, visit], visit]
        return cls(trial, draws, responds)

    def estimates(self, contrasts: np.ndarray, visits: Sequence[int], shifts: np.ndarray) -> Estimates:
        """As `Jackknife.estimates`. A share of responders gets the sandwich variance within each imputation."""
        regression, count = self.trial.regression, len(self.draws[0])
        outcomes, who, deviations = self._outcomes(visits, shifts)
        axes, loadings = regression.axes, contrasts @ regression.means
        coefficients, moves = outcomes @ axes, deviations @ axes[who]
        spread = moves.T @ moves / count
        # Each subject's squared residual, averaged over the imputations.
        squares = (outcomes - axes @ coefficients) ** 2 + (axes @ spread * axes).sum(axis=1)
        crossed = (deviations.T @ moves * axes[who]).sum(axis=1)
        squares[who] += (np.einsum("mi,mi->i", deviations, deviations) - 2 * crossed) / count
        if self.responds is None:
            within = loadings @ loadings.T * squares.sum() / regression.degrees
        else:
            shares = regression.shares @ contrasts.T
            within = shares.T * (squares * regression.enlargements) @ shares
        between = loadings @ spread @ loadings.T * (count + 1) / (count - 1)
        total, complete = within + between, regression.degrees
        lost = np.minimum(between.diagonal() / np.maximum(total.diagonal(), 1e-300), 1 - 1e-9)
        degrees = 1 / (lost**2 / (count - 1) + (complete + 3) / ((complete + 1) * complete * (1 - lost)))
        return Estimates(loadings @ coefficients, total, degrees)

    def _outcomes(self, visits: Sequence[int], shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each subject's mean over the imputations; those who have any imputed; and their deviations from the mean."""
        trial, responds = self.trial, self.responds or (lambda scores, *_: scores)
        missing, everyone = trial.cases.missing[trial.cases.codes], np.arange(len(trial.rows))
        scores, who = trial.rows[:, -missing.shape[1] :], np.flatnonzero(missing[:, visits].any(axis=1))
        outcomes, drawn = np.zeros(len(scores)), np.zeros((len(self.draws[0]), len(who)))
        for visit in visits:
            lacks = missing[:, visit]
            outcomes += np.where(lacks, 0, responds(scores[:, visit], everyone, visit))
            shifted = self.draws[visit] + (shifts[trial.arms] * trial.shifted[:, visit])[lacks]
            drawn[:, slice(None) if lacks[who].all() else lacks[who]] += responds(shifted, everyone[lacks], visit)
        outcomes[who] += (means := drawn.mean(axis=0))
        return outcomes / len(visits), who, (drawn - means) / len(visits)


def _covariances(optimum: Optimum, count: int, generator: np.random.Generator) -> Covariance:
    """Any that is not positive definite is drawn again."""
    factor, steps = np.linalg.cholesky(optimum.spread), np.zeros((count, len(optimum.spread)))
    pending = np.ones(count, dtype=bool)
    for _ in range(_MOST_REDRAWS):
        steps[pending] = generator.standard_normal((pending.sum(), len(factor))) @ factor.T
        if not (pending := ~(drawn := optimum.state.covariance.moved(steps)).is_regular).any():
            return drawn
    raise NotEstimable("the covariance between visits is too uncertain to draw from")
