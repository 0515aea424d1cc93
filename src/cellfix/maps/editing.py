"""Changes to a map's beams by angle: adding a later calibration, and taking out the places."""

from collections import Counter
from dataclasses import replace

import numpy as np

from cellfix.maps.map import ANGLE_COUNT, BeamMap, angle_bin, blur_angles
from cellfix.maps.reports import Reports
from cellfix.maps.sightings import match_cells
from cellfix.site.cells import Cells

_BLUR_DEG = 2.0
_MOST_EARLIER_WORTH = 3.0  # times the new survey at an angle, so that a change in the network shows


def with_earlier_angles(new: BeamMap, earlier: BeamMap, devices: list[Reports], cells: Cells) -> BeamMap:
    """Each angle's beams from both, by how much each saw there. The new panels replace those at the same place."""
    placed = [reports[~np.isnan(reports.lat)] for reports in devices]
    sightings = match_cells([each for each in placed if len(each)], cells, new.accepts(cells.arfcn), Counter())
    angle = angle_bin(sightings.bearing_deg - cells.azimuth_deg[sightings.cell])
    seen = blur_angles(np.bincount(angle, sightings.weight, ANGLE_COUNT).astype(float), _BLUR_DEG, 0)[:, None]
    before = np.minimum(earlier.spots * 180 / (earlier.sector_deg * ANGLE_COUNT), _MOST_EARLIER_WORTH * seen + 0.01)
    same_rings = np.array_equal(new.ring_edges_m, earlier.ring_edges_m)
    table = earlier.probability if same_rings else earlier.probability.mean(0)
    routes = np.unique(np.concatenate([earlier.routes, new.routes]), axis=0)
    return replace(
        new,
        probability=((seen * new.probability + before * table) / (seen + before)).astype(np.float32),
        sector_deg=max(new.sector_deg, earlier.sector_deg),
        angle_error_deg=earlier.angle_error_deg * earlier.spots / (earlier.spots + new.spots),
        panels=_newest(new.panels, earlier.panels),
        azimuths=earlier.azimuths,
        routes=routes,
        spots=earlier.spots + new.spots,
    )


def without_places(beam_map: BeamMap, cells: Cells | None) -> BeamMap:
    """With no routes and no cell positions. A measured azimuth stays, under its PCI and listed azimuth."""
    listed = (
        {}
        if cells is None
        else dict(zip(zip(cells.pci, cells.lat, cells.lon, strict=True), cells.azimuth_deg, strict=True))
    )
    rows = [
        (pci, listed[pci, lat, lon], measured)
        for pci, lat, lon, measured in beam_map.panels
        if (pci, lat, lon) in listed
    ]
    azimuths = _newest(np.reshape(rows, (-1, 3)), beam_map.azimuths)
    return replace(beam_map, routes=np.empty((0, 3)), panels=np.empty((0, 4)), azimuths=azimuths)


def _newest(new: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """The rows of both, with one for each value of all but the last column."""
    both = np.concatenate([new, earlier])
    return both[np.unique(both[:, :-1], axis=0, return_index=True)[1]]
