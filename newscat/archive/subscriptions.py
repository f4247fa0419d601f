"""Subscriptions: adding, labelling, listing and removing feeds."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from newscat.archive.models import ModelService
from newscat.exceptions import NotFoundError, UsageError, did_you_mean
from newscat.feeds import addresses, sources
from newscat.feeds.documents import Outline
from newscat.storage import polls, subscriptions
from newscat.storage.assignments import reapply_rules_to_feed, reassign_feed
from newscat.storage.credentials import Credentials, edit_credentials, read_credentials
from newscat.storage.database import Connection, Database
from newscat.storage.folders import add_folders, normalize_folder
from newscat.storage.subscriptions import Feed
from newscat.taxonomy.tree import Tree
from newscat.types import path_text
from newscat.utils.url_secrets import Redactor, is_masked, mask_url, redact_source, strip_secrets

log = logging.getLogger(__name__)
FeedReference = int | str | os.PathLike[str]
"""A feed's id, address, file or title."""


@dataclass(frozen=True, slots=True)
class SubscriptionService:
    database: Database
    models: ModelService

    def list_feeds(self, *, include_removed: bool = False) -> list[Feed]:
        """Return every subscription, with its health, and optionally the removed feeds that have stories."""
        with self.database.read_transaction() as connection:
            return subscriptions.list_feeds(connection, include_removed=include_removed)

    def get_feed(self, reference: FeedReference) -> Feed:
        """Return a feed, even a removed one that kept its stories. Its address may be without its key.

        Raises NotFoundError if `reference` matches no feed, and UsageError if it matches several.
        """
        text = str(reference).strip()
        with self.database.read_transaction() as connection:
            ids = self._find_feed_ids(connection, text)
            titles = [] if ids else subscriptions.get_titles(connection)
            ids += [feed_id for feed_id, title in titles if title.casefold() == text.casefold()]
            matches = [feed for feed_id in ids if (feed := subscriptions.get_feed(connection, feed_id))]
        matches = [feed for feed in matches if feed.health not in ("snapshot", "removed")] or matches
        if len(matches) > 1:
            listing = ", ".join(str(feed.id) for feed in matches[:10])
            raise UsageError(f"Several feeds are called '{redact_source(text)}'. Give an id: {listing}.")
        if not matches:
            hint = did_you_mean(text, (title for _, title in titles)) or " `newscat feeds` lists them."
            raise NotFoundError(f"There is no feed '{redact_source(text)[:200]}'.{hint}")
        return matches[0]

    def add_feed(self, url: str, *, trusted: bool = False) -> Feed:
        """Add an http(s) address without fetching it. Only a `trusted` one may be private.

        A password in `url` replaces the stored one. Raises UsageError if `url` is invalid.
        """
        (feed_id,) = self.add_urls([addresses.split_login(url)], trusted=trusted)
        return self.get_feed(feed_id)

    def remove_feed(self, reference: FeedReference, *, stories: bool = False) -> int:
        """Unsubscribe. With `stories`, delete those that no person has labelled, and return their count."""
        feed = self.get_feed(reference)
        with (
            self.database.write_transaction() as connection,
            edit_credentials(self.database.path) as credentials,
        ):
            subscriptions.unsubscribe(connection, feed.id)
            for url in [key for key in credentials if not key.startswith("alert:")]:
                feed_id = subscriptions.find_feed_id(connection, url, include_aliases=True)
                if feed_id is None:
                    del credentials[url]
                elif feed_id == feed.id:
                    credentials.delete_secrets(url)
        delete_batch = partial(subscriptions.delete_story_batch, feed_id=feed.id)
        return sum(self.database.repeat_in_transactions(delete_batch)) if stories else 0

    def label_feed(self, reference: FeedReference, category: str | None) -> Feed:
        """Say what a feed is about: its unplaced stories take that category, and all become training data."""
        feed = self.get_feed(reference)
        if feed.health == "snapshot":
            raise UsageError(
                f"Feed {feed.id} is a snapshot of another. Label '{feed.title}', which has its stories."
            )
        self._set_feed_label(
            feed.id, None if category is None else path_text(self.models.get_tree().resolve(category))
        )
        return self.get_feed(feed.id)

    def export_opml(self, *, include_secrets: bool = False) -> str:
        """Return the active and paused web feeds as OPML. Passwords and keys need `include_secrets`."""
        from newscat.feeds.opml import write_opml

        credentials = read_credentials(self.database.path) if include_secrets else Credentials()
        outlines = []
        for feed in self._get_exported_feeds():
            url = credentials[feed.url].url or feed.url
            if login := credentials[feed.url].login:
                url = url.replace("://", f"://{login}@", 1)
            folder = feed.label or feed.folder
            other_folders = tuple(name for name in feed.folders if name.casefold() != folder.casefold())
            outlines.append(Outline(url, feed.title or feed.url, folder, feed.site, other_folders))
        return write_opml(outlines)

    def count_feeds_with_secrets(self) -> int:
        """Return how many of the feeds in `export_opml` have a password or a key."""
        credentials = read_credentials(self.database.path)
        return sum(
            bool(credentials[feed.url].login) or is_masked(feed.url) for feed in self._get_exported_feeds()
        )

    def get_private_hosts(self) -> frozenset[str]:
        """The hosts that may be private though the operator did not type them; `*` is all."""
        with self.database.read_transaction() as connection:
            return subscriptions.get_private_hosts(connection)

    def allow_private(self, host: str = "*", *, allowed: bool = True) -> None:
        """Let addresses from lists, redirects and pages reach this private host, or all. It is remembered."""
        if host != "*":
            bracketed = f"[{host}]" if host.count(":") > 1 and "[" not in host else host
            url = host if addresses.has_scheme(host) else f"http://{bracketed}"
            host = addresses.get_host(addresses.split_login(url)[0])
        with self.database.write_transaction() as connection:
            subscriptions.set_private_host(connection, host, allowed)

    def _get_exported_feeds(self) -> list[Feed]:
        return [
            feed
            for feed in self.list_feeds()
            if feed.state in ("active", "paused") and not sources.is_file_url(feed.url)
        ]

    def _find_feed_ids(self, connection: Connection, text: str) -> list[int]:
        """Return the ids of the feeds whose id, URL or path is `text`."""
        if text.isascii() and text.isdigit() and len(text) < 20:
            return [int(text)] if subscriptions.get_feed(connection, int(text)) else []
        try:
            url = addresses.split_login(text)[0]
        except UsageError:
            urls = {text.encode(errors="replace").decode(), sources.path_to_url(Path(text))}
            return [feed_id for url in urls if (feed_id := subscriptions.find_feed_id(connection, url))]
        # The credentials file may be unreadable to this user, so it is read only for a URL with a key.
        stored_url = (
            url if strip_secrets(url) == url else read_credentials(self.database.path).find_stored_url(url)
        )
        feed_id = subscriptions.find_feed_id(connection, stored_url or url, include_aliases=True)
        return [feed_id] if feed_id else subscriptions.find_ids_without_key(connection, url)

    def add_urls(self, urls_with_logins: Iterable[tuple[str, str]], *, trusted: bool) -> list[int]:
        with (
            self.database.write_transaction() as connection,
            edit_credentials(self.database.path) as credentials,
        ):
            subscriber = _Subscriber(connection, credentials, trusted=trusted, is_import=False)
            return [subscriber.add_feed(url, login) for url, login in urls_with_logins]

    def add_outlines(
        self, outlines: Iterable[Outline], *, folder_labels: bool, list_urls: Iterable[str] = ()
    ) -> tuple[list[int], list[UsageError]]:
        """Return the ids of an OPML list's feeds, and an error for each invalid one.

        The secrets of `list_urls`, from which the list was fetched, are redacted from its titles.
        """
        from newscat.feeds.cleaning import clean_line

        tree = self.models.get_tree() if folder_labels else None
        ids, errors = [], []
        unknown_folders: dict[str, None] = {}
        with (
            self.database.write_transaction() as connection,
            edit_credentials(self.database.path) as credentials,
        ):
            subscriber = _Subscriber(connection, credentials, trusted=False, is_import=True)
            for outline in outlines:
                try:
                    url, login = addresses.split_login(outline.url)
                except UsageError as error:
                    errors.append(error)
                    continue
                ids.append(subscriber.add_feed(addresses.declare_secrets(url, *list_urls), login))
                redactor = Redactor(url, outline.site, *list_urls)
                # Feed readers give an untitled feed its URL as the title.
                title = outline.title.replace(f"{login}@", "") if login else outline.title
                title = redactor.redact_text(clean_line(title))
                site = redactor.redact_link(addresses.resolve_http_url(outline.site, ""))
                folders = [
                    redactor.redact_text(clean_line(normalize_folder(name)))
                    for name in (outline.folder, *outline.other_folders)
                ]
                subscriptions.fill_metadata(connection, ids[-1], title, site)
                if add_folders(connection, ids[-1], folders):
                    reapply_rules_to_feed(connection, ids[-1])
                if tree and (label := _resolve_folder_label(folders, tree)):
                    self._set_feed_label(ids[-1], label)
                elif tree and outline.folder:
                    unknown_folders |= dict.fromkeys(folders)
        if unknown_folders:
            log.warning(
                "These folders name no category, so their feeds got no label: %s.", ", ".join(unknown_folders)
            )
        return ids, errors

    def _set_feed_label(self, feed_id: int, label: str | None) -> None:
        with self.database.write_transaction() as connection:
            subscriptions.set_label(connection, feed_id, label)
            reassign_feed(connection, feed_id)


