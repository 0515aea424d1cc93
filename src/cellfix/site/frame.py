"""Metres east and north of an origin, valid anywhere on the WGS84 ellipsoid."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pyproj import Geod

Floats = NDArray[np.float64]

_WGS84 = Geod(ellps="WGS84")


def wrap_deg(angle_deg: ArrayLike) -> Floats:
    """The same angle in [-180, 180)."""
    return (np.asarray(angle_deg, float) + 180.0) % 360.0 - 180.0


def _geodesic(solve: str, *values: ArrayLike) -> list[Floats]:
    arrays = np.broadcast_arrays(*(np.asarray(value, float) for value in values))
    # pyproj reads a one-element array as a scalar, with a warning.
    flat = [array.item() if array.size == 1 else array.ravel() for array in arrays]
    return [np.reshape(result, arrays[0].shape) for result in getattr(_WGS84, solve)(*flat)]


def bearing_and_distance(
    from_lat: ArrayLike, from_lon: ArrayLike, to_lat: ArrayLike, to_lon: ArrayLike
) -> tuple[Floats, Floats]:
    """Degrees clockwise from true north, and metres along the geodesic. The arguments broadcast."""
    bearing_deg, _, distance_m = _geodesic("inv", from_lon, from_lat, to_lon, to_lat)
    return bearing_deg, distance_m


@dataclass(frozen=True)
class LocalFrame:
    """An azimuthal equidistant projection. Its north is true north at the origin, and it has no zones."""

    lat: float
    lon: float

    def to_local(self, lat: ArrayLike, lon: ArrayLike) -> tuple[Floats, Floats]:
        """East and north in metres."""
        bearing_deg, distance_m = bearing_and_distance(self.lat, self.lon, lat, lon)
        return distance_m * np.sin(np.radians(bearing_deg)), distance_m * np.cos(np.radians(bearing_deg))

    def to_geodetic(self, east_m: ArrayLike, north_m: ArrayLike) -> tuple[Floats, Floats]:
        """Latitude and longitude in degrees."""
        east, north = np.asarray(east_m, float), np.asarray(north_m, float)
        lon, lat, _ = _geodesic("fwd", self.lon, self.lat, np.degrees(np.arctan2(east, north)), np.hypot(east, north))
        return lat, lon

    def place(self, east_m: float, north_m: float) -> tuple[float, float]:
        """`to_geodetic` for one point, without the cost of arrays."""
        lon, lat, _ = _WGS84.fwd(
            self.lon, self.lat, math.degrees(math.atan2(east_m, north_m)), math.hypot(east_m, north_m)
        )
        return lat, lon

    def north_deg(self, lat: ArrayLike, lon: ArrayLike) -> Floats:
        """Where true north at a place points in this frame. Add it to an azimuth measured there."""
        outward_deg, back_deg, distance_m = _geodesic("inv", self.lon, self.lat, lon, lat)
        return np.where(distance_m > 0, wrap_deg(outward_deg - back_deg + 180.0), 0.0)
