"""The figure in docs/methods.md, from a simulated walk with synthetic beams."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import cellfix
from cellfix.evaluation.figures import save_figure
from cellfix.evaluation.scores import errors
from cellfix.maps.map import ANGLES_DEG, angle_bin
from cellfix.maps.protractor import map_from_surveys
from cellfix.simulation.faults import Faults, with_faults
from cellfix.simulation.radio import RadioSettings
from cellfix.simulation.scenario import simulate
from cellfix.simulation.synthetic import synthetic_surveys
from cellfix.simulation.walks import WalkSettings
from cellfix.site.frame import wrap_deg
from cellfix.tracking.sensors.beam_angle.tables import beam_tables

FROZEN_AFTER_S = 80


def draw_table(axes, beam_map):
    facing = np.abs(ANGLES_DEG) <= 60
    image = axes.pcolormesh(ANGLES_DEG[facing], np.arange(24), beam_map.probability[0, facing, :24].T, cmap="Blues")
    axes.figure.colorbar(image, label="P(s | θ)")
    axes.set(title="(a) A beam map", xlabel="angle θ from the panel's azimuth (°)", ylabel="SSB index s")


def draw_bearings(axes, beam_map, device_m=(10, 15)):
    east_m, north_m = np.meshgrid(*[np.linspace(-60, 60, 400)] * 2)
    tables, product = beam_tables(beam_map, beam_map.angle_error_deg), 1.0
    for x, y, azimuth_deg in ((-50, -10, 80), (25, -50, 330)):
        true, everywhere = (
            angle_bin(wrap_deg(np.degrees(np.arctan2(east - x, north - y)) - azimuth_deg))
            for east, north in (np.array(device_m), (east_m, north_m))
        )
        product = product * (tables.probability[tables.probability[:, true].argmax()] * tables.sector)[everywhere]
        axes.plot(x, y, "k^", label="panel" * (x < 0))
    axes.pcolormesh(east_m, north_m, np.log(product), cmap="Blues", zorder=0)
    axes.plot(*device_m, "+C1", markersize=12, label="device")
    axes.set(title="(b) Log likelihood of two reports", xlabel="east (m)", ylabel="north (m)", aspect="equal")
    axes.legend(loc="upper left")


def draw_fault(axes, beam_map, surveys):
    radio = RadioSettings(blockage=0.2, persistence_m=2.5, wild_share=0.03)
    scenario = simulate(surveys, 1, walk=WalkSettings(duration_s=240, duration_spread=0), radio=radio)
    given = with_faults(scenario, Faults(frozen_after_s=FROZEN_AFTER_S))
    track = cellfix.track(given.log, given.cells, beam_map, fixes=given.fixes, buildings=given.buildings)
    table, (truth,), (fixes,) = errors(track, given.truth), given.truth.devices.values(), given.fixes.devices.values()
    places_m = [scenario.city.frame.to_local(each.lat, each.lon) for each in (truth, fixes)]
    axes.fill_between(range(len(table)), table["radius95_m"], alpha=0.25, label="95% radius")
    axes.plot(table["error_m"], label="error")
    axes.plot(np.hypot(*np.subtract(*places_m)), "C1", label="GNSS error")
    axes.set(title=f"(c) GNSS freezes at {FROZEN_AFTER_S} s", xlabel="time (s)", ylabel="metres", ylim=(0, 50))
    axes.legend(loc="upper left")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    surveys, figure = synthetic_surveys(7, np.random.default_rng(0)), Figure((13, 3.8), layout="constrained")
    beam_map, (left, middle, right) = map_from_surveys(surveys[:4]), figure.subplots(1, 3)
    draw_table(left, beam_map)
    draw_bearings(middle, beam_map)
    draw_fault(right, beam_map, surveys[4:])
    save_figure(figure, parser.parse_args().output)


if __name__ == "__main__":
    main()
