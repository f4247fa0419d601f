"""Language codes, and the data that is specific to each language."""

import re
from functools import cache
from typing import NamedTuple


class Language(NamedTuple):
    """Words and regexes in normalized form. All but `stop_words` apply to stories of every language."""

    stop_words: str
    """Never keywords of a summary. The reference headlines discount the rest, once there are enough."""
    headline_filler_words: str
    """Ignored when headlines are compared. This and the next two are part of `articles.headline_key`."""
    notice_pattern: str
    """A label before a headline."""
    publisher_pattern: str
    """A publisher's name after a headline."""
    footer_openings: tuple[str, ...]
    """Bigrams that start a footer if one of `footer_attributions` follows. Footers are part of the model
    format, and are compiled into the kernel."""
    footer_attributions: tuple[str, ...]
    teasers: tuple[str, ...]
    """Bigrams that start a footer near the end of a text."""


LANGUAGES = {
    "en": Language(
        stop_words="""about after again against all also am amid an and any are as at back be because been
            before being best between big but by can could day days did do does down during each first for
            from get gets go goes got had has have he her here him his how if in into is it its just last
            like ll make makes many may me more most much must my need new next no not now of off on one only
            or other our out over re said say says set she should so some still such take takes than that the
            their them then there these they this those three through time to too top two under up us use
            using ve very via vs want was way we week were what when where which while who why will with
            without would year years yet you your""",
        headline_filler_words="a an the and percent",
        notice_pattern=r"breaking(?: news)?|exclusive|just in|updated?(?: \d+)?",
        publisher_pattern=r"reuters|ap|afp|associated press|bloomberg|bbc|cnn|npr|\w+\.com"
        r"|.* (?:news|times|post|journal|herald|tribune|guardian|telegraph)",
        footer_openings=("the post",),
        footer_attributions=("appeared first", "first appeared"),
        teasers=("continue reading", "read more"),
    )
}

_CURRENT_CODES = {"iw": "he", "in": "id", "nb": "no", "nn": "no", "fil": "tl"}


def normalize_language(tag: str) -> str:
    """Return the ISO 639 code that newscat uses for a BCP 47 `tag`: `pt` for `pt-BR`."""
    code = re.split("[-_]", tag.strip().lower())[0]
    return _CURRENT_CODES.get(code, code)


@cache
def get_stop_words(language: str | None) -> frozenset[str]:
    """Return the stop words of the ISO 639 code `language`, not normalized. None selects English."""
    if own := LANGUAGES.get(language or "en"):
        return frozenset(own.stop_words.split())
    import stopwordsiso

    return frozenset(stopwordsiso.stopwords(language))
