"""Story identity: which stored story, if any, each entry of a feed is a version of. No I/O.

`is_same_story` is the one decision. It answers no when in doubt, since a wrong yes overwrites a story.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from datetime import datetime, time, timedelta
from enum import Enum, auto

from newscat.feeds.documents import Entry
from newscat.text.similarity import (
    Similarity,
    compare_texts,
    compare_titles,
    compute_overlap,
    count_topic_words,
    replaces_number,
    replaces_word,
)
from newscat.text.tokenizer import split_words
from newscat.types import Fingerprint, StoryVersion
from newscat.utils.urls import compute_hash, normalize_link

_EDITION_INTERVAL = timedelta(hours=20)
"""Dates this far apart suggest another edition of a column, not an update."""
_MAX_EDITION_INTERVAL = timedelta(days=300)
_MIN_TEXT_WORDS = 5
_MIN_TITLE_WORDS = 4
_MIN_HEADLINE_WORDS = 5
_MIN_HEADLINE_OVERLAP = 0.7
_MIN_TOPIC_WORDS = 2
_MAX_CANDIDATES_PER_KEY, _MAX_BARE_TEXT_CANDIDATES = 8, 100
_BARE_TEXT = ("bare text", None)
"""The key of every entry without id, link and title. Only migrated ones are candidates under it."""


class _DateChange(Enum):
    UNKNOWN = auto()
    NONE = auto()
    SAME_DAY = auto()
    """Both are the same date without a time, which several editions may share."""
    UPDATE = auto()
    EDITION = auto()
    CORRECTION = auto()
    """Back by a day or more, or forward by most of a year."""


def compute_fingerprint(entry: Entry) -> Fingerprint:
    """Hash the parts of `entry`. Databases store these hashes, so changing one needs a migration."""
    link = "\n".join(normalize_link(entry.url))
    return Fingerprint(
        guid=compute_hash(entry.guid) if entry.guid else None,
        link=compute_hash(link) if link else None,
        title=compute_hash(entry.title.casefold()) if entry.title else None,
        text=compute_hash(entry.text or entry.summary),
        content=compute_hash(link, entry.title, entry.summary, entry.text, entry.author, *sorted(entry.tags)),
        media=compute_hash(entry.media_name) if entry.media_name else None,
        date=entry.date,
    )


def deduplicate_entries(entries: Iterable[Entry]) -> list[tuple[Entry, Fingerprint]]:
    """Return the entries with their fingerprints, without those that the document repeats."""
    unique: dict[Hashable, tuple[Entry, Fingerprint]] = {}
    first_seen: dict[Hashable, Fingerprint] = {}
    for entry in entries:
        new = compute_fingerprint(entry)
        key = (new.link or new.guid, new.title, new.text, new.media)
        first = first_seen.setdefault(key, new)
        is_repeat = new.date == first.date or (new.guid is not None and new.guid == first.guid and new.link)
        unique.setdefault((key, first.date if is_repeat else new.date), (entry, new))
    return list(unique.values())


def match_versions(listed: Sequence[StoryVersion], stored: Sequence[StoryVersion]) -> list[int | None]:
    """Return, for each of the `listed` entries of one poll, its index in `stored` or None if it is new.

    `stored` is ordered latest first. No index is returned twice.
    """
    matches = match_unchanged([new.fingerprint for new in listed], [old.fingerprint for old in stored])
    taken = set(matches)
    candidates: dict[Hashable, list[int]] = defaultdict(list)
    for index, old in enumerate(stored):
        if index not in taken:
            for key in _list_keys(old.fingerprint):
                if key != _BARE_TEXT or old.is_migrated:
                    candidates[key].append(index)
    key_counts = Counter(key for new in listed for key in _list_keys(new.fingerprint))
    pairs = []
    for position, new in enumerate(listed):
        if matches[position] is not None:
            continue
        keys = _list_keys(new.fingerprint)
        shared_fields = {key[0] for key in keys if key_counts[key] > 1}
        limit = _MAX_BARE_TEXT_CANDIDATES if _BARE_TEXT in keys else _MAX_CANDIDATES_PER_KEY
        for index in {index for key in keys for index in candidates[key][:limit]}:
            if is_same_story(new, stored[index], shared_fields):
                differences = sum(
                    a != b for a, b in zip(new.fingerprint, stored[index].fingerprint, strict=True)
                )
                pairs.append((differences, index, position))
    for _, index, position in sorted(pairs):
        if matches[position] is None and index not in taken:
            matches[position] = index
            taken.add(index)
    return matches


def match_unchanged(listed: Sequence[Fingerprint], stored: Sequence[Fingerprint]) -> list[int | None]:
    """Like `match_versions`, but only for entries whose keys, title, text and date are all unchanged."""
    indices = {old._replace(content=0): index for index, old in reversed(list(enumerate(stored)))}
    return [indices.pop(new._replace(content=0), None) for new in listed]


def is_same_story(new: StoryVersion, old: StoryVersion, shared_fields: Collection[str] = ()) -> bool:
    """Return whether `new` is `old` again, edited or not, from their ids, links, dates and words.

    `shared_fields` names those of "guid", "link" and "wording" that another entry of the poll also has.
    """
    ours, theirs = new.fingerprint, old.fingerprint
    keys = {name: (getattr(ours, name), getattr(theirs, name)) for name in ("guid", "link", "media")}
    equal_keys = {name for name, (a, b) in keys.items() if a is not None and a == b} - {"media"}
    changed_keys = {name for name, (a, b) in keys.items() if None not in (a, b) and a != b}
    has_unique_key = bool(equal_keys.difference(shared_fields))
    is_uncontested = has_unique_key and changed_keys <= {"media"}
    date_change = _compare_dates(ours.date, theirs.date)
    is_dated_apart = date_change in (_DateChange.UPDATE, _DateChange.EDITION, _DateChange.CORRECTION)
    if is_uncontested and date_change is _DateChange.NONE and "guid" in equal_keys:
        return True
    if "media" in changed_keys and (is_dated_apart or not (is_uncontested and new.has_own_id)):
        return False

    title = Similarity.EQUAL if ours.title == theirs.title else compare_titles(old.title, new.title)
    text = Similarity.EQUAL if ours.text == theirs.text and new.text else compare_texts(old.text, new.text)
    is_edition = date_change is _DateChange.EDITION
    if old.is_migrated and title is not Similarity.DIFFERENT and not is_dated_apart:
        # Version 1 cleaned texts and links differently, and may have stored a caption as the text.
        is_pruned = not (old.title or old.text)
        has_evidence = title is Similarity.EQUAL if ours.title else text is Similarity.SIMILAR
        if is_uncontested or (has_evidence and (is_pruned or not changed_keys)):
            return True
    if has_unique_key and date_change is _DateChange.UPDATE and _is_developing(new, old):
        return True
    if is_uncontested and date_change is _DateChange.NONE:
        return title is not Similarity.DIFFERENT or text is not Similarity.DIFFERENT
    if text is Similarity.SIMILAR and _is_next_in_template(new, old, date_change):
        text = Similarity.DIFFERENT
    is_long = len(split_words(new.text[:200])) >= _MIN_TEXT_WORDS
    if text is Similarity.DIFFERENT and (is_long or is_dated_apart or "guid" in changed_keys):
        return False
    has_same_words = title is Similarity.EQUAL and (text is Similarity.EQUAL or ours.text == theirs.text)
    has_similar_text = text in (Similarity.EQUAL, Similarity.SIMILAR)
    has_same_date = date_change in (_DateChange.NONE, _DateChange.SAME_DAY)

    if not equal_keys:
        if not changed_keys:  # There is neither an id nor a link to go by.
            return has_same_words and (is_long or not is_edition)
        min_title_length = _MIN_TITLE_WORDS if has_same_date else _MIN_HEADLINE_WORDS
        is_specific = is_long or len(split_words(new.title)) >= min_title_length
        return (
            has_same_words
            and is_specific
            and (not is_dated_apart or (not is_edition and _is_developing(new, old)))
        )
    if not is_uncontested:
        if has_same_words:
            if "guid" in changed_keys and "wording" in shared_fields:  # The feed repeats these words.
                return not is_dated_apart
            return not is_edition or (is_long and "link" not in changed_keys)
        is_retitled = is_long and has_similar_text and (has_same_date or title is Similarity.SIMILAR)
        return not is_dated_apart and (title is Similarity.EQUAL or is_retitled)
    if title is Similarity.EQUAL:
        return has_same_words or has_similar_text or not is_edition or old.is_migrated
    if text is Similarity.EQUAL and is_long and replaces_word(old.title, new.title):
        # Either a new headline, or the next episode under a show's blurb.
        is_episode = is_edition or replaces_number(old.title, new.title)
        return not is_episode and count_topic_words(old.title, new.text) > 0
    if is_edition:
        return has_similar_text and title is not Similarity.DIFFERENT
    if title is not Similarity.DIFFERENT or has_similar_text:
        return True
    return len(equal_keys) == 2 and new.has_own_id and not is_dated_apart


def _compare_dates(new: datetime | None, old: datetime | None) -> _DateChange:
    if new is None or old is None:
        return _DateChange.UNKNOWN
    if new == old:
        return _DateChange.SAME_DAY if new.time() == time(0) else _DateChange.NONE
    if abs(new - old) < _EDITION_INTERVAL:
        return _DateChange.UPDATE
    return _DateChange.EDITION if timedelta(0) < new - old < _MAX_EDITION_INTERVAL else _DateChange.CORRECTION


def _is_developing(new: StoryVersion, old: StoryVersion) -> bool:
    """Return whether one headline describes both texts, which a column's fixed title does not."""
    return (
        len(split_words(old.title)) >= _MIN_HEADLINE_WORDS
        and compute_overlap(split_words(old.title), split_words(new.title)) >= _MIN_HEADLINE_OVERLAP
        and min(count_topic_words(version.title, version.text) for version in (old, new)) >= _MIN_TOPIC_WORDS
        and not (old.text == new.text and replaces_number(old.title, new.title))
    )


def _is_next_in_template(new: StoryVersion, old: StoryVersion, date_change: _DateChange) -> bool:
    """Return whether two similar texts are editions of a forecast, a market report or the like."""
    if date_change is _DateChange.EDITION:
        return (replaces_number if new.date_is_modified else replaces_word)(old.text, new.text)
    if date_change in (_DateChange.NONE, _DateChange.CORRECTION):
        return False
    return replaces_number(old.text, new.text) and not _is_developing(new, old)


def _list_keys(fingerprint: Fingerprint) -> list[tuple[str, Hashable]]:
    keys = {"guid": fingerprint.guid, "link": fingerprint.link, "title": fingerprint.title}
    if not any(keys.values()):
        return [("wording", fingerprint.text), _BARE_TEXT]
    wording = ("wording", (fingerprint.title, fingerprint.text))
    return [*((name, value) for name, value in keys.items() if value is not None), wording]
