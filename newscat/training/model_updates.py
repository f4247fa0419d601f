"""Functional updates of a model: new terms, categories, counts and weights."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from newscat.model.lexicon import Lexicon
from newscat.model.model import Model
from newscat.model.vocabulary import Vocabulary
from newscat.model.weights import UNTRAINED_BIAS, CsrTable, Layout, Weights, round_to_bfloat16
from newscat.taxonomy.tree import Tree
from newscat.text.stories import Stories
from newscat.text.terms import extract_terms
from newscat.training.features import StoryFeatures, binarize_matrix, find_frequent_terms, to_csr_array
from newscat.utils.jit import Array


def reset_categories(model: Model, tree: Tree) -> Model:
    """Return an untrained model of `tree` with the vocabulary, scales and related words of `model`."""
    empty, sizes = Model.create_empty(tree, model.terms), np.zeros(len(model.vocabulary), np.uint32)
    levels, counts = (
        CsrTable.from_sizes(sizes, table.columns, table.values)
        for table in (empty.weights.levels, empty.lexicon.counts)
    )
    return replace(
        empty,
        vocabulary=model.vocabulary,
        scales=model.scales,
        weights=replace(empty.weights, levels=levels),
        lexicon_source=replace(model.lexicon, counts=counts, totals=empty.lexicon.totals),
        languages=model.languages,
        related=model.related,
    )


def extend_vocabulary(model: Model, stories: Stories, min_count: int) -> Model:
    """Add the terms that occur in at least `min_count` of `stories`, as `add_terms` does."""
    terms = extract_terms(stories, model.terms)
    return add_terms(model, *find_frequent_terms(stories, model.terms, terms, min_count)[:2])


def add_terms(model: Model, hashes: Array, names: pa.StringArray) -> Model:
    """Add the unknown `hashes`, with zero weights and the median scale of the rarest known terms."""
    lexicon, unknown = model.lexicon, np.flatnonzero(model.vocabulary.get_ids(hashes) < 0)
    if not len(unknown):
        return model
    is_used, frequencies = model.scales > 0, lexicon.document_frequencies
    is_rarest = is_used & (frequencies <= frequencies[is_used].min(initial=2**31))
    scale = np.median(model.scales[is_rarest]) if is_rarest.any() else 1
    all_hashes = np.append(model.vocabulary.hashes, hashes[unknown])
    order = np.argsort(all_hashes, kind="stable")

    def pad_array(array: Array, value: float) -> Array:
        return np.append(array, np.full(len(unknown), value, array.dtype))[order]

    def pad_table(table: CsrTable) -> CsrTable:
        # Known terms keep their relative order, so the stored entries do not move.
        return CsrTable.from_sizes(pad_array(table.row_sizes, 0), table.columns, table.values)

    names = pa.concat_arrays([lexicon.names, names.take(unknown)]).take(order)
    return replace(
        model,
        vocabulary=Vocabulary(all_hashes[order]),
        scales=pad_array(model.scales, round_to_bfloat16(np.array([scale]))[0]),
        weights=replace(model.weights, levels=pad_table(model.weights.levels)),
        lexicon_source=Lexicon(names, pad_array(frequencies, 0), pad_table(lexicon.counts), lexicon.totals),
    )


def keep_terms(model: Model, ids: Array) -> Model:
    """Restrict `model` to the terms with the sorted `ids`."""
    return replace(
        model,
        vocabulary=Vocabulary(model.vocabulary.hashes[ids]),
        scales=model.scales[ids],
        weights=replace(model.weights, levels=model.weights.levels.take_rows(ids)),
        lexicon_source=model.lexicon.take_terms(ids),
    )


def extend_tree(model: Model, tree: Tree) -> Model:
    """Move `model` to `tree`, a superset of its categories. The new categories are untrained."""
    layout, weights, lexicon = Layout(tree), model.weights, model.lexicon
    columns = np.array([layout.columns[path] for path in model.tree.paths], np.uint16)

    def remap_table(table: CsrTable) -> CsrTable:
        return replace(table, columns=columns[table.columns])

    def remap_array(array: Array, fill_value: float = 0) -> Array:
        remapped = np.full((*array.shape[:-1], layout.size), fill_value, np.float32)
        remapped[..., columns] = array
        return remapped

    if embedding := model.embedding:
        embedding = replace(
            embedding, weights=remap_array(embedding.weights), centroids=remap_array(embedding.centroids)
        )
    steps, biases = remap_array(weights.steps, 1), remap_array(weights.biases, UNTRAINED_BIAS)
    return replace(
        model,
        tree=tree,
        embedding=embedding,
        pooled_columns=tuple(columns[list(model.pooled_columns)].tolist()),
        weights=Weights(remap_table(weights.levels), steps, biases),
        lexicon_source=replace(
            lexicon, counts=remap_table(lexicon.counts), totals=remap_array(lexicon.totals)
        ),
    )


def add_counts(model: Model, features: StoryFeatures, labels: Array) -> Model:
    """Count stories with `labels` [story, category] in the lexicon, and set missing embedding centroids."""
    lexicon, presence = model.lexicon, binarize_matrix(features.terms)
    added = sparse.csr_array(presence.T @ sparse.csr_array(labels))
    counts = _to_csr_table(to_csr_array(lexicon.counts, model.layout.size) + added)
    lexicon = Lexicon(
        lexicon.names,
        lexicon.document_frequencies
        + np.bincount(presence.indices, minlength=presence.shape[1]).astype(np.uint32),
        replace(counts, values=round_to_bfloat16(counts.values)),
        (lexicon.totals + added.sum(axis=0)).astype(np.float32),
    )
    if embedding := model.embedding:
        means = features.embeddings.T @ labels / np.maximum(labels.sum(axis=0), 1)
        centroids = np.where(embedding.centroids.any(axis=0), embedding.centroids, means)
        embedding = replace(embedding, centroids=centroids)
    return replace(model, lexicon_source=lexicon, embedding=embedding)


def add_weights(model: Model, term_deltas: sparse.csr_array, embedding_deltas: Array, biases: Array) -> Model:
    """Add `term_deltas` [term, category] and `embedding_deltas` [dimension, category]; replace `biases`.

    A category keeps its quantization step where possible, so weights with a zero delta do not change.
    """
    steps, total = (
        model.weights.steps,
        to_csr_array(model.weights.to_float(), model.layout.size) + term_deltas,
    )
    table, max_weights = _to_csr_table(total), np.zeros(model.layout.size, np.float32)
    np.maximum.at(max_weights, table.columns, np.abs(table.values))
    keeps_step = model.trained_columns & (max_weights < 127.5 * steps)
    steps = np.where(keeps_step, steps, np.maximum(max_weights / 127, 1e-9)).astype(np.float32)
    if embedding := model.embedding:
        embedding = replace(embedding, weights=embedding.weights + embedding_deltas)
    return replace(model, weights=Weights.from_float(table, biases, steps), embedding=embedding)


def _to_csr_table(matrix: sparse.sparray) -> CsrTable:
    rows = sparse.csr_array(matrix)
    return CsrTable(
        rows.indptr.astype(np.uint32), rows.indices.astype(np.uint16), rows.data.astype(np.float32)
    )
