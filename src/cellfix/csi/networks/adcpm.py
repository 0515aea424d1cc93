"""ADCPM SegNet-MLP: each station's angle-delay picture through a shared SegNet, then an MLP over all stations."""

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from cellfix.csi.model import Scaling
from cellfix.csi.networks.base import ErrorHead, mixed_precision
from cellfix.csi.networks.scaled import ScaledNetwork
from cellfix.site.stations import Site

_RECONSTRUCTION_WEIGHT = 0.1
_POOL = (1, 2)  # along delay only: a small array has too few angles to pool


def _convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


def _real_form(matrix: np.ndarray) -> Tensor:
    """A complex matrix as one that acts on interleaved real and imaginary parts. ONNX has no complex numbers."""
    real = np.kron(matrix.real, np.eye(2)) + np.kron(matrix.imag, [[0, 1], [-1, 0]])
    return torch.tensor(real, dtype=torch.float32)


class AdcpmNet(ScaledNetwork):
    class Options(ScaledNetwork.Options):
        widths: tuple[PositiveInt, ...] = Field(default=(16, 16, 32), min_length=1, max_length=6)
        delay_taps: int = Field(default=48, ge=1, le=4096)  # how many are kept
        early_taps: int = Field(
            default=6, ge=0
        )  # how many of those lie before zero delay, where clock errors put paths
        mlp_width: int = Field(default=256, ge=1, le=8192)

    to_delay: Tensor
    to_angle: Tensor

    def __init__(self, site: Site, scaling: Scaling, options: Options) -> None:
        super().__init__(site, scaling, options)
        shrink = 2 ** len(options.widths)
        taps = -(-min(options.delay_taps, site.subcarriers) // shrink) * shrink
        turns = np.outer(np.arange(site.subcarriers), np.arange(taps) - options.early_taps) / site.subcarriers
        slants, columns, rows = max(site.arrays, key=lambda array: array.ports).shape
        angles = np.kron(np.eye(slants), np.kron(np.fft.fft(np.eye(columns)), np.fft.fft(np.eye(rows))))
        self.register_buffer("to_delay", _real_form(np.exp(2j * np.pi * turns) / site.subcarriers), persistent=False)
        self.register_buffer("to_angle", _real_form(angles / np.sqrt(site.antennas)), persistent=False)
        widths = (1, *options.widths)
        self.encoder = nn.ModuleList(map(_convolution, widths[:-1], widths[1:], strict=True))
        last = nn.Conv2d(widths[1], 1, 3, padding=1)
        self.decoder = nn.ModuleList([*map(_convolution, widths[:1:-1], widths[-2:0:-1], strict=True), last])
        fused, width = len(site.stations) * widths[-1] * site.antennas * taps // shrink, options.mlp_width
        self.mlp = nn.Sequential(
            nn.Linear(fused, width), nn.LayerNorm(width), nn.GELU(), nn.Linear(width, width), nn.GELU()
        )
        self.head = nn.Linear(width, 3)
        self.error = ErrorHead(width, scaling)

    def pictures(self, csi: Tensor) -> Tensor:
        """The magnitude by angle and delay, [sample × station, 1, angle, delay]."""
        antennas, taps = csi.shape[2], self.to_delay.shape[1] // 2
        by_delay = (csi.flatten(3) @ self.to_delay).reshape(-1, antennas, taps, 2)
        by_angle = (by_delay.transpose(1, 2).flatten(2) @ self.to_angle).reshape(-1, 1, taps, antennas, 2)
        return (by_angle[..., 0].square() + by_angle[..., 1].square()).sqrt().transpose(2, 3)

    def _encode(self, pictures: Tensor) -> tuple[Tensor, list[Tensor]]:
        latent, maxima = pictures, []
        for layer in self.encoder:
            latent = layer(latent).contiguous(memory_format=torch.channels_last)
            latent, where = functional.max_pool2d(latent, _POOL, return_indices=True)
            maxima.append(where)
        return latent, maxima

    def forward(self, csi: Tensor) -> tuple[Tensor, Tensor]:
        latent, _ = self._encode(self.pictures(self.scaled(csi)))
        features = self.mlp(latent.reshape(csi.shape[0], -1))
        return self.in_metres(self.head(features)), self.error.covariance(features)

    def loss(self, csi: Tensor, position_m: Tensor) -> Tensor:
        pictures = self.pictures(self.scaled(csi))
        with mixed_precision(csi.device):
            latent, maxima = self._encode(pictures)
            features = self.mlp(latent.reshape(len(csi), -1)).float()
            for layer, where in zip(self.decoder, reversed(maxima), strict=True):
                latent = layer(functional.max_unpool2d(latent, where, _POOL))
        error_m = self.in_metres(self.head(features)) - position_m
        return (
            error_m.norm(dim=1).mean() / self.error.typical_m
            + _RECONSTRUCTION_WEIGHT * functional.mse_loss(latent.float(), pictures)
            + self.error.loss(features, error_m)
        )
