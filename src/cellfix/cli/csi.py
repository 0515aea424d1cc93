"""The `cellfix csi` commands."""

import signal
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from cellfix.cli.console import progress_bar, warn
from cellfix.cli.options import Columns, DateOrder, Encodings, Overwrite, Zone, read_options
from cellfix.csi.networks import METHODS
from cellfix.errors import InputError
from cellfix.formats.outputs import CSI_FIXES, DATA_SET, MODEL, PICTURE, PLAN, TRACED_CSI

app = typer.Typer(help="Locate from the channel state that several stations measure.", no_args_is_help=True)

_AXES_HELP = "The array's axes in order, from: sample, station, antenna, subcarrier, fft_subcarrier, complex, 1."

Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
Seed = Annotated[int, typer.Option(help="The seed of every random choice.")]
Variable = Annotated[str | None, typer.Option(metavar="NAME", help="Which array, in a file that holds several.")]

Faults = Annotated[
    list[str] | None, typer.Option("--impairment", metavar="NAME=VALUE", help="A size of a radio fault.")
]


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
    count: Annotated[
        int | None, typer.Option("--count", "-n", help="Draw this many positions, shadows included.")
    ] = None,
    at: Annotated[Path | None, typer.Option(help="Trace the x_m, y_m and z_m of this table.")] = None,
    heard_only: Annotated[bool, typer.Option("--heard-only", help="Draw only places that a station hears.")] = False,
    impaired: Annotated[
        bool, typer.Option("--impaired", help="Add noise and clock errors of the usual sizes.")
    ] = False,
    impairment: Faults = None,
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
    from cellfix.csi.impairments import Impairments
    from cellfix.formats.csi.tables import read_samples
    from cellfix.simulation.raytrace.chunks import Solver
    from cellfix.workflows.csi_simulate import simulate_csi

    TRACED_CSI.check(output, site, at, overwrite=overwrite)
    effects = {"diffraction": diffraction, "refraction": refraction, "scattering": scattering}
    chosen = Solver.checked("--solver", {"name": solver, "rays": rays, **effects})
    options = read_options(zone, columns=columns, date_order=date_order, encodings=encoding)
    given = read_samples(at, options, positions="required") if at else None
    faults = (
        Impairments.checked("--impairment", _settings("--impairment", impairment)) if impaired or impairment else None
    )
    with progress_bar() as report:
        unheard = simulate_csi(
            site,
            output,
            count=count,
            at=given,
            solver=chosen,
            impairments=faults,
            heard_only=heard_only,
            seed=seed,
            cluster=cluster,
            report=report,
        )
    typer.echo(f"Wrote {output}." + (f" Positions that no station hears: {unheard:,}." if unheard else ""))


