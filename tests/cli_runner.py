"""Runs the command line in the test process, which avoids the start-up time."""

import contextlib
import io
import json
import sys
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from newscat.cli.main import build_app

SAMPLES = Path(__file__).parent.parent / "samples"
TICKETS, TOPICS = SAMPLES / "tickets.csv", SAMPLES / "topics.csv"


class CommandOutput(NamedTuple):
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def invoke_command(*arguments, stdin=b""):
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with (
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
        patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin))),
    ):
        build_app(arguments[0])(list(map(str, arguments)), standalone_mode=False)
    return CommandOutput(stdout.buffer.getvalue().decode(), stderr.getvalue())
