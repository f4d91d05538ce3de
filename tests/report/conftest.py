import shutil
from contextlib import contextmanager

import pytest

PATIENCE_MS = 600_000  # only ends a test that hangs, however busy the machine is


@pytest.fixture(scope="module")
def open_report():
    """Opens a page in Chromium, and fails on any console message, dialog, request or undrawn chart."""
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")

    @contextmanager
    def opened(path, width=1160):
        faults = []
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.goto(path.as_uri())
        assert faults == []
        page.wait_for_function(
            "() => [...document.querySelectorAll('.chart')].every(it => it.querySelector('.role-mark *'))"
            " && !document.querySelector('.chart:not(.drawn)')"
        )
        yield page
        assert faults == []
        page.close()

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, timeout=PATIENCE_MS)
        yield opened
        browser.close()
