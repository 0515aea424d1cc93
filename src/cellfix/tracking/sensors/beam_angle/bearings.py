"""What both beam-angle sensors do: find a report's panel, keep each sweep's strongest beam, and start from a beam."""

import math
from abc import abstractmethod
from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cellfix.maps.reports import BAND_STARTS
from cellfix.site.cells import FARTHEST_CELL_M
from cellfix.site.frame import LocalFrame
from cellfix.tracking import params
from cellfix.tracking.ground import BARE_GROUND, Ground
from cellfix.tracking.measurements import Beam
from cellfix.tracking.particles import Particles, Summary
from cellfix.tracking.parts import Evidence, Places, Sensor, skip
from cellfix.tracking.sensors.beam_angle.detection import DetectionModel
from cellfix.tracking.sensors.beam_angle.neighbourhood import Neighbourhood, Panel
from cellfix.tracking.sensors.beam_angle.proposal import along_beam, outdoors
from cellfix.tracking.sensors.beam_angle.reused_pcis import SiteResolver
from cellfix.tracking.sensors.beam_angle.tables import BeamTables
from cellfix.tracking.vector_math import Column
from cellfix.tracking.world import World

TOO_FAR = "cell too far away to be heard"
_SECOND_BEAM = "second carrier or beam of a cell at one time"
_NO_SSB = "report with no SSB index, which a cell sheet cannot use"
_UNSEEN = "beam that the map never saw"
_GATHERED = Evidence(replay=())


class Origin(NamedTuple):
    """Where a report is from."""

    panel: Panel
    cell: tuple[int, int]
    range_m: float  # from the predicted position