@app.command()
def plan(
    site: Annotated[Path, typer.Argument(help="The site file: scene, stations, array, band and area.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The map: a picture, or a table.")] = None,
    places: Annotated[int, typer.Option("--count", "-n", help="About how many places the map has.")] = 1500,
    impairment: Faults = None,
    clutter: Annotated[float, typer.Option(help="The diffuse echoes' power, as a share of each link's.")] = 0.05,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Map the accuracy to expect over the whole floor, and what losing each station costs."""
    from cellfix.csi.impairments import Impairments
    from cellfix.csi.shipped import site_file
    from cellfix.site.stations import read_site
    from cellfix.workflows.csi_plan import plan_site, write_plan

    if output:
        (PICTURE if output.suffix.lower() in PICTURE.suffixes else PLAN).check(output, site, overwrite=overwrite)
    faults = Impairments.checked("--impairment", _settings("--impairment", impairment))
    with progress_bar() as report:
        result = plan_site(
            read_site(site_file(site)), places=places, impairments=faults, clutter=clutter, seed=seed, report=report
        )
    unheard = (result.stations_heard == 0).mean()
    typer.echo(f"Simulated horizontal error at {len(result.cell):,} places, of which no station hears {unheard:.1%}:")
    for score, missed in result.scores():
        typer.echo(f"  {score.method}: {score.figures}; {missed:.1%} of the floor has no fix")
    if output:
        write_plan(result, output)
        typer.echo(f"Wrote {output}.")


@app.command("import")
def import_(
    array: Annotated[Path, typer.Argument(help="CSI in an npy, npz, HDF5 or MAT file.")],
    axes: Annotated[str, typer.Option(help=_AXES_HELP)],
    site: Annotated[Path, typer.Option(help="The site file: stations, array and band.")],
    output: Output,
    samples: Annotated[Path | None, typer.Option(help="A row per sample: time, device, route, x_m, y_m, z_m.")] = None,
    poses: Annotated[Path | None, typer.Option(help="A robot's log on its own clock: a table, or TUM.")] = None,
    pose_offset: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="How far its clock is ahead. Default: found.")
    ] = None,
    variable: Variable = None,
    zone: Zone = None,
    columns: Columns = None,
    date_order: DateOrder = None,
    encoding: Encodings = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a data set from measured CSI."""
    import numpy as np

    from cellfix.csi.dataset import Samples
    from cellfix.csi.shipped import site_file
    from cellfix.formats.csi.tables import read_samples
    from cellfix.site.stations import read_site
    from cellfix.workflows.csi_import import import_csi, join_poses

    DATA_SET.check(output, array, samples, poses, site, overwrite=overwrite)
    described = read_site(site_file(site))
    options = read_options(zone, columns=columns, date_order=date_order, encodings=encoding)
    table = read_samples(samples, options, origin=described.origin) if samples else Samples()
    if poses:
        table, offsets_s = join_poses(
            array, axes, table, described, poses, variable=variable, offset_s=pose_offset, options=options
        )
        for device, offset_s in offsets_s.items():
            whose, way = f" for {device}" if device else "", "behind" if offset_s < 0 else "ahead"
            typer.echo(f"The poses' clock{whose} is {abs(offset_s):,.2f} s {way}.")
    elif pose_offset is not None:
        raise InputError("--pose-offset needs --poses")
    count = import_csi(array, axes, table, described, output, variable=variable)
    labelled = 0 if table.position_m is None else np.isfinite(table.position_m[:, 0]).sum()
    rest = (
        f" {count - labelled:,} have no position."
        if labelled
        else " They have no positions, so training will find those."
    )
    typer.echo(f"Wrote {count:,} samples to {output}.{rest if labelled < count else ''}")


@app.command()
def train(
    data: Annotated[Path, typer.Argument(help="A data set from csi simulate or csi import.")],
    output: Output,
    network: Annotated[str | None, typer.Option(help=f"{', '.join(METHODS)}. Default: what validates best.")] = None,
    ideal: Annotated[bool, typer.Option("--ideal", help="Add no noise or clock errors to traced data.")] = False,
    minutes: Annotated[float | None, typer.Option(help="Stop after this long. Default: 20, or 100 passes.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Stop after this many epochs of up to 10,000 samples.")] = None,
    start: Annotated[Path | None, typer.Option("--from", metavar="MODEL", help="Train this model further.")] = None,
    split: Annotated[str, typer.Option(metavar="auto|random|time|route", help="What validation holds out.")] = "auto",
    seed: Seed = 0,
    option: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A size of the network.")] = None,
    impairment: Faults = None,
    batch_size: Annotated[int | None, typer.Option(help="Default: the network's own.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="Default: the network's own.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Calibrate the radios and train a model. After a kill, the same command goes on from its last checkpoint."""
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
    for finding in model.description.findings:
        typer.echo(f"found: {finding}")
    for number, score in enumerate(model.description.scores):
        typer.echo(f"Validation error of {score.method}: {score.figures}.{'' if number else ' Kept.'}")
    typer.echo(f"Wrote {output}.")


@app.command()
def locate(
    csi: Annotated[
        Path, typer.Argument(help="CSI in an npy, npz, HDF5 or MAT file, a data set, or - for standard input.")
    ],
    model: Annotated[Path, typer.Option(help="A model from csi train, or a shipped one: etoile, etoile-ideal.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The table. A stream goes to standard output.")
    ] = None,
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
    from cellfix.workflows.csi_locate import locate_csi, locate_stream

    streaming, output = str(csi) == "-", None if str(output) == "-" else output
    if streaming and (output or axes not in (None, "sample,station,antenna,subcarrier") or variable):
        raise InputError(
            "a stream is [sample, station, antenna, subcarrier] and goes to standard output; "
            "leave out --output, --axes and --variable"
        )
    if output:
        CSI_FIXES.check(output, csi, model, samples, site, overwrite=overwrite)
    elif not streaming:
        raise InputError("name the table to write with --output, or give - to read a stream")
    locator, described = Locator.load(model), read_site(site_file(site)) if site else None
    options = read_options(zone, columns=columns, date_order=date_order, encodings=encoding)
    table = read_samples(samples, options, positions="ignored") if samples else None
    counts: Counter[tuple[str, str]] = Counter()
    if not output:
        # Polars installs a handler that would keep Ctrl-C waiting for the next sample.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with suppress(KeyboardInterrupt, BrokenPipeError), open(1, "wb", 0, closefd=False) as lines:
            stream = open(0, "rb", 0, closefd=False)  # noqa: SIM115 (its reader may still be waiting at the end)
            locate_stream(
                stream,
                locator,
                lambda text: lines.write(text.encode()),
                counts,
                samples=table,
                site=described,
                warn=warn,
            )
        warn(f"located {_tally(counts)}")
        return
    with progress_bar() as report:
        fixes = locate_csi(
            csi,
            locator,
            output,
            axes=axes,
            variable=variable,
            samples=table,
            site=described,
            watch=(watch := locator.watch()),
            report=report,
        )
    counts.update(zip(fixes.status.tolist(), fixes.reason.tolist(), strict=True))
    typer.echo(f"Wrote {output}: {_tally(counts)}.")
    for finding in locator.findings(watch):
        typer.echo(f"found: {finding}")


def _tally(counts: Counter[tuple[str, str]]) -> str:
    parts = (
        f"{count:,} {status}" + (f" ({reason})" if reason else "") for (status, reason), count in counts.most_common()
    )
    return ", ".join(parts) or "no samples"
