"""A beam map from an ordinary drive or walk whose log has positions."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from cellfix.errors import InputError
from cellfix.maps.audit import audit_cells
from cellfix.maps.map import MAX_RINGS, BeamMap, in_band
from cellfix.maps.protractor import PANEL_SECTOR_DEG
from cellfix.maps.reports import MMWAVE_MIN_ARFCN, SSB_COUNT, Reports
from cellfix.maps.routes import learn_routes
from cellfix.maps.sightings import Sightings, match_cells, smooth_counts
from cellfix.site.cells import FARTHEST_CELL_M, NO_ARFCN, Cells
from cellfix.site.frame import Floats, bearing_and_distance, wrap_deg

LEAST_SPOTS = 15
NAMED_AZIMUTH_ERROR_DEG = 12.0
_BANDWIDTHS_DEG = (0.5, 0.8, 1.2, 1.8, 2.7, 4.0, 6.0)
_LEADS_S = np.linspace(-1.5, 1.5, 61)
_GAIN_FOR_LEAD = 0.03
_FOLDS = 4
_GAIN_PER_RING = 0.08  # in held-out log likelihood per report


@dataclass(frozen=True)
class Contradiction:
    """A row of the cell sheet that the reports do not bear out."""

    pci: int
    site: str
    listed: str  # "position" or "azimuth"
    detail: str


@dataclass(frozen=True, eq=False)
class Calibration:
    """A map, with what was noticed while making it."""

    beam_map: BeamMap
    contradictions: list[Contradiction] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


def map_from_log(devices: list[Reports], cells: Cells, source: str, arfcn: int = NO_ARFCN) -> Calibration:
    """Learn the beams by angle (and range), each panel's azimuth, and the routes."""
    skipped: Counter[str] = Counter()
    arfcn = _band(devices, cells) if arfcn == NO_ARFCN else arfcn
    devices = _keep(devices, [~np.isnan(reports.lat) for reports in devices], skipped, "report with no position")
    devices = _keep(
        devices, [in_band(reports.arfcn, arfcn) for reports in devices], skipped, "report from another band"
    )
    if not devices:
        raise InputError(
            f"{source}: no report has both a position and the map's band; the log needs lat and lon columns"
        )
    sightings = match_cells(devices, cells, in_band(cells.arfcn, arfcn) & ~np.isnan(cells.azimuth_deg), skipped)

    def named(row: int, listed: str, detail: str) -> Contradiction:
        return Contradiction(int(cells.pci[row]), cells.site[row], listed, detail)

    far = sightings.range_m > FARTHEST_CELL_M
    contradictions = [
        named(row, "position", f"heard {np.median(sightings.range_m[sightings.cell == row]) / 1000:.1f} km from it")
        for row in np.setdiff1d(sightings.cell[far], sightings.cell[~far]).tolist()
    ]
    skipped[f"report more than {FARTHEST_CELL_M:g} m from its cell"] += int(far.sum())
    sightings = sightings[~far]
    if sightings.weight.sum() < LEAST_SPOTS:
        reasons = "".join(f"; {reason}: {count}" for reason, count in (+skipped).most_common())
        raise InputError(
            f"{source}: a map needs reports from at least {LEAST_SPOTS} spots 2 m apart, and it has "
            f"{sightings.weight.sum():.0f}{reasons}"
        )

    heard = np.unique(sightings.cell)
    sector_deg = PANEL_SECTOR_DEG if _has_pci_per_panel(cells, heard) else 180.0
    audit = audit_cells(sightings, cells.azimuth_deg, sector_deg)
    azimuth_deg = audit.azimuth_deg
    for row in heard:
        if row in audit.misplaced_m:
            contradictions.append(
                named(row, "position", f"its beams fit a place about {audit.misplaced_m[row]:.0f} m away")
            )
            azimuth_deg[row] = np.nan
        elif abs(wrap_deg(azimuth_deg[row] - cells.azimuth_deg[row])) > NAMED_AZIMUTH_ERROR_DEG:
            detail = f"listed as {cells.azimuth_deg[row]:.0f}°, and its beams fit {azimuth_deg[row]:.0f}°"
            contradictions.append(named(row, "azimuth", detail))
    sightings = sightings[~np.isnan(azimuth_deg[sightings.cell])]
    if not len(sightings.cell):
        raise InputError(
            f"{source}: the reports contradict every cell's position; check the sheet and the log's positions"
        )
    lead_s = _lead_s(sightings, azimuth_deg)
    sightings = sightings.later(lead_s)
    widest_deg = np.percentile(np.abs(wrap_deg(sightings.bearing_deg - azimuth_deg[sightings.cell])), 98)
    bandwidth_deg, edges_m = _choose_detail(sightings, azimuth_deg)
    routes, route_width_m = learn_routes(devices)
    beam_map = BeamMap(
        _tables(_ring_counts(sightings, azimuth_deg, edges_m), bandwidth_deg).astype(np.float32),
        sector_deg=max(sector_deg, float(widest_deg)),
        source=f"{len(sightings.cell):,} reports of {len(heard)} cells",
        lead_s=lead_s,
        arfcn=arfcn,
        ring_edges_m=edges_m,
        panels=np.stack([cells.pci[heard], cells.lat[heard], cells.lon[heard], azimuth_deg[heard]], axis=-1),
        routes=routes,
        route_width_m=route_width_m,
        spots=float(sightings.weight.sum()),
    )
    return Calibration(beam_map, contradictions, +skipped)


