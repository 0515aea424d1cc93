"""Dividing a data set into training and validation samples."""

import numpy as np

from cellfix.csi.channels import Indices
from cellfix.csi.dataset import Dataset
from cellfix.errors import InputError

SPLITS = ("auto", "random", "time", "route")
MIN_VALIDATION = 20  # with fewer, no sample marks the 95th percentile
_SHARE, _ENOUGH = 0.15, 4000


def split(data: Dataset, how: str, seed: int) -> tuple[Indices, Indices]:
    """Training and validation samples. Neighbours in a recording are near copies, so `auto` splits it by time.

    `time` holds out the end of the recording, by the order of the rows if there are no times. `route` holds out whole
    routes, or whole devices if there is no route column.
    """
    if how not in SPLITS:
        raise InputError(f"there is no split '{how}'; choose from {', '.join(SPLITS)}")
    if len(data) < 2 * MIN_VALIDATION:
        raise InputError(f"{data.source}: it has {len(data)} samples, and training needs {2 * MIN_VALIDATION} or more")
    rng, samples = np.random.default_rng(seed), data.samples
    if how == "auto":
        how = "random" if data.traced and samples.time_s is None else "time"
    held = max(MIN_VALIDATION, int(_SHARE * len(data)))
    if how == "random":
        order, held = rng.permutation(len(data)), min(held, _ENOUGH)
    elif how == "time":
        order = np.arange(len(data)) if samples.time_s is None else np.argsort(samples.time_s, kind="stable")
    else:
        names = samples.route if samples.route is not None else samples.device
        if names is None or len(set(names)) < 2:
            raise InputError(f"{data.source}: a split by route needs two or more values in a route or device column")
        route = np.unique(names, return_inverse=True)[1]
        rank = rng.permutation(route.max() + 1)[route]
        sizes = np.cumsum(np.bincount(rank)[::-1])[:-1]  # of the last one, two, ... routes; one always trains
        order, held = np.argsort(rank, kind="stable"), int(sizes.take(np.searchsorted(sizes, held), mode="clip"))
    return order[:-held], rng.permutation(order[-held:])[:_ENOUGH]
