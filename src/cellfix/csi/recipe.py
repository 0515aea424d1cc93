"""The settings of a training run."""

from typing import Any, Literal

from pydantic import Field

from cellfix.csi.impairments import Impairments
from cellfix.errors import InputError
from cellfix.site.stations import Settings

EPOCH_SAMPLES = 10_000  # as in the CMANet paper; a smaller training set is one epoch
DEFAULT_MINUTES = 20.0
DEFAULT_PASSES = 100  # with no limit given, a small training set stops here, before it is learned by heart


class Recipe(Settings):
    """How to train. The run ends at whichever of `epochs` and `minutes` comes first."""

    network: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    impairments: Impairments | None = Impairments()  # added to traced data only: measured CSI has its own
    epochs: int | None = Field(default=None, ge=1)
    minutes: float | None = Field(default=None, gt=0)
    split: str = "auto"
    seed: int = Field(default=0, ge=0, lt=2**63)
    batch_size: int | None = Field(default=None, ge=1, le=65_536)
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    optimiser: Literal["adamw", "soap"] | None = None

    def check_for(self, traced: bool, source: str) -> None:
        if not traced and self.impairments not in (None, Impairments()):
            raise InputError(f"{source}: impairments are added only to traced data, and this is imported")
