"""Conversion of titles, summaries and content to plain text."""

import json
from xml.sax.saxutils import escape

import pytest
from feed_server import build_item, build_rss
from hypothesis import given, settings
from hypothesis import strategies as st

from newscat.feeds.cleaning import clean_line, extract_paragraphs, split_summary_and_text
from newscat.feeds.parsing import parse_document


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>Un<b>broken</b>\n words</p><ul><li>one<li>two</ul>", "Unbroken words\none\ntwo"),
        ("<style>p {}</style>News<script>if (a<b) go()</script><nav><svg>Menu</svg></nav><!-- x -->", "News"),
        (
            "News<ul><li><a href=1>One</a><li><a href=2>Two</a><li><a href=3>Three</a></ul>",
            "News\nOne\nTwo\nThree",
        ),
        ("<p>See <a href=1>a</a>, <a href=2>b</a> and <a href=3>c</a> today</p>", "See a, b and c today"),
        (
            "<p>News</p><p>The post <a href=1>X</a> appeared first on <a href=2>Y</a>.</p>",
            "News\nThe post X appeared first on Y.",
        ),
        ("It ended. <a href=1>Continue reading...</a>", "It ended. Continue reading..."),
        ("Children should read more books.", "Children should read more books."),
        ("<p>Read more books, teachers tell the young.</p>", "Read more books, teachers tell the young."),
        ("&lt;p&gt;Escaped twice&lt;/p&gt;", "Escaped twice"),
        ("<p>Use <code>&lt;b&gt;x&lt;/b&gt;</code></p>", "Use <b>x</b>"),
        ("Itâ€™s a cafÃ©\x1b", "It’s a café"),
        pytest.param("<div>" * 100_000 + "Deep<script>x</script>", "Deep", id="deep"),
    ],
)
def test_html_becomes_clean_text(markup, text):
    assert extract_paragraphs(markup) == text


def test_a_long_description_is_the_full_text():
    (entry,) = parse_document(build_rss(build_item("a", description="word " * 500)).encode()).entries
    assert (len(entry.text.split()), entry.summary[-5:], len(entry.summary) <= 600) == (500, "word…", True)


@pytest.mark.parametrize(
    "prose",
    [
        "For k<n and a<b and c>d the bound holds",
        "Map<String> or Vec<u8> with <jo@example.org>",
        "Why </span> and <hr> confuse people",
        "Put <script> and </script> around it",
        '<template> and the "<br>" tag',
        'Add <div class="a"> to the page',
        "The article first appeared on page one.",
    ],
)
def test_prose_is_unchanged(prose):
    assert clean_line(prose) == extract_paragraphs(prose) == prose


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<p>A <textarea> holds List<String> if k<n</p>", "A <textarea> holds List<String> if k<n"),
        ("<ruby>東<rp>(</rp><rt>とう</rt><rp>)</rp><rb>京<rt>きょう</ruby>へ", "東京へ"),
        ("<![CDATA[<p>One</p><p>Two</p>]]>", "One\nTwo"),
        ('<p title="a > b">One</p><div hidden><div>x</div>y</div>Two', "One\nTwo"),
        ('One <a href="https://exa', "One"),
        ("<p>AT&amp;amp;T <code>&amp;nbsp;</code></p>", "AT&T &nbsp;"),
    ],
)
def test_markup_is_removed(markup, expected):
    assert extract_paragraphs(markup) == expected


def test_declared_plain_text_is_not_parsed():
    text = "<p>Write <b>bold</b> &amp; more</p>"
    atom = f'<feed><entry><content type="text">{escape(text)}</content></entry></feed>'
    for document in (atom, json.dumps({"title": "", "items": [{"content_text": text}]})):
        assert parse_document(document.encode()).entries[0].summary == text


@pytest.mark.parametrize("name", ["media:description", "itunes:summary"])
@pytest.mark.parametrize("step", [1, -1])
def test_caption_or_show_description_is_only_a_fallback(name, step):
    fields = ["<description>Rates rise.</description>", f"<{name}>A long line about another topic.</{name}>"]
    entries = parse_document(
        build_rss(f"<item>{''.join(fields[::step])}</item><item>{fields[1]}</item>").encode()
    ).entries
    assert [(entry.summary, entry.text) for entry in entries] == [
        ("Rates rise.", ""),
        ("A long line about another topic.", ""),
    ]


def test_episode_notes_follow_the_description():
    episode = "<item><description>Rates rise.</description><itunes:summary>With Ann.</itunes:summary></item>"
    assert (
        parse_document(build_rss(episode, build_item("b")).encode()).entries[0].text
        == "Rates rise.\nWith Ann."
    )


TEXTS = st.lists(
    st.lists(st.integers(0, 999).map("word{}".format), min_size=1, max_size=8).map(" ".join), max_size=4
).map("\n".join)


@settings(derandomize=True)
@given(TEXTS, TEXTS, st.sampled_from(["", "padding " * 90]))
def test_summary_and_text_keep_every_word(summary, text, prefix):
    summary = (prefix + summary).strip()
    assert set(f"{summary} {text}".split()) <= set(" ".join(split_summary_and_text(summary, text)).split())


def test_paragraphs_stay_in_text():
    assert split_summary_and_text("One.\nTwo.", "") == ("One. Two.", "One.\nTwo.")
