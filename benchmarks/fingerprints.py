"""Nearest-neighbour fingerprinting, as a baseline.

It is given the default network's own first-peak features, which no phase or device clock changes, and a database with
no impairments. Stations that are missing from a query are left out of its distances.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import torch
from csi_study import errors_m

from cellfix.csi.channels import as_pairs, batches
from cellfix.csi.networks.geometric.network import GeometricNet

SHORTLIST = 300
GRID = {"level_weight": (0.3, 1, 3), "delay_weight": (0.03, 0.1, 0.3), "neighbours": (1, 3, 5, 9)}


class Fingerprints:
    def __init__(self, data, scaling):
        self.network, self.position_m = GeometricNet(data.site, scaling, GeometricNet.Options()), data.position_m
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        with ThreadPoolExecutor(threads) as pool:
            parts = list(pool.map(lambda batch: self.describe(data.csi(batch)), batches(data.site, len(data))))
        torch.set_num_threads(threads)
        self.stored = [torch.cat(each) for each in zip(*parts, strict=True)]

    @torch.no_grad()
    def describe(self, csi):
        """By link: the array's coherence and the level at the first peak; its path length; whether it was heard."""
        arrivals = self.network.arrivals(torch.from_numpy(as_pairs(csi)))
        return arrivals.peaks[..., [0, 1, 2, 3, 15]], arrivals.single[..., 0].clone(), arrivals.heard[..., 0].clone()

    def shortlist(self, csi, count, level_weight):
        """The nearest of the first `count` stored samples by angle and level, with both kinds of distance."""
        (stored, stored_m, stored_heard), (own, own_m, own_heard) = self.stored, self.describe(csi)
        scale = torch.tensor([1, 1, 1, 1, level_weight])
        stored, own, present = stored[:count] * scale, own * scale, torch.from_numpy(csi.any(axis=(2, 3))).float()
        keys = torch.cat([stored.flatten(1), stored.square().sum(dim=2)], dim=1)
        queries = torch.cat([-2 * own.flatten(1), present], dim=1)
        index = torch.cat([(part @ keys.T).topk(min(SHORTLIST, count), largest=False)[1] for part in queries.split(8)])
        # Absolute differences, so that one link's wrong peak does not decide.
        angular = ((stored[index] - own[:, None]).norm(dim=3) * present[:, None]).sum(dim=2)
        lag_m = torch.where(stored_heard[index] * own_heard[:, None] > 0, stored_m[index] - own_m[:, None], torch.nan)
        return index, angular, (lag_m - lag_m.nanmedian(dim=2, keepdim=True)[0]).abs().clamp(max=30).nansum(dim=2)

    def choose(self, shortlist, delay_weight, neighbours):
        index, angular, delay_m = shortlist
        nearest = index.gather(1, (angular + delay_weight * delay_m).topk(neighbours, largest=False)[1])
        return np.median(self.position_m[nearest.numpy()], axis=1)

    def tuned(self, csi, tuning, count):
        """A function from CSI to positions, with the settings that have the least mean log error on the tuning set."""
        lists = {weight: self.shortlist(csi, count, weight) for weight in GRID["level_weight"]}
        level_weight, *rest = min(
            product(*GRID.values()),
            key=lambda each: np.log(errors_m(self.choose(lists[each[0]], *each[1:]), tuning)).mean(),
        )
        print(f"{count:,} fingerprints:", dict(zip(GRID, (level_weight, *rest), strict=True)), file=sys.stderr)
        return lambda csi: self.choose(self.shortlist(csi, count, level_weight), *rest)
