"""Resource limits for one feed, and the error for a feed that fails."""

from newscat.exceptions import NewscatError

MEBIBYTE = 2**20
TIMEOUT_SECONDS = 30.0
MAX_MEBIBYTES = 64
CONCURRENCY = 200
PER_HOST = 4
MAX_REDIRECTS = 10
MAX_NESTING = 1000
MAX_ELEMENTS = 2_000_000
MAX_ENTRIES = 100_000
MAX_NAMESPACE_LENGTH = 1000
MAX_ENTITY_EXPANSION = MEBIBYTE
MAX_LOCALIZED_DATES = 5000
MAX_DATE_FAILURES = 20
MAX_PARSE_SECONDS = 120


class FeedError(NewscatError):
    """One feed failed. The message states the cause and the remedy."""


def make_size_error(mebibytes: int) -> FeedError:
    """Return the error for a body that exceeds `mebibytes`."""
    return FeedError(f"It is larger than {mebibytes} MiB. If it really is a feed, raise `max_size`.")
