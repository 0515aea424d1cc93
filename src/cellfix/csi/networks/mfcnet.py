"""MFCNet: the frequency-cumulative decoder on the CSI itself."""

from torch import Tensor

from cellfix.csi.networks.cumulative import CumulativeNetwork, by_subcarrier, space_domain_format


class MfcNet(CumulativeNetwork):
    def sequence(self, csi: Tensor) -> Tensor:
        return by_subcarrier(space_domain_format(csi), csi.shape[3])
