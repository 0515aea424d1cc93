"""SOAP (Vyas et al., arXiv 2409.11321): AdamW, along the principal axes of each weight matrix's gradients."""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99  # of the gradients, and of their squares
_WEIGHT_DECAY = 0.01
_LONGEST_SIDE = 1024  # a larger matrix gets plain AdamW, since turning it would cost more than its gradient does
_STEPS_PER_TURN = 40


class Soap(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                gradient = weight.grad.reshape(len(weight) if weight.ndim > 1 else 1, -1)
                state = self.state[weight] = self.state[weight] or _first_state(gradient, weight.ndim > 1)
                change = _direction(gradient, state).reshape(weight.shape)
                weight.sub_(change.add_(weight, alpha=_WEIGHT_DECAY), alpha=group["lr"])


def _first_state(gradient: Tensor, turns: bool) -> dict[str, Tensor]:
    state = {"step": torch.zeros(()), "mean": torch.zeros_like(gradient), "square": torch.zeros_like(gradient)}
    for side, size in enumerate(gradient.shape):
        if turns and max(gradient.shape) <= _LONGEST_SIDE:
            state[f"axes{side}"] = torch.eye(size, device=gradient.device)
            state[f"covariance{side}"] = gradient.new_zeros(size, size)
    return state


def _direction(gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
    """The mean and the square of the gradients are kept along the axes."""
    step, sides = int(state["step"].add_(1)), [side for side in range(2) if f"axes{side}" in state]
    turned = gradient
    for side in sides:
        turned = _along(state[f"axes{side}"].T, turned, side)
    mean = state["mean"].lerp_(turned, 1 - _MOMENTUM)
    square = state["square"].mul_(_MEMORY).addcmul_(turned, turned, value=1 - _MEMORY)
    change = mean / square.sqrt().add_(1e-12) * ((1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step))
    for side in sides:
        change, rows = _along(state[f"axes{side}"], change, side), gradient.movedim(side, 0)
        state[f"covariance{side}"].addmm_(rows, rows.T, beta=_MEMORY, alpha=1 - _MEMORY)
        if step % _STEPS_PER_TURN == 0 or (step < _STEPS_PER_TURN and step.bit_count() == 1):
            _turn(state, side)
    return change


def _along(matrix: Tensor, values: Tensor, side: int) -> Tensor:
    return values @ matrix.T if side else matrix @ values


def _turn(state: dict[str, Tensor], side: int) -> None:
    """Bring the axes nearer to the covariance's eigenvectors, by one power iteration."""
    axes = state[f"axes{side}"]
    stretched = state[f"covariance{side}"] @ axes
    variance = (axes * stretched).sum(dim=0)
    # A little of the old axes keeps those that no gradient has touched.
    stretched = stretched / (variance.max() + 1e-30) + 1e-6 * axes
    new = state[f"axes{side}"] = torch.linalg.qr(stretched[:, variance.argsort(descending=True)]).Q.contiguous()
    state["mean"] = _along(between := new.T @ axes, state["mean"], side)
    state["square"] = _along(between.square(), state["square"], side)
