"""Make a small model and database of today's format versions, which later releases must keep opening.

Run it once for each new version of either format, and keep the folders of the earlier ones.
The model's training stories are those of samples/, model-labelled by the bundled model.
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import newscat
from benchmarks.measuring import ROOT
from newscat.archive import Archive
from newscat.model.file import FORMAT_VERSION
from newscat.model.model import Model
from newscat.storage.connections import VERSION
from newscat.storage.corpus import read_all_stories
from newscat.taxonomy.tree import Tree

SAMPLES = ROOT / "samples"
DIRECTORY = ROOT / "tests" / "formats" / f"database-{VERSION}-model-{FORMAT_VERSION}"
TEXTS = (
    "The central bank holds interest rates as inflation slows",
    "Qualifier reaches the Wimbledon semi-final after a tie-break",
    "Astronomers find water on a distant planet",
    "Le festival annonce son programme pour l'été prochain dans les rues de la ville",
    "",
)
QUERIES = ("jaguar", '"top seed"', "été", "astro*")


def train_small_model(temporary_directory: Path) -> Model:
    with Archive(temporary_directory / "labelling.db") as archive:
        archive.ingest([SAMPLES / "feeds"])
        stories, bundled = read_all_stories(archive.path), archive.model
    verdicts = bundled.classify(stories["text"], stories["title"])
    labels = [verdict.predicted if verdict.placed else None for verdict in verdicts]
    model: Model = newscat.train(stories.append_column("category", [labels]), tree=bundled.tree)
    return model


def populate_archive(archive: Archive, model: Path) -> None:
    """Something of every kind that a database holds."""
    archive.rescore(model)
    archive.ingest([SAMPLES / "feeds", SAMPLES / "headlines.csv"])
    archive.push([{"id": "kept", "title": TEXTS[0], "feed": "Wire"}, {"id": "gone", "title": TEXTS[1]}])
    archive.push([{"id": "gone", "deleted": True}])
    archive.correct(1, "life/family")
    archive.label_feed(str(SAMPLES / "feeds" / "sport.xml"), "sports")
    archive.add_tag("nba", Model.from_rules(Tree.load(SAMPLES / "nba.yaml")))
    archive.rescore(threshold=0.4)
    # The feeds were read from this checkout, and its path does not belong in a committed file.
    url_replacement = [(SAMPLES / "feeds").as_uri(), "https://feeds.example.org"]
    with archive.database.write_transaction() as connection:
        for table in ("feeds", "feed_polls", "feed_aliases"):
            columns = connection.execute("SELECT name FROM pragma_table_info(?) WHERE type = 'TEXT'", [table])
            for (name,) in columns.fetchall():
                connection.execute(f"UPDATE {table} SET {name} = replace({name}, ?, ?)", url_replacement)


def main() -> None:
    DIRECTORY.mkdir(parents=True, exist_ok=True)
    model_path, database_path = DIRECTORY / "model.newscat", DIRECTORY / "archive.db"
    with tempfile.TemporaryDirectory() as temporary_directory:
        train_small_model(Path(temporary_directory)).save(model_path)
        with Archive(Path(temporary_directory, "archive.db")) as archive:
            populate_archive(archive, model_path)
            field_names = ("cursor", "id", "external_id", "deleted", "title", "predicted", "basis", "tags")
            expected = {
                "verdicts": {text: archive.model.classify(text).as_dict() for text in TEXTS},
                "searches": {
                    query: sorted(story.id for story in archive.search(query).stories) for query in QUERIES
                },
                "changes": [
                    {name: story[name] for name in field_names} for story in archive.changes().stories
                ],
            }
        database_path.unlink(missing_ok=True)
        with closing(sqlite3.connect(archive.path)) as connection:
            connection.execute("VACUUM INTO ?", [str(database_path)])
    if str(ROOT).encode() in database_path.read_bytes():
        raise SystemExit(f"{database_path} names this checkout's directory.")
    (DIRECTORY / "expected.json").write_text(json.dumps(expected) + "\n")
    print(f"Wrote {DIRECTORY}")


if __name__ == "__main__":
    main()
