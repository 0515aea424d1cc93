"""The default beam-angle sensor: each beam, for what it adds to the last, and the set of sites that are heard."""

import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cellfix.site.frame import LocalFrame
from cellfix.tracking import params
from cellfix.tracking.ground import Ground
from cellfix.tracking.measurements import Beam
from cellfix.tracking.particles import STATIC, Particles, Summary
from cellfix.tracking.parts import NO_HINTS, Evidence, Hints, Places, skip
from cellfix.tracking.sensors.beam_angle.adaptation import Adaptation
from cellfix.tracking.sensors.beam_angle.bearings import TOO_FAR, BearingSensor
from cellfix.tracking.sensors.beam_angle.likelihood import PanelLikelihood, add_scaled
from cellfix.tracking.sensors.beam_angle.neighbourhood import Panel
from cellfix.tracking.sensors.beam_angle.persistence import Link, Persistence, Tempering
from cellfix.tracking.sensors.beam_angle.sector_edges import SectorEdges
from cellfix.tracking.sensors.beam_angle.site_detections import SiteDetections
from cellfix.tracking.sensors.beam_angle.tables import BeamTables, beam_tables
from cellfix.tracking.vector_math import Column
from cellfix.tracking.world import World, ground_around

_CLOCK_TOLERANCE_S = 1e-3
_REPEAT = Evidence(replay=(), inert=True)


class TemperedBeam(NamedTuple):
    """A report for the backward filter. A held beam is fresh at its start and stale at its end, so its worth is the
    one that the forward filter found.
    """

    time_s: float
    pci: int
    ssb: int
    arfcn: int
    tempering: Tempering
    drawn: float  # the chance that it was a fresh draw, now that its beam is known
    static_log_odds: float
    static_s: float
    rsrp_dbm: float = math.nan
    rat: str = "NR"


