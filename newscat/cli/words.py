"""`newscat words`: what a model has learned about words."""

from typing import TYPE_CHECKING, Annotated

import typer

from newscat.cli.options import AsJson, ModelPath
from newscat.cli.output import (
    format_bar,
    print_json,
    print_line,
    print_stderr,
    print_table,
    print_text,
    to_one_line,
)
from newscat.exceptions import UsageError
from newscat.types import path_text

if TYPE_CHECKING:
    from newscat.model.words import WordShares

app = typer.Typer()
_MIN_SUBCATEGORY_SHARE = 0.05


@app.command("words")
def show_words(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORD]...", help="Words or word pairs.")
    ] = None,
    category: Annotated[
        str | None, typer.Option(metavar="PATH", help="List this category's most telling terms.")
    ] = None,
    related: Annotated[bool, typer.Option("--related", help="List the words used most like each.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="The most lines for one word or category.")] = 20,
    language: Annotated[
        str | None, typer.Option(metavar="CODE", help="The language of the words or terms, such as de.")
    ] = None,
    model: ModelPath = "bundled",
    as_json: AsJson = False,
) -> None:
    """Show a word's share of each category, or a category's most telling words."""
    if bool(words) == bool(category):
        raise UsageError("Give words, such as `newscat words google`, or --category, but not both.")
    if related and category:
        raise UsageError("--related takes words, not --category.")
    from newscat.model.model import load

    loaded = load(model)
    print_stderr(f"Model: {model}")
    if category:
        path, terms = loaded.tree.resolve(category), loaded.telling_terms(category, limit, language=language)
        if as_json:
            listed = [{"term": term, "weight": round(weight, 3)} for term, weight in terms]
            print_json({"category": path_text(path), "terms": listed})
        else:
            print_table(
                [path_text(path), "weight"], [(term, f"{weight:.1f}") for term, weight in terms], ["weight"]
            )
        return
    if related:
        _print_related({word: loaded.related_words(word)[:limit] for word in words or ()}, as_json)
        return
    distributions = [loaded.word_shares(word, language=language) for word in words or ()]
    if as_json:
        print_json({"words": [_serialize_shares(shares) for shares in distributions]})
        return
    for number, shares in enumerate(distributions):
        if number:
            print_text()
        _print_shares(shares, limit)


def _print_related(related: dict[str, list[tuple[str, float]]], as_json: bool) -> None:
    if as_json:
        listed = [
            {
                "word": word,
                "related": [{"word": other, "likeness": similarity} for other, similarity in others],
            }
            for word, others in related.items()
        ]
        print_json({"words": listed})
        return
    for word, others in related.items():
        listing = ", ".join(f"{other} ({similarity:.2f})" for other, similarity in others)
        print_line(f"{word}: {listing or 'too few stories had it.'}")


def _serialize_shares(result: WordShares) -> dict[str, object]:
    shares = {path_text(path): round(share, 4) for path, share in result.shares.items()}
    return {
        "word": result.word,
        "stories": result.stories,
        "category": path_text(result.home),
        "shares": shares,
        "languages": result.languages,
    }


def _print_shares(result: WordShares, limit: int) -> None:
    if not result.stories:
        print_text(
            f"{to_one_line(result.word)}: the model does not know it. Too few training stories had it."
        )
        return
    description = f"belongs to {path_text(result.home)}" if result.home else "points to no category"
    languages = f", {', '.join(result.languages)}" * (result.languages not in ((), ("en",)))
    print_text(f"{to_one_line(result.word)}: {description} ({result.stories:,} training stories{languages})")
    rows = []
    for top in (path for path in result.shares if len(path) == 1):
        for path, share in sorted(result.shares.items(), key=lambda item: len(item[0])):
            if path == top or (path[:1] == top and share >= _MIN_SUBCATEGORY_SHARE):
                rows.append((path_text(path), f"{share:.0%}", format_bar(share)))
    if rows:
        print_table(["category", "share", ""], rows[:limit], ["share"])
