"""Small tensor helpers, in operations that export to ONNX."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn


class Constants(nn.Module):
    """Named tensors that move between devices with their network, and are not stored with its weights."""

    def __init__(self, dtype: torch.dtype = torch.float32, **arrays: ArrayLike) -> None:
        super().__init__()
        for name, values in arrays.items():
            self.register_buffer(name, torch.tensor(np.asarray(values), dtype=dtype), persistent=False)

    def __getattr__(self, name: str) -> Tensor:
        return super().__getattr__(name)  # type: ignore[return-value]


def wrapped(radians: Tensor) -> Tensor:
    return radians - 2 * np.pi * (radians * (0.5 / np.pi)).round()


def squashed(values: Tensor) -> Tensor:
    """Linear below 1 and logarithmic above, so that small and large values can both be told apart."""
    return values.sign() * (values.abs() + 1).log()
