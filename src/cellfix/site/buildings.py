"""Building footprints."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Buildings:
    """Valid Shapely polygons, holes included, with x the longitude and y the latitude."""

    footprints: NDArray[np.object_]
