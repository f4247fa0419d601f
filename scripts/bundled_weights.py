"""The bundled model's weights, for build_bundled.py. docs/bundled-model.md explains the recipe.

`newscat.train` gives the vocabulary and the top categories' weights. The subcategories' weights come from one
softmax over all of them, which averages a classifier of terms and a classifier of word embeddings.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse, special
from sklearn.decomposition import PCA

import newscat
from benchmarks.measuring import ROOT
from newscat.model.embedding import DEFAULT_ENCODER, open_encoder
from newscat.model.keywords import KeywordRules
from newscat.model.model import Model
from newscat.model.vocabulary import Vocabulary
from newscat.model.weights import UNTRAINED_BIAS, CsrTable, Layout, Weights
from newscat.taxonomy.tree import Tree
from newscat.text.stories import Stories
from newscat.text.terms import PIECE_PREFIX, TITLE_PREFIX
from newscat.text.tokenizer import TermSettings
from newscat.training import kernels
from newscat.training.counting import ClassCounts
from newscat.training.features import build_term_matrix
from newscat.training.heads import Targets, compute_sample_weights
from newscat.training.model_updates import keep_terms
from newscat.training.options import TrainOptions
from newscat.training.solvers.closed_form import HeadWeights
from newscat.training.solvers.kernels import EpochConfig, run_sgd_epoch
from newscat.types import path_text
from newscat.utils.jit import Array, allocate_aligned, round_up_to_lanes

TREE = Tree.load(ROOT / "category_tree.yaml")
LAYOUT = Layout(TREE)
LABELS = [path_text(path) for path in TREE.paths]
TOP_COUNT, SUBCATEGORY_COUNT = LAYOUT.top_count, LAYOUT.size - LAYOUT.top_count
OPTIONS = TrainOptions(
    terms=TermSettings(title_terms=True, half_weight_after=120, stem=5, repeats=True),
    min_stories=5,
    max_terms=2_000_000,
    max_shards=1,
    clarity=0.4,
    start=0.3,
    dropout=0.25,
    distrust=0.2,
    balance=0.8,
    publisher_balance=0.55,
    costs={"misc": 0.5},  # Balancing makes it as likely as the others, and few stories are misc.
    prune=8,
    calibrate=False,
)
FINER_SUBCATEGORIES = {
    "business/companies": "agriculture banking labor retail startups transport",
    "business/economy": "agriculture banking labor retail",
    "business/markets": "banking crypto",
    "entertainment/books": "comics",
    "entertainment/television": "comics media",
    "life/health": "fitness pets",
    "life/home": "hobbies pets shopping",
    "life/style": "shopping",
    "life/travel": "hobbies",
    "misc/disasters": "weather",
    "politics/defense": "war",
    "politics/government": "rights",
    "politics/world": "immigration rights war",
    "science/biology": "psychology",
    "science/environment": "earth",
    "sports/olympic": "cycling",
    "technology/hardware": "infrastructure",
    "technology/internet": "ai infrastructure",
    "technology/software": "ai infrastructure programming",
}
"""The siblings that a coarse label also stands for."""
SUBCATEGORY_BALANCE, EMBEDDING_BALANCE = 0.8, 0.6
NAIVE_BAYES_FACTOR = 0.6
SGD_CONFIG = EpochConfig(
    first_rate=2**0.5, last_rate=0.0, bias_factor=0.01, dropout=0.4, distrust=0.0, multilabel=False, seed=0
)
EMBEDDING_SHARE = 0.35
EMBEDDING_DIMENSIONS, EMBEDDING_SAMPLE_SIZE, WHITENING_POWER = 256, 200_000, 0.35
EMBEDDING_EPOCHS, MINIBATCH_SIZE, EMBEDDING_RATE, EMBEDDING_PENALTY = 3, 512, 0.35, 2e-6
MIN_EMBEDDED_FREQUENCY = 8
TOP_FACTOR = 0.55
"""The factor on a top category's own score, beside 1 on that of its best subcategory."""
MIN_LABEL_PROBABILITY, MIN_CANDIDATE_SHARE = 0.015, 0.45
PRUNE_THRESHOLD, MIN_WEIGHT = 24, 0.85
BATCH_SIZE = 50_000
NO_LABEL = -1


