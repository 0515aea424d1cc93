"""Time and peak memory of every command and its Python call, on a small input and on ten times a usual one.

Usual is an hour of walking, seven gNBs' surveys, or 2,000 CSI samples; small is a minute, one gNB, or 200 samples.
A command's time runs from its start to its exit. A call's time leaves out Python's start and the imports.
"""

import argparse
import re
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import CELLFIX, measure

from cellfix.csi.shipped import SITE
from cellfix.formats.plain import write_survey
from cellfix.simulation.synthetic import synthetic_surveys

SIZES = {
    "small": {"walks": 1, "seconds": 60, "gnbs": 1, "samples": 200, "drive_s": 60, "places": 150},
    "large": {"walks": 10, "seconds": 3600, "gnbs": 70, "samples": 20_000, "drive_s": 1800, "places": 15_000},
}
TOWN = "--cells cells.csv --beam-map a.map --buildings buildings.geojson"
TRACK = "'beams.csv', 'cells.csv', 'a.map', fixes='fixes.csv', buildings='buildings.geojson'"
# The command, the imports, and the call. Each job leaves the files that the next ones read.
JOBS = {
    "simulate": (
        "simulate -o . --walks {walks} --duration {seconds} --persistence 2 --positions",
        "from cellfix.simulation.scenario import *; from cellfix.simulation.synthetic import *; "
        "from cellfix.workflows.simulate import *",
        "write_scenario(simulate(synthetic_surveys(3, np.random.default_rng(0)), {walks}, "
        "walk=WalkSettings(duration_s={seconds}), radio=RadioSettings(persistence_m=2)), 'again', True)",
    ),
    "calibrate, surveys": ("calibrate gnbs.csv -o a.map", "from cellfix import calibrate", "calibrate('gnbs.csv')"),
    "calibrate, log": (
        "calibrate beams.csv --cells cells.csv -o b.map",
        "from cellfix import calibrate",
        "calibrate('beams.csv', 'cells.csv')",
    ),
    "compare": ("compare gnbs.csv", "from cellfix.workflows.calibrate import compare", "compare('gnbs.csv')"),
    "check": (
        "check beams.csv --cells cells.csv --beam-map a.map",
        "from cellfix.workflows.check import check_log",
        "check_log('beams.csv', 'cells.csv', 'a.map')",
    ),
    "track": (
        f"track beams.csv {TOWN} --fixes fixes.csv -o track.csv",
        "from cellfix import track, write_track",
        f"write_track(track({TRACK}), 'again.csv')",
    ),
    "live": (
        f"live {TOWN}",
        "from cellfix import *; from cellfix.formats.stream.reader import *; from cellfix.workflows.live import follow",
        "sum(1 for _ in follow(StreamReader(ReadOptions()).read(open('beams.csv', 'rb').read), "
        "Tracker(read_cells('cells.csv'), BeamMap.load('a.map'), read_buildings('buildings.geojson')), Counter()))",
    ),
    "evaluate": (
        "evaluate track.csv --truth truth.csv",
        "from cellfix.workflows.evaluate import evaluate_files",
        "evaluate_files('track.csv', 'truth.csv')",
    ),
    "report": (
        "report track.csv --truth truth.csv --cells cells.csv -o report.html",
        "from cellfix.workflows.report import report_files",
        "report_files('track.csv', 'report.html', truth='truth.csv', cells='cells.csv')",
    ),
    "simulate, powers": (
        "simulate -o macro --macro 300 --range 0.1 --walks 10 --duration {drive_s} --rate 1 --positions",
        "from cellfix.simulation.scenario import *; from cellfix.simulation.synthetic import *; "
        "from cellfix.workflows.simulate import *",
        "write_scenario(simulate(synthetic_surveys(3, np.random.default_rng(0)), 10, "
        "walk=WalkSettings(duration_s={drive_s}, rate_hz=1), radio=RadioSettings(range_m=0.1), "
        "macro=MacroSettings(spacing_m=300)), 'macro-again', True)",
    ),
    "calibrate, radio map": (
        "calibrate macro/beams.csv -o radio.map",
        "from cellfix import calibrate",
        "calibrate('macro/beams.csv')",
    ),
    "track, radio map": (
        "track macro/beams.csv --beam-map radio.map -o radio.csv",
        "from cellfix import track, write_track",
        "write_track(track('macro/beams.csv', beam_map='radio.map'), 'again.csv')",
    ),
    "csi plan": (
        "csi plan hall/site.json -n {places} -o plan.csv",
        "from cellfix.workflows.csi_plan import plan_site; from cellfix.site.stations import read_site",
        "plan_site(read_site('hall/site.json'), places={places})",
    ),
    "csi simulate": (
        "csi simulate site.json -n {samples} -o traced.h5",
        "from cellfix.workflows.csi_simulate import simulate_csi",
        "simulate_csi('site.json', 'again.h5', count={samples})",
    ),
    "csi import": (
        "csi import csi.npy --axes sample,station,antenna,subcarrier --samples at.csv --site site.json -o imported.h5",
        "from cellfix.workflows.csi_import import *; from cellfix.formats.csi.tables import read_samples; "
        "from cellfix.site.stations import read_site",
        "import_csi('csi.npy', 'sample,station,antenna,subcarrier', read_samples('at.csv'), read_site('site.json'), "
        "'imported.h5')",
    ),
    "csi train, one epoch": (
        "csi train traced.h5 --epochs 1 -o a.model",
        "from cellfix.workflows.csi_train import *; import cellfix.csi.training",
        "train_csi('traced.h5', 'again.model', Recipe(epochs=1))",
    ),
    "csi train, 15 s allowed": (
        "csi train traced.h5 --minutes 0.25 -o timed.model",
        "from cellfix.workflows.csi_train import *; import cellfix.csi.training",
        "train_csi('traced.h5', 'again.model', Recipe(minutes=0.25))",
    ),
    "csi locate": (
        "csi locate csi.npy --model a.model -o located.csv",
        "from cellfix.workflows.csi_locate import *",
        "locate_csi('csi.npy', Locator.load('a.model'), 'located.csv')",
    ),
    "demo": ("demo", "from cellfix.workflows.demo import *", "demo('again'); powers_demo('again'); csi_demo('again')"),
}
CALL = "import time\n{}\nstart = time.perf_counter()\n{}\nopen('seconds', 'w').write(str(time.perf_counter() - start))"


