"""CSV and its relatives, read a block at a time so that memory follows the wanted columns, not the file."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellfix.errors import InputError
from cellfix.formats.files import MAX_FILE_BYTES, MAX_LINE_BYTES, MAX_ROWS, check_size, open_bytes
from cellfix.formats.headers import MAX_TITLE_ROWS, Header, Wanted

LINE = "_line"  # the column that holds each row's line in the file
_SEPARATORS = ",;\t|"
_BLOCK_BYTES = 4 * 2**20  # small enough for the allocator to reuse, where larger ones cost page faults
_PART_ROWS = 200_000


def read_delimited(wanted: Wanted) -> Iterator[tuple[pl.DataFrame, Header, str]]:
    """In one part or more: the wanted columns as text, with LINE; the header; and the separator."""
    path = wanted.path
    with open_bytes(path) as stream:
        head = stream.read(MAX_LINE_BYTES)
        if b"\0" in head[:4096]:
            raise InputError(f"{path}: it is not UTF-8 text or a known format; save it as 'CSV UTF-8' or xlsx")
        lines = head.splitlines(keepends=True)[: 2 * MAX_TITLE_ROWS]
        header, separator, header_lines = _find_header(wanted, lines)
        line_end = b"\r" if lines[header_lines - 1].endswith(b"\r") else b"\n"
        stream.seek(sum(map(len, lines[:header_lines])))
        next_line, frames = header_lines + 1, list[pl.DataFrame]()
        for block in _blocks(path, stream, line_end):
            if sum(map(len, frames)) >= _PART_ROWS:
                yield pl.concat(frames, rechunk=True), header, separator
                frames = []
            starts, count = _row_starts(block, line_end)
            check_size(path, next_line + count, MAX_ROWS, "lines")
            frames.append(_parse(path, block, header, separator, line_end, starts + next_line))
            next_line += count
    yield pl.concat(frames, rechunk=True), header, separator


def _find_header(wanted: Wanted, lines: list[bytes]) -> tuple[Header, str, int]:
    text = [line.decode("utf-8-sig", "replace") for line in lines]
    candidates: list[tuple[int, str, list[str]]] = []
    for separator in _SEPARATORS:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # with the wrong separator, quotes can run a field past the module's limit
            candidates.extend((reader.line_num, separator, row) for row in islice(reader, MAX_TITLE_ROWS + 1))
    candidates.sort(key=lambda candidate: (candidate[0], -len(candidate[2])))
    header = wanted.find_header([row for _, _, row in candidates])
    line_count, separator, _ = candidates[header.row]
    return header, separator, line_count


def _count_quotes(block: bytes) -> int:
    return block.count(b'"') if b'"' in block else 0  # finding none is many times quicker than counting none


def _blocks(path: Path, stream: IO[bytes], line_end: bytes) -> Iterator[bytes]:
    """Pieces of the stream that end where a row does, never inside quotes."""
    block = stream.read(_BLOCK_BYTES) or line_end
    while block:
        pieces, quotes, extra = [block], _count_quotes(block), 0
        while (quotes % 2 or not pieces[-1].endswith(line_end)) and (
            piece := stream.readline(MAX_LINE_BYTES) if line_end == b"\n" else stream.read(1)
        ):
            pieces.append(piece)
            quotes, extra = quotes + piece.count(b'"'), extra + len(piece)
            check_size(path, extra, MAX_LINE_BYTES, "bytes in a row (is a quotation mark left open?)")
        check_size(path, stream.tell(), MAX_FILE_BYTES)
        yield b"".join(pieces)
        block = stream.read(_BLOCK_BYTES)


def _row_starts(block: bytes, line_end: bytes) -> tuple[NDArray[np.intp], int]:
    """The line, counted from 0, on which each row starts; and the number of lines."""
    codes = np.frombuffer(block, np.uint8)
    if b'"' not in block:
        count = int(np.count_nonzero(codes == line_end[0]))
        return np.arange(count + 1), count
    ends = np.flatnonzero(codes == line_end[0])
    outside_quotes = np.searchsorted(np.flatnonzero(codes == ord('"')), ends) % 2 == 0
    return np.append(0, np.flatnonzero(outside_quotes) + 1), len(ends)


def _parse(
    path: Path, block: bytes, header: Header, separator: str, line_end: bytes, lines: NDArray[np.intp]
) -> pl.DataFrame:
    width = len(header.cells)
    if _count_quotes(block) % 2:
        raise InputError(f"{path}, line {lines[-1]}: a quotation mark is never closed; is the file cut off?")
    if not block.endswith(line_end):
        _refuse_cut_off(path, block, separator, line_end, width, lines[-1])
    # One column more than the header has catches rows whose values have slid to the right.
    names = separator.join(map(str, range(width + 1))).encode() + line_end
    try:
        frame = pl.read_csv(
            names + block,
            separator=separator,
            eol_char=line_end.decode(),
            columns=sorted({*header.columns.values(), width}),
            infer_schema=False,
            encoding="utf8-lossy",
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError as fault:
        cause = str(fault).splitlines()[0][:200]
        raise InputError(f"{path}, lines {lines[0]} to {lines[-1]}: check the quotation marks ({cause})") from None
    if len(frame) > len(lines):
        raise InputError(f"{path}, lines {lines[0]} to {lines[-1]}: a value holds a stray quotation mark")
    if len(overlong := (frame[str(width)].str.strip_chars() != "").arg_true()):
        raise InputError(
            f"{path}, line {lines[overlong[0]]}: it has more values than the header's {width}; "
            f"a value that holds {separator!r} must be in quotes"
        )
    columns = (pl.col(str(index)).alias(name) for name, index in header.columns.items())
    return frame.select(pl.Series(LINE, lines[: len(frame)], pl.UInt32), *columns)


def _refuse_cut_off(path: Path, block: bytes, separator: str, line_end: bytes, width: int, line: int) -> None:
    last = block.rpartition(line_end)[2]
    is_note = last.lstrip().startswith(b"#") or (separator.encode() not in last and last[:1].isalpha() and b" " in last)
    if last.strip() and not is_note and last.count(b'"') % 2 == 0 and last.count(separator.encode()) < width - 1:
        raise InputError(f"{path}, line {line}: the file is cut off in this line; copy it again, or delete the line")
