"""Numba's decorators, with a cache that cannot go stale and needs no writable install."""

import hashlib
import logging
import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import config, njit
from numba.core.caching import FunctionCache

# All are inlined into their callers. Each caller otherwise carries its own copy, rounded in its own way, and the first
# copy to be loaded serves them all: a fresh compile and a cached one would give different tracks.
_OPTIONS: Any = {"fastmath": True, "error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}
inlined: Any = njit(**_OPTIONS)
# For one that is passed arrays and makes none. Counting their references would cost more than its work.
# Only compiled code can call it.
borrowing: Any = njit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True)  # type: ignore[call-overload]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a hot loop on first use, and keep the result on disk if there is anywhere to."""
    return _cached(function)


def borrowing_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that makes no arrays, and calls none of NumPy's array functions. It compiles in a third of the time."""
    return _cached(function, _nrt=False)


def _cached(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher: Any = njit(**_OPTIONS, **options, nogil=True)(function)
    for open_cache in (_Cache, _temporary_cache):
        with suppress(RuntimeError, OSError):
            dispatcher._cache = open_cache(function)
            break
    return dispatcher


class _Cache(FunctionCache):
    """Numba watches only the function's own file, yet compiles in the callees and constants of other files too."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if (compiled := super().load_overload(sig, target_context)) is None:
            _say_why_it_waits()
        return compiled

    def _index_key(self, sig: Any, codegen: Any) -> tuple:
        digest = hashlib.sha256(repr(list(_ingredients(self._py_func, set()))).encode()).hexdigest()
        return *super()._index_key(sig, codegen), digest


@cache
def _say_why_it_waits() -> None:
    logging.getLogger("cellfix").warning("cellfix: compiling for this processor; later runs will not have to")


def _ingredients(value: Any, seen: set[Any]) -> Iterator[object]:
    """All the code and constants that a compiled function takes in."""
    value = getattr(value, "py_func", value)
    if isinstance(value, FunctionType) and value not in seen:
        seen.add(value)
        yield value.__defaults__
        yield from _code_ingredients(value.__code__, value.__globals__, seen)
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, int | float | tuple | np.number):
        yield value


def _code_ingredients(code: CodeType, scope: dict[str, Any], seen: set[Any]) -> Iterator[object]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        yield from _code_ingredients(constant, scope, seen) if isinstance(constant, CodeType) else [constant]
    for value in map(scope.get, code.co_names):
        if not isinstance(value, ModuleType):
            yield from _ingredients(value, seen)
        elif value.__name__.partition(".")[0] not in ("numpy", "math"):
            for name in code.co_names:
                yield from _ingredients(vars(value).get(name), seen)


def _temporary_cache(function: Callable[..., Any]) -> _Cache:
    """A cache holds code that will be run, so its folder must be this user's alone."""
    user = os.getuid() if hasattr(os, "getuid") else None  # Windows gives each user a temporary folder
    folder = Path(tempfile.gettempdir()) / f"cellfix-numba-{user}"
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if user is not None and (found.st_uid != user or found.st_mode & 0o077 or not stat.S_ISDIR(found.st_mode)):
        raise PermissionError(folder)
    settings: Any = config
    usual, settings.CACHE_DIR = settings.CACHE_DIR, str(folder)
    try:
        return _Cache(function)
    finally:
        settings.CACHE_DIR = usual
