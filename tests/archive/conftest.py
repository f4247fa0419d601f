import pytest
from archive_fixtures import create_archive


@pytest.fixture
def archive(tmp_path):
    with create_archive(tmp_path / "news.db") as archive:
        yield archive
