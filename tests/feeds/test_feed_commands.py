"""The commands, the jobs that run them, and interrupted runs."""

import configparser
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
import typer.main
from feed_server import SAMPLES, build_item, build_opml, build_rss, keyword_model, read_column
from typer.testing import CliRunner

from newscat import Archive, NewscatError
from newscat.cli.main import build_app
from newscat.storage.records import NewStory

JOBS = SAMPLES.parent.parent / "jobs"
INGEST = [sys.executable, "-m", "newscat", "ingest"]


def invoke_command(*arguments, status=0):
    handler = signal.getsignal(signal.SIGTERM)
    result = CliRunner().invoke(build_app(arguments[0]), list(map(str, arguments)), catch_exceptions=False)
    signal.signal(signal.SIGTERM, handler)
    assert result.exit_code == status, result.output
    return result


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_the_status_is_1_only_when_every_source_failed(archive, server):
    missing = server.base + "/missing"
    result = invoke_command("ingest", SAMPLES, missing)
    assert "66 new stories from 8 sources (1 failed)" in result.stdout
    assert re.search(r"unplaced +\d+", result.stdout)
    assert re.fullmatch(rf"failed {missing}: The server answered 404 Not Found\. .*\n", result.stderr)
    assert json.loads(invoke_command("ingest", missing, "nowhere", "--json", status=1).stdout)["failed"] == 2
    assert "2 times in a row: The server answered 404" in invoke_command("feeds", "--failing").stdout


def test_setting_the_retention_says_when_it_acts(archive, server):
    archive.ingest(server.put("/feed", build_rss(build_item("a"))))
    archive.store([NewStory("Probe in orbit", published=datetime(2001, 1, 1, tzinfo=UTC))])
    stderr = invoke_command("ingest", "--no-fetch", "--keep-days", 9000).stderr
    assert "kept for 9,000 days. Each ingest, starting with the next one without --no-fetch" in stderr
    assert archive.summary().total == 2
    stderr = invoke_command("ingest", "--keep-days", 9000).stderr
    assert "starting with this one" in stderr
    assert "pruned 1 story" in stderr
    assert "kept for ever" in invoke_command("ingest", "--no-fetch", "--keep-days", 0).stderr


def test_managing_feeds(archive, server, tmp_path):
    (tmp_path / "list.opml").write_text(
        build_opml(server.put("/feed", build_rss(build_item("a"), title="News &#x9b;[31m")))
    )
    assert "Subscribed to 1 feed" in invoke_command("ingest", tmp_path / "list.opml", "--no-fetch").stdout
    invoke_command("ingest", "--allow-private-host", "127.0.0.1", "--keep-days", 7)
    assert "sports/tennis" in invoke_command("feeds", "label", 1, "tennis").stdout
    listing = json.loads(invoke_command("feeds", "list", "--json").stdout)
    assert (listing["feeds"][0]["stories"], listing["private_hosts"], listing["keep_days"]) == (
        1,
        ["127.0.0.1"],
        7,
    )
    assert "\x9b" not in invoke_command("feeds").stdout
    assert server.base in invoke_command("feeds", "export").stdout
    assert server.base not in invoke_command("feeds", "--db", tmp_path / "other.db", "export").stdout
    refusal = invoke_command("ingest", "--deny-private-host", "127.0.0.1", "--all", status=1).stderr
    for output in (refusal, invoke_command("feeds").stdout):
        assert "run `newscat ingest --allow-private-host 127.0.0.1`" in output
    assert "kept: 1" in invoke_command("feeds", "remove", 1).stdout


def test_a_new_database_takes_a_model_rules_and_threshold(tmp_path):
    (tmp_path / "mine.newscat").write_bytes(keyword_model())
    (tmp_path / "tree.yaml").write_text(
        "sports: {children: {tennis: {}}}\nbusiness: {keywords: [jaguar]}\nmisc: {}"
    )
    invoke_command(
        "ingest",
        SAMPLES,
        "--model",
        tmp_path / "mine.newscat",
        "--tree",
        tmp_path / "tree.yaml",
        "--threshold",
        0.7,
    )
    with Archive() as archive:
        assert (archive.threshold, read_column(archive, "category").count("business")) == (0.7, 2)


def test_a_table_of_keywords_can_be_a_databases_only_model(tmp_path):
    (tmp_path / "topics.csv").write_text("topic,keywords\ncats,jaguar\nstars,telescope\n")
    for _ in range(2):
        invoke_command("ingest", SAMPLES, "--model", "none", "--tree", tmp_path / "topics.csv")
    with Archive() as archive:
        assert read_column(archive, "category").count("cats") == 2
        archive.rescore("bundled", change_tree=True)
        assert "cats" not in read_column(archive, "category")
        archive.rescore("none", tree=tmp_path / "topics.csv", change_tree=True)
        assert read_column(archive, "category").count("cats") == 2


def test_an_unchanged_poll_loads_no_model_and_no_parser(archive, server):
    archive.ingest(server.put("/feed", build_rss(build_item("a")), ETag='"1"'))
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *INGEST[1:], "--all"], capture_output=True, text=True
    )
    assert (done.returncode, len(server.requests)) == (0, 2)
    assert not re.search(r"\| +(numba|numpy|pyarrow|feedparser|sqlite_utils)$", done.stderr, re.MULTILINE)


