"""The particle filter against filters that are exact for the same model."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from cellfix import Beam, Position
from cellfix.maps.map import ANGLES_DEG
from cellfix.site.cells import Cells
from cellfix.site.frame import LocalFrame, wrap_deg
from cellfix.tracking import params
from cellfix.tracking.filter import Filter
from cellfix.tracking.methods import algorithm_1
from cellfix.tracking.motion.constant_velocity import ConstantVelocity
from cellfix.tracking.particles import MOVING, Particles
from cellfix.tracking.parts import NO_HINTS
from cellfix.tracking.sensors.beam_angle.sensor import BeamAngleSensor
from cellfix.tracking.sensors.position.error_model import ErrorModel
from cellfix.tracking.sensors.position.receiver import Receiver
from cellfix.tracking.world import World

FRAME = LocalFrame(42.35, -71.08)


@pytest.mark.parametrize(("tempered", "waits"), [(False, False), (True, False), (True, True)])
def test_both_beam_sensors_agree_with_a_grid_filter(town, tempered, waits, monkeypatch):
    """The grid takes each report's exponents from the default sensor, and works out the likelihood itself."""
    monkeypatch.setattr(params, "WRONG_START_SHARE", 0)
    monkeypatch.setattr(params, "WEIGHED_AT_ONCE", params.WEIGHED_AT_ONCE * waits)
    monkeypatch.setattr(params, "STRIDE_M", (0.7, 0.7))  # a step at each time, as the grid takes
    random = np.random.default_rng(1)
    places_m, azimuths_deg = np.array([[-30.0, 5], [10, -40]]), np.array([80.0, 350])
    lat, lon = FRAME.to_geodetic(*places_m.T)
    cells = Cells(np.array([1, 2], np.int32), lat, lon, azimuths_deg, np.full(2, -1, np.int32), ("", ""), ("", ""))
    # With no velocity the state is the position alone, which a fine grid holds exactly.
    world = World.of(
        cells, replace(town.map, angle_error_deg=0, panels=np.stack([cells.pci, lat, lon, azimuths_deg], 1))
    )
    model = replace(algorithm_1(world, "walk"), motion=ConstantVelocity(params.Dynamics(1e-6, 0, 1e-6, 0, 0, 1.0)))
    sensors = (BeamAngleSensor(world), model.sensors[1]) if tempered else model.sensors
    particles = Filter(replace(model, sensors=sensors, scales=replace(model.scales, particles=40_000)), 0, record=True)
    particles.absorb(Position(0, FRAME.lat, FRAME.lon, covariance_m2=25 * np.eye(2)))

    east_m, north_m = np.meshgrid(*[np.arange(-28, 28, 0.125)] * 2)
    grid, table = np.exp(-(east_m**2 + north_m**2) / 50), town.map.probability[0]
    table = (1 - params.BEAM_OUTLIER_SHARE) * table + params.BEAM_OUTLIER_SHARE * (1 / 64 + table.mean(0)) / 2
    time_s = 0.0
    for step_s in random.uniform(0.4, 0.9, 25):
        time_s += step_s
        grid = gaussian_filter(grid, step_s**0.5 / 0.125)
        for pci, (x, y), azimuth_deg in zip((1, 2), places_m, azimuths_deg, strict=True):
            heard = table[np.searchsorted(ANGLES_DEG, wrap_deg(np.degrees(np.arctan2(3 - x, 4 - y)) - azimuth_deg))]
            ssb = int(random.choice(np.flatnonzero(heard > 0.05)))
            angle_deg = wrap_deg(np.degrees(np.arctan2(east_m - x, north_m - y)) - azimuth_deg)
            likelihood = np.interp(angle_deg, ANGLES_DEG, table[:, ssb])
            particles.absorb(Beam(time_s, pci, ssb))
            if tempered:
                fresh, exponent, _, stray, confirmed = particles.replays[-1].tempering
                likelihood = (1 - fresh + fresh * likelihood) ** exponent / (1 + stray / likelihood) ** confirmed
            grid *= likelihood
        grid /= grid.sum()
        mean, summary = [(grid * east_m).sum(), (grid * north_m).sum()], particles.estimate(time_s).summary
        # Reports that wait would move the mean by at most their log likelihood's spread times the cloud's.
        late = params.WEIGHED_AT_ONCE
        assert summary[:2] == pytest.approx(mean, abs=0.12 + late * (summary.east_m2 + summary.north_m2) ** 0.5)
        assert summary.east_m2 == pytest.approx((grid * (east_m - mean[0]) ** 2).sum(), rel=0.12 + late)


@pytest.mark.parametrize("white", [0.97, 0.3])
def test_motion_and_fixes_agree_with_a_kalman_filter(white):
    """The Kalman filter's state is position, velocity and the receiver's drift."""
    random, source = np.random.default_rng(2), Receiver()
    cloud, motion = Particles(60_000, FRAME, 0.0, random, 0), ConstantVelocity(params.Dynamics(1, 0, 1, 0.5, 0.5))
    motion.attach(cloud)
    cloud.state[:4] = random.normal(0, [[3], [3], [1], [1]], (4, cloud.count))
    cloud.state[MOVING] = 1
    stated = np.array([[9.0, 3], [3, 4]])
    mean, covariance = np.zeros(6), np.diag([9.0, 9, 1, 1, 0, 0])
    covariance[4:, 4:] = (1 - white) * stated
    sees, time_s = np.kron([[1, 0, 1]], np.eye(2)), 0.0
    for step_s in random.uniform(0.5, 2, 15):
        time_s += step_s
        kept = np.exp(-step_s / 40)
        moves = np.kron([[1, step_s, 0], [0, 1, 0], [0, 0, kept]], np.eye(2))
        noise = 0.5**2 * step_s * np.kron(np.outer(*[[step_s / 2, 1, 0]] * 2), np.eye(2))
        noise[4:, 4:] = (1 - kept**2) * (1 - white) * stated
        mean, covariance = moves @ mean, moves @ covariance @ moves.T + noise
        fix_m = sees @ mean + random.normal(0, 1.2, 2)
        gain = covariance @ sees.T @ np.linalg.inv(sees @ covariance @ sees.T + white * stated)
        mean, covariance = mean + gain @ (fix_m - sees @ mean), covariance - gain @ sees @ covariance

        motion.predict(cloud, step_s, NO_HINTS)
        cloud.predicted = cloud.summarise(cloud.log_weight, np.inf)
        source.weigh(cloud, time_s, fix_m, stated, ErrorModel(white, 40))
        cloud.normalise()
        cloud.resample()
        summary = cloud.summarise(cloud.log_weight, np.inf)
        assert summary[:4] == pytest.approx(mean[:4], abs=0.2)
        assert summary[4:7] == pytest.approx(covariance[[0, 0, 1], [0, 1, 1]], rel=0.2)


def test_a_moved_frame_keeps_each_particle_in_its_place_and_direction():
    polar = Filter(algorithm_1(World(None, {}), "walk"), seed=0)
    polar.absorb(Position(0, 89.99, 10))
    cloud = polar.particles

    def after_a_minute():
        state = cloud.state.astype(float)
        return np.array(FRAME.to_local(*cloud.frame.to_geodetic(*(state[:2] + 60 * state[2:4]))))

    before = after_a_minute()
    polar.move_frame(cloud, LocalFrame(*cloud.frame.place(300, 0)))
    assert after_a_minute() == pytest.approx(before, abs=0.01)
