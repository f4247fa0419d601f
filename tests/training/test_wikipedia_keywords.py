import gzip
import json
import threading
import unicodedata
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

import pytest

from newscat.exceptions import NewscatError, UsageError
from newscat.taxonomy.tree import Tree
from newscat.training.wikipedia import client
from newscat.training.wikipedia.client import Wikipedia
from newscat.training.wikipedia.link_crawler import (
    add_wikipedia_keywords,
    find_related_titles,
    title_to_keyword,
)
from newscat.training.wikipedia.link_source import LinksFile, WikiArticle

CONTACT = "me@example.org"
SPORTS = ["Tennis", "Golf", "Squash (sport)", "Rowing"]
PLACES = [f"Place {number}" for number in range(60)]
GRAPH = {
    "Sport": [*SPORTS[:2], "Squash", "France", "Red link", "Ball"],
    **{sport: ["Sport", "France", *(other for other in SPORTS if other != sport)] for sport in SPORTS},
    "France": ["Sport", *PLACES],
    **{place: ["France", *PLACES[:5]] for place in PLACES},
    "Ball": ["Ball (dance)", "Sport"],
}
REDIRECTS = {"Squash": "Squash (sport)", "Sports": "Sport", "体育": "Sport", "Pétanque": "Golf"}
VARIANTS = {"體育": "体育"}
RELATED_TITLES = {"Sport", *SPORTS}
PAGE_SIZE = 70
MIN_INTERVAL_SECONDS = client._MIN_INTERVAL_SECONDS


