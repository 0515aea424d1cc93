"""How much each part of a scan adds to the last ones, whose errors it shares until the device has moved on."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from cellfix.maps.radio.fading import LONGEST_CHANGE_S
from cellfix.maps.radio.field import Scan
from cellfix.maps.radio.layer import NO_POWER
from cellfix.maps.radio.map import RadioMap
from cellfix.maps.radio.scans import held_for_s
from cellfix.maps.radio.transmitters import PCI, SSB, Name
from cellfix.tracking import params
from cellfix.tracking.sensors.radio_map.likelihood import RESIDUALS, ROWS_PER_CELL, Heard

Powers = dict[Name, float]  # NO_POWER where none was logged
Scans = dict[tuple[int, ...], Powers]  # by technology and carrier
Cell = tuple[int, ...]  # a name without its SSB index
_MOST_REMEMBERED = 4096
_CHANGES_KEPT = 15
_FAR_M = 1e7


class Moment(NamedTuple):
    time_s: float
    travelled_m: float


_NEVER = Moment(-math.inf, 0.0)


@dataclass(eq=False)
class History:
    """When each carrier, cell and transmitter was last heard."""

    radio: RadioMap
    model: params.ScanModel
    _last: dict[tuple[int, ...], Moment] = field(default_factory=dict)
    _powers: dict[tuple[int, ...], Powers] = field(default_factory=dict)  # by carrier
    _changes_s: dict[tuple[int, ...], list[float]] = field(default_factory=dict)  # when its last few scans changed
    _rows: dict[Cell, int] = field(default_factory=dict)  # of the cells whose residuals are kept, oldest first

    @property
    def detection_m(self) -> float:
        """The travel after which hearing a transmitter is news again."""
        return self.model.detection_lengths * self.radio.fading.detection_m

    def forget_residuals(self) -> None:
        self._rows = {}

    def novelty(self, name: tuple[int, ...], now: Moment, over_m: float) -> float:
        """From 0 for something just heard here, to 1."""
        last = self._last.get(name, _NEVER)
        moved = (now.travelled_m - last.travelled_m) / over_m
        return 1 - math.exp(-moved - (now.time_s - last.time_s) / self.model.fresh_after_s)

    def is_held(self, carrier: tuple[int, ...], powers: Powers, time_s: float) -> bool:
        """Whether this is the carrier's last scan logged again, sooner than its measurements usually come."""
        if powers != self._powers.get(carrier) or max(powers.values()) == NO_POWER:
            return False
        return time_s - self._last.get(carrier, _NEVER).time_s <= held_for_s(self._changes_s[carrier])

    def describe(
        self,
        powers: Powers,
        now: Moment,
        rows: dict[Cell, int],
        outlier_shares: dict[Cell, float],
        offset_db: float = 0.0,
        by_bearing: Collection[Cell] = (),
    ) -> tuple[Heard, list[Cell]]:
        """One carrier's scan, and its cells. It takes `rows` for them, and changes nothing else."""
        model, fading, match = self.model, self.radio.fading, self.radio.transmitters.match
        names, spacing_m = sorted(powers), self.radio.local.spacing_m
        crowding = len({name[:SSB] for name in names}) ** -model.crowding  # cells share the body and street around them
        # Where there are many powers, they already say which transmitters are strong enough to be heard.
        detection = max(len({name[:SSB] for name in names if powers[name] > NO_POWER}), 1) ** -model.detection_crowding
        candidates, start, reports, cells, firsts = list[int](), [0], [], [], dict[Cell, int]()
        for row, name in enumerate(names):
            candidates += match(name).candidates
            start.append(len(candidates))
            reports.append(
                (powers[name], detection * model.detection_exponent * self.novelty(name, now, self.detection_m))
            )
            firsts.setdefault(name[:SSB], row)
        for (cell, first), end in zip(firsts.items(), [*list(firsts.values())[1:], len(names)], strict=True):
            measured = any(power > NO_POWER for power, _ in reports[first:end])
            last = self._last.get(cell, _NEVER)
            # Over a short gap each particle has travelled at its own speed, and over a longer one as the cloud has.
            gap_s, moved_m = now.time_s - last.time_s, now.travelled_m - last.travelled_m
            own_s = min(gap_s, LONGEST_CHANGE_S)
            since = (own_s, moved_m * (1 - own_s / max(gap_s, 1e-9)), gap_s) if cell in rows else (0, _FAR_M, 0)
            if cell in by_bearing:
                strongest = max(range(first, end), key=lambda row: reports[row][0])
                reports[strongest] = reports[strongest][0], 0.0
            if cell not in rows:
                full = len(rows) == params.RADIO_TRACKED_CELLS
                rows[cell] = rows.pop(next(iter(rows))) if full else RESIDUALS + ROWS_PER_CELL * len(rows)
            rows[cell] = rows.pop(cell)
            shape = model.shape_exponent * self.novelty(cell, now, model.shape_lengths * fading.correlation_m)
            level = (
                crowding
                * min(model.level_exponent, 1)
                * max(self.novelty(cell, now, model.level_spacings * spacing_m), -math.expm1(-gap_s / model.level_s))
                * measured
            )
            cells.append((first, end, rows[cell], *since, shape, level, outlier_shares.get(cell, model.outlier_share)))
        weakest_dbm = min((power - offset_db for power in powers.values() if power > NO_POWER), default=float(NO_POWER))
        scan = Scan(np.array(start, np.int32), np.array(candidates, np.int32), match(names[0]).carrier, weakest_dbm)
        silence = detection / crowding * model.silence_exponent * self.novelty(names[0][:PCI], now, self.detection_m)
        silence *= not any(cell in by_bearing for cell in firsts)
        return Heard(scan, np.array(reports, f32), np.array(cells, f32), silence), list(firsts)

    def rows(self) -> dict[Cell, int]:
        return dict(self._rows)

    def change(self, carrier: tuple[int, ...], powers: Powers, now: Moment) -> tuple[float, float] | None:
        """The time since the carrier's last scan and the mean absolute change of power, if they tell of speed."""
        gap_s, before = now.time_s - self._last.get(carrier, _NEVER).time_s, self._powers.get(carrier, {})
        changes_db = [
            abs(power - before[name])
            for name, power in powers.items()
            if min(power, before.get(name, NO_POWER)) > NO_POWER
        ]
        return (gap_s, sum(changes_db) / len(changes_db)) if changes_db and gap_s < LONGEST_CHANGE_S else None

    def record(self, scans: dict[tuple[int, ...], Powers], now: Moment, rows: dict[Cell, int]) -> None:
        if len(self._last) > _MOST_REMEMBERED:
            self._last = dict(sorted(self._last.items(), key=lambda item: item[1])[-_MOST_REMEMBERED // 2 :])
        for carrier, powers in scans.items():
            self._last[carrier] = now
            if powers != self._powers.get(carrier):
                self._changes_s[carrier] = [*self._changes_s.get(carrier, ())[-_CHANGES_KEPT:], now.time_s]
            for name in powers:
                self._last[name] = self._last[name[:SSB]] = now
        self._powers |= scans
        self._rows = rows
