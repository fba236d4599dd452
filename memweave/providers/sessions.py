"""ONNX Runtime sessions that start quickly."""

from __future__ import annotations

import contextlib
import os
import platform
import shutil
from pathlib import Path
from typing import Any

from memweave.workspace.state import cache_folder


def open_session(file: Path | None, *, cache_as: str | None = None) -> Any:
    """Open a model. With `cache_as`, cache its optimised graph, which loads ten times faster."""
    # Official builds report to Microsoft unless this is set before they are imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    # The highest level only helps convolutions, and would tie the graph to one kind of processor.
    levels = onnxruntime.GraphOptimizationLevel
    if cache_as:
        folder = cache_folder() / f"{cache_as}-onnxruntime-{onnxruntime.__version__}-{platform.machine()}"
        try:
            if not folder.is_dir():
                _save_graph(file, folder, levels.ORT_ENABLE_EXTENDED)
            return _session(folder / "model.onnx", _options(levels.ORT_DISABLE_ALL))
        except Exception:  # a cache that is read-only, full or damaged costs only time
            shutil.rmtree(folder, ignore_errors=True)
    return _session(file, _options(levels.ORT_ENABLE_EXTENDED))


def _save_graph(file: Path | None, folder: Path, level: Any) -> None:
    import tempfile

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch, "graph")).mkdir()
        options = _options(level)
        options.optimized_model_filepath = str(draft / "model.onnx")
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        _session(file, options)
        for saved in draft.iterdir():
            with saved.open("rb+") as written:
                os.fsync(written.fileno())
        with contextlib.suppress(OSError):  # another process has saved it meanwhile
            draft.rename(folder)


def _options(level: Any) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 1  # one batch to a core is faster than all cores on one batch
    options.log_severity_level = 4
    return options


def _session(file: Path | None, options: Any) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])
