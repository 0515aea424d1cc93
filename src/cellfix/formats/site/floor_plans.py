"""A site seen from above."""

from typing import NamedTuple

import numpy as np
import shapely

from cellfix.formats.site.drawings import read_drawing
from cellfix.site.frame import Floats
from cellfix.site.stations import Site

_UPRIGHT = 0.5  # a face is a wall if the vertical part of its normal is less


class FloorPlan(NamedTuple):
    walls_m: list[Floats]  # lines [point, (x, y)]
    stations: list[tuple[str, float, float, float]]  # name, x_m, y_m and azimuth_deg


def floor_plan(site: Site) -> FloorPlan:
    """The upright faces of the site's drawing, if it has one, and its placed stations."""
    stations = [(each.name, *each.position_m[:2], each.azimuth_deg) for each in site.stations if each.position_m]
    if not site.has_drawing:
        return FloorPlan([], stations)
    corners_m = np.concatenate(list(read_drawing(site).values()))
    normal = np.cross(corners_m[:, 1] - corners_m[:, 0], corners_m[:, 2] - corners_m[:, 0])
    upright_m = corners_m[np.abs(normal[:, 2]) < _UPRIGHT * np.linalg.norm(normal, axis=1), :, :2].round(3)
    edges_m = np.stack([upright_m, np.roll(upright_m, 1, axis=1)], axis=2).reshape(-1, 2, 2)
    lines = shapely.normalize(shapely.linestrings(edges_m[(edges_m[:, 0] != edges_m[:, 1]).any(axis=1)]))
    distinct = np.unique(shapely.get_coordinates(lines).reshape(-1, 2, 2), axis=0)
    merged = shapely.line_merge(shapely.multilinestrings(distinct)) if len(distinct) else []
    return FloorPlan([shapely.get_coordinates(line) for line in shapely.get_parts(merged)], stations)
