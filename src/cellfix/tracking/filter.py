"""The filter's loop for one device: start, step, weigh, notice being lost and start again."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from cellfix.site.cells import FARTHEST_CELL_M
from cellfix.site.frame import Floats, LocalFrame
from cellfix.tracking import seeding
from cellfix.tracking.beam_tables import beam_tables, published_gains
from cellfix.tracking.beam_update import weigh_by_angle
from cellfix.tracking.belief import Belief
from cellfix.tracking.first_place import PlaceFinder
from cellfix.tracking.fix_update import FixSource
from cellfix.tracking.fixes import circular_covariance
from cellfix.tracking.hearing import Hearing
from cellfix.tracking.measurements import Beam, Measurement, Position
from cellfix.tracking.neighbourhood import MOVES_AFTER_M, Panel
from cellfix.tracking.particles import Summary
from cellfix.tracking.persistence import REPEAT, Verdict
from cellfix.tracking.recovery import SEARCH_SPREAD_M, WARNS_ABOVE, Doubt, search
from cellfix.tracking.settings import Settings
from cellfix.tracking.world import World

COASTS_AFTER_S = 3.0
GIVES_UP_AFTER_S = 120.0
LOST_RADIUS_M = 60.0
_DOUBT_PER_OUTLIER = 2.0
_CLOCK_TOLERANCE_S = 1e-3
_BEYOND_REACH = 0.1  # as a share of the reach
_TOGETHER_S = 0.7
_FIX_MEMORY_S = 5.0
_RELIES_FULLY_AT = 0.45  # the cloud's variance over a fix's
_DRIFT_BESIDE_BEAMS = 1.5  # beams are counted cautiously, so a drift would outweigh them
_TOO_FAR = "cell too far away to be heard"


class Estimate(NamedTuple):
    """A fix that is still in metres."""

    time_s: float
    frame: LocalFrame
    summary: Summary
    status: str


class Filter:
    """Takes measurements in time order. Asking for estimates between them never changes what comes after."""

    def __init__(self, world: World, settings: Settings, seed: int, time_sign: float = 1.0) -> None:
        self.world, self.settings, self._seed, self._time_sign = world, settings, seed, time_sign
        self.belief: Belief | None = None
        self.hearing = Hearing()
        self.skipped: Counter[str] = Counter()
        self.used = self.beams_used = 0
        self.time_s = self._used_s = -math.inf  # of the particles, and of the last measurement used
        self._summary: Summary | None = None
        self._doubt = Doubt()
        self._sources: dict[str, FixSource] = {}
        self._heard_s: dict[int, float] = {}  # by PCI
        self._near_s = -math.inf  # when a cell within reach was last heard
        self._fix_s, self._fix_m2 = -math.inf, 1.0  # of the last sound fix after the first
        self._places = PlaceFinder(world)

    def blank(self) -> "Filter":
        """A filter like this one that has seen nothing."""
        return Filter(self.world, self.settings, self._seed)

    def absorb(self, measurement: Measurement, known: Verdict | None = None) -> Verdict | None:
        """Use a measurement, or count why it was not used. Returns what a beam report was found to be worth."""
        self.coast_to(measurement.time_s)
        self.hearing.verdict = None
        reason = (
            self._absorb_beam(measurement, known) if isinstance(measurement, Beam) else self._absorb_fix(measurement)
        )
        if reason:
            self.skipped[reason] += 1
        else:
            self.used += 1
            self.beams_used += isinstance(measurement, Beam)
            self._used_s = measurement.time_s
        return self.hearing.verdict

    def coast_to(self, time_s: float) -> None:
        """Step through a gap a second at a time, the same way whether or not anyone looks."""
        while self.belief and self.time_s + 1 <= min(time_s, self._used_s + GIVES_UP_AFTER_S):
            self._step_to(self.time_s + 1)

    def estimate(self, time_s: float) -> Estimate | None:
        """The device at a time no earlier than the last measurement's, or None if it has never been placed."""
        if self.belief is None:
            return None
        self.coast_to(time_s)
        cloud, ahead_s, silent_s = self._summarise(), time_s - self.time_s, time_s - self._used_s
        radius_m = cloud.radius95_m * self.radius_scale
        if silent_s > GIVES_UP_AFTER_S:
            radius_m, ahead_s = radius_m + ahead_s * self.settings.motion.top_speed_mps, 0
        if self._doubt.warns:
            radius_m = max(radius_m, self._doubt.distance_m)
        if radius_m > LOST_RADIUS_M or self._doubt.warns or silent_s > GIVES_UP_AFTER_S:
            status = "lost"
        else:
            status = "coasting" if silent_s > COASTS_AFTER_S else "tracking"
        summary = Summary(*(cloud.after(ahead_s) if ahead_s else cloud)[:7], radius_m, *cloud[8:])
        return Estimate(time_s, self.belief.around.frame, summary, status)

    @property
    def radius_scale(self) -> float:
        """What the cloud's own 95% radius is multiplied by."""
        if self.settings.as_published:
            return 1.0
        scale = self.hearing.persistence.radius_scale if self.beams_used else 1.0
        return max(scale, 1) if self._follows_fixes else scale

    @property
    def _follows_fixes(self) -> bool:
        return self.time_s - self._fix_s < _FIX_MEMORY_S

    def start_at(self, time_s: float, lat: float, lon: float, covariance_m2: Floats) -> None:
        """Forget the cloud, and draw a new one around a place."""
        belief = self._restart(time_s, LocalFrame(lat, lon))
        belief.allow_indoors(np.zeros(2), covariance_m2)
        belief.scatter(seeding.around(np.zeros(2), covariance_m2, belief.cloud.count, belief.random))

    def _restart(self, time_s: float, frame: LocalFrame) -> Belief:
        self.belief = Belief(self.world, self.settings, frame, self._seed + self.used, self._time_sign)
        self.hearing = self.hearing.learned()
        self.time_s = self._used_s = time_s
        self._summary, self._doubt, self._sources = None, Doubt(), {}
        return self.belief

    def _summarise(self) -> Summary:
        assert self.belief is not None
        if self._summary is None:
            self._summary = self.belief.summarise()
        return self._summary

    def _step_to(self, time_s: float) -> None:
        assert self.belief is not None
        if time_s > self.time_s:
            last = self._summarise()
            self._doubt.add(self.hearing.roll_call(self.belief, self.time_s), 2 * SEARCH_SPREAD_M)
            fix_reliance = (
                min((last.east_m2 + last.north_m2) / (_RELIES_FULLY_AT * self._fix_m2), 1) ** 0.5 * self._follows_fixes
            )
            self.belief.predict(time_s - self.time_s, last, self.hearing.persistence.quiet_s, fix_reliance)
            self.time_s = time_s
        self._summary = None

    def _search(self, belief: Belief, suggested_m: Floats) -> None:
        search(belief, suggested_m)
        self._doubt = Doubt()
        self.hearing.persistence.links.clear()

    def _along_beam(self, belief: Belief, panel: Panel, ssb: int, count: int) -> Floats:
        tables = beam_tables(panel.beam_map, self.settings.as_published)
        drawn_m = seeding.along_beam(panel, tables, ssb, self.hearing.audibility.in_sight, 3 * count, belief.random)
        return seeding.outdoors(drawn_m, belief.around.ground, count)

    def _absorb_beam(self, beam: Beam, known: Verdict | None) -> str:
        belief, silent_s = self.belief, beam.time_s - self._used_s
        if beam.ssb < 0 or beam.pci < 0 or beam.rat != "NR":
            return "report with no SSB index, which a cell sheet cannot use"
        if belief is None:
            return self._start_from_beam(beam, None)
        panel = belief.around.sender(beam.pci, beam.arfcn, belief.prior.east_m, belief.prior.north_m)
        if isinstance(panel, str):
            return panel
        if reason := _unusable(panel, beam.ssb):
            return reason
        range_m = panel.distance_m(belief.prior.east_m, belief.prior.north_m)
        if range_m > FARTHEST_CELL_M + belief.prior.radius95_m or silent_s > GIVES_UP_AFTER_S:
            return self._start_from_beam(beam, range_m) if silent_s > COASTS_AFTER_S else _TOO_FAR
        reach_m = self.hearing.audibility.reach_m
        beyond = (range_m - belief.prior.radius95_m) / reach_m - 1
        if beyond < _BEYOND_REACH:
            self._near_s = beam.time_s
        elif beam.time_s - self._near_s < _TOGETHER_S and not self.settings.as_published:
            # Near cells are heard too, so the device has not jumped: this PCI may be a cell that the sheet lacks.
            if beyond > 1:
                return _TOO_FAR
            beyond = 0
        if self._heard_s.get(beam.pci) == beam.time_s:
            return "second carrier or beam of a cell at one time"
        self._heard_s[beam.pci] = beam.time_s
        step_s = self.settings.motion.step_s - _CLOCK_TOLERANCE_S
        if known is REPEAT or (
            not known and self.hearing.persistence.repeats(panel.row, beam.ssb, beam.time_s, step_s)
        ):
            self.hearing.verdict = REPEAT
            return ""
        around = belief.around
        if not belief.evidence or beam.time_s - self.time_s > self.settings.stride_s:
            self._step_to(beam.time_s)
        if belief.around is not around:
            panel = belief.around.panels([panel.row])[0]
        if self.settings.as_published:
            beam_map = panel.beam_map
            gain, lead_s = published_gains(beam_map)[beam.ssb], self._time_sign * beam_map.lead_s
            weigh_by_angle(belief.cloud, panel, beam_tables(beam_map, True), gain, lead_s)
            return ""

        self._doubt.add(
            self.hearing.weigh_report(belief, panel, beam, beam.time_s - self.time_s, known), range_m + reach_m
        )
        if beyond > _BEYOND_REACH:
            self._doubt.add(min(10 * beyond, WARNS_ABOVE + 1), range_m + reach_m)
        if self._doubt.calls_for_search:
            if range_m > 2 * MOVES_AFTER_M:
                belief.move_frame(self._frame_at(panel.row))
                panel = belief.around.panels([panel.row])[0]
            count = int(belief.cloud.count * (0.8 if beyond > 0 else 0.3))
            self._search(belief, self._along_beam(belief, panel, beam.ssb, count))
        return ""

    def _frame_at(self, row: int) -> LocalFrame:
        assert self.world.cells is not None
        return LocalFrame(float(self.world.cells.lat[row]), float(self.world.cells.lon[row]))

    def _start_from_beam(self, beam: Beam, from_last_m: float | None) -> str:
        rows, reason = self.world.candidates(beam.pci, beam.arfcn)
        if not len(rows):
            return reason
        place = self._places.find(beam)
        if self.belief and from_last_m is not None and (place is None or place[1] == 0):
            # One PCI alone may be a cell that the sheet lacks, so it cannot move a device farther than it can travel.
            if from_last_m > FARTHEST_CELL_M + (beam.time_s - self._used_s) * self.settings.motion.top_speed_mps:
                return _TOO_FAR
            nearest = self.belief.around.sender(beam.pci, beam.arfcn, 0, 0)
            if isinstance(nearest, Panel) and from_last_m < FARTHEST_CELL_M:
                place = nearest.row, 0
        if place is None:
            return "PCI used at several sites, with no position to choose by"
        row = place[0]
        if reason := _unusable(Panel(row, 0, 0, self.world.azimuth_deg(row), self.world.map_of(row)), beam.ssb):
            return reason
        belief = self._restart(beam.time_s, self._frame_at(row))
        belief.scatter(self._along_beam(belief, belief.around.panels([row])[0], beam.ssb, belief.cloud.count))
        self._heard_s[beam.pci] = beam.time_s
        return ""

    def _absorb_fix(self, fix: Position) -> str:
        stated = circular_covariance(fix.accuracy_m) if fix.covariance_m2 is None else fix.covariance_m2
        covariance_m2, belief = np.asarray(stated, float), self.belief
        first_for_paper = self.settings.as_published and not self._sources
        if belief is None or first_for_paper or fix.time_s - self._used_s > GIVES_UP_AFTER_S:
            self.start_at(fix.time_s, fix.lat, fix.lon, covariance_m2)
            self._sources[fix.source] = FixSource(time_s=fix.time_s, started_cloud=True)
            return ""
        if self.settings.as_published:
            return "fix after the first, which Algorithm 1 does not use"
        source = self._sources.setdefault(fix.source, FixSource())
        if fix.time_s == source.time_s:
            return "second fix of a receiver at one time"
        self._step_to(fix.time_s)
        belief.apply_evidence()
        place_m = np.array(belief.around.frame.to_local(fix.lat, fix.lon))
        variance_m2 = float(np.trace(covariance_m2)) + 2e-4
        model = source.errors.judge(fix[:3], variance_m2 / 2, self.settings.motion.along_mps)
        elapsed_s = min(fix.time_s - source.time_s, 1)
        drift_scale = self.settings.drift_scale * (_DRIFT_BESIDE_BEAMS if self.beams_used else 1)
        widened_m2, model = model.widened(covariance_m2, drift_scale)
        sound = source.weigh(belief.cloud, belief.prior, fix.time_s, place_m, widened_m2, model, belief.key())
        away_m = math.hypot(place_m[0] - belief.prior.east_m, place_m[1] - belief.prior.north_m)
        self._doubt.add(_DOUBT_PER_OUTLIER * elapsed_s * (1 - 2 * sound), away_m + 3 * variance_m2**0.5)
        if sound > 0.5:
            self._fix_s, self._fix_m2 = fix.time_s, variance_m2
        if sound > 0.5 or self._doubt.calls_for_search:
            belief.allow_indoors(place_m, covariance_m2)
        if self._doubt.calls_for_search:
            if away_m > FARTHEST_CELL_M:
                self.start_at(fix.time_s, fix.lat, fix.lon, covariance_m2)
            else:
                self._search(belief, seeding.around(place_m, covariance_m2, belief.cloud.count // 2, belief.random))
            return ""
        return "" if sound > 0.05 else "fix taken for an outlier"


def _unusable(panel: Panel, ssb: int) -> str:
    if math.isnan(panel.azimuth_deg):
        return "cell that the calibration found to be misplaced"
    return "" if panel.beam_map.seen[ssb] else "beam that the map never saw"
