"""How much each beam report adds, given that beams stick and that a panel's own errors do not average out."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cellfix.maps.reports import SSB_COUNT
from cellfix.site.frame import Floats
from cellfix.tracking import params
from cellfix.tracking.measurements import Beam
from cellfix.tracking.particles import Particles, Summary
from cellfix.tracking.sensors.beam_angle.change_counts import ChangeCounts
from cellfix.tracking.sensors.beam_angle.neighbourhood import Panel
from cellfix.tracking.sensors.beam_angle.tables import BeamTables

_STRAY_CHANCE = 2 * params.STRAY_SHARE / SSB_COUNT  # of one beam; strays favour the half that are in use


@dataclass(eq=False, slots=True)
class Link:
    """One cell's recent reports."""

    time_s: float
    passed_s: float = -math.inf  # of the last report that was passed over
    last: int = -1
    held: int = -1  # the latest beam reported twice running
    last_chance: float = 0.0  # that a fresh draw gives `last`
    draws: float = 0.0  # fresh draws at about this angle
    by_beam: Floats = field(default_factory=lambda: np.zeros(SSB_COUNT))  # the same, by SSB index
    tables: BeamTables | None = None
    exposure_s: float = 0.0  # since the last change, weighted by how likely a fresh draw was to show

    def count(self, ssb: int, drawn: float) -> None:
        self.draws += drawn
        self.by_beam[ssb] += drawn


class Tempering(NamedTuple):
    """With P = P(beam | angle), a report's likelihood is

    (1 − fresh + fresh · P)^exponent · P(panel | angle)^sector_exponent · (P / (P + stray))^confirmed_exponent.

    A new beam may be a stray, so it counts as P + stray until a second report confirms it.
    """

    fresh: float  # the chance that the beam was chosen anew rather than held
    exponent: float
    sector_exponent: float
    stray: float = 0.0
    confirmed_exponent: float = 0.0


