"""Between a PyTorch network and a model file, calibrating its error on the way out."""

import io
import warnings

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from cellfix.csi.fixes import RADIUS95_SIGMAS, Estimates
from cellfix.csi.model import GRAPH_INPUT, GRAPH_OUTPUTS, Description, Model
from cellfix.csi.networks import network_class
from cellfix.csi.networks.base import Network
from cellfix.errors import InputError
from cellfix.site.frame import Floats


def build_network(description: Description) -> Network:
    kind = network_class(description.network)
    options = kind.Options.checked(f"options of {description.network}", kind.unstated_options | description.options)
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
        found = Estimates(error_m, covariance_m2)
        factor, radius_m = torch.tensor(found.factors(0 * error_m), dtype=torch.float32), found.radius95_m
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
