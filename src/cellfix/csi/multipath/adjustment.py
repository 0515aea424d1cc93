"""One Gauss-Newton step in everything at once: the samples' states, the radios, and the walls that make the echoes."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from cellfix.csi.multipath.arrivals import tap_m
from cellfix.csi.multipath.atlas import LENGTH, Atlas, image_keys
from cellfix.csi.multipath.matches import ECHO
from cellfix.csi.multipath.solver import Round, Solver
from cellfix.site.frame import Floats

_IMAGES = 40  # those that are matched most may move
_IMAGE_SIGMA_M = 0.1  # in one step
_RADIO_PRECISION = 10.0


def adjusted(solver: Solver, seen: Round, prior: Floats, move_images: bool) -> Solver:
    """The shared unknowns are each station's delay and two phase steps, then each image's x and y."""
    fit, matches, sample = seen.fit, seen.matches, seen.sample_of
    (count, width), stations, timed = fit.state.shape, len(solver.site.stations), matches.kind <= ECHO
    keys, key_of = np.unique(image_keys(matches.station, matches.source), return_inverse=True)
    support = np.bincount(key_of, fit.weight * (matches.kind == ECHO))
    support[key_of[matches.kind != ECHO]] = 0  # an image straight above or below its station is where the station is
    chosen = np.argsort(-support)[: min(_IMAGES * move_images, np.count_nonzero(support))]
    slot = np.full(len(keys), len(chosen))  # the last slot takes the rest, and is never used
    slot[chosen] = np.arange(len(chosen))
    own, radios, moves = count * width, 3 * stations, (slot[key_of] < len(chosen))[:, None]
    columns = [
        sample[:, None] * width + np.arange(4),
        sample * width + 4 + matches.station,
        own + 3 * matches.station + (matches.kind - ECHO).clip(0),
        own + radios + 2 * slot[key_of, None] + np.arange(2),
    ]
    slopes = np.column_stack([fit.slope, timed, np.ones(len(timed)), -fit.slope[:, :2] * moves])
    held = np.repeat([_RADIO_PRECISION, (tap_m(solver.site) / _IMAGE_SIGMA_M) ** 2], [radios, 2 * len(chosen) + 2])
    starts = slopes.shape[1] * np.arange(len(slopes) + 1)
    design = sparse.csr_array(
        (slopes.ravel(), np.column_stack(columns).ravel(), starts), (len(slopes), own + len(held))
    )
    precision = np.column_stack([prior[:, 1], np.full(count, 1e-3), fit.link_weight])
    gap = np.column_stack([prior[:, 0] - fit.state[:, :3], np.zeros(count), -fit.state[:, 4:]])
    weighted = design.T * fit.weight
    system = (weighted @ design + sparse.diags_array(np.append(precision, held))).tocsr()
    change = _shared_step(system, weighted @ fit.residual + np.append(precision * gap, 0 * held), own, width)

    gain, by_station = solver.radios.gain.copy(), change[:radios].reshape(stations, 3)
    for ports, array, steps in zip(gain, solver.site.arrays, by_station[:, 1:], strict=True):
        ports[: array.ports] *= np.exp(1j * np.pi * array.places[:, 1:] @ steps)
    atlas = _moved(solver.atlas, keys[chosen], change[radios:-2].reshape(-1, 2)) if len(chosen) else solver.atlas
    return replace(
        solver, atlas=atlas, radios=solver.radios._replace(delay=solver.radios.delay + by_station[:, 0], gain=gain)
    )


def _shared_step(system: sparse.csr_array, pull: Floats, own: int, width: int) -> Floats:
    """The samples' own unknowns are eliminated block by block, which leaves the shared ones (a Schur complement)."""
    blocks, border = system[:own, :own].tobsr((width, width)), system[:own, own:]
    through = border.T @ sparse.bsr_array((np.linalg.inv(blocks.data), blocks.indices, blocks.indptr)).tocsr()
    return np.linalg.solve((system[own:, own:] - through @ border).toarray(), pull[own:] - through @ pull[:own])


def _moved(atlas: Atlas, keys: np.ndarray, shifts: Floats) -> Atlas:
    echoes, order = atlas.echoes.copy(), np.argsort(keys)
    own_keys = image_keys(np.arange(len(echoes))[:, None, None], echoes)
    slot = order[np.searchsorted(keys[order], own_keys).clip(max=len(keys) - 1)]
    station, cell, echo = where = np.nonzero(keys[slot] == own_keys)
    echoes[station, cell, echo, :2] += shifts[slot[where]]
    echoes[station, cell, echo, LENGTH] = np.linalg.norm(echoes[where][:, :3] - atlas.centres[cell], axis=1)
    return atlas._replace(echoes=echoes)