def _keep(devices: list[Reports], masks: list[np.ndarray], skipped: Counter[str], reason: str) -> list[Reports]:
    skipped[reason] += sum(int((~mask).sum()) for mask in masks)
    return [reports[mask] for reports, mask in zip(devices, masks, strict=True) if mask.any()]


def _band(devices: list[Reports], cells: Cells) -> int:
    """The commonest carrier, in the log or else in the sheet. mmWave comes first."""
    carriers = np.concatenate([reports.arfcn for reports in devices])
    if (carriers == NO_ARFCN).all():
        carriers = cells.arfcn[np.isin(cells.pci, np.concatenate([reports.pci for reports in devices]))]
    for least in (MMWAVE_MIN_ARFCN, 0):
        values, counts = np.unique(carriers[carriers >= least], return_counts=True)
        if len(values):
            return int(values[counts.argmax()])
    return NO_ARFCN


def _has_pci_per_panel(cells: Cells, heard: np.ndarray) -> bool:
    """Whether most of the cells heard share their pole with another PCI that faces another way."""
    shared = []
    for row in heard[:: len(heard) // 50 + 1]:
        others = np.flatnonzero((np.abs(cells.lat - cells.lat[row]) < 1e-3) & (cells.pci != cells.pci[row]))
        close = bearing_and_distance(cells.lat[row], cells.lon[row], cells.lat[others], cells.lon[others])[1] < 10
        shared.append((np.abs(wrap_deg(cells.azimuth_deg[others[close]] - cells.azimuth_deg[row])) > 45).any())
    return bool(np.mean(shared) > 0.5)


def _lead_s(sightings: Sightings, azimuth_deg: Floats) -> float:
    """The delay of the positions behind the beams at which the beams are sharpest. It shows on two-way drives."""

    def sharpness(lead_s: float) -> float:
        counts = sightings.later(lead_s).counts(azimuth_deg)
        return float((counts * np.log(smooth_counts(counts, 1.5) + 1e-6)).sum() / counts.sum())

    best_s = float(max(_LEADS_S, key=sharpness))
    return best_s if sharpness(best_s) - sharpness(0) > _GAIN_FOR_LEAD else 0.0


def _ring_counts(sightings: Sightings, azimuth_deg: Floats, edges_m: Floats) -> Floats:
    ring = np.searchsorted(edges_m, sightings.range_m)
    return np.stack([sightings[ring == number].counts(azimuth_deg) for number in range(len(edges_m) + 1)])


def _tables(counts: Floats, bandwidth_deg: float) -> Floats:
    """Each ring borrows a little from the others, which fills the angles that it lacks."""
    return np.stack([smooth_counts(ring + 0.1 * (counts.sum(0) - ring), bandwidth_deg) for ring in counts])


def _choose_detail(sightings: Sightings, azimuth_deg: Floats) -> tuple[float, Floats]:
    """The smoothing and range rings that best predict held-out stretches of the log."""
    if sightings.stretch.max() == sightings.stretch.min():
        return _BANDWIDTHS_DEG[-2], np.empty(0)
    fold = np.unique(sightings.stretch, return_inverse=True)[1] % _FOLDS
    choices = []
    for rings in range(1, MAX_RINGS + 1):
        edges_m = np.quantile(sightings.range_m, np.arange(1, rings) / rings)
        held_out = [_ring_counts(sightings[fold == number], azimuth_deg, edges_m) for number in np.unique(fold)]
        total = np.sum(held_out, axis=0)
        for bandwidth_deg in _BANDWIDTHS_DEG:
            tables = (_tables(np.maximum(total - part, 0), bandwidth_deg) for part in held_out)
            fit = sum(
                (part * np.log(0.97 * table + 0.03 / SSB_COUNT)).sum()
                for part, table in zip(held_out, tables, strict=True)
            )
            choices.append((fit / total.sum() - _GAIN_PER_RING * rings, bandwidth_deg, edges_m))
    return max(choices, key=lambda choice: choice[0])[1:]
