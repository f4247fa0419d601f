"""Which stories one poll of a feed adds or edits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from newscat.feeds import identity
from newscat.feeds.boilerplate import StoryText, find_boilerplate
from newscat.feeds.cleaning import SUMMARY_LENGTH
from newscat.feeds.documents import Entry, FeedDocument, FeedList
from newscat.storage import entries
from newscat.storage.database import Connection, get_setting
from newscat.storage.entries import StoredEntry
from newscat.storage.records import NewStory, blank_spans
from newscat.types import Fingerprint, Spans, StoryVersion

_MIN_KEPT_TEXT_SHARE = 0.25
_RESTAMP_TOLERANCE = timedelta(days=1)
_BOILERPLATE_SAMPLE_SIZE = 20
"""A poll with fewer entries is supplemented with stored stories, so that recurring text can be seen."""


@dataclass(slots=True)
class EntryPlan:
    """The writes for one poll. The caller stores `stories`, then calls `save` in the same transaction."""

    feed_id: int
    now: datetime
    stories: list[NewStory] = field(default_factory=list)
    new_count: int = 0
    edited_count: int = 0
    listed_entry_ids: list[int] = field(default_factory=list)
    written_entries: dict[int, tuple[int | None, Fingerprint]] = field(default_factory=dict)
    """Entry id (None if new) and fingerprint, by index in `stories`."""
    updated_entries: list[tuple[int | None, int | None, Fingerprint]] = field(default_factory=list)
    """Entry id, story id and fingerprint of the entries that changed without changing their story."""

    def save(self, connection: Connection, story_ids: Sequence[int], *, is_complete: bool) -> None:
        """Store the fingerprints. `is_complete` says that the poll listed all of the feed's entries."""
        written = [
            (entry_id, story_ids[index], fingerprint)
            for index, (entry_id, fingerprint) in self.written_entries.items()
        ]
        entries.save_entries(connection, self.feed_id, written + self.updated_entries)
        if is_complete:
            entries.forget_unlisted(connection, self.feed_id, self.listed_entry_ids, self.now)

    def add_story(self, story: NewStory, fingerprint: Fingerprint, entry_id: int | None) -> None:
        self.written_entries[len(self.stories)] = entry_id, fingerprint
        self.stories.append(story)
        self.new_count += story.id is None
        self.edited_count += story.id is not None


def plan_entries(
    connection: Connection, feed_id: int, document: FeedDocument | FeedList | None, now: datetime
) -> EntryPlan:
    """Compare `document` with what is stored for `feed_id`. Anything but a feed gives an empty plan."""
    plan = EntryPlan(feed_id, now)
    if not isinstance(document, FeedDocument):
        return plan
    # Feeds list the newest entry first, and story ids should follow time.
    listed = identity.deduplicate_entries(document.entries)[::-1]
    fingerprints = [fingerprint for _, fingerprint in listed]
    stored = entries.find_entries(connection, feed_id, fingerprints)
    matches = identity.match_unchanged(fingerprints, [old.fingerprint for old in stored])
    if all(
        index is not None and stored[index].fingerprint == fingerprint and not stored[index].is_migrated
        for index, fingerprint in zip(matches, fingerprints, strict=True)
    ):
        plan.listed_entry_ids = [stored[index].id for index in matches if index is not None]
        return plan

    old_stories = entries.read_stories(connection, (old.story_id for old in stored))
    recent = entries.read_recent_stories(connection, feed_id, _BOILERPLATE_SAMPLE_SIZE - len(listed))
    new_stories = [_build_story(entry, feed_id, document.language) for entry, _ in listed]
    boilerplate = find_boilerplate([_get_story_text(story) for story in (*new_stories, *recent)])
    new_stories = list(map(_add_boilerplate, new_stories, boilerplate))
    recent_boilerplate = {
        story.id: spans for story, spans in zip(recent, boilerplate[len(listed) :], strict=True)
    }
    if stored:
        matches = identity.match_versions(
            [_describe_listed(*item, story) for item, story in zip(listed, new_stories, strict=True)],
            [_describe_stored(old, old_stories.get(old.story_id), recent_boilerplate) for old in stored],
        )

    retention_days = get_setting(connection, "keep_days", 0)
    cutoff = now - timedelta(days=retention_days) if retention_days else None
    for (entry, fingerprint), story, index in zip(listed, new_stories, matches, strict=True):
        old = None if index is None else stored[index]
        if old:
            plan.listed_entry_ids.append(old.id)
        if old is None or (old.story_id is None and _was_pruned_by_mistake(entry, fingerprint, old, cutoff)):
            published = entry.date and min(entry.date, now)
            story = replace(story, published=published, is_backlog=not recent and not stored)
            plan.add_story(story, fingerprint, old.id if old else None)
        elif entry.partial:
            continue
        elif edit := _build_edit(entry, fingerprint, story, old, old_stories.get(old.story_id)):
            plan.add_story(replace(edit, language=document.language), fingerprint, old.id)
        elif fingerprint != old.fingerprint or old.is_migrated:
            plan.updated_entries.append((old.id, old.story_id, fingerprint))

    # A feed's first stories were scored before their boilerplate had recurred.
    edited_ids = {story.id for story in plan.stories}
    plan.stories += [
        replace(story, boilerplate=spans, language=document.language)
        for story in recent
        if (spans := recent_boilerplate[story.id]) and not story.boilerplate and story.id not in edited_ids
    ]
    return plan


