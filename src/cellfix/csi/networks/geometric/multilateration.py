"""The geometric step: weighted least squares for position and device clock, from each link's five measurements."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from cellfix.csi.model import Scaling
from cellfix.csi.networks.geometric.tensors import Constants
from cellfix.site.stations import Site


class Prior(NamedTuple):
    """A Gaussian belief about the state: x, y and z from the training data's centre, and the clock, all in metres."""

    mean: Tensor  # [sample, 4]
    root: Tensor  # [sample, 4, 4]: root @ (state − mean) has unit variance


class Linearised(NamedTuple):
    """The measurements, seen from one state."""

    state: Tensor  # [sample, 4]
    residual: Tensor  # [sample, station, 5]
    slope: Tensor  # [sample, station, 5, 4]: of the predictions, by the state

    def residual_at(self, state: Tensor) -> Tensor:
        return self.residual - (self.slope * (state - self.state)[:, None, None]).sum(dim=3)


class Multilateration(nn.Module):
    """The second path is taken for an echo off the ground at z = 0. Where it is not one, its weight must be low."""

    def __init__(self, site: Site, scaling: Scaling) -> None:
        super().__init__()
        station_m, steps = site.station_positions_m, site.step_axes_wavelengths
        known = np.isfinite(station_m.sum(axis=1))
        self.fixed = Constants(
            sources_m=np.nan_to_num(station_m)[:, None] * [[1, 1, 1], [1, 1, 1], [1, 1, -1]] - scaling.centre_m,
            # The phase steps between columns, between rows, and between the echo's rows.
            axes=2 * np.pi * steps[:, [0, 1, 1]] * [[1, 1, 1], [1, 1, 1], [1, 1, -1]],
            usable=known[:, None]
            * [[True, each.columns > 1, each.rows > 1, True, each.rows > 1] for each in site.arrays],
            # From the lengths of the three sources' rays, then their phase steps, to the five measurements.
            combine=np.eye(6)[[0, 3, 4, 2, 5]] - np.outer([0, 0, 0, 1, 0], [1, 0, 0, 0, 0, 0]),
            turns=np.array([0, 1, 1, 0, 1]) / (2 * np.pi),
            clock=[1, 0, 0, 0, 0],
            clock_slope=np.outer([1, 0, 0, 0, 0], [0, 0, 0, 1]),
        )
        self.precise = Constants(torch.float64, identity=np.eye(4), beside=np.eye(4, 9, 5))

    def linearise(self, measured: Tensor, state: Tensor) -> Linearised:
        fixed = self.fixed
        position_m, clock_m = state[:, None, None].split([3, 1], dim=3)
        offset_m = position_m - fixed.sources_m
        length_m = ((offset_m * offset_m).sum(dim=3, keepdim=True) + 1e-6).sqrt()
        direction = offset_m / length_m
        phase = (direction * fixed.axes).sum(dim=3, keepdim=True)
        lengths = torch.cat([direction, length_m], dim=3)
        phases = torch.cat([(fixed.axes - phase * direction) / length_m, phase], dim=3)
        slope, predicted = (fixed.combine @ torch.cat([lengths, phases], dim=2)).split([3, 1], dim=3)
        residual = measured - (predicted + clock_m * fixed.clock[:, None])[..., 0]
        residual = residual - 2 * np.pi * (residual * fixed.turns).round()
        return Linearised(state, residual, pad(slope, (0, 1)) + fixed.clock_slope)

    def step(self, seen: Linearised, weight: Tensor, prior: Prior) -> tuple[Tensor, Tensor]:
        """One Gauss-Newton step: the new state and its covariance. `weight` is one over the standard deviation."""
        rows = torch.cat([seen.slope, seen.residual[..., None]], dim=3) * weight[..., None]
        believed = torch.cat([prior.root, prior.root @ (prior.mean - seen.state)[..., None]], dim=2)
        # Millimetres beside tens of metres: the normal equations need double precision.
        rows = torch.cat([rows.reshape(-1, 5 * len(self.fixed.usable), 5), believed], dim=1).double()
        system = pad(rows[..., :4].transpose(1, 2) @ rows, (0, 4)) + self.precise.beside
        for pivot in range(4):  # ONNX has no solver, so this is Gauss-Jordan: [A, b, I] to [I, A⁻¹b, A⁻¹]
            row, column = system[:, pivot : pivot + 1], system[..., pivot : pivot + 1]
            system = system - (column - self.precise.identity[:, pivot : pivot + 1]) @ (
                row / row[..., pivot : pivot + 1]
            )
        solved = system.float()
        return seen.state + solved[..., 4], solved[..., 5:]
