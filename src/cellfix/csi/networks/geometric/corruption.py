"""Spoiling a few samples of each batch, so that a network learns what it does not know."""

import numpy as np
from numpy.typing import NDArray

from cellfix.csi.channels import Csi

_STRESSED_SHARE, _FOREIGN_SHARE = 0.08, 0.05


def corrupt(csi: Csi, rng: np.random.Generator) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Change CSI of about unit size in place, and mark the samples that are stressed and those that are foreign.

    A stressed sample is still from its position, through worse radios. A foreign one is from nowhere: its stations are
    shuffled, or its links come from different samples, or both.
    """
    count, stations = csi.shape[:2]
    lot = rng.random(len(csi))
    stressed, foreign = lot < _STRESSED_SHARE, (lot > 1 - _FOREIGN_SHARE) & (stations > 1)
    csi[stressed] = _stress(csi[stressed], rng)
    rows, in_order = np.argwhere(foreign), np.arange(stations)
    order = rng.random((len(rows), stations)).argsort(axis=1)
    order[(order == in_order).all(axis=1)] = np.roll(in_order, 1)
    kind = rng.integers(3, size=rows.shape)
    source = np.where(kind == 0, rows, rng.integers(count, size=order.shape))
    csi[foreign] = csi[source, np.where(kind == 1, in_order, order)]
    return stressed, foreign


def _stress(csi: Csi, rng: np.random.Generator) -> Csi:
    """Add noise, clock, gain and phase errors, each to a third of the samples and of widely varying size. Lose some
    links, and now and then swap two stations."""
    sample, link = (len(csi), 1, 1, 1), (*csi.shape[:2], 1, 1)

    def error(low: float, high: float, shape: tuple[int, ...]) -> np.ndarray:
        size = low * (high / low) ** rng.random(sample) * (rng.random(sample) < 0.35)
        return size.astype(np.float32) * rng.standard_normal(shape, np.float32)

    delay_taps = error(0.04, 3, link) + error(0.02, 1, sample) + error(1, 6, sample)
    gain = error(0.05, 0.5, link) + error(0.1, 3, sample) + 1j * error(0.05, 1, (*csi.shape[:3], 1))
    turned = csi * np.exp(gain + 2j * np.pi * delay_taps * np.fft.fftshift(np.fft.fftfreq(csi.shape[3]))).astype("F")
    noise = error(0.01, 3, (*csi.shape[:3], 2 * csi.shape[3])).view(np.complex64)
    present = csi.any(axis=(2, 3), keepdims=True) & (rng.random(link) > 0.4 * rng.random(sample) ** 2)
    spoiled = (turned + noise) * present
    for row in np.flatnonzero(rng.random(len(csi)) < 0.15):
        pair = rng.permutation(csi.shape[1])[:2]
        spoiled[row, pair] = spoiled[row, pair[::-1]]
    return spoiled
