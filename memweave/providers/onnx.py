"""Sentence embeddings on ONNX Runtime: the default model, or one in a folder."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memweave.core.naming import onnx_file
from memweave.providers.base import BuiltinProvider
from memweave.providers.cores import usable_cores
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
MINILM_TOKENS = 256
ENGLISH_VOCABULARY = 35_000  # English models know about 30,000 tokens, multilingual ones over 100,000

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

    def embed(self, texts: Sequence[str], *, query: bool) -> NDArray[np.float32]:
        import numpy as np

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
        if len(batches) > 1:
            with ThreadPoolExecutor(usable_cores(), "memweave-model") as threads:
                results = list(threads.map(lambda batch: _pool(model, batch), batches))
        else:
            results = [_pool(model, batch) for batch in batches]
        vectors = np.zeros((len(texts), results[0].shape[1] if results else 0), np.float32)
        for batch, sums in zip(batches, results, strict=True):
            np.add.at(vectors, [row for row, _ in batch], sums)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def _load(self) -> _Model:
        from memweave.providers.sessions import open_session

        folder = self._folder or model_folder(MINILM, self._downloads)
        return _Model(
            Tokenizer(folder / "tokenizer.json"),
            open_session(
                onnx_file(folder), cache_as=None if self._folder else f"minilm-{MINILM.revision[:8]}"
            ),
            _setting(folder / "sentence_bert_config.json", "max_seq_length", MINILM_TOKENS),
            pooling_modes(folder),
            english=self._folder is None or _vocabulary(folder) < ENGLISH_VOCABULARY,
        )


def _windows(model: _Model, text: str) -> Iterator[list[int]]:
    """A text past the model's limit is read in parts and averaged, never cut off."""
    ids, start, end = model.tokenizer.ids(text), model.tokenizer.start, model.tokenizer.end
    room = model.max_tokens - len(start) - len(end)
    for offset in range(0, len(ids) or 1, room):
        yield [*start, *ids[offset : offset + room], *end]


def _pool(model: _Model, batch: list[tuple[int, list[int]]]) -> NDArray[np.float32]:
    import numpy as np

    ids = np.array([window for _, window in batch], np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    states = model.session.run(None, {item.name: inputs[item.name] for item in model.session.get_inputs()})[0]
    # Some exports hold their pooling, and give one vector for each text.
    sums: NDArray[np.float32] = states * ids.shape[1] if states.ndim == 2 else pooled(states, model.pooling)
    return sums


def _setting(file: Path, key: str, default: Any) -> Any:
    return (json.loads(file.read_bytes()).get(key) if file.is_file() else None) or default


def _vocabulary(folder: Path) -> int:
    return len(json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"])
