"""A whole simulated campaign: a city, walks through it, their beams, GNSS fixes and truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from cellfix.errors import InputError
from cellfix.maps.protractor import map_from_surveys
from cellfix.maps.reports import ReportLog, Reports
from cellfix.maps.survey import Survey
from cellfix.simulation.city import City, CitySettings, make_city
from cellfix.simulation.powers import MacroNetwork, MacroSettings, Shadowing
from cellfix.simulation.radio import RadioSettings, hear
from cellfix.simulation.walks import WalkSettings, make_walk, slow_noise
from cellfix.site.frame import Floats, LocalFrame
from cellfix.site.stations import Settings
from cellfix.tracking.fixes import Fixes, FixLog, circular_covariance

START_TIME_S = 1_800_000_000.0
MAX_REPORT_TIMES = 20_000_000


class GnssSettings(Settings):
    """A receiver whose error drifts slowly, as real ones' does."""

    accuracy_m: float = Field(default=5, gt=0, le=1000, description="68% radius")
    drift_share: float = Field(default=0.8, ge=0, le=1, description="share of the variance that drifts over about 30 s")
    outlier_share: float = Field(default=0, ge=0, le=1, description="share of fixes that are 50 to 200 m off")


@dataclass(frozen=True, eq=False)
class Scenario:
    """`gnss` and `truth` have a row a second. `start` holds each walk's first GNSS fix alone."""

    city: City
    log: ReportLog
    start: FixLog
    gnss: FixLog
    truth: FixLog


def simulate(
    surveys: Sequence[Survey],
    walks: int = 10,
    *,
    city: CitySettings | None = None,
    walk: WalkSettings | None = None,
    radio: RadioSettings | None = None,
    gnss: GnssSettings | None = None,
    macro: MacroSettings | None = None,
    seed: int = 0,
) -> Scenario:
    """Walks through one city, in which each gNB behaves like one of the surveyed ones. `macro` adds a sub-6 network."""
    walk, radio, gnss = walk or WalkSettings(), radio or RadioSettings(), gnss or GnssSettings()
    if walks * walk.duration_s * walk.rate_hz > MAX_REPORT_TIMES:
        raise InputError(f"walks × duration × rate is past the limit of {MAX_REPORT_TIMES:,} report times")
    panels = 1 if map_from_surveys(surveys).sector_deg == 180 else 3
    patterns = [map_from_surveys([survey]) for survey in surveys]
    city_random, *walk_randoms = np.random.default_rng(seed).spawn(walks + 1)
    town = make_city(city or CitySettings(), panels, city_random)
    shadowing = Shadowing.draw(len(town.gnb_m), city_random)
    network = MacroNetwork.draw(town, macro, city_random) if macro else None
    result = Scenario(town, ReportLog({}), FixLog({}), FixLog({}), FixLog({}))
    for number, random in enumerate(walk_randoms):
        device = f"walk{number:03}"
        elapsed_s, grid_m = make_walk(town, walk, random)
        time_s = START_TIME_S + number * np.ceil(2 * walk.duration_s) + elapsed_s
        reports = hear(town, patterns, time_s, grid_m, radio, shadowing, random)
        if network:
            reports = Reports.merged([reports, network.scan(time_s, grid_m, random.spawn(1)[0])])
        if len(reports):
            result.log.devices[device] = reports
        each_second = np.unique(np.floor(elapsed_s + 1e-9), return_index=True)[1]
        time_s, grid_m = time_s[each_second], grid_m[each_second]
        result.truth.devices[device] = Fixes(time_s, *town.geodetic(grid_m), np.zeros((len(time_s), 2, 2)))
        fixes = result.gnss.devices[device] = receive_gnss(town.frame, time_s, grid_m @ town.axes, gnss, random)
        result.start.devices[device] = Fixes(time_s[:1], fixes.lat[:1], fixes.lon[:1], fixes.covariance_m2[:1])
    return result


def receive_gnss(
    frame: LocalFrame, time_s: Floats, position_m: Floats, settings: GnssSettings, random: np.random.Generator
) -> Fixes:
    """Noisy fixes of positions [time, (east, north)]. The first is never an outlier."""
    covariance_m2 = circular_covariance(np.full(len(time_s), settings.accuracy_m))
    drift = np.stack([slow_noise(time_s - time_s[0], 30, random) for _ in range(2)], axis=-1)
    noise = settings.drift_share**0.5 * drift + (1 - settings.drift_share) ** 0.5 * random.normal(size=drift.shape)
    outlier = (random.random(len(time_s)) < settings.outlier_share) & (time_s > time_s[0])
    jump_m = outlier * random.uniform(50, 200, len(time_s)) * np.exp(2j * np.pi * random.random(len(time_s)))
    east_m, north_m = (position_m + noise * covariance_m2[0, 0, 0] ** 0.5).T
    return Fixes(time_s, *frame.to_geodetic(east_m + jump_m.real, north_m + jump_m.imag), covariance_m2)
