"""The arrivals of each link: their delays, powers and values at the ports. No port's phase or gain changes a delay."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.fft

from cellfix.compiled import borrowing, kernel
from cellfix.csi.channels import Csi
from cellfix.site.stations import LIGHT_SPEED, Site

PEAKS = 14
MIN_SUBCARRIERS = 12
_FINE = 4  # points of the delay profile in a tap
_FRACTIONS = 32  # of a point, in the table of the pulse
_TAPS, _EARLY_TAPS = 64, 16  # the part of the profile that is searched, and how much of it lies before the strongest
_TAPER = 0.3
_CLOSEST = 3  # points between two peaks
_WEAKEST = 1e-3  # of the strongest peak's power
_EDGE_TAPS = np.arange(-4, 5)
_EDGE_DELAYS = np.arange(-20, 9) / 16
_EDGE_MODELS = ((1e-3, 0.1), (1e-4, 0.3), (1e-2, 0.03))  # the noise, and the echoes in a tap, beside the first path


class Arrivals(NamedTuple):
    """Delays are in taps of 1 / bandwidth. Peaks are in order of delay, and those past `found` are zeros."""

    found: np.ndarray  # [sample, station]: how many peaks
    delay: np.ndarray  # [sample, station, peak]
    power: np.ndarray  # [sample, station, peak]: the mean over the ports
    leftover: np.ndarray  # [sample, station, peak]: the power near it that no peak explains
    values: np.ndarray  # [sample, station, peak, antenna]
    edge: np.ndarray  # [sample, station, model]: the first path's delay, by each model of what follows it

    def take(self, samples: np.ndarray | slice) -> Arrivals:
        return Arrivals(*(each[samples] for each in self))

    @staticmethod
    def join(parts: list[Arrivals]) -> Arrivals:
        return Arrivals(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def first(self) -> np.ndarray:
        """[sample, station]: the first path's delay, or NaN."""
        return np.where(self.found > 0, self.edge[..., 0], np.nan)


def tap_m(site: Site) -> float:
    return LIGHT_SPEED / (site.subcarriers * site.spacing_hz)


def find_arrivals(csi: Csi, ports: np.ndarray) -> Arrivals:
    """`ports` [station] is how many antennas of each station are not padding."""
    taper, pulses, centring, inverses, log_sizes = _tables(csi.shape[3])
    links = csi.shape[:2]
    used = np.arange(csi.shape[2]) < ports[:, None]
    profile = scipy.fft.ifft(csi[:, used] * taper, _FINE * csi.shape[3], norm="forward", overwrite_x=True)
    count, values = np.zeros(links, np.int64), np.zeros((*links, PEAKS, csi.shape[2]), np.complex64)
    delay, power, leftover = np.zeros((3, *links, PEAKS))
    anchor, gram = np.zeros(links), np.zeros((*links, len(_EDGE_TAPS) ** 2))
    _find_peaks(profile, ports, csi.shape[3], pulses, centring, count, delay, power, leftover, values, anchor, gram)
    # The likelihood of a Gaussian channel that starts at each delay, with its power left free.
    cost = len(_EDGE_TAPS) * np.log(gram @ inverses + 1e-300) + log_sizes
    cost = cost.reshape(*links, len(_EDGE_MODELS), -1)
    chance = np.exp(2 * (cost.min(axis=3, keepdims=True) - cost))
    edge = anchor[..., None] + chance @ _EDGE_DELAYS / chance.sum(axis=3)
    return Arrivals(count, delay, power, leftover, values, edge)


