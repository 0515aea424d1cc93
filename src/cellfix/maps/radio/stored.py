"""A radio map as the named arrays of a map file."""

from collections.abc import Mapping

import numpy as np
from numpy import float32 as f32

from cellfix.errors import InputError
from cellfix.maps.radio.fading import Fading
from cellfix.maps.radio.field import Smoothing
from cellfix.maps.radio.layer import TO_EAST, VARIANCE, WEIGHT, Layer, blocks_of
from cellfix.maps.radio.map import MAX_REACH_M, Accuracy, RadioMap
from cellfix.maps.radio.routes import TRAVEL_M
from cellfix.maps.radio.transmitters import FIELDS, PCI, Transmitters
from cellfix.maps.reports import UNKNOWN
from cellfix.site.frame import LocalFrame


def to_arrays(radio: RadioMap) -> dict[str, np.ndarray]:
    arrays = {
        "transmitters": radio.transmitters.rows,
        "origin": (radio.frame.lat, radio.frame.lon),
        "traffic": radio.traffic,
        "accuracy": (radio.live, radio.smoothed),
        "held_out_passes": radio.held_out_passes,
        **radio.fading._asdict(),
    }
    for name, layer, smoothing in (
        ("local", radio.local, radio.smoothing),
        ("regional", radio.regional, radio.regional_smoothing),
    ):
        arrays |= {
            f"{name}_scales": (layer.spacing_m, *smoothing),
            f"{name}_places": layer.place,
            f"{name}_counts": np.diff(layer.start).astype(np.int32),
            f"{name}_heard": layer.transmitter,
            f"{name}_tallies": layer.tally.astype(np.float16),
        }
    return {f"radio_{name}": np.asarray(value) for name, value in arrays.items()}


def from_arrays(stored: Mapping[str, np.ndarray]) -> RadioMap:
    """Compiled loops trust every index and size, so all are checked here."""

    def entry(name: str, kind: type, *shape: int, finite: bool = True) -> np.ndarray:
        array: np.ndarray = np.asarray(stored[f"radio_{name}"]).astype(kind, "C", "same_kind", copy=False)
        fits = array.ndim == len(shape) and all(
            size in (-1, found) for size, found in zip(shape, array.shape, strict=True)
        )
        _require(fits and (not finite or np.isfinite(array).all()), name)
        return array

    rows = entry("transmitters", np.int64, -1, len(FIELDS))
    transmitters = Transmitters(rows)
    in_order = np.array_equal(np.lexsort(rows.T[::-1]), np.arange(len(rows)))
    _require(len(rows) > 0 and in_order and (rows[transmitters.carrier, PCI:] == UNKNOWN).all(), "transmitters")

    def layer(name: str) -> tuple[Layer, Smoothing]:
        spacing_m, *widths = entry(f"{name}_scales", float, 1 + len(Smoothing._fields)).tolist()
        smoothing, place = Smoothing(*widths), entry(f"{name}_places", f32, -1, 4)
        _require(min(spacing_m, smoothing.along_m, smoothing.across_m, smoothing.noise_db) > 0.01, f"{name}_scales")
        weighs = 0 <= smoothing.opposed_weight <= 1 and smoothing.peak >= 0
        _require(weighs and max(map(abs, (spacing_m, *widths))) < 1e5, f"{name}_scales")
        unit = np.allclose(np.hypot(*place[:, TO_EAST:].T), 1, atol=1e-3)
        _require(len(place) > 0 and unit and np.abs(place).max() < 2 * MAX_REACH_M, f"{name}_places")
        counts, heard = entry(f"{name}_counts", np.int32, len(place)), entry(f"{name}_heard", np.int32, -1)
        block, tally = blocks_of(place, spacing_m), entry(f"{name}_tallies", f32, len(heard), 3)
        _require((np.diff(block) >= 0).all() and counts.min() >= 0 and counts.sum() == len(heard), f"{name}_counts")
        _require(len(heard) > 0 and heard.min() >= 0 and heard.max() < len(rows), f"{name}_heard")
        _require(tally[:, WEIGHT].min() >= 0 and tally[:, VARIANCE].min() >= 0, f"{name}_tallies")
        return Layer(spacing_m, block, place, np.append(0, np.cumsum(counts)), heard, tally), smoothing

    (local, smoothing), (regional, regional_smoothing) = layer("local"), layer("regional")
    travel_m, edges_db = entry("travel_m", float, -1), entry("change_edges_db", float, -1)
    scalars = [entry(name, float).item() for name in Fading._fields[:6]]
    _require(len(travel_m) > 0 and min(scalars) > 0 and max(scalars[:3]) < 1, "fading")
    log_odds = entry("change_log_odds", float, len(edges_db) + 1, len(travel_m))
    fading = Fading._make([*scalars, travel_m, edges_db, log_odds])
    traffic, (lat, lon) = entry("traffic", f32, -1, 4), entry("origin", float, 2).tolist()
    _require(len(traffic) in (0, len(local.place)) and (traffic[:, TRAVEL_M] >= 0).all(), "traffic")
    _require(abs(lat) <= 90 and abs(lon) <= 180, "origin")
    live, smoothed = (
        Accuracy(*each) for each in entry("accuracy", float, 2, len(Accuracy._fields), finite=False).tolist()
    )
    _require(
        all(
            0 < each.radius_scale < 100 and 0 <= each.bias_m < 1e6 and each.lost_radius_m > 0
            for each in (live, smoothed)
        ),
        "accuracy",
    )
    parts = local, regional, smoothing, regional_smoothing, fading, traffic, live, smoothed
    return RadioMap(LocalFrame(lat, lon), transmitters, *parts, entry("held_out_passes", int).item())


def _require(holds: bool | np.bool_, name: str) -> None:
    if not holds:
        raise InputError(f"its radio map's entry {name!r} is damaged")
