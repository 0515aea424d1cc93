import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cellfix.compiled import inlined
from cellfix.site.buildings import Buildings
from cellfix.site.frame import LocalFrame
from cellfix.tracking.ground import OPEN_SKY_M, SIDE, SIGHT_ANGLES, sight_lines, squares
from cellfix.tracking.motion.kernels import align
from cellfix.tracking.particles import EAST_MPS, MOVING, NORTH_MPS, Particles, draw
from cellfix.tracking.vector_math import bearing_turns, exp, log, normal_pair, unit_vector
from cellfix.tracking.world import World, ground_around

f32 = np.float32


def callable_from_python(function):
    return inlined(function.py_func)


exp, log, bearing_turns, normal_pair, unit_vector = map(
    callable_from_python, (exp, log, bearing_turns, normal_pair, unit_vector)
)


def blank_cloud(count):
    return Particles(count, LocalFrame(0, 0), 0.0, np.random.default_rng(0), 0)


def test_fast_functions_agree_with_numpy():
    random = np.random.default_rng(0)
    for power, east, north in random.uniform(-40, 40, (2000, 3)).astype(f32):
        assert exp(power) == pytest.approx(np.exp(float(power)), rel=2e-5)
        assert log(np.exp(power)) == pytest.approx(power, abs=2e-5)
        assert 360 * bearing_turns(east, north) == pytest.approx(np.degrees(np.arctan2(east, north)), abs=0.01)


def test_normal_draws_are_normal_and_independent():
    pairs = np.array([normal_pair(12345, 2 * i) for i in range(40_000)])
    assert stats.kstest(pairs.ravel(), "norm").pvalue > 0.01
    for values in (pairs, pairs**2):
        assert np.abs(np.corrcoef([*values[1:].T, *values[:-1].T]) - np.eye(4)).max() < 0.02


@given(st.integers(0, 999), st.floats(0, 0.999), st.integers(1, 300))
def test_systematic_resampling_gives_each_particle_its_share(seed, offset, count):
    random = np.random.default_rng(seed)
    weight = random.dirichlet(np.full(200, 0.2)).astype(f32)
    drawn = np.empty((5, count), f32)
    draw(np.tile(np.arange(200, dtype=f32), (5, 1)), weight, offset, np.empty(301, np.uint32), drawn, 4)
    assert (drawn == drawn[0]).all()
    assert np.abs(np.bincount(drawn[0].astype(int), minlength=200) - count * weight).max() < 1.001


def test_the_summary_of_a_gaussian_cloud_has_the_closed_form():
    cloud = blank_cloud(50_000)
    cloud.state[:2] = np.random.default_rng(0).normal(0, 4, (2, cloud.count))
    cloud.log_weight[:] = -1e4 - ((cloud.state[0] - 4) ** 2 + cloud.state[1] ** 2) / 32  # halves the variance
    summary = cloud.summarise(cloud.log_weight, 2.0)
    assert (summary.east_m, summary.north_m) == pytest.approx((2, 0), abs=0.06)
    assert (summary.east_m2, summary.north_m2, summary.radius95_m) == pytest.approx((8, 8, 2.448 * 8**0.5), rel=0.03)


def test_the_mode_of_a_cloud_is_not_pulled_by_its_tail():
    cloud, random = blank_cloud(10_000), np.random.default_rng(0)
    cloud.state[0] = np.concatenate([random.normal(0, 10, 6000), random.uniform(50, 1000, 4000)])
    median, mode = (cloud.summarise(cloud.log_weight, 10.0, seeks_mode) for seeks_mode in (False, True))
    assert abs(mode.east_m) < 2 and median.east_m > 9
    assert mode.radius95_m == pytest.approx(np.quantile(cloud.state[0], 0.95), rel=0.03)


def test_rasters_agree_with_shapely():
    frame = LocalFrame(-33.9, 151.2)
    courtyard = shapely.Polygon([(20, -40), (90, -10), (60, 70), (5, 30)], [[(35, 0), (60, 5), (50, 30)]])
    shapes = [courtyard, shapely.box(-400, -60, -30, -20).reverse(), shapely.box(-50, -80, -10, -40)]
    in_degrees = shapely.transform(shapes, lambda points: np.stack(frame.to_geodetic(*points.T)[::-1], axis=-1))
    ground = ground_around(World(None, {}, Buildings(in_degrees)), frame)
    east_m, north_m = np.random.default_rng(0).integers(-150, 150, (2, 5000)) + 0.5
    built = shapely.union_all(shapes)
    assert (
        (ground.depth_m[squares(east_m, north_m)] > 0) == shapely.contains_xy(built, east_m, north_m)
    ).mean() > 0.999

    reach_m = np.full(SIGHT_ANGLES, OPEN_SKY_M)
    sight_lines(ground.depth_m, 0.0, 0.0, reach_m)
    bearing = np.linspace(-np.pi, np.pi, SIGHT_ANGLES, endpoint=False)
    rays = shapely.linestrings(np.stack([np.sin(bearing), np.cos(bearing)], axis=-1)[:, None] * [[0], [200]])
    assert (reach_m[~shapely.intersects(rays, built)] > 200).all()
    assert (reach_m[shapely.intersects(rays, built.buffer(-2.5))] < 200).all()


@given(st.floats(-3, 3, width=32))
def test_a_unit_vector_points_along_its_bearing(turns):
    expected = np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)
    assert unit_vector(f32(turns)) == pytest.approx(expected, abs=4e-5)


def test_aligning_turns_a_share_of_the_moving_particles_that_nearly_follow_the_street():
    cloud, street = blank_cloud(30_000), np.full(SIDE * SIDE, np.radians(30), f32)
    heading_deg = np.tile([200.0, 120, 20], 10_000)
    cloud.state[[EAST_MPS, NORTH_MPS]] = 2 * np.sin(np.radians(heading_deg)), 2 * np.cos(np.radians(heading_deg))
    cloud.state[MOVING] = heading_deg != 20
    align(cloud.state, 0.25, street, cloud.index, cloud.scratch, 7)
    velocity = cloud.state[NORTH_MPS] + 1j * cloud.state[EAST_MPS]
    turned = np.abs(np.angle(velocity, deg=True) % 360 - heading_deg) > 2
    assert np.abs(velocity) == pytest.approx(2, abs=1e-3)
    assert np.angle(velocity[turned], deg=True) == pytest.approx(-150, abs=2)
    assert turned.reshape(-1, 3).mean(0) == pytest.approx([0.25, 0, 0], abs=0.02)
