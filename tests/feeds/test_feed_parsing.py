"""Feed formats, encodings, ill-formed XML and limits."""

import contextlib
import csv
import json
import re
from datetime import UTC, datetime
from xml.sax.saxutils import escape

import pytest
from feed_server import build_item, build_rss
from hypothesis import given, settings
from hypothesis import strategies as st

from newscat.feeds.documents import Entry, FeedDocument, FeedList, Outline
from newscat.feeds.identity import deduplicate_entries
from newscat.feeds.limits import FeedError
from newscat.feeds.opml import write_opml
from newscat.feeds.parsing import parse_document

FORMATS = {
    "rss 2.0": """<rss version="2.0" xmlns:c="http://purl.org/rss/1.0/modules/content/"><channel><item>
        <title>Q&amp;A</title><link>https://example.org/a</link><guid isPermaLink="false">a</guid>
        <author>desk@example.org (News desk)</author><category>Sport</category>
        <description>Short.</description><c:encoded><![CDATA[<p>Short.</p><p>Long.</p>]]></c:encoded>
        <pubDate>1 Jul 2024 14:00 +0200</pubDate></item></channel></rss>""",
    "rss 1.0": """<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"
        xmlns="http://purl.org/rss/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
        xmlns:c="http://purl.org/rss/1.0/modules/content/"><channel/>
        <item r:about="a"><title>Q&amp;amp;A</title><link>https://example.org/a</link>
        <dc:subject>Sport</dc:subject><dc:creator>News desk</dc:creator>
        <dc:date>2024-07-01T12:00:00Z</dc:date><description>Short.</description>
        <c:encoded>Short.&lt;br&gt;Long.</c:encoded></item></r:RDF>""",
    "atom": """<feed xmlns="http://www.w3.org/2005/Atom"><author><name>News desk</name></author><entry>
        <title type="html">&lt;b>Q&amp;amp;A&lt;/b></title><link rel="replies" href="/comments"/>
        <link href="/a"/><id>a</id><category term="17" label="Sport"/>
        <published>2024-07-01T12:00:00Z</published><summary>Short.</summary><content type="xhtml">
        <div xmlns="http://www.w3.org/1999/xhtml"><p>Short.</p><script/><p>Long.</p></div>
        </content></entry></feed>""",
    "json": """{"version": "https://jsonfeed.org/version/1.1", "authors": [{"name": "News desk"}],
        "items": [7, {"id": "a", "url": "/a", "title": "Q&A\\ud800", "summary": "Short.",
        "content_text": "Short.\\n\\nLong.", "tags": ["Sport", null],
        "date_published": "2024-07-01T08:00:00-04:00"}]}""",
}
NOON = datetime(2024, 7, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_entry(name):
    expected = Entry(
        "a", "https://example.org/a", "Q&A", "Short.", "Short.\nLong.", "News desk", ("Sport",), NOON
    )
    assert parse_document(FORMATS[name].encode(), "https://example.org/feed").entries == (expected,)


@given(
    st.text(
        st.characters(categories=["L", "N", "P", "Sc"], exclude_characters="ÃÂâ&"), min_size=1, max_size=30
    )
)
def test_title_round_trip(title):
    (entry,) = parse_document(build_rss(build_item("a", title=escape(f"{title} ☃ & < >"))).encode()).entries
    assert entry.title == f"{title} ☃ & < >"


NESTED_ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))


@pytest.mark.parametrize(
    ("make_document", "message"),
    [
        (
            lambda: f'<!DOCTYPE rss [<!ENTITY e0 "ha">{NESTED_ENTITIES}]>{build_rss(build_item("&e10;"))}',
            "entities expand",
        ),
        (
            lambda: f'<!DOCTYPE rss [<!ENTITY e "{"x" * 50_000}">]>{build_rss(build_item("&e;" * 5000))}',
            "entities expand",
        ),
        (lambda: '<!DOCTYPE opml [<!ENTITY e "&e;">]><opml>&e;', "entities expand"),
        (lambda: build_rss("<a>" * 100_000), "nests"),
        (lambda: '{"items": ' + "[" * 100_000, "nests"),
        (lambda: build_rss("<item></item>" * 100_001), "100,000 entries"),
        (lambda: build_rss("<a/>" * 2_000_001), "elements"),
        (lambda: "<rss><channel><title>Exa", "breaks off"),
        (lambda: '{"items": [\n{"id": ', "line 2"),
        (lambda: "\x89PNG\r\n\x1a\n\0\0", "not a feed"),
        (lambda: "<svg><g/></svg>", "not a feed"),
        (lambda: build_rss("<a>" * 1000 + "</a>" * 1000), "nests"),
        (lambda: build_rss(f'<a xmlns="{"a" * 1001}"/>'), "namespace"),
        (lambda: "<sitemapindex><sitemap><loc>/a.xml</loc></sitemap></sitemapindex>", "sitemap index"),
        (lambda: "<urlset><url><loc>/a</loc></url></urlset>", "sitemap without"),
        (lambda: "<rdf:RDF><rdf:Description/></rdf:RDF>", "RDF, but not a feed"),
        (lambda: "<opml><body></body></opml>", "no feeds"),
    ],
)
def test_invalid_input_raises_with_its_cause(make_document, message):
    with pytest.raises(FeedError, match=message):
        parse_document(make_document().encode())


