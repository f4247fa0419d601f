"""The archive: one database of feeds, categorized stories and the models that categorized them."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Concatenate, Self, cast

from newscat.archive.alerts import AlertService
from newscat.archive.events import EventService
from newscat.archive.explanations import ExplanationService
from newscat.archive.export import ExportService
from newscat.archive.feed_settings import FeedSettingsService
from newscat.archive.feedback import FeedbackService
from newscat.archive.ingestion import IngestionService
from newscat.archive.learning import LearningService
from newscat.archive.models import ModelService
from newscat.archive.push import PushService
from newscat.archive.rescoring import RescoringService
from newscat.archive.review import ReviewService
from newscat.archive.rules import RuleService, SavedSearchService
from newscat.archive.search import SearchService
from newscat.archive.subscriptions import SubscriptionService
from newscat.archive.summaries import SummaryService
from newscat.archive.tags import TagService
from newscat.storage.database import Database


def _delegate_method[Service, **P, R](
    service_type: type[Service], method: Callable[Concatenate[Service, P], R]
) -> Callable[Concatenate[Archive, P], R]:
    """Return an `Archive` method that calls `method` on the archive's service, keeping its signature."""

    @wraps(method)
    def call_service(archive: Archive, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return method(cast(Service, archive._services[service_type]), *args, **kwargs)

    return call_service


class _DelegatedProperty[Service, R]:
    """A read-only attribute of `Archive` whose value comes from a service's getter."""

    def __init__(self, service_type: type[Service], getter: Callable[[Service], R]) -> None:
        self._getter, self.__doc__ = _delegate_method(service_type, getter), getter.__doc__

    def __get__(self, archive: Archive | None, _: object = None) -> R:
        return cast(R, self) if archive is None else self._getter(archive)


class Archive:
    """Open it with `with Archive("news.db") as archive:`, and use it from one thread at a time.

    `path` defaults to `NEWSCAT_DB`, or a file in the user's data directory. The first write creates it.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.database = database = Database(path)
        models = ModelService(database)
        subscriptions = SubscriptionService(database, models)
        search = SearchService(database, models, subscriptions)
        push = PushService(database, models)
        rescoring = RescoringService(database, models)
        saved_searches = SavedSearchService(database, search)
        alerts = AlertService(database, search, saved_searches)
        tags = TagService(database, models)
        services = (
            *(saved_searches, alerts, RuleService(database, models, search, saved_searches)),
            *(models, subscriptions, search, push, rescoring),
            IngestionService(database, models, subscriptions, push, alerts),
            FeedbackService(database, models, search),
            ReviewService(database, models, search, subscriptions),
            LearningService(database, models, rescoring, tags),
            ExplanationService(database, models, search),
            FeedSettingsService(database, subscriptions),
            tags,
            ExportService(database),
            EventService(database, search),
            SummaryService(database, models, search),
        )
        self._services: dict[type, object] = {type(service): service for service in services}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    @property
    def path(self) -> Path:
        return self.database.path

    active_model = _DelegatedProperty(ModelService, ModelService.get_active_model)
    model = _DelegatedProperty(ModelService, ModelService.load_active_model)
    tree = _DelegatedProperty(ModelService, ModelService.get_tree)
    threshold = _DelegatedProperty(ModelService, ModelService.get_threshold)
    start_with = _delegate_method(ModelService, ModelService.set_initial_model)
    add_model = _delegate_method(ModelService, ModelService.add_model)
    categorize = _delegate_method(ModelService, ModelService.categorize_stories)
    store = _delegate_method(ModelService, ModelService.store_stories)

    ingest = _delegate_method(IngestionService, IngestionService.ingest_sources)
    poll = _delegate_method(IngestionService, IngestionService.poll_feeds)
    import_opml = _delegate_method(IngestionService, IngestionService.import_opml)
    wait_until_due = _delegate_method(IngestionService, IngestionService.wait_until_due)
    retention = _DelegatedProperty(IngestionService, IngestionService.get_retention)
    set_retention = _delegate_method(IngestionService, IngestionService.set_retention)
    push = _delegate_method(PushService, PushService.push_stories)

    feeds = _delegate_method(SubscriptionService, SubscriptionService.list_feeds)
    feed = _delegate_method(SubscriptionService, SubscriptionService.get_feed)
    subscribe = _delegate_method(SubscriptionService, SubscriptionService.add_feed)
    remove_feed = _delegate_method(SubscriptionService, SubscriptionService.remove_feed)
    label_feed = _delegate_method(SubscriptionService, SubscriptionService.label_feed)
    export_opml = _delegate_method(SubscriptionService, SubscriptionService.export_opml)
    count_feeds_with_secrets = _delegate_method(
        SubscriptionService, SubscriptionService.count_feeds_with_secrets
    )
    private_hosts = _DelegatedProperty(SubscriptionService, SubscriptionService.get_private_hosts)
    allow_private = _delegate_method(SubscriptionService, SubscriptionService.allow_private)

    folders = _delegate_method(FeedSettingsService, FeedSettingsService.list_folders)
    rename_feed = _delegate_method(FeedSettingsService, FeedSettingsService.rename_feed)
    set_feed_folders = _delegate_method(FeedSettingsService, FeedSettingsService.set_feed_folders)
    set_feed_url = _delegate_method(FeedSettingsService, FeedSettingsService.set_feed_url)
    set_feed_login = _delegate_method(FeedSettingsService, FeedSettingsService.set_feed_login)
    pause_feed = _delegate_method(FeedSettingsService, FeedSettingsService.pause_feed)
    resume_feed = _delegate_method(FeedSettingsService, FeedSettingsService.resume_feed)

    search = _delegate_method(SearchService, SearchService.search_stories)
    search_all = _delegate_method(SearchService, SearchService.search_all)
    search_ids = _delegate_method(SearchService, SearchService.search_ids)
    last_story_id = _DelegatedProperty(SearchService, SearchService.get_last_story_id)
    recent = _delegate_method(SearchService, SearchService.list_recent_stories)
    recent_ids = _delegate_method(SearchService, SearchService.list_recent_ids)
    revision = _delegate_method(SearchService, SearchService.compute_revision)
    story = _delegate_method(SearchService, SearchService.get_story)
    stories = _delegate_method(SearchService, SearchService.get_stories)

    events = _delegate_method(EventService, EventService.list_events)
    events_by_category = _delegate_method(EventService, EventService.list_events_by_category)
    event = _delegate_method(EventService, EventService.get_event)
    summary = _delegate_method(SummaryService, SummaryService.build_summary)
    briefing = _delegate_method(SummaryService, SummaryService.build_briefing)
    mark_briefing = _delegate_method(SummaryService, SummaryService.mark_briefing)
    feed_mixes = _delegate_method(SummaryService, SummaryService.get_feed_distributions)
    rank_feeds = _delegate_method(SummaryService, SummaryService.rank_feeds)

    find_matches = _delegate_method(FeedbackService, FeedbackService.find_matches)
    correct = _delegate_method(FeedbackService, FeedbackService.set_label)
    uncorrect = _delegate_method(FeedbackService, FeedbackService.clear_label)
    review = _delegate_method(ReviewService, ReviewService.choose_questions)
    answer = _delegate_method(ReviewService, ReviewService.store_answer)
    undo_answer = _delegate_method(ReviewService, ReviewService.undo_answer)
    skip = _delegate_method(ReviewService, ReviewService.skip_question)
    count_skips = _delegate_method(ReviewService, ReviewService.count_skips)
    clear_skips = _delegate_method(ReviewService, ReviewService.clear_skips)
    export_review = _delegate_method(ReviewService, ReviewService.export_review)
    import_review = _delegate_method(ReviewService, ReviewService.import_review)
    learn = _delegate_method(LearningService, LearningService.learn_from_labels)
    learning_status = _delegate_method(LearningService, LearningService.get_status)
    needs_learning = _delegate_method(LearningService, LearningService.is_pending)
    undo_learning = _delegate_method(LearningService, LearningService.undo_learning)
    explain = _delegate_method(ExplanationService, ExplanationService.explain_story)
    explain_text = _delegate_method(ExplanationService, ExplanationService.explain_text)
    classify = _delegate_method(ExplanationService, ExplanationService.classify_texts)

    saved_searches = _delegate_method(SavedSearchService, SavedSearchService.list_searches)
    saved_search = _delegate_method(SavedSearchService, SavedSearchService.get_search)
    save_search = _delegate_method(SavedSearchService, SavedSearchService.save_search)
    remove_search = _delegate_method(SavedSearchService, SavedSearchService.remove_search)

    rules = _delegate_method(RuleService, RuleService.list_rules)
    add_rule = _delegate_method(RuleService, RuleService.add_rule)
    preview_rule = _delegate_method(RuleService, RuleService.preview_rule)
    remove_rule = _delegate_method(RuleService, RuleService.remove_rule)

    alerts = _delegate_method(AlertService, AlertService.list_alerts)
    alert = _delegate_method(AlertService, AlertService.get_alert)
    add_alert = _delegate_method(AlertService, AlertService.add_alert)
    set_alert_target = _delegate_method(AlertService, AlertService.set_target)
    remove_alert = _delegate_method(AlertService, AlertService.remove_alert)
    alert_deliveries = _delegate_method(AlertService, AlertService.list_deliveries)
    test_alert = _delegate_method(AlertService, AlertService.send_test)
    send_alerts = _delegate_method(AlertService, AlertService.send_alerts)

    rescore = _delegate_method(RescoringService, RescoringService.rescore_stories)
    restore_model = _delegate_method(RescoringService, RescoringService.restore_model)

    tags = _delegate_method(TagService, TagService.list_tags)
    tag_names = _delegate_method(TagService, TagService.list_tag_names)
    add_tag = _delegate_method(TagService, TagService.add_tag)
    correct_tag = _delegate_method(TagService, TagService.set_tag_label)
    remove_tag = _delegate_method(TagService, TagService.remove_tag)

    changes = _delegate_method(ExportService, ExportService.read_changes)
    change_pages = _delegate_method(ExportService, ExportService.iterate_change_pages)
