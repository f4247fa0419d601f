"""Story pages: search, the summary, a story with its explanation, and free-text classification."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Query, Request, Response

from newscat.web import limits
from newscat.web.api.atom import build_feed_url
from newscat.web.archives import RequestArchive
from newscat.web.charts import TimelineChart
from newscat.web.filter_view import FilterView, PageFilter
from newscat.web.filters import Id, SearchParameters
from newscat.web.forms import PageParameters, confirm_action
from newscat.web.highlights import ExplanationView
from newscat.web.rendering import CategoryPalette, render_page

router = APIRouter(include_in_schema=False)


class StoryListParameters(SearchParameters, PageParameters):
    pass


@router.get("/")
def show_stories(
    request: Request, search: Annotated[StoryListParameters, Query()], archive: RequestArchive
) -> Response:
    view, results = FilterView(request, archive, search, "/"), None
    with view.capture_errors():
        results = request.app.state.paging_history.search_page(archive, search)
    return view.render_page("stories.html", results=results, feed_url=build_feed_url(request, search))


@router.get("/summary")
def show_summary(
    request: Request, filters: Annotated[PageFilter, Query()], archive: RequestArchive
) -> Response:
    view, summary, feed, chart = FilterView(request, archive, filters, "/summary"), None, None, None
    with view.capture_errors():
        summary = archive.summary(**filters.get_spec())
        feed = archive.feed(filters.feed[0]) if len(filters.feed) == 1 and not filters.folder else None
    if summary and summary.timeline:
        palette = CategoryPalette(view.tree)
        chart = TimelineChart.from_summary(summary, lambda name: palette(view.tree.find(name) or (name,)))
    return view.render_page("summary.html", summary=summary, feed=feed, chart=chart)


@router.get("/stories/{id}")
def show_story(request: Request, id: Id, archive: RequestArchive) -> Response:
    story = archive.story(id)
    explanation_view = ExplanationView.from_explanation(archive.explain(id), story.title, story.text or "")
    return render_page(
        request,
        "story.html",
        tree=archive.tree,
        story=story,
        tags=archive.tag_names(),
        explanation_view=explanation_view,
    )


@router.post("/stories/{id}/correction")
def correct_story(
    request: Request,
    id: Id,
    category: Annotated[str, Form()],
    archive: RequestArchive,
) -> Response:
    archive.correct(id, category)
    message = f"Corrected to {' › '.join(archive.story(id).path)}."
    return confirm_action(request, message, default=f"/stories/{id}")


@router.post("/stories/{id}/undo")
def undo_correction(request: Request, id: Id, archive: RequestArchive) -> Response:
    archive.uncorrect(id)
    return confirm_action(request, "The correction is undone.", default=f"/stories/{id}")


async def _read_text_field(request: Request) -> str:
    """`Form` would refuse a field over 1 MiB. Browsers submit each line break as CR LF."""
    async with request.form(max_files=0, max_part_size=limits.BODY_BYTES) as form:
        return str(form.get("text", "")).replace("\r\n", "\n")


@router.get("/try")
@router.post("/try")
def try_text(
    request: Request, text: Annotated[str, Depends(_read_text_field)], archive: RequestArchive
) -> Response:
    is_too_long = len(text) > limits.EXPLAINED_CHARACTERS
    explanation_view = (
        ExplanationView.from_explanation(archive.explain_text(text), "", text)
        if text and not is_too_long
        else None
    )
    return render_page(
        request,
        "try.html",
        status=422 if is_too_long else 200,
        tree=archive.tree,
        text=text,
        explanation_view=explanation_view,
        max_length=limits.EXPLAINED_CHARACTERS,
    )
