"""From a data set to a model file."""

from pathlib import Path

from cellfix.csi.dataset import open_dataset
from cellfix.csi.model import Model, load_model
from cellfix.csi.progress import Report, silent
from cellfix.csi.recipe import Recipe
from cellfix.errors import require_extra
from cellfix.storage import PathLike, check_output


def train_csi(
    data: PathLike,
    output: PathLike,
    recipe: Recipe | None = None,
    *,
    start: PathLike | None = None,
    report: Report = silent,
) -> Model:
    """Train a new network, or the model `start` further. The same call resumes a killed one, from OUTPUT.checkpoint."""
    check_output(output, data, start)
    dataset, start_model = open_dataset(data), load_model(start) if start else None
    require_extra("train", "torch", "safetensors", "onnx")
    from cellfix.csi.training import train

    checkpoint = Path(f"{output}.checkpoint")
    model = train(dataset, recipe or Recipe(), start=start_model, checkpoint=checkpoint, report=report)
    model.save(output)
    checkpoint.unlink(missing_ok=True)
    return model
