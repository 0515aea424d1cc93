"""Signal powers: shadowing that belongs to the place, and the scans of a sub-6 GHz macro network."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field
from scipy.spatial import KDTree

from cellfix.maps.reports import Reports
from cellfix.simulation.city import PCI_COUNT, City
from cellfix.site.frame import Floats, wrap_deg
from cellfix.site.stations import Settings

MACRO_ARFCN = 643_296  # 3.65 GHz
_WAVES = 16
_SHADOWING_DB = 7.0
_SHADOWING_M = (12.0, 50.0)  # half the waves have each scale
_FADING_DB, _BEAM_FADING_DB = 2.5, 1.5
_FADING_M = 0.5
_SECTORS = 3
_SITES_IN_REACH = 5
_WEAKEST_DBM = -130.0


class MacroSettings(Settings):
    """A network of three-sector sites, and what a logger keeps of it."""

    spacing_m: float = Field(default=300, ge=50, le=5000, description="mean distance between sites")
    beams: int = Field(default=1, ge=1, le=8, description="per cell; with one, no SSB index is logged")
    reported: int = Field(default=6, ge=1, le=120, description="how many of the strongest are logged")
    rate_hz: float = Field(default=1, ge=0.05, le=10, description="scans per second")


@dataclass(frozen=True, eq=False)
class Shadowing:
    """A smooth random field for each site, as a sum of plane waves."""

    wave_per_m: Floats  # [site, wave, (east, north)]
    phase: Floats

    @classmethod
    def draw(cls, sites: int, random: np.random.Generator) -> Shadowing:
        scale_m = np.repeat(_SHADOWING_M, _WAVES // 2)[:, None]
        return cls(random.normal(size=(sites, _WAVES, 2)) / scale_m, random.uniform(0, 2 * np.pi, (sites, _WAVES)))

    def db(self, site: np.ndarray, place_m: Floats) -> Floats:
        """At places [..., (east, north)], for the site of each."""
        turn = np.einsum("...wa,...a->...w", self.wave_per_m[site], place_m) + self.phase[site]
        return np.asarray(_SHADOWING_DB * (2 / _WAVES) ** 0.5 * np.cos(turn).sum(-1))


def fading_db(travelled_m: Floats, links: int, random: np.random.Generator) -> Floats:
    """[time, link]. It is new after half a metre, so a parked device keeps its own."""
    _, spot = np.unique(travelled_m // _FADING_M, return_inverse=True)
    return random.normal(0, _FADING_DB, (spot.max(initial=0) + 1, links))[spot] + random.normal(
        0, 0.5, (len(spot), links)
    )


@dataclass(frozen=True, eq=False)
class MacroNetwork:
    """Its PCIs repeat once it has more than 336 sites."""

    city: City
    settings: MacroSettings
    sites: KDTree
    azimuth_deg: Floats  # [site, sector]
    pci: np.ndarray
    shadowing: Shadowing

    @classmethod
    def draw(cls, city: City, settings: MacroSettings, random: np.random.Generator) -> MacroNetwork:
        reach_m = np.abs(city.streets_m).max() + settings.spacing_m
        line_m = np.arange(-reach_m, reach_m + 1, settings.spacing_m)
        site_m = np.stack(np.meshgrid(line_m, line_m), axis=-1).reshape(-1, 2)
        site_m = (site_m + settings.spacing_m * random.uniform(-0.3, 0.3, site_m.shape)) @ city.axes
        azimuth_deg = random.uniform(0, 360, (len(site_m), 1)) + np.arange(_SECTORS) * 360 / _SECTORS
        pci = random.permutation(max(azimuth_deg.size, PCI_COUNT))[: azimuth_deg.size] % PCI_COUNT
        return cls(
            city, settings, KDTree(site_m), azimuth_deg, pci.reshape(-1, _SECTORS), Shadowing.draw(len(site_m), random)
        )

    def scan(self, time_s: Floats, grid_m: Floats, random: np.random.Generator) -> Reports:
        """A walk's scans, with its true positions."""
        settings = self.settings
        due = np.unique(np.floor((time_s - time_s[0]) * settings.rate_hz + 1e-6), return_index=True)[1]
        time_s, grid_m, place_m = time_s[due], grid_m[due], grid_m[due] @ self.city.axes
        range_m, site = self.sites.query(place_m, _SITES_IN_REACH)
        travelled_m = np.cumsum(np.linalg.norm(np.diff(place_m, axis=0, prepend=place_m[:1]), axis=1))
        link_dbm = -5 - 37 * np.log10(range_m + 30) + self.shadowing.db(site, place_m[:, None])
        link_dbm += fading_db(travelled_m, _SITES_IN_REACH, random)
        east_m, north_m = np.moveaxis(place_m[:, None] - self.sites.data[site], -1, 0)
        angle_deg = wrap_deg(np.degrees(np.arctan2(east_m, north_m))[..., None] - self.azimuth_deg[site])[..., None]
        aim_deg = (np.arange(settings.beams) + 0.5) * 120 / settings.beams - 60
        off_axis_db = np.minimum(12 * ((angle_deg - aim_deg) / (15 + 55 / settings.beams)) ** 2, 25)
        rsrp_dbm = link_dbm[..., None, None] - off_axis_db + random.normal(0, _BEAM_FADING_DB, off_axis_db.shape)
        flat_dbm = rsrp_dbm.reshape(len(time_s), -1)
        strongest = np.argsort(-flat_dbm, axis=1)[:, : settings.reported]
        step, rank = np.nonzero(np.take_along_axis(flat_dbm, strongest, 1) > _WEAKEST_DBM)
        link, sector, beam = np.unravel_index(strongest[step, rank], rsrp_dbm.shape[1:])
        lat, lon = self.city.geodetic(grid_m)
        return Reports.of(
            time_s[step],
            pci=self.pci[site[step, link], sector],
            ssb=beam if settings.beams > 1 else -1,
            arfcn=MACRO_ARFCN,
            rsrp_dbm=rsrp_dbm[step, link, sector, beam].round(1),
            lat=lat[step],
            lon=lon[step],
        )
