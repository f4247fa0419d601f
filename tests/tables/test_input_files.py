"""Remote tables, on an S3 server and an HTTP server on loopback."""

import pickle
import re
import tempfile
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
import s3fs
from cli_runner import TICKETS
from moto.server import ThreadedMotoServer

import newscat
from newscat.exceptions import NewscatError
from newscat.tables import lines
from newscat.tables.stories import open_stories
from newscat.tables.writing import write_table

EXTENSIONS = (".csv", ".tsv", ".jsonl", ".xlsx", ".parquet")
COLUMNS = {"text": [f"Café number {index}" for index in range(40)], "category": ["a", "b"] * 20}
QUERY = "?sig=s3cret%2Fa%3D*[1]&name=b.zip"


class TableHandler(BaseHTTPRequestHandler):
    """Serves `/MODE/NAME?QUERY`. MODE is `ranges`, `no-ranges`, `no-length`, `truncated` or a status code."""

    def do_GET(self):
        self.server.request_count += 1
        mode, name = self.path.partition("?")[0].split("/")[1:]
        if mode.isdigit() or not self.path.endswith(QUERY):
            return self.send_error(int(mode) if mode.isdigit() else 403)
        body = (self.server.directory / name).read_bytes()
        byte_range = mode == "ranges" and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.send_response(206 if byte_range else 200)
        body = body[int(byte_range[1]) : int(byte_range[2]) + 1] if byte_range else body
        if mode != "no-length":
            self.send_header("Content-Length", str(len(body) + (mode == "truncated")))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def http_server(tmp_path_factory):
    with ThreadingHTTPServer(("127.0.0.1", 0), TableHandler) as server:
        server.directory, server.request_count = tmp_path_factory.mktemp("served"), 0
        server.url = f"http://user:passw0rd@127.0.0.1:{server.server_port}"
        for extension in EXTENSIONS:
            write_table(server.directory / f"a{extension}", list(COLUMNS), [list(COLUMNS.values())])
        rows = zip(*COLUMNS.values(), strict=True)
        (server.directory / "a.txt").write_text("".join(f"__label__{label} {text}\n" for text, label in rows))
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def s3():
    """The file system of a loopback S3 server with the bucket `tables`, for subprocesses too."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint_url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint_url})
        patch.setenv("FSSPEC_S3_ENDPOINT_URL", endpoint_url)
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", "127.0.0.1")
        file_system = fsspec.filesystem("s3")
        file_system.mkdir("tables")
        yield file_system
    server.stop()


@pytest.fixture(autouse=True)
def _use_small_pieces(monkeypatch):
    monkeypatch.setattr(lines, "PIECE_CHARACTERS", 200)


def read_columns(address):
    """Read as a worker does, after a round trip through pickle."""
    source = pickle.loads(pickle.dumps(open_stories(address, labelled=True)))
    return source.read().select(list(COLUMNS)).to_pydict()


@pytest.mark.parametrize("extension", [*EXTENSIONS, ".txt"])
@pytest.mark.parametrize("mode", ["ranges", "no-ranges", "no-length"])
def test_http_table_is_downloaded_once_per_process(http_server, mode, extension):
    http_server.request_count = 0
    assert read_columns(f"{http_server.url}/{mode}/a{extension}{QUERY}") == COLUMNS
    assert http_server.request_count <= 2


@pytest.mark.parametrize(
    ("path", "expected_message"),
    [
        ("403/a.csv", "HTTP status 403"),
        ("404/a.csv", "There is no file"),
        ("503/a.parquet", "HTTP status 503"),
        ("truncated/a.csv", "Cannot read"),
        ("ranges/a.docx", "what kind of table"),
    ],
)
def test_http_error_omits_query_and_password(http_server, caplog, path, expected_message):
    with pytest.raises(NewscatError, match=expected_message) as error:
        read_columns(f"{http_server.url}/{path}{QUERY}")
    assert f"127.0.0.1:{http_server.server_port}/{path}" in str(error.value)
    assert not re.search("s3cret|passw0rd", "".join(traceback.format_exception(error.value)) + caplog.text)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_s3_round_trip_with_glob_characters_in_the_key(s3, extension):
    address = f"s3://tables/round-trip{extension}/why? [1]*{extension}"
    write_table(address, list(COLUMNS), [list(COLUMNS.values())])
    assert read_columns(address) == read_columns(f"s3://tables/round-trip{extension}/") == COLUMNS
    assert read_columns(s3.sign(address)) == COLUMNS


@pytest.mark.parametrize("error_type", [OSError, KeyboardInterrupt])
def test_failed_upload_leaves_the_old_object_and_no_parts(s3, monkeypatch, tmp_path, error_type):
    def fail_commit(_):
        raise error_type

    s3.pipe("tables/old.csv", b"old")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(s3fs.core.S3File, "commit", fail_commit)
    with pytest.raises((NewscatError, KeyboardInterrupt)):
        write_table("s3://tables/old.csv", ["text"], [[["new"]]])
    assert s3.cat("tables/old.csv") == b"old"
    assert s3.list_multipart_uploads("tables") == list(tmp_path.iterdir()) == []


def test_unwritable_remote_output_is_refused(s3, http_server):
    model = newscat.train(COLUMNS)
    s3.put(str(TICKETS), "tables/input.csv")
    for output, expected_message in [
        ("s3://no-such-bucket/a.csv", "Cannot write s3://no-such-bucket/a.csv"),
        ("s3://tables/input.csv", "also the input"),
        (f"{http_server.url}/a.csv{QUERY}", r"write http://[\d.:]+/a.csv: HTTP addresses are read-only"),
    ]:
        with pytest.raises(NewscatError, match=expected_message):
            newscat.classify_file(model, "s3://tables/input.csv", output)


def test_commands_read_and_write_remote_tables(s3, http_server, run, tmp_path):
    s3.put(str(TICKETS), "tables/tickets.csv")
    run("train", "s3://tables/tickets.csv", "--output", model_path := tmp_path / "tickets.newscat")
    url = f"{http_server.url}/no-length/a.jsonl{QUERY}"
    result = run("classify", "--model", model_path, "--input", url, "--output", "s3://tables/out.parquet")
    assert not re.search("s3cret|passw0rd", result.stdout + result.stderr)
    assert read_columns("s3://tables/out.parquet") == COLUMNS


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_ingest_reads_remote_tables(s3, tmp_path, extension):
    address = f"s3://tables/stories{extension}"
    with newscat.Archive(tmp_path / "news.db") as archive:
        for story_id, source in enumerate([address, s3.sign(address)], 1):
            write_table(address, ["id", "title"], [[[story_id], [f"Headline number {story_id}"]]])
            archive.ingest([source])
            assert archive.search().total == story_id
        assert "Signature" not in str(archive.feeds())


def test_s3_version_query_selects_that_version(s3):
    s3.mkdir("versions")
    s3.call_s3("put_bucket_versioning", Bucket="versions", VersioningConfiguration={"Status": "Enabled"})
    old = s3.call_s3("put_object", Bucket="versions", Key="a.csv", Body=b"text,category\nold,a\n")
    s3.pipe("versions/a.csv", b"text,category\nthe new text,a\n")
    assert read_columns(f"s3://versions/a.csv?versionId={old['VersionId']}")["text"] == ["old"]
