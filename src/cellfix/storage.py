"""Writing files so that a failure leaves the old content, never half of the new."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cellfix.errors import InputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, *inputs: PathLike | None) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would replace an input."""
    target = Path(path)
    if not target.parent.is_dir():
        raise InputError(f"{target}: cannot write it, because the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise InputError(f"{target}: cannot write it, because it is a folder or a device")
    if any(source is not None and Path(source).resolve() == target.resolve() for source in inputs):
        raise InputError(f"{target}: it is also an input, and writing would destroy it; choose another output")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary name with the same extension, and rename it to `path` if the block succeeds."""
    check_output(path)
    target = Path(path).resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
