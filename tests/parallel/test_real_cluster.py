"""The commands on a real scheduler and workers, as jobs/cluster.sh starts them."""

import csv
import itertools
import json
import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

import archive_fixtures
import dask
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
from cluster_relay import relayed
from distributed import Event, Future
from moto.server import ThreadedMotoServer

import newscat
from benchmarks import clusters
from newscat.exceptions import NewscatError
from newscat.parallel.bulk_scoring import classify_file
from newscat.parallel.cluster import connect_client, iter_completed

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture(scope="module")
def s3():
    """The variables that point a process at an S3 server on loopback."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield {
        "FSSPEC_S3_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    server.stop()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, s3):
    with clusters.start_cluster(tmp_path_factory.mktemp("cluster"), 2, **s3) as running:
        yield running


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    """A directory of six files, and the model that this machine's threads learn from it."""
    directory, rng = tmp_path_factory.mktemp("stories"), random.Random(0)
    with (SAMPLES / "tickets.csv").open(encoding="utf-8") as file:
        tickets = list(csv.DictReader(file))
    for part in range(6):
        rows = [row | {"text": f"{row['text']} n{rng.randrange(500)}"} for row in rng.sample(tickets, 100)]
        pq.write_table(pa.Table.from_pylist(rows), directory / f"{part}.parquet")
    return directory, newscat.train(directory).to_bytes()


def on(cluster, *arguments, status=0, **variables):
    command = cluster.build_command(*arguments)
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, env=os.environ | variables)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
    return done


def test_workers_read_from_s3_and_learn_the_same_model(cluster, stories, s3, tmp_path):
    store = s3fs.S3FileSystem(key="test", secret="test", endpoint_url=s3["FSSPEC_S3_ENDPOINT_URL"])
    store.mkdir("corpus")
    store.put(f"{stories[0]}/", "corpus/tickets/", recursive=True)
    on(cluster, "train", "s3://corpus/tickets", "--output", tmp_path / "m.newscat", **s3)
    assert (tmp_path / "m.newscat").read_bytes() == stories[1]


def test_a_huge_corpus_takes_its_vocabulary_from_a_sample(cluster, stories, monkeypatch):
    monkeypatch.setattr("newscat.training.distributed.corpus.MAX_VOCABULARY_STORIES", 200)
    whole, sampled = newscat.Model.from_bytes(stories[1]), newscat.train(stories[0], client=cluster.client)
    assert sampled.to_bytes() == newscat.train(stories[0]).to_bytes()
    assert sampled.about["stories"] == 600
    assert len(sampled.vocabulary) < len(whole.vocabulary)
    assert sampled.word_shares("the").stories == pytest.approx(whole.word_shares("the").stories, rel=0.3)
    table = pq.read_table(stories[0])
    guesses = [verdict.predicted for verdict in sampled.classify(table["text"], threshold=0)]
    assert sum(map(str.__eq__, guesses, table["category"].to_pylist())) > 0.95 * len(table)


def test_classify_gives_the_same_file(cluster, stories, run, tmp_path):
    run("classify", "--input", stories[0], "--output", tmp_path / "here.csv")
    on(cluster, "classify", "--input", stories[0], "--output", tmp_path / "there.csv")
    assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()


def test_rescore_moves_the_same_stories(cluster, tmp_path):
    archive_fixtures.create_archive(tmp_path / "news.db").close()
    archive_fixtures.train_swapped_model().save(tmp_path / "swapped.newscat")
    done = on(
        cluster, "rescore", "--db", tmp_path / "news.db", "--model", tmp_path / "swapped.newscat", "--json"
    )
    assert json.loads(done.stdout)["moved"] == 20


def test_bootstrap_learns_the_same_model(cluster, run, tmp_path):
    arguments = ("bootstrap", SAMPLES / "headlines.csv", "--tree", SAMPLES / "nba.yaml", "--base", "bundled")
    run(*arguments, "--output", tmp_path / "here.newscat")
    on(cluster, *arguments, "--output", tmp_path / "there.newscat")
    assert (tmp_path / "there.newscat").read_bytes() == (tmp_path / "here.newscat").read_bytes()


def test_a_worker_killed_in_each_phase_changes_nothing(cluster, stories):
    strikes = clusters.WorkerKiller(cluster)
    assert newscat.train(stories[0], client=cluster.client, report=strikes).to_bytes() == stories[1]
    assert len(strikes.steps) >= 3
    cluster.client.wait_for_workers(2, timeout=90)


@pytest.fixture
def lone_worker(tmp_path):
    with clusters.start_cluster(tmp_path, 1) as running:
        yield running


def test_training_outlasts_the_death_of_all_workers_but_not_their_end(lone_worker, stories, monkeypatch):
    client, killed = lone_worker.client, []

    def kill_once(step, done, total):
        if done and step == "Shuffling and counting" and not killed:
            killed.extend(client.run(os.getpid).values())
            os.kill(killed[0], signal.SIGKILL)

    assert newscat.train(stories[0], client=client, report=kill_once).to_bytes() == stories[1]
    assert killed and killed[0] not in client.run(os.getpid).values()

    (last,) = map(psutil.Process, client.run(os.getpid).values())

    def end_workers(step, done, total):
        if last.status() != psutil.STATUS_ZOMBIE:
            last.parent().suspend()  # Its nanny would start another.
            last.kill()

    monkeypatch.setattr("newscat.parallel.cluster.WORKER_WAIT_SECONDS", 0.5)
    with pytest.raises(NewscatError, match="no workers"):
        newscat.train(stories[0], client=client, report=end_workers)


