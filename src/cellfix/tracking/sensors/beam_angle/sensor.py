"""The default beam-angle sensor: each beam, for what it adds to the last, and the set of sites that are heard."""

import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cellfix.site.frame import LocalFrame
from cellfix.tracking import params
from cellfix.tracking.findings import Finding
from cellfix.tracking.ground import Ground
from cellfix.tracking.measurements import Beam
from cellfix.tracking.particles import STATIC, Particles, Summary
from cellfix.tracking.parts import NO_HINTS, Evidence, Hints, Places, skip
from cellfix.tracking.sensors.beam_angle.adaptation import Adaptation
from cellfix.tracking.sensors.beam_angle.bearings import TOO_FAR, BearingSensor, Origin
from cellfix.tracking.sensors.beam_angle.influence import SiteInfluence
from cellfix.tracking.sensors.beam_angle.likelihood import PanelLikelihood
from cellfix.tracking.sensors.beam_angle.neighbourhood import Panel
from cellfix.tracking.sensors.beam_angle.persistence import Link, Persistence, Tempering
from cellfix.tracking.sensors.beam_angle.sector_edges import SectorEdges
from cellfix.tracking.sensors.beam_angle.sheet_errors import LISTED, TURN_DEG, TURNED, SheetErrors, SiteErrors, learn
from cellfix.tracking.sensors.beam_angle.site_detections import SiteDetections
from cellfix.tracking.sensors.beam_angle.tables import BeamTables, beam_tables
from cellfix.tracking.vector_math import Column
from cellfix.tracking.world import World, ground_around

_CLOCK_TOLERANCE_S = 1e-3
_WORTH_LEARNING = 0.3  # draws; a held beam has far fewer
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


_KINDS = Beam, TemperedBeam


