"""Operators' cell sheets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from cellfix.errors import InputError
from cellfix.formats.gis import to_wgs84
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables.cell_columns import MAX_EARFCN, MAX_PCI, read_arfcn, read_rat
from cellfix.formats.tables.headers import SPELLINGS, Columns, MissingColumnsError, Wanted, find_columns
from cellfix.formats.tables.numbers import parse_numbers
from cellfix.formats.tables.reader import Source, read_whole, source_path
from cellfix.formats.tables.table import PLACEHOLDERS, Table
from cellfix.maps.reports import NR, UNKNOWN
from cellfix.site.cells import Cells

_OPTIONAL = ("site", "rat", "arfcn", "earfcn", "beam_map", "beamwidth_deg", "antenna", "lat_side", "lon_side")
_SPELLINGS = SPELLINGS | {
    "lat": ("cell lat, cell latitude, antenna lat, antenna latitude", *SPELLINGS["lat"], "site lat, site latitude"),
    "lon": ("cell lon, cell longitude, antenna lon, antenna longitude", *SPELLINGS["lon"], "site lon, site longitude"),
    "arfcn": (*SPELLINGS["arfcn"][:-1], "ch, channel"),
    "rat": (*SPELLINGS["rat"], "band"),
    "earfcn": SPELLINGS["arfcn"][-1:],
    "beamwidth_deg": (*SPELLINGS["beamwidth_deg"], "beam"),
    "antenna": ("antenna type, ant type",),
}
_GRID_SPELLINGS = _SPELLINGS | {
    "lat": ("northing, northings, north", "y m, y", *_SPELLINGS["lat"]),
    "lon": ("easting, eastings, east", "x m, x", *_SPELLINGS["lon"]),
}
_ALL_ROUND_DEG = 300  # no sector antenna has so wide a beam


class _WantedSheet(Wanted):
    def columns(self, cells: Sequence[str]) -> Columns:
        return find_columns(cells, self.names, self.options, _GRID_SPELLINGS if self.options.crs else _SPELLINGS)


def read_cells(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> Cells:
    """Read a sheet's NR cells: a row per sector and carrier. Rows with no PCI, position or azimuth are only counted."""
    path = source_path(source)
    try:
        table = read_whole(source, _WantedSheet(path, ("pci", "lat", "lon", "azimuth_deg"), _OPTIONAL, options))
    except MissingColumnsError as fault:
        if {"mcc", "cell", "samples"} <= set(fault.headers):
            raise InputError(
                f"{path}: OpenCelliD cannot serve as a cell sheet: it has no azimuths, and its positions are averages "
                "of where phones heard each cell. Use the operator's sheet, or survey the panels"
            ) from None
        if "lat" in fault.missing and {"easting", "eastings", "x", "xm"} & set(fault.headers):
            raise InputError(f"{path}: its positions are in a grid; name it, as in --crs EPSG:27700") from None
        raise
    table = table.drop(~np.isin(read_rat(table), (NR, UNKNOWN)), "not an NR cell")
    table = table.drop((read_rat(table) != NR) & (_arfcn(table) > 0) & (_arfcn(table) < MAX_EARFCN), "not an NR cell")
    table = table.drop(table.integers("pci", MAX_PCI) < 0, "no PCI")
    table = _with_azimuths(table)
    table = _from_grid(table, options.crs) if options.crs else table
    table = table.drop(np.isnan(table.positions()[0]), "no position")
    table.require_rows("usable cell")
    table = table.drop(~_values(table).select(pl.struct(pl.all()).is_first_distinct()).to_series(), "repeated row")
    values = _values(table)
    maps = {name: str(path.parent / name) if name else "" for name in values["beam_map"].unique()}
    return Cells(
        **{column.name: column.to_numpy(writable=True) for column in values.drop("beam_map")},
        site=tuple(table.texts("site")),
        beam_map=tuple(maps[name] for name in values["beam_map"]),
        dropped=table.dropped,
    )


def _arfcn(table: Table) -> np.ndarray:
    arfcn = read_arfcn(table)
    return np.where(arfcn > 0, arfcn, read_arfcn(table, "earfcn"))


def _with_azimuths(table: Table) -> Table:
    """With NaN as the azimuth of each omnidirectional cell, and without the other rows that have none."""
    all_round = table.matches("azimuth_deg", "^omni") | table.matches("antenna", "omni")
    width_deg = parse_numbers(table.texts("beamwidth_deg"), "beamwidth_deg").to_numpy()
    all_round |= (width_deg >= _ALL_ROUND_DEG) & (width_deg <= 360)
    table = replace(table, frame=table.frame.with_columns(pl.when(pl.Series(~all_round)).then("azimuth_deg")))
    azimuth_deg = table.numbers("azimuth_deg")
    return table.drop((np.isnan(azimuth_deg) & ~all_round) | np.isin(azimuth_deg, PLACEHOLDERS), "no azimuth")


def _from_grid(table: Table, crs: str) -> Table:
    """With positions in WGS84. Azimuths stay as they are: a compass or a map of the site gave them, from true north."""
    transformer = to_wgs84(crs)
    if transformer.source_crs and transformer.source_crs.is_geographic:
        north, east = table.positions()
    else:
        north, east = table.numbers("lat"), table.numbers("lon")
        east[(east == 0) & (north == 0)] = np.nan
        table.refuse((np.abs(north) <= 90) & (np.abs(east) <= 180), "lat", f"it looks like degrees, not like {crs}")
    lon, lat = transformer.transform(east, north)
    outside = np.isinf(lat) & ~np.isnan(east + north)
    if area := transformer.source_crs and transformer.source_crs.area_of_use:
        outside |= (lat < area.south - 2) | (lat > area.north + 2)
    table.refuse(outside, "lat", f"it is outside the area of {crs}; are easting and northing swapped?")
    lat, lon = (np.where(np.isnan(east + north), np.nan, each) for each in (lat, lon))
    return replace(table, frame=table.frame.with_columns(lat=lat, lon=lon))


def _values(table: Table) -> pl.DataFrame:
    lat, lon = table.positions()
    # Swapped, the Americas and India fall far inland on the ice sheet, or in the Arctic Ocean.
    ice = (((lat < -76) & (lon > -20)) | ((lat < -70) & (lon > 25))) & (lon < 72) & (lat > -89.9)
    cause = "this is deep in polar ice; are latitude and longitude swapped? If not, pass --crs EPSG:4326"
    table.refuse((ice | ((lat > 83) & (np.abs(lon) < 72))) & (not table.options.crs), "lat", cause)
    azimuth_deg, arfcn = table.numbers("azimuth_deg"), _arfcn(table)
    table.refuse(np.abs(azimuth_deg) > 360, "azimuth_deg", "it must be degrees clockwise from north, up to 360")
    return pl.DataFrame(
        {
            "pci": table.integers("pci", MAX_PCI).astype(np.int32),
            "lat": lat,
            "lon": lon,
            "azimuth_deg": azimuth_deg % 360,
            "arfcn": np.where(arfcn > MAX_EARFCN, arfcn, UNKNOWN).astype(np.int32),
            "beam_map": table.texts("beam_map"),
        }
    )
