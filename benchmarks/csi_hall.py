"""The default method in a simulated hall, beside nearest neighbours, time-difference ranging and CMANet.

python benchmarks/csi_hall.py WORK            # ../shared/bench/hall, scored by its referee
python benchmarks/csi_hall.py WORK --own      # a hall of our own with more clutter; see csi_own_hall.py
"""

import argparse
import json
import re
import resource
import subprocess
import sys
from pathlib import Path

import csi_own_hall
import numpy as np
import polars as pl

from cellfix.csi.dataset import Samples, open_dataset
from cellfix.csi.fixes import CsiFixes, Estimates
from cellfix.csi.model import load_model
from cellfix.csi.multipath.arrivals import find_arrivals, tap_m
from cellfix.csi.multipath.atlas import cell_centres
from cellfix.csi.offsets import delay_offsets
from cellfix.formats.csi.tables import write_csi_fixes

BENCH = Path(__file__).parents[2] / "shared" / "bench"
AXES = ("--axes", "sample,station,antenna,subcarrier")


def python(*words):
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True).stdout


def cellfix(*words):
    """The CPU seconds that the command took."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "cellfix", *map(str, words)], check=True, stdout=sys.stderr)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def first_paths_m(site, csi):
    ports = np.array([array.ports for array in site.arrays])
    return tap_m(site) * np.concatenate(
        [find_arrivals(part, ports).first for part in np.array_split(csi, len(csi) // 50)]
    )


def multilaterate(site, length_m, height_m, scale_m):
    """A Cauchy fit of the ranges with a free clock, from the best point of a 1 m grid."""
    box_m = np.array([[*site.area_min_m[:2], height_m], [*site.area_max_m[:2], height_m]])
    grid_m, stations_m = cell_centres(box_m, (box_m[1] - box_m[0]).astype(int).clip(1)), site.station_positions_m
    ranges_m, found_m = np.linalg.norm(grid_m[:, None] - stations_m, axis=2), np.full((len(length_m), 3), np.nan)
    for row, own_m in enumerate(length_m):
        if (heard := np.isfinite(own_m)).sum() < 3:
            continue
        excess_m = own_m[heard] - ranges_m[:, heard]
        clock_m = np.median(excess_m, axis=1)
        best = np.log1p(((excess_m - clock_m[:, None]) / max(scale_m, 0.5)) ** 2).sum(axis=1).argmin()
        state = np.append(grid_m[best, :2], clock_m[best])
        for _ in range(10):
            offset_m = np.append(state[:2], height_m) - stations_m[heard]
            range_m = np.linalg.norm(offset_m, axis=1)
            residual_m = own_m[heard] - range_m - state[2]
            slope = np.column_stack([offset_m[:, :2] / range_m[:, None], np.ones(heard.sum())])
            weighted = slope.T / (1 + (residual_m / scale_m) ** 2)
            state += np.linalg.solve(weighted @ slope + 0.01 * np.eye(3), weighted @ residual_m)
        found_m[row] = *state[:2], height_m
    return Estimates(found_m, np.tile(np.eye(3), (len(found_m), 1, 1)))


def time_differences(survey, test, time_s, output):
    """Ranging on the default's own leading edges. The labels give the delays, the fit's scale and a fixed radius."""
    site, true_m = survey.site, survey.position_m
    length_m = first_paths_m(site, survey.channels)
    delay_m = delay_offsets(length_m - np.linalg.norm(true_m[:, None] - site.station_positions_m, axis=2), 1.0)
    height_m = (site.area_min_m[2] + site.area_max_m[2]) / 2
    trials = {
        scale_m: multilaterate(site, (length_m - delay_m)[::3], height_m, scale_m) for scale_m in (0.2, 0.4, 0.8, 1.6)
    }
    scale_m = min(trials, key=lambda each: np.percentile(trials[each].errors_m(true_m[::3]), [50, 90]).prod())
    found = multilaterate(site, first_paths_m(site, test) - delay_m, height_m, scale_m).scaled(
        trials[scale_m].factors(true_m[::3])
    )
    fixes = CsiFixes(*found, found.radius95_m, np.where(found.fixed, "ok", "rejected"))
    write_csi_fixes(fixes, output, Samples(time_s=time_s), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--own", action="store_true")
    parser.add_argument("--minutes", default="5")
    parser.add_argument("--skip", nargs="*", default=[], metavar="MODEL", help="such as cmanet")
    arguments = parser.parse_args()
    work, suite = arguments.work.resolve(), BENCH / "hall"
    work.mkdir(exist_ok=True)
    if arguments.own:
        if not (work / "test.npy").exists():
            csi_own_hall.make(work)
        suite = work
        for name in ("survey", "test"):
            pl.read_csv(work / f"{name}-poses.csv").select("time").write_csv(work / f"{name}-times.csv")
    else:
        for name in ("survey", "test"):
            python(BENCH / "referee.py", "make-hall", suite, work / f"{name}.npy", "--variant", name)
    site = json.loads((suite / "site.json").read_text())
    (work / "bare.json").write_text(json.dumps(site | {"scene": None}))
    poses, survey = (
        ("--poses", suite / "survey-poses.csv"),
        (work / "survey.npy", *AXES, "--samples", suite / "survey-times.csv"),
    )
    for name, given in {"poses": poses, "blind": ()}.items():
        cellfix("csi", "import", *survey, *given, "--site", suite / "site.json", "-o", work / f"{name}.h5")
        cellfix("csi", "import", *survey, *given, "--site", work / "bare.json", "-o", work / f"{name}-bare.h5")

    def row(label, fixes, cpu_s=None):
        if arguments.own:
            scores = json.loads(
                python("-m", "cellfix", "evaluate", fixes, "--truth", work / "test-poses.csv", "--json")
            )
            scores = scores.get("horizontal", scores)
            figures = [scores[name] or np.inf for name in ("median_m", "p90_m", "coverage")]
        else:
            figures = map(float, re.findall(r"=(\S+)", python(BENCH / "referee.py", "hall", suite, fixes))[:3])
        print(
            "| {} | {:.2f} / {:.2f} | {:.1%} | {} |".format(label, *figures, f"{cpu_s:.0f}" if cpu_s else ""),
            flush=True,
        )

    print("| Method | Median / 90th percentile, m | Within `radius95_m` | CPU s to train |\n|---|---|---|---|")
    models = {
        "blind": ("Default, no labels", "blind.h5"),
        "poses": ("Default, with poses", "poses.h5"),
        "blind-bare": ("No labels and no drawing", "blind-bare.h5"),
        "poses-bare": ("Poses and no drawing", "poses-bare.h5", "--network", "multipath"),
        "fingerprints": ("Nearest neighbours", "poses.h5", "--network", "fingerprints"),
        "cmanet": ("CMANet", "poses.h5", "--network", "cmanet"),
    }
    for name, (label, data, *options) in models.items():
        if name in arguments.skip:
            continue
        model, fixes, track = (work / f"{name}{ending}" for ending in (".model", ".csv", "-track.csv"))
        cpu_s = cellfix("csi", "train", work / data, "--minutes", arguments.minutes, *options, "-o", model)
        if name == "fingerprints":  # as a baseline it answers everywhere, even far from the survey
            nearest = load_model(model)
            nearest.arrays[name]["farthest"] = np.array(np.inf)
            nearest.save(model)
        cellfix(
            "csi", "locate", work / "test.npy", "--model", model, "--samples", suite / "test-times.csv", "-o", fixes
        )
        row(label, fixes, cpu_s)
        if name in ("blind", "poses"):
            cellfix("track", "--fixes", fixes, "-o", track)
            row(f"{label}, tracked live", track)
    time_s = pl.read_csv(suite / "test-times.csv")["time"].to_numpy()
    time_differences(open_dataset(work / "poses.h5"), np.load(work / "test.npy"), time_s, work / "ranging.csv")
    row("Time-difference ranging", work / "ranging.csv")


if __name__ == "__main__":
    main()
