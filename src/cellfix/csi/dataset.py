"""Stored data sets: one HDF5 file of labelled samples, holding either traced paths or measured CSI."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import h5py
import numpy as np
from numpy.typing import ArrayLike, NDArray

from cellfix.csi.channels import Csi, Indices, Paths, release_pages, synthesise
from cellfix.errors import InputError
from cellfix.site.frame import Floats
from cellfix.site.stations import Site
from cellfix.storage import PathLike, replacing

FORMAT, VERSION = "cellfix-csi-data", 3
_PATH_TYPES = {
    "count": np.uint32,
    "gain": np.complex64,
    "delay_s": np.float32,
    "direction": np.float32,
    "cross_gain": np.complex64,
}
_ARRAYS = ("csi", "position_m", "time_s", "device", "route", *(f"paths/{name}" for name in _PATH_TYPES))
_CHECKED_LAYOUT = ("v108", "v108")  # in which HDF5 keeps checksums of the file's structure
_BLOCK_BYTES = 4 * 2**20


class CsiSource(Protocol):
    """CSI that is read a batch at a time, so that it need not fit in memory."""

    def __len__(self) -> int: ...

    def csi(self, samples: Indices) -> Csi: ...


@dataclass(frozen=True, eq=False)
class Samples:
    """What is known of each sample besides its CSI."""

    position_m: Floats | None = None  # [sample, 3], NaN for a sample with none
    time_s: Floats | None = None  # Unix seconds
    device: NDArray[np.object_] | None = None
    route: NDArray[np.object_] | None = None

    def columns(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in vars(self).items() if values is not None}

    def check_count(self, count: int, source: object) -> None:
        if wrong := {len(values) for values in self.columns().values()} - {count}:
            raise InputError(f"{source}: it has {count:,} samples, and the table of samples has {wrong.pop():,} rows")


@dataclass(frozen=True, eq=False)
class Dataset:
    site: Site
    samples: Samples
    channels: Paths | Csi
    source: str = "the data set"  # for messages

    def __len__(self) -> int:
        return len(self.channels)

    @property
    def traced(self) -> bool:
        return isinstance(self.channels, Paths)

    @property
    def position_m(self) -> Floats:
        if self.samples.position_m is None:
            raise InputError(
                f"{self.source}: it has no positions; import it with --poses, or with x_m and y_m in --samples"
            )
        return self.samples.position_m

    def csi(self, samples: Indices) -> Csi:
        if isinstance(self.channels, Paths):
            return synthesise(self.site, self.channels, samples)
        csi = self.channels[samples]
        release_pages(self.channels)
        return csi


@contextmanager
def _writing(path: PathLike, site: Site, samples: Samples) -> Iterator[h5py.File]:
    with replacing(path) as temporary, h5py.File(temporary, "w", libver=_CHECKED_LAYOUT) as file:
        file.attrs.update(format=_fixed(FORMAT), version=VERSION, site=_fixed(site.model_dump_json()))
        for name, values in samples.columns().items():
            file.create_dataset(name, data=_fixed(values) if values.dtype == object else values.astype(float))
        yield file
        file.attrs["crc32"] = _checksum(file)


def _fixed(text: ArrayLike) -> np.ndarray:
    """Text of fixed length. HDF5 keeps other text with no checksum, and can loop forever if it is damaged."""
    encoded = np.asarray(np.strings.encode(np.asarray(text, str), "utf-8"))
    return encoded.astype(h5py.string_dtype("utf-8", encoded.itemsize))


def _checksum(file: h5py.File) -> int:
    """Of all the content. HDF5's own filter would end memory mapping, and it passes a chunk that is all zeros."""
    arrays: list[h5py.Dataset] = []
    file.visititems(lambda name, item: arrays.append(item) if name in _ARRAYS else None)
    total = zlib.crc32(file.attrs["site"])
    for array in arrays:
        rows = max(_BLOCK_BYTES // (array.dtype.itemsize * math.prod(array.shape[1:])), 1)
        for start in range(0, len(array), rows):
            total = zlib.crc32(array[start : start + rows], total)
    return total


def _path_types(site: Site) -> dict[str, type]:
    return {name: dtype for name, dtype in _PATH_TYPES.items() if name != "cross_gain" or not site.is_vertical}


def write_paths(path: PathLike, site: Site, samples: Samples, parts: Callable[[], Iterable[Paths]]) -> None:
    """Store the parts end to end. They are read twice, first for their sizes, and never held together."""
    sizes = np.sum([(len(part), len(part.gain)) for part in parts()], axis=0)
    shapes = {"count": (sizes[0], len(site.stations)), "direction": (sizes[1], 3)}
    with _writing(path, site, samples) as file:
        for name, dtype in _path_types(site).items():
            file.create_dataset(f"paths/{name}", shapes.get(name, (sizes[1],)), dtype)
        written = dict.fromkeys(_path_types(site), 0)
        for part in parts():
            for name, start in written.items():
                written[name] += len(values := getattr(part, name))
                file[f"paths/{name}"][start : written[name]] = values


def write_csi(path: PathLike, site: Site, samples: Samples, count: int, parts: Iterable[Csi]) -> None:
    with _writing(path, site, samples) as file:
        stored, done = file.create_dataset("csi", (count, *site.csi_shape), np.complex64), 0
        for part in parts:
            stored[done : done + len(part)] = part
            done += len(part)


def is_dataset(path: PathLike) -> bool:
    if not (Path(path).is_file() and h5py.is_hdf5(path)):
        return False
    with _reading(path) as file:
        return bool(file.attrs.get("format") in (FORMAT, FORMAT.encode()))


@contextmanager
def _reading(path: PathLike) -> Iterator[h5py.File]:
    try:
        with h5py.File(path) as file:
            yield file
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as fault:
        raise InputError(f"{path}: the file is damaged or cut short: {fault}") from None


def open_dataset(path: PathLike) -> Dataset:
    """Open a data set, and check it for damage. Its large arrays are mapped, not loaded."""
    if not is_dataset(path):
        cause = "it is not a CSI data set" if Path(path).exists() else "there is no such file"
        raise InputError(f"{path}: {cause}; make one with cellfix csi simulate or cellfix csi import")
    with _reading(path) as file:
        if file.attrs["version"] > VERSION:
            raise InputError(f"{path}: it has format version {file.attrs['version']}; upgrade cellfix to read it")
        site = Site.checked(path, text.decode() if isinstance(text := file.attrs["site"], bytes) else text)

        def mapped(name: str, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
            stored = file[name]
            if stored.shape != shape or stored.dtype != dtype:
                raise ValueError(f"{name} is {stored.dtype} {stored.shape}, not {np.dtype(dtype)} {shape}")
            if (offset := stored.id.get_offset()) is None:  # empty, or repacked with compression
                return stored[()]
            return np.asarray(np.memmap(path, dtype, "r", offset, shape))

        channels: Paths | Csi
        if "csi" in file:
            channels = mapped("csi", np.complex64, (len(file["csi"]), *site.csi_shape))
        else:
            count = mapped("paths/count", np.uint32, (len(file["paths/count"]), len(site.stations)))
            total = int(count.sum(dtype=np.int64))
            channels = Paths(
                count,
                mapped("paths/gain", np.complex64, (total,)),
                mapped("paths/delay_s", np.float32, (total,)),
                mapped("paths/direction", np.float32, (total, 3)),
                None if site.is_vertical else mapped("paths/cross_gain", np.complex64, (total,)),
            )
        shapes = {"position_m": (len(channels), 3), "time_s": (len(channels),)}
        columns = {name: mapped(name, np.float64, shape) for name, shape in shapes.items() if name in file}
        columns |= {name: file[name].asstr()[()].reshape(len(channels)) for name in ("device", "route") if name in file}
        if file.attrs["version"] > 1 and file.attrs["crc32"] != _checksum(file):
            raise ValueError("its content does not match its checksum")
    return Dataset(site, Samples(**columns), channels, str(path))
