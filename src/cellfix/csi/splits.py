"""Dividing a data set into training and validation samples."""

import numpy as np

from cellfix.csi.channels import Indices
from cellfix.csi.dataset import Dataset
from cellfix.errors import InputError

SPLITS = ("auto", "random", "time", "route")
MIN_VALIDATION = 20  # with fewer, no sample marks the 95th percentile
_SHARE, _ENOUGH, _STRETCHES = 0.15, 4000, 20


class TooFewFixesError(InputError):
    """A method located too few samples to be calibrated."""


def check_length(source: str, count: int) -> None:
    if count < 2 * MIN_VALIDATION:
        raise InputError(
            f"{source}: it has {count} samples to learn from, and training needs {2 * MIN_VALIDATION} or more"
        )


def split(data: Dataset, how: str, seed: int) -> tuple[Indices, Indices]:
    """Training and validation samples, of those that have a position.

    Neighbours in a recording are near copies, and its end may be a region of its own, so `auto` holds out short
    stretches from all through it. `time` holds out its end. With no times, both go by the order of the rows. `route`
    holds out whole routes, or whole devices if there is no route column.
    """
    if how not in SPLITS:
        raise InputError(f"there is no split '{how}'; choose from {', '.join(SPLITS)}")
    rng, samples, order = np.random.default_rng(seed), data.samples, np.flatnonzero(np.isfinite(data.position_m[:, 0]))
    check_length(data.source, count := len(order))
    held = max(MIN_VALIDATION, int(_SHARE * count))
    if how == "random" or (how == "auto" and data.traced and samples.time_s is None):
        order, held = order[rng.permutation(count)], min(held, _ENOUGH)
    elif how == "route":
        names = samples.route if samples.route is not None else samples.device
        if names is None or len(set(names[order])) < 2:
            raise InputError(f"{data.source}: a split by route needs two or more values in a route or device column")
        route = np.unique(names[order], return_inverse=True)[1]
        rank = rng.permutation(route.max() + 1)[route]
        sizes = np.cumsum(np.bincount(rank)[::-1])[:-1]  # of the last one, two, ... routes; one always trains
        order, held = order[np.argsort(rank, kind="stable")], int(sizes.take(np.searchsorted(sizes, held), mode="clip"))
    else:
        order = order if samples.time_s is None else order[np.argsort(samples.time_s[order], kind="stable")]
        if how == "auto":
            lengths = [len(part) for part in np.array_split(np.arange(held), _STRETCHES)]
            stretches = zip(np.array_split(order, _STRETCHES), lengths, strict=True)
            chosen = np.concatenate([part[(len(part) - size) // 2 :][:size] for part, size in stretches])
            order = np.append(order[~np.isin(order, chosen)], chosen)
    return order[:-held], rng.permutation(order[-held:])[:_ENOUGH]
