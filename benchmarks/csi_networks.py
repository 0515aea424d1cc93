"""CMANet and its three baselines on one budget: the paper's figures 3 to 6, and a table.

    python benchmarks/csi_networks.py SITE.json WORK --paper              140 epochs of 10,000 fresh positions
    python benchmarks/csi_networks.py SITE.json WORK --epochs 10 --seeds 3    the gain mask beside the seeds' spread
    python benchmarks/csi_networks.py SITE.json WORK --minutes 20         an equal time for each

WORK keeps the data sets and models, so the same command goes on after a kill. The channel is ideal, as in the paper.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from csi_study import recipe_with, traced
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from scipy import stats

from cellfix.csi.channels import as_pairs, batches
from cellfix.csi.dataset import Dataset
from cellfix.csi.export import restore_network
from cellfix.csi.locator import Locator
from cellfix.csi.model import Model, load_model
from cellfix.csi.networks import network_class
from cellfix.csi.networks.cumulative import CumulativeNetwork
from cellfix.csi.recipe import EPOCH_SAMPLES
from cellfix.csi.training import train
from cellfix.storage import replacing

LABELS = {"cmanet": "CMANet", "self-attention": "Self-attention", "adcpm": "ADCPM SegNet-MLP", "mfcnet": "MFCNet"}
PAPER_EPOCHS, VALIDATION, RESOURCE_BLOCK = 140, 4000, 12
PAPER_M = {0.5: 0.5, 0.9: 1.0}  # the error that the paper gives CMANet, by the share of positions within it
MASKED, PLAIN = "cmanet", "self-attention"
FULL_SIZE = {
    "cmanet": {"attention_width": "full"},
    "self-attention": {"attention_width": "full"},
    "adcpm": {"widths": (64, 128, 256, 512), "delay_taps": 4096},
}


@dataclass
class Result:
    model: Model
    error_m: np.ndarray  # 3D, for each test position
    covered: np.ndarray  # whether radius95_m held the truth
    by_subcarriers_m: np.ndarray  # [test position, resource block]; empty if the network has no steps


def evaluate(model: Model, test: Dataset) -> dict[str, np.ndarray]:
    """Fixes come from the exported graph, as a user's do. The steps before the last exist only in PyTorch."""
    locator, network = Locator(model, torch.get_num_threads()), restore_network(model)
    errors, covered, steps = [], [], [np.empty((0, test.site.subcarriers // RESOURCE_BLOCK))]
    for batch in batches(test.site, len(test)):
        csi, truth_m = test.csi(batch), test.position_m[batch]
        fixes = locator.locate(csi)
        offset_m = np.nan_to_num(fixes.position_m - truth_m, nan=1e6)
        errors.append(np.linalg.norm(offset_m, axis=1))
        covered.append(np.linalg.norm(offset_m[:, :2], axis=1) <= fixes.radius95_m)
        if isinstance(network, CumulativeNetwork):
            with torch.no_grad():
                steps_m = network.steps(torch.from_numpy(as_pairs(csi)))[0][:, RESOURCE_BLOCK - 1 :: RESOURCE_BLOCK]
            steps.append(np.linalg.norm(steps_m.numpy() - truth_m[:, None], axis=2))
    parts = {"error_m": errors, "covered": covered, "by_subcarriers_m": steps}
    return {name: np.concatenate(values) for name, values in parts.items()}


def settings_for(name: str, words: list[str]) -> list[str]:
    """Those of `--set`, less the options that only other networks have."""
    options = {each: set(network_class(each).Options.model_fields) for each in LABELS}
    foreign = set().union(*options.values()) - options[name]
    return [word for word in words if word.partition("=")[0] not in foreign]


def run_network(name: str, seed: int, arguments: argparse.Namespace, training: Dataset, test: Dataset) -> Result:
    budget = f"{arguments.epochs}epochs" if arguments.epochs else f"{arguments.minutes:g}min"
    settings = settings_for(name, arguments.set)
    label = "-".join([name, *["full"] * arguments.full_size, *settings, budget, str(len(training))])
    model_file = arguments.work / f"{label}-seed{seed}.model"
    scores_file, checkpoint = model_file.with_suffix(f".{len(test)}.npz"), model_file.with_suffix(".checkpoint")
    if not model_file.exists():
        print(f"Training {name}", flush=True)
        limit = {"epochs": arguments.epochs, "minutes": arguments.minutes}
        options = FULL_SIZE.get(name, {}) if arguments.full_size else {}
        scores_file.unlink(missing_ok=True)
        recipe = recipe_with(settings, options, network=name, impairments=None, seed=seed, **limit)
        train(training, recipe, checkpoint=checkpoint).save(model_file)
        checkpoint.unlink()
    model = load_model(model_file)
    if not scores_file.exists():
        with replacing(scores_file) as temporary:
            np.savez(temporary, **evaluate(model, test))
    with np.load(scores_file) as scores:
        result = Result(model, **scores)
    print(f"{name}: median {np.median(result.error_m):.2f} m", flush=True)
    return result


def draw_curves(results: dict[str, Result], folder: Path) -> None:
    figures = {name: Figure((6, 4), layout="constrained") for name in ("training", "cdf", "subcarriers")}
    training, cdf, subcarriers = (figure.subplots() for figure in figures.values())
    for number, (name, result) in enumerate(results.items()):
        style, history = {"label": LABELS[name], "color": f"C{number}"}, result.model.description.history
        epochs = [check.samples_seen / EPOCH_SAMPLES for check in history]
        training.semilogy(epochs, [check.mean_m for check in history], "o-", **style)
        cdf.ecdf(result.error_m, **style)
        if result.by_subcarriers_m.size:
            mean_m = result.by_subcarriers_m.mean(axis=0)
            subcarriers.semilogy(RESOURCE_BLOCK * np.arange(1, len(mean_m) + 1), mean_m, ".-", **style)
    training.set(xlabel="Epochs of 10,000 positions", ylabel="Mean validation error (m)")
    cdf.plot(list(PAPER_M.values()), list(PAPER_M), "k*", label="CMANet, as its paper reports")
    widest_m = max(np.percentile(result.error_m, 98) for result in results.values())
    cdf.set(xlabel="3D error (m)", ylabel="Share of test positions", xlim=(0, widest_m))
    subcarriers.set(xlabel="Subcarriers accumulated", ylabel="Mean test error (m)")
    for name, figure in figures.items():
        axes = figure.axes[0]
        if axes.get_yscale() == "log":
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(lambda value, _: f"{value:g}" if f"{value:e}"[0] in "2357" else "")
        axes.grid(alpha=0.3, which="both")
        axes.legend()
        figure.savefig(folder / f"csi-{name}.png", dpi=110)


def draw_maps(results: dict[str, Result], test: Dataset, folder: Path) -> None:
    figure = Figure((2 + 2.5 * len(results), 4.2), layout="constrained")
    scale = LogNorm(*np.percentile([result.error_m for result in results.values()], [10, 98]))
    panels = figure.subplots(1, len(results), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (name, result) in zip(panels, results.items(), strict=True):
        cells = axes.hexbin(*test.position_m.T[:2], result.error_m, gridsize=30, norm=scale, linewidths=0.1)
        axes.plot(*test.site.station_positions_m.T[:2], "r^", label="Station")
        axes.set(title=LABELS[name], xlabel="East (m)", aspect="equal")
    panels[0].set_ylabel("North (m)")
    panels[0].legend(loc="upper right")
    figure.colorbar(
        cells, ax=panels, label="Mean 3D error (m)", shrink=0.8, ticks=LogLocator(subs=(1, 2, 5)), format="%g"
    ).minorticks_off()
    figure.savefig(folder / "csi-map.png", dpi=100)


def table(results: dict[str, Result], test: Dataset) -> str:
    centre_m = np.mean([test.site.area_min_m, test.site.area_max_m], axis=0)
    guess_m = np.percentile(np.linalg.norm(test.position_m - centre_m, axis=1), [50, 90])
    lines = [
        "| Network | Samples seen | Wall min | CPU min | Median, m | 90th percentile, m "
        "| Median ÷ centre guess | Within `radius95_m` |",
        "|---|---|---|---|---|---|---|---|",
    ]
    for name, result in results.items():
        last, (median_m, p90_m) = result.model.description.history[-1], np.percentile(result.error_m, [50, 90])
        lines.append(
            f"| {LABELS[name]} | {last.samples_seen:,} | {last.wall_s / 60:.1f} | {last.cpu_s / 60:.1f} "
            f"| {median_m:.2f} | {p90_m:.2f} | {median_m / guess_m[0]:.3f} | {result.covered.mean():.1%} |"
        )
    lines.append(f"| Guessing the centre | | | | {guess_m[0]:.1f} | {guess_m[1]:.1f} | 1 | |")
    lines.append("| CMANet, as its paper reports | 1,400,000 | | | {} | {} | | |".format(*PAPER_M.values()))
    return "\n".join(lines) + "\n"


def gain_mask(masked: list[Result], plain: list[Result]) -> str:
    """A seed sets the split, the order of the samples and the first weights for both, so the runs are paired."""
    masked_m, plain_m = (np.array([np.median(each.error_m) for each in runs]) for runs in (masked, plain))
    change = masked_m / plain_m - 1
    margin = stats.t.ppf(0.975, len(change) - 1) * stats.sem(change)
    return (
        f"\nOver {len(change)} seeds, the median is {masked_m.min():.2f} to {masked_m.max():.2f} m with the gain mask "
        f"and {plain_m.min():.2f} to {plain_m.max():.2f} m without. The mask changes it by {change.mean():+.1%} "
        f"(95% interval: {change.mean() - margin:+.1%} to {change.mean() + margin:+.1%}).\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("site", type=Path)
    parser.add_argument("work", type=Path)
    budget = parser.add_mutually_exclusive_group(required=True)
    budget.add_argument("--minutes", type=float)
    budget.add_argument("--epochs", type=int)
    budget.add_argument("--paper", dest="epochs", action="store_const", const=PAPER_EPOCHS)
    parser.add_argument("--full-size", action="store_true", help="full-width attention and SegNet, which need a GPU")
    parser.add_argument("--set", nargs="+", default=[], help="other settings, as in batch_size=128 lstm_width=96")
    parser.add_argument("--only", nargs="+", choices=LABELS, default=list(LABELS), help="these networks alone")
    parser.add_argument("--positions", type=int, help="to train on; by default, enough for each to be seen once")
    parser.add_argument("--test-positions", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, default=1, help="runs of CMANet, with and without the gain mask")
    parser.add_argument("--figures", type=Path, help="the folder for the figures; WORK by default")
    arguments = parser.parse_args()
    figures = arguments.figures or arguments.work
    figures.mkdir(parents=True, exist_ok=True)
    positions = arguments.positions or max(arguments.epochs or PAPER_EPOCHS, 3) * EPOCH_SAMPLES + VALIDATION
    training = traced(arguments.site, arguments.work, "train", positions)
    test = traced(arguments.site, arguments.work, "test", arguments.test_positions)
    runs = {
        name: [
            run_network(name, seed, arguments, training, test)
            for seed in range(arguments.seeds if name in (MASKED, PLAIN) else 1)
        ]
        for name in arguments.only
    }
    results = {name: first for name, (first, *_) in runs.items()}
    draw_curves(results, figures)
    draw_maps(results, test, figures)
    text = table(results, test)
    if arguments.seeds > 1 and {MASKED, PLAIN} <= runs.keys():
        text += gain_mask(runs[MASKED], runs[PLAIN])
    (arguments.work / "table.md").write_text(text, "utf-8")
    print(text)


if __name__ == "__main__":
    main()