@dataclass(frozen=True)
class WordEmbeddings:
    """The sentence encoder's embedding of each frequent word on its own, partly whitened."""

    words: Vocabulary
    vectors: Array

    @classmethod
    def encode_vocabulary(cls, model: Model) -> WordEmbeddings:
        names = model.lexicon.names
        is_frequent = model.lexicon.document_frequencies >= MIN_EMBEDDED_FREQUENCY
        ids = np.flatnonzero(
            is_plain_term(names) & ~pc.match_substring(names, " ").to_numpy(False) & is_frequent
        )
        vectors = open_encoder(DEFAULT_ENCODER, download=True).embed_stories(
            Stories.from_texts(names.take(ids))
        )
        pca = PCA(EMBEDDING_DIMENSIONS, svd_solver="covariance_eigh")
        vectors = pca.fit_transform(vectors) / pca.explained_variance_**WHITENING_POWER
        return cls(
            Vocabulary(model.vocabulary.hashes[ids]), vectors / np.sqrt((vectors**2).sum(axis=1).mean())
        )


def is_plain_term(names: pa.StringArray) -> Array:
    """Return the mask of the `names` that are neither stems nor title terms."""
    return ~np.isin(pc.utf8_slice_codeunits(names, 0, 1).to_numpy(False), [PIECE_PREFIX, TITLE_PREFIX])


def get_label_columns(stories: pa.Table) -> Array:
    return pc.index_in(stories["category"], pa.array(LABELS)).to_numpy().astype(np.int64)


def fit_base_model(stories: pa.Table) -> Model:
    """Train on the sources' labels, and drop the counts that `newscat words` never shows."""
    model = newscat.train(
        stories.select(["title", "text", "category", "publisher"]), tree=TREE, options=OPTIONS
    )
    # Emoji, punctuation and bare numbers mark a source's style, not a subject.
    has_word = pc.match_substring_regex(model.lexicon.names, r"\p{L}").to_numpy(False)
    model = keep_terms(model, np.flatnonzero(has_word))
    counts = model.lexicon.counts
    counts = counts.filter_entries(is_plain_term(model.lexicon.names)[counts.entry_rows])
    return replace(model, lexicon_source=replace(model.lexicon, counts=counts))


def refit_subcategories(base: Model, stories: pa.Table, embeddings: WordEmbeddings) -> Model:
    """Return `base` with the subcategory weights of one softmax, max-pooled into the top categories."""
    texts, columns = Stories.from_texts(stories["text"], stories["title"]), get_label_columns(stories)
    features, sources = build_term_matrix(base, texts), stories["source"].to_numpy()
    candidates = build_candidate_mask()
    is_partial = (stories["has_coarse_label"].to_numpy() | (columns < TOP_COUNT)) & (
        candidates.sum(axis=1) > 1
    )[columns]
    # Keywords come first, so that the teacher has recent samples of the rare subcategories.
    rules = KeywordRules(TREE)
    for rows in split_batches(is_partial):
        matches = (rules.count_matches(texts[rows]).T > 0) & candidates[columns[rows]]
        is_clear = matches.sum(axis=1) == 1
        columns[rows[is_clear]], is_partial[rows[is_clear]] = matches.argmax(axis=1)[is_clear], False
    teacher, _ = fit_term_classifier(features, columns, sources)
    for rows in split_batches(is_partial):
        scores = (features[rows] @ teacher.table)[:, :SUBCATEGORY_COUNT] + teacher.biases
        columns[rows] = resolve_partial_labels(columns[rows], candidates, scores)

    (table, biases), frequencies = fit_term_classifier(features, columns, sources)
    word_ids = base.vocabulary.get_ids(embeddings.words.hashes)
    word_ids, vectors = word_ids[word_ids >= 0], embeddings.vectors[word_ids >= 0]
    word_weights = fit_embedding_classifier(features, word_ids, vectors, columns, sources)
    table *= 1 - EMBEDDING_SHARE
    table[word_ids, :SUBCATEGORY_COUNT] += EMBEDDING_SHARE * word_weights.table
    biases = (1 - EMBEDDING_SHARE) * biases + EMBEDDING_SHARE * word_weights.biases
    return merge_weights(base, HeadWeights(table, biases), frequencies)


