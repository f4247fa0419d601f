"""The bootstrapping report: keyword statistics, learned terms, and keyword ablations."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from newscat.model.model import Model
from newscat.tables.stories import StorySource
from newscat.taxonomy.tree import Tree
from newscat.text.tokenizer import split_words
from newscat.training.dataset import to_stories
from newscat.training.weak_supervision.labeller import Labeller, find_sole_keywords, select_under
from newscat.training.weak_supervision.matching import attach_labels
from newscat.training.weak_supervision.sibling_groups import SiblingGroup
from newscat.training.weak_supervision.unlabelled_dataset import NO_CLASS
from newscat.types import CategoryPath, path_text
from newscat.utils.jit import Array

_MIN_ABLATION_STORIES = 5
_LEARNED_TERM_COUNT = 15
_SAMPLE_COUNT, _SAMPLE_CHARACTERS = 5, 120
_SAMPLE_CANDIDATES = 200
"""Samples are spread over a category's first stories only, so that few partitions are read again."""


@dataclass(frozen=True)
class KeywordUse:
    keyword: str
    stories: int
    """How many have it."""
    kept: int
    """How many of those ended in the category."""
    used: bool
    """False where its stories were outliers, so the keyword was dropped."""


@dataclass(frozen=True)
class KeywordAblation:
    """With this keyword left out, `found` of the `stories` that have no other still reached its category."""

    keyword: str
    stories: int
    found: int


@dataclass(frozen=True)
class CategoryFinding:
    path: CategoryPath
    matched: int
    """Stories with one of its keywords, or of its subcategories'."""
    labelled: int
    """Stories that self-training assigned to it."""
    keywords: tuple[KeywordUse, ...]
    learned: tuple[str, ...]
    withheld: tuple[KeywordAblation, ...]
    samples: tuple[str, ...] = ()
    """The starts of a few stories assigned to it, preferring those without a keyword, which show drift."""

    def as_dict(self) -> dict[str, object]:
        fields = asdict(self)
        return {"category": path_text(fields.pop("path")), **fields}


def is_within(tree: Tree, classes: Array, path: CategoryPath) -> Array:
    """Whether each class, an index into `tree.paths` or NO_CLASS, is `path` or under it."""
    inside: Array = np.array([*(candidate[: len(path)] == path for candidate in tree.paths), False])[classes]
    return inside


def count_keyword_uses(labeller: Labeller, classes: Array, used: Array) -> list[KeywordUse]:
    """Return each keyword's match counts, given the final `classes` [story] and the mask `used`."""
    by_keyword = labeller.matches.keywords.tocsc()
    stories = np.split(by_keyword.indices, by_keyword.indptr[1:-1])
    return [
        KeywordUse(phrase, len(rows), int(is_within(labeller.tree, classes[rows], path).sum()), bool(is_used))
        for (path, phrase), rows, is_used in zip(labeller.keywords, stories, used, strict=True)
    ]


def run_ablations(
    labeller: Labeller, sibling_groups: Sequence[SiblingGroup], used: Array, trial_count: int
) -> dict[int, KeywordAblation]:
    """Relabel `trial_count` times, each without one keyword per category. Keys are keyword indices."""
    keywords, candidates = labeller.keywords, np.flatnonzero(used)
    sole = np.append(candidates, NO_CLASS)[find_sole_keywords(labeller.matches.keywords[:, candidates])]
    sizes = np.bincount(sole[sole != NO_CLASS], minlength=len(keywords))
    queues: dict[CategoryPath, list[int]] = {}
    for index in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
        queues.setdefault(keywords[index].path, []).append(index)
    learned_paths = {path for group in sibling_groups for path in group.classes}
    tested = [
        [index for index in queue if sizes[index] >= _MIN_ABLATION_STORIES]
        for path, queue in queues.items()
        if path in learned_paths and np.count_nonzero(sizes[select_under(keywords, path)]) > 1
    ]
    results = {}
    for trial in range(min(trial_count, max(map(len, tested), default=0))):
        left_out = [queue[trial] for queue in tested if trial < len(queue)]
        classes = labeller.label_stories(
            sibling_groups, used & ~np.isin(np.arange(len(used)), left_out)
        ).classes
        for index in left_out:
            found = is_within(labeller.tree, classes[sole == index], keywords[index].path)
            results[index] = KeywordAblation(keywords[index].phrase, len(found), int(found.sum()))
    return results


