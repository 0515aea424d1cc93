"""Reports, gathered into scans and weighed against a radio map."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32

from cellfix.maps.radio.layer import NO_POWER
from cellfix.maps.radio.map import RadioMap
from cellfix.maps.radio.scans import SCAN_S, WEAKEST_DBM
from cellfix.maps.radio.transmitters import CELL_ID, PCI, RAT, SSB, Name
from cellfix.maps.reports import RATS, UNKNOWN
from cellfix.tracking import params
from cellfix.tracking.findings import Finding
from cellfix.tracking.measurements import Beam
from cellfix.tracking.motion.route_following import RouteFollowing
from cellfix.tracking.motion.route_graph import placing
from cellfix.tracking.particles import EAST, Particles, Summary, normalise
from cellfix.tracking.parts import NO_HINTS, Evidence, Hints, Places, Sensor
from cellfix.tracking.per_thread import shared_table
from cellfix.tracking.sensors.radio_map.changes import NetworkChanges
from cellfix.tracking.sensors.radio_map.history import Cell, History, Moment, Scans
from cellfix.tracking.sensors.radio_map.likelihood import (
    OFFSET_DB,
    OFFSET_DB2,
    OWN_ROWS,
    weigh_change,
    weigh_scan,
)
from cellfix.tracking.sensors.radio_map.reader import MapReader
from cellfix.tracking.sensors.radio_map.search import search_map
from cellfix.tracking.vector_math import Column
from cellfix.tracking.world import World

NOT_IN_MAP = "transmitter that the survey never heard"
OTHER_CARRIER = "carrier that the survey never scanned"


class Weighed(NamedTuple):
    """All that follows from the gathered reports, which is kept apart until the scan is over."""

    stamp: tuple[int, float]  # of the reports and particles that it holds for
    log_likelihood: Column
    own: Column
    rows: dict[Cell, int]
    ratios: dict[Cell, float]
    off_map: Column
    novelty: float


class NamedPower(NamedTuple):
    """A report as this sensor sees it, and as its backward twin gets it."""

    time_s: float
    name: Name
    rsrp_dbm: float  # or NO_POWER
    by_bearing: bool


def name_of(beam: Beam | NamedPower) -> Name:
    if isinstance(beam, NamedPower):
        return beam.name
    return RATS.index(beam.rat), beam.arfcn, beam.pci, beam.cell_id, beam.ssb


def _mean_fit(log_likelihood: Column, weight: Column) -> float:
    """The logarithm of the mean likelihood."""
    peak = float(log_likelihood.max())
    return peak + math.log(float(weight @ np.exp(log_likelihood - peak)) / (float(weight.sum()) + 1e-30) + 1e-30)


def _wrong_way(nodes: Column) -> Column:
    return (np.maximum(nodes, 0).astype(np.int32) & 1).astype(f32)


class RadioMapSensor(Sensor):
    """Each particle estimates the receiver's offset, and keeps the last residual of each recent cell.

    P(scan | place) = P(the cells and their strongest beams | place) · P(the rest | those, place). For the cells in the
    sheet of a `world`, a beam-angle sensor gives the first factor, on surveyed ground or not, and this one the rest.
    """

    stride_s = SCAN_S

    def __init__(
        self,
        radio: RadioMap,
        motion: RouteFollowing,
        bias_m: float = 0.0,
        world: World | None = None,
    ) -> None:
        model = params.SCAN_MODEL
        self.radio, self._motion, self._bias_m, self._world, self._model = radio, motion, bias_m, world, model
        self._in_sheet: dict[tuple[int, int], bool] = {}  # by PCI and carrier
        self._changes = NetworkChanges(model.outlier_share)
        self._offset_db = self._settled_offset_db = 0.0
        self._keeps_way = 1.0  # the share of its travel lately that was in the survey's direction
        self._unsurveyed_m = 0.0  # how far the device may have gone beyond what the cloud shows
        self._last_scans: Scans = {}

    def takes(self, measurement: Any) -> bool:
        return isinstance(measurement, Beam | NamedPower)

    def attach(self, particles: Particles) -> None:
        self._rows, self._history = particles.add_rows(OWN_ROWS), History(self.radio, self._model)
        self._travelled_m = self._off_map_share = self._wrong_way_share = 0.0
        self._scans: Scans = {}
        self._reports: list[NamedPower] = []
        self._by_bearing: set[Cell] = set()
        self._started_s, self._bearing_s = particles.time_s, -math.inf
        self._weighed: Weighed | None = None

    def reframe(self, particles: Particles) -> None:
        self._placing, self._weighed = placing(self.radio, particles.frame), None

    def seed(self, particles: Particles, state: Column, places: Places) -> None:
        model, own = self._model, state[self._rows]
        other = particles.random.random(state.shape[1]) < model.other_offset_share
        own[OFFSET_DB] = self._offset_db * ~other
        own[OFFSET_DB2] = np.where(other, model.other_offset_db, model.offset_db) ** 2
        self._history.forget_residuals()
        self._weighed = None

    def screen(self, particles: Particles | None, beam: Beam | NamedPower) -> Evidence | None:
        match = self.radio.transmitters.match(name_of(beam))
        if match.candidates or (particles and match.carrier != UNKNOWN):
            return None
        return Evidence(OTHER_CARRIER if match.carrier == UNKNOWN else NOT_IN_MAP, replay=(), inert=True)

    def weigh(self, particles: Particles, report: Beam | NamedPower) -> Evidence:
        if isinstance(report, Beam):
            power = NO_POWER if math.isnan(report.rsrp_dbm) else f32(max(report.rsrp_dbm, WEAKEST_DBM))
            report = NamedPower(report.time_s, name_of(report), float(power), self._gives_bearing(report))
        name, powers = report.name, self._scans.setdefault(report.name[:PCI], {})
        powers[name] = max(report.rsrp_dbm, powers.get(name, -math.inf))
        if report.by_bearing:
            self._by_bearing.add(name[:SSB])
            self._bearing_s = report.time_s
        self._reports.append(report)
        return Evidence(replay=())

    def started(self, particles: Particles, report: Beam | NamedPower) -> Evidence:
        return self.weigh(particles, report)

    def pending(self, particles: Particles) -> Column | None:
        return self._weigh(particles, scans).log_likelihood if (scans := self._fresh(particles)) else None

    def before_step(self, particles: Particles, time_s: float) -> Iterator[Evidence]:
        if scans := self._fresh(particles):
            yield self._close_scan(particles, scans)
        self._scans, self._reports, self._by_bearing, self._weighed = {}, [], set(), None
        travel_m = particles.predicted.speed_mps * (time_s - particles.time_s)
        self._travelled_m += travel_m
        self._unsurveyed_m += params.OFF_MAP_GROWTH * self._astray * travel_m
        drift_db2 = self._model.offset_drift_db**2 * travel_m / self.radio.local.spacing_m
        particles.state[self._rows][OFFSET_DB2] += drift_db2

    def propose(self, beam: Beam, count: int, random: np.random.Generator, particles: Particles | None) -> Places | str:
        if particles and self._has_bearings(particles) and self._off_map_share > 0.5:
            return "bearings are searching"
        scans, history = self._last_scans if particles else {}, History(self.radio, self._model)
        heard = [
            history.describe(powers, Moment(0, 0), {}, self._changes.outlier_shares)[0] for powers in scans.values()
        ]
        powers = {name: power for each in scans.values() for name, power in each.items()}
        names = [name_of(beam), *sorted(powers, key=powers.__getitem__, reverse=True)]
        count, frame = (
            (int(count * params.RADIO_SEARCH_SHARE), particles.frame) if particles else (count, self.radio.frame)
        )
        offset_db2 = self._model.offset_db**2 + self._offset_db**2
        return search_map(self.radio, names, heard, offset_db2, self._model, count, frame, random) or NOT_IN_MAP

    def hints(self, particles: Particles, cloud: Summary) -> Hints:
        if not (self._scans or self._last_scans):
            return NO_HINTS
        if self._has_bearings(particles):
            return Hints(bias_m=self._bias_m * (1 - self._off_map_share))
        # The survey's lag and its antennas' lean show only from the other way, so no held-out pass has measured them.
        # Nor has one been in the opposite lane.
        width_m = max(params.WRONG_WAY_WIDTHS * self.radio.smoothing.along_m, params.OPPOSITE_LANE_M)
        untested_m = self._wrong_way_share * width_m
        # Held-out passes are scored once they have settled, so their scale is not for a cloud that is new.
        unsettled_m = math.exp((self._started_s - particles.time_s) / params.RADIO_SETTLING_S) * cloud.radius95_m
        return Hints(bias_m=math.hypot(self._bias_m, self._unsurveyed_m, untested_m, unsettled_m))

    def findings(self) -> Iterator[Finding]:
        if abs(offset_db := self._settled_offset_db) > params.NOTABLE_OFFSET_DB:
            text = f"powers about {abs(offset_db):.0f} dB {'above' if offset_db > 0 else 'below'} the survey's"
            yield Finding("power-offset", text, value=offset_db)
        for cell in sorted(self._changes.changed):
            identity = f"PCI {cell[PCI]}" if cell[PCI] != UNKNOWN else f"cell {cell[CELL_ID]}"
            yield Finding("changed-cell", f"{RATS[cell[RAT]]} {identity} contradicts the map", value=cell[PCI])

    @property
    def _astray(self) -> float:
        """From 0 on surveyed ground to 1 when half the cloud is off it."""
        return min(2 * self._off_map_share, 1.0)

    def _gives_bearing(self, beam: Beam) -> bool:
        if self._world is None or beam.rat != "NR" or UNKNOWN in (beam.pci, beam.ssb):
            return False
        if (key := (beam.pci, beam.arfcn)) not in self._in_sheet:
            self._in_sheet[key] = len(self._world.candidates(*key)[0]) > 0
        return self._in_sheet[key]

    def _has_bearings(self, particles: Particles) -> bool:
        """If so they judge whether the device is lost, and it is no worse off for leaving the map."""
        return particles.time_s - self._bearing_s < params.BEARINGS_LAPSE_S

    def _fresh(self, particles: Particles) -> Scans:
        """The gathered scans, less those that a logger has only repeated."""
        held = self._history.is_held
        return {key: powers for key, powers in self._scans.items() if not held(key, powers, particles.time_s)}

    def _weigh(self, particles: Particles, scans: Scans) -> Weighed:
        state, model, fading, history = particles.state, self._model, self.radio.fading, self._history
        stamp = len(self._reports), float(state[EAST].sum())  # a fix at this time may have moved the particles
        if self._weighed and self._weighed.stamp == stamp:
            return self._weighed
        reader, now = shared_table(MapReader, self.radio), Moment(particles.time_s, self._travelled_m)
        nodes = self._motion.nodes(particles)
        spots = reader.read(reader.locate(state, nodes, self._placing, particles.time_sign))
        log_likelihood, own, rows = np.zeros(particles.count, f32), state[self._rows].copy(), history.rows()
        ratios: dict[Cell, float] = {}
        speed_mps = particles.speeds_mps()
        for carrier, powers in scans.items():
            heard, cells = history.describe(
                powers, now, rows, self._changes.outlier_shares, self._offset_db, self._by_bearing
            )
            fits = weigh_scan(reader, spots, own, speed_mps, particles.weight, log_likelihood, heard, model)
            ratios |= zip(cells, fits.tolist(), strict=True)
            if change := history.change(carrier, powers, now):
                log_odds = (
                    model.change_exponent * fading.change_log_odds[np.searchsorted(fading.change_edges_db, change[1])]
                )
                weigh_change(speed_mps, change[0], fading.travel_m, log_odds, log_likelihood)
        novelty = max(history.novelty(name, now, history.detection_m) for powers in scans.values() for name in powers)
        off_map = (spots.of_particle < spots.squares).astype(f32)
        if len(self.radio.traffic):
            log_likelihood -= f32(model.wrong_way_penalty * self._keeps_way * novelty) * self._motion.wrong_way(
                particles
            )
        if self._has_bearings(particles):
            # Any surveyed place beats the vague model of the rest, which would draw the cloud back to the survey.
            on_fit, off_fit = (_mean_fit(log_likelihood, particles.weight * side) for side in (1 - off_map, off_map))
            log_likelihood[off_map > 0] = max(on_fit - model.beyond_penalty * novelty, off_fit)
        else:
            log_likelihood -= f32(model.off_map_penalty * novelty) * off_map
        self._weighed = Weighed(stamp, log_likelihood, own, rows, ratios, off_map, novelty)
        return self._weighed

    def _close_scan(self, particles: Particles, scans: Scans) -> Evidence:
        weighed, model, now = self._weigh(particles, scans), self._model, Moment(particles.time_s, self._travelled_m)
        novelty, over_chance = weighed.novelty, _mean_fit(weighed.log_likelihood, particles.weight)
        particles.log_weight += weighed.log_likelihood
        particles.state[self._rows] = weighed.own
        normalise(particles.log_weight, weight := np.empty_like(particles.weight))
        self._offset_db, self._off_map_share = float(weight @ weighed.own[OFFSET_DB]), float(weight @ weighed.off_map)
        # Some surveyed place fits a few scans by chance, so a cloud that comes back must earn its radius.
        self._unsurveyed_m = max(
            self._unsurveyed_m * math.exp(-(1 - self._astray) * novelty / params.OFF_MAP_MEMORY_SCANS),
            self._astray * params.OFF_MAP_RADII * particles.predicted.radius95_m,
            self._off_map_share * self.radio.regional.spacing_m,
        )
        if len(self.radio.traffic):
            self._wrong_way_share = float(weight @ _wrong_way(self._motion.nodes(particles)))
            self._keeps_way += novelty / model.way_memory_scans * (1 - self._wrong_way_share - self._keeps_way)
        settling = novelty * (1 - self._off_map_share) / params.OFFSET_SETTLING_SCANS
        self._settled_offset_db += settling * (self._offset_db - self._settled_offset_db)
        self._changes.note(weighed.ratios, novelty * (1 - self._off_map_share))
        self._last_scans = scans
        self._history.record(self._last_scans, now, weighed.rows)
        replay = [report for report in self._reports if report.name[:PCI] in self._last_scans]
        if self._has_bearings(particles):
            self._unsurveyed_m = 0.0
            return Evidence(replay=replay)
        off_map_log_odds = model.off_route_log_odds * novelty * (2 * self._off_map_share - 1)
        lost_log_odds = max(model.lost_margin * novelty - over_chance, off_map_log_odds)
        return Evidence("", min(lost_log_odds, params.MOST_LOST_LOG_ODDS_PER_SCAN), replay=replay)
