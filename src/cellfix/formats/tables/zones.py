"""Local clocks to UTC. The hour that comes twice at the end of daylight saving is placed by the order of the rows."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from cellfix.formats.tables.table import Table
from cellfix.formats.tables.times import zone_offsets_s
from cellfix.site.frame import Floats

_STEP_S = 900  # zones change their offset only on a quarter of an hour
_NEAR_S = 1800  # a row this close to the repeated hour shows from which side a log meets it
_JITTER_S = 60  # a longer step back is the clock's, not that of rows out of order
_UNPLACED = (
    "the clocks of {} repeat this hour, and the rows do not show which one is meant; keep them in the order of "
    "recording, or, if the log does not cross the change, give a fixed zone such as --zone=-05:00"
)


def to_utc(table: Table, clock_s: Floats, local: NDArray[np.bool_], zone: str) -> Floats:
    """The times, with the local ones moved to UTC."""
    rows = np.flatnonzero(local)
    steps, step_of_row = np.unique(clock_s[rows] // _STEP_S, return_inverse=True)
    first_s, second_s, before_s, _, _, after_s = np.reshape(
        [[zone_offsets_s(step * _STEP_S + lead_s, zone) for lead_s in (0, -_NEAR_S, _NEAR_S)] for step in steps],
        (-1, 6),
    ).T
    seconds, faulty = clock_s.copy(), np.zeros(len(table), bool)
    seconds[rows] -= first_s[step_of_row]
    faulty[rows] = (first_s < second_s)[step_of_row]
    table.refuse(faulty, "time", f"the clocks of {zone} skip this hour; give a fixed zone, as in --zone=-05:00")

    near = defaultdict(list)
    if len(around := np.flatnonzero((before_s > after_s)[step_of_row])):
        for index, device in zip(around, table.texts("device").gather(rows[around]), strict=True):
            near[device, clock_s[rows[index]] // (30 * 86_400)].append(index)
    for key, indices in near.items():
        own, repeat_s = rows[indices], (first_s - second_s)[step_of_row[indices]]
        earlier = table.carried.get(key, [])
        readings = [*earlier, *zip(clock_s[own].tolist(), (repeat_s > 0).tolist(), strict=True)]
        if (second := _second_time_round(*map(np.array, zip(*readings, strict=True)))) is None:
            faulty[own] = repeat_s > 0
            continue
        seconds[own] += repeat_s * second[len(earlier) :]
        turn = int(np.argmax(second))
        table.carried[key] = [readings[index] for index in sorted({0, max(turn - 1, 0), turn, len(readings) - 1})]
    table.refuse(faulty, "time", _UNPLACED.format(zone))
    return seconds


def _second_time_round(clock_s: Floats, repeated: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    """Which of one device's readings, in and around the repeated hour, come after the change."""
    if not repeated.any():
        return repeated
    steps_s = np.diff(clock_s)
    if np.sign(steps_s[np.abs(steps_s) < _NEAR_S]).sum() < 0 and steps_s.min() > -_NEAR_S:  # the newest row comes first
        second = _second_time_round(clock_s[::-1], repeated[::-1])
        return None if second is None else second[::-1]
    turns = np.flatnonzero(steps_s < -_JITTER_S)
    if len(turns) == 1:
        return np.arange(len(clock_s)) > turns[0]
    if len(turns) or repeated[0] == repeated[-1]:
        return None
    return np.full(len(clock_s), repeated[0])
