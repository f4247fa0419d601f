"""Scoring review's pool of stories, and turning the selected ones into questions."""

import textwrap

import numpy as np

from newscat.archive.feed_priors import observe_stored_stories
from newscat.archive.models import ModelService
from newscat.archive.search import SearchService
from newscat.model.adaptation import Observations
from newscat.storage import learning, review
from newscat.storage.corpus import TextBatch
from newscat.storage.database import Connection
from newscat.storage.feed_statistics import read_statistics
from newscat.storage.review import Choice, Question
from newscat.storage.stories import find_first_of_groups
from newscat.training.active_learning import find_doubtful_feeds, is_judgeable, select_choices, select_rows
from newscat.types import path_text
from newscat.utils.jit import Array

_MAX_REFERENCE_LABELS = 3000
_FEED_QUESTION_INTERVAL = 4
"""At most every fourth question is about a feed, while there are questions about stories."""
_HEADLINE_COUNT = 5


def build_questions(
    connection: Connection,
    models: ModelService,
    search: SearchService,
    pool: TextBatch,
    limit: int,
    *,
    ask_feeds: bool,
    is_targeted: bool,
) -> list[Question]:
    """Return up to `limit` questions about the stories of `pool`, or with `ask_feeds` about their feeds.

    `is_targeted` means that the user chose the feeds or languages. Then stories in a language that the model
    lacks are asked about too, as are the stories of a feed that has a question of its own.
    """
    active = models.ensure_model()
    model, adaptation = models.load_model(active), models.load_adaptation(active)
    label_ids = learning.read_label_paths(connection, _MAX_REFERENCE_LABELS)
    statistics = read_statistics(connection, active.id, set(filter(None, pool.feed_ids)))
    batch, stories = observe_stored_stories(model, pool, statistics)
    labelled = Observations.concatenate_parts(
        [
            stories.take_rows(np.arange(0)),
            *(
                observe_stored_stories(model, part, {})[1]
                for part in learning.iterate_labelled_texts(connection, label_ids)
            ),
        ]
    )
    probabilities = (
        adaptation.compute_probabilities(stories, model.layout, model.multilabel)
        if adaptation
        else stories.posterior
    )
    settled_ids = set(review.list_settled_feeds(connection))
    readable = np.delete(np.arange(len(pool.ids)), [] if is_targeted else batch.other_language_rows)
    feed_ids = find_doubtful_feeds(stories.take_rows(readable), probabilities[readable], model.layout)
    feed_ids = [feed_id for feed_id in feed_ids if ask_feeds and feed_id not in settled_ids]

    is_eligible = ~np.isin(pool.ids, review.list_skipped_stories(connection))
    if not is_targeted:
        is_eligible[batch.other_language_rows] = False
        is_eligible &= ~np.isin(stories.feed_ids, feed_ids)
    is_eligible &= np.isin(
        pool.ids, find_first_of_groups(connection, np.array(pool.ids)[is_eligible].tolist())
    )
    rows = np.flatnonzero(is_eligible)
    expects_title = 2 * sum(map(bool, pool.titles)) > len(pool.ids)

    def is_answerable(index: int) -> bool:
        return is_judgeable(pool.titles[rows[index]], pool.texts[rows[index]], expects_title=expects_title)

    selected = rows[
        select_rows(model, stories.take_rows(rows), probabilities[rows], labelled, limit, is_answerable)
    ]

    subjects: list[tuple[Array, bool]] = [(np.array([row]), False) for row in selected]
    for index, feed_id in enumerate(feed_ids):
        subjects.insert(index * _FEED_QUESTION_INTERVAL, (np.flatnonzero(stories.feed_ids == feed_id), True))
    subjects = subjects[:limit]
    records = search.get_stories([pool.ids[rows[0]] for rows, _ in subjects])
    questions = []
    for story, (rows, is_feed) in zip(records, subjects, strict=True):
        choices = tuple(
            Choice(path_text(path), round(probability, 4))
            for path, probability in select_choices(model, probabilities[rows])
        )
        title, text = story.title, pool.texts[rows[0]]
        if is_feed:
            leads = (f"{pool.titles[row]} – {pool.texts[row]}".strip(" –") for row in rows[:_HEADLINE_COUNT])
            title, text = (
                story.feed,
                "\n".join(textwrap.shorten(lead, 120, placeholder="…") or lead[:120] for lead in leads),
            )
        scope: review.Scope = "feed" if is_feed else "story"
        questions.append(
            Question(
                story.id, title, text, story.url, story.feed, choices, scope, story.feed_id, story.language
            )
        )
    return questions
