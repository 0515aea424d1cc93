"""Weighing which sites were heard lately, and which were not."""

import math
from dataclasses import dataclass, field

from cellfix.tracking import params
from cellfix.tracking.particles import Particles
from cellfix.tracking.sensors.beam_angle.detection import DetectionModel, Presence
from cellfix.tracking.sensors.beam_angle.influence import SiteInfluence
from cellfix.tracking.sensors.beam_angle.neighbourhood import Neighbourhood, Site
from cellfix.tracking.sensors.beam_angle.sheet_errors import SheetErrors


@dataclass(eq=False)
class SiteDetections:
    """A log that is silent altogether says nothing."""

    model: DetectionModel
    sheet: SheetErrors
    influence: SiteInfluence
    # By row of the cell sheet, since the last update: the time of the last step at which it was heard.
    heard_s: dict[int, float] = field(default_factory=dict)
    off_air_odds: dict[int, float] = field(default_factory=dict)  # of the silent sites
    # By site, at its last update: whether it was heard, the time, and `travelled_m`.
    last: dict[int, tuple[bool, float, float]] = field(default_factory=dict)
    time_s: float = -math.inf  # of the last update
    travelled_m: float = 0.0  # until then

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

    def weigh(self, particles: Particles, around: Neighbourhood, travelled_m: float, mobility: float) -> float:
        """Returns the log odds for the cloud's being in the wrong place.

        `mobility` is the chance that the device moves: one that has long stood still learns nothing more.
        """
        cloud, model = particles.predicted, self.model
        heard = {around.site_of.get(row) for row in self.heard_s}
        rows = [row for row, time_s in self.heard_s.items() if time_s == particles.time_s and row in around.site_of]
        heard_here = list(dict.fromkeys(around.site_of[row] for row in sorted(rows)))
        model.count_heard(len(heard_here))
        self.heard_s, self.time_s, self.travelled_m = {}, particles.time_s, self.travelled_m + travelled_m
        fresh = mobility * min(travelled_m / params.SHADOW_M, 1)
        trust = fresh / (1 + (cloud.radius95_m / params.LEARNS_WITHIN_M) ** 2)
        in_reach = around.sites_within(cloud.east_m, cloud.north_m, model.reach_m + cloud.radius95_m)
        lost_log_odds = sum(self._weigh_heard(particles, site, mobility, trust) for site in heard_here)
        serving, off_air = None, {}
        if model.lists_serving_alone:
            serving = heard_here[0] if len(heard_here) == 1 else None
            in_reach = in_reach if serving else []
        for site in [site for site in in_reach if site not in heard][: params.MOST_SILENT_SITES]:
            # Sheets list sites that are switched off. One that stays silent where it should be heard stops counting.
            odds = self.off_air_odds.get(site.key, params.OFF_AIR_ODDS)
            presence, exponent = self._presence(site, False), params.SILENCE_EXPONENT * mobility / (1 + odds)
            found = model.likelihood(particles, site, presence, exponent, serving)
            self.influence.weigh(particles, site.key, found.log_likelihood)
            off_air[site.key] = min(odds / (1 - found.chance) ** fresh, 1e6)
            model.learn(site.distance_m(cloud), found.in_sight, False, trust * found.stronger)
        self.off_air_odds = off_air if in_reach else self.off_air_odds
        self.last = {key: last for key, last in self.last.items() if key in around.site_of}
        return lost_log_odds

    def _weigh_heard(self, particles: Particles, site: Site, mobility: float, trust: float) -> float:
        cloud, model, presence = particles.predicted, self.model, self._presence(site, True)
        listed = 1 - self.sheet.misplaced_share(site.key)  # the chance that it stands where the sheet says
        exponent, fresh = params.HEARING_EXPONENT * mobility * listed, mobility * (1 - presence.kept)
        chance, in_sight, _, log_likelihood = model.likelihood(particles, site, presence, exponent)
        self.influence.weigh(particles, site.key, log_likelihood)
        model.learn(range_m := site.distance_m(cloud), in_sight, True, trust * listed)
        range_m -= cloud.radius95_m / 3
        if (if_nearer := model.chance_at(range_m - params.MISPLACED_BY_M) / model.chance_at(range_m)) > 2:
            self.sheet.favour_misplaced(site.key, fresh * math.log(if_nearer / 2))
        return fresh * listed * max(math.log(params.SURPRISING_DETECTION / chance), 0)

    def _presence(self, site: Site, heard: bool) -> Presence:
        """Also notes it for the next update."""
        last, self.last[site.key] = self.last.get(site.key), (heard, self.time_s, self.travelled_m)
        if last is None:
            return Presence(heard)
        was_heard, ago_s, moved_m = last[0], self.time_s - last[1], self.travelled_m - last[2]
        return Presence(heard, was_heard, ago_s, math.exp(-moved_m / params.SHADOW_M - ago_s / params.BLOCKAGE_S))
