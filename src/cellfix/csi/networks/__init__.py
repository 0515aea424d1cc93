"""The networks by name. Importing this package does not load PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING

from cellfix.errors import InputError, require_extra

if TYPE_CHECKING:
    from cellfix.csi.networks.base import Network

NETWORKS = {
    "geometric": ("geometric.network", "GeometricNet"),
    "cmanet": ("cmanet", "CmaNet"),
    "self-attention": ("cmanet", "SelfAttentionNet"),
    "adcpm": ("adcpm", "AdcpmNet"),
    "mfcnet": ("mfcnet", "MfcNet"),
}
DEFAULT_NETWORK = "geometric"
MULTIPATH, FINGERPRINTS, GUARD = "multipath", "fingerprints", "guard"  # the parts of a model that are not networks
METHODS = (MULTIPATH, FINGERPRINTS, *NETWORKS)


def network_class(name: str) -> type[Network]:
    if name not in NETWORKS:
        raise InputError(f"there is no network '{name}'; choose from {', '.join(NETWORKS)}")
    require_extra("train", "torch", "safetensors", "onnx")
    module, attribute = NETWORKS[name]
    return getattr(import_module(f"{__name__}.{module}"), attribute)