def prepare(name, folder, size):
    if name == "calibrate, surveys":
        parts = []
        for survey in synthetic_surveys(size["gnbs"], np.random.default_rng(0)):
            write_survey(survey, folder / "gnbs.csv")
            parts.append(pl.read_csv(folder / "gnbs.csv"))
        pl.concat(parts).write_csv(folder / "gnbs.csv")
    elif name == "csi plan":
        from csi_own_hall import write_sites

        (folder / "hall").mkdir()
        write_sites(folder / "hall", np.random.default_rng(0))
    elif name == "csi simulate":
        (folder / "site.json").write_bytes(SITE.read_bytes())
    elif name == "csi import":
        from cellfix.csi.dataset import open_dataset

        data = open_dataset(folder / "traced.h5")
        np.save(folder / "csi.npy", data.csi(np.arange(len(data))))
        pl.DataFrame(data.position_m, schema=["x_m", "y_m", "z_m"], orient="row").write_csv(folder / "at.csv")


def run_job(name, folder, size):
    command, imports, call = (text.format(**size) for text in JOBS[name])
    prepare(name, folder, size)
    with (folder / "beams.csv" if name == "live" else SITE).open() as stdin:
        command_s, command_mb = measure([*CELLFIX, *shlex.split(command)], cwd=folder, stdin=stdin)
    _, call_mb = measure([sys.executable, "-c", CALL.format(imports, call)], cwd=folder)
    return f"{command_s:.1f} s, {command_mb:.0f} MB | {float((folder / 'seconds').read_text()):.2f} s, {call_mb:.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--only", default="", help="a pattern for the jobs' names: csi needs no others before it")
    arguments = parser.parse_args()
    sizes = arguments.sizes
    print(f"`cellfix --help`: {min(measure([*CELLFIX, '--help'])[0] for _ in range(3)):.2f} s\n")
    print("| Job |", *(f"Command, {size} | Call, {size} |" for size in sizes), "\n|---|" + "---|---|" * len(sizes))
    with tempfile.TemporaryDirectory() as work:
        for name in (name for name in JOBS if re.search(arguments.only, name)):
            cells = []
            for size in sizes:
                Path(work, size).mkdir(exist_ok=True)
                cells.append("|" if (name, size) == ("demo", "large") else run_job(name, Path(work, size), SIZES[size]))
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
