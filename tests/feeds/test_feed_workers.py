"""The timeout and the lifetime of parser processes."""

import contextlib
import subprocess
import sys
import time

import psutil
import pytest
from feed_server import SAMPLES, build_item, build_rss

from newscat.feeds import limits, workers
from newscat.feeds.limits import FeedError

PARENT_SCRIPT = """
from newscat.feeds.workers import ParserPool
body = b"<rss>&" + b"<item><title>a</title></item>" * 90_000 + b"<a b=1/>" * 1_800_000
ParserPool().submit(lambda: body, "", "").result()
"""


def wait_until(condition, timeout_seconds):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_timeout_fails_only_one_feed(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PARSE_SECONDS", 0.001)
    with contextlib.closing(workers.ParserPool()) as parsers:
        with pytest.raises(FeedError, match="took more than"):
            parsers.submit(build_rss(*map(build_item, range(2000))).encode, "", "").result()
        monkeypatch.undo()
        assert len(parsers.submit((SAMPLES / "sport.xml").read_bytes, "", "").result().entries) == 10


def test_busy_worker_exits_when_its_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT_SCRIPT]) as parent:
        try:
            (worker,) = wait_until(psutil.Process(parent.pid).children, 30)
            wait_until(lambda: worker.cpu_times().user > 0.7, 30)
        finally:
            parent.kill()
    wait_until(lambda: has_exited(worker), 4)