def split_batches(mask: Array) -> list[Array]:
    """Return the rows of `mask` in batches of at most BATCH_SIZE."""
    rows = np.flatnonzero(mask)
    return np.split(rows, range(BATCH_SIZE, len(rows), BATCH_SIZE))


def draw_balanced_rows(columns: Array, sources: Array, balance: float, count: int | None = None) -> Array:
    """Draw `count` rows that have a subcategory, in random order, evening out categories and `sources`."""
    rows, random = np.flatnonzero(columns >= TOP_COUNT), np.random.default_rng(0)
    weights = compute_sample_weights(
        columns[rows], sources[rows], np.ones(len(rows)), balance, OPTIONS.publisher_balance
    )
    expected_counts = weights * ((count or len(rows)) / weights.sum())
    return random.permutation(np.repeat(rows, (expected_counts + random.random(len(rows))).astype(int)))


def fit_term_classifier(
    features: sparse.csr_array, columns: Array, sources: Array
) -> tuple[HeadWeights, Array]:
    """Return the subcategories' weights after one SGD epoch from naive Bayes, and each term's frequency."""
    order, classes = (
        draw_balanced_rows(columns, sources, SUBCATEGORY_BALANCE),
        np.arange(SUBCATEGORY_COUNT + 1),
    )
    repeats = np.bincount(order, minlength=len(columns)).astype(np.float32)
    targets = Targets(
        np.maximum(columns - TOP_COUNT, 0), repeats, classes.astype(np.uint32), classes.astype(np.uint16)
    )
    rows = features.indptr.astype(np.int64), features.indices.view(np.uint32), features.data
    shape = features.shape[1], round_up_to_lanes(SUBCATEGORY_COUNT)

    count_table, table = allocate_aligned(*shape), allocate_aligned(*shape)
    kernels.count_by_class(*rows[:2], tuple(targets), count_table)
    counts = ClassCounts(count_table, count_table.sum(axis=0)[:SUBCATEGORY_COUNT], count_table.sum(axis=1))
    counts.add_log_likelihoods(NAIVE_BAYES_FACTOR, table)

    weights = HeadWeights(table, np.zeros(SUBCATEGORY_COUNT, np.float32))
    buffers = np.empty(shape[1], np.float32), np.empty(np.diff(rows[0]).max(), np.float32)
    targets = targets._replace(weights=np.ones_like(repeats))
    run_sgd_epoch(rows, tuple(targets), order, np.zeros_like(repeats), SGD_CONFIG, (*weights, *buffers))
    return weights, counts.by_term


