"""JSON request bodies: shared field types, and limits that are checked before parsing.

A parsed `{}` takes 25 times its size in the body, and each unknown key becomes a validation error of about
1 KB, so a limit on bytes alone does not bound memory.
"""

import codecs
import json
import re
from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field
from pydantic.config import JsonDict
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from newscat.web import limits

_SLICE_BYTES = 2**16
_MAX_ESCAPE_LENGTH = len(r"\ud83d\ude00")
_STRUCTURAL_CHARACTER = re.compile(r"[\[\]{}:,]")


def _drop_lone_surrogates(value: object) -> object:
    """A string truncated inside an emoji ends in a lone surrogate, which pydantic would reject."""
    return value.encode(errors="ignore").decode() if isinstance(value, str) and not value.isascii() else value


Text = Annotated[str, Field(max_length=limits.TEXT_CHARACTERS), BeforeValidator(_drop_lone_surrogates)]


def build_body_config(example: JsonDict) -> ConfigDict:
    """Return the configuration of a strict request model, with `example` in its JSON schema."""
    return ConfigDict(extra="forbid", strict=True, json_schema_extra={"examples": [example]})


class JsonLimitScanner:
    """Incremental check of a document's value count, nesting depth, keys per object and string length."""

    def __init__(self) -> None:
        self.value_count = 0
        """The `[`, `{` and `,` outside strings: an upper bound on array items plus object members."""
        self._key_counts: list[int] = []
        """One for each open container."""
        self._decoder: codecs.IncrementalDecoder | None = None
        self._prefix, self._pending_escape = b"", ""
        self._string_length = 0
        self._is_in_string = self._has_ended = False

    def scan_chunk(self, chunk: bytes) -> None:
        """Scan the next `chunk`, which may end at any byte. Raises `HTTPException` past a limit."""
        if self._decoder is None:
            chunk = self._prefix = self._prefix + chunk
            if len(chunk) < 4:
                return
            # The same encoding that `json.loads` will use.
            self._decoder = codecs.getincrementaldecoder(json.detect_encoding(chunk))("replace")
        text = (self._pending_escape + self._decoder.decode(chunk)).replace("\\\\", "").replace('\\"', "")
        self._pending_escape = "\\" if text.endswith("\\") else ""
        segments = text.split('"')
        structure = "".join(segments[self._is_in_string :: 2])
        self._is_in_string ^= len(segments) % 2 == 0
        self._string_length = (
            self._string_length + len(text) if self._is_in_string and not segments[1:] else 0
        )
        if self._string_length > _MAX_ESCAPE_LENGTH * limits.TEXT_CHARACTERS:
            raise HTTPException(422, f"A string in the body has over {limits.TEXT_CHARACTERS:,} characters.")
        for match in _STRUCTURAL_CHARACTER.finditer(structure):
            if self._has_ended:  # The parser stops at the end of the top-level value too.
                return
            self._count_character(match[0])

    def _count_character(self, character: str) -> None:
        self.value_count += character in "[{,"
        if self.value_count > limits.JSON_VALUES:
            advice = f"Send at most {limits.BATCH_STORIES:,} stories in one request."
            raise HTTPException(422, f"The body has over {limits.JSON_VALUES:,} JSON values. {advice}")
        if character in "[{":
            self._key_counts.append(0)
            if len(self._key_counts) > limits.JSON_DEPTH:
                raise HTTPException(422, f"The body is nested over {limits.JSON_DEPTH} levels deep.")
        elif character in "]}":
            del self._key_counts[-1:]
        elif character == ":" and self._key_counts:
            self._key_counts[-1] += 1
            if self._key_counts[-1] > limits.OBJECT_KEYS:
                raise HTTPException(422, f"An object in the body has over {limits.OBJECT_KEYS} keys.")
        self._has_ended = not self._key_counts


class JsonLimitMiddleware:
    """Passes every JSON request body through a `JsonLimitScanner` as the application receives it."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or "json" not in Headers(scope=scope).get("content-type", "").lower():
            return await self.app(scope, receive, send)
        scanner = JsonLimitScanner()

        async def receive_checked() -> Message:
            message = await receive()
            body = message.get("body", b"")
            for start in range(0, len(body), _SLICE_BYTES):
                scanner.scan_chunk(body[start : start + _SLICE_BYTES])
            return message

        await self.app(scope, receive_checked, send)
