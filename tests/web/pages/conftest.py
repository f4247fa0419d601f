import re
import shutil

import pytest
from playwright.sync_api import expect

from benchmarks.serving import launch_chromium

# Chromium reports skipping `autofocus` when a key press has already focused another field.
EXPECTED_MESSAGE = re.compile("status of 4[02]|Autofocus processing")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the PATH")
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, server):
    """A page that must raise no error, break no policy and ask no other host for anything."""
    address, errors = server[0], []
    page = browser.new_page(base_url=address)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: EXPECTED_MESSAGE.search(message.text) or errors.append(message.text))
    page.on("request", lambda request: request.url.startswith(f"{address}/") or errors.append(request.url))
    yield page
    page.close()
    assert errors == []
