"""What goes into a tracker, and what comes out."""

import math
from typing import NamedTuple

from numpy.typing import ArrayLike

from cellfix.maps.reports import UNKNOWN
from cellfix.tracking.fixes import DEFAULT_ACCURACY_M


class Beam(NamedTuple):
    """One transmitter heard at one time, in Unix seconds: a beam of a cell, or with no SSB index the whole cell."""

    time_s: float
    pci: int = UNKNOWN
    ssb: int = UNKNOWN
    arfcn: int = UNKNOWN
    rsrp_dbm: float = math.nan
    rat: str = "NR"  # or "LTE"
    cell_id: int = UNKNOWN  # the global identity: ECI or NCI


class Position(NamedTuple):
    """A fix from GNSS or CSI. Its error is the 2×2 east-north covariance if given, or else a 68% radius."""

    time_s: float
    lat: float
    lon: float
    accuracy_m: float = DEFAULT_ACCURACY_M
    covariance_m2: ArrayLike | None = None
    source: str = ""  # receivers' errors drift separately, so give each its own name


Measurement = Beam | Position


class Fix(NamedTuple):
    """A row of a track. The ellipse's semi-axes hold 95%."""

    time_s: float
    lat: float
    lon: float
    radius95_m: float
    status: str
    speed_mps: float
    heading_deg: float
    ellipse_major_m: float
    ellipse_minor_m: float
    ellipse_azimuth_deg: float
