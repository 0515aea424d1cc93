"""How far to trust each match: rules of thumb, and a small network that corrects them for one site."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cellfix.csi.multipath import matches as column
from cellfix.csi.multipath.fit import FREEDOM, Verdicts

_WIDTH, _ROWS = 32, 128
_STEPS, _BATCH, _RATE, _DECAY = 1500, 256, 6e-3, 0.03
_BIAS_UNIT, _LEAST_SIGMA = 0.05, 0.003


def _rules() -> np.ndarray:
    """[feature, (bias, log sigma, log odds)]: a strong arrival with the power and bearing that are due is trusted."""
    rules = np.zeros((column.FEATURES, 3), np.float32)
    rules[:4, 1:] = [[np.log(0.1), 2.5], [np.log(0.1), 2.0], [np.log(0.05), 2.0], [np.log(0.07), 2.0]]
    rules[column.SHARE], rules[column.MISMATCH] = (0, -0.4, 0.5), (0, 0.15, -1.0)
    rules[column.ALIGNMENT], rules[column.SPREAD] = (0, 0.1, -0.8), (0, 0.2, 0)
    return rules


_RULES = _rules()


class Lessons(NamedTuple):
    """Each match's error, as the other matches of its sample see it."""

    features: np.ndarray
    error: np.ndarray
    variance: np.ndarray  # that the others leave in it
    background: np.ndarray  # its density, were the match wrong


class Judge(NamedTuple):
    """Two hidden layers. The last row of each matrix is its bias."""

    first: np.ndarray
    second: np.ndarray
    last: np.ndarray

    @staticmethod
    def untrained(rng: np.random.Generator) -> Judge:
        hidden = (rng.normal(0, size**-0.5, (size + 1, _WIDTH)) for size in (column.FEATURES, _WIDTH))
        return Judge(*(each.astype(np.float32) for each in (*hidden, np.zeros((_WIDTH + 1, 3)))))

    def __call__(self, features: np.ndarray) -> Verdicts:
        # BLAS keeps products this small on one thread. Its own threads would spin beside the locator's.
        padded = np.concatenate([features, np.zeros((-len(features) % _ROWS, column.FEATURES), np.float32)])
        outputs = self._layers(padded.reshape(-1, _ROWS, column.FEATURES))[-1]
        bias, log_sigma, log_odds = outputs.reshape(-1, 3)[: len(features)].T.copy()
        return Verdicts(_BIAS_UNIT * bias, _LEAST_SIGMA + np.exp(log_sigma.clip(max=0)), expit(log_odds.clip(-9, 6)))

    def _layers(self, features: np.ndarray) -> list[np.ndarray]:
        layers = [features]
        for matrix in self:
            values = layers[-1] @ matrix[:-1]
            values += matrix[-1]
            layers.append(values + features @ _RULES if matrix is self.last else np.maximum(values, 0, out=values))
        return layers

    def taught(self, lessons: Lessons, rng: np.random.Generator) -> Judge:
        """A copy that makes the lessons' errors likelier, by AdamW. Few lessons get few steps, and change it little."""
        judge, steps = Judge(*(each.copy() for each in self)), min(_STEPS, 10 * len(lessons.error) // _BATCH)
        means, squares = ([np.zeros_like(each) for each in self] for _ in range(2))
        for step in range(1, steps + 1):
            rows, rate = rng.integers(len(lessons.error), size=_BATCH), _RATE * min(step / 30, 1 - step / steps)
            gradients = judge._gradients(Lessons(*(each[rows] for each in lessons)))
            for matrix, gradient, mean, square in zip(judge, gradients, means, squares, strict=True):
                mean += 0.1 * (gradient - mean)
                square += max(0.01, 1 / step) * (gradient**2 - square)
                matrix -= rate * (mean / (np.sqrt(square) + 1e-6) + _DECAY * matrix)
        return judge

    def _gradients(self, lessons: Lessons) -> list[np.ndarray]:
        """Of −log(chance × Student's t + (1 − chance) × background)."""
        layers = self._layers(lessons.features)
        bias, log_sigma, log_odds = layers.pop().T
        free, chance = np.exp(log_sigma.clip(max=0)), expit(log_odds)
        error, variance = lessons.error - _BIAS_UNIT * bias, (_LEAST_SIGMA + free) ** 2 + lessons.variance
        fall = 1 / (1 + error**2 / (FREEDOM * variance))
        right = chance * 0.375 * fall**2.5 / np.sqrt(variance)
        share, pull = right / (right + (1 - chance) * lessons.background), fall * (FREEDOM + 1) / (FREEDOM * variance)
        by_sigma = share * (1 - pull * error**2) * (_LEAST_SIGMA + free) * free / variance
        back = (
            np.column_stack([-share * pull * error * _BIAS_UNIT, by_sigma, chance - share]).astype(np.float32) / _BATCH
        )
        gradients = []
        for matrix, inputs in zip(self[::-1], layers[::-1], strict=True):
            gradients.append(np.vstack([inputs.T @ back, back.sum(axis=0)]))
            back = back @ matrix[:-1].T * (inputs > 0)
        return gradients[::-1]
