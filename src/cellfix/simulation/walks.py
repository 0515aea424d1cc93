"""Walks along a city's streets."""

from typing import Literal

import numpy as np
from pydantic import Field

from cellfix.simulation.city import City
from cellfix.simulation.vehicles import ride
from cellfix.site.frame import Floats
from cellfix.site.stations import Settings

_U_TURN_SHARE = 0.08
_STRAIGHT_ON_SHARE = 0.45
_WOBBLE_S = (4.0, 30.0)
_STOP_S = (5.0, 45.0)
_WALL_CLEARANCE_M = 1.5


class WalkSettings(Settings):
    """How people walk."""

    shape: Literal["straight", "u-turn", "turns"] = "turns"
    duration_s: float = Field(default=300, ge=5, le=200_000, description="mean duration")
    duration_spread: float = Field(default=0.6, ge=0, lt=1, description="durations are within this share of the mean")
    pace_mps: float = Field(default=1.35, gt=0, le=40, description="mean pace; each walker's is within 20% of it")
    pace_wobble: float = Field(default=0.06, ge=0, le=0.3, description="relative change of pace within a walk")
    sway_m: float = Field(default=0.2, ge=0, le=1, description="slow sideways drift")
    stops_per_minute: float = Field(default=0, ge=0, le=10)
    rate_hz: float = Field(default=5, ge=0.05, le=100, description="reports per second")
    vehicle_mps: float = Field(default=0, ge=0, le=100, description="mean speed of a vehicle, or 0 for none")
    rides_from: float = Field(default=0, ge=0, le=1, description="as a share of the duration")
    rides_until: float = Field(default=1, ge=0, le=1)
    acceleration_mps2: float = Field(default=1.5, gt=0)


def slow_noise(time_s: Floats, correlation_s: float, random: np.random.Generator) -> Floats:
    """Smooth noise of unit variance, which forgets itself over about `correlation_s`."""
    phase = time_s[:, None] * random.normal(0, 1 / correlation_s, 32) + random.uniform(0, 2 * np.pi, 32)
    return np.cos(phase).sum(1) / 4


def make_walk(city: City, settings: WalkSettings, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Seconds from the start, and positions [time, grid axis]. A straight walk ends where its street does."""
    duration_s = settings.duration_s * (1 + settings.duration_spread * random.uniform(-1, 1))
    time_s = np.arange(int(duration_s * settings.rate_hz) + 1) / settings.rate_hz
    pace_mps = settings.pace_mps * random.uniform(0.8, 1.2)
    speed_mps = pace_mps * np.exp(settings.pace_wobble * slow_noise(time_s, random.uniform(*_WOBBLE_S), random))
    for start_s in random.uniform(0, duration_s, random.poisson(settings.stops_per_minute * duration_s / 60)):
        speed_mps[slice(*np.searchsorted(time_s, [start_s, start_s + random.uniform(*_STOP_S)]))] = 0
    if settings.vehicle_mps:
        between, riding_mps = (
            (settings.rides_from, settings.rides_until),
            settings.vehicle_mps / settings.pace_mps * speed_mps,
        )
        speed_mps = ride(time_s, speed_mps, riding_mps, between, settings.acceleration_mps2)
    travelled_m = np.concatenate([[0], np.cumsum(speed_mps[:-1])]) / settings.rate_hz

    corners = _route(city, settings.shape, travelled_m[-1], random)
    along_m = np.concatenate([[0], np.cumsum(np.abs(np.diff(corners, axis=0)).sum(1))])
    on_route = travelled_m <= along_m[-1]
    position = [
        np.interp(travelled_m, along_m, axis) + settings.sway_m * slow_noise(travelled_m, 15, random)
        for axis in corners.T
    ]
    return time_s[on_route], np.stack(position, axis=-1)[on_route]


def _route(city: City, shape: str, length_m: float, random: np.random.Generator) -> Floats:
    """The points where the walker may turn. Each street is walked at a fixed distance from its centre line."""
    lanes_m = city.streets_m + random.uniform(-1, 1, city.streets_m.shape) * (city.half_width_m - _WALL_CLEARANCE_M)
    last = lanes_m.shape[1] - 1
    axis, step = int(random.integers(2)), int(random.choice([-1, 1]))
    corner = random.integers(0, last + 1, 2)
    corner[axis] = random.integers(1, last) if shape == "turns" else (0 if step > 0 else last)
    start = lanes_m[[0, 1], corner]
    start[axis] += step * random.uniform(0, 0.5) * np.diff(city.streets_m).min()
    if shape != "turns":
        end = start.copy()
        room_m = abs(lanes_m[axis, last - corner[axis]] - start[axis])
        end[axis] += step * min(room_m, length_m / (2 if shape == "u-turn" else 1))
        return np.array([start, end, start] if shape == "u-turn" else [start, end])

    points, walked_m = [start], 0.0
    while walked_m <= length_m:
        corner[axis] += step
        points.append(lanes_m[[0, 1], corner])
        walked_m += np.abs(points[-1] - points[-2]).sum()
        sideways = (1 - _STRAIGHT_ON_SHARE - _U_TURN_SHARE) / 2
        ways = [(axis, step), (axis, -step), (1 - axis, 1), (1 - axis, -1)]
        shares = np.array([_STRAIGHT_ON_SHARE, _U_TURN_SHARE, sideways, sideways])
        shares *= [0 <= corner[way] + sign <= last for way, sign in ways]
        axis, step = ways[random.choice(4, p=shares / shares.sum())]
    return np.array(points)
