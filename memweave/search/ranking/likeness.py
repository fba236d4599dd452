"""How alike two chunks are."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from memweave.core.records import Candidate, QueryVector
from memweave.markdown.plain import plain_text
from memweave.providers.vectors import cosines
from memweave.search.ranking import tuning
from memweave.text.function_words import is_function_word
from memweave.text.language import english_share
from memweave.text.words import words


def likeness(one: Candidate, others: Sequence[Candidate], model: QueryVector | None) -> list[float]:
    return likenesses([one], others, model)[0]


def likenesses(
    some: Sequence[Candidate], others: Sequence[Candidate], model: QueryVector | None
) -> list[list[float]]:
    """Compare each of `some` with each of `others`, by cosine or, if the model cannot read one, by words."""
    vectors = [believable(other, model) if model else None for other in others]
    baseline, table = model.space.baseline if model else 0, []
    for one in some:
        vector = believable(one, model) if model else None
        row = zip(others, cosines(vector, vectors) if vector else [None] * len(others), strict=True)
        table.append(
            [_shared_words(one, o) if c is None else (c - baseline) / (1 - baseline) for o, c in row]
        )
    return table


def believable(chunk: Candidate, model: QueryVector) -> bytes | None:
    return None if model.english_only and english_share(chunk.text) < 1 else chunk.vector


def _shared_words(one: Candidate, other: Candidate) -> float:
    first, second = content_terms(one.text), content_terms(other.text)
    shared = len(first & second) / math.sqrt(len(first) * len(second)) if first and second else 0.0
    return float(shared**tuning.WORDS_AS_COSINE)


@functools.lru_cache(maxsize=2048)
def content_terms(text: str) -> frozenset[str]:
    return frozenset(word.exact for word in words(plain_text(text)) if not is_function_word(word))
