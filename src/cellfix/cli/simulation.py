"""demo and simulate."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from cellfix.cli.tracks import SeedOption
from cellfix.errors import InputError

app = typer.Typer()

Folder = Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER")]


@app.command()
def demo(output: Folder = Path("cellfix-demo"), seed: SeedOption = 0) -> None:
    """Simulate surveys, track by beams and by powers, locate some CSI, and show the result."""
    import numpy as np

    from cellfix.workflows import demo as workflow

    print(f"{workflow.TITLE}. The first run also compiles the filter.", flush=True)
    scores = workflow.demo(output, seed)
    print(f"{'':18}{'median':>9}{'95th pct':>11}{'inside radius':>15}")
    for label, score in scores.items():
        print(f"{label:18}{score.median_m:7.1f} m{score.p95_m:9.1f} m{score.coverage:15.0%}")
    powers = workflow.powers_demo(output, seed)
    print(
        f"Simulated powers, with no cell sheet and no start fix: median {powers.median_m:.1f} m, 95th percentile "
        f"{powers.p95_m:.1f} m, {powers.coverage:.0%} inside the radius.",
        flush=True,
    )
    errors_m = workflow.csi_demo(output, seed)
    print(
        f"Simulated CSI round the Arc de Triomphe, with noise and clock errors: {np.isfinite(errors_m).sum()} of "
        f"{len(errors_m)} samples located, median 3D error {np.nanmedian(errors_m):.2f} m."
    )
    print(f"Picture: {output / 'demo.png'}\nReport:  {output / 'report.html'}")


@app.command()
def simulate(
    output: Folder,
    surveys: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[SURVEY]...", help="gNBs behave like these. Default: synthetic ones."),
    ] = None,
    walks: Annotated[int, typer.Option(min=1)] = 10,
    shape: Annotated[Literal["straight", "u-turn", "turns"], typer.Option(help="The walks' shape.")] = "turns",
    duration: Annotated[float, typer.Option(help="Mean length of a walk, in seconds.")] = 300,
    pace: Annotated[float, typer.Option(help="Mean speed, in m/s.")] = 1.35,
    stops: Annotated[float, typer.Option(help="Stops per minute.")] = 0,
    rate: Annotated[float, typer.Option(help="Reports per second.")] = 5,
    blocks: Annotated[int, typer.Option(help="Blocks along each side of the city.")] = 6,
    spacing: Annotated[float, typer.Option(help="Mean distance between corners, in metres.")] = 100,
    street_width: Annotated[float, typer.Option(help="In metres.")] = 18,
    skew: Annotated[float, typer.Option(help="How far the streets are from square, in degrees.")] = 0,
    gnb_share: Annotated[float, typer.Option(help="Share of corners with a gNB.")] = 0.85,
    buildings: Annotated[bool, typer.Option(help="Whether the blocks stop signals.")] = True,
    azimuth_error: Annotated[float, typer.Option(help="Error of the listed azimuths, in degrees.")] = 0,
    radio_range: Annotated[float, typer.Option("--range", help="How far a gNB is heard, in metres.")] = 120,
    blockage: Annotated[float, typer.Option(help="Share of the time that a link is blocked.")] = 0,
    persistence: Annotated[float, typer.Option(help="Mean distance over which a beam sticks, in metres.")] = 0,
    wild: Annotated[float, typer.Option(help="Share of reports with a random beam.")] = 0,
    serving_only: Annotated[bool, typer.Option("--serving-only", help="Report the nearest cell alone.")] = False,
    powers: Annotated[bool, typer.Option("--powers", help="Log each beam's power.")] = False,
    macro: Annotated[
        float | None, typer.Option(metavar="METRES", help="Add the powers of sub-6 GHz sites this far apart.")
    ] = None,
    gnss_accuracy: Annotated[float, typer.Option(help="68% radius of the fixes, in metres.")] = 5,
    gnss_outliers: Annotated[float, typer.Option(help="Share of fixes that are 50 to 200 m off.")] = 0,
    positions: Annotated[
        bool, typer.Option("--positions", help="Put true positions in the log, to calibrate on.")
    ] = False,
    seed: SeedOption = 0,
) -> None:
    """Simulate walks through a grid of gNBs whose beams are drawn from surveys."""
    import numpy as np
    from pydantic import ValidationError

    from cellfix.formats.plain import write_survey
    from cellfix.simulation import scenario
    from cellfix.simulation.city import CitySettings
    from cellfix.simulation.powers import MacroSettings
    from cellfix.simulation.radio import RadioSettings
    from cellfix.simulation.synthetic import synthetic_surveys
    from cellfix.simulation.walks import WalkSettings
    from cellfix.workflows.calibrate import load_surveys
    from cellfix.workflows.simulate import claim_folder, write_scenario

    try:
        city = CitySettings(
            blocks=blocks,
            spacing_m=spacing,
            street_width_m=street_width,
            skew_deg=skew,
            gnb_share=gnb_share,
            buildings=buildings,
            azimuth_error_deg=azimuth_error,
        )
        walk = WalkSettings(shape=shape, duration_s=duration, pace_mps=pace, stops_per_minute=stops, rate_hz=rate)
        radio = RadioSettings(
            range_m=radio_range,
            blockage=blockage,
            persistence_m=persistence,
            wild_share=wild,
            serving_only=serving_only,
            powers=powers,
        )
        sites = None if macro is None else MacroSettings(spacing_m=macro)
        gnss = scenario.GnssSettings(accuracy_m=gnss_accuracy, outlier_share=gnss_outliers)
    except ValidationError as fault:
        raise InputError(
            "; ".join(f"{each['loc'][0]} is {each['input']}: {each['msg']}" for each in fault.errors())
        ) from None
    synthetic = synthetic_surveys(4, np.random.default_rng(seed))
    gnbs = load_surveys(surveys) if surveys else synthetic[1:]
    with claim_folder(output) as folder:
        campaign = scenario.simulate(gnbs, walks, city=city, walk=walk, radio=radio, gnss=gnss, macro=sites, seed=seed)
        write_scenario(campaign, folder, positions)
        if not surveys:
            write_survey(synthetic[0], folder / "survey.csv")
    print(f"{output}: {walks} simulated walks, with {'surveyed' if surveys else 'synthetic'} beams")
