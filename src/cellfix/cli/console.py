"""Messages and progress bars, on standard error."""

import io
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_LINES = 20
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class _Printable(io.TextIOWrapper):
    def write(self, text: str) -> int:
        return super().write(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], text))


def spell_out_control_codes() -> None:
    """Names come from users' files, and must not steer the terminal."""
    sys.stdout, sys.stderr = (
        stream and _Printable(stream.buffer, stream.encoding, "backslashreplace", line_buffering=True)
        for stream in (sys.stdout, sys.stderr)
    )


def warn(message: str) -> None:
    """Say at once what cannot wait for the end of a stream."""
    print(f"cellfix: {message}", file=sys.stderr)


def print_skipped(skipped: Counter[str]) -> None:
    """A line per reason."""
    for reason, count in skipped.most_common():
        print(f"skipped {count:,}: {reason}", file=sys.stderr)


@contextmanager
def progress_bar(label: str = "starting") -> Iterator[Callable[..., None]]:
    """Yield a function of the share done: a bar on a terminal, and with words too, a line now and then in a log."""
    from rich.console import Console
    from rich.progress import Progress

    console, logged = Console(file=sys.__stderr__), 0
    with Progress(
        console=console, transient=True, redirect_stdout=False, redirect_stderr=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(label, total=1)

        def report(share: float, words: str = "") -> None:
            nonlocal logged
            bar.update(task, completed=share, description=words or label)
            if words and not console.is_terminal and int(share * _LOG_LINES) > logged:
                logged = int(share * _LOG_LINES)
                print(f"{share:4.0%} {words}", file=sys.stderr)

        yield report
