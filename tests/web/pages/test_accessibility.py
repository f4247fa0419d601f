"""Every page, in each of its main states, against axe-core and a phone with large text."""

import shutil

import pytest
from feed_server import Server
from playwright.sync_api import expect
from web_client import TOKEN

from benchmarks.serving import run_server
from newscat.archive import Archive

PATHS = [
    *("/", "/?q=jaguar&category=science&exclude=golf", "/?q=jagaur", "/?until=soon", "/stories/1", "/try"),
    *("/summary", "/summary?feed=1", "/feeds", "/feeds?category=sports", "/feeds/1", "/feeds/8"),
    *("/events", "/events?category=sports", "/events/1", "/briefing", "/briefing?since_last=daily"),
    *("/searches", "/rules", "/rules?q=jaguar&action=tag", "/alerts", "/alerts/1"),
    *("/review", "/learning", "/docs", "/login", "/nowhere"),
]


@pytest.fixture(scope="module")
def address(sample_database, tmp_path_factory):
    """A server with a failing feed, a saved search, a rule, and an alert whose delivery has failed."""
    database = shutil.copy(sample_database, tmp_path_factory.mktemp("accessibility") / "news.db")
    with Archive(database) as archive, Server() as publisher:
        archive.ingest(publisher.put("/a-feed-with-a-long-address-that-is-missing.xml", status=404))
        archive.set_feed_folders(1, ["World/Europe"])
        archive.save_search("big cats", "jaguar", category="science")
        archive.add_rule("no golf", action="mute", category="golf")
        archive.add_alert("airships", "zeppelin", to=f"{publisher.base}/hook")
        archive.push([{"id": "a", "title": "Zeppelin lands on the harbour"}])
        archive.send_alerts()
    with run_server(database, "--token", TOKEN) as address:
        yield address


@pytest.fixture
def page(browser, address):
    page = browser.new_page(base_url=address)
    page.goto("/login")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator(".stories")).to_be_visible()
    yield page
    page.close()


def open_page(page, path):
    page.goto(path)
    if path == "/try":
        page.get_by_label("Text").fill("Champion wins the Wimbledon tennis final")
        page.get_by_role("button", name="Categorize").click()
        expect(page.locator(".verdict")).to_be_visible()
    page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")


@pytest.mark.parametrize(
    "paths", [["/", "/events", "/feeds", "/summary"], pytest.param(PATHS, marks=pytest.mark.slow)]
)
def test_pages_fit_a_phone_with_large_text(page, paths):
    page.set_viewport_size({"width": 360, "height": 700})
    overflowing_paths = []
    for path in paths:
        open_page(page, path)
        page.evaluate("document.documentElement.style.fontSize = '200%'")
        if page.evaluate("document.documentElement.scrollWidth") > 360:
            overflowing_paths.append(path)
    assert not overflowing_paths, " ".join(overflowing_paths)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scheme", "background", "width"),
    [
        ("light", "rgb(247, 247, 245)", 1200),
        ("dark", "rgb(18, 19, 23)", 1200),
        ("light", "rgb(247, 247, 245)", 380),
    ],
)
def test_axe_finds_no_violation(page, scheme, background, width):
    from axe_playwright_python.sync_playwright import Axe

    def record_violations(state):
        for violation in Axe().run(page).response["violations"]:
            violations.append((state, violation["id"], [node["target"] for node in violation["nodes"][:3]]))

    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    expect(page.locator("body")).to_have_css("background-color", background)
    violations = []
    for path in PATHS:
        open_page(page, path)
        record_violations(path)
        if page.evaluate("document.querySelector('[popover]')?.togglePopover()"):
            record_violations(f"{path} with its dialog")
    assert not violations, "\n".join(map(str, violations))
