"""The site file: stations, their array and band, and the scene to trace. Axes are x east, y north and z up."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from cellfix.errors import InputError
from cellfix.site.antennas import SLANTS_DEG, rotation
from cellfix.site.frame import Floats, LocalFrame
from cellfix.storage import PathLike

LIGHT_SPEED = 299_792_458.0
MAX_COORDINATE_M = 1e5  # single precision still resolves a centimetre here
MAX_VALUES_PER_SAMPLE = 2**22
_MAX_FILE_BYTES = 2**20
_DRAWINGS = (".obj", ".ply", ".gltf", ".glb", ".geojson", ".json")

Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE_M, le=MAX_COORDINATE_M)]
Point = tuple[Coordinate, Coordinate, Coordinate]


class Settings(BaseModel):
    """Checked, unchangeable values. A misspelt key is an error, so it never leaves a default in force."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def checked(cls, source: object, values: bytes | str | dict) -> Self:
        """Build from JSON or a dictionary. A fault names `source` and the key."""
        try:
            return cls.model_validate(values) if isinstance(values, dict) else cls.model_validate_json(values)
        except ValidationError as fault:
            causes = [
                f"{'.'.join(map(str, error['loc']))}: {error['msg'].removeprefix('Value error, ')}".removeprefix(": ")
                for error in fault.errors()[:3]
            ]
            raise InputError(f"{source}: {'; '.join(causes)}") from None


class PlanarArray(Settings):
    """A panel. Antenna = (polarisation × columns + column) × rows + row, from the top, and from the right looking the
    way that it faces. `polarization` and `pattern` have Sionna's meanings."""

    rows: int = Field(ge=1)
    columns: int = Field(ge=1)
    spacing_wavelengths: float = Field(default=0.5, gt=0)
    polarization: Literal["V", "H", "VH", "cross"] = "V"
    pattern: Literal["iso", "dipole", "hw_dipole", "tr38901"] = "iso"

    @property
    def shape(self) -> tuple[int, int, int]:
        """Its polarisations, columns and rows."""
        return len(SLANTS_DEG[self.polarization]), self.columns, self.rows

    @property
    def ports(self) -> int:
        return math.prod(self.shape)

    @property
    def places(self) -> NDArray[np.int64]:
        """[port, 3]: each one's polarisation, column and row."""
        return np.indices(self.shape).reshape(3, -1).T


class Station(Settings):
    """Measured CSI needs only the name; tracing needs the position too."""

    name: str
    position_m: Point | None = None
    azimuth_deg: float = 0.0
    tilt_deg: float = Field(default=0.0, ge=-180, le=180)  # downward
    roll_deg: float = 0.0  # clockwise, looking the way that it faces
    array: PlanarArray | None = None  # in place of the site's

    @property
    def axes(self) -> Floats:
        """[3, 3]: its columns are forward, left and up."""
        return rotation(self.azimuth_deg, self.tilt_deg, self.roll_deg)


class Origin(Settings):
    """Where x = y = 0 is on the Earth."""

    lat: float = Field(ge=-90, le=90)
    lon: float = Field(ge=-180, le=180)

    @property
    def frame(self) -> LocalFrame:
        return LocalFrame(self.lat, self.lon)


