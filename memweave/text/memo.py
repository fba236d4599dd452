"""Remember what a function gives for each word, since most words of a note have been seen before."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_MOST_WORDS, _LONGEST_CHARS = 1 << 15, 40


class WordMemo(dict[str, T]):
    """Looking a word up calls the function if need be. Unlike `lru_cache`, it keeps no long text."""

    def __init__(self, function: Callable[[str], T]) -> None:
        self._function = function

    def __missing__(self, word: str) -> T:
        value = self._function(word)
        if len(word) <= _LONGEST_CHARS:
            if len(self) >= _MOST_WORDS:
                self.clear()
            self[word] = value
        return value
