"""The kernel behind item curves: the chance of passing each cutpoint, summed over a row's draws by their bins."""

from functools import cache

import numpy as np
from casadi import SX

from trialwright.expressions.special import cumulative
from trialwright.kernels.builder import INTEGER, Builder, Register
from trialwright.kernels.legs import last_leg, runs
from trialwright.kernels.machine import Kernel, vector_width
from trialwright.kernels.program import Inputs, Program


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
    kernel, (rows, draws) = _kernel(link, vector_width()), weights.shape
    vectors = -(-len(cutpoints) // kernel.width)
    sums = np.zeros((rows, bins, vectors * kernel.width))
    cells = {"centres": np.nan_to_num(latent / noise), "slopes": np.nan_to_num(1 / noise), "weights": weights.ravel()}
    arguments = {name: np.ascontiguousarray(np.broadcast_to(values, weights.size)) for name, values in cells.items()}
    arguments["places"] = np.ascontiguousarray((np.arange(rows)[:, None] * bins + places) * sums.shape[2], np.int64)
    arguments |= {"cutpoints": np.resize(cutpoints, sums.shape[2]), "sums": sums}
    kernel({**arguments, "draws": draws, "vectors": vectors}, rows, weights.size * vectors)
    return sums[:, :, : len(cutpoints)]


@cache
def _kernel(link: str, width: int) -> Kernel:
    """The lanes hold cutpoints."""
    b, x = Builder(width), SX.sym("x")
    program, draws = Program({"x": x}, {"chance": cumulative(link, x)}), b.argument("draws", INTEGER)

    def of_cell(name: str, place: Register) -> Register:
        return b.argument(name) + (b.begin * draws + first + place)

    def inputs(place: Register) -> Inputs:
        return {"x": [b.broadcast(of_cell("centres", place)) - b.broadcast(of_cell("slopes", place)) * cutpoints]}

    with runs((b.end - b.begin) * draws) as (first, cells), b.loop(0, b.argument("vectors", INTEGER)) as vector:
        cutpoints = b.load(b.argument("cutpoints") + vector * width)
        with last_leg(program, {}, ["x"], cells, inputs) as (place, known):
            chance = program.finish(b, inputs(place), known)["chance"][0]
            sums = b.argument("sums") + b.load(of_cell("places", place), INTEGER)
            b.accumulate(sums + vector * width, b.broadcast(of_cell("weights", place)) * chance)
    return Kernel(b)
