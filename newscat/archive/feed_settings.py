"""Changes to a feed that keep its stories and label: title, folders, address, password and pausing."""

from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote

from newscat.archive.subscriptions import FeedReference, SubscriptionService
from newscat.exceptions import UsageError
from newscat.feeds import addresses, sources
from newscat.storage import folders, polls, subscriptions
from newscat.storage.assignments import reapply_rules_to_feed
from newscat.storage.credentials import Credentials, edit_credentials, read_credentials
from newscat.storage.database import Connection, Database
from newscat.storage.filter_spec import list_values
from newscat.storage.folders import Folder
from newscat.storage.subscriptions import Feed
from newscat.utils.url_secrets import is_masked, strip_secrets

MAX_NAME_LENGTH, MAX_FEED_FOLDERS = 1000, 100


@dataclass(frozen=True, slots=True)
class FeedSettingsService:
    """Each method raises NotFoundError for an unknown feed, and UsageError for a change that cannot apply."""

    database: Database
    subscriptions: SubscriptionService

    def rename_feed(self, reference: FeedReference, title: str | None) -> Feed:
        """Give a feed a title that polls do not replace. An empty `title` restores the publisher's."""
        title, feed_id = _clean_name(title or "", "title"), self.subscriptions.get_feed(reference).id
        with self.database.write_transaction() as connection:
            subscriptions.set_title(connection, feed_id, title)
            reapply_rules_to_feed(connection, feed_id)
        return self.subscriptions.get_feed(feed_id)

    def list_folders(self) -> list[Folder]:
        """Return every folder and parent folder, by name."""
        with self.database.read_transaction() as connection:
            return folders.list_folders(connection)

    def set_feed_folders(self, reference: FeedReference, names: str | Iterable[str] | None) -> Feed:
        """Put a feed in exactly the folders `names`, such as `News/Local`."""
        folder_names = [_clean_name(name, "names") for name in list_values(names)]
        if len(folder_names) > MAX_FEED_FOLDERS:
            raise UsageError(f"A feed may be in {MAX_FEED_FOLDERS} folders, not {len(folder_names):,}.")
        feed_id = self.subscriptions.get_feed(reference).id
        with self.database.write_transaction() as connection:
            folders.set_folders(connection, feed_id, folder_names)
            reapply_rules_to_feed(connection, feed_id)
        return self.subscriptions.get_feed(feed_id)

    def pause_feed(self, reference: FeedReference) -> Feed:
        """Stop polling a feed until `resume_feed`. It keeps its password and key."""
        feed = self._get_polled_feed(reference)
        with self.database.write_transaction() as connection:
            if not subscriptions.pause_feed(connection, feed.id):
                raise UsageError(f"Feed {feed.id} is {feed.state}, so it is not being polled.")
        return self.subscriptions.get_feed(feed.id)

    def resume_feed(self, reference: FeedReference, *, trusted: bool = False) -> Feed:
        """Make a feed due at once, even one that is paused, gone (410) or removed.

        A removed feed has lost its trust: only with `trusted` may it be a private address or a file again.
        """
        feed = self._get_polled_feed(reference)
        if is_masked(feed.url) and not read_credentials(self.database.path)[feed.url].url:
            raise UsageError(f"The key of feed {feed.id} is no longer stored. Give its whole address again.")
        if feed.state == "removed" and sources.is_file_url(feed.url) and not trusted:
            raise UsageError(f"Feed {feed.id} is a local file. Only `newscat ingest` can subscribe to it.")
        with self.database.write_transaction() as connection:
            subscriptions.subscribe(connection, feed.url, trusted=trusted and feed.state == "removed")
            polls.set_next_poll(connection, feed.id, None)
        return self.subscriptions.get_feed(feed.id)

    def set_feed_url(self, reference: FeedReference, url: str, *, trusted: bool = False) -> Feed:
        """Give a feed another http(s) address or key. Unless it is paused, it is due at once.

        A password in `url` replaces the stored one, which is otherwise kept only on the same server.
        Only a `trusted` address may be private, unless it differs from a trusted one in its key alone.
        """
        feed, (url, login) = self._get_polled_feed(reference), addresses.split_login(url)
        with (
            self.database.write_transaction() as connection,
            edit_credentials(self.database.path) as credentials,
        ):
            stored_url = url if url == feed.url else _register_url(connection, credentials, feed, url)
            if stored_url != feed.url:
                is_same_address = strip_secrets(url) == strip_secrets(feed.url)
                trusted = trusted or (is_same_address and polls.is_trusted(connection, feed.id))
                subscriptions.change_url(connection, feed.id, stored_url, trusted=trusted)
                credentials.set_login(stored_url, "")
                move_login(credentials, feed.url, stored_url)
            if login:
                credentials.set_login(stored_url, login)
            subscriptions.subscribe(connection, stored_url, trusted=trusted)
            if feed.state == "paused":
                subscriptions.pause_feed(connection, feed.id)
            polls.reset_poll_state(connection, feed.id)
        return self.subscriptions.get_feed(feed.id)

    def set_feed_login(self, reference: FeedReference, user: str | None, password: str = "") -> Feed:
        """Store a feed's user name and password, as plain text, or delete them if both are empty."""
        feed = self._get_polled_feed(reference)
        if sources.is_file_url(feed.url):
            raise UsageError(f"Feed {feed.id} is a local file, which takes no password.")
        if ":" in (user := user or ""):
            raise UsageError("`user` must not contain a colon, which HTTP authentication cannot carry.")
        login = ":".join(quote(part, safe="", errors="surrogateescape") for part in (user, password))
        with (
            self.database.write_transaction() as connection,
            edit_credentials(self.database.path) as credentials,
        ):
            credentials.set_login(feed.url, login if user or password else "")
            polls.reset_poll_state(connection, feed.id)
        return self.subscriptions.get_feed(feed.id)

    def _get_polled_feed(self, reference: FeedReference) -> Feed:
        feed = self.subscriptions.get_feed(reference)
        if feed.state == "pushed" or not feed.url.startswith(("http://", "https://", "file:")):
            raise UsageError(f"Feed {feed.id} holds pushed stories, and is never polled.")
        return feed


def move_login(credentials: Credentials, old_url: str, new_url: str) -> None:
    """Delete the secrets of the stored `old_url`. Its password goes to `new_url` only on the same server."""
    if (login := credentials[old_url].login) and addresses.shares_login(old_url, new_url):
        credentials.set_login(new_url, login)
    credentials.delete_secrets(old_url)


def _register_url(connection: Connection, credentials: Credentials, feed: Feed, url: str) -> str:
    """Return the stored form of `url` as the address of `feed`."""
    if is_masked(url):
        raise UsageError("`url` has a placeholder for its key. Give the address with the key itself.")

    def is_taken(stored_url: str) -> bool:
        return subscriptions.find_feed_id(connection, stored_url, include_aliases=True) not in (None, feed.id)

    stored_url = credentials.register_url(url, is_taken)
    other_id = subscriptions.find_feed_id(connection, stored_url)
    if other_id not in (None, feed.id) and not subscriptions.release_url(connection, stored_url):
        raise UsageError(f"Feed {other_id} already has the address {stored_url}. Remove one of the two.")
    return stored_url


def _clean_name(name: str, parameter: str) -> str:
    from newscat.feeds.cleaning import clean_line

    if len(name) > MAX_NAME_LENGTH:
        raise UsageError(f"`{parameter}` has {len(name):,} characters. The limit is {MAX_NAME_LENGTH:,}.")
    return clean_line(name, "plain")
