"""Smoothed rows lose their sampling noise, and keep their turns, stops and jumps."""

import numpy as np
import pytest

from cellfix.site.frame import LocalFrame
from cellfix.tracking.measurements import Fix
from cellfix.tracking.rows import AZIMUTH, LAT, LON, MAJOR, MINOR, TIME
from cellfix.tracking.steadying import steadied

TIME_S = np.arange(200.0)
PATHS_M = {
    "straight": 1.3 * TIME_S + 0j,
    "corner": 1.3 * (np.minimum(TIME_S, 100) + 1j * np.maximum(TIME_S - 100, 0)),
    "stop": 1.3 * (TIME_S - np.clip(TIME_S - 80, 0, 30)) + 0j,
    "jump": 1.3 * TIME_S + 80j * (TIME_S > 100),
    "bend": 60 * np.exp(1.3j * TIME_S / 60),
}


def steadied_m(place_m, time_s=TIME_S, frame=None, ellipse=(2, 2, 0)):
    rows, frame = np.zeros((len(time_s), len(Fix._fields))), frame or LocalFrame(48.85, 2.35)
    rows[:, TIME], rows[:, [MAJOR, MINOR, AZIMUTH]] = time_s, ellipse
    rows[:, LAT], rows[:, LON] = frame.to_geodetic(place_m.real, place_m.imag)
    east_m, north_m = frame.to_local(*steadied(rows)[:, [LAT, LON]].T)
    return east_m + 1j * north_m


@pytest.mark.parametrize("path", PATHS_M)
@pytest.mark.parametrize("frame", [LocalFrame(48.85, 2.35), LocalFrame(-70, 179.999)])
def test_noise_is_more_than_halved(path, frame):
    noise_m = np.random.default_rng(0).normal(0, 0.3, (len(TIME_S), 2)) @ [1, 1j]
    error_m = np.abs(steadied_m(PATHS_M[path] + noise_m, frame=frame) - PATHS_M[path])
    assert error_m.mean() < 0.5 * np.abs(noise_m).mean()
    assert error_m.max() < 1


def test_rows_move_along_their_ellipses_and_not_across():
    wobble_m = (1 + 1j) * np.sin(TIME_S / 3)
    left_m = (steadied_m(PATHS_M["straight"] + wobble_m, ellipse=(20, 0.3, 90)) - PATHS_M["straight"])[20:-20]
    assert left_m.real.std() < 0.3 * wobble_m.real.std()
    assert left_m.imag.std() > 0.9 * wobble_m.imag.std()


@pytest.mark.parametrize("seed", range(8))
def test_a_steady_path_stays_however_its_rows_are_spaced(seed):
    random = np.random.default_rng(seed)
    time_s = np.cumsum(random.choice([1e-3, 0.1, 0.8, 30], 1 + seed * 40))
    place_m = time_s * (random.normal(size=2) @ [1, 1j])
    assert steadied_m(place_m, time_s, ellipse=(500, 0, 30)) == pytest.approx(place_m, abs=0.5)
