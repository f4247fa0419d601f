"""Link normalization. Hashes of its result are stored, so a change needs a migration."""

import re
from hashlib import blake2b

_LINK = re.compile(r"https?://(?:www\.|m\.)?([^/?#]+)([^?#]*)(?:\?([^#]*))?(?:#(.*))?", re.I | re.S)
_TRACKING = re.compile(
    r"(?:(?:utm|mtm|itm|hsa)_\w+|(?:at|ns|pk)_(?:campaign|medium|source|m?channel|link\w+|custom\d|format)"
    r"|mc_[ce]id|\w*clid|_ga|_gl|_hs\w+|cmp|cmpid|emc|igshid|ito|mbid|mkt_tok|ncid|ocid|ref_src|rss|smid"
    r"|smtyp|taid|traffic_source|wt\.\w+|xtor)(?:=|$)"
    # With digits, `ref` may be what names the page.
    r"|(?:ref|partner)=\D*$"
    # Only a parameter that names a traffic source: `slug=feed-prices-rise` and `topic=atom` name the page.
    r"|(?:\w*(?:source|src|medium|campaign|channel|origin|ref|referr?er|feed\w*|tag)(?<!\btag)|from|via|mod|cid"
    r"|track|wprss|intcmp|xid|sr|f|utm)=(?:rss|atom|feed)(?![a-z])|$",
    re.I,
)


def normalize_link(url: str) -> tuple[str, ...]:
    """Return host, path, query and fragment without tracking parameters, or () unless `url` is http(s)."""
    if not (link := _LINK.match(url)):
        return ()
    host, path, query, fragment = link.groups("")
    parameters = sorted(pair for pair in query.split("&") if not _TRACKING.match(pair)) if query else []
    # A fragment may be all that tells apart the entries of one page.
    if fragment and _TRACKING.match(fragment):
        fragment = ""
    return host.lower(), path.rstrip("/"), "&".join(parameters), fragment


def compute_hash(*parts: str) -> int:
    """Return a stable hash of `parts` as a signed 64-bit integer, which SQLite can store."""
    return int.from_bytes(blake2b("\0".join(parts).encode(), digest_size=8).digest(), signed=True)
