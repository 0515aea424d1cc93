"""Propagation paths, and the CSI that they make (CMANet's equations 1 to 5)."""

import mmap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
from numpy.typing import NDArray

from cellfix.errors import InputError
from cellfix.site.frame import Floats
from cellfix.site.stations import LIGHT_SPEED, Site

Csi = NDArray[np.complex64]  # [sample, station, antenna, subcarrier]; an all-zero link is a missing station
Indices = NDArray[np.int64]

AXES = ("sample", "station", "antenna", "subcarrier")
_BLOCK = 32  # subcarriers whose phasors come from one table


@dataclass(frozen=True, eq=False)
class Paths:
    """The paths of every link, end to end with no padding: sample by sample, then station by station."""

    count: NDArray[np.uint32]  # [sample, station]
    gain: NDArray[np.complex64]  # [path], with the carrier's phase, at the array's centre
    delay_s: NDArray[np.float32]  # [path]
    direction: NDArray[np.float32]  # [path, 3]: the unit vector from the station along the path, in scene axes

    def __len__(self) -> int:
        return len(self.count)

    @cached_property
    def first(self) -> Indices:
        """[sample + 1]: where each sample's paths begin."""
        return np.concatenate([[0], np.cumsum(self.count.sum(axis=1, dtype=np.int64))])

    def select(self, keep: NDArray[np.bool_]) -> "Paths":
        """The samples where `keep` is true."""
        kept = np.flatnonzero(np.repeat(keep, np.diff(self.first)))
        return Paths(self.count[keep], self.gain[kept], self.delay_s[kept], self.direction.take(kept, axis=0))

    @staticmethod
    def join(parts: Sequence["Paths"]) -> "Paths":
        return Paths(*(np.concatenate([getattr(part, name) for part in parts]) for name in Paths.__annotations__))


def synthesise(site: Site, paths: Paths, samples: Indices | None = None) -> Csi:
    """H[m, k] = Σ gain · exp(j2π · offset_m · direction) · exp(−j2π · delay · (k − N//2) · Δf), over a link's paths."""
    chosen = np.arange(len(paths)) if samples is None else samples
    csi = np.empty((len(chosen), *site.csi_shape), np.complex64)
    _sum_paths(
        paths.first[:-1][chosen],
        paths.count[chosen],
        paths.gain,
        paths.delay_s,
        paths.direction,
        site.antenna_offsets_wavelengths,
        site.spacing_hz,
        csi.view(np.float32),
    )
    return csi


