"""The kinds of file that the commands write: the names that suit each, and how to know an earlier one."""

import gzip
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cellfix.errors import InputError
from cellfix.storage import PathLike, check_output

NPY_MARK = b"# cellfix"  # a comment in the header
_EDGE_BYTES = 4096
_TABLES = (".csv", ".csv.gz", ".parquet")
_TRACK_COLUMNS = {"time", "radius95_m", "status", "ellipse_major_m"}
_FORMAT_SUFFIXES = (
    *(
        ".csv",
        ".tsv",
        ".txt",
        ".gz",
        ".parquet",
        ".xlsx",
        ".xls",
        ".json",
        ".jsonl",
        ".geojson",
        ".gpx",
        ".kml",
        ".kmz",
    ),
    *(".gpkg", ".shp", ".xml", ".html", ".htm", ".png", ".jpg", ".svg", ".pdf", ".npy", ".npz", ".h5", ".hdf5", ".mat"),
    *(".nmea", ".pcap", ".map", ".model", ".onnx", ".pt"),
)


class Kind(NamedTuple):
    """A kind of output."""

    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[Path], bool]
    any_suffix: bool = False  # whether an extension that names no format will do

    def check_name(self, path: PathLike) -> None:
        """Refuse an extension that the content would not match."""
        name = Path(path).name.lower()
        if not name.endswith(self.suffixes) and (not self.any_suffix or name.endswith(_FORMAT_SUFFIXES)):
            raise InputError(f"{path}: the name of a {self.name} must end in {' or '.join(self.suffixes)}")

    def is_at(self, path: Path) -> bool:
        """Whether cellfix wrote such a file there."""
        try:
            return self.recognises(path)
        except Exception:  # whatever cannot be read is not ours
            return False

    def check(self, path: PathLike, *inputs: PathLike | None, overwrite: bool = False) -> None:
        """Refuse, before any work is done, to replace anything but an earlier output of this kind."""
        check_output(target := Path(path), *inputs)
        self.check_name(target)
        if not overwrite and target.exists() and target.stat().st_size and not self.is_at(target):
            raise InputError(
                f"{target}: it exists, and is not a {self.name} from cellfix; choose another name, or pass --overwrite"
            )


def _edges(path: Path) -> bytes:
    with path.open("rb") as stream:
        start = stream.read(_EDGE_BYTES)
        stream.seek(max(path.stat().st_size - _EDGE_BYTES, len(start)))
        return start + stream.read()


def _columns(path: Path) -> list[str]:
    if path.suffix.lower() == ".parquet":
        import polars as pl

        return pl.scan_parquet(path.resolve(), glob=False).collect_schema().names()
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        return stream.readline(_EDGE_BYTES).decode().rstrip().split(",")


def _is_track(path: Path) -> bool:
    from cellfix.formats.tracks.extras import EXTRA_COLUMNS
    from cellfix.tracking.track import TRACK_SCHEMA

    if path.name.lower().endswith(_TABLES):
        return _TRACK_COLUMNS <= set(_columns(path)) <= {*TRACK_SCHEMA, *EXTRA_COLUMNS, "x_m", "y_m", "z_m"}
    if path.suffix.lower() == ".gpkg":
        import pyogrio

        return len(pyogrio.list_layers(path)) == 1 and set(pyogrio.read_info(path)["fields"]) >= _TRACK_COLUMNS
    marks = (b'creator="cellfix"', b"95% radius: $[radius95_m]", b', "ellipse_major_m": ')
    return any(mark in _edges(path) for mark in marks)


def _is_csi_fixes(path: Path) -> bool:
    return _columns(path)[:6] == ["x_m", "y_m", "z_m", "radius95_m", "status", "cov_xx_m2"]


def _is_map(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return any(name.startswith("cellfix_") for name in archive.namelist())


def _is_model(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive, archive.open(archive.namelist()[0]) as header:
        return b'"cellfix-csi-model"' in header.read(_EDGE_BYTES)


def _is_csi(path: Path) -> bool:
    from cellfix.csi.dataset import is_dataset

    return NPY_MARK in _edges(path)[:256] if path.suffix == ".npy" else is_dataset(path)


TRACK = Kind("track", (*_TABLES, ".geojson", ".gpx", ".kml", ".gpkg"), _is_track)
MAP = Kind("map", (".map", ".npz"), _is_map, any_suffix=True)
REPORT = Kind("report", (".html", ".htm"), lambda path: b"<title>cellfix report</title>" in _edges(path))
PICTURE = Kind("picture", (".png", ".svg", ".pdf"), lambda path: b"cellfix figure" in _edges(path))
CSI_FIXES = Kind("table of CSI fixes", (*_TABLES, ".txt"), _is_csi_fixes, any_suffix=True)
DATA_SET = Kind("data set", (".h5", ".hdf5"), _is_csi, any_suffix=True)
TRACED_CSI = DATA_SET._replace(suffixes=(*DATA_SET.suffixes, ".npy"))
PLAN = Kind("plan", (*PICTURE.suffixes, *_TABLES), lambda path: "stations_heard" in _columns(path))
MODEL = Kind("model", (".model",), _is_model, any_suffix=True)
