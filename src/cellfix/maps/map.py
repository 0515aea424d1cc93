"""The stored map: P(SSB index | angle), a radio map, or both."""

import zipfile
import zlib
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cellfix.errors import InputError
from cellfix.maps.reports import MMWAVE_MIN_ARFCN, SSB_COUNT
from cellfix.site.cells import NO_ARFCN
from cellfix.site.frame import Floats
from cellfix.storage import PathLike, replacing

if TYPE_CHECKING:
    from cellfix.maps.radio.map import RadioMap

FORMAT_VERSION = 2
ANGLE_COUNT = 720
ANGLE_STEP_DEG = 360 / ANGLE_COUNT
ANGLES_DEG = np.arange(ANGLE_COUNT) * ANGLE_STEP_DEG - 180
MAX_RINGS = 3
MAX_MAP_BYTES = 2 << 30
_VERSION_1_ENTRIES = 9  # the first fields of BeamMap
_BAND_WIDTH = 0.12  # as a share of the carrier: joins a band's carriers, and parts 24, 28 and 39 GHz


def carrier_hz(arfcn: ArrayLike) -> Floats:
    """The frequency of an NR-ARFCN (3GPP TS 38.104, table 5.4.2.1-1)."""
    return np.interp(np.asarray(arfcn), [0, 600_000, MMWAVE_MIN_ARFCN, 3_279_165], [0, 3e9, 24.25008e9, 99.99996e9])


def in_band(arfcn: ArrayLike, band_arfcn: int) -> NDArray[np.bool_]:
    """Which carriers are in the band of `band_arfcn`, or in any mmWave band if that is unknown. Unknown ones pass."""
    arfcn = np.asarray(arfcn)
    if band_arfcn == NO_ARFCN:
        return (arfcn == NO_ARFCN) | (arfcn >= MMWAVE_MIN_ARFCN)
    centre_hz = carrier_hz(band_arfcn)
    return (arfcn == NO_ARFCN) | (np.abs(carrier_hz(arfcn) - centre_hz) <= _BAND_WIDTH * centre_hz)


