"""Local embedding models on ONNX Runtime, with their pooling."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import json
import os
import platform
import shutil
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from memweave.core.concurrency import PerProcess
from memweave.core.names import DEFAULT_MODEL, MINILM_MODEL, MULTILINGUAL_MINILM_MODEL, onnx_file
from memweave.core.system import usable_cores
from memweave.embeddings.base import BuiltinProvider
from memweave.embeddings.download import Downloads, HubModel, model_folder
from memweave.embeddings.tokenizer import TableTokenizer, Tokenizer, write_table
from memweave.exceptions import ConfigError
from memweave.workspace.state_dir import cache_folder

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Older sentence-transformers save a flag for each mode, and newer ones its name under "pooling_mode".
_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}

T = TypeVar("T")
R = TypeVar("R")

_GRAPH_VERSION = 3  # raise this with any change to what graph_builder.py or `write_table` writes
_threads = PerProcess(lambda: ThreadPoolExecutor(usable_cores(), "memweave-model"))

GRANITE = HubModel(
    f"ibm-granite/{DEFAULT_MODEL}",
    "d0638e6c9b1f30388df3fd3187951b547c422883",
    ("config.json", "tokenizer.json", "model.safetensors"),
    220,
)
MINILM = HubModel(
    "Xenova/all-MiniLM-L6-v2",
    "751bff37182d3f1213fa05d7196b954e230abad9",
    ("tokenizer.json", "onnx/model.onnx"),
    90,
)
MULTILINGUAL_MINILM = HubModel(
    f"sentence-transformers/{MULTILINGUAL_MINILM_MODEL}",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ("config.json", "sentence_bert_config.json", "tokenizer.json", "model.safetensors"),
    480,
)
BUILT_IN = {DEFAULT_MODEL: GRANITE, MINILM_MODEL: MINILM, MULTILINGUAL_MINILM_MODEL: MULTILINGUAL_MINILM}
MINILM_TOKENS = 256
ENGLISH_VOCABULARY = 35_000  # English models know about 30,000 tokens, multilingual ones over 100,000

_GRANITE_TOKENS = 1024  # it takes more, but attention's memory grows with the square
_BATCH_TOKENS = 512  # larger batches fall out of the processor's cache and run no faster


def pooling_modes(folder: Path) -> list[str]:
    modules = _read(folder / "modules.json") or []
    places = (module["path"] for module in modules if module["type"].endswith(".Pooling"))
    file = folder / next(places, "1_Pooling") / "config.json"
    config = _read(file) or {}
    named = config.get("pooling_mode") or [mode for mode, flag in _FLAGS.items() if config.get(flag)]
    modes = [named] if isinstance(named, str) else named or ["mean"]
    if unknown := [mode for mode in modes if mode not in _FLAGS]:
        raise ConfigError(f"{file}: the pooling mode {unknown[0]!r} is none of {', '.join(_FLAGS)}")
    return modes


def pooled(states: Any, modes: list[str]) -> Any:
    """Pool an array of texts, tokens and dimensions. The vectors of several modes lie end to end.

    Each is multiplied by the number of tokens, so that a long text's parts weigh by their length.
    """
    import numpy as np

    length = states.shape[1]
    ways = {
        "cls": lambda: states[:, 0] * length,
        "max": lambda: states.max(axis=1) * length,
        "mean": lambda: states.sum(axis=1),
        "mean_sqrt_len_tokens": lambda: states.sum(axis=1) * length**0.5,
        "weightedmean": lambda: np.average(states, axis=1, weights=np.arange(1, length + 1)) * length,
        "lasttoken": lambda: states[:, -1] * length,
    }
    return np.hstack([ways[mode]() for mode in modes])


def _read(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes()) if file.is_file() else None
    except ValueError as error:
        raise ConfigError(f"{file} is not valid JSON: {error}") from None


def open_session(file: Path | None, *, cache_as: str | None = None) -> Any:
    """Open a model. With `cache_as`, cache its optimised graph, which loads ten times faster."""
    runtime = _runtime()
    # The highest level only helps convolutions, and would tie the graph to one kind of processor.
    level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED

    def optimise(draft: Path) -> None:
        options = _options(level)
        options.optimized_model_filepath = str(draft / "model.onnx")
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        _session(file, options)

    folder = cache_folder() / f"{cache_as}-onnxruntime-{runtime.__version__}-{platform.machine()}"
    return (cache_as and _from_cache(folder, optimise, _as_it_is)) or _session(file, _options(level))


def open_built(source: Path, name: str) -> Any:
    """Open the graph of the weights in the folder `source`. It is built once, and cached under `name`."""

    def build(draft: Path) -> None:
        from memweave.embeddings.graph_builder import build_graph

        build_graph(source, draft, _GRANITE_TOKENS)

    return _made_once(f"{name}-graph", build, _as_it_is)


def _made_once(name: str, make: Callable[[Path], None], load: Callable[[Path], T]) -> T:
    if loaded := _from_cache(cache_folder() / f"{name}-{_GRAPH_VERSION}", make, load):
        return loaded
    import atexit
    import tempfile

    scratch = Path(tempfile.mkdtemp(prefix="memweave-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    make(scratch)
    return load(scratch)


def run_each(work: Callable[[T], R], batches: Sequence[T]) -> list[R]:
    if len(batches) < 2:
        return list(map(work, batches))
    return list(_threads.get().map(work, batches))


def run(session: Any, ids: Sequence[Sequence[int]], segments: Sequence[Sequence[int]] | None = None) -> Any:
    """Run a model on texts of one length."""
    import numpy as np

    tokens = np.array(ids, np.int64)
    inputs = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens) if segments is None else np.array(segments, np.int64),
        "position_ids": np.zeros_like(tokens) + np.arange(tokens.shape[1]),
    }
    return session.run(None, {item.name: inputs[item.name] for item in session.get_inputs()})[0]


def _from_cache(folder: Path, make: Callable[[Path], None], load: Callable[[Path], T]) -> T | None:
    """A cache that is read-only, full or damaged gives None, and so costs only time."""
    try:
        if not folder.is_dir():
            _save(folder, make)
        return load(folder)
    except Exception:
        shutil.rmtree(folder, ignore_errors=True)
        return None


def _save(folder: Path, make: Callable[[Path], None]) -> None:
    import tempfile

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch, "graph")).mkdir()
        make(draft)
        for saved in draft.iterdir():
            with saved.open("rb+") as written:
                os.fsync(written.fileno())
        with contextlib.suppress(OSError):  # another process has saved it meanwhile
            draft.rename(folder)


def _as_it_is(folder: Path) -> Any:
    return _session(folder / "model.onnx", _options(_runtime().GraphOptimizationLevel.ORT_DISABLE_ALL))


def _runtime() -> Any:
    # Official builds report to Microsoft unless this is set before they are imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _options(level: Any) -> Any:
    options = _runtime().SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 1  # one batch to a core is faster than all cores on one batch
    options.log_severity_level = 4
    return options


def _session(file: Path | None, options: Any) -> Any:
    return _runtime().InferenceSession(str(file), options, providers=["CPUExecutionProvider"])


@dataclass(frozen=True, slots=True)
class _Model:
    tokenizer: Tokenizer | TableTokenizer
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
        for row, ids in enumerate(model.tokenizer.ids_of_each(texts)):
            for window in _windows(model, ids):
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
        hub = None if self._folder else BUILT_IN[self.name]
        folder = model_folder(hub, self._downloads) if hub else Path(str(self._folder))
        file = folder / "tokenizer.json"
        if hub is GRANITE:
            table: Tokenizer | TableTokenizer = (
                _made_once(f"{hub.cache_name}-tokens", partial(write_table, file), TableTokenizer)
                if importlib.util.find_spec("tiktoken")
                else Tokenizer(file)
            )
            return _Model(table, open_built(folder, hub.cache_name), _GRANITE_TOKENS, ["cls"], english=False)
        with ThreadPoolExecutor(1, "memweave-tokenizer") as thread:  # a large vocabulary takes a second
            tokenizer = thread.submit(Tokenizer, file)
            if hub is MULTILINGUAL_MINILM or not onnx_file(folder):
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


def _cache_name(folder: Path) -> str:
    weights = (folder / "model.safetensors").resolve()
    version = ascii([weights, weights.stat().st_size, weights.stat().st_mtime_ns])
    return f"folder-{hashlib.sha256(version.encode()).hexdigest()[:16]}"


def _windows(model: _Model, ids: list[int]) -> Iterator[list[int]]:
    """A text past the model's limit is read in parts and averaged, never cut off."""
    start, end = model.tokenizer.start, model.tokenizer.end
    room = model.max_tokens - len(start) - len(end)
    for offset in range(0, len(ids) or 1, room):
        yield [*start, *ids[offset : offset + room], *end]


def _pool(model: _Model, batch: list[tuple[int, list[int]]]) -> NDArray[np.float32]:
    ids = [window for _, window in batch]
    states = run(model.session, ids)
    # Some exports hold their pooling, and give one vector for each text.
    sums: NDArray[np.float32] = states * len(ids[0]) if states.ndim == 2 else pooled(states, model.pooling)
    return sums


def _setting(file: Path, key: str, default: Any) -> Any:
    return (json.loads(file.read_bytes()).get(key) if file.is_file() else None) or default


def _vocabulary(folder: Path) -> int:
    return len(json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"])
