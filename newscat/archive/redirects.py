"""Which feed receives the stories of a redirected or autodiscovered URL, and when a feed's URL changes.

Feeds are never merged, and a label never applies to the stories of another feed.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise

from newscat.archive.entry_plan import plan_entries
from newscat.archive.feed_settings import move_login
from newscat.feed_records import PollState
from newscat.feeds import addresses
from newscat.feeds.documents import FeedDocument
from newscat.feeds.requests import PollOutcome, RedirectChain
from newscat.storage import polls, subscriptions
from newscat.storage.credentials import Credentials
from newscat.storage.database import Connection
from newscat.storage.subscriptions import Feed
from newscat.utils.url_secrets import Redactor, get_secret_values, mask_url, strip_secrets

ADOPTION_DELAY = timedelta(days=3)
"""How long a permanent redirect must hold before its target replaces the feed's URL."""


@dataclass(frozen=True, slots=True)
class RoutedOutcome:
    outcome: PollOutcome
    target_id: int
    """The feed that receives the stories."""
    is_foreign: bool = False
    """The response is another feed, so that it must not change the polled feed's title or validators."""
    message: str = ""


def get_source_url(chain: RedirectChain) -> str:
    """Return the masked URL that served the response at the end of `chain`."""
    return mask_url(chain.urls[-1], chain.urls[0])


def is_indirect(outcome: PollOutcome) -> bool:
    """Return whether a successful `outcome` came through a redirect or autodiscovery."""
    return bool(outcome.chain and (outcome.page_chain or outcome.chain.urls[-1] != outcome.chain.urls[0]))


