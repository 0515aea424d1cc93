"""Looking for a device over the whole of a radio map."""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np
from numpy import float32 as f32

from cellfix.maps.radio.map import RadioMap
from cellfix.maps.radio.routes import TRAVEL_M
from cellfix.maps.radio.transmitters import Name
from cellfix.site.frame import LocalFrame
from cellfix.tracking import params
from cellfix.tracking.motion.route_graph import OFF_ROUTE, placing
from cellfix.tracking.particles import normalise
from cellfix.tracking.parts import Places
from cellfix.tracking.per_thread import shared_table
from cellfix.tracking.sensors.radio_map.likelihood import OFFSET_DB2, OWN_ROWS, Heard, weigh_scan
from cellfix.tracking.sensors.radio_map.reader import MapReader


def search_map(
    radio: RadioMap,
    names: Sequence[Name],
    scans: Sequence[Heard],
    offset_db2: float,
    model: params.ScanModel,
    count: int,
    frame: LocalFrame,
    random: np.random.Generator,
) -> Places | None:
    """Places where the survey heard the first few of these transmitters, drawn by how well they fit the scans."""
    known = (radio.places_hearing(each) for name in names for each in radio.transmitters.match(name).candidates)
    places = np.unique(np.concatenate([np.empty(0, np.int64), *islice(known, params.RADIO_SEARCH_TRANSMITTERS)]))
    if not len(places):
        return None
    places = random.permutation(places)[: params.RADIO_SEARCH_PLACES if scans else None]
    fit, own, reader = (
        np.zeros(len(places), f32),
        np.zeros((OWN_ROWS, len(places)), f32),
        shared_table(MapReader, radio),
    )
    own[OFFSET_DB2] = offset_db2
    for scan in scans:
        weigh_scan(reader, reader.read(2 * places), own, np.zeros_like(fit), np.zeros_like(fit), fit, scan, model)
    usage = np.log(radio.traffic[places, TRAVEL_M] + 0.1 * radio.local.spacing_m) if len(radio.traffic) else 0
    normalise((params.RADIO_SEARCH_EXPONENT * fit + model.search_usage_exponent * usage).astype(f32), fit)
    places = places[np.searchsorted(np.cumsum(fit, dtype=float)[:-1], random.random(count))]

    against = random.random(count) < (params.RADIO_WRONG_WAY_SHARE if len(radio.traffic) else 0.5)
    free = random.random(count) < params.RADIO_FREE_SHARE
    spread_m = np.where(free, radio.regional_smoothing.along_m, radio.local.spacing_m / math.sqrt(6))
    east_m, north_m, cosine, sine = placing(radio, frame)
    place_m = radio.local.place[places, :2].T + spread_m * random.normal(size=(2, count)) - [[east_m], [north_m]]
    nodes = np.where(free, OFF_ROUTE, 2 * places + against).astype(np.int32)
    return Places(frame, np.array([[cosine, sine], [-sine, cosine]]) @ place_m, nodes)