@dataclass(eq=False, slots=True)
class Persistence:
    """Learns from one device's reports how often a cell's beam is chosen anew."""

    changes: float = 2.0
    exposure_s: float = 2.0
    interval_s: float = 0.2
    paces: float = 1.0  # the speed in walking paces, at least 1: beams change with distance, so exposure counts by it
    caution: float = 1.0  # an exponent for all of the evidence, lower the more that beams stick
    static_s: float = 0.0  # how long reports have come with no lasting change
    links: dict[int, Link] = field(default_factory=dict)
    recent: ChangeCounts = field(default_factory=ChangeCounts)

    def repeats(self, row: int, ssb: int, time_s: float, within_s: float) -> bool:
        """Whether this report only restates one that was just used."""
        link = self.links.get(row)
        return link is not None and link.last == ssb and time_s - link.time_s < within_s

    def passes_over(self, row: int, ssb: int, time_s: float) -> bool:
        """Whether to leave this report to the next, since it only holds a beam that seldom changes."""
        link = self.links.get(row)
        if link is None or not link.last == link.held == ssb or time_s - link.time_s > 4.5 * self.interval_s:
            return False
        if sticky := self.fresh_chance(time_s - max(link.time_s, link.passed_s), self.paces) < params.STICKY_BELOW:
            link.passed_s = time_s
        return sticky

    def fresh_chance(self, gap_s: float, paces: float) -> float:
        """The chance that a moving device's beam is chosen anew within this time."""
        rate = self.changes / self.exposure_s
        per_report = (rate if rate > 0.05 else 0.05) * paces * self.interval_s
        return 1 - (1 - per_report if per_report < 0.98 else 0.02) ** (gap_s / self.interval_s)

    def link(self, row: int, time_s: float) -> Link:
        """The link to a cell that is heard now."""
        link = self.links.get(row)
        if link is None or time_s - link.time_s > params.FORGET_LINK_S:
            self.links = {row: old for row, old in self.links.items() if time_s - old.time_s <= params.FORGET_LINK_S}
            link = self.links[row] = Link(time_s)
        return link

    def temper(self, link: Link, panel: Panel, beam: Beam, device: Summary) -> Tempering:
        """How to weigh a report. `record` must follow."""
        if link.last < 0:
            return Tempering(1.0, self.caution * params.FIRST_DRAW_EXPONENT, 1.0)
        gap_s, ssb = beam.time_s - link.time_s, beam.ssb
        east_m, north_m = device.east_m - panel.east_m, device.north_m - panel.north_m
        range_m = math.hypot(east_m, north_m) + 1
        across_mps = abs(east_m * device.north_mps - north_m * device.east_mps) / range_m
        swept_deg = math.degrees((across_mps + 0.2 * device.speed_mps) * gap_s / range_m)
        kept = math.exp(-swept_deg / params.ANGLE_MEMORY_DEG - gap_s / params.ANGLE_MEMORY_S)
        link.draws, link.by_beam = kept * link.draws, kept * link.by_beam
        exponent = (
            self.caution * params.FIRST_DRAW_EXPONENT * params.DRAWS_PER_ANGLE / (params.DRAWS_PER_ANGLE + link.draws)
        )
        fresh, mobility = self.fresh_chance(gap_s, self.paces), self.mobility
        sector_exponent = min(device.speed_mps * gap_s / params.SECTOR_DECORRELATION_M, 1) * mobility * self.caution
        stray = _STRAY_CHANCE * (1 - fresh) / max(fresh, 1e-3)
        if ssb in (link.last, link.held):
            repeat_exponent = exponent * (1 - device.static_share) * mobility
            return Tempering(fresh, repeat_exponent, sector_exponent, stray, exponent * (ssb != link.held))
        return Tempering(1 / (1 + stray), exponent, sector_exponent)

    def weigh_speeds(self, particles: Particles) -> None:
        """Weigh the particles by the changes since the last call. That needs a known rate, and beams that stick."""
        fresh = self.fresh_chance(self.interval_s, self.paces)
        exponent = params.SPEED_EXPONENT * (1 - fresh) / (1 + (params.RATE_KNOWN_AFTER_S / self.exposure_s) ** 2)
        self.recent.weigh(particles, -math.log1p(-fresh) / self.paces, exponent)
        self.recent = ChangeCounts()

    @property
    def correlation(self) -> float:
        """The chance that a beam is held over a step on foot."""
        return 1 - self.fresh_chance(params.WALK.step_s, 1.0) * self.mobility

    @property
    def mobility(self) -> float:
        """The chance that the device moves. It falls from 1 toward 0 as reports go on saying the same."""
        return 1 / (1 + (self.static_s / params.USUAL_STOP_S) ** 4)

    def record(self, link: Link, ssb: int, time_s: float, chance: float, device: Summary) -> tuple[float, float]:
        """Note a report that the cloud found this likely.

        Returns the chance that it was a fresh draw, and the log odds that it gives for a static device.
        """
        gap_s, last, held = time_s - link.time_s, link.last, link.held
        # A beam that this panel favours here lasts longer than the map says, and one that it does not should change.
        chance = (params.MAP_WORTH_DRAWS * chance + link.by_beam.item(ssb)) / (params.MAP_WORTH_DRAWS + link.draws)
        fresh, silent_s = self.fresh_chance(gap_s, self.paces), min(gap_s, time_s - link.passed_s)
        change = fresh * (could_change := 1 - link.last_chance)
        link.time_s, link.last = time_s, ssb
        # The rate is that of a moving device, so a stop must teach nothing about it.
        moving = (
            (1 - device.static_share)
            * (self.static_s < params.LEARNS_UNTIL_STATIC_S)
            * (silent_s < 3 * self.interval_s)
        )
        if moving:
            link.exposure_s += gap_s * self.paces * (1 - link.last_chance) * moving
        link.last_chance = chance
        if last < 0:
            link.held, self.static_s = ssb, 0.0
            link.count(ssb, 1.0)
            return 1.0, 0.0
        if silent_s > 0 and abs(silent_s - self.interval_s) > 1e-3 * silent_s:
            self.interval_s *= min(max(silent_s / self.interval_s, 0.5), 2) ** 0.05
        if moving:
            self.recent.add(moving, gap_s / self.interval_s, ssb not in (last, held), could_change)
        if ssb not in (last, held):
            kept = math.exp(-link.exposure_s / params.RATE_MEMORY_S)
            self.changes = kept * self.changes + moving
            self.exposure_s = kept * self.exposure_s + min(link.exposure_s, 20)
            self.caution = params.STICKY_EXPONENT ** (1 - self.fresh_chance(params.WALK.step_s, 1.0))
            link.exposure_s = 0.0
            link.count(ssb, 1.0)
            return 1.0, params.STOP_EXPONENT * math.log(params.STRAY_SHARE / (params.STRAY_SHARE + change))
        stays = 1 - fresh + fresh * chance
        drawn = fresh * chance / stays
        link.count(ssb, drawn)
        if ssb != held:
            link.held, self.static_s = ssb, 0.0
            return drawn, params.STOP_EXPONENT * math.log(
                min(params.CHANGE_WHILE_STATIC * (params.STRAY_SHARE + change) / params.STRAY_SHARE, 1)
            )
        return drawn, -params.STOP_EXPONENT * math.log(stays)
