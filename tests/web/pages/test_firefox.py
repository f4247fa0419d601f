"""One whole session in Firefox. Selenium drives it, since Playwright needs a patched build."""

import shutil
import threading

import pytest
from feed_server import build_item, build_opml, build_rss
from web_client import TOKEN, wait_until

from benchmarks.serving import run_server

pytestmark = pytest.mark.slow
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")


@pytest.fixture
def driver():
    if not (FIREFOX and shutil.which("geckodriver")):
        pytest.skip("needs firefox and geckodriver on the PATH")
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)
    options.set_preference("network.proxy.type", 0)
    with webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver"))) as driver:
        driver.implicitly_wait(60)
        yield driver


def test_whole_session(driver, publisher, tmp_path):
    from selenium.webdriver import ActionChains, Keys

    def find_element(selector):
        return driver.find_element("css selector", selector)

    def find_button(text):
        return driver.find_element("xpath", f"//*[self::button or self::a][normalize-space() = '{text}']")

    def wait_for_text(selector, text):
        script = (
            "return document.readyState == 'complete' && document.querySelector(arguments[0])?.textContent"
        )
        wait_until(lambda: text in (driver.execute_script(script, selector) or ""))

    release = threading.Event()
    feed = build_rss(build_item("a", title="Champion wins the tennis final"), title="Courtside")
    url = publisher.put("/feed", lambda handler: release.wait(60) and handler.answer(feed))
    (tmp_path / "list.opml").write_text(build_opml(publisher.put("/other", build_rss(build_item("b")))))
    with run_server(tmp_path / "new.db", "--poll", "--token", TOKEN) as address:
        driver.get(address)
        find_element("[name=token]").send_keys(TOKEN, Keys.ENTER)
        wait_for_text("h2", "No stories yet")
        find_element("[name=url]").send_keys("not an address", Keys.ENTER)
        wait_for_text("[role=alert]", "not an http or https address")
        find_element("[name=url]").clear()
        find_element("[name=url]").send_keys(url.removeprefix("http://"), Keys.ENTER)
        wait_for_text("#job", "private address")
        find_button("Allow 127.0.0.1").click()
        wait_for_text("#job", "Fetching 1 feed")
        release.set()
        wait_for_text("#job", "Courtside: 1 new story")

        find_button("Import OPML").click()
        find_element("[type=file]").send_keys(str(tmp_path / "list.opml"))
        find_button("Import").click()
        wait_for_text("#job", "Example: 1 new story")

        driver.get(f"{address}/feeds/1")
        wait_for_text("h1", "Courtside")
        ActionChains(driver).double_click(find_button("Pause")).perform()
        wait_for_text(".toast", "Paused Courtside.")
        find_element("[name=title]").send_keys("   daily ", Keys.ENTER)
        wait_for_text(".toast", "now called")
        assert find_element("[name=title]").get_property("value") == "Courtside daily"

        driver.get(address)
        ActionChains(driver).send_keys("/tennis", Keys.ENTER).perform()
        wait_for_text("h1", "1 story")
        find_button("Subscribe").click()
        find_button("Copy").click()
        wait_for_text("[data-copy]", "Copied")
        find_button("Close").click()
        find_button("Make a rule").click()
        wait_for_text("#preview", "1 stored story")
        find_element("[name=name]").send_keys("no tennis")
        find_button("Add rule").click()
        wait_for_text(".toast", "applied it to 1 story")

        find_button("Sign out").click()
        wait_for_text("h1", "Sign in")
        driver.back()
        wait_until(lambda: "back=/rules" in driver.current_url)
