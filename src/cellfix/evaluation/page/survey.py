"""The page's data for a map file: the surveyed ground, each transmitter's power, and the accuracy to expect."""

import math

import numpy as np
import polars as pl

from cellfix.evaluation.page.packing import Data, listed, packed, place_decimals
from cellfix.evaluation.page.surroundings import panel
from cellfix.evaluation.page.survey_grid import MAX_SQUARES, SurveyGrid, passes_and_stretches, survey_grid
from cellfix.evaluation.page.track import cell_name
from cellfix.evaluation.summary import format_figure
from cellfix.maps.map import ANGLES_DEG, BeamMap
from cellfix.maps.radio.map import RadioMap
from cellfix.maps.radio.transmitters import FIELDS
from cellfix.maps.reports import RATS, UNKNOWN

MAX_STRETCHES = 8  # that are listed as worth another pass


def survey_data(beam_map: BeamMap) -> tuple[Data, pl.DataFrame]:
    """The data, and the squares that it draws, with x the longitude and y the latitude."""
    data: Data = {"page": "survey", "geographic": True, "spacing": 1.0, "summary": []}
    routes = beam_map.routes[:: len(beam_map.routes) // MAX_SQUARES + 1]
    squares = pl.DataFrame({"x": routes[:, 1], "y": routes[:, 0]})
    if beam_map.radio:
        about_radio, squares = _radio(beam_map.radio)
        data |= about_radio
    if beam_map.has_angles:
        data["summary"].append(f"{beam_map.seen.sum()} beams within ±{beam_map.sector_deg:.0f}° of a panel")
        data["beams"] = _beams(beam_map)
    if len(measured := beam_map.panels[~np.isnan(beam_map.panels).any(axis=1)]):
        data["panels"] = [panel((lon, lat), azimuth, f"PCI {pci:.0f}, measured") for pci, lat, lon, azimuth in measured]
    return data | {"squares": packed(squares.with_columns(pl.col("x", "y").round(place_decimals(True))))}, squares


def _radio(radio: RadioMap) -> tuple[Data, pl.DataFrame]:
    grid = survey_grid(radio)
    cells, tallies = _cells(radio, grid)
    by_square = tallies.group_by("square").agg(
        cells=pl.col("cell").n_unique(), strongest=pl.col("cell").get(pl.col("power").arg_max()), power=pl.max("power")
    )
    lat, lon = radio.frame.to_geodetic(*grid.place_m.T)
    squares = pl.DataFrame({"x": lon, "y": lat, "square": np.arange(len(lat))})
    squares = squares.join(by_square, "square", "left", maintain_order="left").drop("square")
    data: Data = {
        "summary": [f"{radio.transmitters.count:,} transmitters", f"drawn in squares of {grid.spacing_m:.3g} m"],
        "spacing": grid.spacing_m,
        "cells": cells,
        "scanned": {each["carrier"][0]: packed(each.select("square")) for each in grid.scanned.partition_by("carrier")},
        "accuracy": _accuracy(radio),
    }
    if grid.travel_m is not None:
        passes, stretch = passes_and_stretches(grid, grid.travel_m)
        lengths_m = np.bincount(stretch + 1, grid.travel_m)[1:]
        longest = np.argsort(-lengths_m, kind="stable")[:MAX_STRETCHES]
        data["stretches"] = [{"number": int(each), "metres": round(lengths_m[each])} for each in longest]
        squares = squares.with_columns(passes=passes.astype(int), stretch=stretch)
    return data, squares


def _cells(radio: RadioMap, grid: SurveyGrid) -> tuple[list[Data], pl.DataFrame]:
    """The cells by name, each with where its beams are heard; and the tallies, with each one's number among them."""
    named = pl.DataFrame(radio.transmitters.rows, FIELDS, orient="row").select(pl.all().replace(UNKNOWN, None))
    named = named.select(
        name=cell_name(pl.col("rat").replace_strict(dict(enumerate(RATS))), *map(pl.col, ("arfcn", "pci", "cell_id"))),
        beam="ssb",
    )
    numbered = named.with_row_index("cell").with_columns(pl.min("cell").over("name"))[grid.tallies["transmitter"]]
    tallies = grid.tallies.with_columns(
        *numbered.with_columns(pl.col("cell").rank("dense") - 1),
        pl.col("power").cast(pl.Float64).round(1),
        pl.col("share").cast(pl.Float64).round(2),
    )
    cells = [
        {
            "name": rows["name"][0],
            "carrier": rows["carrier"][0],
            "squares": rows["square"].n_unique(),
            # None stands for the whole cell.
            "beams": [None, *rows["beam"].drop_nulls().unique().sort()],
            "heard": packed(rows.select("square", "beam", "power", "share")),
        }
        for rows in tallies.sort("cell", maintain_order=True).partition_by("cell")
    ]
    return cells, tallies


def _accuracy(radio: RadioMap) -> Data | None:
    if math.isnan(radio.live.median_m):
        return None
    figures = {
        f"{label}, {way}": format_figure(name, getattr(accuracy, name))
        for way, accuracy in (("live", radio.live), ("smoothed", radio.smoothed))
        for label, name in (("Median", "median_m"), ("95th", "p95_m"))
    }
    return {"figures": list(figures.items()), "heldOutPasses": radio.held_out_passes}


def _beams(beam_map: BeamMap) -> Data:
    """Over all rings of range."""
    inside = np.abs(ANGLES_DEG) <= beam_map.sector_deg
    shares = beam_map.probability.mean(axis=0)[inside][:, beam_map.seen].T
    return {
        "angles": ANGLES_DEG[inside].tolist(),
        "ssbs": np.flatnonzero(beam_map.seen).tolist(),
        "shares": [listed(each, 3) for each in shares],
    }
