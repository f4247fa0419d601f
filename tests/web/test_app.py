"""A real server under load and under generated requests."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice

import httpx

from benchmarks.serving import run_server

READS = [
    "/",
    "/api/search?q=harbour",
    "/api/summary",
    "/feeds",
    "/feed.atom?q=jaguar",
    "/stories/1",
    "/api/changes?limit=5",
]


def test_twenty_readers_during_an_ingest_get_no_error(server, run, tmp_path):
    address, database = server
    for feed in range(20):
        items = [
            {"id": str(n), "title": f"Harbour report {feed}-{n}", "content_text": "Ships came in."}
            for n in range(100)
        ]
        document = {"version": "https://jsonfeed.org/version/1.1", "title": f"Harbour {feed}", "items": items}
        (tmp_path / f"{feed}.json").write_text(json.dumps(document))

    def read_until_done(index):
        statuses = []
        for path in islice(cycle(READS), index, None):
            statuses.append(client.get(path).status_code)
            if ingest.done():
                return statuses

    with httpx.Client(base_url=address, timeout=120) as client, ThreadPoolExecutor(21) as pool:
        ingest = pool.submit(run, "ingest", "--db", database, *tmp_path.glob("*.json"))
        statuses = [status for reader in pool.map(read_until_done, range(20)) for status in reader]
        ingest.result()
        assert set(statuses) == {200}
        assert client.get("/api/search?q=harbour+report").json()["total"] == 2000


def test_api_conforms_to_openapi_schema(database, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = ["--checks", checks, "--phases", "examples,fuzzing", "--max-examples", "8", "--seed", "1"]
    options += ["--request-timeout", "120"]  # The first request may have to compile the kernels.
    # These would send requests to generated addresses.
    options += ["--exclude-path-regex", "/(fetch|test|send)$"]
    with run_server(database) as address:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{address}/openapi.json", *options]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    tested, total = (
        re.search(r"Tested: (\d+)", result.stdout)[1],
        re.search(r"Selected: (\d+)/", result.stdout)[1],
    )
    assert tested == total != "0"
