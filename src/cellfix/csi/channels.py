"""Propagation paths, and the CSI that they make (CMANet's equations 1 to 5)."""

import mmap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np
from numpy.typing import NDArray

from cellfix.errors import InputError
from cellfix.site.antennas import element_fields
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
    gain: NDArray[np.complex64]  # [path]: of the vertical field at the array's centre, with the carrier's phase
    delay_s: NDArray[np.float32]  # [path]
    direction: NDArray[np.float32]  # [path, 3]: the unit vector from the station along the path, in scene axes
    cross_gain: NDArray[np.complex64] | None = None  # [path]: of the horizontal field, unless the site is vertical

    def __len__(self) -> int:
        return len(self.count)

    @cached_property
    def first(self) -> Indices:
        """[sample + 1]: where each sample's paths begin."""
        return np.concatenate([[0], np.cumsum(self.count.sum(axis=1, dtype=np.int64))])

    def columns(self) -> dict[str, np.ndarray]:
        return {name: values for name in Paths.__annotations__ if (values := getattr(self, name)) is not None}

    def select(self, keep: NDArray[np.bool_]) -> Paths:
        """The samples where `keep` is true."""
        return self.take(np.flatnonzero(keep))

    def take(self, samples: Indices) -> Paths:
        sizes = self.first[samples + 1] - self.first[samples]
        kept = np.repeat(self.first[samples] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        return Paths(
            *(each.take(samples if name == "count" else kept, axis=0) for name, each in self.columns().items())
        )

    @property
    def link(self) -> Indices:
        """[path]: sample × stations + station."""
        return np.repeat(np.arange(self.count.size), self.count.ravel())

    @staticmethod
    def join(parts: Sequence[Paths]) -> Paths:
        return Paths(*(np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].columns()))


def element_gains(site: Site, paths: Paths) -> NDArray[np.complex64]:
    """[path, polarisation]: each path's gain through its station's element."""
    if site.is_vertical and all(array.pattern == "iso" for array in site.arrays):
        return paths.gain[:, None]
    field = np.column_stack([paths.gain, 0 * paths.gain if paths.cross_gain is None else paths.cross_gain])
    gains, station_of = np.zeros_like(field), paths.link % len(site.stations)
    for number, (station, array) in enumerate(zip(site.stations, site.arrays, strict=True)):
        rows = np.flatnonzero(station_of == number)
        element = element_fields(array.pattern, array.polarization, station.axes, paths.direction[rows].astype(float))
        gains[rows, : array.shape[0]] = np.einsum("pac,pc->pa", element, field[rows])
    return gains


def direct_paths(site: Site, position_m: Floats) -> Paths:
    """The straight line of every link, in free space."""
    offset_m = (position_m[:, None] - site.station_positions_m).reshape(-1, 3)
    length_m = np.linalg.norm(offset_m, axis=1).clip(site.wavelength_m)
    gain = site.wavelength_m / (4 * np.pi * length_m) * np.exp(-2j * np.pi * length_m / site.wavelength_m)
    count = np.ones((len(position_m), len(site.stations)), np.uint32)
    delay_s, direction = length_m / LIGHT_SPEED, offset_m / length_m[:, None]
    return Paths(count, gain.astype(np.complex64), delay_s.astype(np.float32), direction.astype(np.float32))


def direct_response(site: Site, position_m: Floats) -> NDArray[np.complex128]:
    """[sample, station, antenna]: the straight line's gain at each port. It is NaN for a station with no position."""
    with np.errstate(invalid="ignore"):
        paths, slots = direct_paths(site, position_m), site.antenna_polarisations
        gains = element_gains(site, paths).reshape(len(position_m), len(slots), -1)
        direction = paths.direction.reshape(len(position_m), -1, 3)
        lead = np.einsum("nsk,sak->nsa", direction, site.antenna_offsets_wavelengths)
        return np.take_along_axis(gains, slots.clip(0)[None], axis=2) * np.exp(2j * np.pi * lead) * (slots >= 0)


def synthesise(site: Site, paths: Paths, samples: Indices | None = None) -> Csi:
    """H[m, k] = Σ gain_m · exp(j2π · offset_m · direction) · exp(−j2π · delay · (k − N//2) · Δf), for each link."""
    paths = paths if samples is None else paths.take(samples)
    csi = np.empty((len(paths), *site.csi_shape), np.complex64)
    _sum_paths(
        paths.count,
        np.ascontiguousarray(element_gains(site, paths)),
        paths.delay_s,
        paths.direction,
        site.antenna_offsets_wavelengths,
        site.antenna_polarisations,
        site.spacing_hz,
        csi.view(np.float32),
    )
    return csi


@numba.njit(cache=True, nogil=True, fastmath=True)
def _sum_paths(
    count: np.ndarray,
    gain: np.ndarray,
    delay_s: np.ndarray,
    direction: np.ndarray,
    offsets: np.ndarray,
    polarisations: np.ndarray,
    spacing_hz: float,
    out: np.ndarray,
) -> None:
    # Real and imaginary parts stay interleaved, so the inner loop is two multiply-adds over plain floats.
    subcarriers = out.shape[3] // 2
    table = np.empty(_BLOCK, np.complex64)
    phasor = np.empty((subcarriers + _BLOCK - 1) // _BLOCK * _BLOCK, np.complex64)
    quadrature = np.empty_like(phasor)
    along, across = phasor.view(np.float32), quadrature.view(np.float32)
    path = 0
    for sample in range(len(count)):
        for station in range(count.shape[1]):
            out[sample, station] = 0
            for _ in range(count[sample, station]):
                turn = -2 * np.pi * delay_s[path] * spacing_hz
                step, stride = np.exp(1j * turn), 1 + 0j
                for k in range(_BLOCK):
                    table[k] = stride
                    stride *= step
                start = np.exp(-1j * turn * (subcarriers // 2))
                for block in range(0, subcarriers, _BLOCK):
                    factor, part = np.complex64(start), phasor[block : block + _BLOCK]
                    for k in range(_BLOCK):
                        part[k] = factor * table[k]
                    start *= stride
                for k in range(subcarriers):
                    across[2 * k], across[2 * k + 1] = -along[2 * k + 1], along[2 * k]
                for antenna in range(out.shape[2]):
                    if polarisations[station, antenna] < 0:
                        break
                    lead = 0.0
                    for axis in range(3):
                        lead += offsets[station, antenna, axis] * direction[path, axis]
                    angle = np.float32(2 * np.pi * lead)
                    turned = gain[path, polarisations[station, antenna]] * np.complex64(
                        complex(np.cos(angle), np.sin(angle))
                    )
                    cosine, sine, row = turned.real, turned.imag, out[sample, station, antenna]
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


def batches(site: Site, count: int, size: int = 0) -> list[Indices]:
    """Consecutive sample numbers, in groups of `size`, or of `batch_size`."""
    size = size or batch_size(site)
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
