"""The errors that a user can act on. The command prints them as one message, with no traceback."""

from importlib.util import find_spec


class CellfixError(Exception):
    """Base of every error that cellfix raises on purpose."""


class InputError(CellfixError, ValueError):
    """A file or argument cannot be used. The message names the file, the place and the cause."""


class RunError(CellfixError, RuntimeError):
    """The machine failed the job: a disk is full, or a worker died."""


class SetupError(CellfixError, RuntimeError):
    """Something must be installed first. The message says how."""


def require_extra(extra: str, *modules: str) -> None:
    """Fail with the install command unless all the modules of an optional extra are there."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise SetupError(f"this needs {', '.join(missing)}: in the cellfix checkout, run pip install '.[{extra}]'")
