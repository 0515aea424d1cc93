"""What the tracker found to be wrong with its inputs."""

from datetime import UTC, datetime
from typing import NamedTuple


class Finding(NamedTuple):
    """An input that the other evidence contradicts. The track already allows for it."""

    kind: str  # for programs, such as "frozen-fixes"
    text: str  # for people, such as "GNSS frozen"
    time_s: float | None = None  # from when, in Unix seconds; None if it holds for the whole log
    value: float | None = None  # its size, in the unit that the text names

    def __str__(self) -> str:
        since = "" if self.time_s is None else f" from {datetime.fromtimestamp(self.time_s, UTC):%H:%M:%S} UTC"
        return self.text + since
