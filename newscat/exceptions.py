"""The exception hierarchy. Each message names the cause and location, and can be shown to a user."""

import difflib
from collections.abc import Iterable


class NewscatError(Exception):
    """An error that the user can correct. The command line prints it and exits with status 1."""


class UsageError(NewscatError, ValueError):
    """A wrong argument: exit status 2 on the command line, a 4xx over HTTP."""


class NotFoundError(NewscatError, LookupError):
    """An argument names no story, feed or tag: exit status 2 on the command line, 404 over HTTP."""


def did_you_mean(name: str, candidates: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `candidates`, or an empty string if none is close."""
    by_casefold = {name.casefold(): name for name in candidates}
    matches = difflib.get_close_matches(name.casefold()[:200], by_casefold, n=1)
    return f" Did you mean '{by_casefold[matches[0]]}'?" if matches else ""
