"""Messages and progress bars, on standard error."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def print_skipped(skipped: Counter[str]) -> None:
    """A line per reason."""
    for reason, count in skipped.most_common():
        print(f"skipped {count:,}: {reason}", file=sys.stderr)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done. The bar shows on a terminal only."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task(label, total=1)
        yield lambda share: bar.update(task, completed=share)
