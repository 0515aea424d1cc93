"""CMANet (arXiv 2602.00696): attention across stations, masked by channel gain, before the cumulative decoder."""

from typing import Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from cellfix.csi.model import Scaling
from cellfix.csi.networks.cumulative import CumulativeNetwork, by_subcarrier, space_domain_format
from cellfix.errors import InputError
from cellfix.site.stations import Site

_MAX_ATTENTION_WEIGHTS = 400_000_000


class SelfAttentionNet(CumulativeNetwork):
    """The baseline: CMANet without the gain weights."""

    class Options(CumulativeNetwork.Options):
        attention_width: PositiveInt | Literal["full"] = 64  # "full" is the token's own width, 2MN
        heads: int = Field(default=2, ge=1)
        residual: bool = True  # add the tokens to the attention's output, as a Transformer layer does

    def __init__(self, site: Site, scaling: Scaling, options: Options) -> None:
        super().__init__(site, scaling, options)
        token = 2 * site.antennas * site.subcarriers
        width = token if options.attention_width == "full" else options.attention_width
        if width % options.heads:
            raise InputError(f"attention_width {width} must be a multiple of heads {options.heads}")
        if 4 * token * width > _MAX_ATTENTION_WEIGHTS:
            raise InputError(f"attention_width {width} needs more than the limit of {_MAX_ATTENTION_WEIGHTS:,} weights")
        self.heads, self.head_width, self.residual = options.heads, width // options.heads, options.residual
        self.query_key_value = nn.Linear(token, 3 * width, bias=False)
        self.output = nn.Linear(width, token, bias=False)

    def attend(self, tokens: Tensor) -> Tensor:
        """Scaled dot-product attention across the stations."""
        parts = self.query_key_value(tokens).reshape(-1, tokens.shape[1], 3, self.heads, self.head_width)
        query, key, value = parts.permute(2, 0, 3, 1, 4).unbind()
        weights = (query @ key.transpose(2, 3) * self.head_width**-0.5).softmax(dim=3)
        attended = self.output((weights @ value).transpose(1, 2).flatten(2))
        return attended + tokens.to(attended.dtype) if self.residual else attended

    def encode(self, tokens: Tensor) -> Tensor:
        return self.attend(tokens)

    def sequence(self, csi: Tensor) -> Tensor:
        return by_subcarrier(self.encode(space_domain_format(csi)), csi.shape[3])

    def parameter_groups(self) -> list[tuple[list[Tensor], float]]:
        # Adam moves every weight alike, so a layer with thousands of inputs needs smaller steps.
        wide = [self.query_key_value.weight, self.output.weight]
        rest: list[Tensor] = [
            parameter for parameter in self.parameters() if all(parameter is not other for other in wide)
        ]
        return [(rest, 1.0), (wide, 0.05)]


class CmaNet(SelfAttentionNet):
    def __init__(self, site: Site, scaling: Scaling, options: SelfAttentionNet.Options) -> None:
        super().__init__(site, scaling, options)
        self.gain_norm = nn.LayerNorm(len(site.stations))
        # With the usual bias of 0, a station of average gain, or a lone one, would start out erased.
        nn.init.ones_(self.gain_norm.bias)
        nn.init.constant_(self.gain_norm.weight, 0.5)

    def encode(self, tokens: Tensor) -> Tensor:
        """Equation 9. The gains are normalised across the stations."""
        weights = self.gain_norm(tokens.square().sum(dim=2).sqrt())
        attended = self.attend(tokens)
        return weights[:, :, None].to(attended.dtype) * attended
