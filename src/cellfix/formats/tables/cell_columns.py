"""The columns that name a transmitter, in logs, sheets and surveys."""

import numpy as np
from numpy.typing import NDArray

from cellfix.formats.tables.table import Table
from cellfix.maps.reports import LTE, NR, SSB_COUNT, UNKNOWN

MAX_PCI = 1007  # 3GPP TS 38.211
MAX_ARFCN = 3_279_165  # 3GPP TS 38.104
MAX_EARFCN = 75_000  # LTE's channel numbers end below this, and NR's start above it
OTHER_RAT = -2
_NO_SSB = 255
_AVERAGED = "a beam's index is a whole number: the export has averaged it over time bins; export without binning"


def read_ssb(table: Table, name: str = "ssb") -> NDArray[np.int64]:
    """The SSB indices, with UNKNOWN where there is none."""
    ssb = table.integers(name, _NO_SSB, _AVERAGED)
    ssb[ssb == _NO_SSB] = UNKNOWN
    table.refuse(ssb >= SSB_COUNT, name, f"an SSB index runs from 0 to {SSB_COUNT - 1}; is this the handset's beam?")
    return ssb


def read_arfcn(table: Table, name: str = "arfcn") -> NDArray[np.int64]:
    """The channel numbers, with UNKNOWN where there is none."""
    arfcn = table.integers(name, MAX_ARFCN)
    return np.where(arfcn > 0, arfcn, UNKNOWN)


def read_rat(table: Table, name: str = "rat") -> NDArray[np.int8]:
    """NR, LTE or OTHER_RAT. It is UNKNOWN where nothing is stated, or both are, as in "5G NSA"."""
    if name not in table:
        return np.full(len(table), UNKNOWN, np.int8)
    nr, lte = table.matches(name, r"nr|5g|^sa$|^n\d+$"), table.matches(name, r"lte|4g|e-?utra|^b\d+$")
    both = (nr & lte) | table.matches(name, r"nsa|en-?dc")
    older = table.matches(name, r"[23]g|gsm|gprs|edge|umts|cdma|hs[du]?pa|evdo|utra|wi-?fi|wlan")
    return np.select([both, nr, lte, older], [UNKNOWN, NR, LTE, OTHER_RAT], UNKNOWN).astype(np.int8)
