"""Time reading a large XCAL export against pandas.read_csv of the whole file, with the peak memory of each.

    python benchmarks/read_xcal.py [--megabytes 1000] [--like EXPORT.csv]

The file is synthetic, with an export's width and sparseness. --like repeats a real export's rows instead.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path

import numpy as np

COLUMNS = 267
RADIO = {108: "Serving PCI", 113: "NR-ARFCN", 121: "Serving SSB Idx", 122: "Serving SS-RSRP [dBm]"}
READERS = {
    "cellfix": (
        "from cellfix.formats.logs import ReadOptions, read_log",
        "sum(map(len, read_log(path, ReadOptions(zone='UTC')).devices.values()))",
    ),
    "pandas": ("import pandas", "int(pandas.read_csv(path)['5G KPI PCell RF Serving SSB Idx'].count())"),
}
# Each reader gets a process of its own, so that the peak memory is its alone. Imports are not timed.
MEASURE = """
import json, resource, sys, time, warnings
warnings.simplefilter("ignore")
{0}
path, start, start_cpu = sys.argv[1], time.perf_counter(), time.process_time()
reports = {1}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([time.perf_counter() - start, time.process_time() - start_cpu, peak / 1e6, reports]))
"""


def synthetic_rows() -> list[list[str]]:
    """A header and rows in which a third of the cells hold a value, and half of the rows a beam."""
    random = np.random.default_rng(0)
    header = ["TIME_STAMP", "Lon", "Lat"]
    header += [f"5G KPI PCell RF {RADIO.get(index, f'Counter {index}')}" for index in range(3, COLUMNS)]
    rows = [header]
    for _ in range(1000):
        row = [f"{random.normal(0, 40):.2f}" if random.random() < 1 / 3 else "" for _ in header]
        row[1:3] = f"{random.normal(-71.08, 0.001):.6f}", f"{random.normal(42.35, 0.001):.6f}"
        radio = (random.integers(1008), 2078331, random.integers(64), round(random.normal(-85, 5), 2))
        has_beam = random.random() < 0.5
        for index, value in zip(RADIO, radio, strict=True):
            row[index] = str(value) if has_beam else ""
        rows.append(row)
    return rows


def real_rows(path: Path) -> list[list[str]]:
    """An export's header and timed rows, from TIME_STAMP on."""
    with path.open(newline="", encoding="utf-8-sig") as stream:
        header, *rows = csv.reader(stream)
    first = header.index("TIME_STAMP")
    return [header[first:], *(row[first:] for row in rows if row[first][:1] == "2")]


def write_export(path: Path, rows: list[list[str]], size_bytes: int) -> None:
    """Repeat the rows, ten a second, until the file has its size."""
    tails = cycle([",".join(cell.replace(",", " ") for cell in row[1:]) for row in rows[1:]])
    time, written = datetime(2024, 5, 31), 0
    with path.open("w", encoding="utf-8") as stream:
        stream.write(",".join(rows[0]) + "\n")
        while written < size_bytes:
            written += stream.write(f"{time.isoformat(' ', 'microseconds')},{next(tails)}\n")
            time += timedelta(seconds=0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--like", type=Path)
    arguments = parser.parse_args()
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "export.csv"
        rows = real_rows(arguments.like) if arguments.like else synthetic_rows()
        write_export(path, rows, int(arguments.megabytes * 1e6))
        print(f"{path.stat().st_size / 1e6:,.0f} MB, {len(rows[0])} columns")
        for name, code in READERS.items():
            output = subprocess.check_output([sys.executable, "-c", MEASURE.format(*code), path])
            seconds[name], cpu_s, peak_mb, reports = json.loads(output)
            print(
                f"{name:<8} {seconds[name]:6.2f} s ({cpu_s:.2f} s of CPU) {peak_mb:8,.0f} MB peak {reports:12,} reports"
            )
    print(f"cellfix is {seconds['pandas'] / seconds['cellfix']:.1f} times as fast")


if __name__ == "__main__":
    main()
