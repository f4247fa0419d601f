"""Sentence embeddings: the ONNX encoder, and a model's weights on its output."""

import hashlib
import os
import re
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from newscat.exceptions import NewscatError
from newscat.text.stories import Stories
from newscat.utils.jit import Array

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
EMBEDDING_EVIDENCE = "(the meaning of the whole text)"
"""The name of the embedding's contribution in an explanation."""
MAX_TOKENS = 256
_GRAPH_FILES = ("onnx/model.onnx", "model.onnx")
_TOKENIZER_FILE = "tokenizer.json"
_MAX_CHARACTERS = 16 * MAX_TOKENS
_BATCH_TOKENS = 512
"""Small batches fit the CPU cache, and need little padding."""
_TOKENIZER_BATCH_SIZE = 4096
_OPEN_LOCK = threading.Lock()


class Encoder:
    def __init__(self, source: str, graph: Path, tokenizer: Path, revision: str | None = None) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        settings = onnxruntime.SessionOptions()
        settings.log_severity_level = 4
        # Spinning threads would starve other processes between batches.
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.revision = revision
        self.source, self._graph_path, self._lock = source, graph, threading.Lock()
        try:
            contents = graph.read_bytes(), tokenizer.read_bytes()
            self._session = onnxruntime.InferenceSession(contents[0], settings, ["CPUExecutionProvider"])
            editable = Tokenizer.from_str(contents[1].decode())
            editable.padding, editable.truncation = None, Truncation(MAX_TOKENS)
            self._tokenizer = editable.compile()
        except Exception as error:  # Neither library has a narrower family of errors.
            raise NewscatError(f"Cannot use {graph} with its {_TOKENIZER_FILE}: {error}") from error
        self.digest = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in contents)).hexdigest()
        self.dimension_count = self._run_session([self._tokenizer.encode("a").ids]).shape[1]

    def embed_stories(self, stories: Stories) -> Array:
        """Return mean-pooled, L2-normalized token vectors [story, dimension]."""
        vectors = np.zeros((len(stories), self.dimension_count), np.float32)
        for start in range(0, len(stories), _TOKENIZER_BATCH_SIZE):
            rows = range(start, min(start + _TOKENIZER_BATCH_SIZE, len(stories)))
            texts = [stories.get_text(row).strip()[:_MAX_CHARACTERS] for row in rows]
            tokens = [encoded.ids for encoded in self._tokenizer.encode_batch(texts)]
            pending = sorted(
                (index for index, ids in enumerate(tokens) if ids), key=lambda index: -len(tokens[index])
            )
            while pending:
                count = max(1, _BATCH_TOKENS // len(tokens[pending[0]]))
                batch, pending = pending[:count], pending[count:]
                vectors[np.add(batch, start)] = self._run_session([tokens[index] for index in batch])
        return vectors

    def _run_session(self, tokens: list[list[int]]) -> Array:
        lengths = np.array(list(map(len, tokens)))
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(tokens)
        inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": 0 * ids}
        try:
            session_inputs = {entry.name: inputs[entry.name] for entry in self._session.get_inputs()}
            # One run already uses every core.
            with self._lock:
                output = self._session.run(None, session_inputs)[0]
            sums = output if output.ndim == 2 else np.einsum("std,st->sd", output, mask.astype(np.float32))
        except Exception as error:
            raise NewscatError(f"{self._graph_path} is not a sentence-embedding model: {error}") from error
        vectors: Array = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
        return vectors


def open_encoder(source: str, *, download: bool, revision: str | None = None) -> Encoder:
    """Load the encoder in the directory or Hugging Face model `source`, fetching it if `download`.

    `revision` is a commit on Hugging Face. It defaults to DEFAULT_REVISION for the default encoder, and to
    the main branch for another.
    Raises NewscatError if the `embed` extra or the encoder is missing or invalid.
    """
    # The model file stores the path, so it must be absolute.
    resolved = str(Path(source).resolve()) if os.path.isdir(source) else source  # noqa: PTH112
    if resolved == DEFAULT_ENCODER:
        revision = revision or DEFAULT_REVISION
    with _OPEN_LOCK:
        return _load_encoder(resolved, revision, download)


@lru_cache(maxsize=2)
def _load_encoder(source: str, revision: str | None, download: bool) -> Encoder:
    try:
        import huggingface_hub  # noqa: F401
        import onnxruntime  # noqa: F401
        import tokenizers  # noqa: F401
    except ImportError as error:
        raise NewscatError(
            "Sentence embeddings need an extra. Install it with: pip install 'newscat[embed]'"
        ) from error
    directory, commit = Path(source), None
    if not os.path.isdir(source):  # noqa: PTH112
        if directory.is_absolute() or source.startswith((".", "~")) or os.path.lexists(source):
            raise NewscatError(f"The encoder {source} is not a directory.")
        directory = _fetch_from_hub(source, revision, download)
        commit = directory.name
    graph = _find_graph(directory)
    if graph is None:
        raise NewscatError(f"The encoder {source} needs {_TOKENIZER_FILE}, and {' or '.join(_GRAPH_FILES)}.")
    return Encoder(source, graph, directory / _TOKENIZER_FILE, commit)


def _find_graph(directory: Path) -> Path | None:
    graphs = (directory / name for name in _GRAPH_FILES if (directory / name).is_file())
    return next(graphs, None) if (directory / _TOKENIZER_FILE).is_file() else None


def _fetch_from_hub(name: str, revision: str | None, download: bool) -> Path:
    """Return the model's directory in the Hugging Face cache, which is named after its commit.

    A cached copy needs no request.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    try:
        cached = try_to_load_from_cache(name, _TOKENIZER_FILE, revision=revision)
        if isinstance(cached, str) and _find_graph(Path(cached).parent):
            return Path(cached).parent
        if download:
            directory = Path(hf_hub_download(name, _TOKENIZER_FILE, revision=revision)).parent
            try:
                hf_hub_download(name, _GRAPH_FILES[0], revision=directory.name)
            except RemoteEntryNotFoundError:
                hf_hub_download(name, _GRAPH_FILES[1], revision=directory.name)
            return directory
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        # The client reports any failed request as a miss in its cache.
        cause = (isinstance(error, LocalEntryNotFoundError) and error.__cause__) or error
        first_line = str(cause).strip().partition("\n")[0]
        raise NewscatError(
            f"The encoder {name} is not a directory, and cannot be downloaded from Hugging Face: {first_line}"
        ) from error
    raise NewscatError(
        f"The model needs the encoder {name}. If you trust it, fetch it with: "
        f"hf download {name} {_TOKENIZER_FILE} {_GRAPH_FILES[0]}"
        + (f" --revision {revision}" if revision else "")
    )


@dataclass(frozen=True, eq=False)
class EmbeddingWeights:
    """Linear weights on sentence embeddings. The encoder is referenced by name, commit and checksum."""

    source: str
    """A directory, or a model name on Hugging Face."""
    digest: str
    weights: Array
    """[dimension, category]"""
    centroids: Array
    """[dimension, category]: the mean embedding of each category's samples, for generative replay."""
    revision: str | None = None
    """The commit on Hugging Face; None for a directory, or if the model file does not record it."""

    def __post_init__(self) -> None:
        if self.revision is not None and not re.fullmatch("[0-9a-f]{40}", self.revision):
            raise ValueError("the encoder's revision is not a commit hash")
        tables = (self.weights, self.centroids)
        if self.weights.shape != self.centroids.shape or not all(
            (abs(weights) < 1e6).all() for weights in tables
        ):
            raise ValueError("the embedding's weights are out of range or differ in shape")

    def load_encoder(self) -> Encoder:
        """Open the encoder and verify `digest`. Only the default encoder's pinned commit is downloaded."""
        source = os.environ.get("NEWSCAT_ENCODER") or self.source
        revision = self.revision if source == self.source else None
        # Anyone can add a commit to a repository on Hugging Face, by opening a pull request.
        is_trusted = source == DEFAULT_ENCODER and revision in (None, DEFAULT_REVISION)
        encoder = open_encoder(source, download=is_trusted, revision=revision)
        if encoder.digest != self.digest or encoder.dimension_count != len(self.weights):
            raise NewscatError(
                f"The encoder {source} is not the one that the model was trained with. "
                "Set NEWSCAT_ENCODER to a directory that holds that one, or train the model again."
            )
        return encoder

    def compute_scores(self, stories: Stories) -> Array:
        """Return the embedding's contribution to the scores [category, story]."""
        scores: Array = (self.load_encoder().embed_stories(stories) @ self.weights).T
        return scores
