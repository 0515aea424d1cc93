"""Beams, CSI and GNSS together, on simulated walks through a ray-traced city.

    python benchmarks/fusion.py etoile

The walks go through the scene of the CSI model's site. CSI comes and goes, and the GNSS is poor. The beams are
ray-traced at 28 GHz through a codebook, so they owe nothing to the survey tables, and the map is calibrated on other
walks. No building footprints are given to the tracker.
"""

import argparse

import numpy as np
import polars as pl

import cellfix
from cellfix.csi.channels import batches, synthesise
from cellfix.evaluation.scores import errors, track_times_s
from cellfix.maps.reports import ReportLog, Reports
from cellfix.simulation.raytrace.chunks import Solver, tracer_for
from cellfix.simulation.scenario import START_TIME_S, GnssSettings, receive_gnss
from cellfix.simulation.walks import slow_noise
from cellfix.site.cells import NO_ARFCN, Cells
from cellfix.site.frame import LocalFrame
from cellfix.site.stations import Station
from cellfix.tracking.fixes import Fixes, FixLog

FRAME = LocalFrame(48.8738, 2.2950)
RATE_HZ, DURATION_S, HEIGHT_M = 5, 180, 1.5
POLE_SPACING_M, POLE_HEIGHT_M = 80, 6
COLUMNS, ROWS, AZIMUTH_BEAMS, TILTS_DEG = 8, 4, 16, (-3, -20)
WEAKEST_DB, FADING_DB, HYSTERESIS_DB = -80, 1.5, 2
CSI_SPELL_S = 30
GNSS = GnssSettings(accuracy_m=15, outlier_share=0.1)


def at_height(points_m, height_m):
    return np.column_stack([points_m, np.full(len(points_m), height_m)])


def make_walk(is_open, low_m, high_m, random):
    """Straight legs in any direction, which keep out of buildings."""
    time_s = np.arange(DURATION_S * RATE_HZ) / RATE_HZ
    travelled_m = np.cumsum(random.uniform(1.1, 1.6) * np.exp(0.08 * slow_noise(time_s, 12, random))) / RATE_HZ
    corners, along_m, refused = [random.uniform(low_m, high_m)], [0.0], 0
    while along_m[-1] < travelled_m[-1]:
        length_m, heading = random.uniform(30, 110), random.uniform(0, 2 * np.pi)
        leg = corners[-1] + np.linspace(0, length_m, 200)[:, None] * [np.sin(heading), np.cos(heading)]
        if (low_m <= leg).all() and (leg <= high_m).all() and is_open(leg).all():
            corners.append(leg[-1])
            along_m.append(along_m[-1] + length_m)
        elif (refused := refused + 1) > 200:
            return make_walk(is_open, low_m, high_m, random)
    return time_s, np.stack([np.interp(travelled_m, along_m, axis) for axis in np.transpose(corners)], axis=-1)


def beam_powers_db(paths, azimuth_deg):
    """[sample, pole, panel, beam]. The band is wide enough that the paths' powers add."""
    link = np.repeat(np.arange(paths.count.size), paths.count.ravel())
    east, north, up = paths.direction.T[..., None]
    azimuth = np.radians(azimuth_deg[link % len(azimuth_deg)])
    ahead, right = east * np.sin(azimuth) + north * np.cos(azimuth), east * np.cos(azimuth) - north * np.sin(azimuth)

    def array_gain(sine, steered, count):
        offset = (sine[..., None] - steered) / 2
        return count * (np.sinc(count * offset) / np.sinc(offset)) ** 2

    across = array_gain(right, np.linspace(-0.82, 0.82, AZIMUTH_BEAMS), COLUMNS)
    down = array_gain(up, np.sin(np.radians(TILTS_DEG)), ROWS)
    element = 4 * np.maximum(ahead, 0) ** 2 + 1e-3
    gain = (element[..., None, None] * down[..., None] * across[..., None, :]).reshape(len(link), 3, -1)
    power = np.full((paths.count.size, *gain.shape[1:]), 1e-30)
    np.add.at(power, link, np.abs(paths.gain[:, None, None]) ** 2 * gain)
    return 10 * np.log10(power).reshape(*paths.count.shape, *gain.shape[1:])


def hear_beams(tracer, azimuth_deg, time_s, position_m, random):
    """Each pole's best panel and beam, with hysteresis. The log's positions are about half a metre off."""
    power_db = beam_powers_db(tracer.trace(at_height(position_m, HEIGHT_M)), azimuth_deg)
    beams = power_db.shape[-1]
    power_db = (power_db + random.normal(0, FADING_DB, power_db.shape)).reshape(*power_db.shape[:2], -1)
    best, poles = power_db.argmax(-1), np.arange(len(azimuth_deg))
    for step in range(1, len(best)):
        holds = power_db[step, poles, best[step - 1]] > power_db[step].max(-1) - HYSTERESIS_DB
        best[step, holds] = best[step - 1, holds]
    step, pole = np.nonzero(power_db.max(-1) > WEAKEST_DB)
    panel, ssb = np.divmod(best[step, pole].astype(np.int32), beams)
    place = FRAME.to_geodetic(*(position_m + random.normal(0, 0.5, 2))[step].T)
    return Reports.of(time_s[step], pci=3 * pole + panel, ssb=ssb, lat=place[0], lon=place[1])


