"""Messages and progress bars, on standard error."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_LINES = 20


def print_skipped(skipped: Counter[str]) -> None:
    """A line per reason."""
    for reason, count in skipped.most_common():
        print(f"skipped {count:,}: {reason}", file=sys.stderr)


@contextmanager
def progress_bar(label: str = "starting") -> Iterator[Callable[..., None]]:
    """Yield a function of the share done: a bar on a terminal, and with words too, a line now and then in a log."""
    from rich.console import Console
    from rich.progress import Progress

    console, logged = Console(stderr=True), 0
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=1)

        def report(share: float, words: str = "") -> None:
            nonlocal logged
            bar.update(task, completed=share, description=words or label)
            if words and not console.is_terminal and int(share * _LOG_LINES) > logged:
                logged = int(share * _LOG_LINES)
                print(f"{share:4.0%} {words}", file=sys.stderr)

        yield report
