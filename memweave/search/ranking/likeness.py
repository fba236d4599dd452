"""How alike two chunks are."""

from __future__ import annotations

import functools
import math

from memweave.core.records import Candidate, QueryVector
from memweave.providers.vectors import cosines
from memweave.search.ranking import tuning
from memweave.text.function_words import is_function_word
from memweave.text.language import english_share
from memweave.text.words import words


def likeness(one: Candidate, others: list[Candidate], model: QueryVector | None) -> list[float]:
    """Compare `one` with each of `others`: by cosine if the model can read both, else by shared words."""
    if model is None or (vector := believable(one, model)) is None:
        return [_shared_words(one, other) for other in others]
    baseline = model.space.baseline
    similarities = cosines(vector, [believable(other, model) for other in others])
    return [
        _shared_words(one, other) if cosine is None else (cosine - baseline) / (1 - baseline)
        for other, cosine in zip(others, similarities, strict=True)
    ]


def believable(chunk: Candidate, model: QueryVector) -> bytes | None:
    return None if model.english_only and english_share(chunk.text) < 1 else chunk.vector


def _shared_words(one: Candidate, other: Candidate) -> float:
    first, second = content_terms(one.text), content_terms(other.text)
    shared = len(first & second) / math.sqrt(len(first) * len(second)) if first and second else 0.0
    return float(shared**tuning.WORDS_AS_COSINE)


@functools.lru_cache(maxsize=2048)
def content_terms(text: str) -> frozenset[str]:
    return frozenset(word.exact for word in words(text) if not is_function_word(word))
