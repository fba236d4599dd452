"""Chunk sizes and the reader's version.

They are kept apart so that most searches need not import the parser.
"""

from __future__ import annotations

from typing import NamedTuple

# Raise this with any change to what a note's chunks or records are: indexes then read their files again.
READER_VERSION = 14
CACHED_CHARS = 600  # parsed lines are cached by number, so long ones would take too much memory
CONTEXT_TOKENS = 24  # for the headings in front of a passage; more would outweigh a short line


class ChunkSize(NamedTuple):
    tokens: int
    overlap: int

    def within(self, model_limit: int | None) -> ChunkSize:
        """Shrink the size to fit a model's limit, with room for headings and its special tokens."""
        if model_limit is None:
            return self
        tokens = min(self.tokens, model_limit - CONTEXT_TOKENS - 4)
        return ChunkSize(tokens, self.overlap * tokens // self.tokens)
