"""Two rounds of judging the links and solving for the position."""

from collections.abc import Iterable

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from cellfix.csi.channels import direct_response
from cellfix.csi.fixes import HEIGHT95_SIGMAS, RADIUS95_SIGMAS
from cellfix.csi.model import Scaling
from cellfix.csi.networks.base import Network
from cellfix.csi.networks.geometric import outcome as losses
from cellfix.csi.networks.geometric.arrivals import FITS, STEADIEST_FIT, ArrivalFinder, Arrivals
from cellfix.csi.networks.geometric.corruption import corrupt
from cellfix.csi.networks.geometric.kernels import common_panel
from cellfix.csi.networks.geometric.multilateration import Multilateration, Prior
from cellfix.csi.networks.geometric.offsets import phase_offsets
from cellfix.csi.networks.geometric.outcome import Estimate, Outcome
from cellfix.csi.networks.geometric.peaks import PeakFinder, Peaks
from cellfix.csi.networks.geometric.tensors import Constants, squashed
from cellfix.csi.offsets import delay_offsets
from cellfix.site.stations import Site

_SUMMARY, _JUDGE, _WAVES = 32, 64, 24
_LINK_EVIDENCE, _FIX_EVIDENCE = 15, 8
_CACHED_SAMPLES = 64


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, values: Tensor) -> Tensor:
        return values + self.layers(values)


def _quiet(inputs: int, outputs: int) -> nn.Linear:
    """An output layer that starts near zero."""
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=0.02 / inputs**0.5)
    nn.init.zeros_(layer.bias)
    return layer


