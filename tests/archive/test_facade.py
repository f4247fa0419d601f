"""`Archive` delegates to services, and keeps their signatures."""

import inspect
import re
from pathlib import Path

import newscat

ROOT = Path(__file__).parents[2]


def test_every_public_callable_has_a_signature():
    owners = {"": newscat, "Archive.": newscat.Archive, "Model.": newscat.Model, "Tree.": newscat.Tree}
    members = [getattr(owner, name) for owner in owners.values() for name in dir(owner) if name[0] != "_"]
    assert all(inspect.signature(member) is not None for member in members if inspect.isfunction(member))
    assert "change_tree" in inspect.signature(newscat.Archive.rescore).parameters


def test_the_reference_names_every_public_name():
    reference = (ROOT / "docs" / "python.md").read_text()
    assert [name for name in newscat.__all__ if name not in reference] == []


def test_only_the_storage_package_executes_sql():
    sources = [
        path for path in (ROOT / "newscat").rglob("*.py") if "storage" not in path.relative_to(ROOT).parts
    ]
    assert sources and not [
        path.name for path in sources if re.search(r"\.execute(many)?\(", path.read_text())
    ]
