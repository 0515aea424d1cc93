"""The models behind `--method`."""

import math

from cellfix.errors import InputError
from cellfix.tracking import params
from cellfix.tracking.model import Model, Scales
from cellfix.tracking.motion.constant_velocity import ConstantVelocity
from cellfix.tracking.motion.manoeuvring import Manoeuvring
from cellfix.tracking.parts import Prior
from cellfix.tracking.priors.buildings import BuildingPrior
from cellfix.tracking.priors.routes import RoutePrior
from cellfix.tracking.sensors.beam_angle.independent import IndependentBeams
from cellfix.tracking.sensors.beam_angle.sensor import BeamAngleSensor
from cellfix.tracking.sensors.position.first_fix import FirstFix
from cellfix.tracking.sensors.position.sensor import PositionSensor
from cellfix.tracking.world import World

_DYNAMICS = {"walk": params.WALK, "drive": params.DRIVE, "auto": params.WALK}


def build_model(world: World, method: str = "default", motion: str = "auto", smoothed: bool = False) -> Model:
    """The model for these inputs and options."""
    if method not in ("default", "mm-noloc") or motion not in _DYNAMICS:
        raise InputError(
            f"method {method!r} with motion {motion!r}: choose default or mm-noloc, and auto, walk or drive"
        )
    if method == "mm-noloc":
        if world.radio and not world.cells:
            raise InputError("mm-noloc works from angles: it needs --cells, and a map that was calibrated with them")
        return algorithm_1(world, motion)
    by_angle = default_model(world, motion, smoothed)
    if not world.radio:
        return by_angle
    from cellfix.tracking.radio_model import with_radio_map  # its imports take a third of a second

    return with_radio_map(by_angle, world, smoothed)


def default_model(world: World, motion: str, smoothed: bool) -> Model:
    """Free motion among buildings and routes, with beams by angle and fixes."""
    drift_scale = params.DRIFT_SCALE_BESIDE_BEAMS if world.cells else params.DRIFT_SCALE
    sensors = (
        BeamAngleSensor(world, smoothed),
        PositionSensor(drift_scale * (2 if smoothed else 1)),
    )  # both passes count a drift
    priors: list[Prior] = [BuildingPrior(world)] if world.buildings else []
    priors += [RoutePrior(world)] if world.has_routes else []
    scales = Scales(
        particles=params.SMOOTHING_PARTICLES if smoothed else params.PARTICLES,
        settled_share=params.SETTLED_SHARE if world.buildings else 1.0,  # in the open, a turn can go any way
        resample_exponent=params.RESAMPLE_EXPONENT,
        top_speed_mps=params.USUAL_TOP_SPEED_MPS,
        live_radius=params.LIVE_RADIUS * world.radius_scales[0].item(),
        smoothed_radius=params.SMOOTHED_RADIUS * world.radius_scales[1].item(),
        knot_m=params.KNOT_M,
    )
    vehicle_share = (motion == "auto" and world.vehicle_share) or params.VEHICLE_SHARES[motion]
    return Model(Manoeuvring(world, vehicle_share), sensors, tuple(priors), scales, world.shared)


def algorithm_1(world: World, motion: str) -> Model:
    """mm-NOLOC's: constant velocity, independent beams, the first fix alone, the mean, and resampling at each step."""
    usual, noise_mps = _DYNAMICS[motion], params.ALGORITHM_1_NOISE_MPS[motion]
    dynamics = params.Dynamics(*usual[:3], noise_mps, noise_mps, params.ALGORITHM_1_WANDER_M)
    scales = Scales(
        particles=params.ALGORITHM_1_PARTICLES,
        resample_below=math.inf,
        checks_clocks=False,
        median_near_m=math.inf,
        top_speed_mps=usual.top_speed_mps,
        product_velocity_width_mps=params.PRODUCT_VELOCITY_WIDTH * usual.pace_mps,
    )
    sensors = IndependentBeams(world), FirstFix()
    return Model(ConstantVelocity(dynamics), sensors, (), scales, world.shared)
