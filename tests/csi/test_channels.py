import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cellfix.csi.channels import Paths, heard, synthesise
from cellfix.csi.impairments import Impairments
from cellfix.site.stations import Site

NO_FAULTS = {
    "transmit_dbm": 300,
    "device_clock_s": 0,
    "station_clock_s": 0,
    "gain_error_db": 0,
    "random_phase": False,
    "missing_share": 0,
}


@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 3), st.integers(1, 300), st.integers(0, 999))
def test_equations_1_to_5_against_a_plain_sum(stations, rows, columns, subcarriers, seed):
    rng = np.random.default_rng(seed)
    azimuth_deg = rng.uniform(0, 360, stations)
    site = Site(
        carrier_hz=3.5e9,
        subcarrier_spacing_hz=60e3,
        subcarriers=subcarriers,
        array={"rows": rows, "columns": columns, "spacing_wavelengths": 0.6},
        stations=[{"name": str(number), "azimuth_deg": angle} for number, angle in enumerate(azimuth_deg)],
    )
    count = rng.integers(0, 4, (3, stations)).astype(np.uint32)
    total = count.sum()
    gain = (rng.normal(size=total) + 1j * rng.normal(size=total)).astype(np.complex64)
    delay_s = rng.uniform(0, 3e-6, total).astype(np.float32)
    bearing, elevation = rng.uniform(0, 2 * np.pi, total), rng.uniform(-1.5, 1.5, total)
    flat = np.cos(elevation)
    direction = np.column_stack([flat * np.sin(bearing), flat * np.cos(bearing), np.sin(elevation)])

    expected = np.zeros((3, stations, rows * columns, subcarriers), complex)
    for path, (sample, station) in enumerate(np.repeat(list(np.ndindex(count.shape)), count.ravel(), axis=0)):
        rightward = flat[path] * np.sin(bearing[path] - np.radians(azimuth_deg[station]))
        for column, row in np.ndindex(columns, rows):
            lead = ((columns - 1) / 2 - column) * rightward + ((rows - 1) / 2 - row) * np.sin(elevation[path])
            turns = 0.6 * lead - float(delay_s[path]) * (np.arange(subcarriers) - subcarriers // 2) * 60e3
            expected[sample, station, column * rows + row] += gain[path] * np.exp(2j * np.pi * turns)

    paths = Paths(count, gain, delay_s, direction.astype(np.float32))
    np.testing.assert_allclose(synthesise(site, paths, np.array([2, 0, 1])), expected[[2, 0, 1]], atol=3e-5)
    np.testing.assert_array_equal(heard(synthesise(site, paths)), count.any(axis=1))
    keep = np.array([True, False, True])
    rejoined = Paths.join([paths.select(~keep), paths.select(keep)])
    np.testing.assert_allclose(synthesise(site, rejoined), expected[[1, 0, 2]], atol=3e-5)


def impaired(site, **faults):
    csi = np.ones((4000, *site.csi_shape), np.complex64)
    Impairments(**NO_FAULTS | faults).apply(site, csi, np.random.default_rng(0))
    return csi


def test_noise_is_thermal_and_white(site):
    noise = impaired(site, transmit_dbm=-100) - 1  # against −174 + 70 + 7 dBm in 10 MHz
    covariance = np.cov(noise.reshape(4000, -1)[:, :30].T)
    np.testing.assert_allclose(covariance, 10**0.3 * np.eye(30), atol=0.15)


def test_clocks_tilt_the_phase_about_the_carrier(site):
    csi = impaired(site, device_clock_s=250e-9, station_clock_s=2e-9)
    np.testing.assert_allclose(csi[..., 6], 1, atol=1e-5)
    clock_s = -np.angle(csi[:, :, 0, 7]) / (2 * np.pi * site.spacing_hz)
    np.testing.assert_allclose(clock_s.std(), 250e-9 / np.sqrt(3), rtol=0.05)
    np.testing.assert_allclose((clock_s[:, 0] - clock_s[:, 1]).std(), 2e-9 * np.sqrt(2), rtol=0.05)


def test_gain_and_phase_are_per_link_and_a_missing_station_is_all_zeros(site):
    csi = impaired(site, gain_error_db=1, random_phase=True, missing_share=0.1)
    np.testing.assert_allclose(csi, np.broadcast_to(csi[:, :, :1, :1], csi.shape), atol=1e-6)
    links = csi[:, :, 0, 0]
    np.testing.assert_allclose((links == 0).mean(), 0.1, atol=0.01)
    np.testing.assert_allclose(np.std(20 * np.log10(np.abs(links[links != 0]))), 1, rtol=0.05)
    assert abs(links.mean()) < 0.03