class BeamAngleSensor(BearingSensor):
    """A repeat within `repeat_s` adds nothing. With a `stride_s`, a panel's reports in it cost one pass."""

    def __init__(self, world: World, repeat_s: float, top_speed_mps: float, stride_s: float = 0.0) -> None:
        super().__init__(world, top_speed_mps)
        self.stride_s, self._gathers = max(stride_s, params.SWEEP_S), stride_s > 0
        self._repeat_s = repeat_s - _CLOCK_TOLERANCE_S
        self.persistence, self.adaptation, self.edges = Persistence(), Adaptation(), SectorEdges()
        self._has_reports = False

    def takes(self, measurement: Any) -> bool:
        return isinstance(measurement, Beam | TemperedBeam)

    def tables(self, panel: Panel) -> BeamTables:
        return beam_tables(panel.beam_map, panel.beam_map.angle_error_deg)

    def ground(self, frame: LocalFrame) -> Ground:
        return ground_around(self.world, frame)

    def attach(self, particles: Particles) -> None:
        super().attach(particles)
        self.persistence.static_s, self._sites = 0.0, SiteDetections(self.detection)
        self._gathered: dict[int, PanelLikelihood] = {}  # by row of the cell sheet
        self._near_s = -math.inf  # when a cell within reach was last heard

    def seed(self, particles: Particles, state: Column, places: Places) -> None:
        self.persistence.links.clear()

    def screen_beam(self, particles: Particles, panel: Panel, beam: Beam) -> Evidence | None:
        beyond = self._beyond_reach(particles, panel)
        if beyond < params.BEYOND_REACH:
            self._near_s = beam.time_s
        elif beyond > 1 and self._hears_near_cells(beam):
            return skip(TOO_FAR)
        plain = isinstance(beam, Beam) and math.isnan(beam.rsrp_dbm)
        return _REPEAT if plain and self._repeats(panel, beam) else None

    def weigh_beam(self, particles: Particles, panel: Panel, beam: Beam | TemperedBeam) -> Evidence:
        if isinstance(beam, Beam) and self._repeats(panel, beam):
            return _REPEAT
        cloud, persistence, time_s, ssb = particles.predicted, self.persistence, beam.time_s, beam.ssb
        link, self._has_reports = persistence.link(panel.row, time_s), True
        tables = link.tables = link.tables or self.adaptation.tables_for(panel)
        if (likelihood := self._gathered.get(panel.row)) is None:
            likelihood = self._gathered[panel.row] = PanelLikelihood(panel, tables)
        known = isinstance(beam, TemperedBeam)
        tempering = beam.tempering if isinstance(beam, TemperedBeam) else persistence.temper(link, panel, beam, cloud)
        chance, if_sharp, if_soft = likelihood.add(particles, ssb, time_s, tempering, self.edges.sharp_share)
        if isinstance(beam, TemperedBeam):
            link.time_s, persistence.static_s = time_s, beam.static_s
        else:
            drawn, static_log_odds = persistence.record(link, ssb, time_s, chance, cloud)
            self.edges.learn(if_sharp, if_soft, tempering.sector_exponent)
            self.adaptation.count(panel, ssb, drawn, cloud)
            beam = TemperedBeam(*beam[:4], tempering, drawn, static_log_odds, persistence.static_s)
        likelihood.static_log_odds += beam.static_log_odds
        self._sites.heard.add(panel.row)
        if not self._gathers:
            self.flush(particles)

        surprise = math.log(tables.by_chance[ssb] / (chance * (if_sharp + if_soft) / 2))
        lost_log_odds = beam.drawn * tempering.exponent * min(surprise, params.MOST_LOST_LOG_ODDS_PER_REPORT)
        if (beyond := self._beyond_reach(particles, panel)) > params.BEYOND_REACH and not self._hears_near_cells(beam):
            lost_log_odds = max(lost_log_odds, 0) + min(10 * beyond, params.ALERT_LOG_ODDS + 1)
        distance_m = panel.distance_m(cloud.east_m, cloud.north_m) + self.detection.reach_m
        return Evidence("", lost_log_odds, distance_m, () if known else (beam,))

    def preview_beam(self, particles: Particles, panel: Panel, beam: Beam, log_weight: Column) -> None:
        if not self._repeats(panel, beam):
            link = copy.copy(self.persistence.links.get(panel.row) or Link(beam.time_s))
            tempering = self.persistence.temper(link, panel, beam, particles.predicted)
            likelihood = PanelLikelihood(panel, link.tables or self.tables(panel))
            likelihood.add(particles, beam.ssb, beam.time_s, tempering, self.edges.sharp_share)
            likelihood.apply(particles, log_weight)

    def flush(self, particles: Particles) -> None:
        while self._gathered:
            self._gathered.pop(next(iter(self._gathered))).apply(particles, particles.log_weight)

    def before_step(self, particles: Particles, time_s: float) -> Iterator[Evidence]:
        yield from super().before_step(particles, time_s)
        persistence = self.persistence
        if elapsed_s := self._sites.due_s(particles.time_s, persistence.interval_s):
            persistence.static_s += elapsed_s
            # Reports that never change are from a device that stands still, however likely the beam.
            static_log_odds = params.STATIC_LOG_ODDS_PER_S * elapsed_s * (1 - persistence.mobility)
            add_scaled(particles.log_weight, particles.state[STATIC], static_log_odds)
            travelled_m = particles.predicted.speed_mps * elapsed_s * persistence.mobility
            yield Evidence("", self._sites.weigh(particles, self.around, travelled_m), 2 * params.SEARCH_SPREAD_M)

    def propose(self, beam: Beam, count: int, random: np.random.Generator, particles: Particles | None) -> Places | str:
        if particles is None:
            return super().propose(beam, count, random, None)
        if isinstance(panel := self.sender(particles, beam), str):
            return panel
        jumped = self._beyond_reach(particles, panel) > 0 and not self._hears_near_cells(beam)
        frame, cloud = particles.frame, particles.predicted
        if panel.distance_m(cloud.east_m, cloud.north_m) > 2 * params.FRAME_REACH_M:
            frame = self.world.frame_at(panel.row)
            panel = Panel(panel.row, 0, 0, self.world.azimuth_deg(panel.row), panel.beam_map)
        return self.places_along(frame, panel, beam, int(count * params.SEARCH_SHARES[jumped]), random)

    def hints(self, particles: Particles, cloud: Summary) -> Hints:
        return Hints(self.persistence.static_s, 0.0, self.persistence.radius_scale) if self._has_reports else NO_HINTS

    def _repeats(self, panel: Panel, beam: Beam) -> bool:
        return self.persistence.repeats(panel.row, beam.ssb, beam.time_s, self._repeat_s)

    def _beyond_reach(self, particles: Particles, panel: Panel) -> float:
        """How far past the reach of a site the nearest of the cloud is, as a share of that reach."""
        cloud = particles.predicted
        return (panel.distance_m(cloud.east_m, cloud.north_m) - cloud.radius95_m) / self.detection.reach_m - 1

    def _hears_near_cells(self, beam: Beam | TemperedBeam) -> bool:
        """If so the device has not jumped, and a far cell's PCI may be that of one which the sheet lacks."""
        return beam.time_s - self._near_s < params.HEARD_TOGETHER_S
