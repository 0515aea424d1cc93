"""The beams that a walker hears, drawn from surveys (mm-NOLOC section 5.3)."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from cellfix.maps.map import BeamMap, angle_bin
from cellfix.maps.reports import SSB_COUNT, Reports
from cellfix.simulation.city import City
from cellfix.simulation.powers import Shadowing, fading_db
from cellfix.simulation.walks import slow_noise
from cellfix.site.frame import Floats, wrap_deg
from cellfix.site.stations import Settings

_BLOCKAGE_S = 4.0
_FADING_LINKS = 32  # more than are heard at once


class RadioSettings(Settings):
    """What a phone hears."""

    range_m: float = Field(default=120, gt=0, le=2000)
    range_spread: float = Field(default=0, ge=0, le=1, description="relative change of range with shadowing")
    blockage: float = Field(default=0, ge=0, lt=1, description="share of the time that a link is blocked")
    persistence_m: float = Field(default=0, ge=0, le=1000, description="mean distance over which a beam sticks")
    wild_share: float = Field(default=0, ge=0, le=1, description="share of reports with a random beam")
    reflected_share: float = Field(default=0, ge=0, lt=1, description="share of hidden places that hear the gNB anyway")
    serving_only: bool = False
    powers: bool = Field(default=False, description="whether each beam's power is logged")


def hear(
    city: City,
    patterns: Sequence[BeamMap],
    time_s: Floats,
    grid_m: Floats,
    settings: RadioSettings,
    shadowing: Shadowing,
    random: np.random.Generator,
) -> Reports:
    """One walk's reports, which carry its true positions. gNB number n behaves like `patterns[n % len(patterns)]`."""
    elapsed_s = time_s - time_s[0]
    travelled_m = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(grid_m @ city.axes, axis=0), axis=1))])
    links = [np.empty((4, 0))]
    for gnb, azimuth_deg in enumerate(city.true_azimuth_deg):
        east_m, north_m = ((grid_m - city.gnb_m[gnb]) @ city.axes).T
        distance_m = np.hypot(east_m, north_m)
        steps = np.flatnonzero(distance_m < settings.range_m * np.exp(3 * settings.range_spread))
        moved_m = travelled_m[steps]
        shadowed_m = distance_m[steps] * np.exp(settings.range_spread * slow_noise(moved_m, 10, random))
        reflected = _spells(moved_m, 10, settings.reflected_share, random)
        heard = (shadowed_m < settings.range_m) & (city.in_sight(gnb, grid_m[steps]) | reflected)
        heard &= ~_spells(elapsed_s[steps], _BLOCKAGE_S, settings.blockage, random)
        steps = steps[heard]

        angle_deg = wrap_deg(np.degrees(np.arctan2(east_m[steps], north_m[steps]))[:, None] - azimuth_deg)
        panel = np.abs(angle_deg).argmin(1)
        table = patterns[gnb % len(patterns)].probability[0, angle_bin(angle_deg[np.arange(len(steps)), panel])]
        ssb = _draw_beams(table, panel, travelled_m[steps], settings, random)
        links.append(np.stack([steps, shadowed_m[heard], gnb * len(azimuth_deg) + panel, ssb]))

    rows = np.concatenate(links, axis=1)
    step, _, cell, ssb = rows[:, np.lexsort(rows[1::-1])].astype(np.int32)
    if settings.serving_only:
        step, strongest = np.unique(step, return_index=True)
        cell, ssb = cell[strongest], ssb[strongest]
    lat, lon = city.geodetic(grid_m[step])
    reports = Reports.of(time_s[step], pci=city.cells.pci[cell], ssb=ssb, lat=lat, lon=lon)
    if settings.powers:
        sender, place_m = cell // city.true_azimuth_deg.shape[1], grid_m[step] @ city.axes
        range_m = np.linalg.norm(place_m - city.gnb_m[sender] @ city.axes, axis=1)
        faded_db = fading_db(travelled_m, _FADING_LINKS, random.spawn(1)[0])[step, sender % _FADING_LINKS]
        reports.rsrp_dbm[:] = (-45 - 22 * np.log10(range_m + 5) + shadowing.db(sender, place_m) + faded_db).round(1)
    return reports


def _stretches(clock: Floats, mean_length: float, random: np.random.Generator) -> np.ndarray:
    """Whether a new stretch starts at each sample, for stretches of exponential length on this clock."""
    return random.random(len(clock)) >= np.exp(-np.diff(clock, prepend=-np.inf) / mean_length)


def _held(values: np.ndarray, fresh: np.ndarray) -> np.ndarray:
    return values[np.maximum.accumulate(np.where(fresh, np.arange(len(fresh)), 0))]


def _spells(clock: Floats, mean_length: float, share: float, random: np.random.Generator) -> np.ndarray:
    return _held(random.random(len(clock)) < share, _stretches(clock, mean_length, random))


def _draw_beams(
    table: np.ndarray, panel: np.ndarray, travelled_m: Floats, settings: RadioSettings, random: np.random.Generator
) -> np.ndarray:
    cumulative = table.cumsum(1)
    ssb = (cumulative < random.random((len(table), 1)) * cumulative[:, -1:]).sum(1)
    if settings.persistence_m:
        ssb = _held(ssb, _stretches(travelled_m, settings.persistence_m, random) | (np.diff(panel, prepend=-1) != 0))
    return np.where(random.random(len(ssb)) < settings.wild_share, random.integers(SSB_COUNT, size=len(ssb)), ssb)
