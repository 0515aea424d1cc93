"""What the geometric network concludes about a batch, and the loss that trains it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cellfix.csi.networks.geometric.multilateration import Multilateration, Prior

_CAUTION = 1.0  # a stressed sample's radius aims at e to this power times its error
_STRESSED_COST = 4.0  # and missing it costs this much more, which aims at 99% of them


class Estimate(NamedTuple):
    prior: Prior
    weight: Tensor  # [sample, station, 5]: one over each measurement's standard deviation
    state: Tensor  # [sample, 4]
    covariance: Tensor  # [sample, 4, 4]


class Outcome(NamedTuple):
    measured: Tensor  # [sample, station, 5]
    first: Estimate
    final: Estimate
    log_radii: Tensor  # [sample, 2]: of the horizontal and the vertical error, at 95%
    foreign: Tensor  # [sample]: the log odds that the CSI is from no position here


def position_loss(outcome: Outcome, truth_m: Tensor, near_m: float, reach_m: float) -> Tensor:
    """The logarithm of each stage's error, which values halving a small error like halving a large one."""

    def log_error(state: Tensor, enough_m: float) -> Tensor:
        return ((state[:, :3] - truth_m).norm(dim=1) + enough_m).log()

    prior = outcome.first.prior
    root = prior.root[:, :3, :3]
    standard = (root @ (prior.mean[:, :3].detach() - truth_m)[..., None])[..., 0]
    prior_loss = (_surprise(standard) - root.diagonal(dim1=1, dim2=2).log()).sum(dim=1)
    stages = 2 * log_error(outcome.final.state, near_m) + 0.5 * log_error(outcome.first.state, near_m)
    return stages + log_error(prior.mean, 0.05 * reach_m) + 0.2 * prior_loss


def measurement_loss(outcome: Outcome, truth_m: Tensor, geometry: Multilateration) -> Tensor:
    """The likelihood of each measurement at the true position. The device's clock comes from the other links."""
    residual = geometry.linearise(outcome.measured, functional.pad(truth_m, (0, 1))).residual
    used, weight, stations = outcome.first.weight > 0, outcome.first.weight + 1e-9, residual.shape[1]
    precision, others = weight[..., 0] ** 2, 1 - torch.eye(stations, device=weight.device)
    clock_variance = 1 / (precision @ others + outcome.first.prior.root[:, 3:, 3] ** 2)
    clock_m = (precision * residual[..., 0]) @ others * clock_variance
    residual = residual - clock_m[..., None] * geometry.fixed.clock
    sigma = (1 / weight).hypot(clock_variance.sqrt()[..., None] * geometry.fixed.clock)
    return ((sigma.log() + _surprise(residual / sigma)) * used).sum(dim=(1, 2)) / stations


def radius_loss(outcome: Outcome, truth_m: Tensor, stressed: Tensor, least_m: float) -> Tensor:
    """Quantile regression: it is least where the radii hold 95% of the errors."""
    offset_m = outcome.final.state[:, :3].detach() - truth_m
    error_m = torch.stack([offset_m[:, :2].norm(dim=1), offset_m[:, 2].abs()], dim=1)
    excess = (error_m + least_m).log() + _CAUTION * stressed[:, None] - outcome.log_radii
    return torch.maximum(0.95 * (1 + _STRESSED_COST * stressed[:, None]) * excess, -0.05 * excess).sum(dim=1)


def foreign_loss(outcome: Outcome, foreign: Tensor) -> Tensor:
    """Trusting foreign CSI costs twice as much as refusing good CSI."""
    return functional.binary_cross_entropy_with_logits(outcome.foreign, foreign.float(), reduction="none") * (
        1 + foreign
    )


def _surprise(standard: Tensor) -> Tensor:
    """A Laplace likelihood near zero, with tails heavy enough that an outlier cannot take over a batch."""
    return 8 * (standard.abs() / 7).log1p()
