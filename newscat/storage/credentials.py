"""Feeds' passwords and keys. They are in a file beside the database, so that publishing it leaks none."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from itertools import count
from pathlib import Path

from newscat.exceptions import NewscatError
from newscat.utils.files import atomic_path
from newscat.utils.url_secrets import PLACEHOLDER, find_secrets, mask_url


@dataclass(frozen=True, slots=True)
class Credential:
    login: str = field(default="", repr=False)
    """`user:password`, percent-encoded."""
    url: str = field(default="", repr=False)
    """The URL with its secret parameters, if it has any."""
    url_digest: str = field(default="", repr=False)
    """The hash of `url`. It identifies a removed or moved feed after `url` has been deleted."""


def _hash_url(url: str) -> str:
    return sha256(url.encode()).hexdigest()


class Credentials(dict[str, Credential]):
    """Credentials by stored URL: the value of `feeds.url`, in which secret parameters are masked."""

    def __missing__(self, stored_url: str) -> Credential:
        return Credential()

    def find_stored_url(self, url: str) -> str | None:
        """Return the stored form of `url`, or None if it has secrets that are not registered."""
        if not find_secrets(url):
            return url
        digest = _hash_url(url)
        return next((stored for stored, credential in self.items() if credential.url_digest == digest), None)

    def register_url(self, url: str, is_taken: Callable[[str], object]) -> str:
        """Keep the secrets of `url` and return its stored form. A new one is never one that `is_taken`."""
        stored_url = self.find_stored_url(url)
        if stored_url is None:
            masked = mask_url(url)
            candidates = (
                masked.replace(PLACEHOLDER, f"{PLACEHOLDER}-{number}") if number > 1 else masked
                for number in count(1)
            )
            stored_url = next(candidate for candidate in candidates if not is_taken(candidate))
        if stored_url != url:
            self.set_url(stored_url, url)
        return stored_url

    def set_url(self, stored_url: str, url: str) -> None:
        self[stored_url] = replace(self[stored_url], url=url, url_digest=_hash_url(url))

    def set_login(self, stored_url: str, login: str) -> None:
        self[stored_url] = replace(self[stored_url], login=login)
        if self[stored_url] == Credential():
            del self[stored_url]

    def delete_secrets(self, stored_url: str) -> None:
        """Delete the password and keys for `stored_url`, and keep only the digest."""
        if digest := self.pop(stored_url, Credential()).url_digest:
            self[stored_url] = Credential(url_digest=digest)


def get_credentials_path(database_path: Path) -> Path:
    return Path(f"{database_path.resolve()}.logins")


def read_credentials(database_path: Path) -> Credentials:
    """Read the credentials file, which need not exist. Raises NewscatError if it is unreadable."""
    path = get_credentials_path(database_path)
    try:
        # Beside a database of format version 1, each value is a login string.
        return Credentials(
            (url, Credential(value) if isinstance(value, str) else Credential(**value))
            for url, value in dict(json.loads(path.read_bytes() or "{}")).items()
        )
    except FileNotFoundError:
        return Credentials()
    except OSError, ValueError, TypeError:
        raise NewscatError(
            f"Cannot read the feeds' passwords and keys in {path}. Correct its permissions, or delete it."
        ) from None


@contextmanager
def edit_credentials(database_path: Path) -> Iterator[Credentials]:
    """Yield the credentials, and save them with mode 600 if the block changed them.

    Use it inside a write transaction: that serializes writers, and the file is saved before the commit.
    """
    original = read_credentials(database_path)
    credentials = Credentials(original)
    yield credentials
    if credentials != original:
        with atomic_path(get_credentials_path(database_path)) as temporary_path:
            temporary_path.chmod(0o600)
            document = {url: asdict(credential) for url, credential in credentials.items()}
            temporary_path.write_text(json.dumps(document, indent=1))
