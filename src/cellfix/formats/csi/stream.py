"""CSI samples from a pipe, and their fixes as lines."""

import csv
import io
import itertools
import math
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from queue import Queue
from threading import Thread
from tokenize import TokenError
from typing import BinaryIO

import numpy as np

from cellfix.csi.channels import Csi, check_shape
from cellfix.csi.fixes import CsiFixes
from cellfix.errors import InputError
from cellfix.formats.csi.tables import COVARIANCE, fix_columns
from cellfix.formats.tables.table import FORMULA_START
from cellfix.site.frame import Floats
from cellfix.site.stations import Origin, Site

SOURCE = "standard input"
_MAGIC = np.lib.format.MAGIC_PREFIX


def read_stream(stream: BinaryIO, site: Site, owner: str, most: int) -> Iterator[tuple[Csi, Floats]]:
    """The samples that have come since the last were taken, up to `most`, with the times at which they came."""
    waiting: Queue[tuple[Csi, float] | Exception | None] = Queue(most)

    def receive() -> None:
        last_s = 0.0
        try:
            for sample in _samples(stream, site, owner):
                waiting.put((sample, last_s := max(time.time(), last_s + 2e-6)))
            waiting.put(None)
        except Exception as fault:
            waiting.put(fault)

    Thread(target=receive, daemon=True).start()
    while True:
        items = [waiting.get()]
        items += [waiting.get() for _ in range(min(waiting.qsize(), most - 1))]
        if samples := [item for item in items if isinstance(item, tuple)]:
            yield np.array([csi for csi, _ in samples], np.complex64), np.array([time_s for _, time_s in samples])
        if isinstance(items[-1], Exception):
            raise items[-1]
        if items[-1] is None:
            return


def _samples(stream: BinaryIO, site: Site, owner: str) -> Iterator[Csi]:
    """One npy array after another, each of a sample or of many; or else bare complex64."""
    start, number = _read(stream, len(_MAGIC)), 0
    framed = start == _MAGIC
    while start:
        dtype, count = np.dtype("<c8"), None
        if framed:
            (dtype, count), start = _header(stream, start, site, owner), b""
        size = dtype.itemsize * math.prod(site.csi_shape)
        for _ in itertools.count() if count is None else range(count):
            content, start = start + _read(stream, size - len(start)), b""
            if not content and count is None:
                return
            if len(content) < size:
                raise InputError(f"{SOURCE}: it ends within sample {number} (from 0), which takes {size:,} bytes")
            yield np.frombuffer(content, dtype).reshape(site.csi_shape)
            number += 1
        start = _read(stream, len(_MAGIC))


def _header(stream: BinaryIO, start: bytes, site: Site, owner: str) -> tuple[np.dtype, int]:
    try:
        old = np.lib.format.read_magic(io.BytesIO(start + _read(stream, 2))) == (1, 0)
        shape, by_column, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
            stream
        )
    except (ValueError, SyntaxError, TokenError) as fault:
        raise InputError(f"{SOURCE}: an npy header was due: {fault}") from None
    if dtype.kind != "c" or by_column:
        raise InputError(f"{SOURCE}: its arrays must be complex and in C order; for others, give locate a file")
    check_shape(shape := (1, *shape) if len(shape) == 3 else shape, site, SOURCE, owner)
    return dtype, shape[0]


def _read(stream: BinaryIO, size: int) -> bytes:
    parts = []
    while size and (part := stream.read(size)):
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def header_line(named: bool, origin: Origin | None) -> str:
    return ",".join(fix_columns(True, named, origin)) + "\n"


def fix_lines(fixes: CsiFixes, time_s: Floats, device: np.ndarray | None, origin: Origin | None) -> str:
    """The rows of a table of fixes. A data frame would take longer to make than a fix does."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    spreads_m2 = fixes.covariance_m2.reshape(-1, 9)[
        :, [3 * row + column for row, column in COVARIANCE.values()]
    ].tolist()
    for row, (place_m, spread_m2) in enumerate(zip(fixes.position_m.tolist(), spreads_m2, strict=True)):
        cells = [*(f"{each:.4f}" for each in place_m), f"{fixes.radius95_m[row]:.6g}", fixes.status[row]]
        cells += [f"{each:.7g}" for each in spread_m2]
        cells.append(datetime.fromtimestamp(time_s[row], UTC).isoformat(timespec="microseconds")[:-6] + "Z")
        cells = ["" if cell == "nan" else cell for cell in cells]
        if device is not None:
            cells.append(re.sub(f"^('*{FORMULA_START})", r"'\1", device[row]))
        if origin:
            cells += [f"{each:.9f}" if cells[0] else "" for each in origin.frame.place(*place_m[:2])]
        writer.writerow([*cells, fixes.reason[row]])
    return text.getvalue()
