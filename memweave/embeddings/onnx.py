"""Local embedding models on ONNX Runtime, with their tokenizers and pooling."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import platform
import shutil
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from memweave.core.concurrency import PerProcess
from memweave.core.names import MULTILINGUAL_MODEL, onnx_file
from memweave.core.system import usable_cores
from memweave.embeddings.base import BuiltinProvider
from memweave.embeddings.download import Downloads, HubModel, model_folder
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

_never_freed: list[object] = []

T = TypeVar("T")
R = TypeVar("R")

_GRAPH_VERSION = 1  # raise this with any change to what graph.py builds
_threads = PerProcess(lambda: ThreadPoolExecutor(usable_cores(), "memweave-model"))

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


def keep_until_exit() -> None:
    """For a short process, since freeing a large vocabulary takes longer than a search."""
    _never_freed.append(_never_freed)  # a cycle under gc.freeze outlives even the interpreter's shutdown


class Tokenizer:
    """Neither pads nor truncates, whatever tokenizer.json asks for."""

    def __init__(self, file: Path) -> None:
        import tokenizers

        loaded = tokenizers.Tokenizer.from_file(str(file))
        self._options: dict[str, Any] = {}
        if hasattr(loaded, "compile"):  # 1.0 and later
            loaded, self._options = loaded.compile(), {"padding": None, "truncation": None}
        else:
            loaded.no_padding()
            loaded.no_truncation()
        self._tokenizer = loaded
        if _never_freed:
            _never_freed.append(loaded)
        marks = self._tokenizer.encode("", **self._options).ids
        self.start, self.end = marks[:-1], marks[-1:]

    def ids(self, text: str) -> list[int]:
        """Return the token ids of `text`, without the special start and end tokens."""
        return list(self._tokenizer.encode(text, add_special_tokens=False, **self._options).ids)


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
    return (cache_as and _from_cache(folder, optimise)) or _session(file, _options(level))


def open_built(source: Path, name: str, config: dict[str, Any] | None = None) -> Any:
    """Open the graph of the BERT weights in `source`. It is built once, and cached under `name`.

    `source` is a model's folder, or with `config` its float ONNX file.
    """

    def build(draft: Path) -> None:
        from memweave.embeddings.graph_builder import build_graph, rebuild_graph

        return rebuild_graph(source, config, draft) if config else build_graph(source, draft)

    if session := _from_cache(built_folder(name), build):
        return session
    import atexit
    import tempfile

    scratch = Path(tempfile.mkdtemp(prefix="memweave-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    build(scratch)
    return _as_it_is(scratch)


def built_folder(name: str) -> Path:
    return cache_folder() / f"{name}-graph-{_GRAPH_VERSION}"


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


def _from_cache(folder: Path, make: Callable[[Path], None]) -> Any:
    """A cache that is read-only, full or damaged gives None, and so costs only time."""
    try:
        if not folder.is_dir():
            _save(folder, make)
        return _as_it_is(folder)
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

        folder = model_folder(MINILM, self._downloads)
        session = open_built(folder / "onnx/model.onnx", MINILM.cache_name, _MINILM_SHAPE)
        return _Model(Tokenizer(folder / "tokenizer.json"), session, MINILM_TOKENS, ["mean"], english=True)


def is_at_hand(model: HubModel, *, built: bool) -> bool:
    """Whether a model loads with no download and, with `built`, without building its graph first."""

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

    ids = [window for _, window in batch]
    states = run(model.session, ids)
    # Some exports hold their pooling, and give one vector for each text.
    sums: NDArray[np.float32] = states * len(ids[0]) if states.ndim == 2 else pooled(states, model.pooling)
    return sums


def _setting(file: Path, key: str, default: Any) -> Any:
    return (json.loads(file.read_bytes()).get(key) if file.is_file() else None) or default


def _vocabulary(folder: Path) -> int:
    return len(json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"])
