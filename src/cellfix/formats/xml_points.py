"""The points of GPX and KML files, streamed."""

from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from cellfix.errors import InputError
from cellfix.formats.files import MAX_FILE_BYTES, check_size, open_bytes

MAX_DEPTH = 100


def read_points(path: Path, tags: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each element with one of these tags, numbered, as a flat record: its tag, attributes and descendants' texts."""
    parents: list[Element] = []
    record: dict[str, str] | None = None
    number = 0
    with open_bytes(path) as stream:
        try:
            for event, element in iterparse(stream, events=("start", "end")):
                tag = element.tag.rpartition("}")[2]
                if event == "start":
                    parents.append(element)
                    check_size(path, len(parents), MAX_DEPTH, "levels of XML")
                    if tag in tags:
                        record = {**element.attrib, "tag": tag}
                    continue
                parents.pop()
                if record is not None and tag in tags:
                    number += 1
                    check_size(path, stream.tell(), MAX_FILE_BYTES)
                    yield number, record
                    record = None
                elif record is not None:
                    # KML names a value in the attribute of its parent.
                    record.setdefault(parents[-1].get("name", tag) if tag == "value" else tag, element.text or "")
                if parents:
                    parents[-1].remove(element)
        except InputError:
            raise
        except DefusedXmlException:
            raise InputError(f"{path}: it declares XML entities, which GPX and KML never need") from None
        except (ParseError, LookupError, ValueError) as fault:
            raise InputError(f"{path}: the XML is cut off or damaged: {fault}") from None
