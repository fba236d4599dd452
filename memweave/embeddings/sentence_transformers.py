"""Any sentence-transformers model, through the extra of that name."""

from __future__ import annotations

import importlib.util
import os
import threading
from collections.abc import Sequence
from typing import Any

from memweave.embeddings.base import BuiltinProvider
from memweave.embeddings.download import Downloads, require_hub
from memweave.embeddings.onnx import ENGLISH_VOCABULARY
from memweave.exceptions import ConfigError
from memweave.text.splitter import estimate_tokens, split_to_fit


class SentenceTransformerEmbeddings(BuiltinProvider[Any]):
    def __init__(self, name: str, downloads: Downloads) -> None:
        super().__init__(name)
        self._downloads = downloads
        self._running = threading.Lock()  # its tokenizer changes its own settings on each call

    def reads_only_english(self) -> bool:
        return len(self.loaded().tokenizer) < ENGLISH_VOCABULARY

    def in_vocabulary(self, word: str) -> bool:
        with self._running:
            return len(self.loaded().tokenizer.tokenize(word)) == 1

    def embed(self, texts: Sequence[str], *, query: bool) -> Any:
        import numpy as np

        model = self.loaded()
        with self._running:
            parts = [(row, part) for row, text in enumerate(texts) for part in _fitting_parts(model, text)]
            encode = model.encode_query if query else model.encode_document
            encoded = encode([part for _, part in parts], normalize_embeddings=True, show_progress_bar=False)
        vectors = np.zeros((len(texts), encoded.shape[1]), np.float32)
        np.add.at(vectors, [row for row, _ in parts], encoded * [[len(part) or 1] for _, part in parts])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _load(self) -> Any:
        return load_with_extra("SentenceTransformer", self.name, self._downloads)


def load_with_extra(kind: str, name: str, downloads: Downloads) -> Any:
    if importlib.util.find_spec("sentence_transformers") is None:
        raise ConfigError(
            f"the model {name} needs the sentence-transformers extra: "
            'in memweave\'s folder, run pip install ".[sentence-transformers]"'
        )
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    load = getattr(importlib.import_module("sentence_transformers"), kind)
    try:
        return load(name, local_files_only=True)  # no network once it is here
    except (OSError, ValueError):
        if not os.path.isdir(name):
            downloads.require(name)
            require_hub(name, "config.json")
        return load(name)


def _fitting_parts(model: Any, text: str) -> list[str]:
    """A text past the model's limit is read in parts and averaged, never cut off."""
    limit = model.max_seq_length
    if not limit or len(text) < limit // 2:
        return [text]
    length = len(model.tokenizer(text, truncation=False, verbose=False)["input_ids"])
    if length <= limit:
        return [text]
    spans = split_to_fit(text, max(1, estimate_tokens(text) * limit // (length + 1)))
    if len(spans) == 1:
        return [text]
    return [part for start, end in spans for part in _fitting_parts(model, text[start:end])]
