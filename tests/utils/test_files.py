import os
from pathlib import Path

import pytest

from newscat.exceptions import NewscatError
from newscat.utils.files import atomic_path, redact_address


def test_pipe_or_device_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(NewscatError, match="not a regular file"), atomic_path(tmp_path / "pipe"):
        pass
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("name", ["n" * 300, f"{'n' * 300}/file"], ids=["file", "directory"])
def test_invalid_path_is_reported_and_leaves_no_file(tmp_path, name):
    with pytest.raises(NewscatError, match="too long"), atomic_path(tmp_path / name):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("https://me:secret@host/a.csv?key=secret#part", "https://host/a.csv"),
        ("https://host/a.csv?mail=me@example.org", "https://host/a.csv"),
        ("https://host:8080/@me/a.csv", "https://host:8080/@me/a.csv"),
        ("s3://key:se/cret@bucket/a.csv?versionId=1", "s3://bucket/a.csv"),
        ("s3://bucket/why? #1.csv", "s3://bucket/why? #1.csv"),
        (Path("s3://bucket/a.csv"), "s3://bucket/a.csv"),
        ("local/a?b=c.csv", "local/a?b=c.csv"),
    ],
)
def test_redact_address(address, expected):
    assert redact_address(address) == expected
