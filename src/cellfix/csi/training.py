"""The one training loop for every network."""

import hashlib
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cellfix.csi.channels import Indices, Paths, as_pairs, batches, heard, stations_in_sight
from cellfix.csi.checkpoint import Standing, load_checkpoint, save_checkpoint
from cellfix.csi.cores import Map, made_ahead, memory_kept, side_by_side
from cellfix.csi.dataset import Dataset
from cellfix.csi.export import Calibrated, build_network, export_model, restore_network
from cellfix.csi.fixes import MISSED_M
from cellfix.csi.model import Check, Description, Model
from cellfix.csi.networks import DEFAULT_NETWORK, network_class
from cellfix.csi.progress import Report, silent
from cellfix.csi.recipe import DEFAULT_MINUTES, DEFAULT_PASSES, EPOCH_SAMPLES, Recipe
from cellfix.csi.scaling import carried_over, measure_scaling, spread_over
from cellfix.csi.soap import Soap
from cellfix.csi.splits import MIN_VALIDATION, TooFewFixesError, split
from cellfix.errors import InputError
from cellfix.site.frame import Floats

_CHECKS, _CHECK_SAMPLES = 7, 1000  # the paper tests on 1,000 positions every 20 of its 140 epochs
_CHECKPOINT_EVERY_S = 30.0
_SUSPENDED_S = 2.0
_HOPELESS, _MANY_PASSES = (4.0, 1.8), 30  # times a rival's error that ends a run, before and after so many passes
_CLEARLY_BETTER = 0.9  # earlier weights are kept over the last only if they beat them by more than a check's own noise
_WARM_UP, _COOL_DOWN = 0.02, 0.7  # shares of the budget
_QUIET_SHARE = 0.06  # of impaired training samples, so that a better radio is no surprise
_FURTHER_SHARE = 0.1  # of the learning rate, for a model that is trained already
_ORDER, _BATCH, _VALIDATION, _PREPARATION = range(4)  # independent random streams
_REPEATS = (5, 5, 3, 2, 1)  # draws of a position in each pass, by the stations in sight
_OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, betas=(0.9, 0.99), weight_decay=0.01, fused=True),
    "soap": Soap,
}
_SMALLEST_SHARD = 2**17  # values of CSI that are worth a thread

Lesson = tuple[int, Any, Tensor]  # the samples seen after it, the network's inputs, and the positions


def train(
    data: Dataset,
    recipe: Recipe,
    *,
    start: Model | None = None,
    checkpoint: Path | None = None,
    report: Report = silent,
    spent_s: float = 0.0,
    share: float = 1.0,
    rival_m: float = np.inf,
) -> Model:
    """Train a new network, or `start` further. A run that finds its own `checkpoint` goes on from there.

    It has a `share` of the minutes that are left after `spent_s`, and gives up if it stays far behind `rival_m`.
    """
    run = _Run(data, recipe, start, rival_m)
    run.optimise(checkpoint, report, spent_s, share)
    description = run.description.model_copy(update={"history": run.standing.history})
    return export_model(description, Calibrated(run.network, *run.validate(run.validation)))


def learning_rate_share(done: float) -> float:
    """A short rise, a plateau and a straight fall to zero, by the share of the budget that is spent."""
    return min(0.05 + done / _WARM_UP, 1.0, (1 - done) / _COOL_DOWN)


