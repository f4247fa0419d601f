"""The choice of which of a multilingual base model's languages training starts from."""

from dataclasses import fields, replace

from newscat.model.linear import LinearModel
from newscat.model.model import Model
from newscat.model.serialization import pack_language_model
from newscat.text.stories import Stories
from newscat.training.dataset import count_languages, select_languages


def select_base_language(base: Model, stories: Stories) -> Model:
    """Return `base` with the weights of the most frequent language of `stories` as its main ones.

    Those weights take over every language of `stories`, so that all labels count. The base's other languages
    keep their own models.
    """
    if not base.language_models or not (story_counts := count_languages(stories)):
        return base
    languages, language_models = select_languages([story_counts]), dict(base.language_models)
    if candidate := language_models.get(max(story_counts, key=story_counts.__getitem__)):
        main = candidate.model
        # Training replays a base's counts, which a language without training stories lacks.
        if main.tree.paths == base.tree.paths and main.lexicon.totals.any():
            language_models |= dict.fromkeys(base.languages, pack_language_model(base))
            parts = {field.name: getattr(main, field.name) for field in fields(LinearModel)}
            base = replace(Model(**parts), tree=base.tree)
    languages = tuple(sorted({*base.languages, *languages}))
    others = {code: model for code, model in language_models.items() if code not in languages}
    return replace(base, languages=languages, language_models=others)