@dataclass(frozen=True, eq=False)
class BeamMap:
    """How likely each beam is at each angle from a panel, clockwise from its azimuth; and what is heard where."""

    probability: NDArray[np.float32]  # [range ring, ANGLES_DEG, SSB index]; sums to 1 over the index
    sector_deg: float  # a panel is heard this far to either side; 180 for a PCI per gNB
    source: str  # what it was calibrated on, in words
    angle_error_deg: float = 0.0  # how far a panel may point from its azimuth, beyond what the table shows
    lead_s: float = 0.0  # a report shows where the logger's GNSS puts the device this much later
    arfcn: int = NO_ARFCN  # a carrier in the map's band; NO_ARFCN stands for mmWave
    ring_edges_m: Floats = field(default_factory=lambda: np.empty(0))
    # [cell, (pci, lat, lon, azimuth_deg)]: measured azimuths; NaN marks a cell that is not where it is listed
    panels: Floats = field(default_factory=lambda: np.empty((0, 4)))
    # [point, (lat, lon, heading_deg)]: where devices travelled
    routes: Floats = field(default_factory=lambda: np.empty((0, 3)))
    route_width_m: float = 3.0  # how far one journey along a route strays from another
    vehicle_share: float = np.nan  # of the survey's passes, if known
    radius_scales: Floats = field(default_factory=lambda: np.ones(2))  # live and smoothed, from held-out passes
    # [cell, (pci, listed azimuth_deg, measured one)]: in place of `panels`, where positions must not be kept
    azimuths: Floats = field(default_factory=lambda: np.empty((0, 3)))
    spots: float = 500.0  # how much survey is behind `probability`, in stays at one place
    radio: RadioMap | None = None

    @classmethod
    def without_angles(cls, radio: RadioMap, source: str) -> BeamMap:
        return cls(np.empty((0, ANGLE_COUNT, SSB_COUNT), np.float32), 180.0, source, radio=radio)

    @property
    def has_angles(self) -> bool:
        return len(self.probability) > 0

    def __post_init__(self) -> None:
        rings = len(self.ring_edges_m) + (self.has_angles or self.radio is None)
        if rings > MAX_RINGS or self.probability.shape != (rings, ANGLE_COUNT, SSB_COUNT):
            raise InputError(f"the beam table has the shape {self.probability.shape}, for {rings} range rings")
        if not ((self.probability >= 0).all() and np.allclose(self.probability.sum(-1), 1, atol=1e-3)):
            raise InputError("the beam table does not hold probabilities")
        widths = self.panels.shape[1:], self.routes.shape[1:], self.azimuths.shape[1:]
        if widths != ((4,), (3,), (3,)) or not np.isfinite(self.routes).all():
            raise InputError("the measured panels or routes are damaged")
        if not (
            0 < self.sector_deg <= 180
            and 0 <= self.angle_error_deg <= 90
            and 0 < self.route_width_m <= 10
            and abs(self.lead_s) <= 10
            and self.radius_scales.shape == (2,)
            and (self.radius_scales > 0).all()
            and 0 <= self.spots < 1e12
        ):
            raise InputError("a width, error or time in it is out of range")

    @cached_property
    def seen(self) -> NDArray[np.bool_]:
        """[SSB index]: whether the calibration met that beam at all."""
        return np.asarray(self.probability.any(axis=(0, 1)))

    def accepts(self, arfcn: ArrayLike) -> NDArray[np.bool_]:
        """Which carriers are in this map's band."""
        return in_band(arfcn, self.arfcn)

    def save(self, path: PathLike) -> None:
        """Write a compressed NumPy archive, with no pickle in it."""
        content = {entry.name: getattr(self, entry.name) for entry in fields(self) if entry.name != "radio"}
        if self.radio:
            from cellfix.maps.radio.stored import to_arrays

            content |= to_arrays(self.radio)
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, cellfix_beam_map=FORMAT_VERSION, **content)

    @classmethod
    def load(cls, path: PathLike) -> BeamMap:
        """Read a map that `save` wrote."""
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_MAP_BYTES:
                    raise InputError(f"it unpacks to more than the limit of {MAX_MAP_BYTES >> 20} MB")
            with np.load(path, allow_pickle=False) as stored:
                if not 1 <= (version := int(stored["cellfix_beam_map"])) <= FORMAT_VERSION:
                    raise InputError(f"it has format version {version}; upgrade cellfix, which reads {FORMAT_VERSION}")
                names = [entry.name for entry in fields(cls) if entry.name != "radio"]
                arrays = {name: stored[name] for name in names[: _VERSION_1_ENTRIES if version == 1 else None]}
                content = {name: array if array.ndim else array.item() for name, array in arrays.items()}
                if any(name.startswith("radio_") for name in stored):
                    from cellfix.maps.radio.stored import from_arrays  # it loads Numba

                    content["radio"] = from_arrays(stored)
            return cls(**content)
        except InputError as fault:
            raise InputError(f"{path}: {fault}") from None
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, EOFError, MemoryError) as fault:
            raise InputError(f"{path}: not a whole beam map ({fault}); make one with cellfix calibrate") from None


def blur_angles(table: NDArray[np.floating | np.bool_], sigma_deg: float, axis: int = -2) -> Floats:
    """Smooth a table over ANGLES_DEG with a Gaussian that wraps around the circle."""
    kernel = np.exp(-0.5 * (np.fft.ifftshift(ANGLES_DEG) / max(sigma_deg, 1e-3)) ** 2)
    spectrum = np.fft.rfft(np.moveaxis(table, axis, -1).astype(float)) * np.fft.rfft(kernel / kernel.sum())
    return np.moveaxis(np.maximum(np.fft.irfft(spectrum, ANGLE_COUNT), 0), -1, axis)


def angle_bin(angle_deg: ArrayLike) -> NDArray[np.intp]:
    """The index of the nearest of ANGLES_DEG."""
    return np.rint((np.asarray(angle_deg) + 180) / ANGLE_STEP_DEG).astype(np.intp) % ANGLE_COUNT
