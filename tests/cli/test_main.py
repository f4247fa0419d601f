import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import typer.main
from cli_runner import SAMPLES

from newscat.cli.main import COMMAND_MODULES, build_app

LIST_MODULES = "import sys; from newscat.cli.main import main\ntry: main()\nfinally: print(*sys.modules)"


def test_command_modules_lists_the_commands_of_each_module():
    for commands in COMMAND_MODULES.values():
        assert set(typer.main.get_command(build_app(commands[0])).commands) == set(commands)


@pytest.mark.parametrize(
    "arguments",
    [
        "--verbose feeds",
        "-v feeds",
        "feeds --verbose",
        "feeds --verbose list",
        "feeds list --verbose",
        "feeds",
    ],
)
def test_verbose_logs_in_any_position_and_imports_one_command_module(arguments):
    command = [sys.executable, "-c", LIST_MODULES, *arguments.split()]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ("newscat.cli.inputs: Database: " in process.stderr) == (arguments != "feeds")
    imported = {name for name in COMMAND_MODULES if f"newscat.cli.{name}" in process.stdout.split()}
    assert imported == {"feeds"}


def test_verbose_logs_no_secret(run):
    handler = partial(SimpleHTTPRequestHandler, directory=SAMPLES / "feeds")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        origin = f"http://user:secret-password@127.0.0.1:{server.server_port}"
        urls = [f"{origin}/{name}?token=secret-token" for name in ("science.xml", "missing.xml")]
        process = run("ingest", *urls, "--verbose")
        server.shutdown()
    assert process.stderr.count("newscat.cli.ingest: ") == 2
    assert "secret-" not in process.stdout + process.stderr
    search = run("search", "jaguar", "-vaccine", "--verbose")
    assert "Database: " in search.stderr
    assert "jaguar" in search.stdout.lower()
