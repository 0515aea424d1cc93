"""One run of `csi train`: the steps that training with labels and training without them share."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from cellfix.csi.channels import Csi, Indices, batches
from cellfix.csi.dataset import Dataset
from cellfix.csi.impairments import Impairments
from cellfix.csi.model import Check, Description, Model, Score
from cellfix.csi.multipath.arrivals import MIN_SUBCARRIERS, Arrivals, find_arrivals, tap_m
from cellfix.csi.multipath.atlas import Atlas, Trace, build_atlas, echo_shift
from cellfix.csi.multipath.estimator import Multipath, fit_multipath
from cellfix.csi.multipath.findings import describe_radios
from cellfix.csi.multipath.motion import Motion
from cellfix.csi.networks import DEFAULT_NETWORK, MULTIPATH
from cellfix.csi.progress import Report
from cellfix.csi.recipe import DEFAULT_MINUTES, Recipe
from cellfix.csi.scaling import measure_scaling
from cellfix.csi.splits import TooFewFixesError
from cellfix.csi.survey import labels_m, search_box_m
from cellfix.csi.timing import FirstPaths, can_time, first_paths, measure_usual
from cellfix.site.frame import Floats
from cellfix.site.stations import Site

Tracing = Callable[[Site, Floats], Trace | str]  # a site and a box to its tracer, or to the reason for none

_CALIBRATION_LINKS = 15_000
_CALIBRATION_SHARE = 0.6  # of the minutes, at most


@dataclass(frozen=True, eq=False)
class Job:
    data: Dataset
    recipe: Recipe
    start: Model | None
    tracing: Tracing | None
    checkpoint: Path | None
    report: Report
    began_s: float = field(default_factory=time.monotonic)
    began_cpu_s: float = field(default_factory=time.process_time)

    @property
    def site(self) -> Site:
        return self.data.site

    @property
    def impairments(self) -> Impairments | None:
        return self.recipe.impairments if self.data.traced else None

    @property
    def calibration_samples(self) -> int:
        return _CALIBRATION_LINKS // len(self.site.stations)

    @cached_property
    def label_m(self) -> Floats:
        return labels_m(self.data)

    def can_match(self, fewest_placed: int) -> bool:
        placed = np.isfinite(self.site.station_positions_m[:, 0]).sum()
        return bool(placed >= fewest_placed) and self.site.subcarriers >= MIN_SUBCARRIERS

    def received(self, rows: Indices) -> Iterator[Csi]:
        """The samples' CSI in batches, impaired if it is traced. The same rows give the same CSI."""
        for batch in batches(self.site, len(rows)):
            csi = self.data.csi(rows[batch])
            if self.impairments:
                self.impairments.apply(self.site, csi, np.random.default_rng([self.recipe.seed, rows[batch[0]]]))
            yield csi

    def motion(self, rows: Indices) -> Motion:
        time_s, device = self.data.samples.time_s, self.data.samples.device
        return Motion(None if time_s is None else time_s[rows], None if device is None else device[rows], len(rows))

    def multipath(self, rows: Indices, report: Report) -> tuple[Multipath, Arrivals, list[str]]:
        """The method, calibrated on these samples; their arrivals; and what was found."""
        site, label_m, ports = self.site, self.label_m[rows], np.array([array.ports for array in self.site.arrays])
        arrivals = Arrivals.join([find_arrivals(csi, ports) for csi in self.received(rows)])
        if not arrivals.found.any():
            raise TooFewFixesError(f"{self.data.source}: no station heard its samples: the CSI is all zeros, or noise")
        known = self.start.arrays.get(MULTIPATH) if self.start else None
        judge = Multipath.from_arrays(site, known).solver.judge if known else None
        (atlas, source), motion, seed = self._atlas(), self.motion(rows), self.recipe.seed
        until_s = self.began_s + 60 * _CALIBRATION_SHARE * (self.recipe.minutes or DEFAULT_MINUTES)
        method = fit_multipath(
            site, atlas, arrivals, label_m, motion, seed, judge=judge, deadline_s=until_s, report=report
        )
        position_m = np.where(np.isnan(label_m), method.estimate_arrivals(arrivals).position_m, label_m)
        if shift_m := echo_shift(atlas, method.solver.atlas) * tap_m(site):
            source += f"; a quarter were {shift_m:.2f} m off or more, and the walls were moved to suit"
        return method, arrivals, [source, *describe_radios(method.solver, arrivals, position_m)]

    def _atlas(self) -> tuple[Atlas, str]:
        box_m, scene = search_box_m(self.site, self.label_m), self.site.scene or ""
        trace = self.tracing(self.site, box_m) if self.tracing and scene else "the site has no scene"
        if isinstance(trace, str):
            return build_atlas(self.site, box_m), f"echoes are not used: {trace}"
        return build_atlas(self.site, box_m, trace), f"echoes are foretold by tracing {Path(scene).name}"

    def model(self, method: str, arrays: dict[str, np.ndarray], rows: Indices, findings: Sequence[str] = ()) -> Model:
        """Of a method that is not a network."""
        description = Description(
            site=self.site,
            network=method,
            options={},
            scaling=measure_scaling(self.data, rows, self.impairments),
            impairments=self.impairments,
            traced=self.data.traced,
            findings=tuple(findings),
        )
        return Model(description, b"", b"", arrays={method: arrays})

    def finished(self, model: Model, scores: tuple[Score, ...], rows: Indices, fixes_m: Floats) -> Model:
        """With its scores, and with how each station's first paths usually look at its own fixes of `rows`."""
        description, usual, history = model.description, None, model.description.history
        if can_time(description.site) and description.network in (MULTIPATH, DEFAULT_NETWORK):
            parts = zip(self.received(rows), batches(self.site, len(rows)), strict=True)
            seen = [first_paths(self.site, csi, fixes_m[batch]) for csi, batch in parts]
            usual = measure_usual(FirstPaths(*map(np.concatenate, zip(*seen, strict=True))))
        if scores and not history:
            spent = {"wall_s": time.monotonic() - self.began_s, "cpu_s": time.process_time() - self.began_cpu_s}
            history = (Check(samples_seen=len(self.data), **spent, **scores[0].model_dump(exclude={"method"})),)
        changes = {"scores": scores, "usual": usual, "history": history}
        return replace(model, description=description.model_copy(update=changes))
