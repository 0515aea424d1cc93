"""What the training loop and the exporter ask of a network."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from cellfix.csi.model import Scaling
from cellfix.site.stations import Settings, Site


class Network(nn.Module):
    """CSI is float32 [sample, station, antenna, subcarrier, (real, imaginary)], unscaled."""

    class Options(Settings):
        """The sizes that a user may set. A model file stores all of them."""

    unstated_options: ClassVar[dict[str, Any]] = {}  # what a model file means by leaving one out
    batch_size: ClassVar[int] = 32
    learning_rate: ClassVar[float] = 2e-3
    optimiser: ClassVar[str] = "soap"
    divides_batches: ClassVar[bool] = False  # whether each core takes its own part of a batch
    prepares_ahead: ClassVar[bool] = False  # whether half of the cores make the next batch during a step
    favours_hidden: ClassVar[bool] = False  # whether traced positions that few stations see are drawn more often
    centre_m: Tensor
    spread_m: Tensor

    def __init__(self, site: Site, scaling: Scaling, options: Options) -> None:
        super().__init__()
        self.scaling = scaling
        self.register_buffer("centre_m", torch.tensor(scaling.centre_m), persistent=False)
        self.register_buffer("spread_m", torch.tensor(scaling.spread_m), persistent=False)

    def forward(self, csi: Tensor) -> tuple[Tensor, Tensor]:
        """Positions [sample, 3] and covariances [sample, 3, 3]. A NaN in either withholds that fix."""
        raise NotImplementedError

    def prepare(self, csi: Tensor, rng: np.random.Generator) -> Any:
        """What `loss` needs of a training batch: the part of the work that has nothing to learn."""
        return csi

    def loss(self, inputs: Any, position_m: Tensor, /) -> Tensor:
        raise NotImplementedError

    def fit_radios(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Before training on measured CSI, a chance to find the radios' fixed errors from CSI and positions."""

    def parameter_groups(self) -> list[tuple[list[Tensor], float]]:
        """Parameters, each group with its share of the learning rate."""
        return [(list(self.parameters()), 1.0)]

    def in_metres(self, output: Tensor) -> Tensor:
        return self.centre_m + self.spread_m * output.float()


class ErrorHead(nn.Module):
    """Learns how wrong a network is from its last features, without sending gradients back into it."""

    def __init__(self, features: int, scaling: Scaling) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(features, 64), nn.GELU(), nn.Linear(64, 3))
        self.typical_m = 0.1 * max(scaling.spread_m)

    def forward(self, features: Tensor) -> Tensor:
        """The expected absolute error on each axis, [sample, 3]."""
        return self.typical_m * self.layers(features.detach()).float().clamp(-10, 10).exp()

    def covariance(self, features: Tensor) -> Tensor:
        return self(features).square()[:, :, None] * torch.eye(3, device=features.device)

    def loss(self, features: Tensor, error_m: Tensor) -> Tensor:
        """A Laplace likelihood, which the few very large errors do not dominate."""
        expected_m = self(features)
        return 0.1 * (error_m.detach().abs() / expected_m + expected_m.log()).mean()


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 for the heavy layers while training, on a CPU that has instructions for it."""
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cpu", torch.bfloat16, enabled=native and torch.is_grad_enabled())
