"""The OpenAPI page. It is rendered here because FastAPI's own pages load their scripts from other hosts."""

import json
import re
from typing import Any

from fastapi import APIRouter, Request, Response

from newscat.web.rendering import render_page

router = APIRouter(include_in_schema=False)
_BOUND_LABELS = {
    "minimum": "at least",
    "maximum": "at most",
    "maxLength": "length up to",
    "maxItems": "items up to",
}


def describe_schema(schema: dict[str, Any]) -> str:
    """Summarize a JSON schema's type and bounds in a few words."""
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(map(describe_schema, schema["anyOf"]))
    if "prefixItems" in schema:
        return f"[{', '.join(map(describe_schema, schema['prefixItems']))}]"
    if isinstance(values := schema.get("additionalProperties"), dict):
        return f"map of {describe_schema(values)}"
    if "const" in schema:
        return json.dumps(schema["const"])
    if "enum" in schema:
        return " | ".join(map(str, schema["enum"]))
    type_name = (
        f"list of {describe_schema(schema.get('items', {}))}"
        if schema.get("type") == "array"
        else schema.get("type", "any")
    )
    bounds = [
        f"{label} {schema[key]:,.0f}"
        for key, label in _BOUND_LABELS.items()
        if abs(schema.get(key, 2**53)) < 2**53
    ]
    return f"{type_name} ({', '.join(bounds)})" if bounds else str(type_name)


@router.get("/docs")
def show_reference(request: Request) -> Response:
    document = request.app.openapi()
    schemas = document["components"]["schemas"]

    def format_example(schema: dict[str, Any]) -> str:
        example = schemas.get(describe_schema(schema), schema).get("examples", [{}])[0]
        return example if isinstance(example, str) else json.dumps(example, indent=2)

    return render_page(
        request,
        "reference.html",
        document=document,
        describe_schema=describe_schema,
        split_words=re.compile(r"(\W+)").split,
        format_example=format_example,
    )
