"""Scoring a file of positions against a file of truth."""

import numpy as np

from cellfix.errors import InputError
from cellfix.evaluation.scores import Scores, evaluate, evaluate_samples, fixes_by_device, track_times_s
from cellfix.formats.csi.local_positions import has_local_positions, read_local_positions
from cellfix.formats.gnss import read_fixes
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tracks import read_track
from cellfix.site.frame import Floats
from cellfix.storage import PathLike
from cellfix.tracking.fixes import FixLog
from cellfix.tracking.track import Track
from cellfix.workflows.overlap import require_overlap, require_unswapped


def evaluate_files(
    track: PathLike, truth: PathLike, gnss: PathLike | None = None, options: ReadOptions = DEFAULT_OPTIONS
) -> Scores:
    """Score a track by time; or, if both files have x_m and y_m, CSI fixes row by row."""
    if gnss is None and has_local_positions(track, options) and has_local_positions(truth, options):
        return evaluate_samples(*read_samples(track, truth, options))
    result = read_track(track, options)
    true_fixes = read_beside(result, track, truth, options)
    return evaluate(result, true_fixes, None if gnss is None else read_beside(result, track, gnss, options))


def read_samples(fixes: PathLike, truth: PathLike, options: ReadOptions) -> tuple[Floats, Floats, Floats]:
    """CSI fixes, their radii and their true positions."""
    (position_m, radius95_m), (true_m, _) = read_local_positions(fixes, options), read_local_positions(truth, options)
    if len(position_m) != len(true_m):
        raise InputError(
            f"{fixes} has {len(position_m):,} rows and {truth} has {len(true_m):,}; they are matched in order"
        )
    if np.isnan(true_m[:, :2]).any(axis=1).all():
        raise InputError(f"{truth}: it holds no position")
    return position_m, radius95_m, true_m


def read_beside(track: Track, track_path: PathLike, path: PathLike, options: ReadOptions) -> FixLog:
    """Read truth or GNSS, and make sure that it is of the track's devices, time and place."""
    log, table = read_fixes(path, options), track.table
    devices = fixes_by_device(track, log).values()
    time_s, lat, lon = (np.concatenate([getattr(each, name) for each in devices]) for name in ("time_s", "lat", "lon"))
    require_overlap(str(track_path), track_times_s(table), str(path), time_s, lead_s=0.001)
    require_unswapped(str(track_path), table["lat"].to_numpy(), table["lon"].to_numpy(), str(path), lat, lon)
    return log
