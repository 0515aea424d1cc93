"""Finding the things near a place, at a cost that does not grow with how many there are."""

import math

import numpy as np
import shapely
from numpy.typing import NDArray

from cellfix.site.frame import LocalFrame

_SHORTEST_DEGREE_M = 110_500.0


class NearbyIndex:
    """A spatial index of Shapely geometries whose x is the longitude and y the latitude."""

    def __init__(self, geometries: NDArray[np.object_]) -> None:
        self._tree = shapely.STRtree(geometries)

    def around(self, frame: LocalFrame, distance_m: float) -> NDArray[np.intp]:
        """The sorted indices of at least all that lie within this distance, east and north, of the frame's origin."""
        lat_deg = distance_m / _SHORTEST_DEGREE_M
        lon_deg = lat_deg / math.cos(math.radians(min(abs(frame.lat) + lat_deg, 89.999)))
        lon = frame.lon + np.array([-360, 0, 360])  # the box may cross the antimeridian
        boxes = shapely.box(lon - lon_deg, frame.lat - lat_deg, lon + lon_deg, frame.lat + lat_deg)
        return np.unique(self._tree.query(boxes)[1])
