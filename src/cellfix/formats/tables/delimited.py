"""CSV and its relatives, read a block at a time so that memory follows the wanted columns, not the file."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellfix.errors import InputError
from cellfix.formats.files import MAX_FILE_BYTES, MAX_LINE_BYTES, MAX_ROWS, check_size, encoding_advice, open_as_utf8
from cellfix.formats.tables.headers import MAX_TITLE_ROWS, Header, Wanted, normalise
from cellfix.formats.tables.table import LINE

SEPARATORS = ",;\t|"
_BLOCK_BYTES = 4 * 2**20  # small enough for the allocator to reuse, where larger ones cost page faults
_HEAD_BYTES = MAX_LINE_BYTES
_PART_ROWS = 200_000
_ROWS_TO_COMPARE = 20


def read_delimited(wanted: Wanted) -> Iterator[tuple[pl.DataFrame, Header, str]]:
    """In one part or more: the wanted columns as text, with LINE; the header; and the separator."""
    path = wanted.path
    with open_as_utf8(path, wanted.options.encoding_of(path)) as read:
        head = read(_HEAD_BYTES)
        lines = head.splitlines(keepends=True)[: 2 * MAX_TITLE_ROWS]
        if b"\0" in b"".join(lines[:1]):
            raise InputError(f"{path}: it is not UTF-8 text or a known format; if it is text, {encoding_advice(path)}")
        header, separator, header_lines = find_header_line(
            wanted, [line.decode("utf-8-sig", "replace") for line in lines]
        )
        line_end = b"\r" if lines[header_lines - 1].endswith(b"\r") else b"\n"
        next_line, frames = header_lines + 1, list[pl.DataFrame]()
        for block in _blocks(path, head[sum(map(len, lines[:header_lines])) :], read, line_end):
            if sum(map(len, frames)) >= _PART_ROWS:
                yield pl.concat(frames, rechunk=True), header, separator
                frames = []
            block = _without_inch_marks(block, separator)
            starts, count = _row_starts(block, line_end)
            check_size(path, next_line + count, MAX_ROWS, "lines")
            frames.append(_parse(path, block, header, separator, line_end, starts + next_line))
            next_line += count
    yield pl.concat(frames, rechunk=True), header, separator


def find_header_line(wanted: Wanted, lines: Sequence[str]) -> tuple[Header, str, int]:
    """The header, the separator, and how many lines they take with what stands above them."""
    candidates: list[tuple[int, str, list[str]]] = []
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # with the wrong separator, quotes can run a field past the module's limit
            candidates.extend((reader.line_num, separator, row) for row in islice(reader, MAX_TITLE_ROWS + 1))
    candidates.sort(key=lambda candidate: (candidate[0], -len(candidate[2])))
    header = wanted.find_header([row for _, _, row in candidates])
    line_count, separator, _ = candidates[header.row]
    return header, separator, line_count


def ends_in_list(header: Header) -> bool:
    """Whether rows may be longer than the header: ROMES splits its last column's list by the file's separator."""
    return normalise(next(filter(str.strip, reversed(header.cells)), "")) == "addplmns"


def _count_quotes(block: bytes, end: int | None = None) -> int:
    return block.count(b'"', 0, end) if b'"' in block else 0  # finding none is many times quicker than counting none


def _without_inch_marks(block: bytes, separator: str) -> bytes:
    """The mark for seconds of arc, in an unquoted cell, is no quotation mark."""
    if b'"' not in block or not re.search(rb"' ?[\d.,]+\"", block):
        return block
    return re.sub(rb"""((?:^|[\r\n%b])[^"\r\n%b]*\d' ?[\d.,]+)"(?!")""" % ((separator.encode(),) * 2), rb"\1''", block)


def _blocks(path: Path, start: bytes, read: Callable[[int], bytes], line_end: bytes) -> Iterator[bytes]:
    """Pieces of the text that end where a row does, never inside quotes. The last has two rows, if the file has."""
    block, size = start, len(start)
    while more := read(_BLOCK_BYTES):
        check_size(path, size := size + len(more), MAX_FILE_BYTES)
        end = block.rfind(line_end, 0, max(block.rfind(line_end), 0)) + 1
        quotes = _count_quotes(block, end)
        while quotes % 2:
            earlier = block.rfind(line_end, 0, end - 1) + 1
            end, quotes = earlier, quotes - block.count(b'"', earlier, end)
        check_size(path, len(block) - end, MAX_LINE_BYTES, "bytes in a row (is a quotation mark left open?)")
        if end:
            yield block[:end]
        block = block[end:] + more
    check_size(path, len(block) - block.rfind(line_end), MAX_LINE_BYTES, "bytes in a row")
    yield block or line_end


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
        _refuse_cut_off(path, block, separator, line_end, header, lines[-1])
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
    if not ends_in_list(header) and len(overlong := (frame[str(width)].str.strip_chars() != "").arg_true()):
        raise InputError(
            f"{path}, line {lines[overlong[0]]}: it has more values than the header's {width}; "
            f"a value that holds {separator!r} must be in quotes"
        )
    columns = (pl.col(str(index)).alias(name) for name, index in header.columns.items())
    return frame.select(pl.Series(LINE, lines[: len(frame)], pl.UInt32), *columns)


def _refuse_cut_off(path: Path, block: bytes, separator: str, line_end: bytes, header: Header, line: int) -> None:
    *earlier, last = block[-MAX_LINE_BYTES:].rsplit(line_end, _ROWS_TO_COMPARE + 1)[-_ROWS_TO_COMPARE - 1 :]
    mark, width = separator.encode(), len(header.cells)
    is_note = last.lstrip().startswith(b"#") or (mark not in last and last[:1].isalpha() and b" " in last)
    if not last.strip() or is_note or last.count(b'"') % 2:
        return
    values = [value for row in earlier if (value := row.rpartition(mark)[2].strip())]
    if last.count(mark) < width - 1 or (
        width - 1 in header.columns.values() and _looks_cut(last.rpartition(mark)[2].strip(), values)
    ):
        raise InputError(
            f"{path}, line {line}: the file is cut off in this line; copy it again, or delete the line. "
            "If the line is whole, end it with a line break"
        )


def _looks_cut(value: bytes, earlier: list[bytes]) -> bool:
    """Whether a number lacks the decimals of those above it, or is only the start of the last of them."""
    if not earlier or not re.fullmatch(rb"[-+\d][-\d.,: T]*", value):
        return False
    lost = min(map(len, earlier)) - len(value)
    decimals = [len(re.split(rb"[.,]", each + b".")[1]) for each in (value, *earlier)]
    if min(decimals[1:]) - decimals[0] >= 3 and len(earlier) > 2:
        return True
    return earlier[-1].startswith(value) and lost >= (2 if decimals[0] else 1)
