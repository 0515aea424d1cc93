"""Training a model: fit each method that the data allows, score all on the same held-out samples, and keep the best."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cellfix.csi.dataset import Dataset
from cellfix.csi.fingerprints import fit_fingerprints, fit_guard
from cellfix.csi.fixes import Estimates
from cellfix.csi.job import Job, Tracing
from cellfix.csi.methods import load_estimator
from cellfix.csi.model import Model, Score
from cellfix.csi.multipath.arrivals import MIN_SUBCARRIERS
from cellfix.csi.networks import DEFAULT_NETWORK, FINGERPRINTS, GUARD, METHODS, MULTIPATH, NETWORKS
from cellfix.csi.networks.geometric import MIN_SUBCARRIERS as NETWORK_SUBCARRIERS
from cellfix.csi.prints import Prints, take_prints
from cellfix.csi.progress import Report, silent
from cellfix.csi.recipe import Recipe
from cellfix.csi.scaling import measure_scaling
from cellfix.csi.splits import MIN_VALIDATION, TooFewFixesError, check_length, split
from cellfix.csi.survey import in_runs, thinned
from cellfix.csi.unlabelled import train_unlabelled
from cellfix.errors import InputError, require_extra
from cellfix.site.stations import Station

_PRINT_VALUES, _MOST_PRINTS, _HELD = 16_000_000, 20_000, 1000
_PASS_SHARE = 0.05  # of a recording, on each side of a sample
_WORTH_A_BACKUP = 0.9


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
    job = Job(data, recipe, start, tracing, checkpoint, report)
    return _Contest(job).winner() if np.isfinite(job.label_m[:, 0]).any() else train_unlabelled(job)


def _named_method(job: Job) -> str | None:
    known = job.start.description.network if job.start else None
    named = job.recipe.network or (known if known in NETWORKS and known != DEFAULT_NETWORK else None)
    named = named or (DEFAULT_NETWORK if job.recipe.options else None)
    if named in (None, *NETWORKS):
        require_extra("train", "torch", "safetensors", "onnx")
    if named == MULTIPATH and not job.can_match(2):
        raise InputError(f"{job.data.source}: {MULTIPATH} needs {MIN_SUBCARRIERS} subcarriers and two placed stations")
    return named


class _Contest:
    def __init__(self, job: Job) -> None:
        self.job, self.named, data = job, _named_method(job), job.data
        self.training, held = split(data, job.recipe.split, job.recipe.seed)
        measure_scaling(data, self.training)  # it refuses silence, and a survey of one place
        most = min(_MOST_PRINTS, _PRINT_VALUES // (len(job.site.stations) * (300 + 5 * job.site.antennas)))
        self.surveyed, self.held = thinned(self.training, most), held[:_HELD]
        self.survey, self.held_prints = (
            Prints.join(list(map(take_prints, job.received(rows)))) for rows in (self.surveyed, self.held)
        )
        self.audible = self.held_prints.heard.sum(axis=1) > 0
        if self.audible.sum() < MIN_VALIDATION // 2:
            raise InputError(f"{data.source}: stations heard only {self.audible.sum()} of its validation samples")

    def winner(self) -> Model:
        job, named = self.job, self.named
        candidates = [by_prints := self._fingerprints()]
        if named == MULTIPATH or (named is None and job.can_match(2) and (job.site.has_drawing or not job.data.traced)):
            with suppress(*[] if named else [TooFewFixesError]):
                candidates.append(self._multipath())
        if named in NETWORKS or (named is None and job.site.subcarriers >= NETWORK_SUBCARRIERS):
            candidates += self._networks(candidates)
        wanted = [each for each in candidates if named in (None, each.model.description.network)]
        best = min(wanted, key=lambda each: each.score.cost)
        if named in NETWORKS and named != DEFAULT_NETWORK:
            best = best._replace(model=self._guarded(best))
        elif named is None and best is not by_prints:
            model = replace(best.model, arrays=best.model.arrays | by_prints.model.arrays)
            both = self._scored(model, best.held.or_else(by_prints.held), f"{best.score.method} with {FINGERPRINTS}")
            best = both if both.score.cost < _WORTH_A_BACKUP * best.score.cost else best
        others = sorted((each.score for each in candidates if each.score is not best.score), key=lambda each: each.cost)
        return job.finished(best.model, (best.score, *others), self.held, best.held.position_m)

    def _fingerprints(self) -> Candidate:
        data, asked = self.job.data, self.held[self.audible]
        true_m, rank = data.position_m, np.argsort(in_runs(data, len(data)))
        same_pass = np.abs(rank[asked, None] - rank[self.surveyed]) < _PASS_SHARE * len(rank)
        heard = self.held_prints.take(self.audible)
        nearest = fit_fingerprints(self.survey, true_m[self.surveyed], heard, true_m[asked], same_pass)
        # Once the settings are chosen, the held-out samples are worth as much as the rest.
        whole = nearest.holding(Prints.join([self.survey, heard]), true_m[np.append(self.surveyed, asked)])
        model = self.job.model(FINGERPRINTS, whole.arrays(), self.training)
        return self._scored(model, nearest.estimate_prints(self.held_prints))

    def _multipath(self) -> Candidate:
        job, rows = self.job, np.sort(thinned(self.training, self.job.calibration_samples))
        method, _, findings = job.multipath(rows, lambda share, words: job.report(0, words))
        return self._scored(job.model(MULTIPATH, method.arrays(), rows, findings))

    def _networks(self, rivals: list[Candidate]) -> list[Candidate]:
        from cellfix.csi.training import train

        job, start = self.job, self.job.start if self.job.start and self.job.start.graph else None
        versions = {self.named or DEFAULT_NETWORK: (job.data, job.checkpoint)}
        if not (self.named or job.data.traced or start) and rivals[-1].score.cost > rivals[0].score.cost:
            # The geometry explains less than likeness does, so the stations' places may be wrong.
            unplaced = tuple(Station(name=each.name, array=each.array) for each in job.site.stations)
            data = replace(job.data, site=job.site.model_copy(update={"stations": unplaced}))
            versions[f"{DEFAULT_NETWORK}, stations' places ignored"] = (
                data,
                job.checkpoint and second_checkpoint(job.checkpoint),
            )
        budget, found = {"spent_s": time.monotonic() - job.began_s, "share": 1 / len(versions)}, list[Candidate]()
        for name, (data, checkpoint) in versions.items():
            budget["rival_m"] = np.inf if self.named else min(each.score.cost for each in rivals + found)
            with suppress(*[] if self.named else [TooFewFixesError]):
                model = train(data, job.recipe, start=start, checkpoint=checkpoint, report=job.report, **budget)
                found.append(self._scored(model, name=name))
        return found

    def _guarded(self, network: Candidate) -> Model:
        heard, fixes_m = self.held_prints.take(self.audible), network.held.position_m[self.audible]
        guard = fit_guard(self.survey, self.job.data.position_m[self.surveyed], heard, fixes_m)
        return replace(network.model, arrays={GUARD: guard.arrays()})

    def _scored(self, model: Model, held: Estimates | None = None, name: str = "") -> Candidate:
        if held is None:
            held = Estimates.join(list(map(load_estimator(model, 0), self.job.received(self.held))))
        errors_m = held.errors_m(self.job.data.position_m[self.held])[self.audible]
        return Candidate(model, held, Score.of(name or model.description.network, errors_m))


def second_checkpoint(first: Path) -> Path:
    return first.with_suffix(f".unplaced{first.suffix}")
