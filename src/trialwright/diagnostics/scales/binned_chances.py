"""The kernel behind item curves: the chance of passing each cutpoint, summed over a row's draws by their bins."""

from functools import cache

import numpy as np
from casadi import SX

from trialwright.expressions.precision import SINGLE
from trialwright.expressions.special import cumulative
from trialwright.kernels.builder import INTEGER, Builder
from trialwright.kernels.machine import Kernel, vector_width
from trialwright.kernels.program import Program


def binned_chances(
    link: str,
    cutpoints: np.ndarray,
    latent: np.ndarray,
    noise: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    bins: int,
) -> np.ndarray:
    """Sums of weight x F((latent - cutpoint) / noise), (rows, bins, cutpoints).

    `weights` and their bins, `places`, are (rows, draws). The latent value and the noise are flat, or one number.
    A draw without weight may be undefined.
    """
    kernel, (rows, draws) = _kernel(link, 2 * vector_width()), weights.shape
    vectors = -(-len(cutpoints) // kernel.width)
    sums = np.zeros((rows, bins, vectors * kernel.width))
    middle = np.median(
        np.nan_to_num(cutpoints, posinf=0, neginf=0)
    )  # so that single precision loses nothing to the scale's origin
    cells = {"latent": latent - middle, "noise": noise, "weights": weights.ravel()}
    arguments = {name: np.ascontiguousarray(np.broadcast_to(values, weights.size)) for name, values in cells.items()}
    arguments["places"] = np.ascontiguousarray((np.arange(rows)[:, None] * bins + places) * sums.shape[2], np.int64)
    arguments |= {"cutpoints": np.resize(cutpoints - middle, sums.shape[2]), "sums": sums}
    kernel({**arguments, "draws": draws, "vectors": vectors}, rows, weights.size * vectors)
    return sums[:, :, : len(cutpoints)]


@cache
def _kernel(link: str, width: int) -> Kernel:
    """The lanes hold cutpoints. A chance is right to 1e-6, far within its draws' error, and is summed in double."""
    b, x = Builder(width, SINGLE), SX.sym("x")
    program, draws = Program({"x": x}, {"chance": cumulative(link, SINGLE, x)}), b.argument("draws", INTEGER)
    with b.loop(b.begin * draws, b.end * draws) as cell:
        latent, noise, weight = (b.broadcast(b.argument(name) + cell) for name in ("latent", "noise", "weights"))
        slope = b.cast(1.0, b.real) / noise
        sums = b.argument("sums") + b.load(b.argument("places") + cell, INTEGER)
        with b.loop(0, b.argument("vectors", INTEGER)) as vector:
            distance = (latent - b.narrowed(b.load(b.argument("cutpoints") + vector * width, b.doubles))) * slope
            part, address = weight * program.finish(b, {"x": [distance]})["chance"][0], sums + vector * width
            b.store(b.binary("fadd", b.load(address, b.doubles), b.widened(part)), address)
    return Kernel(b)
