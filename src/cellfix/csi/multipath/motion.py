"""Where a sample's neighbours in time put it."""

import numpy as np

from cellfix.csi.fixes import Estimates
from cellfix.site.frame import Floats

_NEIGHBOURS = 8  # on each side
_WINDOW_S = 0.8  # a standard deviation
_SWAY_M = 0.05  # by which a walk or a cart strays from a parabola in that time
_HEIGHT_SWAY_M = 0.15


class Motion:
    """The order of each device's samples. With no times, no sample has a neighbour."""

    def __init__(self, time_s: Floats | None, device: np.ndarray | None, count: int) -> None:
        group = np.zeros(count) if device is None else np.unique(device, return_inverse=True)[1]
        clock_s = np.zeros(count) if time_s is None else time_s
        order, sides = np.lexsort((clock_s, group)), np.r_[-_NEIGHBOURS:0, 1 : _NEIGHBOURS + 1]
        place = np.argsort(order)[:, None] + sides
        self._others = order[place.clip(0, count - 1)]
        self._lag = (clock_s[self._others] - clock_s[:, None]) / _WINDOW_S
        same = (place >= 0) & (place < count) & (group[self._others] == group[:, None]) & (self._lag != 0)
        self._nearness = same * np.exp(-0.5 * self._lag**2)

    def path_m(self, estimates: Estimates) -> Floats:
        """Each sample's position by its neighbours' fixes alone; NaN where they are too few."""
        covariance_m2 = np.where(estimates.fixed[:, None, None], estimates.covariance_m2, 1e12 * np.eye(3))
        position_m, sigma_m = self.between(np.nan_to_num(estimates.position_m), covariance_m2)
        return np.where(sigma_m[:, :1] < 1e3, position_m, np.nan)

    def between(self, position_m: Floats, covariance_m2: Floats) -> tuple[Floats, Floats]:
        """Each position [sample, 3] by a robust parabola through the others, and its deviation, or infinity."""
        others_m, variance_m2 = position_m[self._others], np.diagonal(covariance_m2, axis1=1, axis2=2)[self._others]
        flat_m2, powers = variance_m2[..., :2].mean(axis=2), self._lag.clip(-9, 9)[..., None] ** np.arange(3)
        weight = self._nearness / flat_m2
        for _ in range(4):
            system = np.einsum("nk,nki,nkj->nij", weight, powers, powers) + np.diag([1e-9, 1e-3, 1.0])
            shares = np.linalg.solve(system, (powers * weight[..., None]).swapaxes(1, 2))
            curve_m = shares @ others_m[..., :2]
            misfit = ((powers @ curve_m - others_m[..., :2]) ** 2).sum(axis=2) / (flat_m2 + _SWAY_M**2)
            weight = self._nearness / flat_m2 / (1 + misfit / 6) ** 2
        sigma_m = np.sqrt((shares[:, 0] ** 2 * flat_m2 * (1 + misfit / 6)).sum(axis=1) + _SWAY_M**2)
        level = (self._nearness > 1e-4) / variance_m2[..., 2] / (1 + misfit / 6) ** 2 + 1e-12
        height_m = (level * others_m[..., 2]).sum(axis=1) / level.sum(axis=1)
        sigma_m = np.column_stack([sigma_m, sigma_m, np.sqrt(1 / level.sum(axis=1) + _HEIGHT_SWAY_M**2)])
        sigma_m[np.minimum(*(side.sum(axis=1) for side in np.split(self._nearness, 2, axis=1))) < 0.4] = np.inf
        return np.column_stack([curve_m[:, 0], height_m]), sigma_m
