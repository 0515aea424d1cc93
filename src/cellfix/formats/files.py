"""Opening users' files, plain or gzipped, within limits of size."""

import codecs
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from cellfix.errors import InputError

MAX_FILE_BYTES = 16 * 2**30  # of a file that is streamed, after unpacking
MAX_DOCUMENT_BYTES = 2**30  # of a file that is held whole, after unpacking
MAX_LINE_BYTES = 2**20
MAX_ROWS = 50_000_000
CUT_OFF = "cut off at the end of the file"  # a recorder that is stopped leaves half a record; the rest is good


def check_size(path: Path, size: int, limit: int, unit: str = "bytes") -> None:
    """Refuse input that is past one of the limits."""
    if size > limit:
        raise InputError(f"{path}: it holds more than the limit of {limit:,} {unit}; split it into smaller files")


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, unpacked if it is gzipped."""
    if not path.is_file():
        raise InputError(f"{path}: {'it is not a regular file' if path.exists() else 'there is no such file'}")
    check_size(path, path.stat().st_size, MAX_FILE_BYTES)
    try:
        with path.open("rb") as stream:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as fault:
        raise InputError(f"{path}: the gzip data is cut off or damaged ({fault})") from None


@contextmanager
def open_as_utf8(path: Path, encoding: str) -> Iterator[Callable[[int], bytes]]:
    """A function that reads about so many bytes of a text file, as UTF-8."""
    with open_bytes(path) as stream:
        if codecs.lookup(encoding).name == "utf-8":
            yield stream.read
            return
        text = io.TextIOWrapper(stream, encoding, newline="")
        try:
            yield lambda size: text.read(size).encode()
        except UnicodeError as fault:
            raise InputError(f"{path}: it is not {encoding} text ({fault}); {encoding_advice(path)}") from None


def encoding_advice(path: Path) -> str:
    """What to do about text in another encoding."""
    return f"name its encoding, as in --encoding {path.name}=windows-1252 (or utf-16), or save it as 'CSV UTF-8'"


def read_head(path: Path, size: int = 2**16) -> bytes:
    """The start of the content, which tells the formats apart."""
    with open_bytes(path) as stream:
        return stream.read(size).removeprefix(b"\xef\xbb\xbf")


def read_document(path: Path) -> bytes:
    """The whole content, for formats that cannot be streamed."""
    check_size(path, path.stat().st_size if path.is_file() else 0, MAX_DOCUMENT_BYTES)
    with open_bytes(path) as stream:
        content = stream.read(MAX_DOCUMENT_BYTES + 1)
    check_size(path, len(content), MAX_DOCUMENT_BYTES)
    return content


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line with its number and its line end."""
    with open_bytes(path) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES + 1), ""), 1):
            check_size(path, len(line), MAX_LINE_BYTES, "bytes in a line")
            check_size(path, number, MAX_ROWS, "lines")
            yield number, line


def describe_dropped(dropped: Counter[str]) -> str:
    """Why a file gave nothing."""
    return "; ".join(f"{reason}: {count:,}" for reason, count in dropped.most_common()) or "it has no rows"


def file_stem(path: Path) -> str:
    """The file's name without its format's extension or .gz."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
