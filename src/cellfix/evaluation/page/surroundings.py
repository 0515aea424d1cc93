"""What stands around a track or a survey: the panels and buildings near it, or a site's plan."""

from collections.abc import Iterable

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from cellfix.evaluation.page.packing import Data, listed, place_decimals
from cellfix.site.buildings import Buildings
from cellfix.site.cells import NO_ARFCN, Cells
from cellfix.site.frame import Floats, LocalFrame

MAX_PANELS = 3_000
MAX_BUILDINGS = 10_000
PANELS_WITHIN_M = 2000.0
BUILDINGS_WITHIN_M = 500.0
_SQUARE_DEG = 2e-4  # one position in each square of about 20 m stands for the route


def surroundings(lat: ArrayLike, lon: ArrayLike, cells: Cells | None, buildings: Buildings | None) -> Data:
    """Those nearest to these positions."""
    places = np.asarray(lat, float) + 1j * np.asarray(lon, float)
    if not (cells or buildings) or np.isnan(places).all():
        return {}
    route = np.unique(np.round(places[~np.isnan(places)] / _SQUARE_DEG)) * _SQUARE_DEG
    frame = LocalFrame(route[len(route) // 2].real, route[len(route) // 2].imag)
    tree = KDTree(np.column_stack(frame.to_local(route.real, route.imag)))

    def nearest(at_lat: Floats, at_lon: Floats, within_m: float, limit: int) -> NDArray[np.intp]:
        distance_m = tree.query(np.column_stack(frame.to_local(at_lat, at_lon)), distance_upper_bound=within_m)[0]
        order = np.argsort(distance_m, kind="stable")[:limit]
        return order[np.isfinite(distance_m[order])]

    data: Data = {}
    if cells:
        data["panels"] = [_panel(cells, row) for row in nearest(cells.lat, cells.lon, PANELS_WITHIN_M, MAX_PANELS)]
    if buildings:
        west, south, east, north = shapely.bounds(buildings.footprints).T
        rows = nearest((south + north) / 2, (west + east) / 2, BUILDINGS_WITHIN_M, MAX_BUILDINGS)
        data["buildings"] = _rings(buildings.footprints[rows])
    return data


def site_plan(walls_m: list[Floats], stations: list[tuple[str, float, float, float]], frame: LocalFrame | None) -> Data:
    """A site's walls and stations: in its own metres, or with a frame in degrees."""

    def placed(points_m: Floats) -> Floats:
        points = points_m if frame is None else np.column_stack(frame.to_geodetic(*points_m.T)[::-1])
        return points.round(place_decimals(frame is not None))

    return {
        "walls": [placed(each).ravel().tolist() for each in walls_m],
        "panels": [panel(placed(np.array([[x, y]]))[0], azimuth_deg, name) for name, x, y, azimuth_deg in stations],
    }


def panel(x_y: Iterable[float], azimuth_deg: float, name: str, site: str = "", pci: int | None = None) -> Data:
    """An antenna on the map. Its azimuth is NaN if it has none."""
    facing = "all round" if np.isnan(azimuth_deg) else f"at {azimuth_deg % 360:.0f}°"
    x_y_azimuth = dict(zip(("x", "y", "azimuth"), listed([*x_y, azimuth_deg], place_decimals(True)), strict=True))
    return x_y_azimuth | {"pci": pci, "label": " · ".join(filter(None, (f"{name} {facing}", site)))}


def _panel(cells: Cells, row: int) -> Data:
    name = f"PCI {cells.pci[row]}" + f" on {cells.arfcn[row]}" * bool(cells.arfcn[row] != NO_ARFCN)
    return panel((cells.lon[row], cells.lat[row]), cells.azimuth_deg[row], name, cells.site[row], int(cells.pci[row]))


def _rings(polygons: NDArray[np.object_]) -> list[list[float]]:
    """Each ring as x, y, x, y and so on. Holes turn the other way, which is what leaves them unfilled."""
    rings = shapely.get_rings(shapely.orient_polygons(shapely.get_parts(polygons)))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    parts = np.split(points.round(place_decimals(True)), np.flatnonzero(np.diff(ring)) + 1)
    return [each.ravel().tolist() for each in parts if len(each)]