@dataclass(slots=True)
class _Subscriber:
    """Adds feeds and their credentials inside a write transaction."""

    connection: Connection
    credentials: Credentials
    trusted: bool
    is_import: bool
    """The URLs come from an OPML list, which may be out of date, and not from a person."""
    added_ids: set[int] = field(default_factory=set)

    def add_feed(self, url: str, login: str) -> int:
        stored_url = url if sources.is_file_url(url) else self._register_url(url)
        feed_id = subscriptions.subscribe(
            self.connection, stored_url, trusted=self.trusted, is_import=self.is_import
        )
        self.added_ids.add(feed_id)
        if login or stored_url != url:
            feed = subscriptions.get_feed(self.connection, feed_id)
            assert feed
            if feed.url != stored_url:
                self.credentials.delete_secrets(stored_url)
            if login and addresses.shares_login(url, feed.url):
                self._update_login(feed, login)
        return feed_id

    def _register_url(self, url: str) -> str:
        if self.credentials.find_stored_url(url) is None:
            variants = subscriptions.find_key_variants(self.connection, mask_url(url))
            if len(candidates := list(filter(self._needs_key, variants))) == 1:
                feed = candidates[0]
                if self.credentials[feed.url].url:
                    log.warning("The new key replaces the rejected key of feed %d, %s.", feed.id, feed.url)
                self.credentials.set_url(feed.url, url)
                polls.clear_validators(self.connection, feed.id)
                polls.set_next_poll(self.connection, feed.id, None)
        is_taken = partial(subscriptions.find_feed_id, self.connection, include_aliases=True)
        return self.credentials.register_url(url, is_taken)

    def _needs_key(self, feed: Feed) -> bool:
        """Whether a new key corrects `feed`. Otherwise the same URL with another key is another feed."""
        if not self.credentials[feed.url].url_digest:
            return True
        if self.is_import or not feed.failures or feed.id in self.added_ids:
            return False
        never_worked = not feed.last_success and feed.failure_code in ("not_found", "content")
        return never_worked or feed.failure_code == "unauthorized"

    def _update_login(self, feed: Feed, login: str) -> None:
        stored_login = self.credentials[feed.url].login
        if login == stored_login:
            return
        if self.is_import and stored_login and feed.health == "ok":
            log.warning(
                "The list has another password for feed %d, %s. The stored one works and is kept; "
                "ingest the address with the password to replace it.",
                feed.id,
                feed.url,
            )
            return
        self.credentials.set_login(feed.url, login)
        polls.set_next_poll(self.connection, feed.id, None)


def _resolve_folder_label(folders: list[str], tree: Tree) -> str | None:
    """Return the category of the first innermost folder that names one: `News/Sports/Local` is sports."""
    for names in (folder.split("/") for folder in folders):
        for end in range(len(names), 0, -1):
            for name in ("/".join(names[max(end - 2, 0) : end]), names[end - 1]):
                with suppress(UsageError):
                    return path_text(tree.resolve(name))
    return None
