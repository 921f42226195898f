import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

# Playwright adds --no-sandbox unless told otherwise, and only root needs it.
SANDBOX = not (hasattr(os, "geteuid") and os.geteuid() == 0)
QUIET = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)


@pytest.fixture(scope="module")  # while Playwright runs, its thread can start no other event loop
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        reason = "no Chromium on the PATH"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    with sync_playwright() as playwright:
        running = playwright.chromium.launch(
            executable_path=chromium, args=QUIET.split(), chromium_sandbox=SANDBOX
        )
        yield running
        running.close()


@pytest.fixture
def opened(browser):
    """Opens a report, and sees to it that every plot is drawn, with no complaint and no request."""
    context, troubles = browser.new_context(offline=True, timezone_id="Asia/Tokyo", has_touch=True), []

    def open_report(path, width=1100, scheme="light"):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=scheme)
        page.on("pageerror", troubles.append)
        page.on(
            "console", lambda message: message.type in ("error", "warning") and troubles.append(message.text)
        )
        page.on("request", lambda request: request.url == path.as_uri() or troubles.append(request.url))
        page.set_default_timeout(90_000)  # for a busy machine
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]")
        drawn = page.locator("figure:has(.js-line, .point, .hm image)")
        assert drawn.count() == page.locator("figure:not(details:not([open]) *)").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_report
    context.close()
    assert not troubles