class GeometricNet(Network):
    class Options(Network.Options):
        link_width: int = Field(default=96, ge=1, le=4096)
        width: int = Field(default=224, ge=1, le=4096)

    batch_size = 256
    learning_rate = 3e-3
    optimiser = "adamw"
    prepares_ahead = True
    favours_hidden = True
    waves: Tensor

    def __init__(self, site: Site, scaling: Scaling, options: Options) -> None:
        super().__init__(site, scaling, options)
        self.site, self.peaks, self.geometry = site, PeakFinder(site, scaling), Multilateration(site, scaling)
        tap_m, widest_m = self.peaks.tap_m, max(scaling.spread_m)
        self.finder = ArrivalFinder(site, self.peaks.bins, tap_m, 2 * widest_m)
        example = self.arrivals(torch.zeros(1, *site.csi_shape, 2))
        stations, link, width = len(site.stations), options.link_width, options.width
        evidence = _FIX_EVIDENCE + stations * _LINK_EVIDENCE
        self.link_input = nn.Linear(example.shape.shape[2], link, bias=False)
        self.station = nn.Parameter(0.1 * torch.randn(stations, link))
        self.link_layers = nn.Sequential(nn.SiLU(), nn.Linear(link, link), Residual(link))
        self.link_output = nn.Linear(link, _SUMMARY + _JUDGE)
        inputs = stations * (_SUMMARY + example.peaks.shape[2])
        self.first_trunk = nn.Sequential(nn.Linear(inputs, width), Residual(width), Residual(width))
        self.second_trunk, self.feedback = Residual(width), nn.Linear(2 * _WAVES + evidence, width)
        self.first_prior, self.second_prior = _quiet(width, 10), _quiet(width, 10)
        self.first_context, self.second_context = (nn.Linear(width, _JUDGE + stations * 5) for _ in range(2))
        self.corrections = _quiet(_JUDGE, 5 * (FITS + 2))
        self.second_judge, self.reweigh = nn.Linear(_LINK_EVIDENCE, _JUDGE), _quiet(_JUDGE, 5)
        self.verdict = nn.Sequential(nn.Linear(width + evidence, _JUDGE), nn.SiLU(), _quiet(_JUDGE, 3))

        self.register_buffer("waves", torch.randn(3, _WAVES) * torch.logspace(0, 1.1, _WAVES) / widest_m)
        self.fixed = Constants(
            scale_m=[*np.maximum(scaling.spread_m, 1e-3 * widest_m), 2 * tap_m],
            unit=[0.03 * tap_m, 0.02, 0.04, 0.3 * tap_m, 0.4],  # the usual errors, with a peak taken for one path
            triangle=np.eye(16)[[0, 5, 10, 15, 4, 8, 9]],
            level=np.array([[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1], [0, 0, 0]]),
            sigmas=[RADIUS95_SIGMAS, RADIUS95_SIGMAS, HEIGHT95_SIGMAS],
            identity=np.eye(3),
        )

    def forward(self, csi: Tensor) -> tuple[Tensor, Tensor]:
        arrivals, fixed = self.arrivals(csi), self.fixed
        outcome = self._run(arrivals)
        # The fit gives the ellipse its shape, a little rounded, and the learned radii give it its size.
        fitted, variance = outcome.final.covariance[:, :3, :3], _diagonal(outcome.final.covariance) @ fixed.level
        shape = 0.45 * (fitted + fitted.transpose(1, 2)) + 0.1 * variance[:, None] * fixed.identity
        factor = outcome.log_radii[:, [0, 0, 1]].exp() / (variance.sqrt() * fixed.sigmas)
        trusted = (outcome.foreign[:, None] < 0) & (arrivals.heard.amax(dim=1) > 0)
        position_m = torch.where(trusted, outcome.final.state[:, :3] + self.centre_m, torch.nan)
        return position_m, shape * factor[:, None] * factor[..., None]

    def prepare(self, csi: Tensor, rng: np.random.Generator) -> tuple[Arrivals, Tensor, Tensor]:
        narrow = self.peaks.narrow(csi).cpu()
        stressed, foreign = (torch.from_numpy(marks).to(csi.device) for marks in corrupt(narrow.numpy().view("F"), rng))
        pieces = narrow.to(csi.device).split(_CACHED_SAMPLES if csi.is_cpu else len(csi))
        peaks = Peaks(*(torch.cat(parts, dim=-1) for parts in zip(*map(self.peaks, pieces), strict=True)))
        return self.finder(peaks), stressed, foreign

    def loss(self, inputs: tuple[Arrivals, Tensor, Tensor], position_m: Tensor) -> Tensor:
        arrivals, stressed, foreign = inputs
        outcome, truth_m, near_m = self._run(arrivals), position_m - self.centre_m, 0.004 * self.peaks.tap_m
        placed = losses.position_loss(outcome, truth_m, near_m, self.finder.reach_m)
        placed = placed + losses.measurement_loss(outcome, truth_m, self.geometry)
        placed = placed + 2 * losses.radius_loss(outcome, truth_m, stressed, 0.004 * near_m)
        return (placed * ~foreign + 3 * losses.foreign_loss(outcome, foreign)).mean()

    @torch.no_grad()
    def fit_radios(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        finder, parts = self.finder, []
        for csi, position_m in batches:
            arrivals = self.arrivals(csi)
            length_m = (arrivals.single + arrivals.split[..., STEADIEST_FIT])[..., 0] + finder.delay_offset_m
            values = torch.complex(*arrivals.antennas.permute(0, 3, 2, 1)) * (1j * finder.phase_offset.T).exp()
            parts.append((torch.where(arrivals.heard[..., 0] > 0, length_m, torch.nan), values, position_m))
        lengths_m, first_paths, positions_m = (torch.cat(each).cpu().numpy() for each in zip(*parts, strict=True))
        excess_m = lengths_m - np.linalg.norm(positions_m[:, None] - self.site.station_positions_m, axis=2)
        finder.delay_offset_m.copy_(torch.from_numpy(delay_offsets(excess_m, 0.1 * finder.tap_m)))
        response = direct_response(self.site, positions_m.astype(float))
        for station, ports in enumerate(common_panel(self.site)[1]):
            unsteered = first_paths[:, station] * response[:, station, ports].conj() * (ports >= 0)
            phases = phase_offsets(unsteered[np.isfinite(excess_m[:, station]) & unsteered.any(axis=1)])
            finder.phase_offset[:, station] = torch.from_numpy(phases)

    def arrivals(self, csi: Tensor) -> Arrivals:
        return self.finder(self.peaks(self.peaks.narrow(csi)))

    def _run(self, arrivals: Arrivals) -> Outcome:
        geometry, fixed, stations = self.geometry, self.fixed, len(self.site.stations)
        usable = arrivals.heard * geometry.fixed.usable

        def weigh(doubt: Tensor) -> Tensor:
            return usable / (fixed.unit * (doubt.clamp(max=12).exp() + 4e-3))

        def context(layer: nn.Linear, trunk: Tensor) -> tuple[Tensor, Tensor]:
            shared, doubt = layer(trunk).split([_JUDGE, stations * 5], dim=1)
            return shared[:, None], 0.4 * doubt.reshape(-1, stations, 5)

        link = self.link_layers(self.link_input(arrivals.shape) + self.station)
        summary, judged = self.link_output(link).split([_SUMMARY, _JUDGE], dim=2)
        trunk = self.first_trunk(torch.cat([summary, arrivals.peaks], dim=2).flatten(1))
        shared, doubt = context(self.first_context, trunk)
        judged = judged + shared
        outputs = self.corrections(silu(judged)).reshape(-1, stations, 5, FITS + 2)
        # Each measurement is a blend of the two-path fits and of the single path with a learned correction.
        choice, correction, own_doubt = outputs.split([FITS, 1, 1], dim=3)
        choices = torch.cat([arrivals.split, correction * (2 * fixed.unit[:, None])], dim=3)
        measured = arrivals.single + (pad(4 * choice - 1, (0, 1)).softmax(dim=3) * choices).sum(dim=3)
        doubt = doubt + 3 * own_doubt[..., 0] + 1
        shift, sharpness = self.first_prior(trunk).split([3, 7], dim=1)
        prior, weight = self._prior(shift * fixed.scale_m[:3], sharpness), weigh(doubt)
        with torch.no_grad():  # at convergence, only the last step's gradient matters
            state, _ = geometry.step(geometry.linearise(measured, prior.mean), weight, prior)
        first = Estimate(prior, weight, *geometry.step(geometry.linearise(measured, state), weight, prior))

        seen = geometry.linearise(measured, first.state.detach())
        links, fix, log_sigma = self._evidence(seen.residual * usable, first)
        angle = seen.state[:, :3] @ self.waves
        trunk = trunk + self.feedback(torch.cat([angle.cos(), angle.sin(), fix, links.flatten(1)], dim=1))
        trunk = self.second_trunk(trunk)
        shared, more_doubt = context(self.second_context, trunk)
        weight = weigh(doubt + more_doubt + 3 * self.reweigh(silu(judged + self.second_judge(links) + shared)))
        shift, sharper = self.second_prior(trunk).split([3, 7], dim=1)
        reach_m = log_sigma[:, :3].exp() + 0.01 * fixed.scale_m[:3]
        prior = self._prior(seen.state[:, :3] + shift * reach_m, sharpness + sharper)
        final = Estimate(prior, weight, *geometry.step(seen, weight, prior))

        links, fix, log_sigma = self._evidence(seen.residual_at(final.state) * usable, final)
        widening, foreign = (3 * self.verdict(torch.cat([trunk, fix, links.flatten(1)], dim=1))).split([2, 1], dim=1)
        log_sigma = torch.cat([log_sigma[:, :2].amax(dim=1, keepdim=True), log_sigma[:, 2:3]], dim=1)
        return Outcome(measured, first, final, log_sigma + 1 + widening.clamp(-8, 12), foreign[:, 0] - 3)

    def _prior(self, position_m: Tensor, sharpness: Tensor) -> Prior:
        log_diagonal, lean = sharpness.split([4, 3], dim=1)
        diagonal = (3 * log_diagonal).clamp(-2, 9).exp()
        entries = torch.cat([diagonal, lean * diagonal[:, [1, 2, 2]]], dim=1)
        return Prior(pad(position_m, (0, 1)), (entries @ self.fixed.triangle).reshape(-1, 4, 4) / self.fixed.scale_m)

    @torch.no_grad()
    def _evidence(self, residual: Tensor, estimate: Estimate) -> tuple[Tensor, Tensor, Tensor]:
        """Features of how well an estimate explains each link, and of the estimate; and its log standard deviations."""
        unit, log_sigma = self.fixed.unit, 0.5 * _diagonal(estimate.covariance).log()
        misfit = squashed(torch.cat([residual * estimate.weight, residual / unit], dim=2)) * 0.6
        links = torch.cat([misfit, (estimate.weight * unit + 1e-3).log() * 0.3], dim=2)
        return links, torch.cat([squashed(estimate.state / self.fixed.scale_m), log_sigma * 0.4], dim=1), log_sigma


def _diagonal(covariance: Tensor) -> Tensor:
    return covariance.flatten(1)[:, ::5]
