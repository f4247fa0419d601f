"""Boilerplate detection: sentences that recur across the stories of one feed, in any language. No I/O."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

from newscat.text.similarity import SENTENCE_BOUNDARY
from newscat.types import Spans

_MIN_STORIES = 3
_MIN_STORY_SHARE = 0.2
_ALWAYS_BOILERPLATE_STORIES = 10
_HEAD_LENGTH, _TAIL_LENGTH = 500, 1000
"""Boilerplate is looked for in this many characters at each end of a text."""
_MIN_MASKED_LENGTH = 4
_MASK = "\0"
_VARIABLE = re.compile(r"(?<!\S)[^\s/@]*+[/@]\S*|[\d\0]+")
"""URLs, user names, numbers and masked values: what a template fills in for each story."""
_VARIABLE_CHARACTER = re.compile(r"[/@\d\0]")


class StoryText(NamedTuple):
    title: str
    author: str
    text: str


def find_boilerplate(stories: Sequence[StoryText]) -> list[Spans]:
    """Return the character ranges of boilerplate in the `text` of each story of one feed.

    A sentence is boilerplate if its template recurs in at least 3 stories and a fifth of all, or in 10.
    The template is the sentence without the story's title and author, URLs, user names and numbers.
    """
    sentences = {story: list(_list_templates(story)) for story in dict.fromkeys(stories)}
    counts = Counter(
        template for templates in sentences.values() for template in {item[0] for item in templates}
    )
    min_count = min(_ALWAYS_BOILERPLATE_STORIES, max(_MIN_STORIES, _MIN_STORY_SHARE * len(sentences)))
    spans = {
        story: tuple(span for template, span in templates if counts[template] >= min_count)
        for story, templates in sentences.items()
    }
    return [
        spans[story] if story.title or _leaves_text(story.text, spans[story]) else () for story in stories
    ]


def _list_templates(story: StoryText) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yield the template and range of each whole sentence near the start or end of the text."""
    text = story.text
    tail_start = len(text) - _TAIL_LENGTH
    if tail_start <= _HEAD_LENGTH:
        yield from _split_templates(story, 0, len(text))
    else:
        yield from _split_templates(story, 0, _HEAD_LENGTH)[:-1]
        yield from _split_templates(story, tail_start, len(text))[1:]


def _split_templates(story: StoryText, start: int, end: int) -> list[tuple[str, tuple[int, int]]]:
    text = story.text[start:end]
    for value in (story.title, story.author):
        if len(value) >= _MIN_MASKED_LENGTH:
            text = text.replace(value, _MASK * len(value))
    templates, parts = [], [*SENTENCE_BOUNDARY.split(text), ""]
    for sentence, boundary in batched(parts, 2, strict=True):
        template = _VARIABLE.sub("", sentence) if _VARIABLE_CHARACTER.search(sentence) else sentence
        # A sentence of variables alone, such as the repeated title, has no template.
        if template := template.strip(" .!?…"):
            templates.append((template, (start, start + len(sentence) + len(boundary.rstrip()))))
        start += len(sentence) + len(boundary)
    return templates


def _leaves_text(text: str, spans: Spans) -> bool:
    return len(text) > sum(end - start + 1 for start, end in spans)
