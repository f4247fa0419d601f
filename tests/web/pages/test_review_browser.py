"""The review and learning pages in a real browser, against a server of their own."""

import pytest
from archive_fixtures import WORDS, create_archive, generate_records
from playwright.sync_api import expect

from benchmarks.serving import run_server
from newscat.storage import corpus


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    with create_archive(tmp_path_factory.mktemp("review") / "news.db") as archive:
        archive.push(generate_records("blog", WORDS["food"], 20, feed="Blog"))
        yield archive


@pytest.fixture(scope="module")
def address(archive):
    with run_server(archive.path) as address:
        yield address


@pytest.fixture
def page(browser, address, archive):
    archive.uncorrect(range(1, 61))
    archive.clear_skips()
    page, errors = browser.new_page(base_url=address), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto("/review")
    yield page
    page.close()
    assert errors == []


@pytest.fixture
def card(page):
    return page.locator(".question:visible")


@pytest.fixture
def outcome(page):
    return page.locator("#outcome")


def read_labels(archive):
    with archive.database.read_transaction() as connection:
        return {key: archive.story(key).predicted for key in corpus.find_labelled(connection, range(1, 61))}


def get_id(card):
    return int(card.get_attribute("data-id"))


def test_keys_answer_and_undo_and_the_other_box_takes_the_displayed_spelling(page, card, outcome, archive):
    first, choice = get_id(card), card.locator("[data-key='2']").get_attribute("value")
    page.keyboard.press("2")
    expect(card).to_contain_text("2 of 20")
    assert read_labels(archive) == {first: choice}
    page.keyboard.press("u")
    expect(card).to_contain_text("1 of 20")
    assert read_labels(archive) == {}
    page.keyboard.type("osports › soccerr\n")
    expect(outcome).to_contain_text("Did you mean")
    page.keyboard.press("Backspace")
    page.keyboard.press("Enter")
    expect(outcome).to_have_text("Saved as sports/soccer.")
    page.keyboard.press("u")
    expect(card).to_contain_text("1 of 20")
    expect(card.get_by_label("Another category")).to_have_value("")


@pytest.mark.parametrize("second_click_count", [2, 1], ids=["mouse", "touch"])
def test_a_double_click_labels_one_story(page, card, archive, second_click_count):
    first, box = get_id(card), card.locator("[data-key='1']").bounding_box()
    # The second click is sent as soon as the next question shows, however busy the machine is.
    page.evaluate(
        """([x, y, detail]) => new MutationObserver((_, observer) => {
            observer.disconnect();
            const button = document.elementFromPoint(x, y).closest("button");
            button.dispatchEvent(new MouseEvent("click", { detail, bubbles: true, cancelable: true }));
        }).observe(document.getElementById("outcome"), { childList: true })""",
        [box["x"] + 9, box["y"] + 9, second_click_count],
    )
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    expect(card).to_contain_text("2 of 20")
    expect(card.locator("[data-key='1']")).to_be_enabled()
    assert list(read_labels(archive)) == [first]


def test_undo_leaves_another_persons_label(page, card, outcome, archive):
    first = get_id(card)
    page.keyboard.press("1")
    expect(card).to_contain_text("2 of 20")
    archive.correct(first, "misc")
    page.keyboard.press("u")
    expect(outcome).to_contain_text("Someone has changed that label")
    assert read_labels(archive) == {first: "misc"}


def test_a_reload_remembers_skips(page, card):
    skipped = get_id(card)
    with page.expect_response("**/skip"):
        page.keyboard.press("s")
    page.reload()
    expect(card).to_contain_text("1 of 20")
    expect(page.locator(f"[data-id='{skipped}']")).to_have_count(0)


def test_a_phone_shows_the_next_headline_and_a_readable_network_error(page, card, outcome):
    page.set_viewport_size({"width": 360, "height": 480})
    card.get_by_role("button", name="Skip").click()
    expect(card).to_contain_text("2 of 20")
    expect(card.locator("h2")).to_be_in_viewport(ratio=1)
    page.route("**/answer", lambda route: route.abort())
    card.locator("[data-key='1']").click()
    expect(outcome).to_have_text("Not saved. The server did not answer. Check the connection and try again.")
    expect(outcome).to_be_in_viewport(ratio=1)
    expect(card).to_contain_text("2 of 20")


def test_the_server_learns_by_itself_and_one_button_goes_back(page, archive):
    archive.correct(range(41, 46), "science")
    page.goto("/learning")
    expect(page.get_by_role("link", name=archive.story(60).title)).to_be_visible()
    assert archive.story(60).predicted == "science"
    page.get_by_role("button", name="Undo this run").click()
    expect(page.locator("main")).to_contain_text("This run has been undone")
    assert archive.story(60).predicted == "food"
