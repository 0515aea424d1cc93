"""A radio map: a survey's tallies, the scales that it showed, and the accuracy to expect."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cellfix.maps.radio.fading import Fading
from cellfix.maps.radio.field import Smoothing
from cellfix.maps.radio.layer import Layer, Table
from cellfix.maps.radio.scans import Numbers
from cellfix.maps.radio.transmitters import Transmitters
from cellfix.site.frame import LocalFrame

MAX_REACH_M = 1_000_000.0  # from the frame's origin; its scale is then still true to 0.4%


class Accuracy(NamedTuple):
    """From tracking held-out passes. The radius to state is √((`radius_scale` × the cloud's)² + `bias_m`²)."""

    median_m: float = math.nan
    p95_m: float = math.nan
    radius_scale: float = 1.0
    bias_m: float = 0.0  # for the errors of the survey's own positions, which no cloud shows
    lost_radius_m: float = math.inf


UNMEASURED = Accuracy()


@dataclass(frozen=True, eq=False)
class RadioMap:
    """Positions are metres in `frame`."""

    frame: LocalFrame
    transmitters: Transmitters
    local: Layer
    regional: Layer
    smoothing: Smoothing
    regional_smoothing: Smoothing
    fading: Fading
    traffic: Table  # by local place; empty with no routes
    live: Accuracy = UNMEASURED
    smoothed: Accuracy = UNMEASURED
    held_out_passes: int = 0  # behind the accuracy; 0 if no ground was covered twice

    def places_hearing(self, transmitter: int) -> Numbers:
        """The local places at which the survey heard a transmitter."""
        start, places = self._by_transmitter
        return places[start[transmitter] : start[transmitter + 1]]

    @cached_property
    def _by_transmitter(self) -> tuple[Numbers, Numbers]:
        local = self.local
        entries = np.ones(len(local.transmitter), bool), local.transmitter, local.start.astype(np.int32)
        turned = csr_array(entries, (len(local.place), len(self.transmitters))).tocsc()
        return turned.indptr, turned.indices
