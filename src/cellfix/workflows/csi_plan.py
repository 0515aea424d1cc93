"""The accuracy to expect over a site's floor, before anything is bought."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from cellfix.csi.channels import batches, synthesise
from cellfix.csi.fixes import MISSED_M
from cellfix.csi.impairments import Impairments
from cellfix.csi.model import Score
from cellfix.csi.multipath.arrivals import MIN_SUBCARRIERS, Arrivals, find_arrivals
from cellfix.csi.multipath.atlas import build_atlas, cell_centres
from cellfix.csi.multipath.estimator import fit_multipath
from cellfix.csi.multipath.motion import Motion
from cellfix.csi.progress import Report, silent
from cellfix.errors import InputError
from cellfix.formats.plain import write_table
from cellfix.formats.site.floor_plans import floor_plan
from cellfix.simulation.clutter import add_clutter
from cellfix.simulation.raytrace.fast import FastTracer
from cellfix.site.frame import Floats
from cellfix.site.stations import Site
from cellfix.storage import PathLike
from cellfix.workflows.csi_train import ATLAS_RAYS

MAX_PLACES = 100_000
_CALIBRATION_PLACES, _FEWEST_PLACES = 800, 40


@dataclass(frozen=True, eq=False)
class Plan:
    """Horizontal errors at the free places of a grid. Where there is no fix, the error is MISSED_M."""

    site: Site
    shape: tuple[int, int]  # of the grid, in x and y
    cell: np.ndarray  # [place]: its number in the grid
    position_m: Floats
    stations_heard: np.ndarray
    error_m: Floats
    error_without_m: dict[str, Floats]  # by the station that is lost

    def scores(self) -> Iterator[tuple[Score, float]]:
        """With all stations, then without each; and the share of the floor that has no fix."""
        cases = {"all stations": self.error_m} | {
            f"without {name}": each for name, each in self.error_without_m.items()
        }
        return ((Score.of(name, each), float(np.mean(each >= MISSED_M))) for name, each in cases.items())


def plan_site(
    site: Site,
    *,
    places: int = 1500,
    impairments: Impairments | None = None,
    clutter: float = 0.05,
    seed: int = 0,
    report: Report = silent,
) -> Plan:
    """Simulate a sample at each place, calibrate the multipath method on other places, and locate them all."""
    if site.area_min_m is None or site.area_max_m is None or site.subcarriers < MIN_SUBCARRIERS:
        raise InputError(
            f"to plan, the site file needs area_min_m, area_max_m and {MIN_SUBCARRIERS} subcarriers or more"
        )
    if not (_FEWEST_PLACES <= places <= MAX_PLACES and 0 <= clutter <= 1 and seed >= 0):
        raise InputError(
            f"plan takes {_FEWEST_PLACES} to {MAX_PLACES:,} places, clutter from 0 to 1, and a seed from 0"
        )
    box_m, rng, radios = (
        np.array([site.area_min_m, site.area_max_m]),
        np.random.default_rng(seed),
        impairments or Impairments(),
    )
    report(0.05, "tracing")
    tracer, ports = FastTracer(site, box_m, ATLAS_RAYS), np.array([array.ports for array in site.arrays])

    def listen(position_m: Floats) -> tuple[np.ndarray, Arrivals]:
        paths, parts = tracer.trace(position_m), []
        free = np.flatnonzero(tracer.geometry.free(position_m, site.station_positions_m) | paths.count.any(axis=1))
        if not paths.count.any():
            raise InputError(
                f"scene {site.scene}: no station hears the area; check it, and that no station is in a wall"
            )
        for batch in batches(site, len(free)):
            add_clutter(site, own := paths.take(free[batch]), csi := synthesise(site, own), clutter, rng)
            radios.apply(site, csi, rng)
            parts.append(find_arrivals(csi, ports))
        return free, Arrivals.join(parts)

    free, arrivals = listen(drawn_m := rng.uniform(box_m[0], box_m[1], (min(places, _CALIBRATION_PLACES), 3)))
    if arrivals.found.any(axis=1).sum() < _FEWEST_PLACES // 2:
        raise InputError(f"scene {site.scene}: hardly any of the area is heard above the noise; check transmit_dbm")
    atlas, motion = build_atlas(site, box_m, tracer.trace_images), Motion(None, None, len(free))
    method = fit_multipath(
        site, atlas, arrivals, drawn_m[free], motion, seed, report=lambda share, words: report(share / 2, words)
    )
    size_m = (box_m[1] - box_m[0])[:2].clip(1e-3)
    shape = np.append(np.round(size_m * np.sqrt(places / size_m.prod())).clip(1, places), 1).astype(int)
    grid_m = cell_centres(box_m, shape)
    grid_m[:, 2] = rng.uniform(box_m[0, 2], box_m[1, 2], len(grid_m))
    (free, arrivals), errors_m = listen(grid_m), []
    for lost in range(-1, len(site.stations)):
        report(0.5 + (lost + 1) / (len(site.stations) + 1) / 2, "locating")
        left = arrivals._replace(found=arrivals.found * (np.arange(len(site.stations)) != lost))
        errors_m.append(method.estimate_arrivals(left).errors_m(grid_m[free]))
    without_m = {station.name: each for station, each in zip(site.stations, errors_m[1:], strict=True)}
    return Plan(
        site, (shape[0], shape[1]), free, grid_m[free], (arrivals.found > 0).sum(axis=1), errors_m[0], without_m
    )


def write_plan(plan: Plan, path: PathLike) -> None:
    """A picture or a table, by the extension."""
    cases = [plan.error_m, *plan.error_without_m.values()]
    if Path(path).suffix.lower() in (".png", ".svg", ".pdf"):
        from cellfix.evaluation.figures import save_figure
        from cellfix.evaluation.floor_figure import floor_figure

        maps_m = np.full((len(cases), np.prod(plan.shape)), np.nan)
        maps_m[:, plan.cell] = cases
        panels = list(zip(plan.scores(), maps_m.reshape(-1, *plan.shape), strict=True))
        save_figure(floor_figure(plan.site, floor_plan(plan.site), panels), path)
        return
    names = ["error_m", *(f"error_without_{name}_m" for name in plan.error_without_m)]
    columns = dict(zip(("x_m", "y_m", "z_m"), plan.position_m.T.round(3), strict=True)) | {
        "stations_heard": plan.stations_heard
    }
    columns |= {name: np.where(each < MISSED_M, each.round(3), np.nan) for name, each in zip(names, cases, strict=True)}
    write_table(pl.DataFrame(columns).fill_nan(None), path)
