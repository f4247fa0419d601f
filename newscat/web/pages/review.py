"""The review and learning pages, and a story's tag controls."""

import secrets
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from newscat.storage.review import Scope
from newscat.utils import pluralize
from newscat.web.archives import RequestArchive
from newscat.web.filter_view import FilterView, PageFilter
from newscat.web.filters import Id
from newscat.web.forms import confirm_action
from newscat.web.rendering import render_page

router = APIRouter(include_in_schema=False)


@router.get("/review")
def show_review(
    request: Request, filters: Annotated[PageFilter, Query()], archive: RequestArchive
) -> Response:
    view, questions = FilterView(request, archive, filters, "/review"), []
    with view.capture_errors():
        questions = archive.review(**filters.get_spec())
    return view.render_page(
        "review.html",
        questions=questions,
        skip_count=archive.count_skips(),
    )


@router.post("/review/{id}/answer")
def submit_answer(
    request: Request,
    id: Id,
    scope: Annotated[Scope, Form()],
    category: Annotated[str, Form()],
    archive: RequestArchive,
) -> Response:
    answer = archive.answer(id, category, secrets.token_hex(), scope)
    message = "Saved as {}." if answer.stored else "Someone has already put it in {}, which stays."
    return confirm_action(request, message.format(answer.category), default="/review")


@router.post("/review/{id}/skip")
def submit_skip(
    request: Request, id: Id, scope: Annotated[Scope, Form()], archive: RequestArchive
) -> Response:
    archive.skip(id, scope)
    return confirm_action(request, "Skipped.", default="/review")


@router.post("/review/clear-skips")
def clear_skips(request: Request, archive: RequestArchive) -> Response:
    message = f"{pluralize(archive.clear_skips(), 'skipped question')} may be asked again."
    return confirm_action(request, message, default="/review")


@router.get("/learning")
def show_learning(request: Request, archive: RequestArchive) -> Response:
    return render_page(
        request,
        "learning.html",
        tree=archive.tree,
        learning=archive.learning_status(),
        learner=request.app.state.learner,
    )


@router.post("/learning")
def submit_learning(request: Request, archive: RequestArchive) -> Response:
    learned, _ = archive.learn()
    return confirm_action(
        request, "Learned." if learned.adopted or learned.tags else "Nothing changed.", "/learning"
    )


@router.post("/learning/undo")
def submit_learning_undo(request: Request, run: Annotated[int, Form()], archive: RequestArchive) -> Response:
    moved_count = archive.undo_learning(run).moved
    return confirm_action(request, f"Undone. {pluralize(moved_count, 'story')} moved back.", "/learning")


@router.post("/stories/{id}/tags")
def submit_tag_label(
    request: Request,
    id: Id,
    archive: RequestArchive,
    add: Annotated[str, Form()] = "",
    remove: Annotated[str, Form()] = "",
) -> Response:
    tag = archive.correct_tag(add or remove, id, bool(add))
    return confirm_action(
        request, f"{'Added to' if add else 'Removed from'} #{tag.name}.", default=f"/stories/{id}"
    )
