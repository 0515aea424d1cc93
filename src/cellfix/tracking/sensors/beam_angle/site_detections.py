"""Weighing which sites were heard lately, and which were not."""

import math
from dataclasses import dataclass, field

from cellfix.tracking import params
from cellfix.tracking.particles import Particles
from cellfix.tracking.sensors.beam_angle.detection import DetectionModel
from cellfix.tracking.sensors.beam_angle.influence import SiteInfluence
from cellfix.tracking.sensors.beam_angle.neighbourhood import Neighbourhood
from cellfix.tracking.sensors.beam_angle.sheet_errors import SheetErrors


@dataclass(eq=False)
class SiteDetections:
    """A log that is silent altogether says nothing."""

    model: DetectionModel
    sheet: SheetErrors
    influence: SiteInfluence
    heard_hidden: dict[int, float] = field(default_factory=dict)  # detections from out of sight, by site
    # By row of the cell sheet, since the last update: the time of the last step at which it was heard.
    heard_s: dict[int, float] = field(default_factory=dict)
    off_air_odds: dict[int, float] = field(default_factory=dict)  # of the silent sites
    last_heard_s: dict[int, float] = field(default_factory=dict)  # by site
    time_s: float = -math.inf  # of the last update

    def hear(self, row: int, time_s: float, step_time_s: float) -> None:
        if time_s - step_time_s <= params.DETECTION_NEAR_S or row not in self.heard_s:
            self.heard_s[row] = step_time_s if time_s - step_time_s <= params.DETECTION_NEAR_S else -math.inf

    def due_s(self, time_s: float, speed_mps: float, report_interval_s: float) -> float:
        """The time that an update would stand for, or 0 if none is due."""
        elapsed_s, interval_s = (
            time_s - self.time_s,
            max(params.DETECTION_INTERVAL_M / speed_mps, params.DETECTION_INTERVAL_S),
        )
        if elapsed_s < interval_s or not self.heard_s:
            return 0.0
        return min(elapsed_s, max(2 * interval_s, report_interval_s))

    def weigh(self, particles: Particles, around: Neighbourhood, travelled_m: float) -> float:
        """Returns the log odds for the cloud's being in the wrong place."""
        cloud, model = particles.predicted, self.model
        heard = {around.site_of.get(row) for row in self.heard_s}
        rows = [row for row, time_s in self.heard_s.items() if time_s == particles.time_s and row in around.site_of]
        heard_here = list(dict.fromkeys(around.site_of[row] for row in sorted(rows)))
        model.count_heard(len(heard_here))
        self.heard_s, self.time_s = {}, particles.time_s
        usual = min(travelled_m / params.DETECTION_DECORRELATION_M, 1)
        trust = usual / (1 + (cloud.radius95_m / params.LEARNS_WITHIN_M) ** 2)
        in_reach = around.sites_within(cloud.east_m, cloud.north_m, model.reach_m + cloud.radius95_m)
        lost_log_odds, off_air = 0.0, {}
        for site in heard_here:
            is_news = particles.time_s - self.last_heard_s.get(site.key, -math.inf) > params.SITE_IS_NEWS_AFTER_S
            exponent = max(usual, params.NEW_SITE_EXPONENT * is_news)
            self.last_heard_s[site.key] = particles.time_s
            # A footprint may be an open roof, or the site may stand elsewhere. Then it goes on being heard.
            hidden, listed = self.heard_hidden.get(site.key, 0.0), 1 - self.sheet.misplaced_share(site.key)
            leak = (params.SIGHT_WORTH * model.leak + hidden) / (params.SIGHT_WORTH + hidden)
            chance, in_sight, _, gain = model.weigh(particles, site, True, exponent * listed, leak)
            self.influence.weigh(particles, site.key, gain)
            self.heard_hidden[site.key] = hidden + exponent * leak * (1 - in_sight) / (leak * (1 - in_sight) + in_sight)
            lost_log_odds += exponent * listed * max(math.log(params.SURPRISING_DETECTION / chance), 0)
            model.learn(range_m := site.distance_m(cloud), in_sight, True, trust * listed)
            range_m -= cloud.radius95_m / 3
            if_nearer = model.chance_at(range_m - params.MISPLACED_BY_M) / model.chance_at(range_m)
            if if_nearer > 2:
                self.sheet.favour_misplaced(site.key, exponent * math.log(if_nearer / 2))
        serving = None
        if model.lists_serving_alone:
            serving = heard_here[0] if len(heard_here) == 1 else None
            in_reach = in_reach if serving else []
        exponent = min(travelled_m / (params.SERVING_DECORRELATION_M if serving else params.SILENCE_DECORRELATION_M), 1)
        for site in [site for site in in_reach if site not in heard][: params.MOST_SILENT_SITES]:
            # Sheets list sites that are switched off. One that stays silent where it should be heard stops counting.
            odds = self.off_air_odds.get(site.key, params.OFF_AIR_ODDS)
            on_air = exponent / (1 + odds)
            chance, in_sight, stronger, gain = model.weigh(particles, site, False, on_air, model.leak, serving)
            self.influence.weigh(particles, site.key, gain)
            off_air[site.key] = min(odds / (1 - chance) ** exponent, 1e6)
            model.learn(site.distance_m(cloud), in_sight, False, trust * stronger)
        self.off_air_odds = off_air if in_reach else self.off_air_odds
        self.last_heard_s = {key: time_s for key, time_s in self.last_heard_s.items() if key in around.site_of}
        self.heard_hidden = {key: count for key, count in self.heard_hidden.items() if key in around.site_of}
        return lost_log_odds
