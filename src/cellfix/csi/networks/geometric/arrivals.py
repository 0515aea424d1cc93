"""What the peaks of a link say: path lengths, phase steps across the array, and features. Nothing here is learned.

ONNX has no complex numbers, so values are [vector, (real, imaginary), antenna, station, sample].
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn

from cellfix.csi.networks.geometric import kernels
from cellfix.csi.networks.geometric.peaks import PEAKS, TINY, Peaks
from cellfix.csi.networks.geometric.tensors import Constants, squashed, wrapped
from cellfix.site.stations import Site

_STENCILS = ((-1, 0, 1), (-1, 0, 1, 2), (-2, -1, 0, 1, 2))  # the taps of each two-path fit
_SHAPE_ORDERS = 4
FITS = len(_STENCILS)
STEADIEST_FIT = 1  # under noise


class Arrivals(NamedTuple):
    """A link has five measurements: the first path's length and its phase steps between columns and between rows,
    then the second path's extra length and its phase step between rows. They are in metres and radians."""

    heard: Tensor  # [sample, station, 1]: 1 where a peak stands above the noise
    single: Tensor  # [sample, station, 5], if the first peak is one path
    split: Tensor  # [sample, station, 5, fit]: what each two-path fit adds to that
    shape: Tensor  # [sample, station, feature], of the first peak
    peaks: Tensor  # [sample, station, feature], of all the peaks
    antennas: Tensor  # [2, antenna, station, sample]: the first path's values, by the steadiest fit


