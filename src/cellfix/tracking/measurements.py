"""What goes into a tracker, and what comes out."""

from typing import NamedTuple

from numpy.typing import ArrayLike

from cellfix.site.cells import NO_ARFCN
from cellfix.tracking.fixes import DEFAULT_ACCURACY_M


class Beam(NamedTuple):
    """One cell's strongest beam at one time, in Unix seconds."""

    time_s: float
    pci: int
    ssb: int
    arfcn: int = NO_ARFCN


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
