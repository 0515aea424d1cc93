"""The model file: a zip of a description, an ONNX graph for locating, and the weights for further training."""

import json
import math
import zipfile
import zlib
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from cellfix.csi import shipped
from cellfix.csi.impairments import Impairments
from cellfix.errors import InputError
from cellfix.site.stations import Settings, Site
from cellfix.storage import PathLike, replacing

FORMAT, VERSION = "cellfix-csi-model", 1
GRAPH_INPUT = "csi"  # float32 [sample, station, antenna, subcarrier, (real, imaginary)], unscaled
GRAPH_OUTPUTS = ("position_m", "covariance_m2", "radius95_m")  # calibrated; a NaN withholds the fix
RADIUS95_SIGMAS = math.sqrt(-2 * math.log(0.05))  # of a round Gaussian
HEIGHT95_SIGMAS = 1.96
_MEMBERS = ("model.json", "graph.onnx", "weights.safetensors")
_MAX_MEMBER_BYTES = 2**31  # ONNX's own limit


class Scaling(Settings):
    """The typical sizes of the training data, which bring a network's inputs and outputs near 1."""

    amplitude: float = Field(gt=0)  # the median over heard links of the root mean square of the CSI
    centre_m: tuple[float, float, float]
    spread_m: tuple[float, float, float]
    noise_power: float = Field(default=0.0, ge=0)  # of one CSI value
    delay_window_s: tuple[float, float] | None = None  # where the arrivals fall; by default, anywhere


class Check(Settings):
    """The 3D error on validation samples at one moment of training."""

    samples_seen: int
    wall_s: float
    cpu_s: float
    median_m: float
    p90_m: float
    mean_m: float


class Description(Settings):
    """Enough to build the network again, and to tell which CSI it understands."""

    site: Site
    network: str
    options: dict[str, Any]
    scaling: Scaling
    impairments: Impairments | None  # those added in training
    traced: bool  # whether it was trained on ray-traced paths
    history: tuple[Check, ...] = ()


@dataclass(frozen=True, eq=False)
class Model:
    description: Description
    graph: bytes
    weights: bytes
    source: str = "the model"  # for messages

    def check_site(self, site: Site, source: object) -> None:
        """Refuse CSI from other stations, another array or another band."""
        if differences := self.description.site.radio_differences(site):
            raise InputError(f"{source}: it does not match {self.source}: {'; '.join(differences)}")

    def save(self, path: PathLike) -> None:
        header = {"format": FORMAT, "version": VERSION, **self.description.model_dump()}
        with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            for name, content in zip(_MEMBERS, (json.dumps(header).encode(), self.graph, self.weights), strict=True):
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def load_model(path: PathLike) -> Model:
    """Open a model file, or a shipped model by its name."""
    if not (path := shipped.model_file(path)).is_file():
        names = " or ".join(shipped.MODELS)
        raise InputError(f"{path}: there is no such model file; make one with cellfix csi train, or name {names}")
    try:
        with zipfile.ZipFile(path) as archive:
            if any(member.file_size > _MAX_MEMBER_BYTES for member in archive.infolist()):
                raise ValueError("a part exceeds the limit of 2 GB")
            header = dict(json.loads(archive.read(_MEMBERS[0])))
            if header.pop("format") != FORMAT:
                raise ValueError("it has another format")
            if (version := header.pop("version")) <= VERSION:
                graph, weights = map(archive.read, _MEMBERS[1:])
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, EOFError, RuntimeError) as fault:
        raise InputError(f"{path}: it is not a CSI model, or it is damaged: {fault}") from None
    if version > VERSION:
        raise InputError(f"{path}: it has format version {version}; upgrade cellfix to read it")
    return Model(Description.checked(path, header), graph, weights, str(path))
