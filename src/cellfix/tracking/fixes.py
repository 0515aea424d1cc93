"""Position measurements, from GNSS or CSI. Truth uses the same type."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from cellfix.errors import InputError
from cellfix.site.frame import Floats

DEFAULT_ACCURACY_M = 10.0
UNNAMED = ""  # the device of fixes whose file names none
CLOCK_SLIPS_S = {18: "GPS time is 18 s ahead of UTC", 37: "TAI is 37 s ahead of UTC"}


def circular_covariance(accuracy_m: ArrayLike) -> Floats:
    """The covariance [..., 2, 2] of a round Gaussian error with this 68% radius."""
    variance = np.asarray(accuracy_m, float) ** 2 / (-2 * np.log(1 - 0.68))
    return variance[..., None, None] * np.eye(2)


@dataclass(frozen=True, eq=False)
class Fixes:
    """One device's positions in time order."""

    time_s: Floats  # Unix seconds
    lat: Floats
    lon: Floats
    covariance_m2: Floats  # [fix, 2, 2], east then north

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, rows: np.ndarray | slice) -> Fixes:
        return Fixes(self.time_s[rows], self.lat[rows], self.lon[rows], self.covariance_m2[rows])


@dataclass(frozen=True, eq=False)
class FixLog:
    """The fixes of each device, and a count of the rows left out, by reason."""

    devices: dict[str, Fixes]
    dropped: Counter[str] = field(default_factory=Counter)
    source: str = "fixes"  # the file's name, for messages

    def assigned_to(self, devices: Collection[str]) -> dict[str, Fixes]:
        """The fixes by device, with unnamed ones given to the only one of `devices`."""
        if UNNAMED not in self.devices:
            return self.devices
        if len(devices) != 1 or len(self.devices) > 1:
            raise InputError(f"{self.source}: fixes name no device, and there are several; fill a device column")
        return {next(iter(devices)): self.devices[UNNAMED]}
