import gc
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from newscat.web import limits
from newscat.web.bodies import JsonLimitScanner

JSON_HEADERS = {"Content-Type": "application/json"}
STRINGS = st.text(st.sampled_from('a"\\,:[]{}\u2200😀'), max_size=5)
CONTAINERS = st.lists(
    st.recursive(STRINGS | st.none(), lambda values: st.lists(values) | st.dictionaries(STRINGS, values))
)
OVERSIZED_BODIES = {
    "objects": (b'{"stories": [' + b"{}," * 10**6 + b"{}]}", "JSON values"),
    "arrays": (b"[" + b"[]," * 10**6 + b"[]]", "JSON values"),
    "scalars": (b"[" + b"0.5," * 10**6 + b"1]", "JSON values"),
    "utf-16": (('["\u2200",' + "{}," * 10**6 + "{}]").encode("utf-16"), "JSON values"),
    "keys": (json.dumps({"stories": [dict.fromkeys(range(50_000), 0)]}).encode(), "100 keys"),
    "string": (b'["' + b"a" * 13 * 10**6, "1,000,000 characters"),
    "nesting": (b"[" * 10**6, "32 levels"),
}


def count_values(value):
    children = list(value.values()) if isinstance(value, dict) else value
    return max(len(children), 1) + sum(map(count_values, children)) if isinstance(children, list) else 0


@given(CONTAINERS, st.integers(1, 9), st.sampled_from(["utf-8", "utf-16", "utf-32-be"]), st.booleans())
def test_scanner_ignores_string_content_at_any_chunk_size(value, chunk_size, encoding, ensure_ascii):
    body, scanner = f"{json.dumps(value, ensure_ascii=ensure_ascii)}  ".encode(encoding), JsonLimitScanner()
    for start in range(0, len(body), chunk_size):
        scanner.scan_chunk(body[start : start + chunk_size])
    assert scanner.value_count == count_values(value)


@pytest.mark.parametrize("shape", OVERSIZED_BODIES)
def test_every_json_route_refuses_an_oversized_structure(client, shape):
    body, expected_message = OVERSIZED_BODIES[shape]
    routes = [
        (method, path.format(id=1))
        for path, operations in client.app.openapi()["paths"].items()
        for method, operation in operations.items()
        if "application/json" in operation.get("requestBody", {}).get("content", ())
    ]
    assert len(routes) >= 6
    for method, path in routes:
        response = client.request(method, path, content=body, headers=JSON_HEADERS)
        assert response.status_code == 422
        assert expected_message in response.json()["detail"]


def test_largest_valid_push_is_within_the_limits():
    keys = ("id", "title", "text", "summary", "url", "author", "feed", "published", "deleted")
    scanner = JsonLimitScanner()
    scanner.scan_chunk(
        json.dumps({"stories": [dict.fromkeys(keys, "a, {b}")] * limits.BATCH_STORIES}).encode()
    )
    assert scanner.value_count <= limits.JSON_VALUES


@pytest.mark.parametrize("suffix", [b"", b'"}'], ids=["malformed", "invalid"])
def test_refused_body_is_freed_without_garbage_collection(client, suffix):
    body = b'{"unknown": "' + b"a" * 2**22 + suffix
    client.post("/api/classify", json={})
    gc.disable()
    tracemalloc.start()
    try:
        assert client.post("/api/classify", content=body, headers=JSON_HEADERS).status_code == 422
        assert tracemalloc.get_traced_memory()[0] < len(body)
    finally:
        tracemalloc.stop()
        gc.enable()
