"""The report, as a user meets it in Chromium."""

import io
import json
import math
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.image import imsave

from cellfix.cli.app import app
from cellfix.errors import InputError
from cellfix.evaluation.page.render import StreetMap
from cellfix.formats.tracks import read_track, write_track
from cellfix.maps.map import BeamMap, angle_bin
from cellfix.maps.reports import ReportLog, Reports
from cellfix.site.frame import LocalFrame
from cellfix.tracking.findings import Finding
from cellfix.tracking.track import Track
from cellfix.workflows.calibrate import calibrate
from cellfix.workflows.report import report_files, write_report

FRAME = LocalFrame(42.35, -71.08)
START_S = 1_717_164_200  # 14:03:20 UTC
MARKUP = '</script><img src=x onerror="document.title=1"> $style'
TRACK, LOST, GAP, POWER = "#2563eb", "#dc2626", "#64748b", "#0d9488"


def walk(time_s, east_m, north_m, **columns):
    lat, lon = FRAME.to_geodetic(east_m, north_m)
    return pl.DataFrame({"time": START_S + time_s, "lat": lat, "lon": lon, **columns})


class Tiles(BaseHTTPRequestHandler):
    """Zoom levels below 17 are refused."""

    def do_GET(self):
        picture = io.BytesIO()
        imsave(picture, np.zeros((1, 1)))
        self.send_response(200 if int(self.path.split("/")[1]) >= 17 else 403)
        self.end_headers()
        self.wfile.write(picture.getvalue() * (int(self.path.split("/")[1]) >= 17))

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as tiles:
        threading.Thread(target=tiles.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{tiles.server_port}/"
        tiles.shutdown()


@pytest.fixture(scope="module")
def drive_file(tmp_path_factory, server):
    """Two devices go east at 1 m/s for 600 s, 5 km apart, with a row every 0.2 s and truth every second.

    The first is 3 m off, but 40 m at 200 s and 90 m in a row that no truth meets. It is lost from 300 s to 320 s, and
    has no rows from 400 s to 460 s. The second is 7 m off.
    """
    folder, time_s, seconds = tmp_path_factory.mktemp("drive"), np.arange(3001) / 5, np.arange(601.0)
    off_m = np.select([time_s == 200, time_s == 100.4, np.abs(time_s - 200) < 3], [40, 90, 38], 3)
    status = np.where((time_s >= 300) & (time_s < 320), "lost", "tracking")
    first = walk(time_s, time_s, off_m, device=MARKUP, status=status).filter((time_s <= 400) | (time_s >= 460))
    track = pl.concat([first, walk(time_s, time_s, 5007, device="b", status="tracking")]).with_columns(radius95_m=5.0)
    findings = {
        MARKUP: [Finding("site", f"the site of PCI 9 ({MARKUP}) contradicts the log")],
        "b": [Finding("frozen-fixes", "GNSS frozen", START_S + 77)],
    }
    write_track(Track(read_track(track).table, findings=findings), folder / "track.csv")
    for name, north_m in (("truth", 0), ("gnss", -20)):
        both = [walk(seconds, seconds, north_m + far_m, device=each) for each, far_m in ((MARKUP, 0), ("b", 5000))]
        pl.concat(both).write_csv(folder / f"{name}.csv")
    west = seconds < 250
    log = {"pci": np.where(west, 7, 8), "ssb": np.where(west, 1, 2), "rsrp_dbm": np.where(west, -75, -115)}
    pl.DataFrame({"time": START_S + seconds, "device": MARKUP, **log}).write_csv(folder / "log.csv")
    cells = walk(0, [300] * 3, [-100] * 3, pci=[7, 8, 9], azimuth=[90, 90, 90], site=MARKUP).drop("time")
    cells.write_csv(folder / "cells.csv")
    lat, lon = FRAME.to_geodetic([0, 40, 40, 0], [10, 10, 50, 10])
    (folder / "b.json").write_text(json.dumps({"type": "Polygon", "coordinates": [np.c_[lon, lat].tolist()]}))
    words = ["report", folder / "track.csv", "--buildings", folder / "b.json", "-o", folder / "report.html"]
    words += [each for name in ("truth", "gnss", "cells", "log") for each in (f"--{name}", folder / f"{name}.csv")]
    words += ["--tiles", server + "{z}/{x}/{y}.png", "--tiles-credit", MARKUP]
    app(list(map(str, words)), standalone_mode=False)
    return folder / "report.html"


@pytest.fixture
def drive(opened, drive_file):
    page = opened(drive_file)
    page.select_option("#device", MARKUP)
    page.shows("3.0 m", "#tiles")
    page.select_option("#colour", "Status")
    page.press("#map", "0")
    return page


def seconds_at(page, *pixels):
    """On the drive's chart, from the ends of its curve of error."""
    line = page.painted(TRACK, "timeline")
    return [(each - line["left"]) * 600 / (line["right"] - line["left"]) for each in pixels]


def peak_on_screen(page):
    box, line = page.locator("#timeline").bounding_box(), page.painted(TRACK, "timeline")
    return box["x"] + line["left"] + (line["right"] - line["left"]) / 3, box["y"] + 30


def test_a_click_near_the_peak_gives_the_worst_moment_even_in_play_and_its_position_can_be_copied(drive):
    drive.click("#play")
    left, top = peak_on_screen(drive)
    drive.mouse.click(left + 3, top + 2)
    assert "14:06:40.0 UTC · tracking · 95% radius 5.0 m · error 40.0 m\n" in drive.inner_text("#readout")
    assert drive.inner_text("#play") == "Play"
    drive.click("#copy")
    copied = drive.evaluate("navigator.clipboard.readText()")
    assert FRAME.to_local(*map(float, copied.split(","))) == pytest.approx((200, 40), abs=0.1)


def test_dragging_along_the_chart_zooms_it(drive):
    left, top = peak_on_screen(drive)
    drive.mouse.move(left - 10, top)
    drive.mouse.down()
    drive.mouse.move(left + 10, top)
    drive.mouse.up()
    start = drive.painted(TRACK, "timeline")
    assert "14:06:2" in drive.tip_at(start | {"x": start["left"] + 3}, "timeline")
    drive.click("#time-reset")
    assert "14:03:2" in drive.tip_at(start | {"x": start["left"] + 7}, "timeline")


def test_no_caption_has_an_error_above_the_tables_worst(drive):
    captions = drive.evaluate(
        """() => Array.from({length: 1200}, (_, row) => {
            Object.assign(slider, {value: row}).oninput();
            return readout.textContent;
        })"""
    )
    assert max(float(re.search(r"· error (\S+)", each)[1]) for each in captions) == 40
    assert "error 3.0 m (0.4 s earlier)" in captions[502]
    assert drive.locator("#scores tr", has_text="Worst error").locator("td").nth(1).inner_text() == "40.0 m"


def test_another_device_has_its_own_view_and_scores_and_those_of_all_say_so(drive):
    drive.select_option("#device", "b")
    assert drive.shows("7.0 m", "#headline").startswith("Scores of b")
    drive.click("#zoom-in")
    drive.click("#reset")
    line, width = drive.painted(TRACK), drive.locator("#map").bounding_box()["width"]
    assert 0 < line["left"] < 40 and width - 40 < line["right"] < width
    assert drive.inner_text("#all-scores-card h2") == "Scores of all 2 devices in the truth"
    assert "1,202" in drive.inner_text("#all-scores") and "601" in drive.inner_text("#scores")


def test_gaps_and_lost_stretches_are_marked_on_the_map_and_in_time(drive):
    assert drive.legend() == ["Buildings", "95% region", "GNSS", "Track", "Lost", "Gap", "Truth", "Panels"]
    line, lost, gap = map(drive.painted, (TRACK, LOST, GAP))
    metres = [(x - line["left"]) * 600 / (line["right"] - line["left"]) for x in (lost["x"], gap["left"], gap["right"])]
    assert metres == pytest.approx([310, 400, 460], abs=5)
    row = f"[...map.getContext('2d').getImageData({round(gap['x'])}, {round(gap['y']) - 2}, 1, 4).data]"
    assert (0x25, 0x63, 0xEB, 255) not in list(map(tuple, np.reshape(drive.evaluate(row), (-1, 4))))
    lost, gap = (drive.painted(colour, "timeline") for colour in (LOST, GAP))
    edges_s = seconds_at(drive, lost["left"], lost["right"], gap["left"], gap["right"])
    assert edges_s == pytest.approx([300, 320, 401, 460], abs=4)
    drive.press_event("Gap for 59 s")
    assert "gap · no position" in drive.inner_text("#readout") and not drive.input_value("#position")


def test_a_log_colours_the_track_and_shares_the_errors_time_axis(drive):
    for colouring, west, east in [
        ("Serving cell", "NR PCI 7", "NR PCI 8"),
        ("Beam", "SSB 1", "SSB 2"),
        ("Power", "from −80 dBm", "−120 to −110 dBm"),
    ]:
        drive.select_option("#colour", colouring)
        first, second = (drive.painted(drive.colour_of(name)) for name in (west, east))
        assert (second["left"] - first["left"]) / (second["right"] - first["left"]) == pytest.approx(
            250 / 600, abs=0.02
        )
    drive.get_by_label(west, exact=True).click()
    assert not drive.painted(drive.colour_of(west))["count"]
    drive.select_option("#colour", "Serving cell")
    handover = drive.painted(drive.colour_of("NR PCI 8"), "timeline")
    assert seconds_at(drive, handover["left"]) == pytest.approx([250], abs=4)
    power = drive.painted(POWER, "timeline")
    assert drive.tip_at(power | {"x": handover["left"] + 9}, "timeline").endswith("NR PCI 8 · SSB 2 · −115.0 dBm")
    drive.press_event("Worst error")
    assert "GNSS error 20.0 m · NR PCI 7 · SSB 1 · −75.0 dBm" in drive.inner_text("#readout")


def test_a_fault_leads_to_its_device_and_time_or_to_its_site_whose_panels_are_all_named_as_text(drive):
    drive.press_event("b: GNSS frozen, from 14:04:37")
    drive.shows("14:04:37.0 UTC")
    assert drive.input_value("#device") == "b"
    drive.press_event(f"PCI 9 ({MARKUP}) contradicts")
    panels = [f"PCI {pci} at 90° · {MARKUP}" for pci in (7, 8, 9)]
    assert drive.shows("PCI 7", "#tip").splitlines() == panels
    middle = drive.evaluate("({x: map.width / 2, y: map.height / 2})")
    opacity = "([x, y]) => map.getContext('2d').getImageData(x, y, 1, 1).data[3]"
    east, south = (drive.evaluate(opacity, [middle["x"] + x, middle["y"] + y]) for x, y in ((14, 0), (0, 14)))
    assert east and not south
    assert drive.tip_at(middle | {"x": middle["x"] + 14}).splitlines() == panels
    assert drive.title() == "track.csv · cellfix" and not drive.locator("img[src=x]").count()


def test_the_street_map_is_asked_for_only_after_its_click_and_lies_under_the_right_place(drive, server):
    drive.press_event("Worst error")
    drive.wait_for_timeout(200)
    assert not drive.requests and drive.locator("#credit").is_hidden()
    drive.click("#streets")
    assert drive.inner_text("#credit") == MARKUP
    zoom = int(drive.locator("#street-tiles img").first.get_attribute("src").split("/")[3])
    lat, lon = FRAME.place(200, 40)
    column = (lon + 180) / 360 * 2**zoom
    row = (1 - math.log(math.tan(math.pi / 4 + math.radians(lat) / 2)) / math.pi) / 2 * 2**zoom
    tile = drive.locator(f"img[src$='/{zoom}/{int(column)}/{int(row)}.png']")
    assert tile.evaluate("image => image.decode().then(() => image.naturalWidth)") == 1
    box, plan, mark = tile.bounding_box(), drive.locator("#map").bounding_box(), drive.painted(TRACK, "marks")
    assert plan["x"] + mark["x"] == pytest.approx(box["x"] + column % 1 * box["width"], abs=2)
    assert plan["y"] + mark["y"] == pytest.approx(box["y"] + row % 1 * box["height"], abs=2)
    assert drive.locator("#street-fault").is_hidden()
    for _ in range(5):
        drive.click("#zoom-out")
    drive.shows("Some tiles did not come from 127.0.0.1", "#street-fault")
    drive.click("#streets")
    assert not drive.locator("img").count()
    assert all(url.startswith(server) for url in drive.requests) and all("403" in each for each in drive.faults)
    drive.requests.clear()
    drive.faults.clear()


def test_the_keyboard_alone_reaches_every_control_and_moves_the_map_and_time(drive):
    controls = "[...document.querySelectorAll('button, select, input, [tabindex]')].filter(each => each.offsetParent)"
    drive.focus("#device")
    drive.evaluate("reached = new Set([device]); addEventListener('focusin', ({target}) => reached.add(target))")
    for _ in range(drive.evaluate(f"{controls}.length") - 1):
        drive.keyboard.press("Tab")
    assert drive.evaluate(f"{controls}.filter(each => !reached.has(each)).map(each => each.outerHTML)") == []
    before = drive.painted(LOST)["x"]
    drive.press("#map", "ArrowRight")
    assert drive.painted(LOST)["x"] == pytest.approx(before - 40, abs=1)
    drive.press("#slider", "End")
    assert "14:13:20.0" in drive.inner_text("#readout")
    drive.press("#play", "Enter")
    drive.shows("14:03:")


def test_a_phone_screen_cuts_nothing_and_takes_touches(drive):
    tools = drive.context.new_cdp_session(drive.page)

    def touch(*steps):
        for kind, points in zip(
            ["touchStart", *["touchMove"] * (len(steps) - 1), "touchEnd"], [*steps, []], strict=True
        ):
            fingers = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(points)]
            tools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})

    tools.send("Emulation.setTouchEmulationEnabled", {"maxTouchPoints": 2, "enabled": True})
    drive.set_viewport_size({"width": 390, "height": 800})
    drive.locator("#timeline").scroll_into_view_if_needed()
    touch([peak_on_screen(drive)])
    drive.shows("error 40.0 m")
    cut = """[...document.querySelectorAll('h1, h2, p, select, input, .bar button, .tile, section')].filter(each =>
        each.getBoundingClientRect().right > 390 || each.matches('p, #position') &&
        (each.scrollWidth > each.clientWidth || each.scrollHeight > each.clientHeight)).map(each => each.outerHTML)"""
    assert drive.evaluate(cut) == [] and drive.evaluate("document.documentElement.scrollWidth") <= 390
    drive.locator("#map").scroll_into_view_if_needed()
    before, top = drive.painted(TRACK), drive.locator("#map").bounding_box()["y"] + 50
    touch(*([(195 - reach, top), (195 + reach, top)] for reach in (120, 90, 60)))
    after = drive.painted(TRACK)
    assert (after["right"] - after["left"]) / (before["right"] - before["left"]) == pytest.approx(0.5, abs=0.05)
    tools.detach()
    drive.set_viewport_size({"width": 1400, "height": 860})


