"""How a long job tells its caller how far it has come."""

from collections.abc import Callable

Report = Callable[[float, str], None]  # the share done, and a few words


def silent(share: float, words: str) -> None:
    """Report nothing."""
