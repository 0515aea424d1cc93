"""Arrivals with the radios' fixed errors taken out, described for matching."""

from typing import NamedTuple

import numpy as np

from cellfix.compiled import kernel
from cellfix.csi.multipath.arrivals import Arrivals
from cellfix.site.stations import Site

# A peak's columns. STEPS are its complex coherences between columns and between rows; SHAPE is for the judge alone.
DELAY, POWER, SHARE, STEPS, SHAPE, COLUMNS = 0, 1, 2, 3, 7, 16


class Radios(NamedTuple):
    """The fixed errors of the stations."""

    delay: np.ndarray  # [station], in taps
    gain: np.ndarray  # [station, antenna], complex: from the channel to the recording's units
    jitter: np.ndarray  # []: the standard deviation of a link's own delay, in taps


class Links(NamedTuple):
    found: np.ndarray  # [sample, station]: how many peaks
    first: np.ndarray  # [sample, station]: the first path's delay
    peaks: np.ndarray  # [sample, station, peak, column]


def neighbours(site: Site) -> np.ndarray:
    """[station, 2, antenna]: the antenna in the next column, and in the next row, or −1."""
    following = np.full((len(site.stations), 2, site.antennas), -1)
    for own, array in zip(following, site.arrays, strict=True):
        for axis, (size, stride) in enumerate([(array.columns, array.rows), (array.rows, 1)]):
            inner = np.flatnonzero(array.places[:, 1 + axis] < size - 1)
            own[axis, inner] = inner + stride
    return following


def describe(arrivals: Arrivals, radios: Radios, following: np.ndarray) -> Links:
    peaks = np.zeros((*arrivals.delay.shape, COLUMNS), np.float32)
    _describe(arrivals, radios.delay, radios.gain, following, peaks)
    return Links(arrivals.found, arrivals.edge[..., 0] - radios.delay, peaks)


@kernel
def _describe(
    arrivals: Arrivals, delays: np.ndarray, gain: np.ndarray, following: np.ndarray, peaks: np.ndarray
) -> None:
    values = np.zeros(gain.shape[1], np.complex128)
    for sample, station in np.ndindex(arrivals.found.shape):
        count, delay, power = (
            arrivals.found[sample, station],
            arrivals.delay[sample, station],
            arrivals.power[sample, station],
        )
        edge, total, ports = arrivals.edge[sample, station], power.sum(), np.count_nonzero(gain[station])
        for peak in range(count):
            out, level = peaks[sample, station, peak], 1e-300
            for port in range(ports):
                values[port] = arrivals.values[sample, station, peak, port] / gain[station, port]
                level += values[port].real ** 2 + values[port].imag ** 2
            out[DELAY], out[POWER], out[SHARE] = (
                delay[peak] - delays[station],
                np.log(level / ports),
                np.log(power[peak] / total),
            )
            for axis in range(2):
                product, pairs = 0j, 0
                for port in range(ports):
                    later = following[station, axis, port]
                    if later >= 0:
                        product, pairs = product + values[later] * np.conj(values[port]), pairs + 1
                product *= ports / (level * max(pairs, 1))
                out[STEPS + 2 * axis], out[STEPS + 2 * axis + 1] = product.real, product.imag
            out[SHAPE] = 0.3 * np.log(arrivals.leftover[sample, station, peak] / power[peak] + 1e-4) + 1
            for side in range(2):
                other = peak + 2 * side - 1
                if 0 <= other < count:
                    nearness = np.exp(0.7 - abs(delay[other] - delay[peak]))
                    out[SHAPE + 1 + 2 * side] = nearness
                    out[SHAPE + 2 + 2 * side] = 2 * nearness * np.sqrt(power[other] / (power[other] + power[peak]))
            out[SHAPE + 5] = 0.5 * np.log1p(abs(delay[peak] - delay[0]))
            if peak == 0:
                out[SHAPE + 6], out[SHAPE + 7] = np.tanh(10 * (edge[1] - edge[0])), np.tanh(10 * (edge[2] - edge[0]))
                out[SHAPE + 8] = 3 * (delay[0] - edge[0])
