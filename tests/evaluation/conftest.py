import shutil

import pytest

# The pixels of a canvas that have one colour, or nearly, as a thin line's do: how many, where, and the first of them.
_PAINTED = """([id, colour]) => {
    const canvas = document.getElementById(id), {width, height} = canvas;
    const pixels = canvas.getContext("2d").getImageData(0, 0, width, height).data;
    const wanted = colour.match(/\\w\\w/g).map((pair) => parseInt(pair, 16));
    const box = {count: 0, left: width, right: 0, top: height, bottom: 0};
    for (let at = 0; at < width * height; at++) {
        if (pixels[4 * at + 3] < 150 || wanted.some((level, n) => Math.abs(pixels[4 * at + n] - level) > 2)) continue;
        const x = at % width, y = Math.floor(at / width);
        box.count++;
        box.first ??= {x: x + 0.5, y: y + 2};
        [box.left, box.right] = [Math.min(box.left, x), Math.max(box.right, x + 1)];
        [box.top, box.bottom] = [Math.min(box.top, y), Math.max(box.bottom, y + 1)];
    }
    return {...box, x: (box.left + box.right) / 2, y: (box.top + box.bottom) / 2};
}"""


class Report:
    """A page of Playwright's, with the ways in which a user reads a report."""

    def __init__(self, page):
        self.page, self.requests, self.faults = page, [], []
        page.on("pageerror", lambda fault: self.faults.append(str(fault)))
        page.on("console", lambda message: message.type == "error" and self.faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("http") and self.requests.append(request.url))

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

    def tip_at(self, spot, canvas="map"):
        self.hover(f"#{canvas}", position={"x": spot["x"], "y": spot["y"]})
        return self.inner_text(f"#{canvas} ~ .tip")

    def press_event(self, text):
        self.locator("#events button", has_text=text).click()

    def shows(self, text, within="#readout"):
        self.locator(within, has_text=text).wait_for()
        return self.inner_text(within)


@pytest.fixture(scope="module")
def tab():
    """One tab serves all the tests, since a new one is slow. It can resolve no name, so only loopback is in reach."""
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        switches = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-gpu"]
        page = driver.chromium.launch(executable_path=chromium, args=switches).new_page(
            viewport={"width": 1400, "height": 860},
            timezone_id="Asia/Kolkata",
            permissions=["clipboard-read", "clipboard-write"],
        )
        page.set_default_timeout(30_000)
        yield Report(page)


@pytest.fixture
def opened(tab):
    """Show a report. The test fails if the page logs an error, or makes a request that the test does not take."""

    def open_page(path):
        if tab.url != path.as_uri():
            tab.goto(path.as_uri())
            tab.wait_for_selector("body[data-ready]")
        return tab

    yield open_page
    left = tab.faults + tab.requests
    tab.faults.clear()
    tab.requests.clear()
    assert not left
