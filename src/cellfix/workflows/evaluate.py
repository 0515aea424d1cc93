"""Scoring a file of positions against a file of truth."""

import numpy as np

from cellfix.errors import InputError
from cellfix.evaluation.scores import (
    CLOCK_SLACK_S,
    DENSE_STEP_S,
    Scores,
    evaluate,
    evaluate_samples,
    fixes_by_device,
    track_times_s,
)
from cellfix.formats.csi.local_positions import (
    LocalPositions,
    has_local_positions,
    is_local_track,
    read_local_positions,
)
from cellfix.formats.gnss import read_fixes, read_local_fixes
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables.reader import Source, source_path
from cellfix.formats.tracks import read_track
from cellfix.site.frame import Floats
from cellfix.tracking.fixes import FixLog
from cellfix.tracking.track import Track
from cellfix.workflows.overlap import require_overlap, require_unswapped


def evaluate_files(
    track: Source, truth: Source, gnss: Source | None = None, options: ReadOptions = DEFAULT_OPTIONS
) -> Scores:
    """Score a track by time; or, if both files have x_m and y_m, CSI fixes in those."""
    local = is_local_track(track, options)
    if gnss is None and not local and has_local_positions(track, options) and has_local_positions(truth, options):
        return evaluate_samples(*read_samples(track, truth, options))
    result = read_track(track, options, local=local)
    true_fixes = read_beside(result, track, truth, options, local=local)
    beside = None if gnss is None else read_beside(result, track, gnss, options, local=local)
    return evaluate(result, true_fixes, beside)


def read_samples(fixes: Source, truth: Source, options: ReadOptions) -> tuple[Floats, Floats, Floats]:
    """CSI fixes, their radii and their true positions: by time if both files have times, and else by row."""
    found, true = read_local_positions(fixes, options), read_local_positions(truth, options)
    position_m, radius95_m, true_m = found.position_m, found.radius95_m, true.position_m
    if found.time_s is not None and true.time_s is not None:
        time_s = found.time_s + options.time_offset_s
        require_overlap(
            str(source_path(fixes)),
            time_s[~np.isnan(time_s)],
            str(source_path(truth)),
            true.time_s[~np.isnan(true.time_s)],
            lead_s=0.001,
        )
        if not np.array_equal(time_s, true.time_s) or (true.device != found.device).any():
            true_m = _true_at(time_s, found.device, true.time_s, true, truth)
    elif len(position_m) != len(true_m):
        raise InputError(
            f"{source_path(fixes)} has {len(position_m):,} rows and {source_path(truth)} has {len(true_m):,}; "
            "without times in both, they are matched in order"
        )
    if np.isnan(true_m[:, :2]).any(axis=1).all():
        raise InputError(f"{source_path(truth)}: it holds no position for any of the samples")
    return position_m, radius95_m, true_m


def _true_at(time_s: Floats, devices: np.ndarray, true_s: Floats, true: LocalPositions, path: Source) -> Floats:
    """Each sample's true position, between the rows around its time. NaN where the truth has a gap."""
    true_m, by_name = np.full((len(time_s), 3), np.nan), len({*true.device}) > 1 or len({*devices}) > 1
    for device in set(devices):
        rows = np.flatnonzero(((true.device == device) | (not by_name)) & ~np.isnan(true_s + true.position_m[:, 0]))
        rows, samples = rows[np.argsort(true_s[rows])], devices == device
        if ((np.diff(true_s[rows]) == 0) & np.diff(true.position_m[rows, :2], axis=0).any(axis=1)).any():
            raise InputError(
                f"{source_path(path)}: it has two positions at one time; name each row's device in both files"
            )
        if len(rows):
            edges_s = np.concatenate([[-np.inf], true_s[rows], [np.inf]])
            after = np.searchsorted(edges_s, time_s[samples] + CLOCK_SLACK_S).clip(1, len(rows) + 1)
            known = (np.diff(edges_s)[after - 1] <= DENSE_STEP_S) | (
                time_s[samples] - edges_s[after - 1] <= CLOCK_SLACK_S
            )
            between_m = [np.interp(time_s[samples], true_s[rows], axis_m) for axis_m in true.position_m[rows].T]
            true_m[samples] = np.where(known, between_m, np.nan).T
    return true_m


def read_beside(track: Track, track_path: Source, path: Source, options: ReadOptions, *, local: bool = False) -> FixLog:
    """Read truth or GNSS, and make sure that it is of the track's devices, time and place.

    With `local`, its x_m and y_m are read, into the degrees of SITE_FRAME.
    """
    log, table = read_local_fixes(path, options) if local else read_fixes(path, options), track.table
    devices = fixes_by_device(track, log).values()
    time_s, lat, lon = (np.concatenate([getattr(each, name) for each in devices]) for name in ("time_s", "lat", "lon"))
    require_overlap(str(source_path(track_path)), track_times_s(table), log.source, time_s, lead_s=0.001)
    if local:
        return log
    require_unswapped(
        str(source_path(track_path)), table["lat"].to_numpy(), table["lon"].to_numpy(), log.source, lat, lon
    )
    return log
