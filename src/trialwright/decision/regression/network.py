"""A small neural network, for responses that follow combinations of many inputs.

Splines need a term for each pair or triple of inputs, so they miss an effect that is spread thinly over hundreds of
those. A network's first layer finds the combinations. Each draw is predicted by a network that was not trained on it,
so noise that is fitted cannot pass for information. Training is by AdamW (Loshchilov and Hutter 2019).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from trialwright.chunks import chunks
from trialwright.decision.regression.bases import coordinates, originals

_FOLDS = 4
_HIDDEN = (64, 32)
_STEPS, _BATCH = 2000, 96
_RATE, _DECAY = 0.01, 0.3
_MOMENTUM, _MEMORY = 0.9, 0.99
_AVERAGING = 0.04  # the weight of each step in the running mean of the weights, which is what predicts
_CHECK_EVERY, _CHECK_ROWS = 50, 1000


@dataclass(frozen=True)
class CrossFit:
    """Standardised `predictions` (responses, draws), and the draws in each of the `folds`.

    `variances` (responses,) are those of the predictions' own errors, in the responses' units, by the jackknife.
    """

    predictions: np.ndarray
    folds: list[np.ndarray]
    variances: np.ndarray


def cross_fitted(responses: np.ndarray, inputs: Sequence[np.ndarray]) -> CrossFit:
    """Predicts responses (responses, draws) that vary."""
    random = np.random.default_rng(0)
    features = np.ascontiguousarray(coordinates(inputs, with_raw=True).T, np.float32)
    targets = ((responses.T - responses.mean(axis=1)) / responses.std(axis=1)).astype(np.float32)
    order = random.permutation(len(features))
    original = originals(inputs)
    place = random.permutation(original.max() + 1)[original[order]] % _FOLDS
    folds = [order[place == fold] for fold in range(_FOLDS)]
    widths = (features.shape[1], *_HIDDEN, len(responses))
    weights = _trained(features, targets, np.array([fold[: min(map(len, folds))] for fold in folds]), widths, random)
    predicted = np.empty(responses.shape)
    for own, fold in zip(weights, folds, strict=True):
        for rows in chunks(len(fold), 10_000):
            predicted[:, fold[rows]] = _forward(_layers(own[None], widths), features[fold[rows]][None])[-1][0].T
    by_all = _forward(_layers(weights, widths), features[order[: _FOLDS * _CHECK_ROWS]][None])[-1]
    return CrossFit(predicted, folds, _FOLDS * by_all.var(axis=0).mean(axis=0) * responses.var(axis=1))


def _trained(
    features: np.ndarray, targets: np.ndarray, folds: np.ndarray, widths: Sequence[int], random: np.random.Generator
) -> np.ndarray:
    """The weights (folds, weights) of a network for each fold, from the step at which they predict their folds best."""
    others = np.array([np.delete(folds, fold, axis=0).ravel() for fold in range(_FOLDS)])
    weights = np.zeros((_FOLDS, sum((into + 1) * out for into, out in pairwise(widths))), np.float32)
    gradient, momentum, square = np.zeros((3, *weights.shape), np.float32)
    layers, gradients = _layers(weights, widths), _layers(gradient, widths)
    for matrix, _ in layers:
        matrix[:] = random.standard_normal(matrix.shape[1:]) / np.sqrt(matrix.shape[1])
    average, best, least = weights.copy(), weights.copy(), np.inf
    checked = features[folds[:, :_CHECK_ROWS]], targets[folds[:, :_CHECK_ROWS]]
    for step in range(1, _STEPS + 1):
        rows = others[:, random.integers(others.shape[1], size=_BATCH)]
        *activations, predicted = _forward(layers, features[rows])
        residuals = (predicted - targets[rows]) / _BATCH
        for depth in reversed(range(len(layers))):
            np.matmul(activations[depth].mT, residuals, out=gradients[depth][0])
            residuals.sum(axis=1, keepdims=True, out=gradients[depth][1])
            if depth:
                residuals = (residuals @ layers[depth][0].mT) * (activations[depth] > 0)
        # The offsets keep dead units' numbers from becoming subnormal, which is many times slower.
        momentum += (1 - _MOMENTUM) * (gradient - momentum) + 1e-20
        square += (1 - _MEMORY) * (gradient**2 - square) + 1e-16
        rate = _RATE * min(1, 2 * (1 - step / _STEPS))
        weights *= 1 - rate * _DECAY
        weights -= rate * (1 - _MEMORY**step) ** 0.5 * momentum / np.sqrt(square)
        average += _AVERAGING * (weights - average)
        if step % _CHECK_EVERY == 0:
            loss = ((_forward(_layers(average, widths), checked[0])[-1] - checked[1]) ** 2).mean()
            if loss < least:
                best, least = average.copy(), loss
    return best


def _layers(weights: np.ndarray, widths: Sequence[int]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Views of each layer's matrix (folds, in, out) and intercepts (folds, 1, out)."""
    ends = np.cumsum([(into + 1) * out for into, out in pairwise(widths)])
    pieces = zip(np.split(weights, ends[:-1], axis=1), widths[1:], strict=True)
    blocks = [piece.reshape(len(weights), -1, out) for piece, out in pieces]
    return [(block[:, :-1], block[:, -1:]) for block in blocks]


def _forward(layers: Sequence[tuple[np.ndarray, np.ndarray]], features: np.ndarray) -> list[np.ndarray]:
    """The features (folds, rows, features), each hidden layer's values, and the predictions."""
    values = [features]
    for depth, (matrix, intercepts) in enumerate(layers, 1):
        linear = values[-1] @ matrix + intercepts
        values.append(linear if depth == len(layers) else np.maximum(linear, 0, out=linear))
    return values
