"""mm-NOLOC's Figs. 8 to 11 in simulation, for Algorithm 1 and the default method.

    python benchmarks/mm_noloc_paper.py SURVEYS OUTPUT

SURVEYS holds a folder for each city, with g1.csv to g7.csv. The map comes from g1 to g4, and the simulated gNBs behave
like g5 to g7. The world is the paper's: no buildings, and independent draws.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import cellfix
from cellfix.evaluation.figures import draw_error_cdfs, draw_tracks, save_figure
from cellfix.evaluation.scores import errors, gnss_errors
from cellfix.maps.protractor import map_from_surveys
from cellfix.simulation.city import CitySettings
from cellfix.simulation.scenario import simulate
from cellfix.simulation.walks import WalkSettings
from cellfix.workflows.calibrate import load_surveys

METHODS = {"Algorithm 1": "mm-noloc", "default": "default"}
SPACINGS_M = (70, 85, 100, 115, 130, 160)
PAPER_SPACING_M = 100


def run(surveys, walks, spacing_m, seed, **walk):
    city = CitySettings(blocks=min(round(800 / spacing_m), 17), spacing_m=spacing_m, gnb_share=1, buildings=False)
    scenario = simulate(surveys[4:], walks, city=city, walk=WalkSettings(**walk), seed=seed)
    beam_map = map_from_surveys(surveys[:4])
    tracks = {
        label: cellfix.track(scenario.log, scenario.city.cells, beam_map, fixes=scenario.start, method=method)
        for label, method in METHODS.items()
    }
    return scenario, tracks, {label: errors(track, scenario.truth) for label, track in tracks.items()}


def per_walk(scenario, table):
    """Each walk's worst error, the gNBs that it heard, and the distance that it covered per gNB."""
    site_of = dict(zip(scenario.city.cells.pci, scenario.city.cells.site, strict=True))
    rows = []
    for device, reports in scenario.log.devices.items():
        truth = scenario.truth.devices[device]
        length_m = np.hypot(*np.diff(scenario.city.frame.to_local(truth.lat, truth.lon))).sum()
        gnbs = len({site_of[pci] for pci in np.unique(reports.pci)})
        rows.append({"device": device, "length_m": length_m, "m_per_gnb": length_m / gnbs})
    return table.join(pl.DataFrame(rows), on="device")


def draw_single_walks(row, city, surveys):
    """Figs. 8 and 9."""
    for (left, right), shape, duration_s in zip(row.reshape(2, 2), ("straight", "u-turn"), (120, 240), strict=True):
        scenario, tracks, tables = run(
            surveys, 1, PAPER_SPACING_M, 1, shape=shape, duration_s=duration_s, duration_spread=0
        )
        lines = {label: track.table for label, track in tracks.items()} | {"GNSS": scenario.gnss.devices["walk000"]}
        draw_tracks(left, scenario.truth.devices["walk000"], lines, scenario.city.cells, None)
        tables["GNSS"] = gnss_errors(tracks["default"], scenario.truth, scenario.gnss)
        draw_error_cdfs(right, {label: table["error_m"] for label, table in tables.items()}, 15)
        left.set_title(f"{city}, {shape}")


def draw_many_walks(row, city, surveys, walks, walks_per_spacing):
    """Figs. 10 and 11, and the table's rows."""
    cumulative, by_length, by_spacing, worst_walk = row
    for spacing_m in SPACINGS_M:
        count = walks if spacing_m == PAPER_SPACING_M else walks_per_spacing
        scenario, tracks, tables = run(surveys, count, spacing_m, spacing_m, duration_s=200)
        figures = [np.percentile(table["error_m"].fill_null(1e6), [50, 95]) for table in tables.values()]
        cells = [city, spacing_m, round(1e6 / spacing_m**2), count, *(f"{a:.1f} / {b:.1f}" for a, b in figures)]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        joined = {label: per_walk(scenario, table) for label, table in tables.items()}
        for number, (label, table) in enumerate(joined.items()):
            worst = table.group_by("device").agg(pl.col("error_m", "m_per_gnb").max())
            by_spacing.semilogy(
                worst["m_per_gnb"], worst["error_m"], f".C{number}", label=label * (spacing_m == PAPER_SPACING_M)
            )
        if spacing_m != PAPER_SPACING_M:
            continue
        draw_error_cdfs(cumulative, {label: table["error_m"] for label, table in tables.items()})
        paper = joined["Algorithm 1"]
        groups = {"under 200 m": (0, 200), "200 to 330 m": (200, 330), "over 330 m": (330, np.inf)}
        parts = {name: paper.filter(pl.col("length_m").is_between(*ends))["error_m"] for name, ends in groups.items()}
        draw_error_cdfs(by_length, {name: part for name, part in parts.items() if len(part)})
        device = paper.sort("error_m", nulls_last=False)["device"][-1]
        lines = {label: track.table.filter(device=device) for label, track in tracks.items()}
        draw_tracks(worst_walk, scenario.truth.devices[device], lines, scenario.city.cells, None)
    cumulative.set_title(f"{city}, {walks} walks")
    by_length.set_title("Algorithm 1, by length of walk")
    by_spacing.set(title="All spacings", xlabel="distance walked per gNB heard (m)", ylabel="worst error of a walk (m)")
    by_spacing.legend(fontsize=8)
    worst_walk.set_title("Algorithm 1's worst walk")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("surveys", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--walks", type=int, default=100)
    parser.add_argument("--walks-per-spacing", type=int, default=15)
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    cities = sorted(folder for folder in arguments.surveys.iterdir() if folder.is_dir())
    single, many = (Figure((15, 3.8 * len(cities)), layout="constrained") for _ in range(2))
    rows = [figure.subplots(len(cities), 4, squeeze=False) for figure in (single, many)]
    print("| Beams of | Spacing (m) | gNBs per km² | Walks | Algorithm 1 | Default |\n" + "|---" * 6 + "|")
    for folder, single_row, many_row in zip(cities, *rows, strict=True):
        surveys = load_surveys(sorted(folder.glob("g[1-7].csv")))
        draw_single_walks(single_row, folder.name.title(), surveys)
        draw_many_walks(many_row, folder.name.title(), surveys, arguments.walks, arguments.walks_per_spacing)
    save_figure(single, arguments.output / "mm-noloc-walks.png")
    save_figure(many, arguments.output / "mm-noloc-errors.png")


if __name__ == "__main__":
    main()
