"""`newscat bootstrap` and `newscat keywords`: categories without labels."""

import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from newscat.cli.inputs import check_model_output, open_input
from newscat.cli.options import AsJson, Database, ModelOutput, Scheduler, add_column_flags
from newscat.cli.output import (
    print_json,
    print_line,
    print_stderr,
    print_table,
    print_text,
    to_one_line,
    track_progress,
)
from newscat.exceptions import UsageError
from newscat.tables.columns import Columns
from newscat.types import path_text
from newscat.utils import format_list
from newscat.utils.files import redact_address

if TYPE_CHECKING:
    from newscat.training.weak_supervision.bootstrap import BootstrapResult
    from newscat.training.weak_supervision.findings import CategoryFinding
    from newscat.training.wikipedia.link_source import LinkSource

app = typer.Typer()
_MAX_KEYWORDS = 25
_RECOMMENDED_MATCHES = 200
_TREE_SUFFIXES = (".yaml", ".yml")
_wikipedia_option: Callable[..., object] = partial(typer.Option, rich_help_panel="Keywords from Wikipedia")

KeywordTree = Annotated[Path, typer.Option("--tree", help="Categories with keywords or Wikipedia articles.")]
Links = Annotated[
    Path | None, _wikipedia_option(metavar="FILE", help="Walk this file of links, not the API.")
]
Contact = Annotated[
    str | None,
    _wikipedia_option(
        envvar="NEWSCAT_CONTACT",
        metavar="ADDRESS",
        help="Your e-mail address or web page. Wikipedia's API requires it.",
    ),
]
Site = Annotated[
    str, _wikipedia_option("--wikipedia", metavar="SITE", help="A language code, or a MediaWiki's api.php.")
]
MaxArticles = Annotated[
    int, _wikipedia_option(min=10, max=20_000, help="The most to ask the API for, per category.")
]


@app.command("bootstrap")
@add_column_flags(labelled=False)
def bootstrap_model(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...", help="Tables or directories of stories.", show_default="the database"
        ),
    ] = None,
    *,
    tree: KeywordTree,
    output: ModelOutput,
    base: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Build on what this model, or 'bundled', knows.")
    ] = None,
    withheld: Annotated[
        int, typer.Option(min=0, help="Keywords of each category to test by leaving out.")
    ] = 3,
    write_tree: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the keywords that were used, as a tree to edit."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="The random seed.")] = 0,
    links: Links = None,
    contact: Contact = None,
    site: Site = "en",
    max_articles: MaxArticles = 1000,
    db: Database = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
    columns: Columns,
) -> None:
    """Learn a model from keywords or Wikipedia, and stories that have no labels."""
    from newscat.parallel.cluster import connect_client
    from newscat.storage.corpus import read_all_stories
    from newscat.storage.database import resolve_database_path
    from newscat.tables.stories import open_stories
    from newscat.tables.taxonomy import load_tree
    from newscat.tables.writing import check_output
    from newscat.training.weak_supervision.bootstrap import bootstrap

    database = resolve_database_path(db)
    inputs = [*(files or ()), *filter(None, (tree, links, base, database))]
    check_model_output(output, inputs)
    if write_tree:
        check_output(write_tree, inputs, _TREE_SUFFIXES)
        if write_tree.resolve() == output.resolve():
            raise UsageError("--write-tree and --output name the same file.")
    input_tree = load_tree(tree)
    if files:
        stories = open_input(files, columns, labelled=False)
    else:
        stories = open_stories(read_all_stories(database), labelled=False)
        print_stderr(f"{stories.row_count:,} stories in {database}.")
    source = _open_link_source(links, contact, site, max_articles)
    with connect_client(scheduler) as client, track_progress() as report:
        result = bootstrap(
            stories,
            input_tree,
            base=base or None,
            links=source,
            withheld=withheld,
            seed=seed,
            client=client,
            report=report,
        )
    result.save(output)
    if write_tree:
        result.tree.save(write_tree)
    if as_json:
        findings = [finding.as_dict() for finding in result.findings]
        rest = path_text(result.rest) if result.rest else None
        print_json(
            {"model": redact_address(output), "stories": result.stories, "rest": rest, "categories": findings}
        )
        return
    for finding in result.findings:
        _print_finding(finding)
    for line in _list_advice(result, has_base=bool(base)):
        print_line(line)
    print_text(f"Wrote {redact_address(output)}, from {result.stories:,} stories.")
    print_text(f"Next: {shlex.join(['newscat', 'classify', '--model', redact_address(output), 'Some text'])}")


