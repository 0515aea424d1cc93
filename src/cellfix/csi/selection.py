"""Training a model: fit each method that the data allows, score all on the same held-out samples, and keep the best."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cellfix.csi.channels import Indices, batches
from cellfix.csi.dataset import Dataset
from cellfix.csi.fingerprints import fit_fingerprints, fit_guard
from cellfix.csi.fixes import Estimates
from cellfix.csi.methods import load_estimator
from cellfix.csi.model import Check, Description, Model, Score
from cellfix.csi.multipath.arrivals import MIN_SUBCARRIERS, Arrivals, find_arrivals, tap_m
from cellfix.csi.multipath.atlas import Atlas, Trace, build_atlas, echo_shift
from cellfix.csi.multipath.estimator import Multipath, fit_multipath
from cellfix.csi.multipath.findings import describe_radios
from cellfix.csi.multipath.motion import Motion
from cellfix.csi.networks import DEFAULT_NETWORK, FINGERPRINTS, GUARD, METHODS, MULTIPATH, NETWORKS
from cellfix.csi.prints import Prints, take_prints
from cellfix.csi.progress import Report, silent
from cellfix.csi.recipe import DEFAULT_MINUTES, Recipe
from cellfix.csi.scaling import measure_scaling
from cellfix.csi.splits import MIN_VALIDATION, TooFewFixesError, check_length, split
from cellfix.csi.survey import in_runs, labels_m, received, search_box_m, thinned
from cellfix.csi.timing import FirstPaths, can_time, first_paths, measure_usual
from cellfix.errors import InputError, require_extra
from cellfix.site.frame import Floats
from cellfix.site.stations import Site, Station

Tracing = Callable[[Site, Floats], Trace | str]  # a site and a box to its tracer, or to the reason for none

_CALIBRATION_LINKS, _PRINT_VALUES, _MOST_PRINTS, _HELD = 15_000, 16_000_000, 20_000, 1000
_CALIBRATION_SHARE = 0.6  # of the minutes, at most
_PASS_SHARE = 0.05  # of a recording, on each side of a sample
_WORTH_A_BACKUP = 0.9
_FEWEST_FIXED, _LEAST_SPREAD_TAPS, _WORST_SWAY_TAPS = 0.7, 1.0, 0.5  # for a calibration with no labels to count


class Candidate(NamedTuple):
    model: Model
    held: Estimates
    score: Score


def train_best(
    data: Dataset,
    recipe: Recipe,
    *,
    start: Model | None = None,
    tracing: Tracing | None = None,
    checkpoint: Path | None = None,
    report: Report = silent,
) -> Model:
    """A method that `recipe` names, or a paper's network that `start` is, is kept even where another does better."""
    if recipe.network not in (None, *METHODS):
        raise InputError(f"there is no network '{recipe.network}'; choose from {', '.join(METHODS)}")
    if start:
        start.check_site(data.site, data.source)
        if recipe.options or recipe.network not in (None, start.description.network):
            raise InputError(
                f"{start.source}: it is a {start.description.network}, and training it further cannot reshape it"
            )
    if recipe.options and recipe.network not in (None, *NETWORKS):
        raise InputError(f"--option sizes a network, and {recipe.network} is not one")
    recipe.check_for(data.traced, data.source)
    check_length(data.source, len(data))
    job = _Job(data, recipe, start, tracing, checkpoint, report)
    return job.with_labels() if np.isfinite(job.label_m[:, 0]).any() else job.without_labels()


