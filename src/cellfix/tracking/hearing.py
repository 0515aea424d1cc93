"""One device's beam reports, turned into weights: each beam, and the set of sites that are heard."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy import float32 as f32

from cellfix.tracking.adaptation import Adaptation
from cellfix.tracking.audibility import Audibility
from cellfix.tracking.beam_update import PanelEvidence
from cellfix.tracking.belief import Belief
from cellfix.tracking.measurements import Beam
from cellfix.tracking.neighbourhood import Panel
from cellfix.tracking.persistence import Persistence, Verdict
from cellfix.tracking.sector_edges import SectorEdges

_SHADOW_M = 6.0  # a site's being heard is a fresh observation after this much travel
_SILENT_M = 7.0  # and its being silent after this much
_LEARN_M = 6.0  # the same, for learning how far sites carry
_ROLL_CALL_S = 0.55
_LEARNS_WITHIN_M = 15.0  # a radius at which half as much is learned
_OFF_AIR_ODDS = 0.02
_SURPRISING_CHANCE = 0.1
_MOST_SILENT_SITES = 10
_MOST_DOUBT_PER_REPORT = 2.0


@dataclass(eq=False)
class Hearing:
    """Each method returns the log odds that its evidence gives for the cloud's being in the wrong place."""

    persistence: Persistence = field(default_factory=Persistence)
    audibility: Audibility = field(default_factory=Audibility)
    adaptation: Adaptation = field(default_factory=Adaptation)
    edges: SectorEdges = field(default_factory=SectorEdges)
    heard: set[int] = field(default_factory=set)  # rows of the cell sheet, since the last roll call
    off_air_odds: dict[int, float] = field(default_factory=dict)  # of the silent sites, by their first row
    roll_call_s: float = -math.inf
    verdict: Verdict | None = None  # of the last report

    def learned(self) -> "Hearing":
        """A copy with what was learned about the radio, and none of the history."""
        return Hearing(
            self.persistence.learned(), self.audibility.learned(), self.adaptation.learned(), replace(self.edges)
        )

    def weigh_report(self, belief: Belief, panel: Panel, beam: Beam, ahead_s: float, known: Verdict | None) -> float:
        """Gather one beam, heard `ahead_s` after the particles' time, and set `verdict` unless it is known."""
        device, persistence, time_s, ssb = belief.prior, self.persistence, beam.time_s, beam.ssb
        link = persistence.link(panel.row, time_s)
        tables = link.tables = link.tables or self.adaptation.tables_for(panel)
        if (evidence := belief.evidence.get(panel.row)) is None:
            evidence = belief.evidence[panel.row] = PanelEvidence(panel, tables, np.zeros(len(tables.sector), f32))
        powers = known.powers if known else persistence.powers(link, panel, ssb, time_s, device)
        lead_s = ahead_s + belief.time_sign * panel.beam_map.lead_s
        beam_chance, if_sharp, if_soft = evidence.add(belief.cloud, ssb, powers, self.edges.sharp_share, lead_s)
        if known:
            _, drawn, frozen_odds, persistence.quiet_s = known
            link.time_s = time_s
        else:
            drawn, frozen_odds = persistence.record(link, ssb, time_s, beam_chance, device)
            self.edges.learn(if_sharp, if_soft, powers.sector_power)
            self.adaptation.count(panel, ssb, drawn, device)
            self.verdict = Verdict(powers, drawn, frozen_odds, persistence.quiet_s)
        evidence.frozen_odds += frozen_odds
        self.heard.add(panel.row)
        surprise = math.log(tables.by_chance[ssb] / (beam_chance * (if_sharp + if_soft) / 2))
        return drawn * powers.power * min(surprise, _MOST_DOUBT_PER_REPORT)

    def roll_call(self, belief: Belief, time_s: float) -> float:
        """Weigh which sites were heard lately and which were not, if it is time to. A silent log says nothing."""
        elapsed_s = time_s - self.roll_call_s
        if elapsed_s < _ROLL_CALL_S or not self.heard:
            return 0.0
        elapsed_s = min(elapsed_s, max(2 * _ROLL_CALL_S, self.persistence.interval_s))
        self.persistence.quiet_s += elapsed_s
        # Reports that never change are from a device that stands still, however likely the beam.
        belief.favour_frozen(0.3 * elapsed_s * (1 - self.persistence.liveliness))
        around, device, audibility = belief.around, belief.prior, self.audibility
        heard = {around.site_of.get(row) for row in self.heard}
        self.heard, self.roll_call_s = set(), time_s
        travelled_m = device.speed_mps * elapsed_s * self.persistence.liveliness
        trust = min(travelled_m / _LEARN_M, 1) / (1 + (device.radius95_m / _LEARNS_WITHIN_M) ** 2)
        ranges_m = {
            site: math.hypot(site.east_m - device.east_m, site.north_m - device.north_m) for site in around.sites
        }
        silent = [
            site
            for site in around.sites
            if site not in heard and ranges_m[site] < audibility.reach_m + device.radius95_m
        ]
        doubt, off_air = 0.0, {}
        for site in [site for site in around.sites if site in heard]:
            power = min(travelled_m / _SHADOW_M, 1)
            chance, in_sight = audibility.weigh(belief.cloud, site, True, power)
            doubt += power * max(math.log(_SURPRISING_CHANCE / chance), 0)
            audibility.learn(ranges_m[site], in_sight, True, trust)
        for site in sorted(silent, key=ranges_m.__getitem__)[:_MOST_SILENT_SITES]:
            # Sheets list sites that are switched off. One that stays silent where it should be heard stops counting.
            power, odds = min(travelled_m / _SILENT_M, 1), self.off_air_odds.get(site.panels[0].row, _OFF_AIR_ODDS)
            chance, in_sight = audibility.weigh(belief.cloud, site, False, power / (1 + odds))
            off_air[site.panels[0].row] = min(odds / (1 - chance) ** power, 1e6)
            audibility.learn(ranges_m[site], in_sight, False, trust)
        self.off_air_odds = off_air
        return doubt
