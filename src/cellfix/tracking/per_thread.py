"""Tables that are filled as they are needed, and that all of a thread's devices on one map share."""

import threading
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakKeyDictionary, proxy

_local = threading.local()


def shared_table[Table](make: Callable[..., Table], owner: Any, *arguments: Hashable) -> Table:
    """`make(owner, *arguments)`, kept while `owner` lives. Compiled loops fill it with no lock, hence one a thread."""
    tables = vars(_local).setdefault("tables", WeakKeyDictionary()).setdefault(owner, {})
    if (table := tables.get((make, arguments))) is None:
        table = tables[make, arguments] = make(proxy(owner), *arguments)
    return table
