"""The rules under which a file was cut. Apart from the parser, which most searches need not load."""

from __future__ import annotations

from typing import NamedTuple

# Raise this with any change to what a note's chunks or records are: indexes then read their files again.
READER_VERSION = 1
CONTEXT_TOKENS = 24  # of headings in front of a passage; more would drown a short line


class ChunkSize(NamedTuple):
    tokens: int
    overlap: int

    def within(self, model_limit: int | None) -> ChunkSize:
        """Leave the model room for the headings and its own start and end marks."""
        if model_limit is None:
            return self
        tokens = min(self.tokens, model_limit - CONTEXT_TOKENS - 4)
        return ChunkSize(tokens, self.overlap * tokens // self.tokens)
