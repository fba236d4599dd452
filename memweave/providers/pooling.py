"""Make one vector from a text's token vectors, in the way that a model's folder asks for."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from memweave.exceptions import ConfigError

# Older sentence-transformers save a flag for each mode, and newer ones its name under "pooling_mode".
_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}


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
