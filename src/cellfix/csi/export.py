"""Between a PyTorch network and a model file, calibrating its error on the way out."""

import io
import warnings

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from cellfix.csi.model import GRAPH_INPUT, GRAPH_OUTPUTS, HEIGHT95_SIGMAS, RADIUS95_SIGMAS, Description, Model
from cellfix.csi.networks import network_class
from cellfix.csi.networks.base import Network
from cellfix.errors import InputError
from cellfix.site.frame import Floats

_SMALLEST_FACTOR = 1e-3  # keeps the covariance invertible where all the labels have one height


def build_network(description: Description) -> Network:
    kind = network_class(description.network)
    options = kind.Options.checked(f"options of {description.network}", description.options)
    return kind(description.site, description.scaling, options)


def restore_network(model: Model) -> Network:
    network = build_network(model.description)
    try:
        network.load_state_dict(safetensors.torch.load(model.weights))
    except (RuntimeError, safetensors.SafetensorError) as fault:
        raise InputError(f"{model.source}: its weights do not fit {model.description.network}: {fault}") from None
    return network.eval()


class Calibrated(nn.Module):
    """A network whose covariance is scaled so that 95% of the given errors fall within the radius, and the height's."""

    factor: Tensor

    def __init__(self, network: Network, error_m: Floats, covariance_m2: Floats) -> None:
        super().__init__()
        self.network = network
        radius_m = self.radius95_m(torch.as_tensor(covariance_m2)).numpy()
        flat = _conformal_95(np.linalg.norm(error_m[:, :2], axis=1) / radius_m)
        height = _conformal_95(np.abs(error_m[:, 2]) / (HEIGHT95_SIGMAS * np.sqrt(covariance_m2[:, 2, 2])))
        factor = torch.tensor([flat, flat, height]).clamp(min=_SMALLEST_FACTOR)
        self.register_buffer("factor", torch.outer(factor, factor))
        # Nothing vouches for a radius smaller than those that were checked, however clean the CSI.
        self.least_radius_m = float(factor[0]) * float(np.percentile(radius_m, 1))

    @staticmethod
    def radius95_m(covariance_m2: Tensor) -> Tensor:
        return RADIUS95_SIGMAS * ((covariance_m2[:, 0, 0] + covariance_m2[:, 1, 1]) / 2).sqrt()

    def forward(self, csi: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        position_m, covariance_m2 = self.network(csi)
        covariance_m2 = covariance_m2 * self.factor
        radius_m = self.radius95_m(covariance_m2)
        growth = (self.least_radius_m / radius_m).clamp(min=1)
        return position_m, covariance_m2 * (growth * growth)[:, None, None], radius_m * growth


def _conformal_95(ratios: Floats) -> float:
    """The value that a new ratio stays under with a chance of at least 95%, however few there are."""
    ordered = np.sort(ratios[np.isfinite(ratios)])
    return float(ordered[min(int(np.ceil(0.95 * (len(ordered) + 1))), len(ordered)) - 1])


def export_model(description: Description, calibrated: Calibrated) -> Model:
    calibrated = calibrated.cpu().eval()
    graph = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter warns of every shape that it fixes, and only the batch varies
        torch.onnx.export(
            calibrated,
            (torch.full((2, *description.site.csi_shape, 2), description.scaling.amplitude),),
            graph,  # type: ignore[arg-type]
            input_names=[GRAPH_INPUT],
            output_names=list(GRAPH_OUTPUTS),
            dynamic_axes={name: {0: "sample"} for name in (GRAPH_INPUT, *GRAPH_OUTPUTS)},
            opset_version=18,
            dynamo=False,
        )
    weights = {name: value.contiguous().clone() for name, value in calibrated.network.state_dict().items()}
    return Model(description, graph.getvalue(), safetensors.torch.save(weights))