@settings(max_examples=150)
@given(st.sampled_from(sorted(FORMATS)), st.integers(0, 600), st.integers(0, 600), st.binary(max_size=6))
def test_corrupt_input_gives_storable_entries_or_feed_error(name, start, length, inserted_bytes):
    body = FORMATS[name].encode()
    with contextlib.suppress(FeedError):
        for entry in getattr(
            parse_document(body[:start] + inserted_bytes + body[start + length :]), "entries", ()
        ):
            assert (
                "\0" not in (text := entry.title + entry.summary + entry.text) and text.encode() is not None
            )


def test_opml_round_trip():
    feeds = (
        Outline("https://example.org/?a=1&b=2", 'Q&A <"é">', "Sports/Tennis"),
        Outline("https://example.org/b", "B"),
    )
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        assert parse_document(write_opml(feeds).encode(encoding)).feeds == feeds


def test_real_lists(shared):
    for path in (shared / "opml").iterdir():
        expected_urls = {url.replace("&amp;", "&") for url in re.findall('xmlUrl="(.*?)"', path.read_text())}
        assert {feed.url for feed in parse_document(path.read_bytes()).feeds} == expected_urls


def test_real_feeds(shared):
    with (shared / "feeds" / "index.csv").open() as index:
        names = [row["file"] for row in csv.DictReader(index) if not row["file"].startswith("polls-")]
    total = 0
    for name in names:
        body = (shared / "feeds" / name).read_bytes()
        entries = [entry for entry, _ in deduplicate_entries(parse_document(body).entries)]
        total += len(entries)
        text = json.dumps([(entry.title, entry.summary, entry.text) for entry in entries], ensure_ascii=False)
        assert not re.search("â€|Ã[¡-¼]|Ð.Ð.Ð|CDATA", text), name
        assert "\ufffd" not in text or "\ufffd".encode() in body, name
        assert not any(re.search(r"&#?\w+;|</\w+>", entry.title) for entry in entries), name
    assert total >= 4550


def parse_item(fields, url="https://example.org/news/feed?key=secret"):
    first, second = parse_document(
        f"<rss><channel><item>{fields}</item>{build_item('z')}</channel></rss>".encode(), url
    ).entries
    assert second.guid.endswith("id-z")
    return first


@pytest.mark.parametrize(
    ("fields", "guid", "url"),
    [
        ("<GUID>https://example.org/a</GUID>", "https://example.org/a", "https://example.org/a"),
        (
            '<title>T</title><guid isPermaLink="false">https://example.org/a</guid>',
            "https://example.org/a",
            "",
        ),
        ("<title>T</title><guid>12</guid>", "12", ""),
        ("<link>#part</link>", "", "https://example.org/news/feed#part"),
        ('<title>T</title><link href=""/>', "", ""),
        ("<link>/a?b=1&copy=2</link>", "", "https://example.org/a?b=1&copy=2"),
        ("<link>/proxy</link><feedburner:origLink>/a</feedburner:origLink>", "", "https://example.org/a"),
        ("<enclosure url=/a.mp3 ><title>T</title>", "", "https://example.org/a.mp3"),
        (
            '<link xml:base="/b/" href="a"/><id>1</id>',
            "https://example.org/news/1",
            "https://example.org/b/a",
        ),
        ('<source><id>s</id><link href="/s"/></source><link href="/a"/>', "", "https://example.org/a"),
    ],
)
def test_guid_and_url(fields, guid, url):
    entry = parse_item(fields)
    assert (entry.guid, entry.url) == (guid, url)


@pytest.mark.parametrize(
    ("author", "expected"),
    [
        ("ann@daily.museum (Ann Lee)", "Ann Lee"),
        ("Ann Lee &lt;ann@example.org&gt;", "Ann Lee"),
        ("Ann Lee (editor) ann@example.org", "Ann Lee (editor)"),
        ("ann@example.org", "ann@example.org"),
        ("<email>ann@example.org</email><name>Ann Lee</name>", "Ann Lee"),
        pytest.param("b." * 200_000 + "@", "b." * 100, id="long"),
    ],
)
def test_author(author, expected):
    assert parse_item(f"<title>T</title><author>{author}</author>").author == expected


