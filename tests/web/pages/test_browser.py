"""The pages' scripts in Chromium."""

import threading

import pytest
from feed_server import build_item, build_opml, build_rss
from playwright.sync_api import expect
from web_client import TOKEN

from benchmarks.serving import run_server


def test_search_explain_and_correct_by_keyboard(page):
    page.goto("/")
    page.keyboard.type("/jaguar\n")
    expect(page.locator(".stories > li")).to_have_count(2)
    page.get_by_role("navigation", name="Categories").get_by_role("link", name="science 1").click()
    expect(page.locator(".stories > li")).to_have_count(1)
    page.get_by_role("button", name="Subscribe").click()
    assert page.get_by_label("Feed address").input_value().endswith("/feed.atom?q=jaguar&category=science")
    page.keyboard.press("Escape")
    page.keyboard.press("j")
    expect(page.locator(".stories h2 a")).to_be_focused()
    page.get_by_text("Why?").click()
    expect(page.locator("mark.for").first).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.press("c")
    page.locator(":focus").select_option("life/travel")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text("life › travel")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".verdict .chip").first).to_contain_text("science")


def test_any_text_can_be_tried_on_its_page_and_on_the_api_page(page):
    page.goto("/try")
    page.get_by_label("Text").fill("Champion wins the Wimbledon tennis final")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".verdict")).to_contain_text("sports › tennis")
    page.goto("/docs")
    page.locator("#classify summary").click()
    page.locator("#classify button").click()
    expect(page.locator("#classify pre")).to_contain_text('"predicted": "business')
    page.locator("#search summary").click()
    page.locator("#search [name=category]").fill("golf\ntennis")
    page.locator("#search button").click()
    expect(page.locator("#search pre")).to_contain_text("/api/search?category=golf&category=tennis\n200")


def test_keys_start_from_the_viewport_and_select_the_query(page):
    page.goto("/?q=the")
    page.locator(".stories h2 a").nth(10).evaluate("link => link.scrollIntoView()")
    page.evaluate("scrollBy(0, -5)")
    page.keyboard.press("j")
    expect(page.locator(".stories h2 a").nth(10)).to_be_focused()
    page.keyboard.type("/jaguar")
    expect(page.get_by_role("searchbox")).to_have_value("jaguar")


def test_subscription_address_is_copied_and_closed(page):
    page.goto("/?q=jaguar")
    page.get_by_role("button", name="Subscribe").click()
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    page.get_by_role("button", name="Close").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    page.get_by_role("searchbox").clear()
    page.keyboard.press("Control+v")
    expect(page.get_by_role("searchbox")).to_have_value(page.url.replace("/?", "/feed.atom?"))


def test_action_survives_a_double_click_and_keeps_the_position(page, server):
    page.set_viewport_size({"width": 400, "height": 300})
    page.goto("/feeds/2")
    page.get_by_role("button", name="Pause").dblclick(delay=100)
    expect(page.get_by_role("status")).to_contain_text("Paused")
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("status")).to_contain_text("polled again")
    page.get_by_role("button", name="Save label").click()
    expect(page.get_by_role("status")).to_contain_text("Saved the label")
    expect(page.get_by_role("status")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Save label")).to_be_in_viewport()


def test_error_is_shown_in_the_form_as_it_was_typed(page):
    page.goto("/alerts?q=jaguar")
    page.get_by_label("Name").fill("big cats")
    page.get_by_label("Send to").fill("nowhere")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(page.get_by_label("Name")).to_have_value("big cats")
    expect(page.get_by_label("Send to")).to_have_value("nowhere")


@pytest.mark.slow
def test_new_user_needs_no_terminal(browser, publisher, tmp_path):
    release = threading.Event()
    feed = build_rss(build_item("a", title="Champion wins the tennis final"), title="Courtside")
    url = publisher.put("/feed", lambda handler: release.wait(60) and handler.answer(feed))
    (tmp_path / "list.opml").write_text(build_opml(publisher.put("/other", status=404)))
    with run_server(tmp_path / "new.db", "--poll", "--token", TOKEN) as address:
        page = browser.new_page(base_url=address)
        page.goto("/")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        page.get_by_label("Address of a site").fill(url.removeprefix("http://"))
        page.keyboard.press("Enter")
        page.locator("#job").get_by_role("button", name="Allow 127.0.0.1").click()
        expect(page.get_by_role("status")).to_have_text("127.0.0.1 is allowed.")
        expect(page.get_by_role("progressbar")).to_be_visible()
        release.set()
        expect(page.locator("#job")).to_contain_text("Courtside: 1 new story")

        page.get_by_role("button", name="Import OPML").click()
        page.get_by_label("OPML file").set_input_files(tmp_path / "list.opml")
        page.get_by_role("button", name="Import", exact=True).click()
        expect(page.locator("tbody tr").first).to_contain_text("404")
        publisher.put("/other", build_rss(build_item("b"), title="Recovered"))
        page.locator("tbody").get_by_role("button", name="Retry now").click()
        expect(page.locator("#job")).to_contain_text("Recovered: 1 new story")

        page.get_by_role("link", name="Stories", exact=True).click()
        expect(page.locator(".stories > li")).to_have_count(2)
        page.get_by_text("Filters", exact=True).click()
        page.get_by_label("Feed", exact=True).focus()
        expect(page.locator("#feed-choices option")).to_have_text(["Courtside", "Recovered"])
        page.close()


def test_back_after_sign_out_shows_no_private_page(browser, database):
    token, feed_token = "a-token-for-the-tests", "a-feed-token-for-the-tests"
    options = ("--token", token, "--feed-token", feed_token)
    with run_server(database, *options) as address, run_server(database, *options) as other_address:
        page, other_page = (context := browser.new_context()).new_page(), context.new_page()
        for tab, url in ((other_page, other_address), (page, address)):
            tab.goto(url)
            tab.get_by_label("Token").fill(token)
            tab.keyboard.press("Enter")
            expect(tab.locator(".stories > li").first).to_be_visible()
        assert feed_token in page.content()
        for name in ("Summary", "Feeds"):
            page.get_by_role("navigation", name="Main").get_by_role("link", name=name).click()
            page.wait_for_url(f"**/{name.lower()}")
        cookie = "; ".join(f"{cookie['name']}={cookie['value']}" for cookie in context.cookies())
        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url("**/login")
        for back in ("/feeds", "/summary", "/"):
            page.evaluate("history.back()")
            expect(page.locator("[name=back]")).to_have_value(back)
            assert feed_token not in page.content()
        assert page.request.get(f"{address}/api/search", headers={"Cookie": cookie}).status == 401
        other_page.reload()
        expect(other_page.locator(".stories > li").first).to_be_visible()
        context.close()
