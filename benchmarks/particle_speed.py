"""Particle steps per second of Algorithm 1: cellfix beside `particles` and Stone Soup, on one core each.

    python -m venv .venv-peers && .venv-peers/bin/pip install particles stonesoup
    python benchmarks/particle_speed.py .venv-peers/bin/python

All three get the same model and reports, resample systematically at every step, and give the weighted mean at every
step. Their errors are printed to show that they did the same job.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PARTICLES, STEP_S, REPEATS = 5000, 0.2, 3


def make_job(path):
    from cellfix.maps.protractor import map_from_surveys
    from cellfix.simulation.city import CitySettings
    from cellfix.simulation.scenario import simulate
    from cellfix.simulation.synthetic import synthetic_surveys
    from cellfix.simulation.walks import WalkSettings
    from cellfix.site.frame import LocalFrame
    from cellfix.tracking import params
    from cellfix.tracking.sensors.beam_angle.tables import beam_tables

    surveys = synthetic_surveys(4, np.random.default_rng(0))
    city, walk = CitySettings(buildings=False, gnb_share=1), WalkSettings(duration_s=200, duration_spread=0)
    scenario, beam_map = simulate(surveys[2:], 1, city=city, walk=walk), map_from_surveys(surveys[:2])
    reports, cells = scenario.log.devices["walk000"], scenario.city.cells
    frame, tables = LocalFrame(reports.lat[0], reports.lon[0]), beam_tables(beam_map, 0.0)
    row = np.argsort(cells.pci)[np.searchsorted(np.sort(cells.pci), reports.pci)]
    _, first, step = np.unique(reports.time_s, return_index=True, return_inverse=True)
    np.savez(
        path,
        reports=np.stack(
            [step, *frame.to_local(cells.lat[row], cells.lon[row]), cells.azimuth_deg[row], reports.ssb], 1
        ),
        log_table=np.tile(np.log(tables.probability * tables.sector, dtype=float), 3),
        truth_m=np.stack(frame.to_local(reports.lat[first], reports.lon[first]), 1),
        noise=[params.ALGORITHM_1_NOISE_MPS["walk"], params.ALGORITHM_1_WANDER_M],
    )
    return cells, beam_map, reports, frame


def cellfix_filter(cells, beam_map, reports, frame):
    from cellfix.tracking.batch import Device, track_devices
    from cellfix.tracking.fixes import Fixes
    from cellfix.tracking.methods import algorithm_1
    from cellfix.tracking.world import World

    model = algorithm_1(World.of(cells, beam_map), "walk")
    assert model.scales.particles == PARTICLES
    start = Fixes(reports.time_s[:1], reports.lat[:1], reports.lon[:1], 9 * np.eye(2)[None])
    rows = track_devices(model, [Device(reports, [start])], False, 0)[0].rows
    return np.stack(frame.to_local(rows[:, 1], rows[:, 2]), 1)


class Model:
    """The job in plain NumPy, for the peers. The state is (east, north, east speed, north speed)."""

    def __init__(self, path):
        job = np.load(path)
        self.log_table, (self.noise_mps, self.wander_m) = job["log_table"], job["noise"]
        self.steps = np.split(job["reports"][:, 1:], np.flatnonzero(np.diff(job["reports"][:, 0])) + 1)
        self.random = np.random.default_rng(0)

    def start(self):
        return self.random.normal(0, [3, 3, 1, 1], (PARTICLES, 4))

    def move(self, state):
        noise = self.random.standard_normal((PARTICLES, 4)) * STEP_S**0.5
        change = self.noise_mps * noise[:, 2:]
        position = state[:, :2] + STEP_S * (state[:, 2:] + change / 2) + self.wander_m * noise[:, :2]
        return np.concatenate([position, state[:, 2:] + change], axis=1)

    def log_likelihood(self, step, state):
        total = 0
        for east_m, north_m, azimuth_deg, ssb in self.steps[step]:
            angle_deg = np.degrees(np.arctan2(state[:, 0] - east_m, state[:, 1] - north_m)) - azimuth_deg
            total = total + self.log_table[int(ssb)].take((2 * angle_deg + 1080.5).astype(int))
        return total


def particles_filter(model):
    import particles
    from particles.collectors import Moments

    class Bootstrap(particles.FeynmanKac):
        def M0(self, count):
            return model.start()

        def M(self, step, state):
            return model.move(state)

        def logG(self, step, previous, state):
            return model.log_likelihood(step, state)

    mean = Moments(mom_func=lambda weight, state: weight @ state[:, :2])
    run = particles.SMC(fk=Bootstrap(T=len(model.steps)), N=PARTICLES, ESSrmin=2, collect=[mean])
    run.run()
    return np.array(run.summaries.moments)


def stonesoup_filter(model):
    from datetime import datetime, timedelta

    from stonesoup.models.measurement.linear import LinearGaussian
    from stonesoup.models.transition.linear import RandomWalk
    from stonesoup.predictor.particle import ParticlePredictor
    from stonesoup.resampler.particle import SystematicResampler
    from stonesoup.types.array import StateVectors
    from stonesoup.types.detection import Detection
    from stonesoup.types.hypothesis import SingleHypothesis
    from stonesoup.types.state import ParticleState
    from stonesoup.updater.particle import ParticleUpdater

    class Moves(RandomWalk):
        def function(self, state, **_):
            return StateVectors(model.move(np.asarray(state.state_vector).T).T)

    class Beams(LinearGaussian):
        def logpdf(self, detection, state, **_):
            return model.log_likelihood(int(detection.state_vector[0, 0]), np.asarray(state.state_vector).T)

    predictor, updater = ParticlePredictor(Moves(1)), ParticleUpdater(Beams(4, (0,), np.eye(1)), SystematicResampler())
    now, means = datetime(2027, 1, 1), []
    state = ParticleState(
        StateVectors(model.start().T), log_weight=np.full(PARTICLES, -np.log(PARTICLES)), timestamp=now
    )
    for step in range(len(model.steps)):
        now += timedelta(seconds=STEP_S)
        state = updater.update(
            SingleHypothesis(predictor.predict(state, timestamp=now), Detection([[step]], timestamp=now))
        )
        means.append(np.exp(state.log_weight) @ np.asarray(state.state_vector)[:2].T)
    return np.array(means)


def measure(run, path):
    truth_m, best_s = np.load(path)["truth_m"], np.inf
    for _ in range(REPEATS):
        start_s = time.perf_counter()
        track_m = run()
        best_s = min(best_s, time.perf_counter() - start_s)
    return PARTICLES * len(truth_m) / best_s, float(np.median(np.linalg.norm(track_m - truth_m, axis=1)))


def main():
    if len(sys.argv) == 3:
        peer = {"particles": particles_filter, "Stone Soup": stonesoup_filter}[sys.argv[1]]
        print(json.dumps(measure(lambda: peer(Model(sys.argv[2])), sys.argv[2])))
        return
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job.npz")
        job = make_job(path)
        results = {"cellfix": measure(lambda: cellfix_filter(*job), path)}
        for peer in ("particles", "Stone Soup"):
            results[peer] = json.loads(subprocess.check_output([sys.argv[1], __file__, peer, path]))
    for name, (rate, error_m) in results.items():
        print(f"{name:11} {rate / 1e6:6.1f} million particle steps a second; median error {error_m:.1f} m")
    ours, *peers = (rate for rate, _ in results.values())
    print(f"cellfix is {ours / max(peers):.1f}× the faster peer")


if __name__ == "__main__":
    main()
