"""From measured CSI to a data set."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cellfix.csi.channels import batches, check_shape
from cellfix.csi.dataset import Samples, write_csi
from cellfix.csi.poses import Poses, clock_offset_s
from cellfix.csi.prints import Prints, take_prints
from cellfix.csi.survey import thinned
from cellfix.errors import InputError
from cellfix.formats.csi.arrays import CsiArray
from cellfix.formats.csi.poses import read_poses
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables.reader import Source, source_path
from cellfix.site.stations import Site
from cellfix.storage import PathLike, check_output

_COMPARED = 500  # samples of a device, from which its clock's offset is found


class Posed(NamedTuple):
    samples: Samples
    offsets_s: dict[str, float]  # how far each device's poses are stamped ahead of its samples


def import_csi(
    array: PathLike, axes: str, samples: Samples, site: Site, output: PathLike, *, variable: str | None = None
) -> int:
    """Store the array with its samples' positions, times and devices. Returns the number of samples."""
    check_output(output, array)
    source = _checked(array, axes, variable, samples, site)
    write_csi(output, site, samples, len(source), map(source.csi, batches(site, len(source))))
    return len(source)


def join_poses(
    array: PathLike,
    axes: str,
    samples: Samples,
    site: Site,
    poses: Source,
    *,
    variable: str | None = None,
    offset_s: float | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> Posed:
    """The samples with positions from a log on another clock, or NaN. `offset_s` is found if it is not given."""
    source, path = _checked(array, axes, variable, samples, site), source_path(poses)
    if samples.time_s is None or samples.position_m is not None:
        raise InputError(f"{path}: poses are joined by time, so the table of samples needs a time and no positions")
    logs, devices = read_poses(poses, options, site.origin), samples.device
    groups = (
        {"": np.arange(len(source))}
        if devices is None
        else {name: np.flatnonzero(devices == name) for name in sorted({*devices})}
    )
    if len(groups) == 1 == len(logs):
        logs = dict(zip(groups, logs.values(), strict=True))
    if logs.keys().isdisjoint(groups):
        raise InputError(
            f"{path}: its devices, {list(logs)[:3]}, are not the samples', {list(groups)[:3]}; name them alike"
        )
    position_m, offsets_s = np.full((len(source), 3), np.nan), {}
    for name in sorted(logs.keys() & groups):
        rows, time_s = groups[name], samples.time_s[groups[name]]
        own_s = _offset_s(source, site, rows, samples.time_s, logs[name]) if offset_s is None else offset_s
        if own_s is None:
            raise InputError(
                f"{path}: the CSI{f' of {name!r}' if name else ''} does not show how far the poses' clock is off. "
                "Check that they are of one run and in the site's axes, or give --pose-offset: 0 for a shared clock"
            )
        position_m[rows], offsets_s[name] = logs[name].at(time_s + own_s), own_s
    if np.isnan(position_m).all():
        raise InputError(f"{path}: it has no pose at the time of any sample; check --pose-offset")
    return Posed(replace(samples, position_m=position_m), offsets_s)


def _checked(array: PathLike, axes: str, variable: str | None, samples: Samples, site: Site) -> CsiArray:
    source = CsiArray(array, axes, variable)
    check_shape(source.shape, site, array, "the site file")
    samples.check_count(len(source), array)
    return source


def _offset_s(source: CsiArray, site: Site, rows: np.ndarray, time_s: np.ndarray, poses: Poses) -> float | None:
    chosen = thinned(rows, _COMPARED)
    prints = Prints.join([take_prints(source.csi(row[None])) for row in chosen])
    return clock_offset_s(site, prints, time_s[chosen], poses)
