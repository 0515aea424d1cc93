"""Weighing which sites were heard lately, and which were not."""

import math
from dataclasses import dataclass, field

from cellfix.tracking import params
from cellfix.tracking.particles import Particles
from cellfix.tracking.sensors.beam_angle.detection import DetectionModel
from cellfix.tracking.sensors.beam_angle.neighbourhood import Neighbourhood


@dataclass(eq=False)
class SiteDetections:
    """A log that is silent altogether says nothing."""

    model: DetectionModel
    heard: set[int] = field(default_factory=set)  # rows of the cell sheet, since the last update
    off_air_odds: dict[int, float] = field(default_factory=dict)  # of the silent sites, by their first row
    time_s: float = -math.inf  # of the last update

    def due_s(self, time_s: float, report_interval_s: float) -> float:
        """The time that an update would stand for, or 0 if none is due."""
        elapsed_s = time_s - self.time_s
        if elapsed_s < params.DETECTION_INTERVAL_S or not self.heard:
            return 0.0
        return min(elapsed_s, max(2 * params.DETECTION_INTERVAL_S, report_interval_s))

    def weigh(self, particles: Particles, around: Neighbourhood, travelled_m: float) -> float:
        """Returns the log odds for the cloud's being in the wrong place."""
        cloud, model = particles.predicted, self.model
        heard = {around.site_of.get(row) for row in self.heard}
        self.heard, self.time_s = set(), particles.time_s
        exponent = min(travelled_m / params.DETECTION_DECORRELATION_M, 1)
        trust = exponent / (1 + (cloud.radius95_m / params.LEARNS_WITHIN_M) ** 2)
        ranges_m = {site: math.hypot(site.east_m - cloud.east_m, site.north_m - cloud.north_m) for site in around.sites}
        reach_m = model.reach_m + cloud.radius95_m
        silent = [site for site in around.sites if site not in heard and ranges_m[site] < reach_m]
        lost_log_odds, off_air = 0.0, {}
        for site in [site for site in around.sites if site in heard]:
            chance, in_sight = model.weigh(particles, site, True, exponent)
            lost_log_odds += exponent * max(math.log(params.SURPRISING_DETECTION / chance), 0)
            model.learn(ranges_m[site], in_sight, True, trust)
        exponent = min(travelled_m / params.SILENCE_DECORRELATION_M, 1)
        for site in sorted(silent, key=ranges_m.__getitem__)[: params.MOST_SILENT_SITES]:
            # Sheets list sites that are switched off. One that stays silent where it should be heard stops counting.
            odds = self.off_air_odds.get(site.panels[0].row, params.OFF_AIR_ODDS)
            chance, in_sight = model.weigh(particles, site, False, exponent / (1 + odds))
            off_air[site.panels[0].row] = min(odds / (1 - chance) ** exponent, 1e6)
            model.learn(ranges_m[site], in_sight, False, trust)
        self.off_air_odds = off_air
        return lost_log_odds
