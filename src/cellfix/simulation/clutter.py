"""The diffuse echoes of what no drawing shows: furniture, stock, people and rough surfaces."""

import numpy as np

from cellfix.csi.channels import Csi, Paths
from cellfix.site.stations import Site

_ECHOES = 30
_MEAN_LAG_S = 50e-9


def add_clutter(site: Site, paths: Paths, csi: Csi, share: float, rng: np.random.Generator) -> None:
    """Add in place, to the paths' own CSI, a tail after each link's first path that has this share of its power."""
    first_s = np.ones(paths.count.size)
    np.minimum.at(first_s, paths.link, paths.delay_s)
    ports = site.antenna_polarisations >= 0
    for links, starts_s in zip(csi, first_s.reshape(paths.count.shape), strict=True):
        delay_s = starts_s[:, None] + rng.exponential(_MEAN_LAG_S, (len(links), _ECHOES))
        angle = (-2 * np.pi * delay_s[..., None] * site.offsets_hz).astype(np.float32)
        power = (np.abs(links) ** 2).mean(axis=2).sum(axis=1) / ports.sum(axis=1)
        sizes = rng.standard_normal((*ports.shape, 2 * _ECHOES), np.float32).view(np.complex64)
        sizes *= (np.sqrt(share * power / (2 * _ECHOES))[:, None] * ports)[..., None]
        links += sizes @ (np.cos(angle) + 1j * np.sin(angle))
