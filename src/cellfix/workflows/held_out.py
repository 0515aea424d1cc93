"""What a beam map learns by tracking passes of its own survey that it did not see: its radius, and how devices move."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cellfix.errors import InputError
from cellfix.maps.map import BeamMap
from cellfix.maps.reports import Reports
from cellfix.site.cells import Cells
from cellfix.site.frame import Floats, LocalFrame, bearing_and_distance
from cellfix.tracking import params
from cellfix.tracking.batch import Device, track_devices
from cellfix.tracking.fixes import Fixes
from cellfix.tracking.methods import build_model
from cellfix.tracking.rows import LAT, LON, RADIUS, TIME
from cellfix.tracking.world import World

_FOLDS = 4
_LEAST_PASSES = 3
_LONGEST_PASS_S = 60.0
_PASS_ENDS_AFTER_S = 10.0
_ENOUGH_S = 300.0  # of held-out passes
_START_ERROR_M = 3.0  # on each axis, as from a phone's GNSS


class Errors(NamedTuple):
    error_m: Floats
    radius_m: Floats


def with_own_radius(
    beam_map: BeamMap, devices: list[Reports], cells: Cells, learn: Callable[[list[Reports]], BeamMap]
) -> BeamMap:
    """The map, with its radius calibrated. `learn` makes such a map from some of the passes."""
    passes = [each for reports in devices for each in _passes(reports)]
    if len(passes) < _LEAST_PASSES:
        return beam_map
    riding = np.mean([_top_speed_mps(each) > params.WALK.top_speed_mps for each in passes])
    vehicle_share = float(np.clip(riding, params.VEHICLE_SHARES["walk"], params.VEHICLE_SHARES["drive"]))
    results = held_out_errors(passes, cells, lambda kept: replace(learn(kept), vehicle_share=vehicle_share))
    scales = [radius_scale([each[smoothed] for each in results]) for smoothed in (False, True)]
    return replace(beam_map, vehicle_share=vehicle_share, radius_scales=np.array(scales))


def radius_scale(passes: list[Errors]) -> float:
    """What makes the radius hold on these passes, each counted once. The fewer they are, the more of them it holds."""
    if len(passes) < _LEAST_PASSES:
        return 1.0
    ratio = np.concatenate([each.error_m / each.radius_m for each in passes])
    weight = np.concatenate([np.full(len(each.error_m), 1 / len(each.error_m)) for each in passes])
    share = cautious_share(len(passes))
    return float(np.clip(np.quantile(ratio, share, weights=weight, method="inverted_cdf"), *params.MAP_RADIUS_SCALES))


def cautious_share(passes: int) -> float:
    """How much of so many passes a radius must hold, to hold 95% of the next."""
    return 0.95 + 0.05 * params.HELD_OUT_CAUTION_PASSES / (params.HELD_OUT_CAUTION_PASSES + passes)


def held_out_errors(
    passes: list[Reports], cells: Cells, learn: Callable[[list[Reports]], BeamMap]
) -> list[tuple[Errors, Errors]]:
    """Live and smoothed, for passes tracked from one fix on maps made without them."""
    random, results, scored_s = np.random.default_rng(0), [], 0.0
    order, length_s = random.permutation(len(passes)), np.array([np.ptp(each.time_s) for each in passes])
    for fold in np.array_split(order, min(_FOLDS, len(passes))):
        if scored_s >= _ENOUGH_S:
            break
        held = fold[: np.searchsorted(np.cumsum(length_s[fold]), _ENOUGH_S - scored_s) + 1]
        try:
            world = World.of(cells, learn([passes[number] for number in np.setdiff1d(order, held)]))
        except InputError:  # too little is left for a map
            continue
        devices = [Device(passes[number], [_start(passes[number], random)]) for number in held]
        outcomes = [
            track_devices(build_model(world, smoothed=smoothed), devices, smoothed, 0) for smoothed in (False, True)
        ]
        for number, live, smooth in zip(held, *outcomes, strict=True):
            if not isinstance(live, str) and not isinstance(smooth, str):
                results.append((_errors(live.rows, passes[number]), _errors(smooth.rows, passes[number])))
        scored_s += length_s[held].sum()
    return results


def _passes(reports: Reports) -> Iterator[Reports]:
    placed = np.flatnonzero(~np.isnan(reports.lat))
    for run in np.split(placed, np.flatnonzero(np.diff(reports.time_s[placed]) > _PASS_ENDS_AFTER_S) + 1):
        if len(run) and (length_s := np.ptp(reports.time_s[run])) > 1:
            parts = np.array_split(run, min(int(length_s // _LONGEST_PASS_S) + 1, len(run)))
            yield from (reports[rows] for rows in parts if np.ptp(reports.time_s[rows]) > 1)


def _top_speed_mps(reports: Reports) -> float:
    """Over a few seconds, so that stepping positions do not count."""
    time_s = np.linspace(reports.time_s[0], reports.time_s[-1], int(np.ptp(reports.time_s) // 4) + 2)
    place_m = LocalFrame(reports.lat[0], reports.lon[0]).to_local(reports.lat, reports.lon)
    step_m = np.hypot(*(np.diff(np.interp(time_s, reports.time_s, axis)) for axis in place_m))
    return float(np.quantile(step_m / np.diff(time_s), 0.9))


def _start(reports: Reports, random: np.random.Generator) -> Fixes:
    lat, lon = LocalFrame(reports.lat[0], reports.lon[0]).to_geodetic(*random.normal(0, _START_ERROR_M, (2, 1)))
    return Fixes(reports.time_s[:1], lat, lon, _START_ERROR_M**2 * np.eye(2)[None])


def _errors(rows: Floats, truth: Reports) -> Errors:
    rows = rows[np.minimum(np.searchsorted(rows[:, TIME], truth.time_s), len(rows) - 1)]
    return Errors(bearing_and_distance(rows[:, LAT], rows[:, LON], truth.lat, truth.lon)[1], rows[:, RADIUS])
