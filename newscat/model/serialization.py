"""Conversion between a model's fields and its file's header and arrays, with validation."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from newscat.model.calibration import Calibration
from newscat.model.embedding import EmbeddingWeights
from newscat.model.file import ModelFile, pack_model, report_corruption
from newscat.model.lexicon import NEIGHBOUR_COUNT, Lexicon, RelatedWords
from newscat.model.linear import LanguageModel, LinearModel
from newscat.model.vocabulary import Vocabulary
from newscat.model.weights import CsrTable, Weights
from newscat.taxonomy.tree import Tree
from newscat.text.buffers import compute_offsets
from newscat.text.tokenizer import TermSettings
from newscat.utils.jit import Array

_LANGUAGE_MEMBER = "languages/{}.newscat"


def _narrow_dtype(values: Array) -> Array:
    return values.astype(np.min_scalar_type(int(values.max(initial=0))))


def _get_table_arrays(name: str, table: CsrTable) -> dict[str, Array]:
    return {
        f"{name}/sizes": _narrow_dtype(table.row_sizes),
        f"{name}/columns": _narrow_dtype(table.columns),
        f"{name}/values": table.values,
    }


def _read_table(file: ModelFile, name: str) -> CsrTable:
    return CsrTable.from_sizes(
        *(file.read_array(f"{name}/{part}") for part in ("sizes", "columns", "values"))
    )


def encode_model(model: LinearModel, effort: int) -> bytes:
    """Return the file content of `model`. `effort` is the Zstandard level."""
    lexicon, names = model.lexicon, model.lexicon.names
    _, offsets, name_bytes = names.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(names) + 1, names.offset * 4)
    header = {
        "tree": model.tree.as_dict(),
        "terms": asdict(model.terms),
        "link": "sigmoid" if model.multilabel else "softmax",
        "pooled_columns": model.pooled_columns,
        "calibration": asdict(model.calibration),
        "languages": model.languages,
        "language_models": list(model.language_models),
        "min_confidence": model.min_confidence,
        "about": model.about,
    }
    arrays = {
        "terms/hash-steps": np.diff(model.vocabulary.hashes, prepend=np.uint32(0)),
        "terms/scales": model.scales,
        "terms/stories": lexicon.document_frequencies.astype(np.uint32),
        "terms/name-lengths": _narrow_dtype(np.diff(bounds)),
        "terms/names": np.frombuffer(name_bytes or b"", np.uint8)[bounds[0] : bounds[-1]],
        **_get_table_arrays("weights", model.weights.levels),
        "weights/steps": model.weights.steps,
        "weights/biases": model.weights.biases,
        **_get_table_arrays("counts", lexicon.counts),
        "counts/totals": lexicon.totals.astype(np.float32),
    }
    if embedding := model.embedding:
        header["embedding"] = {
            "source": embedding.source,
            "digest": embedding.digest,
            "revision": embedding.revision,
        }
        arrays["embedding/table"] = embedding.weights.astype(np.float32).ravel()
        arrays["embedding/centres"] = embedding.centroids.astype(np.float32).ravel()
    if related := model.related:
        arrays["related/names"] = np.frombuffer("\n".join(related.names).encode(), np.uint8)
        arrays["related/neighbours"] = related.neighbours.ravel()
        arrays["related/likeness"] = related.similarities.ravel()
    files = {
        _LANGUAGE_MEMBER.format(code): part.read_content() for code, part in model.language_models.items()
    }
    return pack_model(header, arrays, effort, files)


def pack_language_model(model: LinearModel, effort: int = 1) -> LanguageModel:
    """Return `model`, without its own language models, as one of the `language_models` of another."""
    content = encode_model(replace(model, language_models={}), effort)
    return LanguageModel(partial(bytes, content), partial(_parse_language_model, "A model", model.tree))


def _parse_language_model(name: str, tree: Tree, content: bytes) -> LinearModel:
    with report_corruption(name):
        model = LinearModel(**decode_model(ModelFile(content, name)))
        if not model.tree.nodes.keys() <= tree.nodes.keys():
            raise ValueError("a language model has categories that its parent lacks")
        return model


def decode_model(file: ModelFile) -> dict[str, Any]:
    """Return the fields of a LinearModel. The lexicon is read lazily, since scoring does not need it."""
    header, tree = file.header, Tree.from_dict(file.header["tree"])
    parse_content = partial(_parse_language_model, file.name, tree)
    return {
        "tree": tree,
        "terms": TermSettings(**_freeze_lists(header["terms"])),
        "vocabulary": Vocabulary(np.cumsum(file.read_array("terms/hash-steps"), dtype=np.uint32)),
        "scales": file.read_array("terms/scales"),
        "weights": Weights(
            _read_table(file, "weights"), file.read_array("weights/steps"), file.read_array("weights/biases")
        ),
        "lexicon_source": partial(_read_lexicon, file),
        "multilabel": {"softmax": False, "sigmoid": True}[header["link"]],
        "pooled_columns": tuple(map(int, header.get("pooled_columns", ()))),
        "calibration": Calibration(**_freeze_lists(header["calibration"])),
        "languages": tuple(map(str, header["languages"])),
        "language_models": {
            str(code): LanguageModel(partial(file.read_member, _LANGUAGE_MEMBER.format(code)), parse_content)
            for code in header.get("language_models", ())
        },
        "min_confidence": float(header.get("min_confidence", 0)),
        "about": dict(header["about"]),
        "embedding": _read_embedding(file),
        "related": _read_related_words(file),
    }


def _freeze_lists(fields: dict[str, Any]) -> dict[str, Any]:
    frozen = {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
    hash(tuple(frozen.values()))  # Raises TypeError for a nested value.
    return frozen


def _read_lexicon(file: ModelFile) -> Lexicon:
    with report_corruption(file.name):
        offsets = compute_offsets(file.read_array("terms/name-lengths")).astype(np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(file.read_array("terms/names"))]
        names = pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)
        names.validate(full=True)
        totals, shapes = file.read_array("counts/totals"), file.header["arrays"]
        if [len(names), len(totals)] != [shapes["terms/scales"][1], shapes["weights/steps"][1]]:
            raise ValueError("the names and counts do not match the weights' shape")
        return Lexicon(names, file.read_array("terms/stories"), _read_table(file, "counts"), totals)


def _read_embedding(file: ModelFile) -> EmbeddingWeights | None:
    if (encoder := file.header.get("embedding")) is None:
        return None
    size = file.header["arrays"]["weights/steps"][1]
    weights, centroids = (
        file.read_array(f"embedding/{name}").reshape(-1, size) for name in ("table", "centres")
    )
    return EmbeddingWeights(
        str(encoder["source"]), str(encoder["digest"]), weights, centroids, encoder.get("revision")
    )


def _read_related_words(file: ModelFile) -> RelatedWords | None:
    if "related/names" not in file.header["arrays"]:
        return None
    names = tuple(file.read_array("related/names").tobytes().decode().split("\n"))
    arrays = (file.read_array(f"related/{name}") for name in ("neighbours", "likeness"))
    return RelatedWords(names, *(array.reshape(-1, NEIGHBOUR_COUNT) for array in arrays))