def test_a_days_track_is_thinned_but_keeps_its_worst_and_lost_moments(opened, tmp_path):
    time_s = np.arange(86_400.0)
    east_m, north_m = 900 * np.sin(time_s / 700), 600 * np.sin(time_s / 1100)
    off_m, status = np.where(time_s == 40_001, 250, 2), np.where(time_s == 70_003, "lost", "tracking")
    track = walk(time_s, east_m + off_m, north_m, radius95_m=8.0, status=status)
    report_files(track, tmp_path / "day.html", truth=walk(time_s, east_m, north_m))
    assert (tmp_path / "day.html").stat().st_size < 1e6
    page = opened(tmp_path / "day.html")
    assert int(page.get_attribute("#slider", "max")) < 20_000
    assert page.painted(LOST)["count"] and page.painted(LOST, "timeline")["count"]
    page.press_event("Worst error, 250.0 m, at 01:10:01")
    assert "error 250.0 m" in page.inner_text("#readout")
    page.press_event("Lost for 1.0 s, from 09:30:03")
    assert "09:30:03.0 UTC · lost" in page.inner_text("#readout")


@pytest.mark.parametrize("with_truth", [True, False])
def test_csi_fixes_show_their_errors_and_where_and_why_samples_were_rejected(opened, tmp_path, with_truth):
    columns = {"x_m": [3, None, 20], "y_m": [4, None, 1], "radius95_m": [9, None, 9], "time": START_S + np.arange(3)}
    fixes = pl.DataFrame(columns | {"status": ["ok", "rejected", "ok"], "reason": [None, MARKUP, None]})
    truth = pl.DataFrame({"x_m": [0, 10, 20], "y_m": 0}) if with_truth else None
    report_files(fixes, tmp_path / "csi.html", truth=truth)
    page = opened(tmp_path / "csi.html")
    page.press_event(f"rejected: {MARKUP}: 1 sample (33.3%), from sample 2")
    where = "10.00, 0.00" if with_truth else "3.00, 4.00"
    assert page.inner_text("#tip").splitlines() == [
        f"Sample 2 · 2024-05-31 14:03:21.000 UTC · {where}",
        f"rejected: {MARKUP}",
    ]
    assert page.locator("#timeline-card .legend label").all_text_contents() == [f"rejected: {MARKUP}"]
    if with_truth:
        page.click("#reset")
        assert "0.00, 0.00\nerror 5.0 m" in page.tip_at(page.painted(page.colour_of("5 to 10 m")))


