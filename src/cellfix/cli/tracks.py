"""track and live."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from cellfix.cli import options as shared
from cellfix.cli.console import print_skipped, progress_bar, warn
from cellfix.errors import InputError
from cellfix.formats.outputs import TRACK

app = typer.Typer()

PARTLY_DONE = 3

CellsOption = Annotated[Path | None, typer.Option("--cells", help="The cell sheet. Needed with beams.")]
MapOption = Annotated[list[Path] | None, typer.Option("--beam-map", help="From calibrate. Repeat it for other bands.")]
BuildingsOption = Annotated[
    Path | None, typer.Option("--buildings", help="Footprints: GeoJSON, GeoPackage or Shapefile.")
]
MotionOption = Annotated[
    Literal["auto", "walk", "drive"], typer.Option("--motion", help="A hint at how the devices start.")
]
MethodOption = Annotated[
    Literal["default", "mm-noloc"], typer.Option("--method", help="mm-noloc is the paper's Algorithm 1.")
]
SeedOption = Annotated[int, typer.Option("--seed", min=0, help="The same seed gives the same result.")]


@app.command()
def track(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="TRACK", help="CSV, Parquet, GeoJSON, GPX, KML or GeoPackage.")
    ],
    logs: Annotated[
        list[Path] | None, typer.Argument(metavar="[LOG]...", help="Radio logs, or folders of them.")
    ] = None,
    cells: CellsOption = None,
    beam_map: MapOption = None,
    fixes: Annotated[list[Path] | None, typer.Option(help="GNSS or CSI fixes. Repeatable.")] = None,
    buildings: BuildingsOption = None,
    motion: MotionOption = "auto",
    smooth: Annotated[bool, typer.Option("--smooth", help="Use later measurements too.")] = False,
    coverage: Annotated[
        bool, typer.Option("--coverage", help="Add the serving cell, beam and power to each row.")
    ] = False,
    method: MethodOption = "default",
    seed: SeedOption = 0,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    overwrite: shared.Overwrite = False,
    zone: shared.Zone = None,
    time_offset: shared.TimeOffset = 0.0,
    columns: shared.Columns = None,
    own_positions: shared.OwnPositions = False,
    date_order: shared.DateOrder = None,
    encoding: shared.Encodings = None,
    crs: shared.Crs = None,
) -> None:
    """Turn beam logs and fixes into a track."""
    from cellfix.formats.tracks import write_track
    from cellfix.workflows import track as workflow

    TRACK.check(output, *(logs or ()), *(fixes or ()), cells, *(beam_map or ()), buildings, overwrite=overwrite)
    if coverage and not logs:
        raise InputError("--coverage needs a radio log")
    options = shared.read_options(zone, time_offset, columns, own_positions, date_order, encoding, crs)
    with progress_bar("Tracking") as progress:
        result = workflow.track(
            logs or (),
            cells,
            beam_map,
            fixes=fixes or (),
            buildings=buildings,
            motion=motion,
            smooth=smooth,
            method=method,
            seed=seed,
            options=options,
            cluster=cluster,
            progress=progress,
        )
    if coverage:
        from cellfix.workflows.coverage import with_coverage

        result = with_coverage(result, logs or (), options)
    write_track(result, output)
    table = result.table
    shares = ", ".join(
        f"{share:.0%} {status}" for status, share in table["status"].value_counts(sort=True, normalize=True).rows()
    )
    print(f"{output}: {len(table):,} rows of {table['device'].n_unique():,} device(s); {shares}")
    for device, findings in result.findings.items():
        print(*(f"found: {device}: {finding}" for finding in findings), sep="\n")
    print_skipped(result.skipped)
    for cause in result.failed.values():
        print(f"not tracked: {cause}", file=sys.stderr)
    if result.failed:
        raise typer.Exit(PARTLY_DONE)


@app.command()
def live(
    cells: CellsOption = None,
    beam_map: MapOption = None,
    buildings: BuildingsOption = None,
    motion: MotionOption = "auto",
    method: MethodOption = "default",
    seed: SeedOption = 0,
    output_format: Annotated[Literal["jsonl", "nmea"], typer.Option("--format", help="What to write.")] = "jsonl",
    device: Annotated[str | None, typer.Option(help="Track this device alone.")] = None,
    idle: Annotated[float, typer.Option(min=1, metavar="SECONDS", help="Forget a device silent for this long.")] = 600,
    zone: shared.Zone = None,
    time_offset: shared.TimeOffset = 0.0,
    columns: shared.Columns = None,
    own_positions: shared.OwnPositions = False,
    date_order: shared.DateOrder = None,
    encoding: shared.Encodings = None,
    crs: shared.Crs = None,
) -> None:
    """Track CSV, JSON Lines or SCAT text from standard input, as it arrives."""
    from cellfix.formats.stream.reader import StreamReader
    from cellfix.formats.stream.writers import LineSink, NmeaWriter, json_line, local_json_line
    from cellfix.tracking.tracker import Tracker
    from cellfix.workflows.inputs import load_site
    from cellfix.workflows.live import SiteFrame, follow

    reader = StreamReader(
        shared.read_options(zone, time_offset, columns, own_positions, date_order, encoding, crs),
        warn,
    )
    blank = Tracker(*load_site(cells, beam_map, buildings, reader.options), motion=motion, method=method, seed=seed)
    to_text = NmeaWriter(device, reader.dropped) if output_format == "nmea" else json_line
    # Polars installs a handler that restarts a waiting read, so that Ctrl-C would wait for the next line.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    frame = SiteFrame(reader.dropped, allowed=output_format == "jsonl" and not (cells or beam_map or buildings))
    sink = LineSink(sys.stdout.fileno())

    def read_some(size: int) -> bytes:
        sink.flush()
        return os.read(sys.stdin.fileno(), size)

    try:
        arrivals = reader.read(read_some)
        wanted = arrivals if device is None else (pair for pair in arrivals if pair[0] == device)
        try:
            for name, fix in follow(frame.admit(wanted), blank, reader.dropped, idle, warn):
                sink.write(local_json_line(name, fix, frame.height_m(name)) if frame.in_use else to_text(name, fix))
        finally:
            sink.flush()
    except KeyboardInterrupt, BrokenPipeError:
        return
    finally:
        print_skipped(+reader.dropped)
    if not sink.written:
        raise InputError("the input ended without giving one position")
