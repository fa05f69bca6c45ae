"""Derives a rational function of `expressions/special.py` for the Mills ratio on [0, infinity).

Linearised least squares on the relative error, reweighted toward the minimax solution (Lawson's method).
"""

import sys

import mpmath as mp

DEGREE = int(sys.argv[1])  # of the numerator: 9 for double precision, 4 for single
mp.mp.dps = 60


def mills_ratio(x):
    return mp.sqrt(mp.pi / 2) * mp.exp(x * x / 2) * mp.erfc(x / mp.sqrt(2))


def main():
    points = [4 * mp.tan(mp.pi / 2 * (k + 0.5) / 160) ** 2 for k in range(160)]
    exact = [mills_ratio(x) for x in points]
    below = [(1 + x / 3) ** (DEGREE + 1) for x in points]
    weights = [mp.mpf(1)] * len(points)
    for iteration in range(25):
        rows, targets = [], []
        for x, y, scale, weight in zip(points, exact, below, weights, strict=True):
            factor = mp.sqrt(weight) / (y * scale)
            powers = [factor * x**k for k in range(DEGREE + 2)]
            rows.append(powers[:-1] + [-y * power for power in powers[1:]])
            targets.append(y * factor)
        solution = list(mp.qr_solve(mp.matrix(rows), mp.matrix(targets))[0])
        numerator, denominator = solution[: DEGREE + 1], [mp.mpf(1), *solution[DEGREE + 1 :]]
        below = [mp.polyval(denominator[::-1], x) for x in points]
        errors = [abs(mp.polyval(numerator[::-1], x) / b / y - 1) for x, y, b in zip(points, exact, below, strict=True)]
        if iteration > 4:
            weights = [weight * error / max(errors) for weight, error in zip(weights, errors, strict=True)]
    print("numerator", [float(c) for c in numerator])
    print("denominator", [float(c) for c in denominator])
    print("largest relative error", mp.nstr(max(errors), 3))


if __name__ == "__main__":
    main()
