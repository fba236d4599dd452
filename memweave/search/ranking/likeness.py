"""How alike two chunks are."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from memweave.core.records import Candidate, QueryVector
from memweave.markdown.plain import plain_text
from memweave.search.ranking import tuning
from memweave.search.ranking.scales import legibility, meanings
from memweave.text.function_words import is_function_word
from memweave.text.words import words


def likeness(one: Candidate, others: Sequence[Candidate], model: QueryVector | None) -> list[float]:
    """Compare `one` with each of `others`, by cosine or, if the model cannot read one, by words."""
    row: Sequence[float | None] = [None] * len(others)
    if model and (vector := believable(one, model)):
        row = meanings(vector, [believable(other, model) for other in others], model)
    is_multilingual = bool(model and model.emptiness)
    return [_blended(m, one, other, is_multilingual) for other, m in zip(others, row, strict=True)]


def believable(chunk: Candidate, model: QueryVector) -> bytes | None:
    return None if legibility(chunk.text, model) < 1 else chunk.vector


def _blended(meaning: float | None, one: Candidate, other: Candidate, is_multilingual: bool) -> float:
    if meaning is None:
        return _shared_words(one, other)
    if not is_multilingual:
        return meaning
    words = tuning.MULTILINGUAL_WORDS * _shared_words(one, other)
    return meaning + (1 - meaning) * (words + tuning.MULTILINGUAL_LIFT)


def _shared_words(one: Candidate, other: Candidate) -> float:
    first, second = content_terms(one.text), content_terms(other.text)
    shared = len(first & second) / math.sqrt(len(first) * len(second)) if first and second else 0.0
    return float(shared**tuning.WORDS_AS_COSINE)


@functools.lru_cache(maxsize=2048)
def content_terms(text: str) -> frozenset[str]:
    return frozenset(word.exact for word in words(plain_text(text)) if not is_function_word(word))