@app.command("keywords")
def write_keywords(
    tree: KeywordTree,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The tree to write, as YAML.")
    ],
    links: Links = None,
    contact: Contact = None,
    site: Site = "en",
    max_articles: MaxArticles = 1000,
    as_json: AsJson = False,
) -> None:
    """Write a tree with keywords from Wikipedia in place of its `wikipedia:` articles, for you to edit."""
    from newscat.tables.taxonomy import load_tree
    from newscat.tables.writing import check_output
    from newscat.training.wikipedia.link_crawler import add_wikipedia_keywords

    check_output(output, filter(None, (tree, links)), _TREE_SUFFIXES)
    input_tree = load_tree(tree)
    if not any(node.wikipedia for node in input_tree.nodes.values()):
        raise UsageError(f"No category of {tree} names an article. Add a line such as `wikipedia: Sport`.")
    if (source := _open_link_source(links, contact, site, max_articles)) is None:
        raise UsageError("Give --contact with your e-mail address to read Wikipedia, or --links with a file.")
    with track_progress() as report:
        extended_tree = add_wikipedia_keywords(input_tree, source, report)
    extended_tree.save(output)
    added = {
        path_text(path): extended_tree.nodes[path].keywords[len(node.keywords) :]
        for path, node in input_tree.nodes.items()
        if node.wikipedia
    }
    if as_json:
        print_json({"tree": redact_address(output), "keywords": added})
        return
    for name, keywords in added.items():
        print_line(f"{name}: {', '.join(keywords) or 'nothing new'}")
    print_text(f"Wrote {redact_address(output)}.")
    print_text("Delete the keywords that do not belong, then give it to `newscat bootstrap`.")


def _open_link_source(
    links: Path | None, contact: str | None, site: str, max_articles: int
) -> LinkSource | None:
    from newscat.training.wikipedia.client import Wikipedia
    from newscat.training.wikipedia.link_source import LinksFile

    if links:
        return LinksFile(links)
    return Wikipedia(contact, site, max_articles=max_articles) if contact else None


def _print_finding(finding: CategoryFinding) -> None:
    name = to_one_line(path_text(finding.path))
    print_text(f"{name}: {finding.matched:,} stories matched, {finding.labelled:,} labelled")
    tests = {test.keyword: f"{test.found:,} of {test.stories:,} found" for test in finding.withheld}
    uses = sorted((use for use in finding.keywords if use.stories), key=lambda use: -use.stories)
    rows = [
        (use.keyword, f"{use.stories:,}", f"{use.kept:,}", tests.get(use.keyword))
        for use in uses[:_MAX_KEYWORDS]
        if use.used
    ]
    if rows:
        print_table(["keyword", "stories", "kept", "when withheld"], rows, ["stories", "kept"])
    lists = {
        "Also used": [use.keyword for use in uses[_MAX_KEYWORDS:] if use.used],
        "Set aside, as their stories are unlike the others'": [use.keyword for use in uses if not use.used],
        "In no story": [use.keyword for use in finding.keywords if not use.stories],
        "Learned": list(finding.learned),
    }
    for title, names in lists.items():
        if names:
            print_line(f"{title}: {format_list(names, _MAX_KEYWORDS)}")
    for sample in finding.samples:
        print_line(f"Sample: {sample}")
    print_text()


def _list_advice(result: BootstrapResult, *, has_base: bool) -> list[str]:
    if result.rest is None:
        lines = [
            "Every story was given to one of these categories. If some fit none, add `misc:` to the tree."
        ]
    elif result.rest:
        lines = [f"Everything else is {path_text(result.rest)}."]
    else:
        lines = ["These were added to the base model's categories, which keep the other stories."]
    tops = [finding for finding in result.findings if len(finding.path) == 1]
    if result.rest and not has_base and any(finding.matched < _RECOMMENDED_MATCHES for finding in tops):
        lines.append(
            f"With under {_RECOMMENDED_MATCHES} matches, the model will miss much. "
            "Add stories or keywords, or for English news give --base bundled."
        )
    return lines
