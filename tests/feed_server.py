"""A loopback web server, small feeds for it to serve, and an archive with a small model."""

import functools
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from newscat import Archive, Model, Tree

SAMPLES = Path(__file__).parent.parent / "samples" / "feeds"


class Server(ThreadingHTTPServer):
    """Each route is a function that takes the request handler and sends the response."""

    request_queue_size = 256

    def __init__(self, host="127.0.0.1", tls=None):
        super().__init__((host, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.base = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        self.routes, self.requests = {}, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def put(self, path, body=b"", status=200, **headers):
        """Serve this response, or a function `body` of the handler, at `path`. Return its URL."""
        self.routes[path] = (
            body if callable(body) else lambda handler: handler.answer(body, status, **headers)
        )
        return self.base + path

    @property
    def paths(self):
        return [path for path, _ in self.requests]

    def handle_error(self, *_):
        """Ignore the connections that tests close on purpose."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        self.server.routes.get(self.path, lambda handler: handler.answer(b"", 404))(self)

    def answer(self, body, status=200, **headers):
        body = body.encode() if isinstance(body, str) else body
        for validator, condition in (("ETag", "If-None-Match"), ("Last_Modified", "If-Modified-Since")):
            if validator in headers and self.headers[condition] == headers[validator]:
                body, status = b"", 304
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def build_item(name, **parts):
    """An RSS item. A part given as None is left out."""
    defaults = {"title": f"Story {name}", "link": f"https://example.org/{name}", "guid": f"id-{name}"}
    parts = {**defaults, "description": f"About {name}.", **parts}
    return (
        f"<item>{''.join(f'<{tag}>{text}</{tag}>' for tag, text in parts.items() if text is not None)}</item>"
    )


def build_rss(*items, title="Example"):
    return f'<rss version="2.0"><channel><title>{title}</title>{"".join(items)}</channel></rss>'


def build_opml(*urls):
    return f"<opml><body>{''.join(f'''<outline xmlUrl='{url}'/>''' for url in urls)}</body></opml>"


def read_column(archive, name="title", table="stories"):
    """Return the sorted values of the expression `name`, read through a separate connection."""
    with closing(sqlite3.connect(archive.path)) as connection:
        return [row[0] for row in connection.execute(f"SELECT {name} FROM {table} ORDER BY 1")]


def execute_sql(archive, statement):
    with archive.database.write_transaction() as connection:
        connection.execute(statement)


def make_due(archive):
    execute_sql(archive, "UPDATE feeds SET next_poll = '2000-01-01T00:00:00Z'")


def get_failure_message(report):
    (failed,) = report.failures
    return failed.message


@functools.cache
def keyword_model():
    tops = {
        "sports": {"children": {"tennis": {"keywords": ["tennis"]}}},
        "business": {"keywords": ["shares"]},
        "misc": {},
    }
    return Model.from_rules(Tree.from_dict(tops)).to_bytes()


@pytest.fixture
def archive(tmp_path):
    """At NEWSCAT_DB, so that the command uses it too."""
    (tmp_path / "keywords.newscat").write_bytes(keyword_model())
    with Archive() as opened:
        opened.start_with(tmp_path / "keywords.newscat")
        yield opened


@pytest.fixture
def server():
    with Server() as started:
        yield started


@pytest.fixture
def other_host(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    try:
        started = Server("127.0.0.2")
    except OSError:
        pytest.skip("needs a second loopback address")
    with started:
        yield started