@pytest.mark.parametrize(
    ("fields", "title", "summary"),
    [
        ("<title>pin <libbar-3 until June</title>", "pin <libbar-3 until June", ""),
        ("<title>Vec<u8> or <item> here</title>", "Vec<u8> or <item> here", ""),
        ("<title>Open<description>Text</description>", "Open", "Text"),
        ("<Title>A&nbsp;B &c\x01</TITLE>", "A B &c", ""),
        ("<description><p>One<br>two &lt;i&gt; k<n</description>", "", "One two <i> k<n"),
        ("<description>Use <canvas> and </div> here</description>", "", "Use <canvas> and </div> here"),
        ("<description>Type <!-- first</description>", "", "Type <!-- first"),
        ("<title><![CDATA[Unterminated</title>", "Unterminated", ""),
    ],
)
def test_ill_formed_xml_keeps_text_and_later_entries(fields, title, summary):
    entry = parse_item(fields)
    assert (entry.title, entry.summary) == (title, summary)


@pytest.mark.parametrize("start", ["<rss><channel>", "<rdf:RDF><channel></channel>"])
def test_truncated_entry_is_partial_and_lacks_the_truncated_field(start):
    document = parse_document(
        f"{start}{build_item('a')}<item><title>B</title><guid>b</guid><item/><link>https://exa".encode()
    )
    assert document.is_truncated
    assert document.entries[1:] == (Entry("b", title="B", partial=True),)
    assert not document.entries[0].partial


@settings(max_examples=300, derandomize=True)
@given(
    st.lists(
        st.sampled_from(
            [
                *"<>&\"'=/ é",
                "<a",
                "</a>",
                "<p>",
                "x:y",
                "<!--",
                "<![CDATA[",
                "]]>",
                "<?",
                " xmlns:x=",
                "&#0;",
                "<x:",
            ]
        )
    )
)
def test_ill_formed_description_affects_no_other_field(tokens):
    entry = parse_item(f"<title>T</title><description>{''.join(tokens)}</description><guid>g</guid>")
    assert (entry.title, entry.guid) == ("T", "g")


def test_channel_fields():
    body = b"""<rss><channel><image><title>Logo</title></image><title>Daily</title><link>/</link><ttl>90</ttl>
        <description>World news</description><atom:link rel="self" href="/rss"/></channel></rss>"""
    assert parse_document(body, "https://example.org/feed") == FeedDocument(
        "Daily", "https://example.org/", "https://example.org/rss", (), False, "World news", 5400
    )


def test_news_sitemap():
    body = b"""<urlset xmlns:n="http://www.google.com/schemas/sitemap-news/0.9"><url><loc>/about</loc></url>
        <url><loc>https://example.org/a</loc><n:news><n:publication><n:name>Daily</n:name></n:publication>
        <n:title>Port reopens</n:title><n:publication_date>2024-07-01T12:00Z</n:publication_date>
        <n:keywords>ports, trade</n:keywords></n:news></url></urlset>"""
    expected = Entry(url="https://example.org/a", title="Port reopens", tags=("ports", "trade"), date=NOON)
    assert parse_document(body) == FeedDocument("Daily", "", "", (expected,))


@pytest.mark.parametrize(
    ("title", "encoding", "charset", "declaration"),
    [
        ("Новости дня", "cp1251", "windows-1251", "koi8-r"),
        ("Новости дня", "cp1251", "utf-8", "windows-1251"),
        ("Новости дня", "cp1251", "iso-8859-1", "windows-1251"),
        ("Новости дня", "utf-8", "windows-1251", "koi8-r"),
        ("Новости дня", "utf-16", "windows-1251", "utf-8"),
        ("Crème brûlée à Paris", "cp1252", "iso-8859-1", "windows-1251"),
        ("Prix : 5 €", "iso-8859-15", "iso-8859-15", "iso-8859-1"),
        ("ニュース", "iso-2022-jp", "", "iso-2022-jp"),
        ("Café", "cp1252", "hex", "unknown"),
    ],
)
def test_encoding_precedence(title, encoding, charset, declaration):
    text = f'<?xml version="1.0" encoding="{declaration}"?><rss><item><title>{title}</title></item></rss>'
    assert parse_document(text.encode(encoding), "", charset).entries[0].title == title


def test_opml_skips_comments_and_reports_includes():
    outlines = """<outline text="Old" isComment="true"><outline xmlUrl="https://example.org/old"/></outline>
        <outline type="include" url="https://example.org/more.opml"/>"""
    assert parse_document(f"<opml><body>{outlines}</body></opml>".encode()) == FeedList(
        (), False, ("https://example.org/more.opml",)
    )
