"""Finding the radios' fixed errors and the judge's weights from a recording, with or without its positions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cellfix.csi.channels import direct_response
from cellfix.csi.multipath.adjustment import adjusted
from cellfix.csi.multipath.arrivals import Arrivals, tap_m
from cellfix.csi.multipath.atlas import Atlas, echo_shift
from cellfix.csi.multipath.fit import background
from cellfix.csi.multipath.judge import Judge, Lessons
from cellfix.csi.multipath.links import Radios
from cellfix.csi.multipath.matches import ECHO, STRAIGHT
from cellfix.csi.multipath.motion import Motion
from cellfix.csi.multipath.search import search
from cellfix.csi.multipath.solver import Round, Solver
from cellfix.csi.offsets import delay_offsets, lateness
from cellfix.site.frame import Floats
from cellfix.site.stations import Site

_BOOTSTRAP_SAMPLES = 120
_SLACKS_TAPS = np.geomspace(4, 0.3, 16)
ROUNDS = (False, False, True, False, True, False)  # whether the judge is taught in each
_TRIAL_STEPS, _CLEARLY_OFF_M = 5, 0.6
_LABEL_SIGMA_M = 0.03
_JITTER_TAPS = 0.15


def calibrate(
    site: Site,
    atlas: Atlas,
    arrivals: Arrivals,
    label_m: Floats,
    motion: Motion,
    judge: Judge,
    rng: np.random.Generator,
) -> Iterator[Solver]:
    """A better solver after each of ROUNDS. `label_m` [sample, 3] is NaN where unknown."""
    ports = (site.antenna_polarisations >= 0).astype(complex)
    solver = Solver(site, atlas, Radios(np.zeros(len(ports)), ports, np.array(_JITTER_TAPS)), judge)
    tap, labelled = tap_m(site), np.isfinite(label_m[:, 0])
    if surveyed := bool(labelled.sum() >= min(_BOOTSTRAP_SAMPLES, len(labelled) / 2)):
        position_m = np.where(np.isnan(label_m), solver.anywhere[0] * tap, label_m)[labelled]
        known = arrivals.take(labelled)
        delay = delay_offsets(known.first - _ranges(site, position_m), 0.3)
    else:
        delay = _blind_delays(solver, arrivals.take(slice(None, None, max(1, len(labelled) // _BOOTSTRAP_SAMPLES))))
        solver, known = _with(solver, delay=delay), arrivals
        position_m = search(solver.links(known), solver.grid, 0.3, 0.0, 1000, 1)[:, 0, :3] * tap
    solver = _with(
        solver, delay=delay, gain=_port_gains(site, known, position_m, _straightness(site, known, position_m, delay))
    )
    for done, teach in enumerate(ROUNDS):
        links, samples = solver.links(arrivals), np.arange(len(labelled))
        guesses, prior = _beliefs(solver, arrivals, label_m, motion)
        guesses = solver.refine(links, samples, guesses, prior, rough=True).fit.state
        seen = solver.refine(links, samples, guesses, prior, rough=False)
        if teach:
            solver = replace(solver, judge=solver.judge.taught(_lessons(seen), rng))
            seen = solver.refine(links, samples, seen.fit.state, prior, rough=False)
        gain = _port_gains(site, arrivals, seen.fit.state[:, :3] * tap, _straight_weights(seen))
        solver = _with(solver, gain=gain, jitter=_jitter(seen))
        # Neighbours share the calibration's error, so they must not hold a sample where that error put it.
        prior[~labelled, :, :2] = solver.anywhere[:, :2]
        if done == 1:
            # With no labels the walls are the anchor, so they are moved only if the drawing is clearly off.
            freed = _settled(solver, arrivals, seen, prior, _TRIAL_STEPS, move_images=True)
            if surveyed or echo_shift(atlas, freed.atlas) * tap > _CLEARLY_OFF_M:
                solver = freed
        solver = _settled(solver, arrivals, seen, prior, 2, move_images=solver.atlas is not atlas)
        yield solver


def _settled(solver: Solver, arrivals: Arrivals, seen: Round, prior: Floats, steps: int, move_images: bool) -> Solver:
    for _ in range(steps):
        seen = solver.refine(solver.links(arrivals), np.arange(len(prior)), seen.fit.state, prior, rough=False)
        solver = adjusted(solver, seen, prior, move_images)
    return solver


def _with(solver: Solver, **errors: np.ndarray) -> Solver:
    return replace(solver, radios=solver.radios._replace(**errors))


def _ranges(site: Site, position_m: Floats) -> Floats:
    return np.linalg.norm(position_m[:, None] - site.station_positions_m, axis=2) / tap_m(site)


def _straightness(site: Site, arrivals: Arrivals, position_m: Floats, delay: Floats) -> Floats:
    return np.nan_to_num(np.exp(-((lateness(arrivals.first - delay - _ranges(site, position_m), 0.3) / 0.4) ** 2)))


def _blind_delays(solver: Solver, arrivals: Arrivals) -> Floats:
    """Alternate between places and delays, first with much slack. The echoes need no delays, and lead the way."""
    site, tap, first = solver.site, tap_m(solver.site), arrivals.first
    typical = _ranges(site, solver.grid.centres[:: max(1, len(solver.grid.centres) // 500)] * tap)
    delay = _medians(first - np.median(typical, axis=0))
    for slack in _SLACKS_TAPS:
        links = _with(solver, delay=delay).links(arrivals)
        found = search(links, solver.grid, slack, 0.0, max(300, int(len(solver.grid.centres) * slack / 4)), 1)[:, 0]
        excess = first - _ranges(site, found[:, :3] * tap)
        delay = delay_offsets(excess, max(2 * slack, 0.6))
    return delay


def _medians(excess: Floats) -> Floats:
    known = np.ma.masked_invalid(excess)
    return np.ma.median(known - known.mean(axis=1, keepdims=True), axis=0).filled(0)


def _port_gains(site: Site, arrivals: Arrivals, position_m: Floats, weight: Floats) -> np.ndarray:
    """[station, antenna], from first paths, each with a weight [sample, station] and a phase and size of its own."""
    ports = site.antenna_polarisations >= 0
    due, values = np.nan_to_num(direct_response(site, position_m)), arrivals.values[:, :, 0].astype(complex)
    due_size, size = (np.linalg.norm(each, axis=2) + 1e-300 for each in (due, values))
    due, values = due / due_size[..., None], values / size[..., None]
    unsteered, trust = values * due.conj(), weight
    for sharpness in (4, 12, 24):
        phases = np.linalg.eigh(np.einsum("ns,nsa,nsb->sab", trust, unsteered, unsteered.conj()))[1][..., -1]
        phases = np.exp(1j * np.angle(phases * phases[:, :1].conj()))
        trust = weight * np.abs(np.einsum("nsa,sa->ns", unsteered, phases.conj())) ** sharpness
    heard, expected = (np.einsum("ns,nsa->sa", trust, np.abs(each) ** 2) + 0.1 for each in (values, due))
    ratio = np.ma.masked_where(weight < 0.5 * weight.max(axis=0).clip(1e-9), np.log(size) - np.log(due_size))
    scale = np.ma.median(ratio, axis=0)
    return (
        np.exp(scale.filled(scale.mean() if scale.count() else 0))[:, None] * np.sqrt(heard / expected) * phases * ports
    )


def _beliefs(solver: Solver, arrivals: Arrivals, label_m: Floats, motion: Motion) -> tuple[Floats, Floats]:
    """A guess and a prior for each sample: from its label, or else from the fixes of its neighbours in time."""
    site, tap = solver.site, tap_m(solver.site)
    mean_m, sigma_m = label_m.copy(), np.where(np.isnan(label_m), np.inf, _LABEL_SIGMA_M)
    if (unlabelled := np.isnan(label_m[:, 0])).any():
        found = solver.locate(arrivals)
        between_m, doubt_m = motion.between(found.position_m, found.covariance_m2)
        mean_m[unlabelled] = np.where(np.isfinite(doubt_m), between_m, found.position_m)[unlabelled]
        sigma_m[unlabelled] = doubt_m[unlabelled]
    mean, precision = np.where(np.isnan(mean_m), solver.anywhere[0], mean_m / tap), (tap / sigma_m) ** 2
    guesses = np.zeros((len(mean), 4 + len(site.stations)))
    excess = arrivals.first - solver.radios.delay - _ranges(site, mean * tap)
    guesses[:, :3], guesses[:, 3] = mean, np.nan_to_num(np.fmax.reduce(excess - lateness(excess, 0.3), axis=1))
    prior = np.stack([mean, precision], axis=1)
    return guesses, np.where(precision[:, None] > solver.anywhere[1], prior, solver.anywhere)


def _straight_weights(seen: Round) -> Floats:
    weights, rows = np.zeros_like(seen.fit.link_weight), seen.matches.kind == STRAIGHT
    weights[seen.sample_of[rows], seen.matches.station[rows]] = (seen.fit.weight * seen.verdicts.sigma**2)[rows]
    return weights


def _lessons(seen: Round) -> Lessons:
    """A match's error is taken from a fit without it, or the judge would learn that the trusted are always right."""
    fit, kind = seen.fit, seen.matches.kind
    rest = (1 - fit.weight * fit.variance).clip(0.02)
    error = fit.residual / rest + seen.verdicts.bias
    density = np.full(len(kind), 0.5)
    density[kind == STRAIGHT] = [background.py_func(STRAIGHT, each) for each in error[kind == STRAIGHT].tolist()]
    return Lessons(seen.matches.features, error, fit.variance / rest, density)


def _jitter(seen: Round) -> np.ndarray:
    """The links' own delays are shrunk by the fit, so their size is taken over the share of each that was free."""
    fit, timed = seen.fit, seen.matches.kind <= ECHO
    link = (seen.sample_of * fit.link_weight.shape[1] + seen.matches.station)[timed]
    measured = np.bincount(link, fit.weight[timed], fit.link_weight.size).reshape(fit.link_weight.shape)
    free = measured / (measured + fit.link_weight)
    freedom = (free.sum(axis=1) - 1.5).clip(0).sum()
    squares = fit.state[:, 4:] ** 2
    scale = fit.link_weight.max() ** -1
    return np.sqrt((squares * fit.link_weight * scale * 1.25).sum() / (freedom + 1)).clip(0.01, 1.0)
