"""The unit of tracing work. A chunk depends only on its arguments, so any thread or machine gives the same one."""

from functools import lru_cache
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from cellfix.csi.channels import Paths
from cellfix.errors import InputError
from cellfix.simulation.raytrace.fast import FastTracer
from cellfix.simulation.raytrace.scene import MITSUBA_LOCK
from cellfix.simulation.raytrace.stock import StockTracer
from cellfix.site.frame import Floats
from cellfix.site.stations import Point, Settings, Site

Box = tuple[Point, Point]

_MAX_DRAWS = 200  # rounds of drawing, before an area counts as unheard
_FEW = 50  # positions, that may all be unheard by chance


class Solver(Settings):
    """Which solver traces, and what it includes besides the direct path and specular reflections."""

    name: Literal["fast", "stock"] = "fast"
    rays: int | None = Field(default=None, ge=100, le=10_000_000)  # per station
    diffraction: bool = False
    refraction: bool = False
    scattering: float = Field(default=0.0, ge=0, le=1)

    @model_validator(mode="after")
    def _within_reach(self) -> Self:
        if self.name == "fast" and (self.diffraction or self.refraction or self.scattering):
            raise ValueError("diffraction, refraction and scattering need --solver stock")
        return self

    @property
    def chunk_size(self) -> int:
        """The positions that take a few seconds at most."""
        return 10_000 if self.name == "fast" else 100


def tracer_for(site: Site, solver: Solver, box_m: Box) -> FastTracer | StockTracer:
    """The tracer, built once in each process."""
    with MITSUBA_LOCK:
        return _build_tracer(site, solver, box_m)


@lru_cache(maxsize=1)
def _build_tracer(site: Site, solver: Solver, box_m: Box) -> FastTracer | StockTracer:
    if solver.name == "fast":
        return FastTracer(site, np.array(box_m, float), solver.rays or 1_000_000)
    return StockTracer(site, solver.rays or 100_000, solver.diffraction, solver.refraction, solver.scattering)


def trace_given(site: Site, solver: Solver, box_m: Box, positions_m: Floats) -> tuple[Floats, Paths]:
    """Trace these positions, heard or not."""
    return positions_m, tracer_for(site, solver, box_m).trace(positions_m)


def trace_drawn(
    site: Site, solver: Solver, box_m: Box, count: int, seed: int, chunk: int, heard_only: bool = False
) -> tuple[Floats, Paths]:
    """Trace `count` positions, uniform over the part of the box where a device could be, or that a station hears."""
    tracer, rng = tracer_for(site, solver, box_m), np.random.default_rng([seed, chunk])
    found_m, parts, missing = [], [], count
    for _ in range(_MAX_DRAWS):
        positions_m = rng.uniform(*box_m, (max(missing + 5, 50), 3))
        paths = tracer.trace(positions_m)
        keep = paths.count.any(axis=1) | (
            tracer.geometry.free(positions_m, site.station_positions_m) & (not heard_only)
        )
        keep &= np.cumsum(keep) <= missing
        found_m.append(positions_m[keep])
        parts.append(paths.select(keep))
        if not (missing := missing - int(keep.sum())):
            if any(part.count.any() for part in parts) or count < _FEW:
                return np.concatenate(found_m), Paths.join(parts)
            break
    raise InputError(
        f"scene {site.scene}: hardly any of the area from {box_m[0]} to {box_m[1]} is free and heard by a station; "
        "check the area, and that the stations are not inside buildings"
    )
