"""Tracking one device live."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from cellfix.errors import InputError
from cellfix.maps.map import BeamMap
from cellfix.maps.reports import SSB_COUNT
from cellfix.site.buildings import Buildings
from cellfix.site.cells import Cells
from cellfix.tracking.filter import Estimate, Filter
from cellfix.tracking.findings import Finding
from cellfix.tracking.measurements import Beam, Fix, Measurement
from cellfix.tracking.methods import build_model
from cellfix.tracking.rows import to_fix
from cellfix.tracking.world import World


class Tracker:
    """Takes one device's measurements one at a time. Its fixes equal the rows of `cellfix track`."""

    _last: tuple[Estimate | None, Fix | None] = None, None

    def __init__(
        self,
        cells: Cells | None = None,
        beam_map: BeamMap | Sequence[BeamMap] | None = None,
        buildings: Buildings | None = None,
        *,
        motion: str = "auto",
        method: str = "default",
        seed: int = 0,
    ) -> None:
        self._filter = Filter(build_model(World.of(cells, beam_map, buildings), method, motion), seed)
        self._time_s = -math.inf

    def for_another_device(self) -> Tracker:
        """A fresh tracker with the same settings, which shares this one's maps and indexes."""
        other = object.__new__(Tracker)
        other._filter, other._time_s = Filter(self._filter.blank_model, self._filter.seed), -math.inf
        return other

    def copy(self) -> Tracker:
        """An independent tracker in the same state."""
        return self._filter.blank_model.copy_of(self)

    @property
    def findings(self) -> list[Finding]:
        """What has been found wrong with the inputs so far."""
        return self._filter.findings()

    @property
    def skipped(self) -> Counter[str]:
        """The measurements left out so far, by reason."""
        return self._filter.skipped

    def update(self, measurement: Measurement) -> Fix | None:
        """The current fix, or None until there is a position. A late measurement is counted and left out."""
        measurement = _checked(measurement)
        if measurement.time_s < self._time_s:
            self.skipped["measurement older than the last one"] += 1
        else:
            self._time_s = measurement.time_s
            self._filter.absorb(measurement)
        return self._fix()

    def fix_at(self, time_s: float) -> Fix | None:
        """Coast to a time with no measurement. Measurements from before it are then late."""
        if not math.isfinite(time_s):
            raise InputError(f"a time must be Unix seconds, not {time_s}")
        self._time_s = max(self._time_s, float(time_s))
        return self._fix()

    def _fix(self) -> Fix | None:
        """The very same object while nothing changes, as with most reports that share a time."""
        if (estimate := self._filter.estimate(self._time_s)) != self._last[0]:
            self._last = estimate, to_fix(estimate) if estimate else None
        return self._last[1]


def _checked(measurement: Measurement) -> Measurement:
    """With a plain float for its time, since a NumPy one would change the rounding of all that follows."""
    if type(measurement.time_s) is not float:
        measurement = measurement._replace(time_s=float(measurement.time_s))
    if not math.isfinite(measurement.time_s):
        raise InputError(f"a time must be Unix seconds, not {measurement.time_s}")
    if isinstance(measurement, Beam):
        if not -1 <= measurement.ssb < SSB_COUNT:
            raise InputError(f"an SSB index runs from 0 to {SSB_COUNT - 1}, and this is {measurement.ssb}")
        return measurement
    if not (abs(measurement.lat) <= 90 and abs(measurement.lon) <= 180):
        raise InputError(f"latitude {measurement.lat} and longitude {measurement.lon} are not a place")
    if measurement.covariance_m2 is None:
        if not 0 <= measurement.accuracy_m < 1e7:
            raise InputError(f"an accuracy must be a radius in metres, not {measurement.accuracy_m}")
        return measurement
    matrix = np.asarray(measurement.covariance_m2, float)
    if matrix.shape != (2, 2) or not (np.abs(matrix) < 1e14).all() or np.linalg.eigvalsh(matrix)[0] < -1e-6:
        raise InputError(f"a covariance must be a positive 2×2 matrix, not {matrix.tolist()}")
    return measurement
