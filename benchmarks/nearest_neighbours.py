"""Weighted k nearest neighbours on signal powers (RADAR), with its settings chosen on a survey's held-out devices."""

from itertools import product

import numpy as np
import polars as pl

import cellfix
from cellfix.maps.radio.paths import trace_paths
from cellfix.maps.radio.transmitters import Transmitters
from cellfix.site.frame import LocalFrame

NEIGHBOURS = (1, 3, 7, 15, 40, 100)
MEMORIES_S = (0.05, 0.5, 1.5, 3, 6, 12, 25, 50)  # a fingerprint holds each transmitter's last power for this long
UNHEARD_BELOW_DB = (0, 10, 25)  # the value of a transmitter that is not heard, below the survey's weakest powers
MOST_TRIED = 1500


def moments(reports, transmitters):
    """The distinct times to 20 ms, and each transmitter's last power and its age then."""
    time_s, row = np.unique(np.ceil(reports.time_s * 50) / 50, return_inverse=True)
    last = np.full((len(time_s), len(transmitters)), -1)
    last[row, transmitters.numbers(reports)] = np.arange(len(reports))
    last = np.maximum.accumulate(last)
    age_s = np.where(last < 0, np.inf, time_s[:, None] - reports.time_s[last]).astype(np.float32)
    return reports.time_s[np.searchsorted(row, np.arange(len(time_s)), "right") - 1], reports.rsrp_dbm[last], age_s


def placed(reports, transmitters, frame):
    """The moments on the survey's paths, which are interpolated as cellfix does, with their places."""
    time_s, rsrp_dbm, age_s = moments(reports, transmitters)
    known, place_m = ~np.isnan(reports.lat), np.full(len(time_s), np.nan, complex)
    east_m, north_m = frame.to_local(reports.lat[known], reports.lon[known])
    for path in trace_paths(reports.time_s[known], east_m + 1j * north_m):
        rows = (time_s >= path.time_s[0]) & (time_s <= path.end_s)
        place_m[rows] = path.place_at(path.along_m(time_s[rows]))
    return [each[~np.isnan(place_m)] for each in (rsrp_dbm, age_s, place_m)]


def nearest(query, survey, allowed=True):
    """The rows and weights of the most neighbours that any setting needs."""
    squared = np.where(allowed, (query**2).sum(1)[:, None] - 2 * query @ survey.T + (survey**2).sum(1), np.inf)
    rows = np.argpartition(squared, NEIGHBOURS[-1], axis=1)[:, : NEIGHBOURS[-1]]
    rows = np.take_along_axis(rows, np.argsort(np.take_along_axis(squared, rows, 1), axis=1), 1)
    return rows, 1 / (np.sqrt(np.maximum(np.take_along_axis(squared, rows, 1), 0)) + 1) + 1e-12


def estimate(rows, weight, place_m, count):
    return (weight[:, :count] * place_m[rows[:, :count]]).sum(1) / weight[:, :count].sum(1)


def track_by_neighbours(survey_path, log_path, track_path):
    """Write a track, and return the settings that were chosen."""
    survey, log = (cellfix.read_log(path).devices for path in (survey_path, log_path))
    transmitters, first = Transmitters.of([*survey.values(), *log.values()]), next(iter(survey.values()))
    frame = LocalFrame(np.nanmedian(first.lat), np.nanmedian(first.lon))
    parts = [placed(reports, transmitters, frame) for reports in survey.values()]
    rsrp_dbm, age_s, place_m = map(np.concatenate, zip(*parts, strict=True))
    device = np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts])
    weakest_dbm, tried = np.quantile(rsrp_dbm[age_s < 0.05], 0.02), slice(None, None, len(device) // MOST_TRIED + 1)

    def fingerprints(rsrp_dbm, age_s, memory_s, below_db):
        return np.where(age_s <= memory_s, np.maximum(rsrp_dbm - weakest_dbm + below_db, 0), 0).astype(np.float32)

    scores = {}
    for setting in product(MEMORIES_S, UNHEARD_BELOW_DB):
        prints = fingerprints(rsrp_dbm, age_s, *setting)
        found = nearest(prints[tried], prints, device[tried, None] != device)
        for count in NEIGHBOURS:
            scores[*setting, count] = np.median(np.abs(estimate(*found, place_m, count) - place_m[tried]))
    *setting, count = min(scores, key=scores.get)
    prints, tables = fingerprints(rsrp_dbm, age_s, *setting), []
    for name, reports in log.items():
        time_s, *heard = moments(reports, transmitters)
        query = np.array_split(fingerprints(*heard, *setting), len(time_s) // 500 + 1)
        found_m = np.concatenate([estimate(*nearest(part, prints), place_m, count) for part in query])
        # A row every half second besides, since the referee holds a position for one second only.
        rows_s = np.union1d(time_s, np.arange(time_s[0], time_s[-1] + 1, 0.5))
        found_m = found_m[np.searchsorted(time_s, rows_s, "right") - 1]
        lat, lon = frame.to_geodetic(found_m.real, found_m.imag)
        tables.append(pl.DataFrame({"device": name, "time": rows_s, "lat": lat, "lon": lon, "radius95_m": 0.0}))
    pl.concat(tables).write_csv(track_path)
    return f"{count} neighbours, {setting[0]} s of memory, unheard {setting[1]} dB below"
