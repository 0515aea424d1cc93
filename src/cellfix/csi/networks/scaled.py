"""The input scaling that the paper's networks share: one complex factor for each link."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from cellfix.csi.model import Scaling
from cellfix.csi.networks.base import Network
from cellfix.site.stations import Site


class ScaledNetwork(Network):
    class Options(Network.Options):
        amplitude_power: float = Field(default=0.25, ge=0, le=1)  # above 0, it keeps the order of the links' gains
        phase_reference: bool = True  # turn each link so that its first value is real

    unstated_options: ClassVar[dict[str, Any]] = {"amplitude_power": 0.25, "phase_reference": False}

    def __init__(self, site: Site, scaling: Scaling, options: Options) -> None:
        super().__init__(site, scaling, options)
        self.options = options

    def scaled(self, csi: Tensor) -> Tensor:
        options, csi = self.options, csi * (1 / self.scaling.amplitude)
        power = csi.square().mean(dim=(2, 3, 4), keepdim=True)
        size = (power + 1e-12) ** ((options.amplitude_power - 1) / 2)
        if not options.phase_reference:
            return csi * size
        # A value of zero has no phase, and then the link stays as it is.
        real, imaginary = csi[:, :, :1, :1, 0] + 1e-15, csi[:, :, :1, :1, 1]
        size = size[..., 0] / (real * real + imaginary * imaginary).sqrt()
        real, imaginary, (along, across) = real * size, imaginary * size, csi.unbind(4)
        return torch.stack([along * real + across * imaginary, across * real - along * imaginary], dim=3).transpose(
            3, 4
        )
