"""How far a track is from the truth."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from cellfix.errors import InputError
from cellfix.formats.csi.local_tracks import LocalFixLog, in_site_degrees
from cellfix.site.frame import Floats, bearing_and_distance, wrap_deg
from cellfix.tracking.fixes import UNNAMED, Fixes, FixLog
from cellfix.tracking.track import Track

PERCENTILES = (50, 67, 80, 90, 95)
HOLD_S = 1.01  # a position stands for this long, until the next one
CLOCK_SLACK_S = 1e-3  # times in files are rounded
DENSE_STEP_S = 2.0  # truth further apart than this is landmarks
MAX_LEG_S = 300.0  # a longer pause in the truth is a break in it, not a straight walk
_CHI2_95 = -2 * np.log(0.05)


@dataclass(frozen=True)
class Scores:
    """The error over the moments of truth. A moment with no position counts as an infinite error."""

    moments: int
    availability: float  # the share of moments with a position
    median_m: float
    p67_m: float
    p80_m: float
    p90_m: float
    p95_m: float
    worst_m: float  # among the moments with a position
    coverage: float  # the share of moments with the truth inside radius95_m; NaN if there are no radii
    median_radius95_m: float
    located: Scores | None = None  # over the moments with a position alone, if some have none
    horizontal: Scores | None = None  # for CSI fixes with heights, whose own errors are then in three dimensions
    gnss: Scores | None = None  # the same figures for a GNSS log, for comparison


def summarise(error_m: ArrayLike, radius95_m: ArrayLike) -> Scores:
    """The figures of a set of errors, where NaN is a moment with no position."""
    error, radius = np.asarray(error_m, float), np.asarray(radius95_m, float)
    found, stated = ~np.isnan(error), ~np.isnan(radius)
    # NumPy interpolates infinities into NaN, so a huge number stands in for them.
    levels = np.percentile(np.where(found, error, 1e300), PERCENTILES)
    median_m, p67_m, p80_m, p90_m, p95_m = np.where(levels > 1e100, np.inf, levels).tolist()
    return Scores(
        moments=len(error),
        availability=float(found.mean()),
        median_m=median_m,
        p67_m=p67_m,
        p80_m=p80_m,
        p90_m=p90_m,
        p95_m=p95_m,
        worst_m=float(error[found].max()) if found.any() else np.inf,
        coverage=float((error <= radius).mean()) if stated.any() else np.nan,
        median_radius95_m=float(np.median(radius[stated])) if stated.any() else np.nan,
        located=summarise(error[found], radius[found]) if found.any() and not found.all() else None,
    )


def evaluate_samples(position_m: Floats, radius95_m: Floats, true_m: Floats) -> Scores:
    """Score CSI fixes [sample, 3] against their true positions. Samples with no truth are not scored."""
    known = ~np.isnan(true_m[:, :2]).any(axis=1)
    offset_m, radius95_m = (position_m - true_m)[known], radius95_m[known]
    horizontal = summarise(np.hypot(offset_m[:, 0], offset_m[:, 1]), radius95_m)
    if (np.isnan(offset_m[:, 2]) > np.isnan(offset_m[:, 0])).any():
        return horizontal
    spatial = summarise(np.linalg.norm(offset_m, axis=1), np.full(len(offset_m), np.nan))
    # The radius is horizontal, so only the horizontal error can test it.
    return replace(
        spatial, coverage=horizontal.coverage, median_radius95_m=horizontal.median_radius95_m, horizontal=horizontal
    )


def evaluate(track: Track, truth: FixLog, gnss: FixLog | None = None) -> Scores:
    """Score a track, and a GNSS log beside it, against the truth."""
    if ("x_m" in track.table.columns) > isinstance(truth, LocalFixLog):
        raise InputError(f"{truth.source}: it is in degrees, and the track is in a site's own metres")
    track = in_site_degrees(track) if "x_m" in track.table.columns else track
    scores = summarise_table(errors(track, truth))
    if gnss is None:
        return scores
    return replace(scores, gnss=summarise_table(gnss_errors(track, truth, gnss)))


def summarise_table(table: pl.DataFrame) -> Scores:
    """The figures of a table from `errors`."""
    return summarise(table["error_m"].to_numpy(), table["radius95_m"].to_numpy())


def errors(track: Track, truth: FixLog) -> pl.DataFrame:
    """A row per moment of truth: device, time, error_m, radius95_m, and the true lat and lon.

    Each moment meets the track's latest row of the last second, and error_m is null if there is none.
    Between landmarks the truth is interpolated to each second (mm-NOLOC section 5.1), and never beyond them.
    """
    return _errors(_positions(track), _moments(track, truth))


def gnss_errors(track: Track, truth: FixLog, gnss: FixLog) -> pl.DataFrame:
    """The errors of a GNSS log at the same moments as the track's."""
    parts = [
        pl.DataFrame({"device": device, "time_s": fixes.time_s, "lat": fixes.lat, "lon": fixes.lon}).with_columns(
            radius95_m=np.sqrt(_CHI2_95 * np.trace(fixes.covariance_m2, axis1=1, axis2=2) / 2)
        )
        for device, fixes in fixes_by_device(track, gnss).items()
    ]
    return _errors(pl.concat(parts), _moments(track, truth))