def build_findings(
    labeller: Labeller,
    sibling_groups: Sequence[SiblingGroup],
    classes: Array,
    uses: Sequence[KeywordUse],
    ablations: dict[int, KeywordAblation],
    model: Model,
    source: StorySource,
) -> tuple[CategoryFinding, ...]:
    """Return a finding for each category with keywords or pseudo-labels, subcategories after their top."""
    tree, keywords, findings, sample_rows = labeller.tree, labeller.keywords, [], []
    learned_paths, used = (
        {path for group in sibling_groups for path in group.classes},
        [use.used for use in uses],
    )
    for path in sorted(tree.paths, key=lambda path: tree.paths.index(path[:1])):
        indices = [index for index, keyword in enumerate(keywords) if keyword.path == path]
        if indices or path in learned_paths:
            keyword_mask = select_under(keywords, path) & used
            phrases = [keywords[index].phrase for index in np.flatnonzero(keyword_mask)]
            is_matched, is_member = labeller.count_hits(keyword_mask) > 0, is_within(tree, classes, path)
            sample_rows.append(_choose_samples(is_member, is_matched))
            finding = CategoryFinding(
                path,
                matched=int(is_matched.sum()),
                labelled=int(is_member.sum()),
                keywords=tuple(uses[index] for index in indices),
                learned=_find_learned_terms(model, path, phrases) if path in learned_paths else (),
                withheld=tuple(ablations[index] for index in indices if index in ablations),
            )
            findings.append(finding)
    texts = _read_samples(source, labeller, np.unique(np.concatenate(sample_rows)))
    return tuple(
        replace(finding, samples=tuple(texts[row] for row in rows.tolist()))
        for finding, rows in zip(findings, sample_rows, strict=True)
    )


def _choose_samples(is_member: Array, is_matched: Array) -> Array:
    parts = []
    for mask in (is_member & ~is_matched, is_member & is_matched):
        rows = np.flatnonzero(mask)[:_SAMPLE_CANDIDATES]
        parts.append(rows[:: max(1, len(rows) // _SAMPLE_COUNT)])
    return np.concatenate(parts)[:_SAMPLE_COUNT]


def _read_samples(source: StorySource, labeller: Labeller, rows: Array) -> dict[int, str]:
    """The start of each of the stories with the sorted indices `rows`."""
    classes = np.full(len(labeller.dataset), NO_CLASS)
    classes[rows] = 0
    stories = to_stories(attach_labels(source, labeller.dataset.bounds, classes, labeller.tree.paths).read())
    texts = (" ".join(stories.get_text(index).split()) for index in range(len(stories)))
    return {
        row: text if len(text) <= _SAMPLE_CHARACTERS else text[: _SAMPLE_CHARACTERS - 1] + "…"
        for row, text in zip(rows.tolist(), texts, strict=True)
    }


def _find_learned_terms(model: Model, path: CategoryPath, phrases: Sequence[str]) -> tuple[str, ...]:
    """The model's most discriminative terms that share no word with the given keywords or an earlier term."""
    seen, learned = {word for phrase in phrases for word in split_words(phrase)}, []
    for term, _ in model.telling_terms(path, 10 * _LEARNED_TERM_COUNT):
        if seen.isdisjoint(split_words(term)):
            seen.update(split_words(term))
            learned.append(term)
    return tuple(learned[:_LEARNED_TERM_COUNT])