def test_a_track_in_a_sites_metres_is_drawn_on_its_floor_plan(opened, run, tmp_path):
    ring = [[0, 0], [40, 0], [40, 20], [0, 20], [0, 0]]
    (tmp_path / "hall.obj").write_text(
        "".join(f"v {x} {y} 0\nv {x} {y} 4\n" for x, y in ring)
        + "usemtl concrete\n"
        + "".join(f"f {n} {n + 2} {n + 3} {n + 1}\n" for n in range(1, 9, 2))
    )
    site = {"scene": "hall.obj", "carrier_hz": 3.7e9, "subcarriers": 64, "subcarrier_spacing_hz": 30e3}
    site |= {"array": {"rows": 1, "columns": 2}, "stations": [{"name": "ru1", "position_m": [30, 15, 3]}]}
    (tmp_path / "site.json").write_text(json.dumps(site))
    truth = pl.DataFrame({"time": START_S + np.arange(21), "x_m": np.arange(21.0), "y_m": 5.0, "z_m": 1.5})
    truth.write_csv(tmp_path / "truth.csv")
    truth.with_columns(y_m=5.25, speed_mps=1, radius95_m=0.5).write_csv(tmp_path / "track.csv")
    files = ("--truth", tmp_path / "truth.csv", "--site", tmp_path / "site.json", "-o", tmp_path / "hall.html")
    run("report", tmp_path / "track.csv", *files)
    page = opened(tmp_path / "hall.html")
    assert page.input_value("#position") == "10.00, 5.25, 1.50" and "error 0.25 m" in page.inner_text("#readout")
    assert page.locator("#streets").is_hidden() and page.legend()[0] == "Floor plan"
    box, mark = page.locator("#map").bounding_box(), page.painted(TRACK, "marks")
    per_metre = (box["width"] - 56) / 40  # the plan fills the width, but for a margin
    assert mark["x"] == pytest.approx(28 + 10 * per_metre, abs=1)
    assert page.tip_at({"x": 28 + 30 * per_metre, "y": box["height"] / 2 - 5 * per_metre}).startswith("ru1")


