"""Loopback HTTP and SMTP servers that record the alerts they receive."""

import email
import email.policy
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest
from aiosmtpd.controller import Controller


class Post(NamedTuple):
    path: str
    headers: object
    document: dict


class WebhookServer(ThreadingHTTPServer):
    """`respond` takes a `Post` and returns the status. `headers` are added to each response."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/hooks/s3cretpath"
        self.posts, self.headers, self.respond = [], {}, lambda post: 200
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def titles(self):
        """The titles in each message received."""
        return [[story["title"] for story in post.document["stories"]] for post in self.posts]

    def handle_error(self, *_):
        """Ignore the connections of clients that were killed."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        post = Post(self.path, self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.posts.append(post)
        self.send_response(self.server.respond(post))
        for name, value in {"Content-Length": "0", **self.server.headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class Mailbox:
    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"mailto://127.0.0.1:{self.port}?from=newscat@example.org&to=desk@example.org"
        self.messages = []

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def webhook():
    with WebhookServer() as server:
        yield server


@pytest.fixture
def mailbox():
    mailbox = Mailbox()
    controller = Controller(mailbox, "127.0.0.1", mailbox.port, server_hostname="localhost")
    controller.start()
    yield mailbox
    controller.stop()