class _Run:
    def __init__(self, data: Dataset, recipe: Recipe, start: Model | None, rival_m: float) -> None:
        self.data, self.recipe, self.rival_m = data, recipe, rival_m
        self.best: dict[str, Tensor] = {}  # the weights at the best check
        self.training, self.validation = split(data, recipe.split, recipe.seed)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.description = self._describe(start)
        torch.manual_seed(recipe.seed)
        start = replace(start, description=self.description) if start else None
        self.network = (restore_network(start) if start else build_network(self.description)).to(self.device)
        if not data.traced:
            chosen = spread_over(self.training)
            known = (self._batch(chosen[batch]) for batch in batches(data.site, len(chosen)))
            self.network.fit_radios(pair for pair in known if len(pair[0]))
        rate = recipe.learning_rate or self.network.learning_rate * (_FURTHER_SHARE if start else 1)
        groups = [{"params": group, "peak_lr": rate * share} for group, share in self.network.parameter_groups()]
        self.optimiser = _OPTIMISERS[recipe.optimiser or self.network.optimiser](groups)
        self.batch_size = recipe.batch_size or self.network.batch_size
        worth = self.batch_size * int(np.prod(data.site.csi_shape)) // _SMALLEST_SHARD
        divides = self.network.divides_batches and self.device.type == "cpu"
        self.shards = max(1, min(torch.get_num_threads(), worth)) if divides else 1
        digest = hashlib.sha256((self.description.model_dump_json() + recipe.model_dump_json()).encode())
        digest.update(np.ascontiguousarray(data.position_m).data)
        digest.update(start.weights if start else b"")
        self.standing = Standing(run=digest.hexdigest())

    def _describe(self, start: Model | None) -> Description:
        data, recipe = self.data, self.recipe
        scaling = measure_scaling(data, self.training, recipe.impairments if data.traced else None)
        site, name, options = data.site, recipe.network or DEFAULT_NETWORK, recipe.options
        recipe.check_for(data.traced, data.source)
        if start:
            start.check_site(data.site, data.source)
            known = start.description
            if recipe.options or recipe.network not in (None, known.network):
                raise InputError(f"{start.source}: it is a {known.network}, and training it further cannot reshape it")
            name, scaling = known.network, carried_over(known.scaling, scaling)
            options = network_class(name).unstated_options | known.options
            site = known.site.model_copy(update={"origin": site.origin or known.site.origin})
        return Description(
            site=site,
            network=name,
            options=network_class(name).Options.checked(f"options of {name}", options).model_dump(),
            scaling=scaling,
            impairments=recipe.impairments if data.traced else None,
            traced=data.traced,
        )

    def _batch(self, samples: Indices, *stream: int, quiet_share: float = 0.0) -> tuple[Tensor, Tensor]:
        """The CSI and positions of those samples that a station heard."""
        csi, position_m = self.data.csi(samples), self.data.position_m[samples].astype(np.float32)
        if impairments := self.description.impairments:
            impairments.apply(self.data.site, csi, np.random.default_rng([self.recipe.seed, *stream]), quiet_share)
        if not (keep := heard(csi)).all():
            csi, position_m = csi[keep], position_m[keep]
        return torch.from_numpy(as_pairs(csi)).to(self.device), torch.from_numpy(position_m).to(self.device)

    def optimise(self, checkpoint: Path | None, report: Report, spent_s: float, share: float) -> None:
        recipe, count = self.recipe, len(self.training)
        if checkpoint and checkpoint.exists():
            self.standing, self.best = load_checkpoint(checkpoint, self.network, self.optimiser, self.standing.run)
        budget_samples = (recipe.epochs or np.inf) * min(EPOCH_SAMPLES, count)
        budget_s = 60 * (recipe.minutes or np.inf)
        if not recipe.epochs and not recipe.minutes:
            budget_samples, budget_s = DEFAULT_PASSES * count, 60 * DEFAULT_MINUTES
        budget_s = share * max(budget_s - spent_s, min(budget_s, 1.0))
        lessons = self._lessons(self.standing.samples_seen, budget_samples)
        ahead = self.network.prepares_ahead or self.device.type == "cuda"
        with (
            memory_kept(),
            side_by_side(self.shards) as share_out,
            closing(made_ahead(lessons) if ahead else lessons) as lessons,
        ):
            self._spend(lessons, share_out, budget_samples, budget_s, checkpoint, report)
        costs = [check.cost for check in self.standing.history]
        if min(costs) < _CLEARLY_BETTER * costs[-1]:
            self.network.load_state_dict(self.best)

    def _spend(
        self,
        lessons: Iterator[Lesson],
        share_out: Map,
        budget_samples: float,
        budget_s: float,
        checkpoint: Path | None,
        report: Report,
    ) -> None:
        began_s, began_cpu_s = time.monotonic() - self.standing.wall_s, time.process_time() - self.standing.cpu_s
        seen, history, saved_s = self.standing.samples_seen, self.standing.history, self.standing.wall_s
        done = max(seen / budget_samples, saved_s / budget_s)
        while done < 1 and not self._is_hopeless():
            seen, inputs, position_m = next(lessons)
            self._step(inputs, position_m, learning_rate_share(done), share_out)
            spent = {"wall_s": time.monotonic() - began_s, "cpu_s": time.process_time() - began_cpu_s}
            idle_s = (spent["wall_s"] - self.standing.wall_s) - (spent["cpu_s"] - self.standing.cpu_s)
            if idle_s > _SUSPENDED_S:  # Ctrl-Z or a sleeping laptop must not use up the budget
                began_s, spent["wall_s"] = began_s + idle_s, spent["wall_s"] - idle_s
            done = max(seen / budget_samples, spent["wall_s"] / budget_s)
            if checked := done >= min(1, (len(history) + 1) / _CHECKS):
                history += (self._check(seen, spent),)
                if history[-1].cost <= min(each.cost for each in history):
                    self.best = {name: value.clone() for name, value in self.network.state_dict().items()}
                # The clocks stand still during validation, or it would take all of a short budget.
                began_s, began_cpu_s = time.monotonic() - spent["wall_s"], time.process_time() - spent["cpu_s"]
            self.standing = Standing(run=self.standing.run, samples_seen=seen, history=history, **spent)
            if checkpoint and (checked or spent["wall_s"] - saved_s > _CHECKPOINT_EVERY_S):
                save_checkpoint(checkpoint, self.network, self.optimiser, self.standing, self.best)
                saved_s = spent["wall_s"]
            latest = f", validation median {history[-1].median_m:.3g} m" if history else ""
            report(min(done, 1.0), f"{seen:,} samples{latest}")

    def _is_hopeless(self) -> bool:
        history, laps = self.standing.history, self.standing.samples_seen / len(self.training)
        return len(history) > 1 and min(each.cost for each in history) > _HOPELESS[laps > _MANY_PASSES] * self.rival_m

    def _lessons(self, seen: int, budget_samples: float) -> Generator[Lesson]:
        """The batches from `seen` samples on. Each depends only on the seed and on its place in the run."""
        pool, order = self.training, None
        if self.network.favours_hidden and isinstance(paths := self.data.channels, Paths):
            in_sight = stations_in_sight(self.data.site, paths, self.data.position_m)[pool]
            pool = pool.repeat(np.take(_REPEATS, in_sight, mode="clip"))
        while seen < budget_samples:
            lap, first = divmod(seen, len(pool))
            if order is None or first == 0:
                order = np.random.default_rng([self.recipe.seed, _ORDER, lap]).permutation(pool)
            size = int(min(self.batch_size, budget_samples - seen, len(pool) - first))
            csi, position_m = self._batch(order[first : first + size], _BATCH, seen, quiet_share=_QUIET_SHARE)
            rng = np.random.default_rng([self.recipe.seed, _PREPARATION, seen])
            seen += size
            yield seen, self.network.prepare(csi, rng) if len(csi) else None, position_m

    def _step(self, inputs: Any, position_m: Tensor, rate_share: float, share_out: Map) -> None:
        if not len(position_m):
            return
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak_lr"] * rate_share
        weights, shards = list(self.network.train().parameters()), min(self.shards, len(position_m))

        def gradients(own: Any, own_m: Tensor) -> tuple[Tensor, ...]:
            return torch.autograd.grad(self.network.loss(own, own_m) * (len(own_m) / len(position_m)), weights)

        parts = share_out(
            gradients, inputs.tensor_split(shards) if shards > 1 else [inputs], position_m.tensor_split(shards)
        )
        for weight, first, *others in zip(weights, *parts, strict=True):
            weight.grad = sum(others, first).contiguous()
        if torch.nn.utils.clip_grad_norm_(weights, 1.0).isfinite():
            self.optimiser.step()

    def _check(self, seen: int, spent: dict[str, float]) -> Check:
        """A network may refuse every sample early in its training, which is no reason to end it."""
        error_m, _, share = self._errors(self.validation[:_CHECK_SAMPLES])
        error_m = np.linalg.norm(error_m, axis=1) if len(error_m) else np.array([MISSED_M])
        median_m, p90_m = np.percentile(error_m, [50, 90])
        return Check(
            samples_seen=seen, median_m=median_m, p90_m=p90_m, mean_m=error_m.mean(), fixed_share=share, **spent
        )

    def validate(self, samples: Indices) -> tuple[Floats, Floats]:
        error_m, covariance_m2, _ = self._errors(samples)
        if len(error_m) < MIN_VALIDATION // 2:
            raise TooFewFixesError(
                f"{self.data.source}: only {len(error_m)} of {len(samples)} validation samples get a fix, too few to "
                "calibrate the radius; add samples that stations heard, or lower the learning rate"
            )
        return error_m, covariance_m2

    @torch.no_grad()
    def _errors(self, samples: Indices) -> tuple[Floats, Floats, float]:
        """The error [fix, 3] and the network's covariance for the samples that get a fix, and their share."""
        errors, covariances = [np.empty((0, 3))], [np.empty((0, 3, 3))]
        for batch in batches(self.data.site, len(samples)):
            csi, position_m = self._batch(samples[batch], _VALIDATION, batch[0])
            if len(csi):
                estimate_m, covariance_m2 = self.network.eval()(csi)
                errors.append((estimate_m - position_m).cpu().numpy())
                covariances.append(covariance_m2.cpu().numpy())
        error_m, covariance_m2 = np.concatenate(errors), np.concatenate(covariances)
        fixed = np.isfinite(error_m).all(axis=1) & np.isfinite(covariance_m2).all(axis=(1, 2))
        return error_m[fixed], covariance_m2[fixed], fixed.sum() / max(len(fixed), 1)
