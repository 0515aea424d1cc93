"""From a data set to a model file."""

from pathlib import Path

from cellfix.csi.dataset import open_dataset
from cellfix.csi.model import Model, load_model
from cellfix.csi.multipath.atlas import Trace
from cellfix.csi.progress import Report, silent
from cellfix.csi.recipe import Recipe
from cellfix.csi.selection import second_checkpoint, train_best
from cellfix.errors import SetupError
from cellfix.simulation.raytrace.fast import FastTracer
from cellfix.site.frame import Floats
from cellfix.site.stations import Site
from cellfix.storage import PathLike, check_output

ATLAS_RAYS = 200_000


def train_csi(
    data: PathLike,
    output: PathLike,
    recipe: Recipe | None = None,
    *,
    start: PathLike | None = None,
    report: Report = silent,
) -> Model:
    """Train a new model, or the model `start` further. The same call resumes a killed one, from OUTPUT.checkpoint."""
    check_output(output, data, start)
    dataset, start_model, checkpoint = (
        open_dataset(data),
        load_model(start) if start else None,
        Path(f"{output}.checkpoint"),
    )
    model = train_best(
        dataset, recipe or Recipe(), start=start_model, tracing=tracing, checkpoint=checkpoint, report=report
    )
    model.save(output)
    for each in (checkpoint, second_checkpoint(checkpoint)):
        each.unlink(missing_ok=True)
    return model


def tracing(site: Site, box_m: Floats) -> Trace | str:
    """The tracer of the site's scene, or why there is none. A scene that is there and is wrong is an error."""
    if any(station.position_m is None for station in site.stations):
        return "a station has no position_m"
    if Path(site.scene or "").suffix and not Path(site.scene or "").is_file():
        return f"the scene {site.scene} is not there"
    try:
        return FastTracer(site, box_m, ATLAS_RAYS).trace_images
    except SetupError as fault:
        return str(fault)