def locate(locator, tracer, time_s, position_m, random):
    """CSI fixes in every other spell."""
    covered = (time_s + random.uniform(0, 2 * CSI_SPELL_S)) // CSI_SPELL_S % 2 == 0
    paths, parts = tracer.trace(at_height(position_m[covered], HEIGHT_M)), []
    for batch in batches(locator.site, len(paths)):
        csi = synthesise(locator.site, paths, batch)
        if impairments := locator.model.description.impairments:
            impairments.apply(locator.site, csi, random)
        parts.append(locator.locate(csi))
    fixes = parts[0].join(parts)
    found = fixes.status == "ok"
    place = FRAME.to_geodetic(*fixes.position_m[found, :2].T)
    return Fixes(time_s[covered][found], *place, fixes.covariance_m2[found, :2, :2]), fixes.radius95_m[found]


def make_world(locator, walks, calibration_walks, seed):
    random, site = np.random.default_rng(seed), locator.site
    low_m, high_m = np.array(site.area_min_m[:2]), np.array(site.area_max_m[:2])
    box_m = ((*low_m, 0.0), (*high_m, 3.0))
    csi_tracer = tracer_for(site, Solver(), box_m)

    def is_open(points_m):
        return csi_tracer.geometry.free(at_height(points_m, HEIGHT_M), np.empty((0, 3)))

    grid = np.meshgrid(*(np.arange(low + 25, high, POLE_SPACING_M) for low, high in zip(low_m, high_m, strict=True)))
    tries = [point + random.uniform(-20, 20, (30, 2)) for point in np.stack(grid, axis=-1).reshape(-1, 2)]
    poles_m = np.concatenate([points[is_open(points)][:1] for points in tries])
    azimuth_deg = random.uniform(0, 120, (len(poles_m), 1)) + np.array([0, 120, 240])
    stations = tuple(Station(name=str(n), position_m=(x, y, POLE_HEIGHT_M)) for n, (x, y) in enumerate(poles_m))
    mmwave = site.model_copy(update={"carrier_hz": 28e9, "stations": stations, "max_depth": 2})
    beam_tracer = tracer_for(mmwave, Solver(rays=300_000), box_m)
    count = azimuth_deg.size
    listed_deg = (azimuth_deg + random.normal(0, 2, (len(poles_m), 1))).ravel() % 360
    places = FRAME.to_geodetic(*poles_m.repeat(3, axis=0).T)
    cells = Cells(np.arange(count, dtype=np.int32), *places, listed_deg, np.full(count, NO_ARFCN), *[("",) * count] * 2)

    survey, log, csi, gnss, truth, radii = ReportLog({}), ReportLog({}), FixLog({}), FixLog({}), FixLog({}), []
    for number in range(walks + calibration_walks):
        time_s, position_m = make_walk(is_open, low_m, high_m, random)
        time_s, device = time_s + START_TIME_S, f"walk{number:03}"
        reports = hear_beams(beam_tracer, azimuth_deg, time_s, position_m, random)
        if number >= walks:
            if len(reports):
                survey.devices[device] = reports
            continue
        log.devices[device] = reports
        truth.devices[device] = Fixes(time_s, *FRAME.to_geodetic(*position_m.T), np.zeros((len(time_s), 2, 2)))
        gnss.devices[device] = receive_gnss(FRAME, time_s[::RATE_HZ], position_m[::RATE_HZ], GNSS, random)
        csi.devices[device], radius_m = locate(locator, csi_tracer, time_s, position_m, random)
        radii.append(radius_m)
    beam_map = cellfix.calibrate(survey, cells).beam_map
    return cells, beam_map, log, csi, gnss, truth, np.concatenate(radii)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--walks", type=int, default=20)
    parser.add_argument("--calibration-walks", type=int, default=15)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    locator = cellfix.Locator.load(arguments.model)
    cells, beam_map, log, csi, gnss, truth, radius_m = make_world(
        locator, arguments.walks, arguments.calibration_walks, arguments.seed
    )

    raw = []
    for device, fixes in csi.devices.items():
        true = truth.devices[device]
        at = np.searchsorted(true.time_s, fixes.time_s)
        offset_m = np.subtract(FRAME.to_local(fixes.lat, fixes.lon), FRAME.to_local(true.lat[at], true.lon[at]))
        raw.append(
            pl.DataFrame({"device": device, "step": np.rint(fixes.time_s * RATE_HZ), "error_m": np.hypot(*offset_m)})
        )
    raw = pl.concat(raw).with_columns(radius95_m=radius_m)
    tracks = {
        "beams and GNSS": cellfix.track(log, cells, beam_map, fixes=gnss),
        "CSI and GNSS": cellfix.track(fixes=[gnss, csi]),
        "all three": cellfix.track(log, cells, beam_map, fixes=[gnss, csi]),
        "all three, smoothed": cellfix.track(log, cells, beam_map, fixes=[gnss, csi], smooth=True),
    }

    def figures(table):
        error_m = table["error_m"].fill_null(1e6)
        covered = (error_m <= table["radius95_m"]).fill_null(False).mean()
        return f"{error_m.median():.2f} / {error_m.quantile(0.95):.2f} m, {covered:.1%}"

    print(
        f"{len(cells) // 3} gNBs; {len(raw):,} CSI fixes. Median / 95th percentile, and the share inside the radius.\n"
    )
    print("| Sources | At moments with CSI | In CSI outages |\n|---|---|---|")
    print(f"| CSI fixes alone | {figures(raw)} | |")
    for label, track in tracks.items():
        table = errors(track, truth)
        table = table.with_columns(step=np.rint(track_times_s(table) * RATE_HZ))
        print(f"| {label} |", *(f"{figures(table.join(raw, ['device', 'step'], how))} |" for how in ("semi", "anti")))


if __name__ == "__main__":
    main()
