"""The report, in headless Chromium with no network."""

import json
import shutil
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

from cellfix.errors import InputError
from cellfix.site.frame import LocalFrame
from cellfix.workflows.report import report_files

FRAME = LocalFrame(42.35, -71.08)
MARKUP = '</script><img src=x onerror="document.title=1"> $style'
TRACE = "name => document.getElementById('map').data.find(trace => trace.name === name)"


@pytest.fixture(scope="module")
def opened():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")

    @contextmanager
    def open_page(path):
        page, faults = browser.new_page(offline=True, viewport={"width": 1400, "height": 860}), []
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        yield page
        page.close()
        assert not faults

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        yield open_page


def write_walk(path, time_s, east_m, north_m, **columns):
    lat, lon = FRAME.to_geodetic(east_m, north_m)
    pl.DataFrame({"time": 1_717_164_200 + time_s, "lat": lat, "lon": lon, **columns}).write_csv(path)
    return path


def test_every_layer_is_drawn_the_slider_moves_and_names_stay_text(command, opened, tmp_path):
    seconds, device = np.tile(np.arange(101), 2), [MARKUP] * 101 + ["b"] * 101
    lat, lon = FRAME.to_geodetic([0, 40, 40, 0], [10, 10, 50, 10])
    (tmp_path / "b.json").write_text(json.dumps({"type": "Polygon", "coordinates": [np.c_[lon, lat].tolist()]}))
    pl.DataFrame({"pci": 7, "lat": 42.35, "lon": -71.08, "azimuth": 90, "site": MARKUP}).write_csv(tmp_path / "c.csv")
    command(
        *("report", write_walk(tmp_path / "track.csv", seconds, seconds, 3, device=device, radius95_m=5.0)),
        *("--truth", write_walk(tmp_path / "truth.csv", seconds, seconds, 0, device=device)),
        *("--gnss", write_walk(tmp_path / "gnss.csv", seconds, seconds, -20, device=device)),
        *("--cells", tmp_path / "c.csv", "--buildings", tmp_path / "b.json", "-o", tmp_path / "report.html"),
    )
    with opened(tmp_path / "report.html") as page:
        assert page.locator("#map .legendtext").all_text_contents() == [
            "Panels",
            "95% region",
            "GNSS",
            "Track",
            "Truth",
        ]
        assert page.locator("#map .shapelayer path").count() == 1
        wedge = page.evaluate(TRACE, "Panels")
        assert wedge["x"][3] > wedge["x"][0] and wedge["y"][3] == pytest.approx(wedge["y"][0], abs=0.01)  # due east
        assert page.locator("#tiles b").all_text_contents() == ["3.0 m", "3.0 m", "100.0%", "100.0%"]
        assert page.locator("option").all_text_contents() == [MARKUP, "b"]
        assert page.locator("img").count() == 0
        page.select_option("#device", "b")
        page.locator("#slider").fill("100")
        assert "14:05:00.0 UTC · tracking · 95% radius 5.0 m · error 3.0 m" in page.inner_text("#readout")
        mark = page.locator("#marks circle").last.bounding_box()
        line = page.locator("#map .scatterlayer .trace").nth(4).locator("path.js-line").bounding_box()
        assert mark["x"] + mark["width"] / 2 == pytest.approx(line["x"] + line["width"], abs=6)


def test_a_days_track_stays_small_and_quick_and_keeps_its_worst_moment(opened, tmp_path):
    time_s = np.arange(432_000) / 5
    east_m, north_m = 900 * np.sin(time_s / 700), 600 * np.sin(time_s / 1100)
    error_m = np.where(time_s == 40_001, 250, 2)
    track = write_walk(tmp_path / "track.csv", time_s, east_m + error_m, north_m, radius95_m=8.0)
    truth = write_walk(tmp_path / "truth.csv", time_s[::5], east_m[::5], north_m[::5])
    report_files(track, tmp_path / "day.html", truth=truth)
    assert (tmp_path / "day.html").stat().st_size < 10e6
    with opened(tmp_path / "day.html") as page:
        assert page.evaluate("Math.max(...document.getElementById('timeline').data.at(-1).y)") == 250
        step_ms = page.evaluate(
            """() => {
                const slider = document.getElementById('slider'), start = performance.now();
                for (let step = 0; step < 50; step++) { slider.value = step * 300; slider.oninput(); }
                return (performance.now() - start) / 50;
            }"""
        )
        assert step_ms < 50


@pytest.mark.parametrize("with_truth", [True, False])
def test_csi_fixes_get_an_error_map(opened, tmp_path, with_truth):
    (tmp_path / "fixes.csv").write_text("x_m,y_m,z_m,radius95_m,status\n3,4,0,9,ok\n,,,,lost\n20,1,0,9,ok\n")
    (tmp_path / "truth.csv").write_text("x_m,y_m,z_m\n0,0,0\n10,0,0\n20,0,0\n")
    report_files(tmp_path / "fixes.csv", tmp_path / "csi.html", truth=tmp_path / "truth.csv" if with_truth else None)
    with opened(tmp_path / "csi.html") as page:
        trace = page.evaluate(TRACE, "Horizontal error" if with_truth else "95% radius")
        assert sorted(zip(trace["x"], trace["customdata"], strict=True)) == (
            [(0, 5), (20, 1)] if with_truth else [(3, 9), (20, 9)]
        )


def test_a_track_alone_with_lost_rows_is_drawn(opened, tmp_path):
    (tmp_path / "t.csv").write_text("time,lat,lon,radius95_m,status\n1,,,,lost\n2,,,,lost\n3,42,-71,80,coasting\n")
    report_files(tmp_path / "t.csv", tmp_path / "t.html")
    with opened(tmp_path / "t.html") as page:
        assert "no position" in page.inner_text("#readout")
        assert page.locator("#cdf-card").is_hidden()


def test_the_report_never_replaces_its_input(tmp_path):
    track = write_walk(tmp_path / "track.html", np.arange(3), np.arange(3), 0)
    with pytest.raises(InputError, match="also an input"):
        report_files(track, track)
