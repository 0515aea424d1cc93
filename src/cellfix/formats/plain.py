"""Writing our own tables, in the columns that the readers take."""

import json
from pathlib import Path

import numpy as np
import polars as pl

from cellfix.formats.tables.positions import COVARIANCE_COLUMNS
from cellfix.formats.tables.table import FORMULA_START
from cellfix.maps.reports import NR, RATS, UNKNOWN, ReportLog
from cellfix.maps.survey import Survey
from cellfix.site.buildings import Buildings
from cellfix.site.cells import Cells
from cellfix.storage import PathLike, replacing
from cellfix.tracking.fixes import FixLog, circular_covariance

ISO_TIME = "%Y-%m-%dT%H:%M:%S%.6fZ"


def utc_times(time_s: np.ndarray) -> pl.Series:
    """Unix seconds as UTC times to the microsecond."""
    return pl.Series("time", np.round(time_s * 1e6), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us", "UTC"))


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Write Parquet, CSV or gzipped CSV, by the extension. In CSV, text that would run as a formula gets a ' first."""
    suffix = Path(path).suffix.lower()
    with replacing(path) as temporary:
        if suffix == ".parquet":
            frame.write_parquet(temporary)
            return
        safe = frame.with_columns(pl.col(pl.String).str.replace(f"^('*{FORMULA_START})", "'$1"))
        safe.write_csv(temporary, datetime_format=ISO_TIME, compression="gzip" if suffix == ".gz" else "uncompressed")


def _write_filled(frame: pl.DataFrame, path: PathLike) -> None:
    """Write the columns that hold anything."""
    frame = frame.fill_nan(None).with_columns(
        pl.col(pl.String).replace("", None), pl.col("^(arfcn|pci|ssb|cell_id)$").replace(UNKNOWN, None)
    )
    write_table(frame.select(column for column in frame if column.null_count() < len(frame) or frame.is_empty()), path)


def write_log(log: ReportLog, path: PathLike) -> None:
    """Write a radio log."""
    parts = [
        pl.DataFrame(
            {"device": device, "time": utc_times(reports.time_s)}
            | {
                name: getattr(reports, name)
                for name in ("rat", "pci", "cell_id", "ssb", "arfcn", "rsrp_dbm", "lat", "lon")
            }
        )
        for device, reports in log.devices.items()
    ]
    frame = pl.concat(parts)
    only_beams = (frame["rat"] == NR).all() and (frame["ssb"] != UNKNOWN).all()
    _write_filled(
        frame.drop("rat") if only_beams else frame.with_columns(rat=pl.Series(RATS).gather(frame["rat"])), path
    )


def write_cells(cells: Cells, path: PathLike) -> None:
    """Write a cell sheet."""
    names = ("pci", "site", "lat", "lon", "azimuth_deg", "arfcn", "beam_map")
    frame = pl.DataFrame({name: getattr(cells, name) for name in names})
    _write_filled(frame.with_columns(beamwidth_deg=pl.when(pl.col("azimuth_deg").is_nan()).then(360)), path)


def write_fixes(fixes: FixLog, path: PathLike) -> None:
    """Write fixes or truth: with accuracy_m if every error is round, and else with the covariance."""
    frame = pl.concat(
        pl.DataFrame(
            {"device": device, "time": utc_times(each.time_s), "lat": each.lat, "lon": each.lon}
            | dict(zip(COVARIANCE_COLUMNS, each.covariance_m2[:, [0, 0, 1], [0, 1, 1]].T, strict=True))
        )
        for device, each in fixes.devices.items()
    )
    east, cross, north = (frame[name] for name in COVARIANCE_COLUMNS)
    if ((east == north) & (cross == 0)).all():
        accuracy_m = (east / circular_covariance(1.0)[0, 0]).sqrt().round(6)
        frame = frame.drop(COVARIANCE_COLUMNS).with_columns(accuracy_m=accuracy_m)
    _write_filled(frame, path)


def write_survey(survey: Survey, path: PathLike) -> None:
    """Write a protractor survey."""
    columns = {"gnb": survey.name, "angle_deg": survey.angle_deg, "ssb": survey.ssb, "weight": survey.weight}
    write_table(pl.DataFrame(columns), path)


def write_buildings(buildings: Buildings, path: PathLike) -> None:
    """Write footprints as GeoJSON."""
    features = [
        {"type": "Feature", "properties": {"building": "yes"}, "geometry": footprint.__geo_interface__}
        for footprint in buildings.footprints
    ]
    with replacing(path) as temporary:
        temporary.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")
