import shutil
import socket
from functools import cache
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from feed_server import Server
from web_client import BEARER, TOKEN

from benchmarks.serving import run_server
from newscat.archive import Archive
from newscat.model.model import Model
from newscat.taxonomy.tree import Tree
from newscat.web.app import attach_database, create_app
from newscat.web.auth import AccessPolicy

SAMPLES = Path(__file__).parents[2] / "samples" / "feeds"


@pytest.fixture(autouse=True)
def _resolve_names_locally(monkeypatch):
    """`publisher.test` is loopback, and any other name is unknown. No query leaves this process."""
    getaddrinfo = socket.getaddrinfo

    def resolve_name(host, *arguments, **options):
        if host not in ("127.0.0.1", "localhost", "publisher.test"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return getaddrinfo("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_name)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="session")
def sample_database(tmp_path_factory):
    """The sample feeds, with the tag `cats` on the two stories that say "jaguar"."""
    directory = tmp_path_factory.mktemp("web")
    Model.from_rules(Tree.from_dict({"cats": {"keywords": ["jaguar"]}})).save(directory / "cats.newscat")
    with Archive(directory / "samples.db") as archive:
        archive.ingest([SAMPLES])
        archive.add_tag("cats", directory / "cats.newscat")
    return directory / "samples.db"


@pytest.fixture
def database(sample_database, tmp_path):
    return Path(shutil.copy(sample_database, tmp_path / "news.db"))


@pytest.fixture(scope="session")
def get_application(sample_database):
    """One application for each token, since building its routes takes longer than most tests."""
    return cache(lambda token: create_app(sample_database, AccessPolicy(token=token)))


@pytest.fixture
def open_client(get_application):
    """A client of the application over a given database. The owner's application has a token."""
    resources = []

    def open_client(path, *, is_owner=False, poll=False):
        application = get_application(TOKEN if is_owner else "")
        attach_database(application, path, poll=poll)
        state = application.state
        resources.extend((state.poller, state.response_cache, state.archives))
        state.poller.start()
        headers = BEARER if is_owner else None
        return TestClient(application, "http://127.0.0.1:8000", headers=headers, follow_redirects=False)

    yield open_client
    for resource in resources:
        resource.close()


@pytest.fixture
def client(open_client, database):
    return open_client(database)


@pytest.fixture
def publisher():
    with Server() as started:
        yield started


@pytest.fixture(scope="session")
def server(sample_database, tmp_path_factory):
    """A real server's address and database. Tests share them, so each must allow for what others stored."""
    path = Path(shutil.copy(sample_database, tmp_path_factory.mktemp("served") / "news.db"))
    with run_server(path) as address:
        yield address, path
