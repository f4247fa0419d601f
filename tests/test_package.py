"""The built wheel, the public names, and the imports at start-up."""

import graphlib
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import grimp
import pytest
from hatchling.builders.wheel import WheelBuilder

import newscat

ROOT = Path(__file__).parents[1]


def test_the_wheel_ingests_and_searches_outside_the_checkout(run, tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")
    package = tmp_path / "installed" / "newscat"
    assert (package / "data" / "category_tree.yaml").is_file()
    assert (package / "web" / "templates" / "base.html").is_file()
    process_options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(package.parent)}}
    module_path = subprocess.check_output(
        [sys.executable, "-c", "import newscat; print(newscat.__file__)"], **process_options
    )
    assert module_path.decode().startswith(str(package))
    (share,) = package.parent.glob("newscat-*.data/data/share/newscat")
    assert (share / "jobs" / "cluster.sh").is_file()
    run("ingest", share / "samples" / "feeds", **process_options)
    assert "science" in run("search", "jaguar", "--category", "science", **process_options).stdout


@pytest.mark.parametrize("command", ["--help", "search jaguar", "summary"])
def test_read_commands_import_no_numeric_library(run, command):
    with newscat.Archive(os.environ["NEWSCAT_DB"]) as archive:
        archive.ingest([ROOT / "samples" / "feeds" / "science.xml"])
    log = run(*command.split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"numba", "dask", "distributed", "sklearn"}


def test_every_public_name_loads():
    assert all(callable(getattr(newscat, name)) for name in newscat.__all__)


def test_no_import_cycle_between_modules():
    """Function-level and TYPE_CHECKING imports count, as do those between a package and its own modules."""
    graph = grimp.build_graph("newscat", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(graphlib.TopologicalSorter(imports).static_order()) == graph.modules
