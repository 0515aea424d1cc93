"""CSI in a user's npy, npz, HDF5 or MAT file, whose axes the user declares."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import h5py
import numpy as np
import scipy.io

from cellfix.csi.channels import AXES, Csi, Indices, check_finite, release_pages
from cellfix.errors import InputError
from cellfix.storage import PathLike

MAX_LOADED_BYTES = 4 * 2**30  # npz and old MAT files are read whole; npy, HDF5 and MAT 7.3 stream
PARTS, SINGLE, FFT_ORDER = "complex", "1", "fft_subcarrier"
_FAULTS = (OSError, ValueError, EOFError, KeyError, TypeError, IndexError, RuntimeError, SyntaxError, TokenError)


class CsiArray:
    """The array, seen as complex64 [sample, station, antenna, subcarrier].

    `axes` names each stored axis, with commas between. Besides those four there are `complex` (real and imaginary
    parts), `fft_subcarrier` (the carrier first, as an FFT leaves it) and `1` (an axis of length one). An axis that is
    not named has length one.
    """

    def __init__(self, path: PathLike, axes: str, variable: str | None = None) -> None:
        self.source, names = Path(path), [name.strip().lower() for name in axes.split(",")]
        with self._reading():
            self._stored, stored_backwards = _open(self.source, variable)
        shape = self._stored.shape[::-1] if stored_backwards else self._stored.shape
        self._fft_order = FFT_ORDER in names
        names = ["subcarrier" if name == FFT_ORDER else name for name in names]
        self._check(names, shape)
        self._names = names[::-1] if stored_backwards else names
        self.shape = tuple(shape[names.index(axis)] if axis in names else 1 for axis in AXES)

    def _check(self, names: list[str], shape: tuple[int, ...]) -> None:
        known, dtype = (*AXES, FFT_ORDER, PARTS, SINGLE), self._stored.dtype
        is_complex = dtype.kind == "c" or dtype.names == ("real", "imag")
        if not is_complex and dtype.kind not in "fi":
            raise InputError(f"{self.source}: it holds {dtype} values, not signed or complex numbers")
        if len(names) != len(shape):
            raise InputError(f"{self.source}: its shape is {shape}, but --axes names {len(names)}: {','.join(names)}")
        for name, length in zip(names, shape, strict=True):
            if name not in known:
                raise InputError(f"--axes: '{name}' is not one of {', '.join(known)}")
            if name != SINGLE and names.count(name) > 1:
                raise InputError(f"--axes: {name} is named twice")
            if length == 0 or length != {PARTS: 2, SINGLE: 1}.get(name, length):
                raise InputError(f"{self.source}: its shape is {shape}, so the axis '{name}' has length {length}")
        if is_complex and PARTS in names:
            raise InputError(f"{self.source}: its values are complex already; leave '{PARTS}' out of --axes")
        if not is_complex and PARTS not in names:
            raise InputError(f"{self.source}: its values are real; name the axis of real and imaginary parts '{PARTS}'")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (*_FAULTS, zipfile.BadZipFile, zlib.error, scipy.io.matlab.MatReadError) as fault:
            raise InputError(f"{self.source}: cannot read an array of numbers from it: {fault}") from None

    def __len__(self) -> int:
        return self.shape[0]

    def csi(self, samples: Indices) -> Csi:
        """A run of consecutive samples."""
        cuts = {"sample": slice(samples[0], samples[-1] + 1), SINGLE: 0}
        with self._reading():
            values = np.asarray(self._stored[tuple(cuts.get(name, slice(None)) for name in self._names)])
        names = [name for name in self._names if name != SINGLE]
        values = values.transpose([names.index(name) for name in (*AXES, PARTS) if name in names])
        csi = np.empty(values.shape[:-1] if PARTS in names else values.shape, np.complex64)
        with np.errstate(over="ignore"):  # it is reported as infinity below
            if PARTS in names:
                csi.real, csi.imag = values[..., 0], values[..., 1]
            elif values.dtype.names:
                csi.real, csi.imag = values["real"], values["imag"]
            else:
                csi[...] = values
        release_pages(self._stored)
        csi = csi.reshape(len(samples), *self.shape[1:])
        check_finite(csi, self.source, samples[0])
        return np.fft.fftshift(csi, axes=3) if self._fft_order else csi


def _open(path: Path, variable: str | None) -> tuple[Any, bool]:
    """The array, and whether its axes are stored in reverse, as MATLAB's are in HDF5."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file")
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return np.lib.format.open_memmap(path, "r"), False
    if suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            name = _choose(path, [name.removesuffix(".npy") for name in archive.namelist()], variable) + ".npy"
            _check_loadable(path, archive.getinfo(name).file_size)
            with archive.open(name) as member:
                return np.lib.format.read_array(member, allow_pickle=False), False
    if h5py.is_hdf5(path):
        file, names = h5py.File(path), list[str]()
        file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)
        stored = file[_choose(path, names, variable)]
        return stored, "MATLAB_class" in stored.attrs
    if suffix == ".mat":
        shapes = {name: shape for name, shape, _ in scipy.io.whosmat(path)}
        name = _choose(path, list(shapes), variable)
        _check_loadable(path, 16 * np.prod(shapes[name], dtype=float))
        return scipy.io.loadmat(path, variable_names=[name])[name], False
    raise InputError(f"{path}: CSI must be in an npy, npz, HDF5 or MAT file")


def _choose(path: Path, names: Sequence[str], variable: str | None) -> str:
    if variable is None and len(names) == 1:
        return names[0]
    if variable is None or variable.lstrip("/") not in names:
        raise InputError(f"{path}: choose one of its arrays with --variable: {', '.join(names[:20]) or 'it has none'}")
    return variable.lstrip("/")


def _check_loadable(path: Path, size_bytes: float) -> None:
    if size_bytes > MAX_LOADED_BYTES:
        raise InputError(f"{path}: this format is read whole, up to 4 GB; save the array as npy, HDF5 or MAT 7.3")
