"""Training options: their ranges, their defaults, and the modes in which they apply."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from newscat.exceptions import UsageError, did_you_mean
from newscat.text.tokenizer import TermSettings

METHODS = ("maxent", "svm", "bayes", "shares", "embed")
SCALES = ("clarity", "idf", "none")
SELECTIONS = ("frequency", "gain-ratio", "odds-ratio")
MEDIUM_CORPUS = 20_000
"""The story count from which three epochs over repeated terms, and one fit, are enough."""
LARGE_CORPUS = 200_000
"""The story count from which one epoch over frequent terms is enough."""
_MIN_MULTILABEL_SHARE = 0.01
_MAX_BYTES_FOR_CHAR_NGRAMS, _MAX_MEDIUM_BYTES_FOR_CHAR_NGRAMS = 30_000_000, 10_000_000
"""Character n-grams take four times the time and memory of words, and add little to larger corpora."""

_ALWAYS = {"seed", "min_stories", "balance", "publisher_balance", "resample", "costs"}
_NEW_WEIGHTS = _ALWAYS | {"tags", "calibrate", "max_size"}
_NEW_TERMS = _NEW_WEIGHTS | {"terms", "term_changes", "scale"}
_SHARDED = _NEW_TERMS | {"method", "clarity", "max_terms", "select", "max_shards", "prune"}
_ITERATIVE = _SHARDED | {"epochs", "rate", "blend"}
SUPPORTED_OPTIONS = {
    "maxent": _ITERATIVE | {"start", "margin", "leave_out", "lean", "dropout", "distrust"},
    "svm": _ITERATIVE,
    "bayes": _SHARDED,
    "shares": _SHARDED,
    "embed": _NEW_TERMS | {"method", "encoder"},
    "unlabelled": _NEW_TERMS,
    "separate": _NEW_WEIGHTS,
    "base": _ALWAYS,
}
"""The TrainOptions fields that apply, by mode: a method, or the argument of `train` that selects it."""
_RANGES = {
    "seed": (0, 2**32),
    "min_stories": (1, 10**9),
    "max_terms": (1, 20_000_000),
    "epochs": (1, 1000),
    "rate": (1e-6, 100),
    "clarity": (0, 2),
    "margin": (0, 20),
    "dropout": (0, 0.9),
    "max_shards": (1, 10_000),
    "prune": (0, 10**6),
    "max_size": (5000, 10**12),
    **dict.fromkeys(("balance", "publisher_balance"), (0, 1)),
    **dict.fromkeys(("start", "blend", "leave_out", "lean", "distrust"), (0, 10)),
}


@dataclass(frozen=True)
class TrainOptions:
    """None selects a default by mode and corpus size. Raises UsageError for a value out of range."""

    method: str = "maxent"
    encoder: str | None = None
    """The sentence encoder of the method embed: a Hugging Face model name or a directory."""
    seed: int = 0
    tags: bool | None = None
    """Multi-label training. By default, on when over 1% of the stories have several labels."""
    terms: TermSettings | None = None
    term_changes: Mapping[str, object] = field(default_factory=dict)
    """Fields of TermSettings that override `terms` or its default."""
    scale: str | None = None
    """Term weighting: "clarity" (IDF times the term's KL divergence from uniform), "idf" or "none"."""
    clarity: float | None = None
    """The exponent of that divergence."""
    min_stories: int | None = None
    """The minimum document frequency of a new term."""
    max_terms: int = 1_000_000
    select: str = "frequency"
    """The feature selection criterion for `max_terms`."""
    epochs: int | None = None
    rate: float | None = None
    """The initial learning rate of maxent; the penalty C of svm."""
    start: float | None = None
    """The factor on the naive Bayes weights that initialize maxent."""
    blend: float | None = None
    """The factor on the naive Bayes weights that are added to the fitted ones."""
    margin: float | None = None
    """The additive margin on the true class's score in maxent's softmax."""
    leave_out: float | None = None
    """Adds to `margin` this multiple of a story's own contribution to its initial score."""
    lean: float | None = None
    """The maximum that `balance` adds to a rare class's bias; weights alone do not move separable data."""
    dropout: float = 0.0
    """The probability that maxent drops a term of a story in an epoch."""
    distrust: float = 0.0
    """Against label noise: a story whose top label has probability p gets weight p / (p + distrust)."""
    max_shards: int | None = None
    """1 fits all stories sequentially, in one worker's memory."""
    balance: float | None = None
    """The exponent of inverse class frequency: 1 gives all top categories equal weight, 0 is off."""
    resample: bool = False
    """Apply sample weights by over- and undersampling."""
    costs: Mapping[str, float] = field(default_factory=dict)
    """By category: the relative cost of a false negative, which multiplies the category's odds."""
    publisher_balance: float | None = None
    """Like `balance`, for the publishers within a category."""
    prune: float | None = None
    """The threshold on weight × scale × sqrt(document frequency) below which a weight is dropped."""
    max_size: int | None = None
    """The maximum size of the model file, in bytes."""
    calibrate: bool = True

    def __post_init__(self) -> None:
        for name, choices in (("method", METHODS), ("scale", SCALES), ("select", SELECTIONS)):
            if (value := getattr(self, name)) not in choices and (name, value) != ("scale", None):
                hint = did_you_mean(str(value), choices)
                raise UsageError(f"`{name}` must be one of {', '.join(choices)}, not '{value}'.{hint}")
        for name in self.term_changes.keys() - (settings := vars(TermSettings())).keys():
            raise UsageError(f"There is no term setting '{name}'.{did_you_mean(name, settings)}")
        _replace_fields(self.terms or TermSettings(shortest_piece=4, longest_piece=5), self.term_changes)
        for category, cost in self.costs.items():
            if not 0.001 <= cost <= 1000:
                raise UsageError(f"The cost of '{category}' must be between 0.001 and 1,000, not {cost}.")
        for name, (low, high) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise UsageError(f"`{name}` must be between {low:,} and {high:,}, not {value}.")

    def check_supported(self, mode: str) -> None:
        """Raise UsageError naming each option that is set but is not in `SUPPORTED_OPTIONS[mode]`."""
        supported = SUPPORTED_OPTIONS[mode]
        changed = [name for name, default in vars(TrainOptions()).items() if getattr(self, name) != default]
        names = [f"`{name}`" for name in changed if name not in supported and name != "term_changes"]
        if "term_changes" not in supported:
            names += [f"`{name}`" for name in self.term_changes]
        if self.scale == "clarity" and "scale" in supported and "clarity" not in supported:
            names.append('`scale="clarity"`')
        if names:
            context = f'`method="{mode}"`' if mode in METHODS else f"`{mode}`"
            raise UsageError(f"{', '.join(names)} {'do' if names[1:] else 'does'} not apply with {context}.")

    def is_multilabel(self, multilabel_count: int, story_count: int) -> bool:
        """Whether to train tags, when `multilabel_count` of `story_count` stories have several labels."""
        return multilabel_count > _MIN_MULTILABEL_SHARE * story_count if self.tags is None else self.tags

    def with_defaults(self, **defaults: object) -> TrainOptions:
        """Return a copy in which `defaults` replace the fields that are None."""
        return _replace_fields(self, {name: defaults[name] for name in defaults if vars(self)[name] is None})

    def with_size_defaults(self, story_count: int, mean_bytes: float = 0) -> TrainOptions:
        """Fill the fields that `method` uses, for `story_count` stories of `mean_bytes` bytes each."""
        defaults: dict[str, object] = {"scale": "clarity", "publisher_balance": 0.5}
        if story_count >= LARGE_CORPUS:
            terms = TermSettings(title_weight=1.4, repeats=True, half_weight_after=120)
            defaults |= {"balance": 0.8, "clarity": 0.4, "min_stories": min(8, story_count // 100_000)}
            defaults |= {"epochs": 1, "rate": 2**0.5, "start": 0.3, "prune": 6}
            defaults |= dict.fromkeys(("blend", "margin", "leave_out", "lean"), 0)
            if self.method == "svm":
                defaults |= {"epochs": 3, "rate": 0.1, "prune": 0.3}
        else:
            terms = TermSettings(title_weight=1.5, repeats=True)
            is_medium = story_count >= MEDIUM_CORPUS
            max_bytes = _MAX_MEDIUM_BYTES_FOR_CHAR_NGRAMS if is_medium else _MAX_BYTES_FOR_CHAR_NGRAMS
            if story_count * mean_bytes <= max_bytes:
                terms = replace(terms, shortest_piece=4, longest_piece=5, piece_weight=0.65)
            defaults |= {"balance": 1, "clarity": 0.35, "min_stories": 1, "prune": 0.01}
            defaults |= {"epochs": 5, "rate": round(6 * min(1, 10_000 / max(story_count, 1)) ** 0.5, 2)}
            defaults |= {"start": 0.6, "blend": 0.45, "margin": 3, "leave_out": 2, "lean": 2}
            if is_medium:
                defaults |= {"epochs": 3, "min_stories": 2, "prune": 0.3}
            if self.method == "svm":
                defaults |= {"epochs": 8, "rate": 1, "blend": 0}
        used = {name: value for name, value in defaults.items() if name in SUPPORTED_OPTIONS[self.method]}
        terms = _replace_fields(self.terms or terms, self.term_changes)
        return replace(self.with_defaults(**used), terms=terms, term_changes={})


def _replace_fields[T: (TrainOptions, TermSettings)](instance: T, changes: Mapping[str, Any]) -> T:
    return replace(instance, **changes)
