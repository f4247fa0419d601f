"""The multilingual static encoder: one embedding for each subword token."""

import json
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from scipy import sparse
from tokenizers import Tokenizer

from newscat.text.buffers import compute_offsets
from newscat.utils.jit import Array

REPOSITORY, REVISION = "minishlab/potion-multilingual-128M", "73908c3438cf03b6a01bcb9611d62b23d0726f08"
WORD_START = "▁"
_BATCH_SIZE = 20_000


def read_tokenizer_file() -> str:
    return Path(hf_hub_download(REPOSITORY, "tokenizer.json", revision=REVISION)).read_text("utf-8")


def list_tokens() -> list[str]:
    """Return the encoder's tokens by id. One that begins a word starts with WORD_START."""
    return [token for token, _ in json.loads(read_tokenizer_file())["model"]["vocab"]]


class StaticEncoder:
    def __init__(self) -> None:
        embeddings = load_file(hf_hub_download(REPOSITORY, "model.safetensors", revision=REVISION))[
            "embeddings"
        ]
        self.norms: Array = np.linalg.norm(embeddings, axis=1) + np.float32(1e-6)
        """[token]: like an IDF, these are small for frequent tokens."""
        self.directions: Array = embeddings / self.norms[:, None]
        self._tokenizer = Tokenizer.from_str(read_tokenizer_file()).compile()

    def count_tokens(self, texts: Sequence[str]) -> sparse.csr_array:
        """Return float32 counts [text, token]."""
        ids = [
            np.array(encoded.ids, np.int32)
            for batch in batched(texts, _BATCH_SIZE, strict=False)
            for encoded in self._tokenizer.encode_batch(list(batch))
        ]
        offsets = compute_offsets(np.array([len(row) for row in ids]))
        counts = sparse.csr_array(
            (np.ones(offsets[-1], np.float32), np.concatenate(ids), offsets), (len(ids), len(self.norms))
        )
        counts.sum_duplicates()
        return counts
