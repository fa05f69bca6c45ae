"""FO, FOCE and Laplace without interaction, against their definitions worked out with NumPy and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import trialwright as tw

TIMES, OMEGA, SIGMA = np.array([1.0, 2, 4, 9]), np.array([[0.2, 0.05], [0.05, 0.1]]), 0.04
SCORES = np.array([[5.1, 6.9, 5.2, 2.0], [2.2, 5.0, 6.1, 4.4]])
DATA = pd.DataFrame(
    {
        "ID": np.repeat([1, 2], 5),
        "TIME": [0, *TIMES] * 2,
        "AMT": [100, 0, 0, 0, 0] * 2,
        "DV": np.insert(SCORES, 0, 0, 1).ravel(),
    }
)
STREAM = """$PROBLEM oral, with a lag that varies
$INPUT ID TIME AMT DV
$DATA data.csv IGNORE=@
{kinetics}
$PK
KA = 1.2
K = THETA(1)*EXP(ETA(1))
ALAG1 = 0.3*EXP(ETA(2))
S2 = 10
$ERROR
Y = F + F*EPS(1)
$THETA (0,0.15)
$OMEGA BLOCK(2) 0.2 0.05 0.1
$SIGMA 0.04
$ESTIMATION {method}
"""
EXACT = "$SUBROUTINES ADVAN2"
SOLVED = """$SUBROUTINES ADVAN6 TOL=6
$MODEL COMP=DEPOT COMP=CENTRAL
$DES
DADT(1) = -KA*A(1)
DADT(2) = KA*A(1) - K*A(2)/(1 + 1E-12*A(2))"""


def predicted(eta):
    k, since = 0.15 * np.exp(eta[0]), TIMES - 0.3 * np.exp(eta[1])
    return 10 * 1.2 / (1.2 - k) * (np.exp(-k * since) - np.exp(-1.2 * since))


def slopes(function, at, step=1e-4):
    return np.transpose([(function(at + move) - function(at - move)) / (2 * step) for move in step * np.eye(2)])


def by_definition(scores, method):
    """Wang (2007), Derivation of various NONMEM estimation methods."""
    variances, precision = SIGMA * predicted([0, 0]) ** 2, np.linalg.inv(OMEGA)
    if method == "fo":
        design, residuals = slopes(predicted, np.zeros(2)), scores - predicted([0, 0])
        covariance = design @ OMEGA @ design.T + np.diag(variances)
        return np.linalg.slogdet(covariance)[1] + residuals @ np.linalg.solve(covariance, residuals)

    def joint(eta):
        return np.sum(np.log(variances) + (scores - predicted(eta)) ** 2 / variances) + eta @ precision @ eta

    mode = optimize.minimize(joint, np.zeros(2), tol=1e-10).x
    design = slopes(predicted, mode)
    curvature = precision + design.T @ (design / variances[:, None])
    curvature = curvature if method == "foce" else slopes(lambda eta: slopes(joint, eta), mode) / 2
    return joint(mode) + np.linalg.slogdet(OMEGA @ curvature)[1]


@pytest.mark.parametrize(
    ("kinetics", "options", "method", "tolerance"),
    [
        (EXACT, "METHOD=0", "fo", 1e-5),
        (SOLVED, "METHOD=0", "fo", 5e-3),
        (EXACT, "METHOD=1", "foce", 1e-5),
        (EXACT, "METHOD=1 LAPLACE", "laplace-no-interaction", 1e-5),
    ],
    ids=["fo", "fo with a solver", "foce", "laplace"],
)
def test_the_ofv_is_that_of_the_definition(read, kinetics, options, method, tolerance):
    run = read(STREAM.format(kinetics=kinetics, method=options), DATA)
    assert run.method == method
    expected = sum(by_definition(scores, method) for scores in SCORES)
    assert tw.evaluate(run.model, run.data, method).ofv == pytest.approx(expected, abs=tolerance)
