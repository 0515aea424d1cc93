"""What real radios do to a channel: noise, clock errors, unknown phase and gain, and missing stations."""

from functools import cache

import numba
import numpy as np
from pydantic import Field

from cellfix.csi.channels import Csi
from cellfix.site.stations import Settings, Site

_THERMAL_DBM_PER_HZ = -174.0
_NOISE_POOL = 2**20


class Impairments(Settings):
    """The sizes of the faults. The sent power is spread evenly over the subcarriers."""

    transmit_dbm: float = Field(default=10.0, ge=-100, le=300)
    noise_figure_db: float = Field(default=7.0, ge=0, le=100)
    device_clock_s: float = Field(default=250e-9, ge=0, le=1e-3)  # uniform within ± this, shared by the stations
    station_clock_s: float = Field(default=1e-9, ge=0, le=1e-3)  # standard deviation, for each link
    gain_error_db: float = Field(default=1.0, ge=0, le=40)  # standard deviation, for each link
    random_phase: bool = True
    missing_share: float = Field(default=0.1, ge=0, lt=1)

    def noise_power(self, site: Site) -> float:
        """The variance of each complex CSI value."""
        noise_dbm = _THERMAL_DBM_PER_HZ + 10 * np.log10(site.spacing_hz * site.subcarriers) + self.noise_figure_db
        return float(10 ** ((noise_dbm - self.transmit_dbm) / 10))

    def apply(self, site: Site, csi: Csi, rng: np.random.Generator, quiet_share: float = 0.0) -> None:
        """Impair `csi` in place. `quiet_share` of the samples get up to 50 dB less noise."""
        links = csi.shape[:2]
        clock_s = rng.uniform(-1, 1, (len(csi), 1)) * self.device_clock_s + rng.normal(0, self.station_clock_s, links)
        gain = 10 ** (rng.normal(0, self.gain_error_db, links) / 20)
        phase = rng.random(links) * self.random_phase
        first = gain * np.exp(2j * np.pi * (phase - clock_s * site.offsets_hz[0]))
        step = np.exp(-2j * np.pi * clock_s * site.spacing_hz)
        noise = np.sqrt(self.noise_power(site)) * np.exp(2j * np.pi * rng.random(csi.shape[:3]))
        present = rng.random(links) >= self.missing_share
        noise *= site.antenna_polarisations >= 0
        start = rng.integers(0, _NOISE_POOL, csi.shape[:3])
        if quiet_share:
            noise *= np.where(rng.random(len(csi)) < quiet_share, 10 ** rng.uniform(-2.5, 0, len(csi)), 1)[
                :, None, None
            ]
        pool = _unit_noise(site.subcarriers)
        _impair(csi, first * present, step, (noise * present[..., None]).astype(np.complex64), pool, start)


@cache
def _unit_noise(subcarriers: int) -> np.ndarray:
    """Drawing noise afresh would cost more than the channel, so each antenna takes a random, randomly turned slice."""
    parts = np.random.default_rng(1).standard_normal(2 * (_NOISE_POOL + subcarriers), np.float32)
    return (parts * np.float32(0.5**0.5)).view(np.complex64)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _impair(
    csi: np.ndarray, first: np.ndarray, step: np.ndarray, noise: np.ndarray, pool: np.ndarray, start: np.ndarray
) -> None:
    ramp = np.empty(csi.shape[3], np.complex64)
    for sample, station in np.ndindex(first.shape):
        factor = first[sample, station]
        for k in range(len(ramp)):
            ramp[k] = factor
            factor *= step[sample, station]
        for antenna in range(csi.shape[2]):
            row, size = csi[sample, station, antenna], noise[sample, station, antenna]
            drawn = pool[start[sample, station, antenna] :]
            for k in range(len(ramp)):
                row[k] = row[k] * ramp[k] + size * drawn[k]
