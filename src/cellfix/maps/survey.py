"""A protractor survey: the beams heard at known angles from one gNB."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cellfix.site.frame import Floats


@dataclass(frozen=True, eq=False)
class Survey:
    """A row per observation. Angles run -60 to 60 for a PCI per panel, or 0 to 360 for a PCI per gNB."""

    name: str
    angle_deg: Floats
    ssb: NDArray[np.int32]
    weight: Floats
