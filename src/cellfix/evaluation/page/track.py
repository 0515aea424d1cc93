"""The page's data for a track: each device's moments, scores and events."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from cellfix.evaluation.page.moments import join_moments, spells, thinned
from cellfix.evaluation.page.packing import Data, error_cdf, packed, place_decimals, to_millimetres
from cellfix.evaluation.scores import errors, fixes_by_device, gnss_errors, summarise_table
from cellfix.evaluation.summary import as_rows
from cellfix.site.frame import LocalFrame
from cellfix.tracking.findings import Finding
from cellfix.tracking.fixes import FixLog
from cellfix.tracking.track import Track

MAX_MOMENTS = 250_000  # over all devices
DEVICE_MOMENTS = (100, 20_000)  # the least and the most of one
MAX_SPELLS = 50  # listed for a device
_PLACES = (("x", "y"), ("trueX", "trueY"), ("gnssX", "gnssY"))
_SOUND = ("tracking", "ok")
_SECONDS = pl.col("time").dt.epoch("us") / 1e6


def track_data(track: Track, truth: FixLog | None, gnss: FixLog | None, site_frame: LocalFrame | None) -> Data:
    """The scores use every row, and only the moments are thinned. With a frame, they are drawn in its metres."""
    by_device = _by_device(track.table)
    budget = int(np.clip(MAX_MOMENTS // len(by_device), *DEVICE_MOMENTS))
    scored = None if truth is None else errors(track, truth)
    if scored is not None and truth is not None and gnss is not None:
        beside = gnss_errors(track, truth, gnss)
        scored = scored.with_columns(gnss_error_m=beside["error_m"], gnss_radius95_m=beside["radius95_m"])
    scored_by_device = {} if scored is None else _by_device(scored)
    fixes = {} if gnss is None else fixes_by_device(track, gnss)
    devices = []
    for name, rows in by_device.items():
        own_scores, own_fixes = scored_by_device.get(name), fixes.get(name)
        moments = join_moments(
            _drawn_rows(rows),
            None if own_scores is None else _drawn_errors(own_scores),
            pl.DataFrame({"t": own_fixes.time_s, "gnssX": own_fixes.lon, "gnssY": own_fixes.lat})
            if own_fixes
            else None,
        )
        story = _story(moments, track.findings.get(name, []), budget, site_frame)
        devices.append({"name": name} | story | ({} if own_scores is None else _scores(own_scores)))
    data: Data = {"page": "track", "geographic": not site_frame, "rows": len(track.table), "devices": devices}
    if scored is not None and len(by_device.keys() | scored_by_device.keys()) > 1:
        data["all"] = _scores(scored) | {"count": len(scored_by_device)}
    return data


def cell_name(rat: pl.Expr, arfcn: pl.Expr, pci: pl.Expr, cell_id: pl.Expr) -> pl.Expr:
    """Such as "NR PCI 7 on 643296", or null for no cell."""
    identity = pl.coalesce(pl.format("PCI {}", pci), pl.format("cell {}", cell_id))
    words = pl.concat_str(rat, identity, pl.format("on {}", arfcn), separator=" ", ignore_nulls=True)
    return pl.when(identity.is_not_null()).then(words)


def _by_device(table: pl.DataFrame) -> dict[str, pl.DataFrame]:
    return {name: rows for (name,), rows in table.partition_by("device", as_dict=True).items()}


def _scores(scored: pl.DataFrame) -> Data:
    scores, cdf = summarise_table(scored), {"cellfix": error_cdf(scored["error_m"])}
    if "gnss_error_m" in scored:
        beside = scored.select(error_m="gnss_error_m", radius95_m="gnss_radius95_m")
        scores, cdf["GNSS"] = replace(scores, gnss=summarise_table(beside)), error_cdf(beside["error_m"])
    return {"scores": as_rows(scores), "cdf": cdf}


def _story(moments: pl.DataFrame, findings: list[Finding], budget: int, site_frame: LocalFrame | None) -> Data:
    unsound = spells(moments).filter(~pl.col("status").is_in(_SOUND))
    length_s = pl.col("end") - pl.col("start")
    listed = unsound.sort(pl.col("status") == "coasting", -length_s, maintain_order=True).head(MAX_SPELLS).sort("start")
    faults = [_finding(each, moments) for each in findings]
    keep_s = [*listed["start"], *(each["time"] for each in faults if each["time"] is not None)]
    return {
        "moments": packed(_rounded(thinned(moments, budget, keep_s), site_frame)),
        "thinned": len(moments) > budget,
        "spells": listed.with_columns(pl.col("start", "end").round(3)).to_dicts(),
        "spellCount": len(unsound),
        "lostSeconds": unsound.filter(pl.col("status") != "coasting").select(length_s.sum()).item(),
        "findings": faults,
    }


def _drawn_rows(rows: pl.DataFrame) -> pl.DataFrame:
    columns = {
        "t": _SECONDS,
        "x": pl.col("lon"),
        "y": pl.col("lat"),
        "status": pl.col("status"),
        "radius": pl.col("radius95_m"),
        "major": pl.coalesce("ellipse_major_m", "radius95_m"),
        "minor": pl.coalesce("ellipse_minor_m", "radius95_m"),
        "azimuth": pl.col("ellipse_azimuth_deg"),
    }
    if "z_m" in rows:
        columns["z"] = pl.col("z_m")
    if "serving_pci" in rows:
        columns |= {
            "cell": cell_name(*(pl.col(f"serving_{name}") for name in ("rat", "arfcn", "pci", "cell_id"))),
            "pci": pl.col("serving_pci"),
            "beam": pl.col("serving_ssb"),
            "power": pl.col("serving_rsrp_dbm"),
        }
    return rows.select(**columns).fill_nan(None)


def _drawn_errors(scored: pl.DataFrame) -> pl.DataFrame:
    beside = {"gnssError": "gnss_error_m"} if "gnss_error_m" in scored else {}
    return scored.select(t=_SECONDS, error="error_m", trueX="lon", trueY="lat", **beside)


def _finding(finding: Finding, moments: pl.DataFrame) -> Data:
    """With the moment to go to: its own, or else the first that was served by the cell that it names."""
    named = re.search(r"\bPCI (\d{1,4})\b", finding.text)
    pci, there = int(named[1]) if named else None, moments.clear()
    if finding.time_s is not None:
        there = moments.filter(pl.col("t") >= min(finding.time_s, moments["t"][-1]))
    elif pci is not None and "pci" in moments:
        there = moments.filter(pci=pci)
    return {"text": finding.text, "timed": finding.time_s is not None, "time": there["t"].first(), "pci": pci}


def _rounded(moments: pl.DataFrame, site_frame: LocalFrame | None) -> pl.DataFrame:
    for x, y in _PLACES:
        if site_frame and x in moments:
            x_m, y_m = site_frame.to_local(moments[y], moments[x])
            moments = moments.with_columns(pl.Series(x, x_m), pl.Series(y, y_m))
    if "scoredAt" in moments:
        moments = moments.with_columns(scoreAge=(pl.col("t") - pl.col("scoredAt")).clip(0)).drop("scoredAt")
    return moments.drop("pci", strict=False).with_columns(
        pl.col("^(t|scoreAge)$").round(3),
        pl.col("^(x|y|z|trueX|trueY|gnssX|gnssY)$").round(place_decimals(not site_frame)),
        pl.col("^(radius|major|minor|power)$").round(2),
        pl.col("azimuth").round(),
        to_millimetres(pl.col("^(error|gnssError)$")),
    )
