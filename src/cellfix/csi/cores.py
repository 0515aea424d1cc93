"""Getting the most from a CPU while training, for networks whose layers are too small to share out."""

import ctypes
import platform
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

Map = Callable[..., Iterator[Any]]

# glibc's names for mallopt, each with its value while training and the one that a busy process comes to by itself.
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_MALLOC = {_M_TRIM_THRESHOLD: (2**30, 2**26), _M_TOP_PAD: (2**27, 2**17), _M_MMAP_THRESHOLD: (2**25, 2**25)}


@contextmanager
def memory_kept() -> Iterator[None]:
    """glibc returns each step's tensors to the system, and faulting them in again takes a third of the next step."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for name, (kept, _) in _MALLOC.items():
        libc.mallopt(name, kept)
    try:
        yield
    finally:
        for name, (_, usual) in _MALLOC.items():
            libc.mallopt(name, usual)
        libc.malloc_trim(0)


@contextmanager
def _cores_divided(ways: int) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads // ways))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def side_by_side(ways: int) -> Iterator[Map]:
    """A `map` over so many threads, each with its share of the cores."""
    with _cores_divided(ways), ThreadPoolExecutor(ways) as pool:
        yield pool.map if ways > 1 else map


def made_ahead[Item](items: Generator[Item]) -> Generator[Item]:
    """Half of the cores make each item while the one before it is used."""
    with _cores_divided(2), ThreadPoolExecutor(1) as maker:
        coming = maker.submit(next, items, None)
        while item := coming.result():
            coming = maker.submit(next, items, None)
            yield item