def build_response(parameters):
    """What MediaWiki says to prop=links, with its limit on links counted over the whole request."""
    query, titles = {"normalized": [], "converted": [], "redirects": []}, set()
    for title in parameters["titles"].split("|"):
        if (composed := unicodedata.normalize("NFC", title)) != title:
            query["normalized"].append({"fromencoded": True, "from": quote(title), "to": composed})
            title = composed
        normal = (title[0].upper() + title[1:]).replace("_", " ")
        query["normalized"] += [{"from": title, "to": normal}] * (normal != title)
        if normal in VARIANTS and parameters.get("converttitles"):
            query["converted"].append({"from": normal, "to": VARIANTS[normal]})
            normal = VARIANTS[normal]
        if normal in REDIRECTS and parameters.get("redirects"):
            query["redirects"].append({"from": normal, "to": REDIRECTS[normal]})
            normal = REDIRECTS[normal]
        titles.add(normal)
    pages = {title: {"ns": 0, "title": title} for title in sorted(titles, reverse=True)}
    links = [(title, link) for title in sorted(titles) for link in GRAPH.get(title, ())]
    # The first batch is empty, as a filter by namespace can leave it.
    start = int(parameters.get("plcontinue", -PAGE_SIZE))
    for title, link in links[start : start + PAGE_SIZE] if start >= 0 else ():
        pages[title].setdefault("links", []).append({"ns": 0, "title": link})
    for title, page in pages.items():
        if title not in GRAPH:
            page["invalid" if "<" in title else "missing"] = True
        if title == "Ball" and start < 0:
            page["pageprops"] = {"disambiguation": ""}
    body = {"warnings": {"main": {"warnings": "Old."}}, "query": query | {"pages": list(pages.values())}}
    if start + PAGE_SIZE < len(links):
        body["continue"] = {"plcontinue": str(start + PAGE_SIZE), "continue": "||"}
    return body


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        self.server.requests.append((parameters, self.headers, self.path))
        status, headers, body = (
            self.server.faults.pop(0) if self.server.faults else (200, {}, build_response(parameters))
        )
        content = gzip.compress(body if isinstance(body, bytes) else json.dumps(body).encode())
        self.send_response(status)
        for name, value in {"Content-Encoding": "gzip", "Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.faults, server.waits = [], [], []
        server.address = f"http://127.0.0.1:{server.server_port}/w/api.php"
        monkeypatch.setattr(client, "sleep", server.waits.append)
        monkeypatch.setattr(client, "_MIN_INTERVAL_SECONDS", 0)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def api(server, tmp_path):
    return Wikipedia(CONTACT, server.address, cache=tmp_path / "cache.db")


def build_error(code):
    return {"error": {"code": code, "info": "Details."}}


def test_crawl_keeps_related_titles_and_follows_api_etiquette(server, api):
    assert set(find_related_titles("sports", 2, api)) == RELATED_TITLES
    for parameters, headers, _ in server.requests:
        assert CONTACT in headers["User-Agent"] and headers["Accept-Encoding"] == "gzip"
        assert (parameters["maxlag"], parameters["plnamespace"], parameters["formatversion"]) == (
            "5",
            "0",
            "2",
        )
    assert max(parameters["titles"].count("|") + 1 for parameters, _, _ in server.requests) == 50


def test_depth_one_keeps_only_the_articles_own_links(api):
    assert set(find_related_titles("Sport", 1, api)) == RELATED_TITLES - {"Rowing"}


def test_links_are_complete_across_continuations_and_redirects(api):
    found = dict(api.read_articles(["France", "squash", "place_1", "Red link", "<b>", "a|b"]))
    assert found.pop("France") == WikiArticle("France", tuple(GRAPH["France"]))
    assert found.pop("squash") == WikiArticle("Squash (sport)", tuple(GRAPH["Squash (sport)"]))
    assert found.pop("place_1").title == "Place 1"
    assert found == {"Red link": None, "<b>": None, "a|b": None}


def test_script_variants_and_decomposed_titles_reach_their_articles(api):
    articles = dict(api.read_articles(["體育", "pe\u0301tanque"]))
    assert [article.title for article in articles.values()] == ["Sport", "Golf"]


def test_requests_are_paced_to_200_a_minute(server, monkeypatch):
    monkeypatch.setattr(client, "_MIN_INTERVAL_SECONDS", MIN_INTERVAL_SECONDS)
    monkeypatch.setattr(client, "monotonic", lambda: sum(server.waits))
    find_related_titles("Sport", 2, Wikipedia(CONTACT, server.address))
    assert server.waits == pytest.approx([0.3] * (len(server.requests) - 1))


def test_second_crawl_uses_the_cache_until_it_expires(server, api, monkeypatch):
    first, count = find_related_titles("Sport", 2, api), len(server.requests)
    assert (find_related_titles("Sport", 2, api), len(server.requests)) == (first, count)
    monkeypatch.setattr(client, "CACHE_SECONDS", -10)
    assert (find_related_titles("Sport", 2, api), len(server.requests)) == (first, 2 * count)


def test_crawl_is_bounded_and_prioritized(server, api, caplog):
    api.max_articles = 20
    assert "Rowing" in find_related_titles("Sport", 2, api)
    assert (
        len({title for parameters, _, _ in server.requests for title in parameters["titles"].split("|")})
        == 20
    )
    assert "read the nearest 20" in caplog.text


def test_long_titles_stay_within_the_url_limit(server, api):
    assert len(dict(api.read_articles([f"{'运动' * 20}{number}" for number in range(50)]))) == 50
    assert max(len(path) for _, _, path in server.requests) < 8000


@pytest.mark.parametrize(
    ("faults", "waits"),
    [
        (
            [
                (200, {"Retry-After": 1}, build_error("maxlag")),
                (200, {"Retry-After": 9}, build_error("maxlag")),
            ],
            [5, 9],
        ),
        ([(200, {}, build_error("ratelimited"))], [5]),
        ([(429, {"Retry-After": 40}, b"<html>")], [40]),
        ([(503, {}, b"<html>")] * 3, [5, 10, 20]),
    ],
)
def test_busy_server_is_retried_with_backoff(server, api, faults, waits):
    server.faults += faults
    assert dict(api.read_articles(["Golf"]))["Golf"].links == tuple(GRAPH["Golf"])
    assert server.waits == waits


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ([(200, {}, build_error("maxlag"))] * 5, r"busy \(maxlag"),
        ([(429, {"Retry-After": 86400}, b"")], "busy"),
        ([(429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, b"")], "busy"),
        ([(200, {}, build_error("badvalue"))], "badvalue: Details"),
        ([(403, {}, b"<html>")], "HTTP 403"),
        ([(200, {}, b"<html>")], "does not answer as MediaWiki"),
        ([(200, {}, [1])], "does not answer as MediaWiki"),
        ([(200, {"Content-Length": 20}, {"query": {"pages": []}})], "Cannot read"),
        ([(200, {}, bytes(9 * 2**20))], "over 8 MiB"),
        ([(200, {}, {"continue": {"plcontinue": "0"}})] * 3, "without end"),
    ],
    ids=range(10),
)
def test_a_failure_is_named_and_not_cached(server, api, faults, message):
    server.faults += faults
    with pytest.raises(NewscatError, match=message):
        find_related_titles("Sport", 2, api)
    server.faults.clear()
    assert set(find_related_titles("Sport", 2, api)) == RELATED_TITLES