def test_a_map_shows_its_ground_each_transmitters_power_and_where_to_survey_next(opened, run, tmp_path):
    def survey(length_m, seed):
        """East along a street. Cell 1 is heard in its first 200 m alone, and cell 2 grows stronger all the way."""
        east_m, noise_db = np.arange(0, length_m, 4.0), np.random.default_rng(seed).normal(0, 0.5, length_m // 4)
        lat, lon = FRAME.to_geodetic(east_m, 0)
        heard = [(1, np.full(len(east_m), -65.0), 50), (2, east_m / 20 - 125, None)]
        return Reports.merged(
            [
                Reports.of(east_m / 4, pci=pci, rsrp_dbm=dbm + noise_db, lat=lat, lon=lon)[:last]
                for pci, dbm, last in heard
            ]
        )

    beam_map = calibrate(ReportLog({"a": survey(600, 0), "b": survey(400, 1)})).beam_map
    beam_map.save(tmp_path / "street.map")
    run("report", tmp_path / "street.map", "-o", tmp_path / "map.html")
    page = opened(tmp_path / "map.html")
    untested, tested = (page.painted(page.colour_of(name)) for name in page.legend())
    assert page.legend()[1].startswith(f"Expect {beam_map.radio.live.median_m:.1f} m")

    def metres(x):
        return (x - tested["left"]) * 600 / (untested["right"] - tested["left"])

    assert metres(tested["right"]) == pytest.approx(400, abs=25)
    assert 175 < int(re.search(r"(\d+) m passed only once", page.inner_text("#events"))[1]) < 225
    page.press_event("NR PCI 1, in")
    page.shows("Not heard", "#legend")
    assert metres(page.painted(page.colour_of("from −80 dBm"))["right"]) == pytest.approx(200, abs=15)
    assert metres(page.painted(page.colour_of("Not heard"))["left"]) == pytest.approx(200, abs=15)
    page.select_option("#transmitter", "NR PCI 2")
    page.shows("−110 to −100 dBm", "#legend")
    middle = page.painted(page.colour_of("−110 to −100 dBm"))
    assert (metres(middle["left"]), metres(middle["right"])) == pytest.approx((300, 500), abs=30)


def test_a_map_of_angles_alone_shows_its_beams(opened, tmp_path):
    report_files(path := Path(__file__).parents[1] / "maps/version-1.map", tmp_path / "map.html")
    page = opened(tmp_path / "map.html")
    darkest = page.painted("#1e3a8a", "timeline")["first"]
    ssb, angle_deg, percent = re.findall(r"-?[\d.]+", page.tip_at(darkest, "timeline"))
    stored = BeamMap.load(path).probability.mean(axis=0)[angle_bin(float(angle_deg)), int(ssb)]
    assert float(percent) == pytest.approx(100 * stored, abs=0.1) and stored > 0.3


def test_a_track_alone_with_lost_rows_and_a_device_with_no_position_is_drawn(opened, tmp_path):
    (tmp_path / "t.csv").write_text(
        "device,time,lat,lon,status\na,1,,,lost\na,2,,,lost\na,3,42,-71,coasting\nb,1,,,lost\n"
    )
    write_report(read_track(tmp_path / "t.csv"), tmp_path / "t.html")
    page = opened(tmp_path / "t.html")
    assert "lost · no position" in page.inner_text("#readout") and page.locator("#cdf-card").is_hidden()
    page.select_option("#device", "b")
    page.shows("00:00:01.0 UTC")


def test_bad_input_is_refused_and_writes_nothing(tmp_path):
    track, output = walk(np.arange(3), np.arange(3), 0), tmp_path / "track.html"
    track.write_csv(output)
    with pytest.raises(InputError, match="also an input"):
        report_files(output, output)
    late = pl.DataFrame({"time": START_S + np.arange(3) - 18, "pci": 1})
    with pytest.raises(InputError, match="--log-offset=18"):
        report_files(track, output, logs=late)
    for address in ("tiles.example/{z}/{x}/{y}", "https://tiles.example/{z}", 'https://a";b/{z}/{x}/{y}'):
        with pytest.raises(InputError, match="give the tiles as an address"):
            StreetMap(address)
    assert output.read_text() == track.write_csv()
    report_files(track, output, logs=late, log_offset_s=18)