def resolve_snapshot_feed(connection: Connection, feed_id: int, url: str, document: FeedDocument) -> int:
    """Return the id of the feed that takes the stories of the feed file at `url`.

    Files of one directory with the same extension, title and site may be snapshots of one feed, or sections
    of one site. They are snapshots if two of these hold: they have the same description, their names differ
    only in digits, they share an entry.
    """
    directory, _, name = url.rpartition("/")
    publication, original_id, hashes = None, feed_id, set[int]()
    if document.title and (document.site or document.self_url):
        extension = name.rpartition(".")[2]
        publication = "\n".join((directory, extension, document.title, document.site, document.self_url))
        fingerprints = map(identity.compute_fingerprint, document.entries)
        hashes = {key for new in fingerprints for key in (new.guid or new.link, new.title) if key}
        for candidate in entries.list_snapshot_candidates(connection, feed_id, publication):
            evidence = (
                candidate.description in (None, document.description),
                re.sub(r"\d+", "", candidate.url) == re.sub(r"\d+", "", url),
                candidate.entry_hashes is None or not hashes.isdisjoint(candidate.entry_hashes),
            )
            if candidate.is_current or sum(evidence) >= 2:
                original_id = candidate.feed_id
                break
    entries.set_publication(connection, feed_id, original_id, publication, document.description, hashes)
    return original_id


def _build_story(entry: Entry, feed_id: int, language: str) -> NewStory:
    return NewStory(
        entry.title,
        entry.summary,
        entry.text,
        entry.url,
        entry.author,
        entry.tags,
        feed_id=feed_id,
        language=language,
    )


def _get_story_text(story: NewStory) -> StoryText:
    return StoryText(story.title, story.author, story.content or story.summary)


def _add_boilerplate(story: NewStory, spans: Spans) -> NewStory:
    return replace(story, boilerplate=spans) if spans else story


def _describe_listed(entry: Entry, fingerprint: Fingerprint, story: NewStory) -> StoryVersion:
    return StoryVersion(
        fingerprint,
        story.title,
        _get_compared_text(story, ()),
        entry.guid not in ("", entry.url),
        entry.date_is_modified,
    )


def _describe_stored(
    old: StoredEntry, story: NewStory | None, boilerplate: dict[int | None, Spans]
) -> StoryVersion:
    if story is None:
        return StoryVersion(old.fingerprint, "", "", is_migrated=old.is_migrated)
    text = _get_compared_text(story, boilerplate.get(story.id, ()))
    return StoryVersion(old.fingerprint, story.title, text, is_migrated=old.is_migrated)


def _get_compared_text(story: NewStory, more_boilerplate: Spans) -> str:
    """Return the text without boilerplate, unless all of it is a template, whose values then matter."""
    return blank_spans(story.text, more_boilerplate).strip() or story.content or story.summary


def _was_pruned_by_mistake(
    entry: Entry, fingerprint: Fingerprint, old: StoredEntry, cutoff: datetime | None
) -> bool:
    """Return whether retention deleted the story for a date that the publisher has since corrected."""
    old_date = old.fingerprint.date
    is_edit = entry.date_is_modified and fingerprint.content != old.fingerprint.content
    return bool(cutoff and old_date and entry.date and old_date < cutoff <= entry.date and not is_edit)


def _build_edit(
    entry: Entry, fingerprint: Fingerprint, story: NewStory, old: StoredEntry, old_story: NewStory | None
) -> NewStory | None:
    """Return the edit that `entry` makes to its stored story, or None if that is unchanged or pruned."""
    if old_story is None:
        return None
    published = _correct_date(entry, old, old_story)
    if fingerprint.content != old.fingerprint.content or (old.is_migrated and story.boilerplate):
        if not old.is_migrated and _is_text_withdrawn(story, old_story):
            story = replace(
                story, summary=old_story.summary, content=old_story.content, boilerplate=old_story.boilerplate
            )
        return replace(story, id=old.story_id, published=published)
    return replace(old_story, published=published) if published != old_story.published else None


def _correct_date(entry: Entry, old: StoredEntry, story: NewStory) -> datetime | str | int | None:
    """Return the stored story's date after this poll: the stated one, but no later than `first_seen`."""
    published, first_seen = story.published, old.first_seen
    if entry.date is None or first_seen is None:
        return published
    if isinstance(published, datetime):
        is_restamped = entry.date > first_seen and published > first_seen - _RESTAMP_TOLERANCE
        if is_restamped:
            return published
    return min(entry.date, first_seen)


def _is_text_withdrawn(story: NewStory, old_story: NewStory) -> bool:
    """Return whether the text is gone, or a full text has shrunk to a stub such as a paywall notice."""
    length, old_length = (len(version.content or version.summary) for version in (story, old_story))
    return not length or (old_length > SUMMARY_LENGTH and length < old_length * _MIN_KEPT_TEXT_SHARE)