class BeamAngleSensor(BearingSensor):
    """A panel's reports between two steps cost one pass over the particles.

    Live, they wait until they would change the cloud. For smoothing they wait for the knot, which a step then follows.
    """

    def __init__(self, world: World, smoothed: bool = False) -> None:
        super().__init__(world)
        self._smoothed, self._stride_s, self._repeat_s = smoothed, params.SWEEP_S, params.DRIVE.step_s
        self.persistence, self.adaptation, self.edges = Persistence(), Adaptation(), SectorEdges()
        self.sheet = SheetErrors()

    def takes(self, measurement: Any) -> bool:
        return isinstance(measurement, _KINDS)

    def tables(self, panel: Panel) -> BeamTables:
        return beam_tables(panel.beam_map, panel.beam_map.angle_error_deg)

    def ground(self, frame: LocalFrame) -> Ground:
        return ground_around(self.world, frame)

    def turn_deg(self, panel: Panel) -> float:
        return 0.0 if panel.measured else self.sheet.common_turn * TURN_DEG

    def findings(self) -> Iterator[Finding]:
        return self.sheet.findings()

    def attach(self, particles: Particles) -> None:
        super().attach(particles)
        self.persistence.static_s, self._influence = 0.0, SiteInfluence(particles)
        self._sites = SiteDetections(self.detection, self.sheet, self._influence)
        self._gathered: dict[int, PanelLikelihood] = {}  # by row of the cell sheet
        self._start_checked = False
        self._report_s = self._near_s = -math.inf  # when a cell was last heard, and one within reach

    def seed(self, particles: Particles, state: Column, places: Places) -> None:
        if places.weight >= 0.5:
            for panel in self.around.panels(list(self.persistence.links) if particles.time_sign > 0 else []):
                self.sheet.forget(self._site_key(panel))
            self.persistence.links.clear()

    def reframe(self, particles: Particles) -> None:
        super().reframe(particles)
        for row, likelihood in self._gathered.items():
            likelihood.panel = self.around.panels([row])[0]

    def screen_beam(self, particles: Particles, origin: Origin, beam: Beam) -> Evidence | None:
        self.stride_s = params.SWEEP_S if self._smoothed and not (self._gathered or self._sweeps) else self._stride_s
        time_s, row, beyond = beam.time_s, origin.panel.row, self._beyond_reach(particles, origin)
        if beyond < params.BEYOND_REACH:
            self._near_s = time_s
        elif beyond > 1 and self._hears_near_cells(beam):
            return skip(TOO_FAR)
        if not (isinstance(beam, Beam) and math.isnan(beam.rsrp_dbm)):
            return None
        if self._repeats(origin.panel, beam):
            return _REPEAT
        between_steps = params.SWEEP_S < time_s - particles.time_s <= self.stride_s
        if between_steps and self.persistence.passes_over(row, beam.ssb, time_s):
            self._sites.hear(row, time_s, particles.time_s)
            return _REPEAT
        return None

    def weigh_beam(self, particles: Particles, origin: Origin, beam: Beam | TemperedBeam) -> Evidence:
        panel, time_s, ssb = origin.panel, beam.time_s, beam.ssb
        if panel.row in self.world.all_round:  # its beam says nothing, but to hear it is to be near it
            self._sites.hear(panel.row, time_s, particles.time_s)
            return Evidence(replay=[beam._replace(rsrp_dbm=math.nan)])
        if isinstance(beam, Beam) and not math.isnan(beam.rsrp_dbm) and self._repeats(panel, beam):
            return _REPEAT
        cloud, persistence = particles.predicted, self.persistence
        link, self._report_s = persistence.link(panel.row, time_s), time_s
        tables = link.tables = link.tables or self.adaptation.tables_for(panel)
        if (likelihood := self._gathered.get(panel.row)) is None:
            likelihood = self._gathered[panel.row] = PanelLikelihood(panel, tables, self._site_errors(panel))
        site, replay = likelihood.site, []
        tempering = beam.tempering if isinstance(beam, TemperedBeam) else persistence.temper(link, panel, beam, cloud)
        chance, if_sharp, if_soft = likelihood.add(particles, ssb, time_s, tempering, self.edges.sharp_share)
        if isinstance(beam, TemperedBeam):
            link.time_s, persistence.static_s = time_s, beam.static_s
            drawn, static_log_odds = beam.drawn, beam.static_log_odds
        else:
            drawn, static_log_odds = persistence.record(link, ssb, time_s, chance, cloud)
            self.edges.learn(if_sharp, if_soft, tempering.sector_exponent)
            if site:
                site.sectors += tempering.sector_exponent
                if (draws := drawn * tempering.exponent) + site.sectors >= _WORTH_LEARNING:
                    self._learn_sheet(particles, likelihood, site, ssb, draws)
            if not site or site.shares[LISTED] > 0.5:
                self.adaptation.count(panel, ssb, drawn, cloud, self.turn_deg(panel))
            replay = [TemperedBeam(*beam[:4], tempering, drawn, static_log_odds, persistence.static_s)]
        likelihood.static_log_odds += static_log_odds
        self._sites.hear(panel.row, time_s, particles.time_s)
        waits = not self._smoothed and likelihood.variance < params.WEIGHED_AT_ONCE**2
        if not (waits or self._smoothed):
            self._apply(particles, panel.row)

        surprise = math.log(tables.by_chance[ssb] / (chance * (if_sharp + if_soft) / 2))
        challenge = 0.0 if self._start_checked else params.WRONG_START_SHARE * math.exp(surprise)
        self._start_checked = True
        if surprise < 0:  # a site that had to be explained away is less sign of being right
            surprise *= params.AGREEMENT_EXPONENT * (site.shares[LISTED] + site.shares[TURNED] / 2 if site else 1)
        lost_log_odds = drawn * tempering.exponent * min(surprise, params.MOST_LOST_LOG_ODDS_PER_REPORT)
        if not self._hears_near_cells(beam) and (beyond := self._beyond_reach(particles, origin)) > params.BEYOND_REACH:
            lost_log_odds = max(lost_log_odds, 0) + min(10 * beyond, params.ALERT_LOG_ODDS + 1)
        distance_m = origin.range_m + self.detection.reach_m if lost_log_odds > 0 else 0
        return Evidence("", lost_log_odds, distance_m, replay, False, waits, challenge)

    def preview_beam(self, particles: Particles, panel: Panel, beam: Beam, log_weight: Column) -> None:
        if not self._repeats(panel, beam):
            link = copy.copy(self.persistence.links.get(panel.row) or Link(beam.time_s))
            tempering = self.persistence.temper(link, panel, beam, particles.predicted)
            likelihood = PanelLikelihood(
                panel, link.tables or self.tables(panel), self.sheet.known(self._site_key(panel))
            )
            likelihood.add(particles, beam.ssb, beam.time_s, tempering, self.edges.sharp_share)
            log_weight += likelihood.of_particles(particles)

    def flush(self, particles: Particles) -> None:
        while self._smoothed and self._gathered:
            self._apply(particles, next(iter(self._gathered)))

    def before_step(self, particles: Particles, time_s: float) -> Iterator[Evidence]:
        yield from super().before_step(particles, time_s)
        persistence, speed_mps = self.persistence, max(particles.predicted.speed_mps, params.WALK.pace_mps)
        for row, likelihood in list(self._gathered.items()):
            if (time_s - likelihood.since_s) * persistence.paces > params.LONGEST_WAIT_S:
                self._apply(particles, row)
        riding = speed_mps > params.WALK.top_speed_mps
        self._repeat_s = (params.DRIVE if riding else params.WALK).step_s
        persistence.paces = speed_mps / params.WALK.pace_mps
        self._stride_s = max(params.STRIDE_M[riding] / max(speed_mps, params.BRISK_MPS), params.SWEEP_S)
        if elapsed_s := self._sites.due_s(particles.time_s, speed_mps, persistence.interval_s):
            persistence.static_s += elapsed_s
            persistence.weigh_speeds(particles)
            # Reports that never change are from a device that stands still, however likely the beam.
            static_log_odds = params.STATIC_LOG_ODDS_PER_S * elapsed_s * (1 - persistence.mobility)
            if static_log_odds > 1e-3:
                particles.log_weight += static_log_odds * particles.state[STATIC]
            travelled_m = particles.predicted.speed_mps * elapsed_s * persistence.caution
            lost_log_odds = self._sites.weigh(particles, self.around, travelled_m, persistence.mobility)
            yield Evidence("", lost_log_odds, 2 * params.SEARCH_SPREAD_M)

    def propose(self, beam: Beam, count: int, random: np.random.Generator, particles: Particles | None) -> Places | str:
        if particles is None:
            return super().propose(beam, count, random, None)
        if isinstance(origin := self.origin(particles, beam), str):
            return origin
        jumped = self._beyond_reach(particles, origin) > 0 and not self._hears_near_cells(beam)
        frame, panel = particles.frame, origin.panel
        if origin.range_m > 2 * params.FRAME_REACH_M:
            frame = self.world.frame_at(panel.row)
            panel = Panel(panel.row, 0, 0, self.world.azimuth_deg(panel.row), panel.beam_map)
        return self.places_along(frame, panel, beam, int(count * params.SEARCH_SHARES[jumped]), random)

    def hints(self, particles: Particles, cloud: Summary) -> Hints:
        if particles.time_s - self._report_s > params.FORGET_LINK_S:
            return NO_HINTS
        return Hints(self.persistence.static_s, self.persistence.correlation)

    def _apply(self, particles: Particles, row: int) -> None:
        likelihood = self._gathered.pop(row)
        key = self._site_key(likelihood.panel)
        if not likelihood.panel.measured:
            self._influence.hear(particles, key)
        self._influence.weigh(particles, key, likelihood.of_particles(particles), likelihood.static_log_odds)

    def _site_key(self, panel: Panel) -> int:
        return site.key if (site := self.around.site_of.get(panel.row)) else panel.row

    def _site_errors(self, panel: Panel) -> SiteErrors | None:
        cells, row = self.world.cells, panel.row
        assert cells is not None
        if panel.measured:
            return None
        key = self._site_key(panel)
        if self.sheet.known(key) is None:
            self.sheet.add(key, f"the site of PCI {cells.pci[row]}" + f" ({cells.site[row]})" * bool(cells.site[row]))
        return self.sheet.updated(key)

    def _learn_sheet(
        self,
        particles: Particles,
        likelihood: PanelLikelihood,
        site: SiteErrors,
        ssb: int,
        draws: float,
    ) -> None:
        """Follows `likelihood.add`, which leaves the sample's table entries in the particles' `index`."""
        cloud, panel, tables = particles.predicted, likelihood.panel, likelihood.tables
        draws, sectors = params.SHEET_EXPONENT * draws, params.SHEET_EXPONENT * site.sectors
        scalars = draws, sectors, cloud.east_m - panel.east_m, cloud.north_m - panel.north_m
        sample = particles.index, particles.sample()[1]
        learn(site.log_likelihood, *sample, tables.probability[ssb], tables.sector, scalars, self.sheet.common_turn)
        site.unapplied, site.sectors = site.unapplied + draws + sectors, 0.0

    def _repeats(self, panel: Panel, beam: Beam) -> bool:
        return self.persistence.repeats(panel.row, beam.ssb, beam.time_s, self._repeat_s - _CLOCK_TOLERANCE_S)

    def _beyond_reach(self, particles: Particles, origin: Origin) -> float:
        """How far past the reach of a site the nearest of the cloud is, as a share of that reach."""
        return (origin.range_m - particles.predicted.radius95_m) / self.detection.reach_m - 1

    def _hears_near_cells(self, beam: Beam | TemperedBeam) -> bool:
        """If so the device has not jumped, and a far cell's PCI may be that of one which the sheet lacks."""
        return beam.time_s - self._near_s < params.HEARD_TOGETHER_S
