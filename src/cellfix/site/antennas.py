"""What one antenna element picks up from a direction, with Sionna's patterns and its `tr38901_2` polarisation."""

import numpy as np

from cellfix.site.frame import Floats

SLANTS_DEG = {"V": (0,), "H": (90,), "VH": (0, 90), "cross": (-45, 45)}


def rotation(azimuth_deg: float, tilt_deg: float, roll_deg: float) -> Floats:
    """[3, 3]: its columns are a unit's forward, left and up, in scene axes."""
    azimuth, tilt, roll = np.radians([azimuth_deg, tilt_deg, roll_deg])
    level, left = np.array([np.sin(azimuth), np.cos(azimuth), 0]), np.array([-np.cos(azimuth), np.sin(azimuth), 0])
    zenith = np.array([0.0, 0, 1])
    forward, up = np.cos(tilt) * level - np.sin(tilt) * zenith, np.sin(tilt) * level + np.cos(tilt) * zenith
    return np.column_stack([forward, np.cos(roll) * left + np.sin(roll) * up, np.cos(roll) * up - np.sin(roll) * left])


def element_fields(pattern: str, polarization: str, axes: Floats, direction: Floats) -> Floats:
    """[direction, polarisation, 2]: the amplitude gain for a wave polarised along the scene's θ̂, and along its φ̂."""
    local = direction @ axes
    zenith, bearing = np.arccos(local[:, 2].clip(-1, 1)), np.arctan2(local[:, 1], local[:, 0])
    own = _spherical_basis(local) @ axes.T
    slant = np.radians(SLANTS_DEG[polarization])
    polarised = np.column_stack([np.cos(slant), np.sin(slant)]) @ own
    return _amplitude(pattern, zenith, bearing)[:, None, None] * polarised @ _spherical_basis(direction).swapaxes(1, 2)


def _spherical_basis(direction: Floats) -> Floats:
    """[direction, (θ̂, φ̂), 3]."""
    flat, bearing = np.hypot(direction[:, 0], direction[:, 1]), np.arctan2(direction[:, 1], direction[:, 0])
    cosine, sine, up = np.cos(bearing), np.sin(bearing), direction[:, 2]
    return np.stack([up * cosine, up * sine, -flat, -sine, cosine, 0 * flat], axis=1).reshape(-1, 2, 3)


def _amplitude(pattern: str, zenith: Floats, bearing: Floats) -> Floats:
    if pattern == "dipole":
        return np.sqrt(1.5) * np.sin(zenith)
    if pattern == "hw_dipole":
        return np.sqrt(1.643) * np.cos(np.pi / 2 * np.cos(zenith)) / np.sin(zenith).clip(1e-5)
    if pattern == "tr38901":  # 3GPP TR 38.901, table 7.3-1
        loss_db = 12 * ((zenith - np.pi / 2) ** 2 + bearing**2) / np.radians(65) ** 2
        return 10 ** ((8 - loss_db.clip(max=30)) / 20)
    return np.ones_like(zenith)
