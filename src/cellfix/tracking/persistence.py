"""How much each beam report adds, given that beams stick and that a panel's own errors do not average out."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from cellfix.maps.reports import SSB_COUNT
from cellfix.tracking.beam_tables import BeamTables
from cellfix.tracking.neighbourhood import Panel
from cellfix.tracking.particles import Summary

_DRAWS_PER_ANGLE = 7.0  # fresh draws after which a panel's difference from the map outweighs chance
_ANGLE_MEMORY_DEG = 5.0  # that difference is new again after this turn of the bearing
_MEMORY_S = 120.0  # or after this time
_POWER = 0.95  # of a first draw
_SECTOR_M = 4.5  # hearing the same panel is a fresh observation after this much travel
_STOP_POWER = 0.7  # of the evidence for or against a stop
_RUN_DRAWS = 9.0  # the map's worth, in draws, against a beam that goes on and on
_STRAY_SHARE = 0.03  # of reports that differ from the held beam for a moment, even at a standstill
_STRAY_CHANCE = 2 * _STRAY_SHARE / SSB_COUNT  # of one beam; strays favour the half that are in use
_CHANGE_WHILE_FROZEN = 0.03  # lasting changes at a standstill, as a share of those on the move
_FORGET_LINK_S = 60.0
_RATE_MEMORY_S = 600.0


@dataclass(eq=False)
class Link:
    """One cell's recent reports."""

    time_s: float
    last: int = -1
    held: int = -1  # the latest beam reported twice running
    last_chance: float = 0.0  # how likely the cloud found `last`
    draws: float = 0.0  # fresh draws at about this angle
    tables: BeamTables | None = None
    run: float = 0.0  # fresh draws expected of a moving device since `held` began
    exposure_s: float = 0.0  # since the last change, weighted by how likely a fresh draw was to show


class Powers(NamedTuple):
    """With P = P(beam | angle), a report's likelihood is

    (1 − fresh + fresh · P)^power · P(panel | angle)^sector_power · (P / (P + stray))^confirmed_power.

    A new beam may be a stray, so it counts as P + stray until a second report confirms it.
    """

    fresh: float  # the chance that the beam was chosen anew rather than held
    power: float
    sector_power: float
    stray: float = 0.0
    confirmed_power: float = 0.0


class Verdict(NamedTuple):
    """All that a report was found to be worth. A beam is fresh when it starts and stale when it ends, so a filter
    that runs backward takes this from the forward one.
    """

    powers: Powers
    drawn: float  # the chance that it was a fresh draw, now that its beam is known
    frozen_odds: float  # the log odds that it gives for a stop with frozen beams
    quiet_s: float


REPEAT = Verdict(Powers(0.0, 0.0, 0.0), 0.0, 0.0, 0.0)


