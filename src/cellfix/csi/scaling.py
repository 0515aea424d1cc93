"""Measuring the typical sizes of a data set, before a network is built for it."""

import numpy as np

from cellfix.csi.channels import Indices, batches
from cellfix.csi.dataset import Dataset
from cellfix.csi.impairments import Impairments
from cellfix.csi.model import Scaling
from cellfix.errors import InputError
from cellfix.site.frame import Floats

_SAMPLES = 1000
_MARGIN_TAPS = 6


def spread_over(samples: Indices) -> Indices:
    """About a thousand of them, evenly spaced."""
    return samples[:: max(1, len(samples) // _SAMPLES)]


def measure_scaling(data: Dataset, samples: Indices, impairments: Impairments | None = None) -> Scaling:
    chosen, count, parts = spread_over(samples), data.site.subcarriers, []
    window, rng = np.hanning(count + 2)[1:-1], np.random.default_rng(0)
    for batch in batches(data.site, len(chosen)):
        csi = data.csi(chosen[batch])
        if impairments:
            impairments.apply(data.site, csi, rng)
        power = np.mean(np.abs(csi) ** 2, axis=(2, 3), dtype=float)
        profile = np.mean(np.abs(np.fft.ifft(csi * window)) ** 2, axis=2) * count**2 / np.sum(window**2)
        links = power, np.median(profile, axis=2), profile.max(axis=2), profile.argmax(axis=2)
        parts.append(np.stack(links)[:, power > 0])
    power, floor, peak, peak_tap = np.concatenate(parts, axis=1)
    if not len(power):
        raise InputError(f"{data.source}: no station heard its samples: the CSI is all zeros")
    position_m = data.position_m[samples]
    spread_m = position_m.std(axis=0)
    if not spread_m.max() > 1e-6:
        raise InputError(f"{data.source}: the training samples are all at one position")
    window_taps = _delay_window(peak_tap[peak >= np.percentile(peak, 20)], count)
    values = {
        "amplitude": np.sqrt(np.median(power)),
        "centre_m": position_m.mean(axis=0).tolist(),
        "spread_m": spread_m.tolist(),
        "noise_power": np.percentile(floor, 25),
        "delay_window_s": (window_taps / (count * data.site.spacing_hz)).tolist(),
    }
    return Scaling.checked(data.source, values)


def carried_over(known: Scaling, new: Scaling) -> Scaling:
    """For training a model further: its own frame of positions, with the new radios' noise, timing and scale."""
    # Another choice of positions moves the median a little, and that is no change of scale.
    amplitude = known.amplitude if 0.5 < new.amplitude / known.amplitude < 2 else new.amplitude
    return new.model_copy(update={"amplitude": amplitude, "centre_m": known.centre_m, "spread_m": known.spread_m})


def _delay_window(taps: Floats, count: int) -> Floats:
    """The first and last tap that links' peaks fall in, with room for echoes. Delay wraps round after `count` taps."""
    centre = np.angle(np.exp(2j * np.pi * taps / count).sum()) * count / (2 * np.pi)
    first, last = np.percentile((taps - centre + count / 2) % count + centre - count / 2, [1, 99])
    window = np.array([first - _MARGIN_TAPS, last + _MARGIN_TAPS + 0.25 * (last - first)])
    return window if window[1] - window[0] <= count else (first + last + np.array([-count, count])) / 2
