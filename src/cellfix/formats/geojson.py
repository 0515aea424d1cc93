"""GeoJSON (RFC 7946) documents."""

import json
from pathlib import Path
from typing import Any

from cellfix.errors import InputError
from cellfix.formats.files import read_document


def read_features(path: Path) -> list[dict[str, Any]]:
    """The features of a collection. A lone feature or geometry counts as a collection of one."""
    try:
        document = json.loads(read_document(path))
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested far deeper than GeoJSON ever is") from None
    except InputError:
        raise
    except ValueError as fault:
        raise InputError(f"{path}: it is not JSON, or it is cut off: {fault}") from None
    if not isinstance(document, dict) or "type" not in document:
        raise InputError(f"{path}: it is not GeoJSON; from Overpass, choose Export and then GeoJSON")
    if document["type"] != "FeatureCollection":
        return [document if document["type"] == "Feature" else {"geometry": document}]
    features = document.get("features")
    if not isinstance(features, list) or not all(isinstance(feature, dict) for feature in features):
        raise InputError(f"{path}: 'features' must be a list of GeoJSON features")
    return features
