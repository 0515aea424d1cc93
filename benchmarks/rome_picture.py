"""The README's picture: one measured lap of a scanner makes the map, and a later one is tracked without its GNSS."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from suites import SHARED

import cellfix
from cellfix.evaluation.scores import errors

SURVEY, LATER = (SHARED / f"data/rome/scanner-lap{number}.csv.gz" for number in (1, 4))
OPTIONS = cellfix.ReadOptions(zone="Europe/Rome")

beam_map, truth = cellfix.calibrate(SURVEY, options=OPTIONS).beam_map, cellfix.read_fixes(LATER, OPTIONS)
track = cellfix.track(LATER, beam_map=beam_map, options=OPTIONS)
table, scores, frame = errors(track, truth), cellfix.evaluate(track, truth), beam_map.radio.frame
print(f"median {scores.median_m:.1f} m, 95th percentile {scores.p95_m:.1f} m, coverage {scores.coverage:.0%}")

figure = Figure((11, 3.8), layout="constrained")
plan, chart = figure.subplots(1, 2)
true_m, found_m = (
    np.array(frame.to_local(each["lat"].to_numpy(), each["lon"].to_numpy())) for each in (table, track.table)
)
corner_m = true_m.min(axis=1, keepdims=True)
plan.plot(*(true_m - corner_m), color="0.75", linewidth=6, label="GNSS")
plan.plot(*(found_m - corner_m), ".", color="tab:blue", markersize=3, label="cellfix, live")
plan.set(aspect="equal", xlabel="east (m)", ylabel="north (m)")
plan.legend(loc="lower right", frameon=False)
time_s = (table["time"] - table["time"][0]).dt.total_milliseconds() / 1e3
chart.fill_between(time_s, table["radius95_m"], color="tab:blue", alpha=0.15, linewidth=0, label="stated 95% radius")
chart.plot(time_s, table["error_m"], color="tab:blue", label="error")
chart.set(xlabel="time (s)", ylabel="metres", ylim=(0, 100), xlim=(0, time_s[-1]))
chart.legend(frameon=False)
figure.suptitle("A measured drive in Rome, tracked from 5G powers alone (data: Caso et al., Zenodo 17208870)")
figure.savefig(Path(__file__).parents[1] / "docs/images/rome.png", dpi=100)
