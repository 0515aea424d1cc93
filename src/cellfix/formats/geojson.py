"""GeoJSON (RFC 7946) documents."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cellfix.errors import InputError
from cellfix.formats.files import read_document

_DOCUMENT_START = re.compile(r"[^\s\x1e]")


def read_features(path: Path) -> list[dict[str, Any]]:
    """The features of a collection, or of a sequence (RFC 8142). A lone geometry counts as a feature."""
    try:
        documents = list(_documents(read_document(path).decode("utf-8-sig", "replace")))
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested far deeper than GeoJSON ever is") from None
    except InputError:
        raise
    except ValueError as fault:
        raise InputError(f"{path}: it is not JSON, or it is cut off: {fault}") from None
    return [feature for document in documents for feature in _features(path, document)]


def _documents(text: str) -> Iterator[object]:
    decoder, start = json.JSONDecoder(), 0
    while found := _DOCUMENT_START.search(text, start):
        document, start = decoder.raw_decode(text, found.start())
        yield document


def _features(path: Path, document: object) -> list[dict[str, Any]]:
    if not isinstance(document, dict) or "type" not in document:
        raise InputError(f"{path}: it is not GeoJSON; from Overpass, choose Export and then GeoJSON")
    if document["type"] != "FeatureCollection":
        return [document if document["type"] == "Feature" else {"geometry": document}]
    features = document.get("features")
    if not isinstance(features, list) or not all(isinstance(feature, dict) for feature in features):
        raise InputError(f"{path}: 'features' must be a list of GeoJSON features")
    return features
