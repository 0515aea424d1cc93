"""A stream of many devices' measurements to a stream of fixes."""

import math
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from statistics import median

from cellfix.errors import InputError
from cellfix.formats.csi.local_tracks import HEIGHT_FIXES, LocalPosition
from cellfix.formats.logs.rows import REPEAT
from cellfix.formats.stream.reader import MALFORMED, OWN
from cellfix.tracking.measurements import Beam, Fix, Measurement, Position
from cellfix.tracking.tracker import Tracker

IDLE_S = 600.0
MAX_DEVICES = 2500
TOO_MANY = f"line of a new device, past the limit of {MAX_DEVICES:,} at once; lower --idle, or split the stream"
_LEAP_S = 10.0
_transmitter = attrgetter("pci", "ssb", "arfcn", "rat", "cell_id")


@dataclass(eq=False, slots=True)
class _Device:
    tracker: Tracker
    time_s: float = -math.inf
    last_place: tuple[float, float] | None = None
    heard: set[tuple | str] = field(default_factory=set)  # the transmitters and receivers at time_s
    # Kept until the next line bears out a leap in time; one wrong time must not make all that follow late.
    before_leap: _Device | None = None


class SiteFrame:
    """Keeps a stream to one frame, that of its first measurement: degrees, or a site's own metres with heights."""

    def __init__(self, skipped: Counter[str], allowed: bool) -> None:
        self.in_use: bool | None = None
        self._skipped, self._allowed = skipped, allowed
        self._heights_m: OrderedDict[str, deque[float]] = OrderedDict()

    def admit(self, measurements: Iterable[tuple[str, Measurement]]) -> Iterator[tuple[str, Measurement]]:
        for name, measurement in measurements:
            local = isinstance(measurement, LocalPosition)
            if self.in_use is None and local and not self._allowed:
                raise InputError(
                    "standard input: its fixes are in a site's own metres, and NMEA, cells, maps and buildings need "
                    "degrees; run cellfix csi locate with a --site file that has an origin"
                )
            self.in_use = local if self.in_use is None else self.in_use
            if local != self.in_use:
                self._skipped["line in degrees among lines in metres, or the reverse"] += 1
                continue
            if isinstance(measurement, LocalPosition) and measurement.z_m is not None:
                self._heights_m.setdefault(name, deque(maxlen=HEIGHT_FIXES)).append(measurement.z_m)
                self._heights_m.move_to_end(name)
                if len(self._heights_m) > MAX_DEVICES:
                    self._heights_m.popitem(last=False)
            yield name, measurement

    def height_m(self, device: str) -> float | None:
        return median(self._heights_m[device]) if device in self._heights_m else None


def follow(
    measurements: Iterable[tuple[str, Measurement]],
    blank: Tracker,
    skipped: Counter[str],
    idle_s: float = IDLE_S,
    warn: Callable[[str], None] = lambda message: None,
) -> Iterator[tuple[str, Fix]]:
    """The device's fix after each measurement. A device is forgotten after `idle_s` of the stream's own time."""
    devices: OrderedDict[str, _Device] = OrderedDict()
    recent_s: deque[float] = deque(maxlen=3)
    for name, measurement in measurements:
        recent_s.append(measurement.time_s)
        while devices and next(iter(devices.values())).time_s < min(recent_s) - idle_s:
            devices.popitem(last=False)
            skipped["idle device forgotten"] += 1
        if len(devices) >= MAX_DEVICES and name not in devices:
            if not skipped[TOO_MANY]:
                warn(f"{name!r} is not tracked: {TOO_MANY}")
            skipped[TOO_MANY] += 1
            continue
        device = devices.get(name) or _Device(blank.for_another_device())
        if isinstance(measurement, Position) and measurement.source == OWN:
            if device.last_place == measurement[1:3]:  # tools repeat the last fix on every row
                continue
            device.last_place = measurement[1:3]
        if (
            measurement.time_s < device.time_s - _LEAP_S
            and device.before_leap
            and measurement.time_s >= device.before_leap.time_s
        ):
            device = device.before_leap
            skipped["line whose time leapt ahead"] += 1
        if measurement.time_s < device.time_s:
            skipped["late line"] += 1
            continue
        if measurement.time_s > device.time_s:
            device.heard.clear()
        origin = _transmitter(measurement) if isinstance(measurement, Beam) else measurement.source
        if origin in device.heard:
            skipped[REPEAT if isinstance(measurement, Beam) else "repeats the time of a fix"] += 1
            continue
        device.heard.add(origin)
        leaps = measurement.time_s > device.time_s + _LEAP_S
        before_leap = _Device(device.tracker.copy(), device.time_s) if leaps else None
        try:
            fix = device.tracker.update(measurement)
        except InputError:
            skipped[MALFORMED] += 1
            continue
        device.time_s, device.before_leap = measurement.time_s, before_leap
        devices[name] = device
        devices.move_to_end(name)
        if left_out := device.tracker.skipped:
            skipped.update(left_out)
            left_out.clear()
        if fix:
            yield name, fix
