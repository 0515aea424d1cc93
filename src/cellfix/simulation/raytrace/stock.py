"""Sionna's own path solver. It is slow, and it alone does diffraction, scattering and refraction."""

import numpy as np
from numpy.typing import NDArray

from cellfix.csi.channels import Paths
from cellfix.simulation.raytrace.backend import load_sionna
from cellfix.simulation.raytrace.scene import MITSUBA_LOCK, Geometry
from cellfix.site.frame import Floats
from cellfix.site.stations import Site

_RECEIVERS_PER_CALL = 50  # with many more, the solver's fixed buffers lose paths
_SAME_DELAY_S = 1e-11
_SAME_DIRECTION = 2e-4


class StockTracer:
    """A `scattering` above 0 turns diffuse paths on, and is the coefficient of the materials that have none."""

    def __init__(
        self, site: Site, rays: int, diffraction: bool = False, refraction: bool = False, scattering: float = 0.0
    ) -> None:
        self.site, self.geometry, rt = site, Geometry(site), load_sionna()
        scene = self.geometry.scene
        # One antenna a side: the array is applied when CSI is synthesised, as Sionna's synthetic array would do.
        scene.tx_array, scene.rx_array = (
            rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization=polarization)
            for polarization in ("V" if site.is_vertical else "VH", "V")
        )
        for number, position_m in enumerate(site.station_positions_m):
            scene.add(rt.Transmitter(f"cellfix-station-{number}", position_m.tolist()))
        for material in scene.radio_materials.values():
            if scattering and hasattr(material, "scattering_coefficient") and not material.scattering_coefficient[0]:
                material.scattering_coefficient = scattering
        self._solver = rt.PathSolver()
        self._options = {
            "max_depth": site.max_depth,
            "samples_per_src": rays,
            "diffraction": diffraction,
            "refraction": refraction,
            "diffuse_reflection": scattering > 0,
        }

    def trace(self, positions_m: Floats) -> Paths:
        starts = range(0, len(positions_m), _RECEIVERS_PER_CALL)
        with MITSUBA_LOCK:
            return Paths.join([self._solve(positions_m[start : start + _RECEIVERS_PER_CALL]) for start in starts])

    def _solve(self, positions_m: Floats) -> Paths:
        scene, rt = self.geometry.scene, load_sionna()
        for name in list(scene.receivers):
            scene.remove(name)
        for number, position_m in enumerate(positions_m):
            scene.add(rt.Receiver(f"cellfix-device-{number}", position_m.tolist()))
        solved = self._solver(scene, **self._options)
        shape = (len(positions_m), len(self.site.stations), solved.tau.shape[-1])
        delay_s, zenith, azimuth, valid = (
            np.reshape(part.numpy(), shape) for part in (solved.tau, solved.theta_t, solved.phi_t, solved.valid)
        )
        by_field = (*shape[:2], 1 if self.site.is_vertical else 2, shape[2])
        real, imaginary = (np.reshape(part.numpy(), by_field).swapaxes(2, 3) for part in solved.a)
        direction = np.stack([np.sin(zenith) * np.cos(azimuth), np.sin(zenith) * np.sin(azimuth), np.cos(zenith)], -1)
        order = np.argsort(np.where(valid, delay_s, np.inf), axis=2, kind="stable")
        ordered = (*np.indices(shape, sparse=True)[:2], order)
        gain, delay_s, direction = (real + 1j * imaginary)[ordered], delay_s[ordered], direction[ordered]
        keep = valid[ordered] & ~repeated(delay_s, direction)
        gain = gain[keep] * np.exp(-2j * np.pi * self.site.carrier_hz * delay_s[keep, None].astype(float))
        vertical, *horizontal = gain.T.astype(np.complex64, order="C")
        return Paths(keep.sum(axis=2, dtype=np.uint32), vertical, delay_s[keep], direction[keep], *horizontal)


def repeated(delay_s: np.ndarray, direction: np.ndarray) -> NDArray[np.bool_]:
    """Which paths [..., path], sorted by delay, copy an earlier one. Sionna returns some reflections twice."""
    copy = np.zeros(delay_s.shape, bool)
    for gap in range(1, min(delay_s.shape[-1], 5)):  # another path of the same delay may lie between two copies
        same_delay = np.abs(delay_s[..., gap:] - delay_s[..., :-gap]) < _SAME_DELAY_S
        turn = np.linalg.norm(direction[..., gap:, :] - direction[..., :-gap, :], axis=-1)
        copy[..., gap:] |= same_delay & (turn < _SAME_DIRECTION)
    return copy
