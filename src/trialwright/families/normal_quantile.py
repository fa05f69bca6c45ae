"""The normal quantile of many uniform numbers at once, which is three times as quick as SciPy's."""

from typing import Any

import numpy as np
from scipy import special

from trialwright.expressions.graph import leaf
from trialwright.expressions.special import polynomial
from trialwright.kernels.elementwise import evaluate

_WORTH_A_KERNEL = 100_000  # numbers; fewer are seldom of a simulation long enough to repay compiling it
# z / s in sqrt(1 + s) - 1, where P(|Z| > z) = exp(-s), to a relative 1e-16; from tools/fit_rational.py.
_NUMERATOR = (
    1.2533141373155003, 9.185714900615087, 27.14127880001191, 41.94726630318177, 37.06092929294778, 19.389654725369045,
    6.046144359618584, 1.0885300008884915, 0.10567682445285059, 0.0049913532595668745, 9.748244700762078e-05,
    5.552837915089809e-07,
)  # fmt: skip
_DENOMINATOR = (
    1.0, 8.329140099137641, 28.7708831962482, 53.89057598460485, 60.316797989569864, 42.08576571942741,
    18.56905653061207, 5.125930735044432, 0.8496835706607957, 0.07839240021371952, 0.0035994523097484365,
    6.93237295062084e-05, 3.9264424480422225e-07,
)  # fmt: skip

_UNIFORM: Any = leaf("state", "uniform")
_LOG = -np.log(2 * np.minimum(_UNIFORM, 1 - _UNIFORM))
_ROOT = np.sqrt(1 + np.minimum(_LOG, 750)) - 1  # so that 0 and 1 give infinities
_QUANTILE = np.sign(_UNIFORM - 0.5) * _LOG * polynomial(_NUMERATOR, _ROOT) / polynomial(_DENOMINATOR, _ROOT)


def normal_quantile(uniform: np.ndarray) -> np.ndarray:
    if np.size(uniform) < _WORTH_A_KERNEL:
        return special.ndtri(uniform)
    found = evaluate([_QUANTILE], {_UNIFORM: np.ravel(uniform)}, np.size(uniform), exact=False)
    return found.reshape(np.shape(uniform))