class ArrivalFinder(nn.Module):
    """`delay_offset_m` [station] and `phase_offset` [antenna, station] are the radios' fixed errors, to be removed."""

    delay_offset_m: Tensor
    phase_offset: Tensor

    def __init__(self, site: Site, bins: int, tap_m: float, reach_m: float) -> None:
        super().__init__()
        self.tap_m, self.reach_m = tap_m, reach_m
        fits = np.stack([kernels.moment_weights(stencil, 3, bins) for stencil in _STENCILS], axis=1).reshape(-1, 5)
        moments = np.vstack([kernels.moment_weights(_STENCILS[-1], _SHAPE_ORDERS, bins), fits])
        panel, _ = kernels.common_panel(site)
        later, earlier, pair_means = kernels.neighbour_pairs(panel)
        self.index = Constants(torch.int64, later=later, earlier=earlier, swap=[1, 0])
        self.fixed = Constants(
            moments=block_diag(moments, np.eye(PEAKS - 1)),
            pair_means=pair_means,
            place=kernels.antenna_places(panel),
            modes=kernels.array_modes(panel),
            signs=np.reshape([1, -1], (2, 1, 1, 1)),
            harmonics=[[2, 0], [6, 0], [0, 4], [0, 12]],
            in_metres=np.reshape([tap_m, 1, 1, tap_m, 1], (5, 1, 1)),
        )
        self.register_buffer("delay_offset_m", torch.zeros(len(site.stations)))
        self.register_buffer("phase_offset", torch.zeros(panel.ports, len(site.stations)))

    def forward(self, peaks: Peaks) -> Arrivals:
        tap, found, noise, values = peaks
        offset = self.phase_offset[:, :, None]
        values = _mixed(self.fixed.moments, self._times_conjugate(values, offset.cos(), offset.sin()), axis=0)
        shape, zeroth, first, second, others = values.split([_SHAPE_ORDERS, FITS, FITS, FITS, PEAKS - 1])
        first_tap, extra_taps, paths, quality = _fit_two_paths(zeroth, first, second)

        steps, coherence, power = self._phase_steps(torch.cat([shape[:1], others, paths]))
        peak_steps, path_steps = steps.split([PEAKS, 2 * FITS])
        own_steps = steps[0]
        first_steps, second_steps = wrapped(path_steps - own_steps).split([FITS, FITS])
        peak_level, first_level, second_level = (power.log() * 0.2).split([PEAKS, FITS, FITS])
        length_m = tap * self.tap_m - self.delay_offset_m[:, None]
        single = torch.cat([length_m[:1], own_steps, 0 * noise, own_steps[1:]])
        split = torch.cat([first_tap, first_steps, extra_taps, second_steps[:, 1:]], dim=1)

        relative, sizes = self._describe_shape(shape, own_steps)
        fine = torch.cat([relative, torch.cat([split, second_steps[:, :1], quality[:, :1]], dim=1).flatten(0, 1) * 30])
        powers = torch.cat([sizes, quality[:, 1:].flatten(0, 1) * 30 + 1e-10, noise])
        plain = [(second_level - first_level).clamp(-3, 3), peak_level[:1], own_steps * 0.5]
        heard = found[:1]
        described = torch.cat([squashed(fine) * 0.6, powers.log() * 0.15 + 0.5, *plain]) * heard
        all_peaks = self._describe_peaks(length_m, peak_steps[:, :1], coherence[:PEAKS], peak_level, found)
        return Arrivals(
            heard.permute(2, 1, 0),
            single.permute(2, 1, 0),
            (split * self.fixed.in_metres).permute(3, 2, 1, 0),
            described.permute(2, 1, 0),
            all_peaks.permute(2, 1, 0),
            paths[STEADIEST_FIT],
        )

    def _times_conjugate(self, values: Tensor, real: Tensor, imaginary: Tensor) -> Tensor:
        return values * real + values.index_select(1, self.index.swap) * (imaginary * self.fixed.signs)

    def _phase_steps(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The phase steps between columns and between rows [vector, 2, …], their coherence [vector, 4, …], and the
        power [vector, …]."""
        later, earlier = (values.index_select(2, index) for index in (self.index.later, self.index.earlier))
        means = _mixed(self.fixed.pair_means, self._times_conjugate(later, *earlier.split([1, 1], dim=1)), axis=2)
        lags, power = means.split([2, 1], dim=2)
        power = power[:, :1] + TINY**2
        lags = lags / power
        steps = torch.atan2(lags[:, 1], lags[:, 0] + TINY)
        return steps, lags.flatten(1, 2), power.flatten(0, 2)

    def _describe_shape(self, moments: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """How the first peak differs from one clean path, by order in delay and mode of the array; and the powers."""
        phase = _mixed(self.fixed.place, steps, axis=0)
        modes = _mixed(self.fixed.modes, self._times_conjugate(moments, phase.cos(), phase.sin()), axis=2)
        main = modes[:1, :, :1]
        main = main * (50 / ((main * main).sum(dim=1, keepdim=True) + TINY))
        relative = self._times_conjugate(modes, *main.split([1, 1], dim=1))
        return relative.flatten(0, 2), (relative * relative).sum(dim=1).flatten(0, 1) * 0.02 + 1e-6

    def _describe_peaks(
        self, length_m: Tensor, steps: Tensor, coherence: Tensor, level: Tensor, found: Tensor
    ) -> Tensor:
        """Lengths are also counted from the mean of the links' first peaks, which no device clock can change."""
        weight = (found * (level * 5).exp())[:1] + TINY
        length = length_m * (1 / self.reach_m)
        since = (length - (weight * length[:1]).sum(dim=1, keepdim=True) / weight.sum(dim=1, keepdim=True))[:, None]
        turns = _mixed(self.fixed.harmonics, torch.cat([steps, since], dim=1), axis=1)
        lengths = squashed(torch.cat([since * 2, length[:, None] * 2 - 2], dim=1))
        each = torch.cat([coherence, turns.cos(), turns.sin(), lengths, steps * 0.5, level[:, None] + 1.5], dim=1)
        return (each * found[:, None]).flatten(0, 1)


def _mixed(matrix: Tensor, values: Tensor, axis: int) -> Tensor:
    """A matrix applied along one axis. Only the last axis, the samples, varies in size."""
    sizes = [int(size) for size in values.shape[:-1]]
    product = matrix @ values.reshape(*sizes[: axis + 1], -1)
    return product.reshape(*sizes[:axis], len(matrix), *sizes[axis + 1 :], -1)


def _fit_two_paths(zeroth: Tensor, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Prony's method on the moments of a peak. It parts a path from its ground echo well within one tap.

    Returns the first path's offset and the second's lag in taps [fit, 1, …], both paths' values, and [fit, 3, …] of
    how well the fit holds: the lag squared, the power left over, and the power that one path would leave.
    """

    def inner(left: Tensor, right: Tensor) -> Tensor:
        return (left * right).sum(dim=(1, 2), keepdim=True)

    power = inner(zeroth, zeroth) + TINY
    centre = inner(zeroth, first) / power
    slope = first - centre * zeroth
    curve = second - centre * (first + slope)
    slope_power = inner(slope, slope) + 1e-9 * power
    total, product = inner(slope, curve) / slope_power, inner(zeroth, curve) / power
    misfit = curve - total * slope - product * zeroth
    lag_squared = (total * total + 4 * product).clamp(-64, 64)
    lag = lag_squared.clamp(min=1e-10).sqrt()
    early = ((total - lag) * 0.5).clamp(-4, 4)
    late_path = slope - early * zeroth
    quality = torch.cat([lag_squared, inner(misfit, misfit) / power, slope_power / power], dim=1)
    paths = torch.cat([late_path - lag * zeroth, late_path])
    return (centre + early).clamp(-4, 4)[:, 0], lag[:, 0], paths, quality[:, :, 0]