@pytest.mark.parametrize(("title", "message"), [("Sprot", "no article 'Sprot'"), ("Ball", r"Ball \(dance\)")])
def test_a_start_that_is_no_article_is_named(api, title, message):
    with pytest.raises(NewscatError, match=message):
        find_related_titles(title, 2, api)


def test_settings_are_checked():
    assert Wikipedia(CONTACT, "zh-yue").address == "https://zh-yue.wikipedia.org/w/api.php"
    for contact, site in (("me", "en"), (f"{CONTACT}\r\nX: 1", "en"), (CONTACT, "file:///api.php")):
        with pytest.raises(UsageError):
            Wikipedia(contact, site)


def test_command_replaces_articles_with_keywords(server, run, tmp_path):
    (tmp_path / "in.yaml").write_text(
        "sport:\n  wikipedia: Sport\n  keywords: [Tennis, polo]\n  not: [golf]\nmisc:\n"
    )
    command = ("keywords", "--tree", "in.yaml", "-o", "out.yaml", "--wikipedia", server.address)
    assert "--contact" in run(*command, cwd=tmp_path, status=2).stderr and not server.requests
    output = json.loads(run(*command, "--contact", CONTACT, "--json", cwd=tmp_path).stdout)
    assert set(output["keywords"]["sport"]) == {"sport", "squash", "rowing"}
    sport, misc = Tree.load(tmp_path / "out.yaml").tops
    assert sport.keywords == ("Tennis", "polo", *output["keywords"]["sport"])
    assert (sport.wikipedia, sport.never, misc.name) == ("", ("golf",), "misc")


@pytest.mark.parametrize(
    ("title", "keyword"),
    [("Athletics (track and field)", "athletics"), ("C++", ""), ("1896", ""), ("篮球（运动）", "篮球")],
)
def test_titles_become_keywords(title, keyword):
    assert title_to_keyword(title) == keyword


@pytest.mark.parametrize(
    "content",
    [
        b"Bj\xc3\xb6rn Borg\tOslo, Norway\n",
        b'\xef\xbb\xbf# from\tto\r\n\r\nBj\xc3\xb6rn Borg\t"Oslo, Norway"\r\n',
        b"Bj%C3%B6rn_Borg\tOslo%2C_Norway",
    ],
)
def test_a_links_file_as_people_save_it(tmp_path, content):
    (tmp_path / "links.tsv").write_bytes(content)
    (tmp_path / "links.tsv.gz").write_bytes(gzip.compress(content))
    for name in ("links.tsv", "links.tsv.gz"):
        found = dict(LinksFile(tmp_path / name).read_articles(["björn borg"]))
        assert found == {"björn borg": WikiArticle("Björn Borg", ("Oslo, Norway",))}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", b"", "no links"),
        ("a.tsv", b"a\tb\nc,d\n", "line 2"),
        ("a.tsv", b"a\t" + b"b" * 10_000, "line 1"),
        ("a.tsv", b"caf\xe9\tb", "UTF-8"),
        ("a.tsv.gz", gzip.compress(b"a\tb\n" * 100)[:-10], "Cannot read"),
        ("a.tsv.gz", b"a\tb\n", "Cannot read"),
    ],
    ids=range(6),
)
def test_a_bad_links_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(NewscatError, match=message):
        LinksFile(tmp_path / name)


def test_sport_gives_sports_and_no_countries_or_centuries(shared):
    links = LinksFile(shared / "wikipedia/links.tsv.gz")
    found = set(add_wikipedia_keywords(Tree.from_dict({"a": {"wikipedia": "Sport"}}), links).tops[0].keywords)
    assert {"baseball", "basketball", "ice hockey", "olympic games"} <= found
    assert not found & {"china", "united kingdom", "20th century", "london", "art"} and len(found) < 30
