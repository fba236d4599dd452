"""A candidate on its way through the ranking."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from memweave.records import Candidate

DIGITS = 6  # finer differences are rounding noise


@dataclass(frozen=True, slots=True)
class Hit:
    chunk: Candidate
    score: float
    vector_score: float | None = None
    text_score: float | None = None
    parts: Mapping[str, float] = field(default_factory=dict)  # what --explain shows

    def scaled(self, name: str, factor: float) -> Hit:
        return replace(self, score=self.score * factor, parts={**self.parts, name: factor})


def best_first(hits: Iterable[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: (-round(hit.score, DIGITS), hit.chunk.path, hit.chunk.position))


def one_for_each_place(hits: Iterable[Hit]) -> list[Hit]:
    """Of the pieces of one long line, keep the first."""
    places: dict[tuple[str, int, int], Hit] = {}
    for hit in hits:
        places.setdefault((hit.chunk.path, hit.chunk.start_line, hit.chunk.end_line), hit)
    return list(places.values())
