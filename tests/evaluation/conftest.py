import shutil
from contextlib import contextmanager

import pytest

# The pixels of the map that have exactly one colour: how many, and the box around them.
_PAINTED = """([id, colour]) => {
    const canvas = document.getElementById(id), {width, height} = canvas;
    const pixels = new Uint32Array(canvas.getContext("2d").getImageData(0, 0, width, height).data.buffer);
    const [red, green, blue] = colour.match(/\\w\\w/g).map((pair) => parseInt(pair, 16));
    const wanted = (255 << 24 | blue << 16 | green << 8 | red) >>> 0;
    const box = {count: 0, left: width, right: 0, top: height, bottom: 0};
    for (let at = pixels.indexOf(wanted); at >= 0; at = pixels.indexOf(wanted, at + 1)) {
        const x = at % width, y = Math.floor(at / width);
        box.count++;
        [box.left, box.right] = [Math.min(box.left, x), Math.max(box.right, x + 1)];
        [box.top, box.bottom] = [Math.min(box.top, y), Math.max(box.bottom, y + 1)];
    }
    return {...box, x: (box.left + box.right) / 2, y: (box.top + box.bottom) / 2};
}"""


class Report:
    """A page of Playwright's, with the ways in which a user reads a report."""

    def __init__(self, page):
        self.page, self.requests = page, []

    def __getattr__(self, name):
        return getattr(self.page, name)

    def painted(self, colour, canvas="map"):
        self.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return self.evaluate(_PAINTED, [canvas, colour])

    def legend(self):
        return self.locator("#legend label").all_text_contents()

    def colour_of(self, name):
        return (
            self.locator("#legend")
            .get_by_label(name, exact=True)
            .evaluate("box => box.style.getPropertyValue('--colour')")
        )

    def tip_at(self, spot):
        self.hover("#map", position={"x": spot["x"], "y": spot["y"]})
        return self.inner_text("#tip")

    def press_event(self, text):
        self.locator("#events button", has_text=text).click()

    def shows(self, text, within="#readout"):
        self.locator(within, has_text=text).wait_for()
        return self.inner_text(within)


@pytest.fixture(scope="session")
def opened():
    """Open a report in headless Chromium. Nothing but `server` can be reached, and nothing else may be asked for."""
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")

    @contextmanager
    def open_page(path, server=None, **settings):
        usual = {"viewport": {"width": 1400, "height": 860}, "timezone_id": "Asia/Kolkata", "offline": not server}
        report, faults = Report(browser.new_page(**usual | settings)), []
        report.on("pageerror", lambda fault: faults.append(fault))
        report.on("console", lambda message: message.type == "error" and not server and faults.append(message.text))
        report.on("request", lambda request: request.url.startswith("http") and report.requests.append(request.url))
        report.set_default_timeout(60_000)
        report.goto(path.as_uri())
        report.wait_for_selector("body[data-ready]")
        yield report
        report.close()
        assert not faults
        assert not [url for url in report.requests if not (server and url.startswith(server))]

    with playwright.sync_playwright() as driver:
        no_names = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = driver.chromium.launch(executable_path=chromium, args=[no_names, "--no-proxy-server"])
        yield open_page
