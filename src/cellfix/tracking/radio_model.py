"""The model for a radio map: route following, with scans and fixes."""

import math
from dataclasses import replace

from cellfix.maps.radio.map import RadioMap
from cellfix.tracking import params
from cellfix.tracking.model import Model, Scales
from cellfix.tracking.motion.route_following import RouteFollowing
from cellfix.tracking.priors.routes import RoutePrior
from cellfix.tracking.sensors.position.sensor import PositionSensor
from cellfix.tracking.sensors.radio_map.sensor import RadioMapSensor
from cellfix.tracking.world import World


def radio_model(radio: RadioMap, smoothed: bool) -> Model:
    """Its scales follow from the map's."""
    accuracy, spacing_m = radio.smoothed if smoothed else radio.live, radio.local.spacing_m
    motion = RouteFollowing(radio)
    scales = Scales(
        particles=params.RADIO_PARTICLES,
        median_near_m=params.MODE_NEAR_SPACINGS * spacing_m,
        seeks_mode=True,
        resample_exponent=params.RESAMPLE_EXPONENT,
        frame_reach_m=params.RADIO_FRAME_REACH_M,
        top_speed_mps=30.0,
        coasts_after_s=params.RADIO_COASTS_AFTER_S,
        lost_radius_m=min(accuracy.lost_radius_m, 1e9),
        search_spread_m=0,
        live_radius=radio.live.radius_scale,
        smoothed_radius=radio.smoothed.radius_scale,
        knot_s=min(max(spacing_m / 4, 0.1), 2.0),
        product_least_width_m=spacing_m / 4,
        product_velocity_width_mps=2.0,
        backward_start_m=(2 * spacing_m, math.inf),
    )
    sensors = RadioMapSensor(radio, motion, accuracy.bias_m), PositionSensor(params.DRIFT_SCALE * (1 + smoothed))
    return Model(motion, sensors, (), scales, (radio,))


def with_radio_map(by_angle: Model, world: World, smoothed: bool) -> Model:
    """The model for a world with a radio map, given the one that it would have without."""
    assert world.radio is not None
    alone = radio_model(world.radio, smoothed)
    priors = tuple(prior for prior in by_angle.priors if not isinstance(prior, RoutePrior))
    scales = (
        replace(alone.scales, frame_reach_m=by_angle.scales.frame_reach_m) if priors or world.cells else alone.scales
    )
    if world.cells is None:
        return replace(alone, priors=priors, scales=scales, shared=world.shared)
    motion, bias_m = (
        RouteFollowing(world.radio, by_angle.motion),
        (world.radio.smoothed if smoothed else world.radio.live).bias_m,
    )
    powers = RadioMapSensor(world.radio, motion, bias_m, world)
    scales = replace(
        by_angle.scales,
        particles=params.PARTICLES,
        coasts_after_s=scales.coasts_after_s,
        lost_radius_m=max(scales.lost_radius_m, by_angle.scales.lost_radius_m),
    )
    return Model(motion, (*by_angle.sensors, powers), priors, scales, world.shared)
