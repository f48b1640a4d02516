import os

import pytest
from playwright.sync_api import sync_playwright

from tests.support import needs

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
]


@pytest.fixture
def sign_in():
    """sign_in(demo, name) is a page in a browser of that user's own. Any console error fails the test."""
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    chromium = needs.program(*names, get="apt install chromium, or set CHROMIUM to a browser's path")
    errors = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)

        def open_as(demo, name, width=1440):
            page = browser.new_context(base_url=demo.url, viewport={"width": width, "height": 900}).new_page()
            page.on("console", lambda message: message.type == "error" and errors.append(message.text))
            page.on("pageerror", errors.append)
            page.goto("/")
            page.get_by_label("Username").fill(name)
            page.get_by_label("Password").fill(demo.passwords[name])
            page.get_by_role("button", name="Sign in").click()
            return page

        yield open_as
        browser.close()
    assert errors == []
