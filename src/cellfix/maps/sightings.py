"""Beam reports with known positions, matched to their cells."""

from collections import Counter
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from cellfix.maps.map import ANGLE_COUNT, angle_bin, blur_angles
from cellfix.maps.reports import SSB_COUNT, Reports
from cellfix.site.cells import Cells
from cellfix.site.frame import Floats, bearing_and_distance

NEAREST_M = 3.0  # closer than this, a position's error swamps the bearing
_SPOT_M = 2.0
_STRETCH_S = 30.0
_PRIOR_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class Sightings:
    """A row per report."""

    cell: NDArray[np.intp]  # row of the cell sheet
    ssb: NDArray[np.int32]
    east_m: Floats  # from the cell
    north_m: Floats
    east_mps: Floats
    north_mps: Floats
    weight: Floats  # one in all for each stay in one spot, however long
    stretch: NDArray[np.int64]  # half a minute of one device; cross-validation holds out whole ones

    def __getitem__(self, rows: NDArray) -> Sightings:
        return Sightings(*(getattr(self, entry.name)[rows] for entry in fields(self)))

    def later(self, lead_s: float) -> Sightings:
        """The same reports, placed where the device was this much later."""
        return replace(
            self, east_m=self.east_m + lead_s * self.east_mps, north_m=self.north_m + lead_s * self.north_mps
        )

    @property
    def range_m(self) -> Floats:
        return np.hypot(self.east_m, self.north_m)

    @property
    def bearing_deg(self) -> Floats:
        return np.degrees(np.arctan2(self.east_m, self.north_m))

    def counts(self, azimuth_deg: Floats) -> Floats:
        """[angle, SSB index]: the weight seen, given each cell's azimuth."""
        entry = angle_bin(self.bearing_deg - azimuth_deg[self.cell]) * SSB_COUNT + self.ssb
        return np.bincount(entry, self.weight, ANGLE_COUNT * SSB_COUNT).reshape(ANGLE_COUNT, SSB_COUNT).astype(float)


def smooth_counts(counts: Floats, bandwidth_deg: float) -> Floats:
    """P(SSB index | angle). An angle with no data gets the beams' overall shares, which say nothing."""
    overall = counts.sum(0) / max(counts.sum(), 1e-9)
    table = blur_angles(counts, bandwidth_deg) + 0.03 * blur_angles(counts, 3 * bandwidth_deg)
    table = np.where(overall > 0, table, 0) + _PRIOR_WEIGHT * overall
    return table / np.maximum(table.sum(1, keepdims=True), 1e-300)


def match_cells(devices: list[Reports], cells: Cells, allowed: NDArray[np.bool_], skipped: Counter[str]) -> Sightings:
    """Give each report to the nearest allowed cell with its PCI and carrier."""
    time_s, pci, ssb, arfcn, lat, lon = (
        np.concatenate([getattr(reports, name) for reports in devices])
        for name in ("time_s", "pci", "ssb", "arfcn", "lat", "lon")
    )
    device = np.repeat(np.arange(len(devices)), [len(reports) for reports in devices])
    cell, bearing_deg, range_m = np.full(len(pci), -1), np.zeros(len(pci)), np.full(len(pci), np.inf)
    order = np.lexsort((arfcn, pci))
    for rows in np.split(order, np.flatnonzero(np.diff(pci[order]) | np.diff(arfcn[order])) + 1):
        candidates = cells.candidates(pci[rows[0]], arfcn[rows[0]])
        for row in candidates[allowed[candidates]]:
            bearing, distance = bearing_and_distance(cells.lat[row], cells.lon[row], lat[rows], lon[rows])
            nearer = distance < range_m[rows]
            cell[rows[nearer]], bearing_deg[rows[nearer]], range_m[rows[nearer]] = (
                row,
                bearing[nearer],
                distance[nearer],
            )
    skipped["PCI, or its ARFCN, not in the cell sheet"] += int((cell < 0).sum())
    skipped[f"report within {NEAREST_M:g} m of its cell"] += int((range_m < NEAREST_M).sum())
    kept = (cell >= 0) & (range_m >= NEAREST_M)
    bearing, cell, device, range_m = np.radians(bearing_deg[kept]), cell[kept], device[kept], range_m[kept]
    east_m, north_m = range_m * np.sin(bearing), range_m * np.cos(bearing)
    stay = _group(device, cell, east_m // _SPOT_M, north_m // _SPOT_M)
    stretch = _group(device, time_s[kept] // _STRETCH_S)
    velocity_mps = np.concatenate([_velocity_mps(reports) for reports in devices], axis=1)[:, kept]
    return Sightings(
        cell, ssb[kept], east_m, north_m, velocity_mps[0], velocity_mps[1], 1 / np.bincount(stay)[stay], stretch
    )


def _velocity_mps(reports: Reports) -> Floats:
    """[(east, north), report], over the two seconds around each."""
    before, after = (
        np.searchsorted(reports.time_s, reports.time_s - 1),
        np.searchsorted(reports.time_s, reports.time_s + 1, "right") - 1,
    )
    bearing_deg, moved_m = bearing_and_distance(
        reports.lat[before], reports.lon[before], reports.lat[after], reports.lon[after]
    )
    speed_mps = moved_m / np.maximum(reports.time_s[after] - reports.time_s[before], 0.1)
    return speed_mps * np.array([np.sin(np.radians(bearing_deg)), np.cos(np.radians(bearing_deg))])


def _group(*keys: NDArray) -> NDArray[np.int64]:
    return np.unique(np.stack(keys, axis=-1), axis=0, return_inverse=True)[1].ravel()
