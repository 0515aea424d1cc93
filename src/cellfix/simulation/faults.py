"""Simulated inputs that are wrong in the ways that real ones are."""

from dataclasses import dataclass, replace

import numpy as np
import shapely
from pydantic import Field

from cellfix.maps.reports import ReportLog, Reports
from cellfix.simulation.scenario import Scenario
from cellfix.site.buildings import Buildings
from cellfix.site.cells import Cells
from cellfix.site.frame import Floats, LocalFrame
from cellfix.site.stations import Settings
from cellfix.tracking.fixes import Fixes, FixLog


class Faults(Settings):
    """What is wrong. With any fault of the GNSS, all its fixes are given; otherwise each walk's first alone."""

    gnss: bool = Field(default=False, description="give all the fixes in any case")
    start_error_m: float = Field(default=0, ge=0, description="of the first fix")
    frozen_after_s: float | None = Field(default=None, ge=0, description="the receiver then repeats its position")
    reflection_m: float = Field(default=0, ge=0, description="how far the fixes are pulled aside, in spells")
    reflection_s: float = Field(default=25, gt=0, description="the length of a spell; a third of the time is in one")
    reflection_onset_s: float = Field(default=0, ge=0, description="the time that the pull takes to build up")
    clock_late_s: float = Field(default=0, description="of the fixes' times")
    azimuth_error_deg: float = Field(default=0, description="added to every azimuth in the sheet")
    swapped_share: float = Field(default=0, ge=0, le=1, description="of sites, whose sectors are listed a place round")
    moved_share: float = Field(default=0, ge=0, le=1, description="of sites, which are listed in the wrong place")
    moved_m: float = Field(default=50, ge=0)
    off_air_share: float = Field(default=0, ge=0, lt=1, description="of sites, which are listed and never heard")
    cut_s: float = Field(default=0, ge=0, description="cut out of each walk's middle, with no gap in the times")
    roof_m: float = Field(default=0, ge=0, description="the side of a footprint across each walk's way")

    @property
    def gives_all_fixes(self) -> bool:
        return bool(self.gnss or self.frozen_after_s is not None or self.reflection_m or self.clock_late_s)


@dataclass(frozen=True, eq=False)
class FaultyInputs:
    """What a tracker is given, and the truth on the log's clock."""

    log: ReportLog
    cells: Cells
    fixes: FixLog
    buildings: Buildings | None
    truth: FixLog


def with_faults(scenario: Scenario, faults: Faults, seed: int = 0) -> FaultyInputs:
    """The scenario's inputs, spoilt."""
    random, city = np.random.default_rng(seed), scenario.city
    log, fixes, truth, roofs = ReportLog({}), FixLog({}), FixLog({}), []
    gnss = scenario.gnss if faults.gives_all_fixes else scenario.start
    site = np.unique(city.cells.site, return_inverse=True)[1]
    off_air = city.cells.pci[random.spawn(1)[0].random(site.max() + 1)[site] < faults.off_air_share]
    for name, reports in scenario.log.devices.items():
        path, given = scenario.truth.devices[name], gnss.devices[name]
        cut_from_s = path.time_s[0] + round(random.uniform(0.3, 0.5) * (path.time_s[-1] - path.time_s[0]))
        log.devices[name], truth.devices[name] = (
            _cut(reports[~np.isin(reports.pci, off_air)], cut_from_s, faults.cut_s),
            _cut(path, cut_from_s, faults.cut_s),
        )
        fixes.devices[name] = _spoil_fixes(_cut(given, cut_from_s, faults.cut_s), faults, city.frame, random)
        if faults.roof_m:
            roofs.append(_roof(scenario, path, faults.roof_m, random))
    footprints = np.array([*(city.buildings().footprints if len(city.blocks) else ()), *roofs], object)
    cells = _spoil_cells(city.cells, faults, city.frame, random)
    return FaultyInputs(log, cells, fixes, Buildings(footprints) if len(footprints) else None, truth)


def _cut[Timed: (Fixes, Reports)](record: Timed, from_s: float, length_s: float) -> Timed:
    kept = (record.time_s < from_s) | (record.time_s >= from_s + length_s)
    record = record[kept]
    return replace(record, time_s=record.time_s - length_s * (record.time_s >= from_s))


def _shifted(frame: LocalFrame, lat: Floats, lon: Floats, shift_m: np.ndarray) -> dict[str, Floats]:
    """By complex numbers, east + j north."""
    east_m, north_m = frame.to_local(lat, lon)
    return dict(zip(("lat", "lon"), frame.to_geodetic(east_m + shift_m.real, north_m + shift_m.imag), strict=True))


def _any_way(count: int, random: np.random.Generator) -> np.ndarray:
    return np.exp(2j * np.pi * random.random(count))


def _spoil_fixes(fixes: Fixes, faults: Faults, frame: LocalFrame, random: np.random.Generator) -> Fixes:
    elapsed_s = fixes.time_s - fixes.time_s[0]
    spell, phase_s = np.divmod(elapsed_s, 3 * faults.reflection_s)
    pull = np.clip((phase_s - 2 * faults.reflection_s) / (faults.reflection_onset_s + 1e-9), 0, 1)
    shift_m = faults.reflection_m * pull * _any_way(int(spell[-1]) + 1, random)[spell.astype(int)]
    shift_m += faults.start_error_m * (elapsed_s == 0) * _any_way(1, random)
    place = _shifted(frame, fixes.lat, fixes.lon, shift_m)
    frozen_at = len(fixes) if faults.frozen_after_s is None else np.searchsorted(elapsed_s, faults.frozen_after_s)
    shown = np.minimum(np.arange(len(fixes)), frozen_at)
    return Fixes(fixes.time_s + faults.clock_late_s, place["lat"][shown], place["lon"][shown], fixes.covariance_m2)


def _spoil_cells(cells: Cells, faults: Faults, frame: LocalFrame, random: np.random.Generator) -> Cells:
    sites, site = np.unique(cells.site, return_inverse=True)
    rank = (random.permutation(len(sites))[site] + 0.5) / len(sites)
    swapped, moved = rank < faults.swapped_share, 1 - rank < faults.moved_share
    turn_deg = faults.azimuth_error_deg + swapped * random.choice([-120, 120], len(sites))[site]
    place = _shifted(frame, cells.lat, cells.lon, moved * faults.moved_m * _any_way(len(sites), random)[site])
    return replace(cells, lat=place["lat"], lon=place["lon"], azimuth_deg=(cells.azimuth_deg + turn_deg) % 360)


def _roof(scenario: Scenario, path: Fixes, side_m: float, random: np.random.Generator) -> shapely.Polygon:
    city, at = scenario.city, int(random.uniform(0.3, 0.7) * len(path))
    centre_m = np.array(city.frame.to_local(path.lat[at], path.lon[at])) @ np.linalg.inv(city.axes)
    lat, lon = city.geodetic(centre_m + side_m / 2 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]))
    return shapely.Polygon(np.stack([lon, lat], axis=-1))
