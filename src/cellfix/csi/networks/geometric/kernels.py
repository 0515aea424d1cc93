"""The fixed linear maps that take CSI to delay taps and to the moments of a peak."""

import numpy as np

from cellfix.site.stations import PlanarArray, Site


def real_matrix(matrix: np.ndarray) -> np.ndarray:
    """A complex [in, out] as a real [2 × in, 2 × out]. Its input alternates real and imaginary parts; its output has
    all the real parts first."""
    rows = np.stack([matrix, 1j * matrix], axis=1).reshape(-1, matrix.shape[1])
    return np.hstack([rows.real, rows.imag])


def largest_divisor(number: int, limit: float) -> int:
    return max(divisor for divisor in range(1, max(1, int(limit)) + 1) if number % divisor == 0)


def moment_weights(stencil: tuple[int, ...], orders: int, bins: int) -> np.ndarray:
    """[order, tap −2 to 2]: weights that turn taps into Σ amplitude · t^order over the paths near them.

    Across unwindowed taps, a path is exactly a simple pole at t = tan(π · delay / bins) · bins / π, so divided
    differences give the powers of t. A longer stencil lets in less of the distant paths, and more noise.
    """
    taps = np.array(stencil)
    angle = np.pi * taps / bins
    node = np.tan(angle) * bins / np.pi
    weight = (-1.0) ** taps * np.cos(angle) / (node[:, None] - node + np.eye(len(node))).prod(axis=1)
    weights = np.zeros((orders, 5))
    weights[:, taps + 2] = weight / weight[taps == 0] * node ** np.arange(orders)[:, None]
    return weights


def common_panel(site: Site) -> tuple[PlanarArray, np.ndarray]:
    """The smallest panel that holds every station's, and [station, its antenna]: that station's port there, or −1."""
    slants, columns, rows = np.max([array.shape for array in site.arrays], axis=0).tolist()
    panel = PlanarArray(rows=rows, columns=columns, polarization="V" if slants == 1 else "VH")
    ports = np.full((len(site.stations), *panel.shape), -1)
    for own, array in zip(ports, site.arrays, strict=True):
        own[tuple(array.places.T)] = np.arange(array.ports)
    return panel, ports.reshape(len(ports), -1)


def antenna_places(array: PlanarArray) -> np.ndarray:
    """[antenna, 2]: its column and row."""
    return array.places[:, 1:]


def neighbour_pairs(array: PlanarArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The antennas one column apart, one row apart and not apart: both members, and [3, pair] to average each kind."""
    place = array.places
    kind, later, earlier = np.nonzero([(place[:, None] - place == step).all(axis=2) for step in np.eye(3, k=1)])
    return later, earlier, (np.arange(3)[:, None] == kind) / np.bincount(kind).clip(1)[:, None]


def array_modes(array: PlanarArray) -> np.ndarray:
    """[mode, antenna]: the mean, slope and curve across the columns, each by the mean and slope down the rows."""

    def polynomials(count: int, orders: int) -> np.ndarray:
        modes, triangle = np.linalg.qr(np.vander(np.linspace(-1, 1, count), min(count, orders), increasing=True))
        return (modes * np.sign(np.diag(triangle))).T / np.sqrt(count)

    return np.kron(polynomials(array.shape[0], 2), np.kron(polynomials(array.columns, 3), polynomials(array.rows, 2)))