def fit_embedding_classifier(
    features: sparse.csr_array, word_ids: Array, vectors: Array, columns: Array, sources: Array
) -> HeadWeights:
    """Fit logistic regression to sums of word `vectors`, and return it as weights [word, subcategory]."""
    rows = draw_balanced_rows(columns, sources, EMBEDDING_BALANCE, EMBEDDING_SAMPLE_SIZE)
    inputs, classes = features[rows][:, word_ids] @ vectors, columns[rows] - TOP_COUNT
    coefficients, mean_squares = np.zeros((2, vectors.shape[1], SUBCATEGORY_COUNT), np.float32)
    biases, identity = np.zeros(SUBCATEGORY_COUNT, np.float32), np.eye(SUBCATEGORY_COUNT, dtype=np.float32)
    # RMSProp with a decaying rate. scikit-learn's solvers take 20 times as long to reach the same loss.
    starts = [*range(0, len(rows) - MINIBATCH_SIZE, MINIBATCH_SIZE)] * EMBEDDING_EPOCHS
    for step, start in enumerate(starts, 1):
        batch, decay = slice(start, start + MINIBATCH_SIZE), 1 - step / len(starts)
        errors = special.softmax(inputs[batch] @ coefficients + biases, axis=1) - identity[classes[batch]]
        gradient = inputs[batch].T @ errors / MINIBATCH_SIZE + EMBEDDING_PENALTY * coefficients
        mean_squares += 0.02 * (gradient**2 - mean_squares)
        coefficients -= EMBEDDING_RATE * decay * gradient / (np.sqrt(mean_squares / (1 - 0.98**step)) + 1e-8)
        biases -= EMBEDDING_RATE * decay * errors.mean(axis=0)
    return HeadWeights(vectors @ coefficients, biases)


def build_candidate_mask() -> Array:
    """Return [label, category]: whether a story with that coarse label may belong to that subcategory."""
    mask = np.eye(LAYOUT.size, dtype=bool)
    for label, names in FINER_SUBCATEGORIES.items():
        top = label.split("/")[0]
        mask[LABELS.index(label), [LABELS.index(f"{top}/{name}") for name in names.split()]] = True
    for top, branch in LAYOUT.branches.items():
        mask[top, top], mask[top, branch] = False, True
    return mask


def resolve_partial_labels(columns: Array, candidates: Array, teacher_scores: Array) -> Array:
    """Replace each coarse label in `columns` by the one of its `candidates` that the teacher prefers clearly.

    A story whose top category the teacher rejects, such as a game under technology, gets NO_LABEL.
    """
    probabilities = np.pad(special.softmax(teacher_scores, axis=1), [(0, 0), (TOP_COUNT, 0)])
    top_probabilities = (probabilities * (LAYOUT.top_index[columns, None] == LAYOUT.top_index)).sum(axis=1)
    probabilities *= candidates[columns]
    is_clear = probabilities.max(axis=1) > MIN_CANDIDATE_SHARE * probabilities.sum(axis=1)
    resolved = np.where(is_clear, probabilities.argmax(axis=1), columns)
    return np.where(top_probabilities < MIN_LABEL_PROBABILITY, NO_LABEL, resolved)


def merge_weights(base: Model, subcategories: HeadWeights, frequencies: Array) -> Model:
    """Return `base` with its top categories' weights scaled, and the pruned weights of `subcategories`."""
    tops = base.weights.to_float()
    tops = replace(tops, values=tops.values * np.float32(TOP_FACTOR)).filter_entries(tops.columns < TOP_COUNT)
    # Dropping a weight costs about (weight × scale)² for each story that has the term.
    thresholds = PRUNE_THRESHOLD / np.maximum(base.scales * np.sqrt(frequencies), np.float32(1e-9))
    thresholds = np.maximum(thresholds, MIN_WEIGHT)
    columns = np.arange(TOP_COUNT, LAYOUT.size, dtype=np.uint16)
    capacity = len(thresholds) * len(columns)
    output = (
        np.empty(len(thresholds), np.uint32),
        np.empty(capacity, np.uint16),
        np.empty(capacity, np.float32),
    )
    size = kernels.prune_rows(subcategories.table, columns, thresholds, True, output)
    table = CsrTable.stack_columns([tops, CsrTable.from_sizes(output[0], output[1][:size], output[2][:size])])
    biases = np.append(TOP_FACTOR * base.weights.biases[:TOP_COUNT], subcategories.biases)
    weights = Weights.from_float(table, np.where(base.trained_columns, biases, UNTRAINED_BIAS))
    return replace(base, weights=weights, pooled_columns=tuple(columns.tolist()))