class BearingSensor(Sensor):
    """A report with a power waits for the rest of its sweep. One with none is its cell's only beam at that time."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.detection = DetectionModel()
        self._resolver = SiteResolver(world)
        self._sweeps: dict[tuple[int, int], Beam] = {}  # by _cell: the strongest so far, at the time of the first
        self._heard_s: dict[tuple[int, int], float] = {}  # by _cell
        self._start_row: int | None = None  # the cell that a restart was called for by

    @abstractmethod
    def tables(self, panel: Panel) -> BeamTables:
        """The panel's map, as this sensor reads it."""

    @abstractmethod
    def weigh_beam(self, particles: Particles, origin: Origin, beam: Beam) -> Evidence:
        """Weigh a cell's one beam of a sweep."""

    @abstractmethod
    def preview_beam(self, particles: Particles, panel: Panel, beam: Beam, log_weight: Column) -> None:
        """Add to `log_weight` what `weigh_beam` would, and change nothing else."""

    def screen_beam(self, particles: Particles, origin: Origin, beam: Beam) -> Evidence | None:
        """As `screen`, for a report whose panel is known and usable."""
        return None

    def ground(self, frame: LocalFrame) -> Ground:
        return BARE_GROUND

    def turn_deg(self, panel: Panel) -> float:
        """What to add to the panel's azimuth."""
        return 0.0

    def takes(self, measurement: Any) -> bool:
        return isinstance(measurement, Beam)

    def attach(self, particles: Particles) -> None:
        self._sweeps, self._heard_s, self._start_row = {}, {}, None

    def reframe(self, particles: Particles) -> None:
        self.around = Neighbourhood(self.world, particles.frame, self.ground(particles.frame))
        self._origins: dict[tuple[int, int], Origin | str] = {}  # by PCI and carrier
        self._origins_for: Summary | None = None

    def screen(self, particles: Particles | None, beam: Beam) -> Evidence | None:
        if (beam.ssb < 0 and beam.pci not in self.world.all_round_pcis) or beam.pci < 0 or beam.rat != "NR":
            return skip(_NO_SSB)
        if particles is None:
            return None
        if isinstance(origin := self.origin(particles, beam), str):
            return skip(origin)
        (panel, cell, range_m), cloud, silent_s = origin, particles.predicted, beam.time_s - particles.updated_s
        if reason := _unusable(self.world, panel, beam):
            return skip(reason)
        if range_m > FARTHEST_CELL_M + cloud.radius95_m or silent_s > params.GIVES_UP_AFTER_S:
            return self._screen_restart(panel, beam, range_m, silent_s)
        if (best := self._sweeps.get(cell)) and beam.time_s - best.time_s <= params.SWEEP_S:
            if not (beam.rsrp_dbm, -beam.ssb) > (best.rsrp_dbm, -best.ssb):
                return Evidence(_SECOND_BEAM, replay=(), inert=True)
            self._sweeps[cell] = beam._replace(time_s=best.time_s)
            return Evidence(_SECOND_BEAM, replay=())
        if self._heard_s.get(cell) == beam.time_s:
            return Evidence(_SECOND_BEAM, replay=(), inert=True)
        self._heard_s[cell] = beam.time_s
        return self.screen_beam(particles, origin, beam)

    def weigh(self, particles: Particles, beam: Beam) -> Evidence:
        if math.isnan(beam.rsrp_dbm):
            return self._commit(particles, beam)
        earlier = self._sweeps.pop(cell := _cell(beam), None)
        self._sweeps[cell] = beam
        return self._commit(particles, earlier)._replace(skipped="", inert=False) if earlier else _GATHERED

    def before_step(self, particles: Particles, time_s: float) -> Iterator[Evidence]:
        if self._sweeps:
            for beam in [beam for beam in self._sweeps.values() if time_s - beam.time_s > params.SWEEP_S]:
                yield self._commit(particles, self._sweeps.pop(_cell(beam)))

    def pending(self, particles: Particles) -> Column | None:
        if not self._sweeps:
            return None
        log_weight = np.zeros(particles.count, np.float32)
        for beam in self._sweeps.values():
            if isinstance(origin := self.origin(particles, beam), Origin) and origin.panel.beam_map.seen[beam.ssb]:
                self.preview_beam(particles, origin.panel, beam, log_weight)
        return log_weight

    def propose(self, beam: Beam, count: int, random: np.random.Generator, particles: Particles | None) -> Places | str:
        """To start. A sweep's first beam need not be its strongest, so it only says which sector the device is in."""
        if not len((found := self.world.candidates(beam.pci, beam.arfcn))[0]):
            return found[1]
        row, self._start_row = self._start_row, None
        if row is None:
            if (place := self._resolver.find(beam)) is None:
                return "PCI used at several sites, with no position to choose by"
            row = place[0]
        panel = Panel(row, 0, 0, self.world.azimuth_deg(row), self.world.map_of(row))
        return _unusable(self.world, panel, beam) or self.places_along(
            self.world.frame_at(row), panel, beam, count, random
        )

    def started(self, particles: Particles, beam: Beam) -> Evidence:
        self._heard_s[_cell(beam)] = beam.time_s
        return Evidence() if math.isnan(beam.rsrp_dbm) else self.weigh(particles, beam)

    def origin(self, particles: Particles, beam: Beam) -> Origin | str:
        """Or the reason why it has none. Worked out once a step for each cell."""
        if (cloud := particles.predicted) is not self._origins_for:
            self._origins, self._origins_for = {}, cloud
        if (found := self._origins.get(key := (beam.pci, beam.arfcn))) is None:
            panel = self.around.sender(beam.pci, beam.arfcn, cloud.east_m, cloud.north_m)
            found = self._origins[key] = (
                panel
                if isinstance(panel, str)
                else Origin(panel, _cell(beam), panel.distance_m(cloud.east_m, cloud.north_m))
            )
        return found

    def places_along(
        self, frame: LocalFrame, panel: Panel, beam: Beam, count: int, random: np.random.Generator
    ) -> Places:
        """Places from which the beam is heard, for a panel in this frame."""
        ssb = beam.ssb if math.isnan(beam.rsrp_dbm) else None
        panel = replace(panel, azimuth_deg=panel.azimuth_deg + self.turn_deg(panel))
        drawn_m = along_beam(panel, self.tables(panel), ssb, self.detection.in_sight, 3 * count, random)
        return Places(frame, outdoors(drawn_m, self.ground(frame), count))

    def _screen_restart(self, panel: Panel, beam: Beam, range_m: float, silent_s: float) -> Evidence:
        if silent_s <= params.COASTS_AFTER_S:
            return skip(TOO_FAR)
        place = self._resolver.find(beam)
        if place is None or place[1] == 0:
            # One PCI alone may be a cell that the sheet lacks, so it cannot move a device farther than it can travel.
            if range_m > FARTHEST_CELL_M + silent_s * params.USUAL_TOP_SPEED_MPS:
                return skip(TOO_FAR)
            self._start_row = panel.row if range_m < FARTHEST_CELL_M else None
        return Evidence(restart=True)

    def _commit(self, particles: Particles, beam: Beam) -> Evidence:
        origin = self.origin(particles, beam)
        if isinstance(origin, str) or not origin.panel.beam_map.seen[beam.ssb]:
            return Evidence(_UNSEEN, replay=())
        return self.weigh_beam(particles, origin, beam)


def _cell(beam: Beam) -> tuple[int, int]:
    """A panel's carriers in one band are one cell. Another band has other beams, and may be at another site."""
    return beam.pci, bisect(BAND_STARTS, beam.arfcn)


def _unusable(world: World, panel: Panel, beam: Beam) -> str:
    if beam.ssb < 0 and panel.row not in world.all_round:
        return _NO_SSB
    if math.isnan(panel.azimuth_deg):
        return "cell that the calibration found to be misplaced"
    return _UNSEEN if math.isnan(beam.rsrp_dbm) and not panel.beam_map.seen[beam.ssb] else ""
