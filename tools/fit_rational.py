"""Derives the rational functions of the normal distribution: python tools/fit_rational.py mills|quantile DEGREE

Linearised least squares on the relative error, reweighted toward the minimax solution (Lawson's method).
"""

import sys

import mpmath as mp

mp.mp.dps = 80
POINTS = 160


def mills():
    """For `expressions/special.py`, with a numerator of degree 9 in double precision and 4 in single."""
    points = [4 * mp.tan(mp.pi / 2 * (k + 0.5) / POINTS) ** 2 for k in range(POINTS)]
    return points, [mp.sqrt(mp.pi / 2) * mp.exp(x * x / 2) * mp.erfc(x / mp.sqrt(2)) for x in points]


def quantile():
    """For `families/links.py`: z / s in sqrt(1 + s) - 1, where P(|Z| > z) = exp(-s), down to the least number."""
    points = [mp.mpf(28) ** mp.sin(mp.pi / 2 * (k + 0.5) / POINTS) ** 2 - 1 for k in range(POINTS)]
    logs = [x * (x + 2) for x in points]
    return points, [mp.findroot(lambda z, s=s: mp.log(mp.erfc(z / mp.sqrt(2))) + s, mp.sqrt(s)) / s for s in logs]


def main(points, exact, degree):
    """The denominator's degree is one more."""
    below = [(1 + x / 3) ** (degree + 1) for x in points]
    weights = [mp.mpf(1)] * len(points)
    for iteration in range(25):
        rows, targets = [], []
        for x, y, scale, weight in zip(points, exact, below, weights, strict=True):
            factor = mp.sqrt(weight) / (y * scale)
            powers = [factor * x**k for k in range(degree + 2)]
            rows.append(powers[:-1] + [-y * power for power in powers[1:]])
            targets.append(y * factor)
        solution = list(mp.qr_solve(mp.matrix(rows), mp.matrix(targets))[0])
        numerator, denominator = solution[: degree + 1], [mp.mpf(1), *solution[degree + 1 :]]
        below = [mp.polyval(denominator[::-1], x) for x in points]
        errors = [abs(mp.polyval(numerator[::-1], x) / b / y - 1) for x, y, b in zip(points, exact, below, strict=True)]
        if iteration > 4:
            weights = [weight * error / max(errors) for weight, error in zip(weights, errors, strict=True)]
    print("numerator", [float(c) for c in numerator])
    print("denominator", [float(c) for c in denominator])
    print("largest relative error", mp.nstr(max(errors), 3))


if __name__ == "__main__":
    main(*{"mills": mills, "quantile": quantile}[sys.argv[1]](), int(sys.argv[2]))
