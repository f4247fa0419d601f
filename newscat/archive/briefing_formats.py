"""A briefing as a Markdown or HTML document, in which publishers' text stays text."""

import re
from collections.abc import Callable, Iterator
from html import escape
from typing import Literal, NamedTuple
from urllib.parse import quote

from newscat.exceptions import UsageError
from newscat.storage.events import Event
from newscat.storage.summaries import Briefing
from newscat.utils import pluralize

DocumentFormat = Literal["markdown", "html"]
_MAX_SOURCES = 6
_MARKUP = re.compile(r"[\\`*_\[\]|~#$!]")
_LIST_MARK = re.compile(r"^(\d*)([-+.)=])(?=[\s\-=]|$)")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; overflow-wrap: break-word }
main { max-width: 44em; margin: 2em auto; padding: 0 1em }
h1 { margin: 0 }
h2 { margin: 1.6em 0 0; border-bottom: 1px solid #ccc }
h3 { margin: 1em 0 0; font-size: 1.05em }
p { margin: .2em 0 }
a { color: #0b57a4 }
.details, .details a { color: #595959; font-size: .9rem }
"""


class _Markup(NamedTuple):
    """How a format writes inline text."""

    escape_text: Callable[[str], str]
    link_pattern: str
    escape_url: Callable[[str], str] = str

    def render_link(self, text: str, url: str) -> str:
        if not url.lower().startswith(("http://", "https://")):
            return self.escape_text(text)
        target = self.escape_url(quote(url, safe=":/?#@!$&+,;=%"))
        return self.link_pattern.format(text=self.escape_text(text), url=target)

    def render_details(self, event: Event) -> str:
        """Return the line that names the event's sources and date."""
        named = [source for source in event.sources if source.feed][:_MAX_SOURCES]
        sources = ", ".join(self.render_link(source.feed, source.url) for source in named)
        if event.source_count > 1:
            others = event.source_count - len(named)
            sources += f" and {others:,} more" if named and others else ""
            sources = f"{event.source_count:,} sources{': ' if named else ''}{sources}"
        return " · ".join(
            filter(None, [sources, "undated" if event.story.undated else event.story.published[:10]])
        )


def _clean_text(text: str) -> str:
    return " ".join(_CONTROL.sub(" ", text).split())


def _escape_markdown(text: str) -> str:
    return _LIST_MARK.sub(r"\1\\\2", escape(_MARKUP.sub(r"\\\g<0>", _clean_text(text)), quote=False))


_MARKDOWN = _Markup(_escape_markdown, "[{text}]({url})", lambda url: re.sub(r"&(?=#?\w+;)", "&amp;", url))
_HTML = _Markup(lambda text: escape(_clean_text(text)), '<a href="{url}">{text}</a>', escape)


def _describe_period(briefing: Briefing) -> str:
    since, until = (moment and moment[:16].replace("T", " ") for moment in (briefing.since, briefing.until))
    verb = "received" if briefing.by_arrival else "published"
    period = f"{verb} from {since} to {until} UTC" if since else f"up to {until} UTC"
    if not briefing.story_count:
        return f"No stories {period}."
    stories, sources = pluralize(briefing.story_count, "story"), pluralize(briefing.source_count, "source")
    return f"{stories} from {sources}, {period}."


def _iterate_sections(briefing: Briefing) -> Iterator[tuple[str, tuple[Event, ...]]]:
    if briefing.top_events:
        yield "Top stories", briefing.top_events
    for name, events in briefing.sections.items():
        yield name[:1].upper() + name[1:], events


def _list_trends(briefing: Briefing) -> list[tuple[str, str]]:
    return [
        (trend.term, f"in {pluralize(trend.count, 'headline')}, up from {trend.previous_count:,}")
        for trend in briefing.rising
    ]


def _render_markdown(briefing: Briefing) -> str:
    blocks = [f"# {_escape_markdown(briefing.title)}", _describe_period(briefing)]
    for heading, events in _iterate_sections(briefing):
        blocks.append(f"## {_escape_markdown(heading)}")
        for event in events:
            headline = _MARKDOWN.render_link(event.headline, event.story.url)
            lines = (f"- **{headline}**", _escape_markdown(event.summary), _MARKDOWN.render_details(event))
            blocks.append("  \n  ".join(filter(None, lines)))
    if trends := _list_trends(briefing):
        blocks += ["## Rising", "\n".join(f"- **{_escape_markdown(term)}**: {text}" for term, text in trends)]
    return "\n\n".join(blocks) + "\n"


def _render_html(briefing: Briefing) -> str:
    title = _HTML.escape_text(briefing.title)
    lines = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<main>",
        f'<h1>{title}</h1>\n<p class="details">{_describe_period(briefing)}</p>',
    ]
    for heading, events in _iterate_sections(briefing):
        lines.append(f"<h2>{_HTML.escape_text(heading)}</h2>")
        for event in events:
            attributes = f'dir="auto" lang="{escape(event.story.language or "")}"'
            lines.append(f"<h3 {attributes}>{_HTML.render_link(event.headline, event.story.url)}</h3>")
            if event.summary:
                lines.append(f"<p {attributes}>{_HTML.escape_text(event.summary)}</p>")
            lines.append(f'<p class="details">{_HTML.render_details(event)}</p>')
    if trends := _list_trends(briefing):
        items = (f'<li><b dir="auto">{_HTML.escape_text(term)}</b>: {text}</li>' for term, text in trends)
        lines += ["<h2>Rising</h2>\n<ul>", *items, "</ul>"]
    return "\n".join([*lines, "</main>\n</body>\n</html>\n"])


def render_briefing(briefing: Briefing, format: DocumentFormat = "markdown") -> str:
    """Return `briefing` as a whole document. The HTML has no script, and loads nothing.

    Raises `UsageError` for another `format`.
    """
    if format not in ("markdown", "html"):
        raise UsageError(f"`format` must be markdown or html, not {format!r}.")
    return _render_html(briefing) if format == "html" else _render_markdown(briefing)
