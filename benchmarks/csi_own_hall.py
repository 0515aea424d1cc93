"""A hall of our own to develop on: its drawing, the hall as built, and two recordings through uncalibrated radios."""

import json
from pathlib import Path

import numpy as np
import shapely
from scipy.ndimage import gaussian_filter1d

from cellfix.csi.channels import synthesise
from cellfix.csi.impairments import Impairments
from cellfix.simulation.clutter import add_clutter
from cellfix.simulation.raytrace.stock import StockTracer
from cellfix.site.stations import read_site

SIZE_M = np.array([56.0, 38.0])
HEIGHT_M, RATE_HZ = 8.0, 4


def block(shape, height_m, material="metal", base_m=0.0):
    tags = {"height_m": height_m, "base_m": base_m, "material": material}
    return {"type": "Feature", "geometry": shape.__geo_interface__, "properties": tags}


def write_sites(folder, rng):
    """site.json has the drawing. built.json has its racks up to 0.8 m off, and ten machines more."""
    floor = shapely.box(0, 0, *SIZE_M)
    shell = [block(floor.exterior, HEIGHT_M, "concrete"), block(floor, HEIGHT_M, base_m=HEIGHT_M)]
    racks = [(shapely.box(x, y, x + 7, y + 1.3), rng.uniform(4, 5.5)) for x in (8, 25, 41) for y in (10, 26)]
    built = [(shapely.affinity.translate(shape, *rng.uniform(-0.8, 0.8, 2)), top_m) for shape, top_m in racks]
    for corner_m in rng.uniform(3, SIZE_M - 6, (10, 2)):
        built.append((shapely.box(*corner_m, *(corner_m + rng.uniform(1.5, 3.5, 2))), rng.uniform(1.5, 3)))
    wall, ceiling = ({"rows": rows, "columns": 2, "polarization": "cross", "pattern": "tr38901"} for rows in (1, 2))
    units = [((1.5, 1, 6), 55), ((55, 2, 6.5), 305), ((54.5, 37, 5.5), 235), ((1, 36, 6.8), 125)]
    stations = [{"position_m": place, "azimuth_deg": azimuth, "tilt_deg": 12} for place, azimuth in units]
    stations += [{"position_m": (x, y, 7.4), "tilt_deg": 90, "array": ceiling} for x, y in ((19, 20), (37, 17))]
    site = {"carrier_hz": 3.75e9, "subcarriers": 272, "subcarrier_spacing_hz": 360e3, "array": wall}
    site |= {"area_min_m": [1, 1, 0.5], "area_max_m": [*(SIZE_M - 1), 2]}
    site["stations"] = [{"name": f"unit{number}", **each} for number, each in enumerate(stations, 1)]
    for name, blocks in (("site", racks), ("built", built)):
        features = shell + [block(*each) for each in blocks]
        (folder / f"{name}.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        (folder / f"{name}.json").write_text(json.dumps({"scene": f"{name}.geojson", **site}))
    return floor.buffer(-1.5) - shapely.union_all([shape for shape, _ in built]).buffer(0.6)


def drive(free, count, height_m, rng):
    """Straight legs between random places at about 1 m/s, with rounded corners."""
    points_m = [np.array(free.representative_point().coords[0])]
    while len(points_m) < count:
        if free.contains(leg := shapely.LineString([points_m[-1], goal_m := rng.uniform(0, SIZE_M)])):
            steps = int(leg.length * RATE_HZ / rng.uniform(0.6, 1.4)) + 2
            points_m += list(np.linspace(points_m[-1], goal_m, steps)[1:])
    return np.column_stack([gaussian_filter1d(np.array(points_m[:count]), 2, axis=0), np.full(count, height_m)])


def record(site, paths, radios, rng):
    """The default impairments, and a diffuse tail 12 dB under each link."""
    csi = synthesise(site, paths)
    add_clutter(site, paths, csi, 0.063, rng)
    Impairments(missing_share=0.05).apply(site, csi, rng)
    return csi * radios


def make(folder: Path, seed: int = 0, survey: int = 800, test: int = 400) -> None:
    """Write site.json, and survey and test as .npy and -poses.csv. The test's antenna is higher."""
    rng = np.random.default_rng(seed)
    folder.mkdir(exist_ok=True)
    free, site = write_sites(folder, rng), read_site(folder / "built.json")
    cable_s, ports = rng.uniform(-40e-9, 40e-9, (len(site.stations), 1, 1)), (*site.csi_shape[:2], 1)
    radios = 1e5 * np.exp(rng.normal(0, 0.12, ports) + 2j * np.pi * (rng.random(ports) - cable_s * site.offsets_hz))
    radios = (radios * (site.antenna_polarisations >= 0)[..., None]).astype(np.complex64)
    np.savetxt(folder / "cables_s.txt", cable_s.ravel())
    tracer = StockTracer(site, 20_000, diffraction=True)
    for name, count, height_m in (("survey", survey, 0.8), ("test", test, 1.4)):
        position_m = drive(free, count, height_m, rng)
        np.save(folder / f"{name}.npy", record(site, tracer.trace(position_m), radios, rng))
        table = np.column_stack([1.8e9 + np.arange(count) / RATE_HZ, position_m])
        np.savetxt(folder / f"{name}-poses.csv", table, "%.3f", ",", header="time,x_m,y_m,z_m", comments="")
