"""Sentence embeddings on ONNX Runtime: a built-in model, or one in a folder."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memweave.core.naming import MULTILINGUAL_MODEL, onnx_file
from memweave.providers.base import BuiltinProvider
from memweave.providers.hub import Downloads, HubModel, model_folder
from memweave.providers.pooling import pooled, pooling_modes
from memweave.providers.tokenizer import Tokenizer

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MINILM = HubModel(
    "Xenova/all-MiniLM-L6-v2",
    "751bff37182d3f1213fa05d7196b954e230abad9",
    ("tokenizer.json", "onnx/model.onnx"),
    90,
)
MULTILINGUAL = HubModel(
    f"sentence-transformers/{MULTILINGUAL_MODEL}",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ("config.json", "sentence_bert_config.json", "tokenizer.json", "model.safetensors"),
    480,
)
MINILM_TOKENS = 256
ENGLISH_VOCABULARY = 35_000  # English models know about 30,000 tokens, multilingual ones over 100,000

_MINILM_SHAPE = {
    "num_hidden_layers": 6,
    "num_attention_heads": 12,
    "layer_norm_eps": 1e-12,
    "vocab_size": 30522,
}
_BATCH_TOKENS = 512  # larger batches fall out of the processor's cache and run no faster


@dataclass(frozen=True, slots=True)
class _Model:
    tokenizer: Tokenizer
    session: Any
    max_tokens: int
    pooling: list[str]
    english: bool


class OnnxEmbeddings(BuiltinProvider[_Model]):
    def __init__(self, name: str, folder: Path | None, downloads: Downloads) -> None:
        super().__init__(name)
        self._folder, self._downloads = folder, downloads

    def reads_only_english(self) -> bool:
        return self.loaded().english

    def in_vocabulary(self, word: str) -> bool:
        return len(self.loaded().tokenizer.ids(word)) == 1

    def for_bulk(self) -> BuiltinProvider[_Model]:
        is_minilm = self._folder is None and self.name != MULTILINGUAL_MODEL
        return _QuantisedMiniLM(self.name, None, self._downloads) if is_minilm else self

    def embed(self, texts: Sequence[str], *, query: bool) -> NDArray[np.float32]:
        import numpy as np

        from memweave.providers.sessions import run_each

        model = self.loaded()
        by_length: dict[int, list[tuple[int, list[int]]]] = {}
        for row, text in enumerate(texts):
            for window in _windows(model, text):
                by_length.setdefault(len(window), []).append((row, window))
        # Texts of one length need no padding, so a vector does not depend on its batch.
        batches = [
            group[start : start + size]
            for length, group in sorted(by_length.items(), reverse=True)
            for size in [max(1, _BATCH_TOKENS // length)]
            for start in range(0, len(group), size)
        ]
        results = run_each(lambda batch: _pool(model, batch), batches)
        vectors = np.zeros((len(texts), results[0].shape[1] if results else 0), np.float32)
        for batch, sums in zip(batches, results, strict=True):
            np.add.at(vectors, [row for row, _ in batch], sums)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def _version(self) -> Hashable:
        files = sorted(self._folder.rglob("*.*")) if self._folder else []
        return self._folder, tuple(file.lstat().st_mtime_ns for file in files)

    def _load(self) -> _Model:
        from memweave.providers.sessions import open_built, open_session

        hub = None if self._folder else MULTILINGUAL if self.name == MULTILINGUAL_MODEL else MINILM
        folder = model_folder(hub, self._downloads) if hub else Path(str(self._folder))
        with ThreadPoolExecutor(1, "memweave-tokenizer") as thread:  # a large vocabulary takes a second
            tokenizer = thread.submit(Tokenizer, folder / "tokenizer.json")
            if hub is MULTILINGUAL or not onnx_file(folder):
                session = open_built(folder, hub.cache_name if hub else _cache_name(folder))
            else:
                session = open_session(onnx_file(folder), cache_as=hub.cache_name if hub else None)
        return _Model(
            tokenizer.result(),
            session,
            _setting(folder / "sentence_bert_config.json", "max_seq_length", MINILM_TOKENS),
            pooling_modes(folder),
            english=hub is MINILM if hub else _vocabulary(folder) < ENGLISH_VOCABULARY,
        )


class _QuantisedMiniLM(OnnxEmbeddings):
    """Twice as fast, with a cosine of 0.996 to the float model's vectors."""

    def _load(self) -> _Model:
        from memweave.providers.sessions import open_built

        folder = model_folder(MINILM, self._downloads)
        session = open_built(folder / "onnx/model.onnx", MINILM.cache_name, _MINILM_SHAPE)
        return _Model(Tokenizer(folder / "tokenizer.json"), session, MINILM_TOKENS, ["mean"], english=True)


def is_at_hand(model: HubModel, *, built: bool) -> bool:
    """Whether a model loads with no download and, with `built`, without building its graph first."""
    from memweave.providers.sessions import built_folder

    return model.is_downloaded and (not built or built_folder(model.cache_name).is_dir())


def _cache_name(folder: Path) -> str:
    weights = (folder / "model.safetensors").resolve()
    version = ascii([weights, weights.stat().st_size, weights.stat().st_mtime_ns])
    return f"folder-{hashlib.sha256(version.encode()).hexdigest()[:16]}"


def _windows(model: _Model, text: str) -> Iterator[list[int]]:
    """A text past the model's limit is read in parts and averaged, never cut off."""
    ids, start, end = model.tokenizer.ids(text), model.tokenizer.start, model.tokenizer.end
    room = model.max_tokens - len(start) - len(end)
    for offset in range(0, len(ids) or 1, room):
        yield [*start, *ids[offset : offset + room], *end]


def _pool(model: _Model, batch: list[tuple[int, list[int]]]) -> NDArray[np.float32]:
    from memweave.providers.sessions import run

    ids = [window for _, window in batch]
    states = run(model.session, ids)
    # Some exports hold their pooling, and give one vector for each text.
    sums: NDArray[np.float32] = states * len(ids[0]) if states.ndim == 2 else pooled(states, model.pooling)
    return sums


def _setting(file: Path, key: str, default: Any) -> Any:
    return (json.loads(file.read_bytes()).get(key) if file.is_file() else None) or default


def _vocabulary(folder: Path) -> int:
    return len(json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"])
