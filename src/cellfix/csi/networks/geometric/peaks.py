"""From raw CSI to the peaks of each link's delay profile."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cellfix.csi.model import Scaling
from cellfix.csi.networks.geometric import MIN_SUBCARRIERS
from cellfix.csi.networks.geometric.kernels import common_panel, largest_divisor, real_matrix
from cellfix.csi.networks.geometric.tensors import Constants
from cellfix.errors import InputError
from cellfix.site.stations import LIGHT_SPEED, Site

PEAKS = 4
TINY = 1e-12
_MIN_TAPS, _MAX_TAPS = 32, 512
_FIRST_SHARE = 0.03  # of the strongest peak's power, which the first arrival must reach
_LOUDEST = 1e6  # times a typical link's power; a link above it is on another scale, and is not used
_QUIETEST = 1e-5  # the lowest noise floor, as a share of a typical link's power


class Peaks(NamedTuple):
    """The first peak, then the strongest others. With [station, sample] last, each later inner loop is long."""

    tap: Tensor  # [peak, station, sample]: the delay, in taps and fractions of one
    found: Tensor  # [peak, station, sample]: 1 where it stands above the noise
    noise: Tensor  # [1, station, sample]: the floor, over the training data's
    values: Tensor  # [5 + peak − 1, 2, antenna, station, sample]: five taps centred on the first, then the others


class PeakFinder(nn.Module):
    def __init__(self, site: Site, scaling: Scaling) -> None:
        super().__init__()
        self.stations, self.ports, count = site.csi_shape
        panel, ports = common_panel(site)
        self.antennas, fewest = panel.ports, min(array.ports for array in site.arrays)
        self.mixed_panels = bool((ports < 0).any())
        if count < MIN_SUBCARRIERS:
            raise InputError(f"the geometric network needs {MIN_SUBCARRIERS} subcarriers or more; try --network mfcnet")
        tap_s = 1 / (count * site.spacing_hz)
        first, last = np.divide(scaling.delay_window_s or (0, count * tap_s), tap_s)
        merged = largest_divisor(count, count / max(last - first, _MIN_TAPS))
        self.bins, self.taps = count // merged, min(count // merged, _MAX_TAPS)
        self.first_tap, self.tap_m = float(np.floor(first)), LIGHT_SPEED * tap_s
        # CSI that is cleaner than the training data is treated as if it had the same noise.
        self.floor = max(1.5 * scaling.noise_power / scaling.amplitude**2 / count, _QUIETEST)
        self.threshold = 0.8 + 2.5 / fewest**0.5 + 12 / fewest + 8 / fewest**2  # noise passes it once in 10⁶ taps

        # Adding neighbouring subcarriers keeps each path a pure tone, and cuts all the later work.
        within = np.arange(merged) - (merged - 1) / 2
        weights = np.exp(2j * np.pi * within * (first + last) / 2 / count) / (merged * scaling.amplitude)
        frequency = (np.arange(self.bins) - (self.bins - 1) / 2) / self.bins
        hann = 2 * np.cos(np.pi * frequency[:, None]) ** 2

        def transform(taps: np.ndarray) -> np.ndarray:
            return np.exp(2j * np.pi * np.outer(frequency, taps)) / self.bins

        self.fixed = Constants(
            merge=np.kron(np.eye(largest_divisor(self.bins, 8)), real_matrix(weights[:, None])),
            to_taps=real_matrix(hann * transform(self.first_tap + np.arange(self.taps))),
            turn=2 * np.pi * frequency.repeat(2),
            with_cosine=real_matrix(transform(np.arange(-2, 3))),
            with_sine=real_matrix(1j * transform(np.arange(-2, 3))),
            earliness=np.arange(self.taps, 0, -1),
            to_panel=ports[..., None] == np.arange(self.ports),
        )

    def narrow(self, csi: Tensor) -> Tensor:
        """Raw CSI as [sample, station, antenna, 2 × bins], near 1, with real and imaginary parts alternating."""
        merge = self.fixed.merge
        narrow = (csi.reshape(-1, len(merge)) @ merge).reshape(-1, self.stations, self.ports, 2 * self.bins)
        return self.fixed.to_panel @ narrow if self.mixed_panels else narrow

    def forward(self, narrow: Tensor) -> Peaks:
        fixed, links = self.fixed, (-1, self.stations)
        taps = (narrow @ fixed.to_taps).reshape(*links, 2 * self.antennas, self.taps)
        power = (taps * taps).sum(dim=2) * (1 / self.antennas) + TINY
        padded = torch.cat([power[..., -1:], power, power[..., :1]], dim=2)
        before, after = padded[..., :-2], padded[..., 2:]
        beside = torch.maximum(before, after)
        # A harmonic mean follows the quiet taps, whatever the peaks hold.
        floor = (beside + 0.25 * self.floor).reciprocal().mean(dim=2, keepdim=True).reciprocal()
        floor = floor.clamp(min=1.4 * self.floor)
        peak = power * (power >= torch.maximum(beside, self.threshold * floor))
        strongest = peak.amax(dim=2, keepdim=True)
        first = ((peak > _FIRST_SHARE * strongest) * fixed.earliness).argmax(dim=2, keepdim=True)
        height, others = peak.scatter(2, first, 0.0).topk(PEAKS - 1, dim=2)
        found = torch.cat([peak.gather(2, first), height], dim=2).sign() * (strongest < _LOUDEST)
        index = torch.cat([first, others], dim=2)
        left, middle, right = (each.gather(2, index).sqrt() for each in (before, power, after))
        # This offset is exact for one path under a Hann window.
        tap = index + self.first_tap + (2 * (right - left) / (left + 2 * middle + right)) * found

        turn = tap[:, :, :1, None] * fixed.turn
        centred = (narrow * turn.cos()) @ fixed.with_cosine + (narrow * turn.sin()) @ fixed.with_sine
        at_others = taps.gather(3, others[:, :, None].expand(-1, -1, 2 * self.antennas, -1))
        values = torch.cat([centred.reshape(*links, 2 * self.antennas, 5), at_others], dim=3)
        values = values.reshape(*links, self.antennas, 2, 4 + PEAKS).permute(4, 3, 2, 1, 0).contiguous()
        tap, found, noise = (each.permute(2, 1, 0) for each in (tap, found, floor * (1 / self.floor)))
        return Peaks(tap, found, noise, values)
