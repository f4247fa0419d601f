"""Finding and redacting the passwords and secret query parameters of URLs. No I/O."""

import re
from typing import NamedTuple
from urllib.parse import unquote

PLACEHOLDER = "REDACTED"
"""Replaces a secret value. URLs that differ only in their secrets get `REDACTED-2`, `REDACTED-3`, ..."""

_PLACEHOLDER = re.compile(rf"{PLACEHOLDER}(?:-\d+)?")
_MASKED_VALUE = re.compile(rf"(?:=|%3[Dd]){PLACEHOLDER}")
_MASKED_PARAMETER = re.compile(rf"[^=]*={_PLACEHOLDER.pattern}")
# The percent-encoded delimiters are those of a URL that is itself a parameter's value.
_PARAMETER_NAME = re.compile(r"(?:[?&;#]|%3F|%26)([\w.\[\]%-]{1,64}?)(=|%3D)", re.IGNORECASE)
_PLAIN_VALUE = re.compile(r"(?:(?!;\w+=)[^&#])*")
_ENCODED_VALUE = re.compile(r"(?:(?!%26)[^&#])*")
# These patterns match names in snake case.
_CREDENTIAL_NAME = re.compile(
    r"(?:token|secret|pass_?(?:word|wd|phrase|code)|pwd|signature|credentials?|authori[sz]ation|jwt|hmac"
    r"|(?:api|app|access|auth|client|consumer|feed|licen[cs]e|pass|private|rss|secret|session|subscription"
    r"|user)_?key(?:_?id)?|(?:access|auth)_?code|sess(?:ion)?_?id)\d*$"
)
_AMBIGUOUS_NAME = re.compile(r"(?:^|_)(?:key|o?auth|sig|pass|pw|bearer)\d*$")
_SIGNING_NAME = re.compile(r"x_(?:amz|goog)_|key_pair_id$")
_OPAQUE_VALUE_NAME = re.compile(
    r"(?:code|feed|hash|k|policy|session|sid|t|ticket|tok|uk|uuid|(?:app|client)_?id|\w+key)$"
)
_ORDINARY_NAME = re.compile(r"(?:cat|category|lang|next|order|page|search|section|sort|tag|topic)_?[a-z]+$")
_OPAQUE_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z\d]{16})[\w%=~.-]{16,}")
_WORDS_OR_NUMBER = re.compile(r"(?:[A-Z]?[a-z]{1,15}|\d{1,7})(?:[-_+./ ](?:[A-Z]?[a-z]{1,15}|\d{1,4}))*")
_NUMERIC_HOST = re.compile(r"(?:localhost|[\d.]{7,}|\[[^]]*\])(?::\d*)?", re.IGNORECASE)


class SecretParameter(NamedTuple):
    name: str
    value: str
    """As written in the URL, so possibly percent-encoded."""
    offset: int
    """The index of `value` in the URL."""


