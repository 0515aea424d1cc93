"""Beams as mm-NOLOC's Algorithm 1 takes them: each report independent, and the map exact."""

import math

from cellfix.tracking.measurements import Beam
from cellfix.tracking.particles import Particles
from cellfix.tracking.parts import Evidence
from cellfix.tracking.sensors.beam_angle.bearings import BearingSensor, Origin
from cellfix.tracking.sensors.beam_angle.likelihood import by_angle
from cellfix.tracking.sensors.beam_angle.neighbourhood import Panel
from cellfix.tracking.sensors.beam_angle.tables import BeamTables, beam_tables, log_likelihoods
from cellfix.tracking.vector_math import Column

_USED = Evidence()


class IndependentBeams(BearingSensor):
    """Equations 8 to 10."""

    def tables(self, panel: Panel) -> BeamTables:
        return beam_tables(panel.beam_map, 0.0)

    def weigh_beam(self, particles: Particles, origin: Origin, beam: Beam) -> Evidence:
        self.preview_beam(particles, origin.panel, beam, particles.log_weight)
        return _USED if math.isnan(beam.rsrp_dbm) else Evidence(replay=[beam._replace(rsrp_dbm=math.nan)])

    def preview_beam(self, particles: Particles, panel: Panel, beam: Beam, log_weight: Column) -> None:
        gain, lead_s = log_likelihoods(panel.beam_map)[beam.ssb], particles.time_sign * panel.beam_map.lead_s
        log_weight += by_angle(particles, panel, self.tables(panel), gain, lead_s)