class _Job:
    def __init__(
        self,
        data: Dataset,
        recipe: Recipe,
        start: Model | None,
        tracing: Tracing | None,
        checkpoint: Path | None,
        report: Report,
    ) -> None:
        self.data, self.site, self.recipe, self.start = data, data.site, recipe, start
        self.tracing, self.checkpoint, self.report = tracing, checkpoint, report
        self.began_s, self.began_cpu_s, self.label_m = time.monotonic(), time.process_time(), labels_m(data)
        self.placed = int(np.isfinite(self.site.station_positions_m[:, 0]).sum())
        self.can_match = self.placed >= 2 and self.site.subcarriers >= MIN_SUBCARRIERS

    def without_labels(self) -> Model:
        source = self.data.source
        if not (self.can_match and self.placed >= 3) or self.recipe.network not in (None, MULTIPATH):
            raise InputError(
                f"{source}: it has no positions. Training without them takes the {MULTIPATH} method, "
                f"{MIN_SUBCARRIERS} subcarriers, and a position_m for three stations; or import it with --poses"
            )
        rows = in_runs(self.data, _CALIBRATION_LINKS // len(self.site.stations))
        method, arrivals, findings = self._multipath(rows, self.label_m[rows], self.report)
        found = method.estimate_arrivals(arrivals)
        sway_m = found.errors_m(self._motion(rows).path_m(found))[found.fixed]
        sway_m, tap = sway_m[np.isfinite(sway_m)], tap_m(self.site)
        if (
            found.fixed.sum() < _FEWEST_FIXED * arrivals.found.any(axis=1).sum()
            or not found.fixed.any()
            or (len(sway_m) and np.median(sway_m) > _WORST_SWAY_TAPS * tap)
        ):
            raise InputError(
                f"{source}: no calibration makes its samples fit the site. Check the stations' order and positions, "
                "the subcarriers' order and spacing, and that the CSI is not conjugated; or import it with --poses"
            )
        if (
            np.ptp(np.percentile(found.position_m[found.fixed, :2], [10, 90], axis=0), axis=0).min()
            < _LEAST_SPREAD_TAPS * tap
        ):
            raise InputError(
                f"{source}: the device stays in one place or on one line, where a station's delay cannot be told from "
                "a distance; record it moving about the site, or import it with --poses"
            )
        position_m = np.full_like(self.label_m, np.nan)
        position_m[rows] = found.position_m
        self.data = replace(self.data, samples=replace(self.data.samples, position_m=position_m))
        model = self._model(MULTIPATH, method.arrays(), rows[found.fixed], findings)
        scores = (Score.of(f"{MULTIPATH}, off its own path", sway_m),) if len(sway_m) else ()
        return self._finished(model, scores, rows, found)

    def with_labels(self) -> Model:
        recipe, start, site = self.recipe, self.start, self.site
        self.training, held = split(self.data, recipe.split, recipe.seed)
        self.held = held[:_HELD]
        known = start.description.network if start else None
        named = recipe.network or (known if known in NETWORKS and known != DEFAULT_NETWORK else None)
        named = named or (DEFAULT_NETWORK if recipe.options else None)
        if named in (None, *NETWORKS):
            require_extra("train", "torch", "safetensors", "onnx")
        if named == MULTIPATH and not self.can_match:
            raise InputError(
                f"{self.data.source}: {MULTIPATH} needs {MIN_SUBCARRIERS} subcarriers and two placed stations"
            )
        measure_scaling(self.data, self.training)  # it refuses silence, and a survey of one place
        most = min(_MOST_PRINTS, _PRINT_VALUES // (len(site.stations) * (300 + 5 * site.antennas)))
        surveyed = thinned(self.training, most)
        survey, held_prints = self._prints(surveyed), self._prints(self.held)
        if self._audible.sum() < MIN_VALIDATION // 2:
            raise InputError(f"{self.data.source}: stations heard only {self._audible.sum()} of its validation samples")
        true_m, heard_prints = self.data.position_m, held_prints.take(self._audible)
        asked, rank = self.held[self._audible], np.argsort(in_runs(self.data, len(self.data)))
        same_pass = np.abs(rank[asked, None] - rank[surveyed]) < _PASS_SHARE * len(rank)
        nearest = fit_fingerprints(survey, true_m[surveyed], heard_prints, true_m[asked], same_pass)
        # Once the settings are chosen, the held-out samples are worth as much as the rest.
        whole = nearest.holding(Prints.join([survey, held_prints]), true_m[np.append(surveyed, self.held)]).arrays()
        by_prints = self._scored(self._model(FINGERPRINTS, whole, self.training), nearest.estimate_prints(held_prints))
        candidates = [by_prints]
        if named == MULTIPATH or (named is None and self.can_match and (site.has_drawing or not self.data.traced)):
            with suppress(*[] if named else [TooFewFixesError]):
                candidates.append(self._labelled_multipath())
        if named in (None, *NETWORKS):
            candidates += self._networks(named, candidates)
        wanted = [each for each in candidates if named in (None, each.model.description.network)]
        best, scores = min(wanted, key=lambda each: each.score.cost), [each.score for each in candidates]
        model = best.model
        if named in NETWORKS and named != DEFAULT_NETWORK:
            guard = fit_guard(survey, true_m[surveyed], heard_prints, best.held.position_m[self._audible])
            model = replace(model, arrays={GUARD: guard.arrays()})
        elif named is None and best is not by_prints:
            both = self._scored(model, best.held.or_else(by_prints.held), f"{best.score.method} with {FINGERPRINTS}")
            if both.score.cost < _WORTH_A_BACKUP * best.score.cost:
                best, model = both, replace(model, arrays=model.arrays | {FINGERPRINTS: whole})
                scores.append(both.score)
        others = sorted((each for each in scores if each is not best.score), key=lambda each: each.cost)
        return self._finished(model, (best.score, *others), self.held, best.held)

    def _prints(self, rows: Indices) -> Prints:
        return Prints.join(
            [take_prints(csi) for csi in received(self.data, rows, self.recipe.impairments, self.recipe.seed)]
        )

    def _motion(self, rows: Indices) -> Motion:
        time_s, device = self.data.samples.time_s, self.data.samples.device
        return Motion(None if time_s is None else time_s[rows], None if device is None else device[rows], len(rows))

    def _atlas(self) -> tuple[Atlas, str]:
        box_m = search_box_m(self.site, self.label_m)
        trace = self.tracing(self.site, box_m) if self.tracing and self.site.scene else "the site has no scene"
        if isinstance(trace, str):
            return build_atlas(self.site, box_m), f"echoes are not used: {trace}"
        return build_atlas(
            self.site, box_m, trace
        ), f"echoes are foretold by tracing {Path(self.site.scene or '').name}"

    def _multipath(self, rows: Indices, label_m: Floats, report: Report) -> tuple[Multipath, Arrivals, list[str]]:
        recipe, site, ports = self.recipe, self.site, np.array([array.ports for array in self.site.arrays])
        arrivals = Arrivals.join(
            [find_arrivals(csi, ports) for csi in received(self.data, rows, recipe.impairments, recipe.seed)]
        )
        if not arrivals.found.any():
            raise TooFewFixesError(f"{self.data.source}: no station heard its samples: the CSI is all zeros, or noise")
        known = self.start.arrays.get(MULTIPATH) if self.start else None
        judge = Multipath.from_arrays(site, known).solver.judge if known else None
        atlas, source = self._atlas()
        deadline_s = self.began_s + 60 * _CALIBRATION_SHARE * (recipe.minutes or DEFAULT_MINUTES)
        method = fit_multipath(
            site,
            atlas,
            arrivals,
            label_m,
            self._motion(rows),
            recipe.seed,
            judge=judge,
            deadline_s=deadline_s,
            report=report,
        )
        position_m = np.where(np.isnan(label_m), method.estimate_arrivals(arrivals).position_m, label_m)
        if shift_m := echo_shift(atlas, method.solver.atlas) * tap_m(site):
            source += f"; a quarter were {shift_m:.2f} m off or more, and the walls were moved to suit"
        return method, arrivals, [source, *describe_radios(method.solver, arrivals, position_m)]

    def _labelled_multipath(self) -> Candidate:
        rows = np.sort(thinned(self.training, _CALIBRATION_LINKS // len(self.site.stations)))
        method, _, findings = self._multipath(rows, self.label_m[rows], lambda share, words: self.report(0, words))
        return self._scored(self._model(MULTIPATH, method.arrays(), rows, findings))

    def _networks(self, named: str | None, rivals: list[Candidate]) -> list[Candidate]:
        from cellfix.csi.training import train

        recipe, start = self.recipe, self.start if self.start and self.start.graph else None
        versions = {named or DEFAULT_NETWORK: self.data}
        if (
            named is None
            and len(rivals) > 1
            and not (self.data.traced or start)
            and rivals[1].score.cost > rivals[0].score.cost
        ):
            # The geometry explains less than likeness does, so the stations' places may be wrong.
            unplaced = tuple(Station(name=each.name, array=each.array) for each in self.site.stations)
            site = self.site.model_copy(update={"stations": unplaced})
            versions[f"{DEFAULT_NETWORK}, stations' places ignored"] = replace(self.data, site=site)
        if named is None and self.site.subcarriers < 8:
            return []
        spent_s, found = time.monotonic() - self.began_s, list[Candidate]()
        for number, (name, data) in enumerate(versions.items()):
            rival_m = np.inf if named else min(each.score.cost for each in rivals + found)
            checkpoint = self.checkpoint and self.checkpoint.with_suffix(
                f"{'.unplaced' * number}{self.checkpoint.suffix}"
            )
            share = {"spent_s": spent_s, "share": 1 / len(versions), "rival_m": rival_m}
            try:
                model = train(data, recipe, start=start, checkpoint=checkpoint, report=self.report, **share)
            except TooFewFixesError:
                if named:
                    raise
                continue
            found.append(self._scored(model, name=name))
        return found

    def _model(
        self, method: str, arrays: dict[str, np.ndarray], rows: Indices, findings: list[str] | None = None
    ) -> Model:
        impairments = self.recipe.impairments if self.data.traced else None
        description = Description(
            site=self.site,
            network=method,
            options={},
            scaling=measure_scaling(self.data, rows, impairments),
            impairments=impairments,
            traced=self.data.traced,
            findings=tuple(findings or ()),
        )
        return Model(description, b"", b"", arrays={method: arrays})

    def _scored(self, model: Model, held: Estimates | None = None, name: str = "") -> Candidate:
        if held is None:
            estimate = load_estimator(model, 0)
            held = Estimates.join(
                [estimate(csi) for csi in received(self.data, self.held, self.recipe.impairments, self.recipe.seed)]
            )
        errors_m = held.errors_m(self.data.position_m[self.held])
        return Candidate(model, held, Score.of(name or model.description.network, errors_m[self._audible]))

    @cached_property
    def _audible(self) -> np.ndarray:
        return np.concatenate(
            [
                csi.any(axis=(1, 2, 3))
                for csi in received(self.data, self.held, self.recipe.impairments, self.recipe.seed)
            ]
        )

    def _finished(self, model: Model, scores: tuple[Score, ...], rows: Indices, found: Estimates) -> Model:
        """With its scores, and with how late each station's first paths usually are at its own fixes."""
        description, usual = model.description, None
        if can_time(description.site) and description.network in (MULTIPATH, DEFAULT_NETWORK):
            parts = zip(
                received(self.data, rows, self.recipe.impairments, self.recipe.seed),
                batches(self.site, len(rows)),
                strict=True,
            )
            seen = [first_paths(self.site, csi, found.position_m[batch]) for csi, batch in parts]
            usual = measure_usual(FirstPaths(*map(np.concatenate, zip(*seen, strict=True))))
        history = description.history
        if not history and scores:
            spent = {"wall_s": time.monotonic() - self.began_s, "cpu_s": time.process_time() - self.began_cpu_s}
            best = scores[0]
            history = (
                Check(
                    samples_seen=len(self.data), median_m=best.median_m, p90_m=best.p90_m, mean_m=best.mean_m, **spent
                ),
            )
        return replace(
            model, description=description.model_copy(update={"scores": scores, "usual": usual, "history": history})
        )
