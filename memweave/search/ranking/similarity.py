"""How similar two texts are, on one scale for all models."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from memweave.core.records import Candidate, QueryVector
from memweave.embeddings.base import cosines
from memweave.markdown.inline import plain_text
from memweave.search.ranking import params
from memweave.text.language import accented_share, english_share
from memweave.text.tokenizer import is_function_word, words


def calibrated_cosines(
    one: bytes, others: Sequence[bytes | None], model: QueryVector, known: Sequence[float | None] = ()
) -> list[float | None]:
    """How alike `one` is to each of `others`: about 0 if unrelated, and at most 1. `known` are their cosines.

    The multilingual model puts what it half understands near sentences that say nothing, so all such text
    looks alike. That happens more in Vietnamese than in Chinese, and least in English. Taking off each
    text's similarity to those sentences gives all three languages the English model's scale.
    """
    found, baseline = known or cosines(one, others), model.space.baseline
    if model.centroid is None:
        return [None if cosine is None else (cosine - baseline) / (1 - baseline) for cosine in found]
    own, *empty = (cosine or 0.0 for cosine in cosines(model.centroid, [one, *others]))
    return [
        None if cosine is None else min(cosine - params.CENTROID_SHARE * (own + other), 1)
        for cosine, other in zip(found, empty, strict=True)
    ]


def legibility(text: str, model: QueryVector) -> float:
    """How far the model's vector of `text` can be believed, from 0 to 1.

    An English model finds all Vietnamese alike, and all Chinese too. The multilingual one does the same with
    Vietnamese that is typed without accents.
    """
    return english_share(text) if model.english_only else accented_share(text) if model.centroid else 1.0


def similarities_to(one: Candidate, others: Sequence[Candidate], model: QueryVector | None) -> list[float]:
    """Compare `one` with each of `others`, by cosine or, if the model cannot read one, by words."""
    row: Sequence[float | None] = [None] * len(others)
    if model and (vector := believable(one, model)):
        row = calibrated_cosines(vector, [believable(other, model) for other in others], model)
    is_multilingual = bool(model and model.centroid)
    return [_blended(m, one, other, is_multilingual) for other, m in zip(others, row, strict=True)]


def believable(chunk: Candidate, model: QueryVector) -> bytes | None:
    return None if legibility(chunk.text, model) < 1 else chunk.vector


def _blended(meaning: float | None, one: Candidate, other: Candidate, is_multilingual: bool) -> float:
    if meaning is None:
        return _shared_words(one, other)
    if not is_multilingual:
        return meaning
    words = params.MULTILINGUAL_WORDS * _shared_words(one, other)
    return meaning + (1 - meaning) * (words + params.MULTILINGUAL_LIFT)


def _shared_words(one: Candidate, other: Candidate) -> float:
    first, second = content_terms(one.text), content_terms(other.text)
    shared = len(first & second) / math.sqrt(len(first) * len(second)) if first and second else 0.0
    return float(shared**params.WORDS_AS_COSINE)


@functools.lru_cache(maxsize=2048)
def content_terms(text: str) -> frozenset[str]:
    return frozenset(word.exact for word in words(plain_text(text)) if not is_function_word(word))
