"""The category tree and its YAML form."""

import re
import unicodedata
from typing import TypedDict

MAX_CATEGORIES = 20_000
_ZERO_FRACTION = re.compile(r"(?:^|(?<=/))(-?(?:0|[1-9][0-9]*))\.0(?=/|$)")
type CategoryFields = dict[str, NodeFields]
"""Sibling categories by name, as YAML files and model files store them."""
NodeFields = TypedDict(
    "NodeFields",
    {
        "description": str,
        "iptc": str,
        "keywords": list[str],
        "must": list[str],
        "not": list[str],
        "wikipedia": str,
        "depth": int,
        "children": CategoryFields,
    },
    total=False,
)


def label_key(label: str) -> str:
    """Labels that differ only in case, spaces or Unicode form have one key.

    So have `1` and `1.0`, `billing` and `billing.`, and `top/sub` and `top › sub`, as pages display it.
    """
    folded = unicodedata.normalize("NFKC", label).casefold().replace("›", "/")
    key = "/".join(" ".join(part.split()) for part in folded.split("/"))
    key = key[:-1] if key.endswith((".", ",", ";")) and key[-2:-1].isalpha() else key
    return _ZERO_FRACTION.sub(r"\1", key) if ".0" in key else key
