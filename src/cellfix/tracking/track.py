"""The result of tracking."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from cellfix.tracking.findings import Finding

TRACK_SCHEMA = pl.Schema(
    {
        "device": pl.String(),
        "time": pl.Datetime("us", "UTC"),
        "lat": pl.Float64(),
        "lon": pl.Float64(),
        "radius95_m": pl.Float64(),
        "status": pl.String(),  # tracking, coasting or lost
        "speed_mps": pl.Float64(),
        "heading_deg": pl.Float64(),
        "ellipse_major_m": pl.Float64(),  # semi-axes of the 95% ellipse
        "ellipse_minor_m": pl.Float64(),
        "ellipse_azimuth_deg": pl.Float64(),
    }
)


@dataclass(frozen=True, eq=False)
class Track:
    """A table in TRACK_SCHEMA, by device and then time."""

    table: pl.DataFrame
    skipped: Counter[str] = field(default_factory=Counter)  # measurements left out, by reason
    failed: dict[str, str] = field(default_factory=dict)  # logs or devices that gave no track, with the cause
    findings: dict[str, list[Finding]] = field(default_factory=dict)  # of the devices that have any

    def to_pandas(self) -> Any:
        """The table as a pandas data frame."""
        return self.table.to_pandas()
