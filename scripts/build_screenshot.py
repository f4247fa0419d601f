"""Make docs/screenshot.png: the stories page on the sample feeds. Needs chromium on the PATH."""

import tempfile
from pathlib import Path

import newscat
from benchmarks.measuring import ROOT
from benchmarks.serving import launch_chromium, run_server

with tempfile.TemporaryDirectory() as directory:
    database = Path(directory) / "samples.db"
    with newscat.Archive(database) as archive:
        archive.ingest([ROOT / "samples" / "feeds"])
    with run_server(database) as address, launch_chromium() as browser:
        page = browser.new_page(viewport={"width": 1120, "height": 700})
        page.goto(address)
        page.screenshot(path=ROOT / "docs" / "screenshot.png")