@numba.njit(cache=True, nogil=True, fastmath=True)
def _sum_paths(
    first: np.ndarray,
    count: np.ndarray,
    gain: np.ndarray,
    delay_s: np.ndarray,
    direction: np.ndarray,
    offsets: np.ndarray,
    spacing_hz: float,
    out: np.ndarray,
) -> None:
    # Real and imaginary parts stay interleaved, so the inner loop is two multiply-adds over plain floats.
    subcarriers = out.shape[3] // 2
    table = np.empty(_BLOCK, np.complex64)
    phasor = np.empty((subcarriers + _BLOCK - 1) // _BLOCK * _BLOCK, np.complex64)
    quadrature = np.empty_like(phasor)
    along, across = phasor.view(np.float32), quadrature.view(np.float32)
    for sample in range(len(first)):
        path = first[sample]
        for station in range(count.shape[1]):
            out[sample, station] = 0
            for _ in range(count[sample, station]):
                turn = -2 * np.pi * delay_s[path] * spacing_hz
                step, stride = np.exp(1j * turn), 1 + 0j
                for k in range(_BLOCK):
                    table[k] = stride
                    stride *= step
                start = gain[path] * np.exp(-1j * turn * (subcarriers // 2))
                for block in range(0, subcarriers, _BLOCK):
                    factor, part = np.complex64(start), phasor[block : block + _BLOCK]
                    for k in range(_BLOCK):
                        part[k] = factor * table[k]
                    start *= stride
                for k in range(subcarriers):
                    across[2 * k], across[2 * k + 1] = -along[2 * k + 1], along[2 * k]
                for antenna in range(out.shape[2]):
                    lead = 0.0
                    for axis in range(3):
                        lead += offsets[station, antenna, axis] * direction[path, axis]
                    angle = np.float32(2 * np.pi * lead)
                    cosine, sine, row = np.cos(angle), np.sin(angle), out[sample, station, antenna]
                    for k in range(2 * subcarriers):
                        row[k] += cosine * along[k] + sine * across[k]
                path += 1


def stations_in_sight(site: Site, paths: Paths, position_m: Floats) -> Indices:
    """[sample]: how many links have a path as short as the straight line."""
    return _count_direct(paths.count, paths.delay_s, position_m, site.station_positions_m)


@numba.njit(cache=True)
def _count_direct(count: np.ndarray, delay_s: np.ndarray, position_m: np.ndarray, station_m: np.ndarray) -> np.ndarray:
    direct, path = np.zeros(len(count), np.int64), 0
    for sample, station in np.ndindex(count.shape):
        squared_m2, shortest_m = 0.0, np.inf
        for axis in range(3):
            squared_m2 += (position_m[sample, axis] - station_m[station, axis]) ** 2
        for _ in range(count[sample, station]):
            shortest_m = min(shortest_m, delay_s[path] * LIGHT_SPEED)
            path += 1
        direct[sample] += shortest_m < np.sqrt(squared_m2) + 0.01
    return direct


def as_pairs(csi: Csi) -> NDArray[np.float32]:
    """The networks' input, [sample, station, antenna, subcarrier, (real, imaginary)], without a copy."""
    return np.ascontiguousarray(csi, np.complex64).view(np.float32).reshape(*csi.shape, 2)


def heard(csi: Csi) -> NDArray[np.bool_]:
    """[sample]: whether any station heard it."""
    found = np.asarray(csi[..., 0].any(axis=(1, 2)))  # one subcarrier settles nearly all of them
    return found if found.all() else np.asarray(as_pairs(csi).any(axis=(1, 2, 3, 4)))


def batch_size(site: Site) -> int:
    """The samples in about 8 MB of CSI."""
    return max(1, 2**20 // int(np.prod(site.csi_shape)))


def batches(site: Site, count: int) -> list[Indices]:
    """Consecutive sample numbers, in groups of `batch_size`."""
    size = batch_size(site)
    return [np.arange(start, min(start + size, count)) for start in range(0, count, size)]


def check_shape(shape: tuple[int, ...], site: Site, source: object, owner: str) -> None:
    """Refuse CSI whose shape is not that of `site`, which `owner` names."""
    if len(shape) != len(AXES):
        raise InputError(f"{source}: its shape is {shape}, and CSI has the four axes {', '.join(AXES)}")
    sizes = zip(AXES[1:], shape[1:], site.csi_shape, strict=True)
    if wrong := [f"{given} {axis}s where {owner} has {own}" for axis, given, own in sizes if given != own]:
        raise InputError(f"{source}: it has {', and '.join(wrong)}; check the order of its axes")


def check_finite(csi: Csi, source: object, first_sample: int = 0) -> None:
    if not np.isfinite(as_pairs(csi)).all():
        place = np.argwhere(~np.isfinite(csi))[0] + [first_sample, 0, 0, 0]
        where = ", ".join(f"{axis} {index}" for axis, index in zip(AXES, place, strict=True))
        raise InputError(f"{source}: NaN or infinity at {where} (from 0); a missing station must be all zeros")


def release_pages(array: object) -> None:
    """Hand back what has been read of a mapped file, so that reading all of it takes no more memory than a batch."""
    while isinstance(array, np.ndarray) and not array.flags.writeable:
        array = array.base
    if isinstance(array, mmap.mmap) and hasattr(array, "madvise"):
        array.madvise(mmap.MADV_DONTNEED)