class Site(Settings):
    """Everything that fixes the meaning of a CSI array [sample, station, antenna, subcarrier]."""

    carrier_hz: float = Field(ge=1e8, le=1e12)
    bandwidth_hz: float | None = Field(default=None, ge=1e3)
    subcarrier_spacing_hz: float | None = Field(default=None, ge=1e2)
    subcarriers: int = Field(ge=1)
    array: PlanarArray | None = None  # of the stations that have none of their own
    stations: tuple[Station, ...] = Field(min_length=1)
    origin: Origin | None = None
    scene: str | None = None  # the name of a Sionna scene, a Mitsuba XML file, or a drawing
    materials: tuple[tuple[str, str], ...] = ()  # a drawing's names, each with the ITU material that it stands for
    max_depth: int = Field(default=3, ge=0, le=8)
    area_min_m: Point | None = None
    area_max_m: Point | None = None

    @field_validator("materials", mode="before")
    @classmethod
    def _as_pairs(cls, value: Any) -> Any:
        """A site must be hashable, which a dictionary is not."""
        return tuple(value.items()) if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.arrays) < len(self.stations):
            raise ValueError("array: give one for the site, or one for every station")
        if self.bandwidth_hz is None and self.subcarrier_spacing_hz is None:
            raise ValueError("give bandwidth_hz or subcarrier_spacing_hz")
        if len({station.name for station in self.stations}) < len(self.stations):
            raise ValueError("two stations have the same name")
        if (self.area_min_m is None) != (self.area_max_m is None):
            raise ValueError("give both area_min_m and area_max_m, or neither")
        if self.area_min_m and self.area_max_m and np.any(np.greater(self.area_min_m, self.area_max_m)):
            raise ValueError("area_min_m exceeds area_max_m")
        if len(self.stations) * self.antennas * self.subcarriers > MAX_VALUES_PER_SAMPLE:
            raise ValueError(f"stations × antennas × subcarriers exceeds the limit of {MAX_VALUES_PER_SAMPLE:,}")
        return self

    @property
    def arrays(self) -> list[PlanarArray]:
        """Each station's."""
        return [array for station in self.stations if (array := station.array or self.array)]

    @property
    def antennas(self) -> int:
        """The most ports at a station."""
        return max(array.ports for array in self.arrays)

    @property
    def csi_shape(self) -> tuple[int, int, int]:
        return len(self.stations), self.antennas, self.subcarriers

    @property
    def spacing_hz(self) -> float:
        return self.subcarrier_spacing_hz or (self.bandwidth_hz or 0.0) / self.subcarriers

    @property
    def offsets_hz(self) -> Floats:
        """Each subcarrier's distance from the carrier."""
        return (np.arange(self.subcarriers, dtype=float) - self.subcarriers // 2) * self.spacing_hz

    @property
    def wavelength_m(self) -> float:
        return LIGHT_SPEED / self.carrier_hz

    @property
    def station_positions_m(self) -> Floats:
        """[station, 3], NaN where unknown."""
        return np.array([station.position_m or (np.nan,) * 3 for station in self.stations])

    @property
    def antenna_offsets_wavelengths(self) -> Floats:
        """[station, antenna, 3]: each antenna's place relative to its array's centre, in scene axes."""
        offsets = np.zeros((len(self.stations), self.antennas, 3))
        for own, array, steps in zip(offsets, self.arrays, self.step_axes_wavelengths, strict=True):
            own[: array.ports] = (array.places[:, 1:] - (np.array(array.shape[1:]) - 1) / 2) @ steps
        return offsets

    @property
    def step_axes_wavelengths(self) -> Floats:
        """[station, 2, 3]: from an antenna to the next column's, and to the next row's."""
        spacing = np.array([array.spacing_wavelengths for array in self.arrays])[:, None, None]
        return spacing * np.array([station.axes.T[1:] for station in self.stations]) * [[1], [-1]]

    @property
    def antenna_polarisations(self) -> NDArray[np.int64]:
        """[station, antenna]: 0 or 1, and −1 for the padding of a station with fewer ports."""
        slots = np.full((len(self.stations), self.antennas), -1)
        for own, array in zip(slots, self.arrays, strict=True):
            own[: array.ports] = array.places[:, 0]
        return slots

    @property
    def is_vertical(self) -> bool:
        """Whether every antenna is upright and vertically polarised, and so deaf to the horizontal field."""
        upright = not any(station.tilt_deg or station.roll_deg for station in self.stations)
        return upright and all(array.polarization == "V" for array in self.arrays)

    @property
    def has_drawing(self) -> bool:
        return (self.scene or "").lower().endswith(_DRAWINGS)

    def radio_differences(self, other: Site) -> list[str]:
        """Why CSI from `other` would mean something else here. The scene and the area do not matter."""
        pairs: dict[str, tuple[object, object]] = {
            "station count": (len(self.stations), len(other.stations)),
            "subcarriers": (self.subcarriers, other.subcarriers),
            "carrier_hz": (round(self.carrier_hz), round(other.carrier_hz)),
            "subcarrier_spacing_hz": (round(self.spacing_hz), round(other.spacing_hz)),
        }
        if len(self.stations) == len(other.stations):
            for number, (own, given) in enumerate(zip(self.stations, other.stations, strict=True), 1):
                pairs[f"station {number} array"] = (own.array or self.array, given.array or other.array)
                if own.position_m and given.position_m:
                    pairs[f"station {number} position_m"] = (own.position_m, given.position_m)
                    for angle in ("azimuth_deg", "tilt_deg", "roll_deg"):
                        pairs[f"station {number} {angle}"] = (getattr(own, angle) % 360, getattr(given, angle) % 360)
                else:
                    pairs[f"station {number} name"] = (own.name, given.name)
        return [f"{name} is {given}, not {own}" for name, (own, given) in pairs.items() if own != given]


def read_site(path: PathLike) -> Site:
    """Read a site file. A scene file is found relative to it."""
    file = Path(path)
    if not file.is_file() or file.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(f"{file}: expected a site file: JSON, of at most 1 MB")
    site = Site.checked(file, file.read_text("utf-8-sig", errors="replace"))
    if site.scene and site.scene.lower().endswith((".xml", *_DRAWINGS)):
        return site.model_copy(update={"scene": str((file.parent / site.scene).resolve())})
    return site
