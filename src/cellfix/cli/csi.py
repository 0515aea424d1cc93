"""The `cellfix csi` commands."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from cellfix.cli.console import progress_bar
from cellfix.cli.options import Columns, DateOrder, Encodings, Overwrite, Zone, read_options
from cellfix.csi.networks import DEFAULT_NETWORK, NETWORKS
from cellfix.errors import InputError
from cellfix.formats.outputs import CSI_FIXES, DATA_SET, MODEL, TRACED_CSI

app = typer.Typer(help="Locate from the channel state that several stations measure.", no_args_is_help=True)

_AXES_HELP = "The array's axes in order, from: sample, station, antenna, subcarrier, fft_subcarrier, complex, 1."

Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Seed = Annotated[int, typer.Option(help="The seed of every random choice.")]
Variable = Annotated[str | None, typer.Option(metavar="NAME", help="Which array, in a file that holds several.")]


def _settings(flag: str, pairs: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE pairs, left as text for pydantic to convert. A value with commas is a list."""
    values = {}
    for pair in pairs or []:
        name, _, value = pair.partition("=")
        if not value:
            raise InputError(f"{flag} {pair}: write NAME=VALUE")
        values[name] = value.rstrip(",").split(",") if "," in value else value
    return values


@app.command()
def simulate(
    site: Annotated[Path, typer.Argument(help="The site file: scene, stations, array and band; or etoile.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The data set; or plain CSI, if it ends in .npy.")],
    count: Annotated[int | None, typer.Option("--count", "-n", help="Draw this many outdoor positions.")] = None,
    at: Annotated[Path | None, typer.Option(help="Trace the x_m, y_m and z_m of this table.")] = None,
    seed: Seed = 0,
    solver: Annotated[str, typer.Option(metavar="fast|stock", help="Stock is Sionna's own, and far slower.")] = "fast",
    rays: Annotated[int | None, typer.Option(help="Per station. Default: 1,000,000 fast, 100,000 stock.")] = None,
    diffraction: Annotated[bool, typer.Option("--diffraction", help="Add diffraction (stock solver).")] = False,
    refraction: Annotated[bool, typer.Option("--refraction", help="Add paths through walls (stock solver).")] = False,
    scattering: Annotated[float, typer.Option(help="Scatter with this coefficient, 0 to 1 (stock solver).")] = 0.0,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    zone: Zone = None,
    columns: Columns = None,
    date_order: DateOrder = None,
    encoding: Encodings = None,
    overwrite: Overwrite = False,
) -> None:
    """Ray-trace a data set. After a kill, the same command goes on where it stopped."""
    from cellfix.formats.csi.tables import read_samples
    from cellfix.simulation.raytrace.chunks import Solver
    from cellfix.workflows.csi_simulate import simulate_csi

    TRACED_CSI.check(output, site, at, overwrite=overwrite)
    effects = {"diffraction": diffraction, "refraction": refraction, "scattering": scattering}
    chosen = Solver.checked("--solver", {"name": solver, "rays": rays, **effects})
    options = read_options(zone, columns=columns, date_order=date_order, encodings=encoding)
    given = read_samples(at, options, positions="required") if at else None
    with progress_bar() as report:
        unheard = simulate_csi(
            site, output, count=count, at=given, solver=chosen, seed=seed, cluster=cluster, report=report
        )
    typer.echo(f"Wrote {output}." + (f" Positions that no station hears: {unheard:,}." if unheard else ""))


