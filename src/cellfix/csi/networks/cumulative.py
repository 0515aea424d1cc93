"""The frequency-cumulative decoder and its loss (CMANet's equations 11 to 13), which MFCNet has too."""

import torch
from pydantic import Field
from torch import Tensor, nn

from cellfix.csi.model import Scaling
from cellfix.csi.networks.base import ErrorHead, mixed_precision
from cellfix.csi.networks.scaled import ScaledNetwork
from cellfix.site.stations import Site


def weighted_loss(steps_m: Tensor, position_m: Tensor) -> Tensor:
    """Equation 13: Σ (i / N) × the distance of estimate i [sample, N, 3] from the truth (a batch mean)."""
    count = steps_m.shape[1]
    weight = torch.arange(1, count + 1, device=steps_m.device) / count
    return ((steps_m - position_m[:, None]).norm(dim=2) * weight).sum(dim=1).mean()


class CumulativeNetwork(ScaledNetwork):
    """An LSTM reads one subcarrier a step, and a shared head gives a position after each."""

    class Options(ScaledNetwork.Options):
        lstm_width: int = Field(default=128, ge=1, le=4096)
        lstm_layers: int = Field(default=2, ge=1, le=8)
        head_layers: int = Field(default=1, ge=1, le=8)  # hidden ones

    unstated_options = ScaledNetwork.unstated_options | {"head_layers": 1}
    learning_rate = 3e-3
    divides_batches = True

    def __init__(self, site: Site, scaling: Scaling, options: Options) -> None:
        super().__init__(site, scaling, options)
        width = options.lstm_width
        self.lstm = nn.LSTM(2 * site.antennas * len(site.stations), width, options.lstm_layers, batch_first=True)
        _lengthen_memory(self.lstm, site.subcarriers)
        hidden = [each for _ in range(options.head_layers) for each in (nn.Linear(width, width), nn.LeakyReLU(0.3))]
        self.head = nn.Sequential(*hidden, nn.Linear(width, 3))
        self.error = ErrorHead(width, scaling)

    def sequence(self, csi: Tensor) -> Tensor:
        """The LSTM's input [sample, subcarrier, 2 × antennas × stations], from scaled CSI."""
        raise NotImplementedError

    def steps(self, csi: Tensor) -> tuple[Tensor, Tensor]:
        """Equation 11: the position after each subcarrier [sample, subcarrier, 3]; and the LSTM's last output."""
        with mixed_precision(csi.device):
            states, _ = self.lstm(self.sequence(self.scaled(csi)))
            hidden = self.head[:-1](states)
        return self.in_metres(self.head[-1](hidden.float())), states[:, -1].float()

    def forward(self, csi: Tensor) -> tuple[Tensor, Tensor]:
        steps_m, state = self.steps(csi)
        return steps_m[:, -1], self.error.covariance(state)  # equation 12

    def loss(self, csi: Tensor, position_m: Tensor) -> Tensor:
        steps_m, state = self.steps(csi)
        total_weight = (steps_m.shape[1] + 1) / 2
        error_loss = self.error.loss(state, steps_m[:, -1] - position_m)
        return weighted_loss(steps_m, position_m) / (total_weight * self.error.typical_m) + error_loss


@torch.no_grad()
def _lengthen_memory(lstm: nn.LSTM, steps: int) -> None:
    """Start the cells with memories of up to `steps`. With the usual biases they forget within a few subcarriers."""
    for layer in range(lstm.num_layers):
        write, forget, _, _ = getattr(lstm, f"bias_hh_l{layer}").chunk(4)
        write.copy_(-forget.uniform_(1, steps).log_())


def space_domain_format(csi: Tensor) -> Tensor:
    """Equations 7 and 8: one token per station, [sample, station, 2 × antennas × subcarriers]."""
    return csi.transpose(3, 4).flatten(2)


def by_subcarrier(tokens: Tensor, subcarriers: int) -> Tensor:
    """Equation 10: [sample, station, 2MN] to [sample, subcarrier, 2M × stations]."""
    return (
        tokens.reshape(-1, tokens.shape[1], tokens.shape[2] // subcarriers, subcarriers).permute(0, 3, 2, 1).flatten(2)
    )