class RedirectRouter:
    """Routes the indirect outcomes of one batch, inside a write transaction."""

    def __init__(
        self, connection: Connection, credentials: Credentials, outcomes: Sequence[PollOutcome], now: datetime
    ) -> None:
        self._connection, self._credentials, self._now = connection, credentials, now
        self._final_url_counts = Counter(outcome.chain.urls[-1] for outcome in outcomes if outcome.chain)

    def route_outcome(self, outcome: PollOutcome, state: PollState) -> RoutedOutcome:
        """Choose the feed for the stories of an indirect `outcome`, and update the subscription."""
        feed, chain = subscriptions.get_feed(self._connection, state.feed_id), outcome.chain
        assert feed and chain
        other = self._find_other_feed(feed, chain)
        if other and self._is_alias(feed, state, outcome, other):
            return self._replace_with_alias(feed, outcome, other)
        subscribed = other if other and other.state in ("active", "paused") else None
        if not self._is_same_feed(feed, state, outcome, chain, subscribed):
            return self._divert_stories(feed, state, outcome, chain, subscribed)
        if outcome.page_chain and not other:
            self._change_url(feed, chain.urls[0], trusted=False)
        elif not other and _is_adoptable(chain):
            return RoutedOutcome(outcome, feed.id, message=self._track_redirect(feed, state, chain))
        if state.redirect_url:
            polls.set_redirect(self._connection, feed.id)
        return RoutedOutcome(outcome, feed.id)

    def _find_other_feed(self, feed: Feed, chain: RedirectChain) -> Feed | None:
        """Return another feed whose URL is in `chain`, preferring an active one."""
        others = [
            other
            for url in reversed(chain.urls)
            if (stored_url := self._credentials.find_stored_url(url))
            and (other_id := subscriptions.find_feed_id(self._connection, stored_url))
            and other_id != feed.id
            and (other := subscriptions.get_feed(self._connection, other_id))
        ]
        return min(others, key=lambda other: other.state != "active", default=None)

    def _is_alias(self, feed: Feed, state: PollState, outcome: PollOutcome, other: Feed) -> bool:
        """Whether `feed` is only a new subscription to the site, or to a former URL, of `other`."""
        if state.digest or feed.stories or feed.label not in (None, other.label):
            return False
        return bool(outcome.page_chain) or subscriptions.find_alias(self._connection, feed.url) == other.id

    def _is_same_feed(
        self,
        feed: Feed,
        state: PollState,
        outcome: PollOutcome,
        chain: RedirectChain,
        subscribed: Feed | None,
    ) -> bool:
        """Whether the response is `feed` itself. For a labelled feed, that needs evidence."""
        if not feed.label:
            return not subscribed
        source_url, document = get_source_url(chain), outcome.document
        if not isinstance(document, FeedDocument):  # The body is the one that the feed had before.
            return True
        if any(addresses.is_same_location(source_url, url) for url in (state.source_url, state.url)):
            return True
        if (
            subscribed
            or self._final_url_counts[chain.urls[-1]] > 1
            or polls.is_source_of_other_feed(self._connection, feed.id, source_url)
        ):
            return False
        if not state.digest and not feed.stories:
            # With no history, only a redirect to a web page, such as the home page, is suspect.
            page = outcome.page_chain
            return not page or addresses.is_same_location(page.urls[0], page.urls[-1])
        entry_count = len(document.entries)
        new_stories = [
            story
            for story in plan_entries(self._connection, feed.id, document, self._now).stories
            if not story.id
        ]
        known_count = entry_count - len(new_stories)
        if not entry_count:
            return False
        # A feed's own new entries are later than those that it has listed before.
        new_keys = {(story.title, story.url) for story in new_stories}
        dates = [
            (entry.date, (entry.title, entry.url) in new_keys) for entry in document.entries if entry.date
        ]
        has_only_later_entries = all(a[1] <= b[1] for a, b in pairwise(sorted(dates)))
        if document.title != subscriptions.get_publisher_title(self._connection, feed.id):
            return known_count >= 0.8 * entry_count
        # A feed that was already served through a redirect may have a different target each time.
        was_direct = addresses.is_same_location(state.source_url, state.url)
        return not was_direct or known_count >= (0.5 if has_only_later_entries else 0.8) * entry_count

    def _replace_with_alias(self, feed: Feed, outcome: PollOutcome, other: Feed) -> RoutedOutcome:
        subscriptions.replace_with_alias(self._connection, feed.id, other.id)
        assert outcome.chain
        for url in outcome.chain.urls:  # A removed feed has lost its secrets.
            if url != other.url and self._credentials.find_stored_url(url) == other.url:
                self._credentials.set_url(other.url, url)
        move_login(self._credentials, feed.url, other.url)
        message = f"It leads to feed {other.id}, {other.url}, which was already a subscription."
        return RoutedOutcome(replace(outcome, feed_id=other.id), other.id, message=message)

    def _divert_stories(
        self,
        feed: Feed,
        state: PollState,
        outcome: PollOutcome,
        chain: RedirectChain,
        subscribed: Feed | None,
    ) -> RoutedOutcome:
        if subscribed:
            target_id, url = subscribed.id, subscribed.url
            message = (
                f"It leads to feed {target_id}, {url}, so the stories are stored there. "
                "Both subscriptions are kept; remove one if they are the same feed."
            )
        else:
            url = strip_secrets(Redactor(*chain.urls).redact_link(chain.urls[-1]))
            target_id = subscriptions.add_unsubscribed_feed(self._connection, url)
            message = (
                f"It leads to {url}, which seems to be another feed, so the stories do not get the label "
                f"{feed.label}. If the feed has moved, give it the new address with `newscat feeds address`."
            )
        if isinstance(document := outcome.document, FeedDocument):
            subscriptions.fill_metadata(self._connection, target_id, document.title, document.site)
        polls.set_redirect(self._connection, feed.id, url)
        is_reported = (state.redirect_url, state.redirect_since) == (url, None)
        return RoutedOutcome(outcome, target_id, is_foreign=True, message="" if is_reported else message)

    def _track_redirect(self, feed: Feed, state: PollState, chain: RedirectChain) -> str:
        """Start, continue or end the wait for a permanent redirect. Return the message to report."""
        url = mask_url(chain.permanent_url)
        if url != state.redirect_url or not state.redirect_since:
            polls.set_redirect(self._connection, feed.id, url, self._now)
            return (
                f"It redirects permanently to {url}, which becomes its address if that holds for "
                f"{ADOPTION_DELAY.days} days."
            )
        if self._now - state.redirect_since < ADOPTION_DELAY:
            return ""
        self._change_url(feed, chain.permanent_url, trusted=chain.trusted)
        polls.set_redirect(self._connection, feed.id)
        return (
            f"It has moved here from {feed.url}, which has redirected since {state.redirect_since:%Y-%m-%d}."
        )

    def _change_url(self, feed: Feed, url: str, *, trusted: bool) -> None:
        is_taken = partial(subscriptions.find_feed_id, self._connection, include_aliases=True)
        stored_url = self._credentials.register_url(url, is_taken)
        if stored_url != feed.url:
            subscriptions.change_url(self._connection, feed.id, stored_url, trusted=trusted)
            move_login(self._credentials, feed.url, stored_url)


def _is_adoptable(chain: RedirectChain) -> bool:
    """A target with other secrets may be a signed URL that expires, or the public version of a feed."""
    url, target = chain.urls[0], chain.permanent_url
    return target != url and get_secret_values(target) == get_secret_values(url)