@dataclass(eq=False)
class Persistence:
    """Learns from one device's reports how often a cell's beam is chosen anew."""

    changes: float = 2.0
    exposure_s: float = 2.0
    interval_s: float = 0.2
    quiet_s: float = 0.0  # how long reports have come with no lasting change
    links: dict[int, Link] = field(default_factory=dict)

    def learned(self) -> "Persistence":
        """A copy with the rates and none of the history."""
        return Persistence(self.changes, self.exposure_s, self.interval_s)

    def repeats(self, row: int, ssb: int, time_s: float, within_s: float) -> bool:
        """Whether this report only restates one that was just used."""
        link = self.links.get(row)
        return link is not None and link.last == ssb and time_s - link.time_s < within_s

    def fresh_chance(self, gap_s: float) -> float:
        """The chance that a moving device's beam is chosen anew within this time."""
        per_report = min(max(self.changes / self.exposure_s, 0.05) * self.interval_s, 0.98)
        return 1 - (1 - per_report) ** (gap_s / self.interval_s)

    def link(self, row: int, time_s: float) -> Link:
        """The link to a cell that is heard now."""
        link = self.links.get(row)
        if link is None or time_s - link.time_s > _FORGET_LINK_S:
            self.links = {row: old for row, old in self.links.items() if time_s - old.time_s <= _FORGET_LINK_S}
            link = self.links[row] = Link(time_s)
        return link

    def powers(self, link: Link, panel: Panel, ssb: int, time_s: float, device: Summary) -> Powers:
        """How to weigh a report. `record` must follow."""
        if link.last < 0:
            return Powers(1.0, _POWER, 1.0)
        gap_s = time_s - link.time_s
        east_m, north_m = device.east_m - panel.east_m, device.north_m - panel.north_m
        range_m = math.hypot(east_m, north_m) + 1
        across_mps = abs(east_m * device.north_mps - north_m * device.east_mps) / range_m
        swept_deg = math.degrees((across_mps + 0.2 * device.speed_mps) * gap_s / range_m)
        link.draws *= math.exp(-swept_deg / _ANGLE_MEMORY_DEG - gap_s / _MEMORY_S)
        power = _POWER * _DRAWS_PER_ANGLE / (_DRAWS_PER_ANGLE + link.draws)
        sector_power = min(device.speed_mps * gap_s / _SECTOR_M, 1) * self.liveliness
        fresh = self.fresh_chance(gap_s)
        stray = _STRAY_CHANCE * (1 - fresh) / max(fresh, 1e-3)
        if ssb in (link.last, link.held):
            repeat_power = power * (1 - device.frozen_share) * self.liveliness
            return Powers(fresh, repeat_power, sector_power, stray, power * (ssb != link.held))
        return Powers(1 / (1 + stray), power, sector_power)

    @property
    def radius_scale(self) -> float:
        """From simulation: the cloud is a little too wide on independent beams, and too narrow on sticky ones
        and in long stops.
        """
        return (1.13 - 0.37 * self.fresh_chance(0.2)) * (1.3 - 0.3 * self.liveliness)

    @property
    def liveliness(self) -> float:
        """Falls from 1 toward 0 as reports go on saying the same."""
        return 1 / (1 + (self.quiet_s / 30) ** 4)

    def record(self, link: Link, ssb: int, time_s: float, chance: float, device: Summary) -> tuple[float, float]:
        """Note a report that the cloud found this likely.

        Returns the chance that it was a fresh draw, and the log odds that it gives for a stop with frozen beams.
        """
        gap_s, last, held = time_s - link.time_s, link.last, link.held
        fresh = self.fresh_chance(gap_s)
        change = fresh * (1 - link.last_chance)
        link.time_s, link.last = time_s, ssb
        if gap_s < 3 * self.interval_s:
            link.exposure_s += gap_s * (1 - link.last_chance) * (1 - device.frozen_share)
        link.last_chance = chance
        if last < 0:
            link.held, link.draws, self.quiet_s = ssb, 1.0, 0.0
            return 1.0, 0.0
        if gap_s > 0:
            self.interval_s *= min(max(gap_s / self.interval_s, 0.5), 2) ** 0.05
        if ssb not in (last, held):
            kept = math.exp(-link.exposure_s / _RATE_MEMORY_S)
            self.changes = kept * self.changes + (gap_s < 3 * self.interval_s)
            self.exposure_s = kept * self.exposure_s + min(link.exposure_s, 20)
            link.exposure_s = 0.0
            link.draws += 1
            return 1.0, _STOP_POWER * math.log(_STRAY_SHARE / (_STRAY_SHARE + change))
        stays = 1 - fresh + fresh * chance
        drawn = fresh * chance / stays
        link.draws += drawn
        if ssb != held:
            link.held, link.run, self.quiet_s = ssb, 0.0, 0.0
            return drawn, _STOP_POWER * math.log(min(_CHANGE_WHILE_FROZEN * (_STRAY_SHARE + change) / _STRAY_SHARE, 1))
        # The longer a beam lasts, the likelier that this panel favours it here, more than the map says.
        link.run += fresh
        favoured = (_RUN_DRAWS * chance + link.run) / (_RUN_DRAWS + link.run)
        return drawn, -_STOP_POWER * math.log(1 - fresh + fresh * favoured)
