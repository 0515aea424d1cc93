"""A street grid with gNBs at its corners (mm-NOLOC section 5.3)."""

from dataclasses import dataclass

import numpy as np
import shapely
from pydantic import Field

from cellfix.site.buildings import Buildings
from cellfix.site.cells import NO_ARFCN, Cells
from cellfix.site.frame import Floats, LocalFrame
from cellfix.site.stations import Settings

PCI_COUNT = 1008
_POLE_CLEARANCE_M = (0.5, 4.0)  # from the walls of its corner


class CitySettings(Settings):
    """The shape of the streets, and where the gNBs stand."""

    blocks: int = Field(default=6, ge=2, le=17, description="blocks along each side")
    spacing_m: float = Field(default=100, ge=20, le=2000, description="mean distance between corners")
    street_width_m: float = Field(default=18, ge=8, le=60)
    skew_deg: float = Field(default=0, ge=-45, le=45, description="how far the streets are from square")
    gnb_share: float = Field(default=0.85, gt=0, le=1, description="share of corners with a gNB")
    buildings: bool = True
    azimuth_error_deg: float = Field(default=0, ge=0, le=90, description="spread of the listed azimuths' error")
    lat: float = Field(default=48.85, ge=-85, le=85)
    lon: float = Field(default=2.35, ge=-180, le=180)


@dataclass(frozen=True, eq=False)
class City:
    """Grid coordinates are metres along the two street directions; `axes` turns them into east and north."""

    frame: LocalFrame
    axes: Floats  # [grid axis, (east, north)]
    streets_m: Floats  # [grid axis, street]: the centre lines
    half_width_m: float  # in grid coordinates
    blocks: Floats  # [block, (low, high), grid axis]; empty with no buildings
    gnb_m: Floats  # [gNB, grid axis]
    true_azimuth_deg: Floats  # [gNB, panel]
    cells: Cells  # as listed, by gNB and then panel

    def geodetic(self, grid_m: Floats) -> tuple[Floats, Floats]:
        """Latitude and longitude of points [..., grid axis]."""
        return self.frame.to_geodetic(*np.moveaxis(grid_m @ self.axes, -1, 0))

    def buildings(self) -> Buildings:
        """The blocks as footprints."""
        corners = np.stack([self.blocks[:, [0, 1, 1, 0], 0], self.blocks[:, [0, 0, 1, 1], 1]], axis=-1)
        lat, lon = self.geodetic(corners)
        return Buildings(np.asarray(shapely.polygons(np.stack([lon, lat], axis=-1))))

    def in_sight(self, gnb: int, grid_m: Floats) -> np.ndarray:
        """Whether the straight line from a gNB to each point misses every block."""
        step = (grid_m - self.gnb_m[gnb])[:, None, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            crossing = (self.blocks - self.gnb_m[gnb]) / step
        enters, leaves = crossing.min(2).max(-1), crossing.max(2).min(-1)
        return ~((enters < leaves) & (enters < 1) & (leaves > 0)).any(1)


def make_city(settings: CitySettings, panels: int, random: np.random.Generator) -> City:
    """Draw a city whose gNBs each have this many PCIs."""
    turn = np.radians(random.uniform(0, 360) + np.array([0, 90 + settings.skew_deg]))
    axes = np.stack([np.sin(turn), np.cos(turn)], axis=-1)
    streets_m = np.cumsum(settings.spacing_m * random.uniform(0.75, 1.25, (2, settings.blocks + 1)), axis=1)
    streets_m -= streets_m.mean(axis=1, keepdims=True)
    half_width_m = min(settings.street_width_m / 2 / np.cos(np.radians(settings.skew_deg)), 0.3 * settings.spacing_m)

    walls = np.stack([streets_m[:, :-1] + half_width_m, streets_m[:, 1:] - half_width_m], axis=-1)
    blocks = np.array([np.stack([first, second], axis=-1) for first in walls[0] for second in walls[1]])

    corners = np.stack(np.meshgrid(*streets_m), axis=-1).reshape(-1, 2)
    corners = random.permutation(corners)[: max(1, round(settings.gnb_share * len(corners)))]
    offset_m = half_width_m - random.uniform(*_POLE_CLEARANCE_M, corners.shape)
    gnb_m = corners + offset_m * random.choice([-1, 1], corners.shape)
    azimuth_deg = (random.uniform(0, 360, (len(gnb_m), 1)) + np.arange(panels) * 360 / panels) % 360

    frame = LocalFrame(settings.lat, settings.lon)
    lat, lon = frame.to_geodetic(*(gnb_m @ axes).T)
    cells = Cells(
        pci=random.permutation(PCI_COUNT)[: azimuth_deg.size].astype(np.int32),
        lat=lat.repeat(panels),
        lon=lon.repeat(panels),
        azimuth_deg=(azimuth_deg + random.normal(0, settings.azimuth_error_deg, (len(gnb_m), 1))).ravel() % 360,
        arfcn=np.full(azimuth_deg.size, NO_ARFCN, np.int32),
        site=tuple(f"site{row // panels}" for row in range(azimuth_deg.size)),
        beam_map=("",) * azimuth_deg.size,
    )
    standing = blocks if settings.buildings else blocks[:0]
    return City(frame, axes, streets_m, half_width_m, standing, gnb_m, azimuth_deg, cells)
