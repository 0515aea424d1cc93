"""A real Ray cluster, on loopback."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec

import numpy as np
import psutil
import pytest

import cellfix
from cellfix.errors import SetupError
from cellfix.maps.radio.stored import to_arrays
from cellfix.simulation.raytrace.backend import load_sionna
from cellfix.workflows.simulate import write_scenario

pytestmark = pytest.mark.skipif(find_spec("ray") is None, reason="needs the cluster extra")


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system, this keeps Ray to loopback
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        import ray

        # The dashboard's process asks cloud metadata addresses where it runs, even with the statistics off.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        context = ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=200 << 20)
        address = context.address_info["gcs_address"]
        try:
            assert address.startswith("127.0.0.1:")
            yield address
        finally:
            ray.shutdown()


def while_a_worker_dies(run, task):
    """Run a command, and kill the first of this cluster's workers that is seen at the task."""
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(run)
        while not result.done():
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    if "".join(process.cmdline()).startswith(f"ray::{task}"):
                        process.kill()
                        return result.result()
            time.sleep(0.01)
    pytest.fail(f"no worker ran {task}: {result.result()}")


def test_tracks_are_the_same_with_a_dead_worker_and_a_bad_log(cluster, command, town, tmp_path):
    write_scenario(town.walks(4), tmp_path)
    town.map.save(tmp_path / "town.map")
    (tmp_path / "bad.csv").write_text("time,pci,ssb\n1800000000,1,2.5\n")
    words = ["track", "beams.csv", "bad.csv", "--cells", "cells.csv", "--beam-map", "town.map", "--fixes", "fixes.csv"]
    command(*words, "-o", "local.csv", cwd=tmp_path, ok=False)
    result = while_a_worker_dies(
        lambda: command(*words, "--cluster", cluster, "-o", "ray.csv", cwd=tmp_path, ok=False), "track_devices"
    )
    assert (result.returncode, "bad.csv" in result.stderr) == (3, True)
    assert (tmp_path / "ray.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()


def test_a_radio_map_is_the_same_when_its_tiles_are_shared_out(cluster, district, monkeypatch):
    monkeypatch.setattr("cellfix.maps.radio.tally._SCANS_PER_TILE", 300)
    local, shared_out = (
        to_arrays(district.map.radio),
        to_arrays(cellfix.calibrate(district.survey, cluster=cluster).beam_map.radio),
    )
    for name, array in local.items():
        np.testing.assert_array_equal(shared_out[name], array)


def test_traced_channels_are_the_same_with_a_dead_worker(cluster, command, tmp_path):
    try:
        load_sionna()
    except SetupError as fault:
        pytest.skip(str(fault))
    words = ["csi", "simulate", "etoile", "-n", 40]
    command(*words, "-o", tmp_path / "local.npy")
    while_a_worker_dies(lambda: command(*words, "--cluster", cluster, "-o", tmp_path / "ray.npy"), "trace_drawn")
    assert (tmp_path / "ray.npy").read_bytes() == (tmp_path / "local.npy").read_bytes()
