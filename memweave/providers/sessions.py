"""ONNX Runtime sessions that start quickly."""

from __future__ import annotations

import contextlib
import os
import platform
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from memweave.core.forking import PerProcess
from memweave.providers.cores import usable_cores
from memweave.workspace.state import cache_folder

T = TypeVar("T")
R = TypeVar("R")

_GRAPH_VERSION = 1  # raise this with any change to what graph.py builds
_threads = PerProcess(lambda: ThreadPoolExecutor(usable_cores(), "memweave-model"))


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
        from memweave.providers.graph import build_graph, rebuild_graph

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
