"""A sample's fingerprint: what each link looks like, whatever the device's clock and the link's phase."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from cellfix.csi.channels import Csi
from cellfix.site.frame import Floats

_FINE = 2  # points of the delay profile in a tap
_PROFILE = np.arange(-2, 46)  # the points kept, from the first peak
_FIRST_SHARE = 0.05  # of the strongest peak's power
_TONES = 256  # the most values of a link's amplitude spectrum


class Prints(NamedTuple):
    """Each group is [sample, station, feature], and zero for a missing link."""

    level: np.ndarray  # each port's power
    delay: np.ndarray  # the first peak's, beside the other links'
    profile: np.ndarray  # the amplitude by delay, from the first peak
    steps: np.ndarray  # the first peak's phase from each port to the next, and to the second next
    spectrum: np.ndarray  # the amplitude by port and subcarrier

    @property
    def heard(self) -> np.ndarray:
        return self.profile.max(axis=2) > 0

    def take(self, rows: np.ndarray | slice) -> Prints:
        return Prints(*(each[rows] for each in self))

    @staticmethod
    def join(parts: list[Prints]) -> Prints:
        return Prints(*map(np.concatenate, zip(*parts, strict=True)))


def _first_peaks(csi: Csi) -> tuple[np.ndarray, Floats, np.ndarray, Floats]:
    """The taps, their power, and each link's first peak: its point, and its taps after the strongest link's."""
    count = csi.shape[3]
    taps = scipy.fft.ifft(csi * np.hanning(count + 2)[1:-1].astype(np.float32), _FINE * count)
    power = np.square(np.abs(taps), dtype=float).sum(axis=2)
    size, top = power.shape[2], power.argmax(axis=2)[..., None]
    before = (top + np.arange(-min(32, size // 2), 1)) % size
    earlier, at, later = (np.take_along_axis(power, (before + step) % size, axis=2) for step in (-1, 0, 1))
    first = ((at >= later) & (at >= _FIRST_SHARE * at[..., -1:])).argmax(axis=2)[..., None]
    point, earlier, at, later = (
        np.take_along_axis(each, first, axis=2)[..., 0] for each in (before, earlier, at, later)
    )
    place = point + 0.5 * (later - earlier) / np.maximum(2 * at - earlier - later, np.abs(later - earlier) + 1e-300)
    place -= np.take_along_axis(place, at.argmax(axis=1)[:, None], axis=1)
    return taps, power, point, np.where(at > 0, ((place + size / 2) % size - size / 2) / _FINE, np.nan)


def holds_a_path(csi: Csi) -> np.ndarray:
    """[sample]: whether any link's delay profile has a peak that noise would hardly make."""
    power, ports = _first_peaks(csi)[1], csi.any(axis=3).sum(axis=2).clip(1)
    return (power.max(axis=2) > np.median(power, axis=2) * (1.5 + 6 / ports**0.5 + 22 / ports)).any(axis=1)


def take_prints(csi: Csi) -> Prints:
    taps, power, point, delay = _first_peaks(csi)
    heard, amplitude = np.isfinite(delay), np.abs(csi).astype(float)
    port_power = (amplitude**2).mean(axis=3)
    link_power = port_power.mean(axis=2, keepdims=True) + 1e-300
    delay = np.nan_to_num(delay)
    delay -= delay.sum(axis=1, keepdims=True) / heard.sum(axis=1, keepdims=True).clip(1)
    profile = np.take_along_axis(power, (point[..., None] + _PROFILE[: power.shape[2]]) % power.shape[2], axis=2)
    first = np.take_along_axis(taps, point[..., None, None], axis=3)[..., 0].astype(complex)
    first /= np.linalg.norm(first, axis=2, keepdims=True) + 1e-150
    steps = np.concatenate([first[..., lag:] * first[..., :-lag].conj() for lag in (1, 2)], axis=2)
    spectrum = amplitude[..., :: -(-csi.shape[2] * csi.shape[3] // _TONES)].reshape(*heard.shape, -1)
    groups = (
        np.log(port_power + 1e-3 * link_power),
        delay[..., None],
        np.sqrt(profile / (profile.sum(axis=2, keepdims=True) + 1e-300)),
        np.concatenate([steps.real, steps.imag], axis=2),
        spectrum / np.sqrt(link_power),
    )
    return Prints(*((group * heard[..., None]).astype(np.float32) for group in groups))
