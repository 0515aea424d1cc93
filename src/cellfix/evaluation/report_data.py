"""What the report's page draws: positions in metres, thinned so that a day's track stays quick."""

from typing import Any

import numpy as np
import polars as pl
import shapely
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from cellfix.evaluation.scores import (
    HOLD_S,
    errors,
    evaluate,
    evaluate_samples,
    fixes_by_device,
    gnss_errors,
    track_times_s,
)
from cellfix.evaluation.summary import as_rows
from cellfix.site.buildings import Buildings
from cellfix.site.cells import Cells
from cellfix.site.frame import Floats, LocalFrame
from cellfix.tracking.fixes import Fixes, FixLog
from cellfix.tracking.track import Track

MAX_POINTS = 100_000  # of each line, over all devices
MAX_DEVICE_POINTS = 20_000
MAX_PANELS = 3_000
MAX_BUILDINGS = 10_000
SURROUNDINGS_M = 500.0
_ERROR_POINTS = 3_000  # per device
_CDF_LEVELS = np.linspace(0, 1, 501)

Data = dict[str, Any]


def track_data(
    track: Track, truth: FixLog | None, gnss: FixLog | None, cells: Cells | None, buildings: Buildings | None
) -> Data:
    """The page's data for a track that has at least one position."""
    located = track.table.drop_nulls("lat")
    frame = LocalFrame(located["lat"][len(located) // 2], located["lon"][len(located) // 2])
    by_device = track.table.partition_by("device", as_dict=True)
    budget = int(np.clip(MAX_POINTS // len(by_device), 20, MAX_DEVICE_POINTS))
    devices = {name: {"name": name, **_device(rows, frame, budget)} for (name,), rows in by_device.items()}
    data: Data = {"origin": [frame.lat, frame.lon], "rows": len(track.table), "cdf": {}}
    for layer, log in (("truth", truth), ("gnss", gnss)):
        for name, fixes in fixes_by_device(track, log).items() if log else ():
            if name in devices:
                devices[name][layer] = _fixes(fixes, frame, budget)
    if truth is not None:
        data["scores"] = as_rows(evaluate(track, truth, gnss))
        tables = {"error": errors(track, truth)} | ({"gnssError": gnss_errors(track, truth, gnss)} if gnss else {})
        for layer, table in tables.items():
            data["cdf"][layer] = _cdf(table["error_m"].to_numpy())
            for (name,), rows in table.partition_by("device", as_dict=True).items():
                if name in devices:
                    devices[name][layer] = _peaks(rows, min(budget, _ERROR_POINTS))
    route = KDTree(np.unique(np.round(np.column_stack(frame.to_local(located["lat"], located["lon"])), -1), axis=0))
    data["panels"] = _panels(cells, frame, route) if cells else None
    data["buildings"] = _buildings(buildings, frame, route) if buildings else None
    return data | {"devices": list(devices.values())}


def samples_data(position_m: Floats, radius95_m: Floats, true_m: Floats | None) -> Data:
    """The page's data for CSI fixes: their errors at the true positions, or with no truth their radii."""
    data: Data = {"rows": len(position_m), "cdf": {}}
    place_m, value_m = position_m, radius95_m
    if true_m is not None:
        scores = evaluate_samples(position_m, radius95_m, true_m)
        offset_m, known = position_m - true_m, ~np.isnan(true_m[:, :2]).any(axis=1)
        place_m, value_m = true_m, np.hypot(offset_m[:, 0], offset_m[:, 1])
        data["scores"], data["cdf"]["horizontal"] = as_rows(scores), _cdf(value_m[known])
        if scores.horizontal:
            data["cdf"]["spatial"] = _cdf(np.linalg.norm(offset_m[known], axis=1))
    rows = _evenly(len(place_m), MAX_DEVICE_POINTS // 4)
    rows = rows[np.argsort(value_m[rows])]  # the worst are drawn last, on top
    columns = {"x": place_m[:, 0], "y": place_m[:, 1], "value": value_m, "radius": radius95_m}
    return data | {"samples": {name: _listed(values[rows], 3) for name, values in columns.items()}}


def _listed(values: ArrayLike, decimals: int = 1) -> list[float | None]:
    return pl.Series(np.round(np.asarray(values, float), decimals), nan_to_null=True).to_list()


def _evenly(count: int, budget: int) -> NDArray[np.intp]:
    return np.linspace(0, count - 1, min(count, budget)).round().astype(np.intp)


def _path(time_s: Floats, lat: ArrayLike, lon: ArrayLike, frame: LocalFrame) -> Data:
    east_m, north_m = frame.to_local(lat, lon)
    return {"t": _listed(time_s, 2), "x": _listed(east_m, 2), "y": _listed(north_m, 2)}


def _device(table: pl.DataFrame, frame: LocalFrame, budget: int) -> Data:
    rows = table[_evenly(len(table), budget)]
    lat, lon, radius_m = rows["lat"].to_numpy(), rows["lon"].to_numpy(), rows["radius95_m"]
    return _path(track_times_s(rows), lat, lon, frame) | {
        "radius": _listed(radius_m),
        "major": _listed(rows["ellipse_major_m"].fill_null(radius_m)),
        "minor": _listed(rows["ellipse_minor_m"].fill_null(radius_m)),
        "azimuth": _listed(rows["ellipse_azimuth_deg"].fill_null(0).to_numpy() + frame.north_deg(lat, lon), 0),
        "status": rows["status"].to_list(),
    }


def _fixes(fixes: Fixes, frame: LocalFrame, budget: int) -> Data:
    rows = _evenly(len(fixes), budget)
    step_s = float(np.median(np.diff(fixes.time_s[rows]))) if len(rows) > 1 else 0.0
    return _path(fixes.time_s[rows], fixes.lat[rows], fixes.lon[rows], frame) | {"hold": max(HOLD_S, 1.5 * step_s)}


def _peaks(table: pl.DataFrame, budget: int) -> Data:
    """The worst moment of each stretch, so that thinning never hides a spike."""
    stretch = pl.int_range(pl.len()) * budget // pl.len()
    worst_first = table.with_columns(stretch=stretch).sort("error_m", descending=True, nulls_last=True)
    rows = worst_first.unique("stretch", keep="first").sort("time")
    return {"t": _listed(track_times_s(rows), 2), "value": _listed(rows["error_m"], 2)}


def _cdf(error_m: Floats) -> Data:
    """Moments with no position count in the total, so the curve then stops short of 100%."""
    found_m = error_m[~np.isnan(error_m)]
    if not len(found_m):
        return {"x": [], "y": []}
    return {
        "x": _listed(np.quantile(found_m, _CDF_LEVELS), 3),
        "y": _listed(_CDF_LEVELS * len(found_m) / len(error_m), 4),
    }


def _nearest(route: KDTree, east_m: Floats, north_m: Floats, limit: int) -> NDArray[np.intp]:
    distance_m = route.query(np.column_stack([east_m, north_m]), distance_upper_bound=SURROUNDINGS_M)[0]
    order = np.argsort(distance_m, kind="stable")[:limit]
    return order[np.isfinite(distance_m[order])]


def _panels(cells: Cells, frame: LocalFrame, route: KDTree) -> Data:
    east_m, north_m = frame.to_local(cells.lat, cells.lon)
    rows = _nearest(route, east_m, north_m, MAX_PANELS)
    return {
        "x": _listed(east_m[rows]),
        "y": _listed(north_m[rows]),
        "direction": _listed(cells.azimuth_deg[rows] + frame.north_deg(cells.lat[rows], cells.lon[rows])),
        "label": [f"PCI {cells.pci[row]} {_facing(cells.azimuth_deg[row])} {cells.site[row]}".strip() for row in rows],
    }


def _facing(azimuth_deg: float) -> str:
    return "all round" if np.isnan(azimuth_deg) else f"at {azimuth_deg:.0f}°"


def _buildings(buildings: Buildings, frame: LocalFrame, route: KDTree) -> list[list[float]]:
    """Each ring as x, y, x, y and so on. Holes turn the other way, which is what leaves them unfilled."""
    west, south, east, north = shapely.bounds(buildings.footprints).T
    rows = _nearest(route, *frame.to_local((south + north) / 2, (west + east) / 2), MAX_BUILDINGS)
    rings = shapely.get_rings(shapely.orient_polygons(shapely.get_parts(buildings.footprints[rows])))
    points, ring_of_point = shapely.get_coordinates(rings, return_index=True)
    local_m = np.column_stack(frame.to_local(points[:, 1], points[:, 0])).round(1)
    return [
        ring.ravel().tolist() for ring in np.split(local_m, np.flatnonzero(np.diff(ring_of_point)) + 1) if len(ring)
    ]