@app.command("import")
def import_(
    array: Annotated[Path, typer.Argument(help="CSI in an npy, npz, HDF5 or MAT file.")],
    axes: Annotated[str, typer.Option(help=_AXES_HELP)],
    samples: Annotated[Path, typer.Option(help="A row per sample: x_m, y_m, z_m, time, device, route.")],
    site: Annotated[Path, typer.Option(help="The site file: stations, array and band.")],
    output: Output,
    variable: Variable = None,
    zone: Zone = None,
    columns: Columns = None,
    date_order: DateOrder = None,
    encoding: Encodings = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a data set from measured CSI."""
    from cellfix.csi.shipped import site_file
    from cellfix.formats.csi.tables import read_samples
    from cellfix.site.stations import read_site
    from cellfix.workflows.csi_import import import_csi

    DATA_SET.check(output, array, samples, site, overwrite=overwrite)
    described = read_site(site_file(site))
    table = read_samples(
        samples, read_options(zone, columns=columns, date_order=date_order, encodings=encoding), origin=described.origin
    )
    count = import_csi(array, axes, table, described, output, variable=variable)
    unlabelled = " It has no positions, so it can be located but not trained on." if table.position_m is None else ""
    typer.echo(f"Wrote {count:,} samples to {output}.{unlabelled}")


@app.command()
def train(
    data: Annotated[Path, typer.Argument(help="A data set from csi simulate or csi import.")],
    output: Output,
    network: Annotated[str | None, typer.Option(help=f"{', '.join(NETWORKS)}. Default: {DEFAULT_NETWORK}.")] = None,
    ideal: Annotated[bool, typer.Option("--ideal", help="Add no noise or clock errors to traced data.")] = False,
    minutes: Annotated[float | None, typer.Option(help="Stop after this long. Default: 20, or 100 passes.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Stop after this many epochs of up to 10,000 samples.")] = None,
    start: Annotated[Path | None, typer.Option("--from", metavar="MODEL", help="Train this model further.")] = None,
    split: Annotated[str, typer.Option(metavar="auto|random|time|route", help="What validation holds out.")] = "auto",
    seed: Seed = 0,
    option: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A size of the network.")] = None,
    impairment: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A size of a radio fault.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="Default: the network's own.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="Default: the network's own.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model. After a kill, the same command goes on from its last checkpoint."""
    from cellfix.csi.recipe import Recipe
    from cellfix.workflows.csi_train import train_csi

    MODEL.check(output, data, start, overwrite=overwrite)
    if ideal and impairment:
        raise InputError("--ideal adds no impairments, so it cannot go with --impairment")
    values = {
        "network": network,
        "options": _settings("--option", option),
        "impairments": None if ideal else _settings("--impairment", impairment),
        "epochs": epochs,
        "minutes": minutes,
        "split": split,
        "seed": seed,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
    }
    with progress_bar() as report:
        model = train_csi(data, output, Recipe.checked("csi train", values), start=start, report=report)
    last = model.description.history[-1]
    typer.echo(
        f"Wrote {output} after {last.samples_seen:,} samples. "
        f"Validation error: median {last.median_m:.3g} m, 90th percentile {last.p90_m:.3g} m."
    )


@app.command()
def locate(
    csi: Annotated[Path, typer.Argument(help="CSI in an npy, npz, HDF5 or MAT file, or a data set.")],
    model: Annotated[Path, typer.Option(help="A model from csi train, or a shipped one: etoile, etoile-ideal.")],
    output: Output,
    axes: Annotated[str | None, typer.Option(help=f"{_AXES_HELP} Default: the first four.")] = None,
    samples: Annotated[Path | None, typer.Option(help="A row per sample: time, device.")] = None,
    site: Annotated[
        Path | None, typer.Option(help="A site file to check the model against, or for its origin.")
    ] = None,
    variable: Variable = None,
    zone: Zone = None,
    columns: Columns = None,
    date_order: DateOrder = None,
    encoding: Encodings = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a position, with its error, for each sample."""
    from cellfix.csi.locator import Locator
    from cellfix.csi.shipped import site_file
    from cellfix.formats.csi.tables import read_samples
    from cellfix.site.stations import read_site
    from cellfix.workflows.csi_locate import locate_csi

    CSI_FIXES.check(output, csi, model, samples, site, overwrite=overwrite)
    locator, described = Locator.load(model), read_site(site_file(site)) if site else None
    options = read_options(zone, columns=columns, date_order=date_order, encodings=encoding)
    table = read_samples(samples, options, positions="ignored") if samples else None
    with progress_bar() as report:
        fixes = locate_csi(
            csi, locator, output, axes=axes, variable=variable, samples=table, site=described, report=report
        )
    counts = ", ".join(f"{count:,} {status}" for status, count in Counter(fixes.status.tolist()).items())
    typer.echo(f"Wrote {output}: {counts}.")
