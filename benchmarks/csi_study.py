"""What the CSI benchmarks share: traced data and trained models kept in a work folder, and scores."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from cellfix.csi.dataset import Samples, open_dataset
from cellfix.csi.model import load_model
from cellfix.csi.recipe import Recipe
from cellfix.workflows.csi_simulate import simulate_csi

TRAINING_POSITIONS = 1_404_000
SEEDS = {"train": 0, "test": 1, "tune": 2}
NO_FIX_M = 1e6
SCORES = ("3D, m", "Horizontal, m", "Within `radius95_m`", "No position")


def parser_for(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path, help="keeps the data and models, so the same command goes on after a kill")
    return parser


def traced(site, work, role, count, tag=""):
    work.mkdir(parents=True, exist_ok=True)
    if not (file := work / f"{tag}{role}-{count}.h5").exists():
        simulate_csi(site, file, count=count, seed=SEEDS[role], heard_only=True)
    return open_dataset(file)


def first_of(data, count):
    return replace(data, samples=Samples(data.position_m[:count]), channels=data.channels.take(np.arange(count)))


def trained(data, file, start=None, **recipe):
    from cellfix.csi.training import train

    if not file.exists():
        train(data, Recipe(**recipe), start=start).save(file)
    return load_model(file)


def recipe_with(words, options=(), **fixed):
    """From words such as `lstm_width=96`, each of which sets a field of the recipe or else an option of the network."""
    pairs = (word.split("=") for word in words)
    settings = {name: value.split(",") if "," in value else value for name, value in pairs}
    own = {name: settings.pop(name) for name in list(settings) if name not in Recipe.model_fields}
    return Recipe(options=dict(options) | own, **fixed, **settings)


def received(data, impairments, seed=0):
    csi = data.csi(np.arange(len(data)))
    if impairments:
        impairments.apply(data.site, csi, np.random.default_rng(seed))
    return csi


def errors_m(position_m, data, axes=3):
    return np.nan_to_num(np.linalg.norm((position_m - data.position_m)[:, :axes], axis=1), nan=NO_FIX_M)


def figures(error_m):
    """The median and the 90th percentile."""
    values = np.percentile(error_m, [50, 90], method="higher")
    return " / ".join("no fix" if value >= NO_FIX_M else f"{float(f'{value:.2g}'):g}" for value in values)


def scores(fixes, data):
    """The cells under SCORES."""
    whole_m, flat_m = (errors_m(fixes.position_m, data, axes) for axes in (3, 2))
    shares = np.mean(flat_m <= fixes.radius95_m), np.mean(fixes.status != "ok")
    return figures(whole_m), figures(flat_m), *(f"{share:.1%}" for share in shares)


def safe_share(fixes, data):
    """The share of samples with no position, or with a radius that holds the truth."""
    return np.mean((fixes.status != "ok") | (errors_m(fixes.position_m, data, 2) <= fixes.radius95_m))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
