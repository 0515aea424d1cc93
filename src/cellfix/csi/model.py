"""The model file: a zip of a description, a network's ONNX graph and weights, and the arrays of the other methods."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import Field

from cellfix.csi import shipped
from cellfix.csi.fixes import MISSED_M
from cellfix.csi.impairments import Impairments
from cellfix.errors import InputError
from cellfix.site.stations import Settings, Site
from cellfix.storage import PathLike, replacing

FORMAT, VERSION = "cellfix-csi-model", 2
GRAPH_INPUT = "csi"  # float32 [sample, station, antenna, subcarrier, (real, imaginary)], unscaled
GRAPH_OUTPUTS = ("position_m", "covariance_m2", "radius95_m")  # calibrated; a NaN withholds the fix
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
    fixed_share: float = 1.0  # of the samples; the errors are of those

    @property
    def cost(self) -> float:
        return (self.median_m * self.p90_m) ** 0.5 / max(self.fixed_share, 1e-3) ** 4


class Score(Settings):
    """A method's horizontal error on the validation samples. One with no position counts as MISSED_M."""

    method: str
    median_m: float
    p90_m: float
    mean_m: float  # of those with a position

    @classmethod
    def of(cls, method: str, errors_m: np.ndarray) -> Score:
        median_m, p90_m = np.percentile(errors_m, [50, 90])
        fixed_m = errors_m[errors_m < MISSED_M]
        return cls(method=method, median_m=median_m, p90_m=p90_m, mean_m=fixed_m.mean() if len(fixed_m) else MISSED_M)

    @property
    def figures(self) -> str:
        median, p90 = (f"{each:.3g} m" if each < MISSED_M / 100 else "no fix" for each in (self.median_m, self.p90_m))
        return f"median {median}, 90th percentile {p90}"

    @property
    def cost(self) -> float:
        """What is compared. The millimetre keeps a median of zero from hiding the tail."""
        return ((self.median_m + 1e-3) * (self.p90_m + 1e-3)) ** 0.5


class Usual(Settings):
    """Each station's first paths at the model's own fixes, beside the other stations', when it was trained."""

    late_m: tuple[float, ...]
    level_db: tuple[float, ...]


class Description(Settings):
    """Enough to build the network again, and to tell which CSI it understands."""

    site: Site
    network: str  # or another of METHODS
    options: dict[str, Any]
    scaling: Scaling
    impairments: Impairments | None  # those added in training
    traced: bool  # whether it was trained on ray-traced paths
    history: tuple[Check, ...] = ()
    scores: tuple[Score, ...] = ()  # of the method that was kept, then of its rivals
    findings: tuple[str, ...] = ()  # of the calibration
    usual: Usual | None = None


@dataclass(frozen=True, eq=False)
class Model:
    description: Description
    graph: bytes
    weights: bytes
    source: str = "the model"  # for messages
    arrays: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)  # by part, then by name

    def check_site(self, site: Site, source: object) -> None:
        """Refuse CSI from other stations, another array or another band."""
        if differences := self.description.site.radio_differences(site):
            raise InputError(f"{source}: it does not match {self.source}: {'; '.join(differences)}")

    def save(self, path: PathLike) -> None:
        header = {"format": FORMAT, "version": VERSION, **self.description.model_dump()}
        members = dict(zip(_MEMBERS, (json.dumps(header).encode(), self.graph, self.weights), strict=True))
        for part, arrays in self.arrays.items():
            for name, values in arrays.items():
                np.save(stream := io.BytesIO(), values, allow_pickle=False)
                members[f"{part}/{name}.npy"] = stream.getvalue()
        with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def load_model(path: PathLike) -> Model:
    """Open a model file, or a shipped model by its name."""
    if not (path := shipped.model_file(path)).is_file():
        names = " or ".join(shipped.MODELS)
        raise InputError(f"{path}: there is no such model file; make one with cellfix csi train, or name {names}")
    arrays: dict[str, dict[str, np.ndarray]] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            if any(member.file_size > _MAX_MEMBER_BYTES for member in archive.infolist()):
                raise ValueError("a part exceeds the limit of 2 GB")
            header = dict(json.loads(archive.read(_MEMBERS[0])))
            if header.pop("format") != FORMAT:
                raise ValueError("it has another format")
            if (version := header.pop("version")) <= VERSION:
                graph, weights = map(archive.read, _MEMBERS[1:])
                for part, _, name in (each.partition("/") for each in archive.namelist() if each.endswith(".npy")):
                    values = np.load(io.BytesIO(archive.read(f"{part}/{name}")), allow_pickle=False)
                    arrays.setdefault(part, {})[name.removesuffix(".npy")] = values
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, EOFError, RuntimeError) as fault:
        raise InputError(f"{path}: it is not a CSI model, or it is damaged: {fault}") from None
    if version > VERSION:
        raise InputError(f"{path}: it has format version {version}; upgrade cellfix to read it")
    return Model(Description.checked(path, header), graph, weights, str(path), arrays)
