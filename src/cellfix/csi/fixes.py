"""Positions found from CSI."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cellfix.site.frame import Floats

OK, NO_SIGNAL, REJECTED = "ok", "no_signal", "rejected"


@dataclass(frozen=True, eq=False)
class CsiFixes:
    """One row per sample, in the site's axes. The numbers are NaN unless the status is `ok`."""

    position_m: Floats  # [sample, 3]
    covariance_m2: Floats  # [sample, 3, 3]
    radius95_m: Floats  # horizontal
    status: NDArray[np.str_]

    @staticmethod
    def join(parts: Sequence["CsiFixes"]) -> "CsiFixes":
        return CsiFixes(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