def _to_snake_case(name: str) -> str:
    return "_".join(re.findall(r"[a-z\d]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unquote(name)).lower()))


def _is_secret(name: str, value: str) -> bool:
    if not value or _PLACEHOLDER.fullmatch(value):
        return False
    # Both spellings, because the capitals of `toKEN` are no word boundaries.
    for spelling in (_to_snake_case(name), _to_snake_case(name.lower())):
        if _CREDENTIAL_NAME.search(spelling) or _AMBIGUOUS_NAME.search(spelling):
            return not _ORDINARY_NAME.match(spelling)
    if _OPAQUE_VALUE_NAME.match(spelling):
        return bool(_OPAQUE_VALUE.fullmatch(value))
    return bool(_SIGNING_NAME.match(spelling))


def find_secrets(url: str) -> list[SecretParameter]:
    """Return the parameters of `url` that hold a key, token, password or signature."""
    secrets, offset = [], 0
    while parameter := _PARAMETER_NAME.search(url, offset):
        offset = parameter.end()
        value = (_PLAIN_VALUE if parameter[2] == "=" else _ENCODED_VALUE).match(url, offset)
        if value and _is_secret(parameter[1], value[0]):
            secrets.append(SecretParameter(parameter[1], value[0], offset))
            offset = value.end()
    return secrets


def get_secret_values(url: str) -> set[str]:
    """Return the percent-decoded values of the secret parameters of `url`."""
    return {unquote(secret.value) for secret in find_secrets(url)}


def _is_distinctive(secret: SecretParameter) -> bool:
    """Whether the value can be redacted wherever it occurs. That of `key=sports` also occurs in prose."""
    name, value = _to_snake_case(secret.name), unquote(secret.value)
    if _CREDENTIAL_NAME.search(name):
        if len(value) >= 8:
            return True
    elif _SIGNING_NAME.match(name):  # An algorithm, a date or a lifetime.
        return False
    return len(value) >= 14 or (len(value) >= 6 and not _WORDS_OR_NUMBER.fullmatch(value))


def _build_value_pattern(value: str) -> str:
    """Return a regular expression for `value` under any number of percent-encodings."""
    parts = []
    for character in unquote(value):
        if character.isascii() and character.isalnum():
            parts.append(character)
        elif character in "+ ":
            parts.append("(?:[+ ]|%(?:25)*2[0Bb])")
        else:
            encoded = "".join(f"%(?:25)*{byte:02x}" for byte in character.encode(errors="replace"))
            parts.append(f"(?:{re.escape(character)}|(?i:{encoded}))")
    return f"(?:{''.join(parts)}|{re.escape(value)})"


class Redactor:
    """Removes the secret parameter values of `urls` from other text. It is falsy if they have none."""

    def __init__(self, *urls: str) -> None:
        secrets = {secret._replace(offset=0) for url in urls for secret in find_secrets(url)}
        self._patterns = [
            re.compile(
                f"(){_build_value_pattern(secret.value)}"
                if _is_distinctive(secret)
                else rf"(?i:((?:{re.escape(secret.name)}|key|token|auth)(?:=|%(?:25)*3D)))"
                rf"{_build_value_pattern(secret.value)}(?![\w-])"
            )
            for secret in sorted(secrets, key=lambda secret: (-len(secret.value), secret))
        ]

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def redact_text(self, text: str) -> str:
        """Return `text` with each secret value replaced by `PLACEHOLDER`."""
        for pattern in self._patterns:
            text = pattern.sub(rf"\g<1>{PLACEHOLDER}", text)
        return text

    def redact_link(self, link: str) -> str:
        """Like `redact_text`, but drop the query parameters whose whole value is a secret."""
        redacted = self.redact_text(link)
        return link if redacted == link else _drop_masked_parameters(redacted)


def _drop_masked_parameters(url: str) -> str:
    url, hash_sign, fragment = url.partition("#")
    path, _, query = url.partition("?")
    query = "&".join(pair for pair in query.split("&") if not _MASKED_PARAMETER.fullmatch(pair))
    return f"{path}{'?' if query else ''}{query}{hash_sign}{fragment}"


def mask_url(url: str, *related_urls: str) -> str:
    """Return `url` with its secret values, and those of `related_urls`, replaced by `PLACEHOLDER`."""
    redactor = Redactor(url, *related_urls)
    for secret in reversed(find_secrets(url)) if redactor else ():
        url = f"{url[: secret.offset]}{PLACEHOLDER}{url[secret.offset + len(secret.value) :]}"
    return redactor.redact_text(url)


def is_masked(url: str) -> bool:
    """Return whether a parameter of `url` has a placeholder for its value."""
    return bool(_MASKED_VALUE.search(url))


def strip_secrets(url: str) -> str:
    """Return `url` without the query parameters that are secret or masked."""
    return _drop_masked_parameters(mask_url(url))


def strip_placeholder_numbers(url: str) -> str:
    """Return a masked `url` with each numbered placeholder replaced by the plain one."""
    return _PLACEHOLDER.sub(PLACEHOLDER, url)


def has_unescaped_password(url: str) -> bool:
    """Return whether `url` seems to have a password with an unescaped `/`, `?` or `#`.

    A URL parser reads `http://user:2024/secret@host/` as the host `user`, the port 2024 and a path.
    """
    parts = re.match(r"(?s)[^/]*//([^/?#]*+)(.*@)(.*)", url)
    if not parts or ":" not in parts[1]:
        return False
    server, before_at_sign, after_at_sign = parts[1].rpartition("@")[2], parts[2][:-1], parts[3]
    if _NUMERIC_HOST.fullmatch(server):
        return False
    if before_at_sign.endswith("/") and "@" not in before_at_sign:  # A path such as /@name.
        return "." not in server and bool(re.match(r"[\w-]*[.:][\w.:-]+/", after_at_sign))
    # An e-mail address in the query.
    return not ("." in server and re.fullmatch(r"/[^?#]*\?[^#]*=[^#]*", before_at_sign))


def redact_source(source: str) -> str:
    """Return a URL or path without user information and secrets, even if it is too malformed to parse."""
    scheme, slashes, rest = source.partition("//") if re.match(r"[\w\s:+.-]*//", source) else ("", "", source)
    authority = rest.partition("/")[0]
    if "@" in rest and ":" in authority:
        rest = rest.rpartition("@")[2]
    elif slashes and "@" in authority:
        rest = rest[authority.rindex("@") + 1 :]
    return mask_url(f"{scheme}{slashes}{rest}"[:8192])