@pytest.mark.parametrize("count", [1, 2])
def test_workers_that_stay_paused_for_want_of_memory_are_named(cluster, monkeypatch, count):
    client, full = cluster.client, sorted(cluster.client.nthreads())[:count]
    monkeypatch.setattr("newscat.parallel.cluster.PAUSE_SECONDS", 0.5)

    def pause_above(share, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = share

    gate = Event(f"gate-{count}", client)
    # The second task is still the worker's when it pauses.
    tasks = client.map(lambda _, gate: gate.wait(60), range(2), gate=gate, workers=full[:1], pure=False)
    try:
        while len(client.processing()[full[0]]) < 2:
            time.sleep(0.02)
        client.run(pause_above, 1e-9, workers=full)
        while any(client.scheduler_info(-1)["workers"][worker]["status"] == "running" for worker in full):
            time.sleep(0.02)
        gate.set()
        with pytest.raises(NewscatError, match=f"worker ({'|'.join(full)}) stays paused"):
            list(iter_completed(client, tasks))
    finally:
        client.run(pause_above, 0.8)
        client.wait_for_workers(2, timeout=90)
    assert len(list(iter_completed(client, tasks))) == 2


def test_a_lost_scheduler_gets_a_message(lone_worker, stories, tmp_path):
    client = lone_worker.client
    command = lone_worker.build_command("train", stories[0], "--epochs", 1000, "-o", tmp_path / "m.newscat")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as training:
        while training.poll() is None and not any(client.processing().values()):
            time.sleep(0.02)
        os.kill(client.run_on_scheduler(os.getpid), signal.SIGKILL)
        said = training.communicate(timeout=60)[1]
    assert (training.returncode, "Traceback" in said) == (1, False), said
    assert "The scheduler went away" in said


@pytest.fixture
def relay(cluster):
    key = str(cluster.keys / "cluster.pem")
    with (
        dask.config.set({"distributed.comm.tls.ca-file": key, "distributed.comm.tls.client.cert": key}),
        relayed(cluster.address) as relay,
    ):
        yield relay


@pytest.mark.parametrize("moment", [1, 2, 8])
def test_a_link_cut_during_training_gets_a_message(relay, stories, moment):
    (address, cut), reports = relay, itertools.count(1)
    with pytest.raises(NewscatError, match="The scheduler went away"), connect_client(address) as client:
        newscat.train(stories[0], client=client, report=lambda *_: next(reports) == moment and cut())


def test_a_link_cut_while_fetching_is_not_blamed_on_the_file(relay, stories, tmp_path, monkeypatch):
    (address, cut), fetch = relay, Future.result
    monkeypatch.setattr(Future, "result", lambda future: cut() or fetch(future))
    model, output = newscat.Model.from_bytes(stories[1]), tmp_path / "out.csv"
    output.write_text("as it was")
    with pytest.raises(NewscatError, match="The scheduler went away"), connect_client(address) as client:
        classify_file(model, stories[0], output, client=client)
    assert output.read_text() == "as it was"


def test_a_link_cut_after_the_work_keeps_its_result(relay, stories, monkeypatch):
    def closed_stream(*_, **__):
        raise ValueError("IOStream is not idle; cannot convert to SSL")

    address, cut = relay
    with connect_client(address) as client:
        model = newscat.train(stories[0], client=client)
        # What Tornado raises, by chance, when a reset comes just before the handshake.
        monkeypatch.setattr("tornado.iostream.IOStream.start_tls", closed_stream)
        cut()
        while client.status == "running":
            time.sleep(0.01)
    client.close()  # As garbage collection does.
    assert model.to_bytes() == stories[1]


def test_a_corrupt_partition_is_named(cluster, stories, tmp_path):
    content = bytearray((stories[0] / "0.parquet").read_bytes())
    content[4:600] = bytes(596)  # The footer stays sound, so only a worker finds out.
    (tmp_path / "broken.parquet").write_bytes(content)
    with pytest.raises(NewscatError, match=r"broken\.parquet"):
        newscat.train([stories[0], tmp_path / "broken.parquet"], client=cluster.client)


def test_a_worker_with_another_version_is_named(cluster, stories):
    cluster.client.run(exec, "import newscat; newscat.__version__ = '0.0.1'", {})
    try:
        with pytest.raises(NewscatError, match=r"worker tls://\S+ has newscat 0\.0\.1"):
            newscat.train(stories[0], client=cluster.client)
    finally:
        cluster.client.run(exec, f"import newscat; newscat.__version__ = '{newscat.__version__}'", {})


def test_nothing_is_open_without_the_key(cluster, monkeypatch):
    monkeypatch.setattr("newscat.parallel.cluster.CONNECT_SECONDS", 1)
    for address in (cluster.address, cluster.address.replace("tls", "tcp")):
        with pytest.raises(NewscatError, match="Cannot reach"), connect_client(address):
            pass
    script = psutil.Process(cluster.client.run_on_scheduler(os.getpid)).parent()
    sockets = [link for process in script.children(recursive=True) for link in process.net_connections()]
    assert {link.laddr.ip for link in sockets if link.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert (cluster.keys / "cluster.pem").stat().st_mode & 0o077 == 0


def test_a_port_that_answers_nothing_is_given_up(monkeypatch):
    monkeypatch.setattr("newscat.parallel.cluster.CONNECT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(NewscatError, match="no answer"), connect_client(address):
            pass


def test_an_unreachable_scheduler_is_named(run, tmp_path):
    address = f"tcp://127.0.0.1:{clusters.find_free_port()}"
    done = run("train", SAMPLES / "tickets.csv", "-o", tmp_path / "m", "--scheduler", address, status=1)
    assert f"Cannot reach a Dask scheduler at {address}" in done.stderr