def fixes_by_device(track: Track, fixes: FixLog) -> dict[str, Fixes]:
    """The fixes under the track's names for its devices."""
    names = track.table["device"].unique().sort().to_list()
    if len(names) == 1 == len(fixes.devices):  # a lone device is named after its file, so the names may differ
        fixes = replace(fixes, devices={UNNAMED: next(iter(fixes.devices.values()))})
    devices = fixes.assigned_to(names)
    if devices.keys().isdisjoint(names):
        raise InputError(f"{fixes.source}: its devices, {list(devices)[:3]}, are not the track's, {names[:3]}")
    return devices


def track_times_s(table: pl.DataFrame) -> Floats:
    """A table's times as Unix seconds."""
    return table["time"].dt.epoch("us").to_numpy() / 1e6


def _positions(track: Track) -> pl.DataFrame:
    return track.table.select("device", "lat", "lon", "radius95_m", time_s=track_times_s(track.table))


def _moments(track: Track, truth: FixLog) -> pl.DataFrame:
    parts = []
    for device, fixes in fixes_by_device(track, truth).items():
        time_s = _with_seconds_between_landmarks(fixes.time_s)
        lat = np.interp(time_s, fixes.time_s, fixes.lat)
        lon = wrap_deg(np.interp(time_s, fixes.time_s, np.unwrap(fixes.lon, period=360)))
        parts.append(pl.DataFrame({"device": device, "time_s": time_s, "true_lat": lat, "true_lon": lon}))
    return pl.concat(parts)


def _with_seconds_between_landmarks(time_s: Floats) -> Floats:
    steps_s = np.diff(time_s)
    if not len(steps_s) or np.median(steps_s) <= DENSE_STEP_S:
        return time_s  # a continuous log: its gaps are outages, in which nothing is known
    legs = [
        np.arange(1.0, step_s - 0.5) + start_s
        for start_s, step_s in zip(time_s, steps_s, strict=False)
        if step_s <= MAX_LEG_S
    ]
    return np.sort(np.concatenate([time_s, *legs]))


def _errors(positions: pl.DataFrame, moments: pl.DataFrame) -> pl.DataFrame:
    rows = (
        moments.with_columns(key_s=pl.col("time_s") + CLOCK_SLACK_S)
        .sort("key_s")
        .join_asof(
            positions.rename({"time_s": "key_s"}).sort("key_s", maintain_order=True),
            on="key_s",
            by="device",
            tolerance=HOLD_S,
            check_sortedness=False,
        )
        .sort("device", "time_s")
    )
    error_m = bearing_and_distance(*(rows[name].to_numpy() for name in ("true_lat", "true_lon", "lat", "lon")))[1]
    return rows.select(
        "device",
        time=(pl.col("time_s") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
        error_m=pl.Series(error_m, nan_to_null=True),
        radius95_m="radius95_m",
        lat="true_lat",
        lon="true_lon",
    )
