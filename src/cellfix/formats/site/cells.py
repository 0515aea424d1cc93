"""Operators' cell sheets."""

from pathlib import Path

import numpy as np
import polars as pl

from cellfix.errors import InputError
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables.cell_columns import MAX_ARFCN, MAX_PCI
from cellfix.formats.tables.headers import MissingColumnsError
from cellfix.formats.tables.reader import read_table
from cellfix.formats.tables.table import PLACEHOLDERS, Table
from cellfix.site.cells import NO_ARFCN, Cells
from cellfix.storage import PathLike


def read_cells(path: PathLike, options: ReadOptions = DEFAULT_OPTIONS) -> Cells:
    """Read a sheet with a row per sector and carrier. Rows with no PCI, position or azimuth are only counted."""
    path = Path(path)
    try:
        table = read_table(path, ("pci", "lat", "lon", "azimuth_deg"), ("site", "arfcn", "beam_map"), options)
    except MissingColumnsError as fault:
        if {"mcc", "cell", "samples"} <= set(fault.headers):
            raise InputError(
                f"{path}: OpenCelliD cannot serve as a cell sheet: it has no azimuths, and its positions are averages "
                "of where phones heard each cell. Use the operator's sheet, or survey the panels"
            ) from None
        raise
    table = table.drop(table.integers("pci", MAX_PCI) < 0, "no PCI")
    table = table.drop(np.isnan(table.positions()[0]), "no position")
    azimuth_deg = table.numbers("azimuth_deg")
    table = table.drop(np.isnan(azimuth_deg) | np.isin(azimuth_deg, PLACEHOLDERS), "no azimuth")
    table.require_rows("usable cell")
    table = table.drop(~_values(table).select(pl.struct(pl.all()).is_first_distinct()).to_series(), "repeated row")
    values = _values(table)
    maps = {name: str(path.parent / name) if name else "" for name in values["beam_map"].unique()}
    return Cells(
        pci=values["pci"].to_numpy().astype(np.int32),
        lat=values["lat"].to_numpy(writable=True),
        lon=values["lon"].to_numpy(writable=True),
        azimuth_deg=values["azimuth_deg"].to_numpy(writable=True),
        arfcn=values["arfcn"].to_numpy().astype(np.int32),
        site=tuple(table.texts("site")),
        beam_map=tuple(maps[name] for name in values["beam_map"]),
        dropped=table.dropped,
    )


def _values(table: Table) -> pl.DataFrame:
    lat, lon = table.positions()
    # The Americas' and India's longitudes are valid latitudes, but of places with no networks.
    polar = ((lat < -60) | (lat > 80)) & (np.abs(lon) < 72)
    table.refuse(polar, "lat", "this is on polar ice; are latitude and longitude swapped?")
    azimuth_deg, arfcn = table.numbers("azimuth_deg"), table.integers("arfcn", MAX_ARFCN)
    table.refuse(np.abs(azimuth_deg) > 360, "azimuth_deg", "it must be degrees clockwise from north, up to 360")
    return pl.DataFrame(
        {
            "pci": table.integers("pci", MAX_PCI),
            "lat": lat,
            "lon": lon,
            "azimuth_deg": azimuth_deg % 360,
            "arfcn": np.where(arfcn > 0, arfcn, NO_ARFCN),
            "beam_map": table.texts("beam_map"),
        }
    )
