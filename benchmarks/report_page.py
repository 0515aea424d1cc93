"""Write the report of a simulated day of many devices, then open it and play it in headless Chromium."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

from cellfix.formats.plain import utc_times
from cellfix.site.frame import LocalFrame
from cellfix.tracking.fixes import Fixes, FixLog
from cellfix.tracking.track import TRACK_SCHEMA, Track
from cellfix.workflows.report import write_report

FRAME = LocalFrame(48.85, 2.35)
FRAMES = """async () => {
    const times = [];
    play.click();
    while (times.length <= 300) times.push(await new Promise(requestAnimationFrame));
    play.click();
    return times;
}"""


def fleet(devices, seconds):
    """A row a second, with noisy positions, coverage columns and a lost minute in each hour; and the truth."""
    random, elapsed_s = np.random.default_rng(0), np.arange(float(seconds))
    time_s, tables, truth = 1.8e9 + elapsed_s, [], FixLog({})
    for device in (f"van{number:03}" for number in range(devices)):
        true_m = 3000 * np.sin(elapsed_s / random.uniform(300, 2000, (2, 1)))
        lat, lon = FRAME.to_geodetic(*true_m)
        truth.devices[device] = Fixes(time_s, lat, lon, np.broadcast_to(np.eye(2), (seconds, 2, 2)))
        radius_m = random.uniform(8, 20, seconds)
        columns = {
            "device": device,
            "time": utc_times(time_s),
            "lat": lat + random.normal(0, 4e-5, seconds),
            "lon": lon + random.normal(0, 6e-5, seconds),
            "status": pl.Series(["tracking", "lost"]).gather((elapsed_s % 3600 > 3540).astype(int)),
            **dict.fromkeys(("radius95_m", "ellipse_major_m"), radius_m),
            **dict.fromkeys(("speed_mps", "heading_deg", "ellipse_azimuth_deg"), random.uniform(0, 180, seconds)),
            "ellipse_minor_m": radius_m * random.uniform(0.5, 1, seconds),
        }
        coverage = {"rat": "NR", "arfcn": 643_296, "cell_id": None, "ssb": random.integers(0, 8, seconds)}
        coverage |= {"pci": (true_m // 500).T @ [1, 13] + 100, "rsrp_dbm": random.normal(-90, 10, seconds).round(1)}
        table = pl.DataFrame(columns | {f"serving_{name}": values for name, values in coverage.items()})
        tables.append(table.select(*TRACK_SCHEMA, "^serving_.*$").cast({"serving_pci": int, "serving_cell_id": int}))
    return Track(pl.concat(tables)), truth


def browse(path):
    """The main thread's CPU time is what other work on the machine changes least."""
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True, viewport={"width": 1400, "height": 860})
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def timed(name, action):
            def cpu_s():
                metrics = {each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]}
                return np.array([metrics["ThreadTime"], metrics["ProcessTime"]])

            before_s, start_s = cpu_s(), time.perf_counter()
            result = action()
            wall_s, (thread_s, process_s) = time.perf_counter() - start_s, cpu_s() - before_s
            print(f"{name:18}{wall_s:6.2f} s wall, {thread_s:.2f} s on the main thread, {process_s:.2f} s of CPU")
            return result

        def choose():
            page.select_option("#device", index=1)
            page.wait_for_selector("#cdf-card h2:has-text('van001')")
            page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

        timed("open", lambda: (page.goto(path.as_uri()), page.wait_for_selector("body[data-ready]")))
        timed("another device", choose)
        steps_ms = np.diff(timed("play 300 frames", lambda: page.evaluate(FRAMES)))
        print(f"frames: median {np.median(steps_ms):.1f} ms, 99th percentile {np.percentile(steps_ms, 99):.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=100)
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--keep", type=Path, help="where to write the page")
    arguments = parser.parse_args()
    track, truth = fleet(arguments.devices, int(3600 * arguments.hours))
    with tempfile.TemporaryDirectory() as folder:
        path, start_s = (arguments.keep or Path(folder, "fleet.html")).resolve(), time.process_time()
        write_report(track, path, truth=truth)
        took_s, size_mb = time.process_time() - start_s, path.stat().st_size / 1e6
        print(f"{len(track.table):,} rows: written in {took_s:.1f} s of CPU, {size_mb:.1f} MB")
        browse(path)


if __name__ == "__main__":
    main()
