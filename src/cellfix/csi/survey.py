"""A data set as the methods that need no gradient steps see it."""

import numpy as np

from cellfix.csi.channels import Indices
from cellfix.csi.dataset import Dataset
from cellfix.site.frame import Floats
from cellfix.site.stations import Site

_RUN = 100  # samples in a row, for a device's motion to show
_HEIGHT_SLACK_M = 0.75
_WHEEL_SLACK_M = 0.2
_DEVICE_HEIGHTS_M = (0.0, 2.5)


def thinned(samples: Indices, most: int) -> Indices:
    return samples[np.linspace(0, len(samples), min(most, len(samples)), endpoint=False).astype(int)]


def in_runs(data: Dataset, most: int) -> Indices:
    """At most so many samples: runs of one device's, spread over the recording."""
    keys = [each for each in (data.samples.time_s, data.samples.device) if each is not None]
    order = np.lexsort([np.unique(key, return_inverse=True)[1] for key in keys]) if keys else np.arange(len(data))
    if len(order) <= most:
        return order
    return order[(np.linspace(0, len(order) - _RUN, most // _RUN).astype(int)[:, None] + np.arange(_RUN)).ravel()]


def search_box_m(site: Site, label_m: Floats) -> Floats:
    """[2, 3]: where the device can be. It is the site's area, or else what the labels and the stations span."""
    label_m = label_m[np.isfinite(label_m[:, 0])]
    if site.area_min_m and site.area_max_m:
        points_m = np.vstack([site.area_min_m, site.area_max_m, label_m])
        return np.array([np.nanmin(points_m, axis=0), np.nanmax(points_m, axis=0)])
    flat_m = np.vstack([site.station_positions_m, label_m])[:, :2]
    low_m, high_m = np.nanmin(flat_m, axis=0), np.nanmax(flat_m, axis=0)
    margin_m, z_m = 0.1 * (high_m - low_m).max(), label_m[:, 2]
    heights_m = (z_m.min() - _HEIGHT_SLACK_M, z_m.max() + _HEIGHT_SLACK_M) if len(z_m) else _DEVICE_HEIGHTS_M
    return np.column_stack([[low_m - margin_m, high_m + margin_m], heights_m])


def labels_m(data: Dataset) -> Floats:
    """[sample, 3], NaN where unknown. Heights all well below the site's area are a robot's wheels', and not used."""
    label_m = np.full((len(data), 3), np.nan) if data.samples.position_m is None else np.array(data.position_m)
    if data.site.area_min_m and not (label_m[:, 2] > data.site.area_min_m[2] - _WHEEL_SLACK_M).any():
        label_m[:, 2] = np.nan
    return label_m
