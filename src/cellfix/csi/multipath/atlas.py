"""What each station should hear from each cell of the site: the straight line, and the echoes of a traced drawing."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cellfix.compiled import kernel
from cellfix.csi.channels import Paths, direct_paths, element_gains
from cellfix.csi.multipath.arrivals import tap_m
from cellfix.site.frame import Floats
from cellfix.site.stations import LIGHT_SPEED, Site

Trace = Callable[[Floats], tuple[Paths, Floats]]  # positions to their paths, and the image that each comes from

ECHOES = 10
MAX_LINKS = 100_000  # cells × stations
# An echo's columns. LENGTH is from the cell's centre; LAG and SPREAD are those of the paths that blur into it.
IMAGE, LENGTH, LAG, SPREAD, POWER, STEPS, LOSS, EXTENT, COLUMNS = 0, 3, 4, 5, 6, 7, 11, 12, 13
_CELLS_PER_TAP = 3
_BLUR_TAPS = 0.6
_WEAKEST = 3e-3  # of the link's power
_CHUNK = 2000


class Atlas(NamedTuple):
    """Lengths are in taps. A link's echo 0 is the straight line, whose LOSS is very low where it is blocked."""

    box: np.ndarray  # [2, 3]
    shape: np.ndarray  # [3], in cells
    held: np.ndarray  # [station, cell]; 0 for a station with no position
    echoes: np.ndarray  # [station, cell, echo, column]

    @property
    def centres(self) -> Floats:
        return cell_centres(self.box, self.shape)


def cell_centres(box: Floats, shape: np.ndarray) -> Floats:
    return box[0] + (np.indices(tuple(shape)).reshape(3, -1).T + 0.5) * (box[1] - box[0]) / shape


def image_keys(station: np.ndarray, images: np.ndarray) -> np.ndarray:
    """A number for each image [..., x, y], which those of one station share if they differ only in height."""
    x, y = (np.round(images[..., axis].astype(float) * 50).astype(np.int64) for axis in range(2))
    return (station * 2**22 + x) * 2**22 + y


def echo_shift(before: Atlas, after: Atlas) -> float:
    """The change in length, in taps, that a quarter of the echoes that moved have passed."""
    old, new = (np.linalg.norm(each.echoes[..., :3] - each.centres[:, None], axis=3) for each in (before, after))
    change = np.abs(new - old)
    return float(np.percentile(change[change > 0], 75)) if change.any() else 0.0


def build_atlas(site: Site, box_m: Floats, trace: Trace | None = None) -> Atlas:
    tap, stations = tap_m(site), len(site.stations)
    cell_m = tap / _CELLS_PER_TAP
    while (
        np.prod(shape := ((box_m[1] - box_m[0]) // cell_m).clip(1).astype(np.int64), dtype=float) * stations > MAX_LINKS
    ):
        cell_m *= 1.1
    centres_m = cell_centres(box_m, shape)
    parts = [_echoes(site, centres_m[start : start + _CHUNK], trace) for start in range(0, len(centres_m), _CHUNK)]
    count, echoes = (np.concatenate(each).swapaxes(0, 1).copy() for each in zip(*parts, strict=True))
    count[np.isnan(site.station_positions_m[:, 0])] = 0
    for own, held in zip(echoes, np.arange(echoes.shape[2]) < count[..., None], strict=True):
        # A wall's image is heard from far more cells than a rack's, and a wall is less likely to have been moved.
        _, image, cells = np.unique(image_keys(np.array(0), own[held]), return_inverse=True, return_counts=True)
        own[held, EXTENT] = np.log(cells[image] / len(own))
    return Atlas(box_m / tap, shape, count, np.nan_to_num(echoes))


def _echoes(site: Site, centres_m: Floats, trace: Trace | None) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(invalid="ignore"):
        straight, stations_m = direct_paths(site, centres_m), np.tile(site.station_positions_m, (len(centres_m), 1))
        paths, images_m = trace(centres_m) if trace else (straight, stations_m)
        lines, rows = _as_rows(site, straight, stations_m), _as_rows(site, paths, images_m)
    count, echoes = (
        np.zeros(len(lines), np.int64),
        np.zeros((len(lines), 1 + ECHOES * bool(trace), COLUMNS), np.float32),
    )
    _blur(np.nan_to_num(lines), np.nan_to_num(rows), paths.count.ravel().astype(np.int64), count, echoes)
    return count.reshape(len(centres_m), -1), echoes.reshape(len(centres_m), -1, *echoes.shape[1:])


def _as_rows(site: Site, paths: Paths, images_m: Floats) -> Floats:
    rows, station = np.zeros((len(images_m), COLUMNS)), paths.link % len(site.stations)
    length_m, slants = paths.delay_s.astype(float) * LIGHT_SPEED, np.array([array.shape[0] for array in site.arrays])
    rows[:, :3], rows[:, LENGTH] = images_m / tap_m(site), length_m / tap_m(site)
    rows[:, POWER] = (np.abs(element_gains(site, paths)).astype(float) ** 2).sum(axis=1) / slants[station]
    steps = 2 * np.pi * np.einsum("pak,pk->pa", site.step_axes_wavelengths[station], paths.direction)
    rows[:, STEPS:LOSS] = np.exp(1j * steps).view(float)
    field = np.abs(paths.gain) ** 2 + (0 if paths.cross_gain is None else np.abs(paths.cross_gain) ** 2)
    rows[:, LOSS] = np.log(field * (4 * np.pi * length_m / site.wavelength_m) ** 2 + 1e-4)
    return rows


@kernel
def _blur(lines: np.ndarray, rows: np.ndarray, sizes: np.ndarray, count: np.ndarray, echoes: np.ndarray) -> None:
    """Group each link's paths as a receiver hears them: round the straight line, then round the strongest left."""
    end = 0
    for link in range(len(lines)):
        own = rows[end : end + sizes[link]]
        end += sizes[link]
        left, total = own[:, POWER].copy(), own[:, POWER].sum()
        for echo in range(echoes.shape[1]):
            if echo and not (len(own) and left.max() > _WEAKEST * total):
                break
            seed, out = lines[link], echoes[link, echo]
            if echo:
                seed = own[left.argmax()]
            sums, loss = np.zeros(7), np.log(1e-4)
            for path in range(len(own)):
                lag = own[path, LENGTH] - seed[LENGTH]
                if abs(lag) < _BLUR_TAPS:
                    sums[0] += left[path]
                    sums[1] += left[path] * lag
                    sums[2] += left[path] * lag * lag
                    for part in range(4):
                        sums[3 + part] += left[path] * own[path, STEPS + part]
                    left[path] = 0
                    if abs(lag) < 1e-3:
                        loss = own[path, LOSS]
            for column in range(COLUMNS):
                out[column] = seed[column]
            out[LOSS] = loss
            if sums[0] > 0:
                out[LAG] = sums[1] / sums[0]
                out[SPREAD] = np.sqrt(max(sums[2] / sums[0] - (sums[1] / sums[0]) ** 2, 0))
                for part in range(4 if echo else 0):
                    out[STEPS + part] = sums[3 + part] / sums[0]
            out[POWER] = np.log((sums[0] if echo else seed[POWER]) + 1e-30)
            count[link] = echo + 1
