"""Writing files so that a failure leaves the old content, never half of the new."""

import errno
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cellfix.errors import InputError, RunError

PathLike = str | os.PathLike[str]

_NO_ROOM = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)))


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
    """Yield a temporary name with the same extension. On success it takes the place and rights of `path`."""
    check_output(path)
    target = Path(path).resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name[-50:]}")
    old = target.stat() if target.exists() else None
    try:
        if old:
            temporary.touch(0o600)
        yield temporary
        if old:
            with suppress(PermissionError, AttributeError):  # only root may give a file away, and Windows cannot
                os.chown(temporary, old.st_uid, old.st_gid)
            temporary.chmod(stat.S_IMODE(old.st_mode))
        temporary.replace(target)
    except Exception as fault:
        # Libraries wrap the system's error in their own, and keep only its words.
        if cause := next((words for words in _NO_ROOM if words in f"{fault} {fault.__context__}"), None):
            raise RunError(f"{path}: cannot write it: {cause}") from fault
        if isinstance(fault, OSError) and fault.filename == str(temporary):
            raise RunError(f"{path}: cannot write it: {fault.strerror}") from fault
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()
