"""The particle filter for one device: start, step, weigh, and start again when lost. It names no part."""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from cellfix.errors import InputError
from cellfix.site.frame import LocalFrame
from cellfix.tracking import params
from cellfix.tracking.findings import Finding
from cellfix.tracking.integrity import IntegrityMonitor, radius_factor
from cellfix.tracking.model import Model
from cellfix.tracking.particles import EAST, NORTH, Particles, Summary
from cellfix.tracking.parts import NO_HINTS, Evidence, Hints, Places, Sensor, skip
from cellfix.tracking.vector_math import Column

_BATCH = 528  # counts are whole vectors, and not a power of two, at which the rows would compete for the cache


class Estimate(NamedTuple):
    """A fix that is still in metres."""

    time_s: float
    frame: LocalFrame
    summary: Summary
    status: str


def check_seed(seed: int) -> int:
    """The seed, if it is one."""
    if seed < 0:
        raise InputError(f"a seed must be 0 or more, not {seed}")
    return int(seed)


class Filter:
    """Takes measurements in time order. Asking for estimates between them never changes what comes after.

    With `record`, `replays` gathers what a backward filter should be given. `time_sign` is -1 for that filter.
    """

    particles: Particles | None
    _starts: int
    _scattered_s: float
    _challenge: float
    _monitor: IntegrityMonitor
    _radius_m: float | None  # to state, for the present summary and hints

    def __init__(self, model: Model, seed: int, time_sign: float = 1.0, record: bool = False) -> None:
        self.blank_model, self.seed, self._time_sign = model, check_seed(seed), time_sign
        self.skipped: Counter[str] = Counter()
        self.used: Counter[type] = Counter()
        self.replays: list[Any] | None = [] if record else None
        self._earlier_findings: list[Finding] = []
        self._last_s = math.inf
        self._forget()

    def absorb(self, measurement: Any) -> None:
        """Use a measurement, or count why it was not used."""
        time_s = measurement.time_s
        if time_s - self._last_s > params.STARTS_AFRESH_AFTER_S:
            self._earlier_findings = self.findings()
            self._forget()
        if time_s != self._last_s:
            self._last_s = time_s
            self.coast_to(time_s)
        reason, used = "measurement that no sensor takes", False
        for sensor in self.model.sensors:
            if sensor.takes(measurement):
                reason = self._offer(sensor, measurement)
                used = used or not reason
        if used:
            self.used[type(measurement)] += 1
        else:
            self.skipped[reason] += 1

    def coast_to(self, time_s: float) -> None:
        """Step through a gap a second at a time, the same way whether or not anyone looks."""
        if particles := self.particles:
            while time_s >= particles.time_s + 1 <= particles.updated_s + self.model.scales.gives_up_after_s:
                self._step_to(particles, particles.time_s + 1)

    def estimate(self, time_s: float) -> Estimate | None:
        """The device at a time no earlier than the last measurement's, or None if it has not been placed."""
        if (particles := self.particles) is None:
            return None
        if time_s >= particles.time_s + 1:
            self.coast_to(time_s)
        cloud, scales = self._summarise(particles), self.model.scales
        if self._radius_m is None:
            hints = self.hints(particles)
            radius_m = cloud.radius95_m * scales.live_radius * radius_factor(hints.correlation)
            self._radius_m = math.hypot(radius_m, hints.unchecked_bias_m)
        radius_m, ahead_s, silent_s = self._radius_m, time_s - particles.time_s, time_s - particles.updated_s
        if silent_s > scales.gives_up_after_s:
            radius_m, ahead_s = radius_m + ahead_s * scales.top_speed_mps, 0
        radius_m, status = self._monitor.assess(radius_m, silent_s, scales)
        return Estimate(time_s, particles.frame, cloud.after(ahead_s, radius_m), status)

    def findings(self) -> list[Finding]:
        """What the parts have found so far."""
        return [*self._earlier_findings, *(finding for part in self.model.parts for finding in part.findings())]

    def hints(self, particles: Particles) -> Hints:
        """The sensors' hints, taken together."""
        cloud, hints = self._summarise(particles), NO_HINTS
        for sensor in self.model.sensors:
            if (own := sensor.hints(particles, cloud)) is not NO_HINTS:
                hints = own if hints is NO_HINTS else Hints(*map(max, hints, own, strict=True))
        return hints

    def log_weight(self, particles: Particles) -> Column:
        """With all the evidence so far, pending or not. It is not to be changed."""
        self._flush(particles)
        log_weight = particles.log_weight
        for sensor in self.model.sensors:
            if (pending := sensor.pending(particles)) is not None:
                log_weight = log_weight + pending
        return log_weight

    def next_random(self) -> np.random.Generator:
        """The random numbers of the next cloud."""
        return np.random.default_rng(self.seed + self._starts)

    def start(self, time_s: float, places: Places, random: np.random.Generator) -> Particles:
        """Drop the cloud, and put a new one at these places."""
        particles = self.particles = Particles(
            self.model.scales.particles, places.frame, time_s, random, self.seed + self._starts, self._time_sign
        )
        self._starts += 1
        for part in self.model.parts:
            part.attach(particles)
            part.reframe(particles)
        self._scatter(particles, places)
        return particles

    def move_frame(self, particles: Particles, frame: LocalFrame) -> None:
        """Carry the cloud over to a frame with another origin."""
        self._flush(particles)
        particles.move_frame(frame)
        for part in self.model.parts:
            part.reframe(particles)
        self._predict_as_it_stands(particles)

    def _forget(self) -> None:
        self.model: Model = self.blank_model.copy_of(self.blank_model)
        self.particles = None
        self._summary: Summary | None = None
        self._radius_m = None
        self._monitor, self._starts = IntegrityMonitor(), 0
        self._challenge = 0.0  # the weight that a sensor has asked for

    def _offer(self, sensor: Sensor, measurement: Any) -> str:
        """Returns why the sensor did not use it, if so."""
        screened = sensor.screen(self.particles, measurement)
        evidence = screened if screened and not screened.restart else self._use(sensor, measurement, screened)
        self._note(evidence, measurement)
        if (particles := self.particles) is None:
            return evidence.skipped
        if not evidence.skipped:
            particles.updated_s = measurement.time_s
        if (evidence.lost_log_odds or not evidence.inert) and not (screened and screened.skipped):
            if self._monitor.calls_for_search:
                self._search(particles, sensor, measurement, 1.0)
            elif weight := self._monitor.challenge() or self._challenge:
                self._search(particles, sensor, measurement, min(weight, 0.4))
            self._challenge = 0.0
        return evidence.skipped

    def _use(self, sensor: Sensor, measurement: Any, evidence: Evidence | None) -> Evidence:
        particles, time_s, self._radius_m = self.particles, measurement.time_s, None
        if evidence is None and particles and time_s - particles.updated_s <= self.model.scales.gives_up_after_s:
            if time_s - particles.time_s > sensor.stride_s:
                self._step_to(particles, time_s)
            evidence = sensor.weigh(particles, measurement)
        if evidence and not evidence.restart:
            return evidence
        places = sensor.propose(measurement, self.model.scales.particles, random := self.next_random(), None)
        if isinstance(places, str):
            return skip(places)
        return sensor.started(self.start(time_s, places, random), measurement)

    def _note(self, evidence: Evidence, *measurement: Any) -> None:
        if evidence.skipped and not measurement:
            self.skipped[evidence.skipped] += 1
        if self.replays is not None:
            self.replays += measurement if evidence.replay is None else evidence.replay
        if evidence.challenge:
            self._challenge = evidence.challenge
        if evidence.lost_log_odds:
            self._monitor.add(evidence)
        if measurement and not evidence.inert:
            self._summary = None

    def _flush(self, particles: Particles) -> None:
        for sensor in self.model.sensors:
            sensor.flush(particles)

    def _summarise(self, particles: Particles) -> Summary:
        if self._summary is None:
            scales = self.model.scales
            self._summary = particles.summarise(self.log_weight(particles), scales.median_near_m, scales.seeks_mode)
            self._radius_m = None
        return self._summary

    def _predict_as_it_stands(self, particles: Particles) -> None:
        self._summary = None  # what is pending is left out, since it depends on the order within a sweep
        particles.predicted = particles.summarise(particles.log_weight, self.model.scales.median_near_m)

    def _step_to(self, particles: Particles, time_s: float) -> None:
        model, step_s, last = self.model, time_s - particles.time_s, self._summarise(particles)
        for sensor in model.sensors:
            for evidence in sensor.before_step(particles, time_s):
                self._note(evidence)
        self._flush(particles)
        hints, particles.predicted = self.hints(particles), last
        if math.hypot(last.east_m, last.north_m) > model.scales.frame_reach_m:
            self.move_frame(particles, LocalFrame(*particles.frame.place(last.east_m, last.north_m)))
        count = self._count_for(last, time_s)
        if particles.normalise() < model.scales.resample_below or not 0.5 < count / particles.count < 1.5:
            particles.resample(model.motion.stops, count, model.scales.resample_exponent)
        model.motion.predict(particles, step_s, hints)
        particles.time_s, particles.predicted, self._summary = time_s, particles.predicted.after(step_s), None
        for prior in model.priors:
            prior.weigh(particles, step_s, last.speed_mps * step_s)

    def _count_for(self, cloud: Summary, time_s: float) -> int:
        """A narrow cloud of slow particles needs few, once any new ones have had time to prove themselves."""
        scales = self.model.scales
        unsettled = cloud.speed_mps > params.WALK.top_speed_mps or time_s - self._scattered_s < params.SETTLED_AFTER_S
        share = 1 if unsettled else max(cloud.radius95_m / params.UNSETTLED_RADIUS_M, scales.settled_share)
        return scales.particles if share >= 1 else max(round(share * scales.particles / _BATCH), 1) * _BATCH

    def _search(self, particles: Particles, sensor: Sensor, measurement: Any, weight: float) -> None:
        """Keep some of the cloud, spread some, and put the rest where the sensor says.

        A `weight` below 1 is all that the new particles get, and later measurements decide.
        """
        random, spread_m, count = particles.random, self.model.scales.search_spread_m, self.model.scales.particles
        places = sensor.propose(measurement, count, random, particles)
        if isinstance(places, str):
            return
        if weight < 1:
            if places.frame != particles.frame or places.position_m.shape[1] == count:
                return
        elif places.position_m.shape[1] == count:
            self.start(measurement.time_s, places, random)
            return
        if places.frame != particles.frame:
            self.move_frame(particles, places.frame)
        if spread_m:
            spread = random.choice(particles.count, (count - places.position_m.shape[1]) // (2 if weight == 1 else 8))
            nearby_m = particles.state[[EAST, NORTH]][:, spread] + random.normal(0, spread_m, (2, len(spread)))
            places = places._replace(position_m=np.concatenate([places.position_m, nearby_m], axis=1))
        self._scatter(particles, places._replace(weight=weight))

    def _scatter(self, particles: Particles, places: Places) -> None:
        """Replace random particles with new ones."""
        self._flush(particles)
        particles.normalise()
        particles.resample(count=self.model.scales.particles)
        self._scattered_s = particles.time_s
        state = np.zeros((len(particles.state), places.position_m.shape[1]), np.float32)
        state[[EAST, NORTH]] = places.position_m
        for part in self.model.parts:
            part.seed(particles, state, places)
        particles.overwrite(new := particles.random.permutation(particles.count)[: state.shape[1]], state)
        if places.weight < 1:
            particles.log_weight[new] = math.log(places.weight / (1 - places.weight) * (particles.count / len(new) - 1))
        else:
            self._monitor = IntegrityMonitor()
        for prior in self.model.priors:
            prior.weigh(particles, params.NEW_PARTICLE_PRIOR_S, 0.0)
        particles.normalise()
        self._predict_as_it_stands(particles)
