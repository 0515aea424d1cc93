"""The main paths' times beside those of an earlier release, in one run and on the same files.

    python benchmarks/release_speed.py CHECKOUT

The walks are simulated by that release, and each version calibrates its own maps. Each has a cache of compiled code
of its own, which starts empty. A library that only the release needs, such as loky for 0.1.0, can be on PYTHONPATH.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from measure import CELLFIX

HERE = Path(__file__).resolve().parents[1]
SHARED = HERE.parent / "shared"


class Version:
    def __init__(self, checkout, folder):
        self.folder = folder
        path = os.pathsep.join([str(checkout / "src"), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
        self._environment = os.environ | {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(folder / "cache")}
        folder.mkdir()

    def run(self, *words, stdin=os.devnull):
        """Wall and CPU seconds, the workers' included."""
        start_s, start_cpu_s = time.perf_counter(), sum(os.times()[2:4])
        with Path(stdin).open() as lines:
            done = subprocess.run(
                [*CELLFIX, *map(str, words)],
                env=self._environment,
                stdin=lines,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
                check=False,
            )
        if done.returncode:
            raise SystemExit(done.stderr)
        return time.perf_counter() - start_s, sum(os.times()[2:4]) - start_cpu_s

    def site(self, town, *surveys):
        """The options that name a town, with a map of these surveys."""
        self.run("calibrate", *surveys, "-o", beam_map := self.folder / f"{town.name}.map")
        buildings = ["--buildings", town / "buildings.geojson"] * (town / "buildings.geojson").exists()
        return ["--cells", town / "cells.csv", "--beam-map", beam_map, *buildings]

    def track(self, town, site, *options):
        log, fixes = next(town.glob("beams.csv*")), town / "fixes.csv"
        return self.run("track", log, "--fixes", fixes, *site, *options, "-o", self.folder / "track.csv")


def first_track(version, short):
    return version.track(short, version.site(short, short / "survey.csv"))


def long_track(version, long):
    return version.track(long, version.site(long, long / "survey.csv"))


def long_stream(version, long):
    return version.run("live", *version.site(long, long / "survey.csv"), stdin=long / "beams.csv")


def smoothed_suite(version, suite):
    surveys = sorted((SHARED / "data/ssb-survey" / suite.name.partition("-")[0]).glob("g[1-4].csv"))
    return version.track(suite, version.site(suite, *surveys), "--smooth")


def located(version, folder):
    return version.run("csi", "locate", folder / "csi.npy", "--model", "etoile", "-o", version.folder / "fixes.csv")


def trained(version, folder):
    words = "--network", "cmanet", "--ideal", "--epochs", 1
    return version.run("csi", "train", folder / "traced.h5", *words, "-o", version.folder / "cmanet.model")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path, help="of the release")
    parser.add_argument("--suites", nargs="*", default=["boston-field"], help="of ../shared/bench/walks, to smooth")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        versions = Version(arguments.checkout.resolve(), folder / "release"), Version(HERE, folder / "now")
        short, long = folder / "short", folder / "long"
        for town, walks, duration_s in ((short, 1, 60), (long, 10, 3600)):
            versions[0].run("simulate", "-o", town, "--walks", walks, "--duration", duration_s, "--persistence", 2)

        def compare(label, job, town):
            (before_s, before_cpu_s), (now_s, now_cpu_s) = (job(version, town) for version in versions)
            print(
                f"| {label} | {before_s:.1f} ({before_cpu_s:.1f}) | {now_s:.1f} ({now_cpu_s:.1f}) | "
                f"{before_s / now_s:.2f} ({before_cpu_s / now_cpu_s:.2f}) |",
                flush=True,
            )

        print("| Path | The release: wall (CPU) seconds | Now | Times as fast |\n" + "|---" * 4 + "|")
        compare("the first `track`, compiling included", first_track, short)
        compare("`track`, ten hours of walking", long_track, long)
        compare("`live`, the same ten hours", long_stream, long)
        for version in versions:  # to compile the smoother
            version.track(short, version.site(short, short / "survey.csv"), "--smooth")
        for suite in arguments.suites:
            compare(f"`track --smooth`, {suite}", smoothed_suite, SHARED / "bench/walks" / suite)
        for count, name in ((20_000, "csi.npy"), (3000, "traced.h5")):
            versions[0].run("csi", "simulate", "etoile", "-n", count, "-o", folder / name)
        for version in versions:  # to compile the watch for faults
            located(version, folder)
        compare("`csi locate`, 20,000 samples", located, folder)
        compare("`csi train`, CMANet on 3,000 samples", trained, folder)


if __name__ == "__main__":
    main()