@pytest.mark.parametrize("job", ["newscat-ingest.service", "crontab"])
def test_the_jobs_commands_poll_and_log_one_line(archive, server, tmp_path, job):
    archive.subscribe(server.put("/feed", "", 500), trusted=True)
    archive.subscribe(server.put("/quiet", build_rss()), trusted=True)
    (tmp_path / ".local" / "bin").mkdir(parents=True)
    (tmp_path / ".local" / "bin" / "newscat").symlink_to(Path(sys.executable).with_name("newscat"))
    environment = {**os.environ, "HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
    environment.pop("JOURNAL_STREAM", None)
    if job == "crontab":
        command = ["/bin/sh", "-c", (JOBS / job).read_text().splitlines()[-1].split(maxsplit=5)[5]]
    else:
        (unit := configparser.ConfigParser(interpolation=None)).read(JOBS / job)
        environment.update([unit["Service"]["Environment"].replace("%h", str(tmp_path)).split("=")])
        command = shlex.split(unit["Service"]["ExecStart"])
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    log = (tmp_path / "newscat.log").read_text() if job == "crontab" else done.stdout + done.stderr
    assert re.fullmatch(r"\S+Z failed http://\S+/feed: The server answered 500 .*\n", log)
    assert archive.feed(2).health == "ok"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_units():
    done = subprocess.run(
        ["systemd-analyze", "verify", *JOBS.glob("newscat-ingest.*")], capture_output=True, text=True
    )
    assert (done.returncode, "newscat" in done.stderr) == (0, False), done.stderr


def test_watch_keeps_polling_and_stops_cleanly(archive, server):
    archive.subscribe(server.put("/a", build_rss(build_item("a"))), trusted=True)
    release = threading.Event()
    with subprocess.Popen([*INGEST, "--watch"], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().endswith("/a: 1 new, 0 edited\n")
            archive.subscribe(server.put("/b", lambda handler: release.wait(60)), trusted=True)
            wait_until(lambda: "/b" in server.paths)
        finally:
            process.terminate()
        assert (process.wait(20), process.stderr.read()) == (0, "")
    release.set()


def serve_many_feeds(server):
    return [
        server.put(f"/{n}", build_rss(*(build_item(f"{n}-{m}") for m in range(40))), ETag='"1"')
        for n in range(30)
    ]


def assert_complete(archive, urls):
    assert read_column(archive, "*", "pragma_integrity_check") == ["ok"]
    assert not archive.ingest(urls).failures
    assert read_column(archive) == sorted(f"Story {n}-{m}" for n in range(30) for m in range(40))


def test_kills_and_ctrl_c_lose_nothing(archive, server):
    """`python -m benchmarks crashes` does this at fifty random moments."""
    urls = serve_many_feeds(server)
    for signal_number, delay in ((signal.SIGKILL, 0), (signal.SIGINT, 0.1), (signal.SIGKILL, 0.21)):
        stored = len(read_column(archive))
        # The pending response keeps the run from ending before the signal.
        release = threading.Event()
        slow = server.put("/held", lambda handler, release=release: release.wait(60))
        batch = urls[: stored // 40 + 9]
        with subprocess.Popen([*INGEST, *batch, slow], stderr=subprocess.PIPE, text=True) as process:
            wait_until(lambda stored=stored: process.poll() or len(read_column(archive)) > stored)
            time.sleep(delay)
            process.send_signal(signal_number)
            assert "Traceback" not in process.communicate(timeout=20)[1]
        release.set()
        assert process.returncode in (-9, 130)
    assert_complete(archive, urls)


def test_a_full_disk_loses_nothing(archive, server):
    urls = serve_many_feeds(server)
    archive.ingest(urls[:3])
    with archive.database.read_transaction() as connection:
        (pages,) = connection.execute("PRAGMA page_count").fetchone()
        connection.execute(f"PRAGMA max_page_count = {pages + 20}")
    with pytest.raises(NewscatError, match="disk is full"):
        archive.ingest(urls)
    with Archive() as reopened:
        assert_complete(reopened, urls)


def test_every_command_with_a_result_takes_json():
    def find_commands_without_json(name, command):
        if not any("--json" in parameter.opts for parameter in command.params):
            yield name
        for child in getattr(command, "commands", {}).items():
            yield from find_commands_without_json(*child)

    assert list(find_commands_without_json("newscat", typer.main.get_command(build_app()))) == [
        "newscat",
        "serve",
    ]


def test_feeds_are_labelled_exported_and_removed_with_json(archive, server, tmp_path):
    url = server.put("/feed", build_rss(build_item("a"), build_item("b")))
    archive.ingest(url)

    def invoke_json(*arguments):
        return json.loads(invoke_command(*arguments).stdout)

    assert invoke_json("feeds", "label", 1, "tennis", "--json")["label"] == "sports/tennis"
    assert invoke_json("feeds", "--json", "label", 1, "--clear")["label"] is None
    assert invoke_json("feeds", "--json", "--failing", "list")["feeds"] == []
    assert invoke_json("tags", "--json", "list") == {"tags": []}
    file = tmp_path / "feeds.opml"
    assert invoke_json("feeds", "export", "--output", file, "--json") == {"output": str(file)}
    assert url in invoke_json("feeds", "export", "--json")["opml"] == file.read_text()
    assert invoke_json("feeds", "remove", 1, "--stories", "--json") == {
        "removed": [{"id": 1, "url": url, "title": "Example", "kept_stories": 0, "deleted_stories": 2}]
    }
