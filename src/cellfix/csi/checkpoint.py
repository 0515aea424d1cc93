"""The state of an unfinished training run, as a safetensors file."""

from collections import defaultdict
from pathlib import Path

import safetensors.torch
import torch

from cellfix.csi.model import Check
from cellfix.errors import InputError
from cellfix.site.stations import Settings
from cellfix.storage import replacing

_FORMAT = "cellfix-csi-checkpoint 2"

Weights = dict[str, torch.Tensor]


class Standing(Settings):
    """How far a run has come. `run` is a digest of its data and settings."""

    run: str
    samples_seen: int = 0
    wall_s: float = 0.0
    cpu_s: float = 0.0
    history: tuple[Check, ...] = ()


def save_checkpoint(
    path: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer, standing: Standing, best: Weights
) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    tensors |= {f"best/{name}": value for name, value in best.items()}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": value for name, value in state.items()}
    with replacing(path) as temporary:
        copies = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
        safetensors.torch.save_file(copies, temporary, {"format": _FORMAT, "standing": standing.model_dump_json()})


def load_checkpoint(
    path: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer, run: str
) -> tuple[Standing, Weights]:
    """Restore the network and the optimiser. Returns how far the run has come, and its best weights so far."""
    groups: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    try:
        with safetensors.safe_open(path, "pt") as file:
            standing = Standing.checked(path, file.metadata()["standing"])
            if file.metadata()["format"] != _FORMAT or standing.run != run:
                raise InputError(
                    f"{path}: it is from an unfinished run with other data or settings; "
                    "repeat that command to finish it, or delete this file to start again"
                )
            for key in file.keys():  # noqa: SIM118 (not a dictionary)
                group, name = key.split("/", 1)
                groups[group][name] = file.get_tensor(key).clone()
    except (safetensors.SafetensorError, KeyError, TypeError) as fault:
        raise InputError(f"{path}: the checkpoint is damaged ({fault}); delete it to start again") from None
    network.load_state_dict(groups.pop("network"))
    best = groups.pop("best", {})
    optimiser.load_state_dict({**optimiser.state_dict(), "state": {int(key): value for key, value in groups.items()}})
    return standing, best
