"""Support both tokenizers 0.x and 1.x."""

from __future__ import annotations

from pathlib import Path
from typing import Any

_never_freed: list[object] = []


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