@cache
def _tables(subcarriers: int) -> tuple[np.ndarray, ...]:
    frequency = (np.arange(subcarriers) - (subcarriers - 1) / 2) / subcarriers
    taper = 1 + _TAPER * np.cos(2 * np.pi * frequency)
    taper /= taper.sum()

    def pulse(taps: np.ndarray, weights: np.ndarray = taper) -> np.ndarray:
        distinct, place = np.unique(np.abs(taps), return_inverse=True)
        return (np.cos(2 * np.pi * distinct[:, None] * frequency) @ weights)[place].reshape(taps.shape)

    span = _FINE * min(_TAPS, subcarriers)
    pulses = pulse((np.arange(-span, span) - np.linspace(-0.5, 0.5, _FRACTIONS + 1)[:, None]) / _FINE)
    later = np.arange(1, 16 * min(12, subcarriers // 3)) / 16
    shapes = pulse(_EDGE_TAPS - _EDGE_DELAYS[:, None, None] - np.append(0, later)[:, None])
    noise = pulse(_EDGE_TAPS[:, None] - _EDGE_TAPS, taper**2 / np.sum(taper**2))
    covariances = [
        (shapes.mT * np.append(1, (echoes + 4 * np.exp(-later / 0.2)) / 16)) @ shapes + quiet * noise
        for quiet, echoes in _EDGE_MODELS
    ]
    stacked = np.concatenate(covariances)
    inverses, log_sizes = np.linalg.inv(stacked).reshape(len(stacked), -1).T, np.linalg.slogdet(stacked)[1]
    # Counted from the middle of the band, a path's pulse is real, so real and imaginary parts are just more rows.
    centring = np.exp(2j * np.pi * frequency[0] * np.arange(span) / _FINE).astype(np.complex64)
    return taper.astype(np.float32), pulses.astype(np.float32), centring, inverses, log_sizes


@kernel
def _find_peaks(
    profile: np.ndarray,
    ports: np.ndarray,
    subcarriers: int,
    pulses: np.ndarray,
    centring: np.ndarray,
    count: np.ndarray,
    delay: np.ndarray,
    power: np.ndarray,
    leftover: np.ndarray,
    values: np.ndarray,
    anchor: np.ndarray,
    gram: np.ndarray,
) -> None:
    points, span, most = profile.shape[2], pulses.shape[1] // 2, 2 * values.shape[3]
    whole, rest = np.empty((most, span), np.float32), np.empty((most, span), np.float32)
    level, free = np.empty(span, np.float32), np.empty(span, np.float32)
    coarse, sizes = np.empty(subcarriers, np.float64), np.empty((PEAKS, most), np.float32)
    place, strength = np.empty(PEAKS, np.float64), np.empty(PEAKS, np.float64)
    for sample in range(len(profile)):
        reference, row = -1, 0
        for station in range(len(ports)):
            link, rows = profile[sample, row : row + ports[station]], 2 * ports[station]
            row += ports[station]
            top, noise = _strongest_tap(link, coarse)
            noise *= 1.5 + 6 / len(link) ** 0.5 + 22 / len(link)  # noise alone seldom passes this
            if not coarse[top] > noise:
                continue
            scale, floor = np.sqrt(coarse[top]), max(noise / coarse[top], _WEAKEST)
            # Delay wraps round, so each link is put within half a turn of the first one.
            reference = top if reference < 0 else reference
            top -= subcarriers * round((top - reference) / subcarriers)
            start = _FINE * (top - min(_EARLY_TAPS, subcarriers // 2))
            for port in range(len(link)):
                index = start % points
                for point in range(span):
                    value = link[port, index] * centring[point] * np.float32(1 / scale)
                    whole[2 * port, point] = rest[2 * port, point] = value.real
                    whole[2 * port + 1, point] = rest[2 * port + 1, point] = value.imag
                    index = index + 1 if index + 1 < points else 0
            found, kept = _clean(rest, rows, pulses, floor, level, free, place, sizes), 0
            for peak in range(found):
                strength[peak] = 0
                for each in range(rows):
                    strength[peak] += sizes[peak, each] ** 2
            for _ in range(found):
                peak = 0
                for other in range(found):
                    peak = other if place[other] < place[peak] else peak
                if kept or not _is_precursor(peak, place, strength[:found]):
                    point = round(place[peak])
                    delay[sample, station, kept] = (start + place[peak]) / _FINE
                    power[sample, station, kept] = strength[peak] * scale**2 / len(link)
                    for near in range(max(point - _FINE, 0), min(point + _FINE + 1, span)):
                        leftover[sample, station, kept] += level[near] * scale**2 / len(link) / (2 * _FINE + 1)
                    for port in range(len(link)):
                        values[sample, station, kept, port] = (
                            complex(sizes[peak, 2 * port], sizes[peak, 2 * port + 1]) * scale
                        )
                    if kept == 0:
                        anchor[sample, station] = (start + point) / _FINE
                        _gram(whole, rows, point, gram[sample, station])
                    kept += 1
                place[peak], strength[peak] = 1e9, 0
            count[sample, station] = kept


@borrowing
def _strongest_tap(link: np.ndarray, power: np.ndarray) -> tuple[int, float]:
    """Fill in each tap's power. Returns the strongest, and the mean of those that hold only noise."""
    top = 0
    for tap in range(len(power)):
        power[tap] = 0
        for port in range(len(link)):
            value = link[port, _FINE * tap]
            power[tap] += np.float64(value.real) ** 2 + np.float64(value.imag) ** 2
        top = tap if power[tap] > power[top] else top
    noise = power[top] / 8
    for _ in range(6):
        total = quiet = 0.0
        for tap in range(len(power)):
            total += power[tap] * (power[tap] < 4 * noise)
            quiet += power[tap] < 4 * noise
        noise = total / quiet if quiet else power[top]
    return top, noise


@borrowing
def _clean(
    rest: np.ndarray,
    rows: int,
    pulses: np.ndarray,
    floor: float,
    level: np.ndarray,
    free: np.ndarray,
    place: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Take out the strongest pulse until none is left, then fit each again with the others out (RELAX)."""
    span, found = len(level), 0
    for point in range(span):
        free[point] = 1 < point < span - 2
    while True:
        _levels(rest, rows, level)
        best, highest = 0, floor
        for point in range(span):
            if level[point] * free[point] > highest:
                best, highest = point, level[point]
        if best == 0 or found == PEAKS:
            break
        place[found] = _fit(rest, rows, best, sizes[found])
        _add(rest, rows, pulses, place[found], sizes[found], -1)
        for point in range(max(best - _CLOSEST + 1, 0), min(best + _CLOSEST, span)):
            free[point] = 0
        found += 1
    for _ in range(2):
        for peak in range(found):
            _add(rest, rows, pulses, place[peak], sizes[peak], 1)
            place[peak] = _fit(rest, rows, min(max(round(place[peak]), 2), span - 3), sizes[peak])
            _add(rest, rows, pulses, place[peak], sizes[peak], -1)
    _levels(rest, rows, level)
    return found


@borrowing
def _levels(rest: np.ndarray, rows: int, level: np.ndarray) -> None:
    for point in range(len(level)):
        level[point] = 0
    for row in range(rows):
        for point in range(len(level)):
            level[point] += rest[row, point] * rest[row, point]


@borrowing
def _fit(rest: np.ndarray, rows: int, point: int, size: np.ndarray) -> float:
    """The top of the pulse near a point, by a parabola, and its values there."""
    before = at = after = 0.0
    for row in range(rows):
        before += rest[row, point - 1] ** 2
        at += rest[row, point] ** 2
        after += rest[row, point + 1] ** 2
    before, at, after = np.sqrt(before), np.sqrt(at), np.sqrt(after)
    shift = min(max(0.5 * (after - before) / max(2 * at - before - after, 1e-12), -1.0), 1.0)
    for row in range(rows):
        left, middle, right = rest[row, point - 1], rest[row, point], rest[row, point + 1]
        size[row] = middle + 0.5 * shift * (right - left + shift * (right + left - 2 * middle))
    return point + shift


@borrowing
def _add(rest: np.ndarray, rows: int, pulses: np.ndarray, place: float, size: np.ndarray, sign: int) -> None:
    span, point = rest.shape[1], round(place)
    pulse = pulses[round((place - point + 0.5) * _FRACTIONS), span - point :]
    for row in range(rows):
        weight, own = np.float32(sign) * size[row], rest[row]
        for each in range(span):
            own[each] += weight * pulse[each]


@borrowing
def _is_precursor(peak: int, place: np.ndarray, strength: np.ndarray) -> bool:
    """Paths too close to be parted leave a ripple ahead of their pulse, which is no arrival."""
    for other in range(len(strength)):
        if strength[peak] < strength[other] * 0.1 / max((place[other] - place[peak]) / _FINE, 1) ** 2:
            return True
    return False


@borrowing
def _gram(whole: np.ndarray, rows: int, point: int, gram: np.ndarray) -> None:
    """The products of the taps round a point, summed over the ports."""
    span, size = whole.shape[1], len(_EDGE_TAPS)
    for one in range(size):
        for other in range(size):
            here, there = (point + _FINE * _EDGE_TAPS[one]) % span, (point + _FINE * _EDGE_TAPS[other]) % span
            for row in range(rows):
                gram[one * size + other] += whole[row, here] * whole[row, there]
