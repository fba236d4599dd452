"""How similar two texts are, on one scale for all models."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

from memweave.core.records import Candidate, QueryVector
from memweave.embeddings.base import as_rows, cosine, dot_products, mean, pack
from memweave.markdown.inline import plain_text
from memweave.search.query import ParsedQuery
from memweave.search.ranking import params
from memweave.search.ranking.score import Column
from memweave.text.language import english_share
from memweave.text.tokenizer import is_function_word, words


def similarities(one: bytes, others: Sequence[bytes | None], model: QueryVector) -> list[float | None]:
    """How alike `one` is to each of `others`: about 0 if unrelated, and at most 1."""
    return [
        None if math.isnan(found) else found
        for found in model.scale.similarity(dot_products(one, others)).tolist()
    ]


def topic_vector(query: QueryVector, question: ParsedQuery) -> QueryVector:
    """The query without a part of what all questions share, so that it finds its topic and not their like."""
    if not (share := _asking_share(query, question)):
        return query
    whole, asking = as_rows([query.vector, query.scale.asking], len(query.vector)).astype(float)
    return replace(query, vector=pack([whole - share * asking], 1, None, "")[0])


def relevances(
    query: QueryVector, question: ParsedQuery, others: Sequence[bytes | None]
) -> tuple[Column, Column]:
    """The query's cosines with `others`, and the similarities of their topics.

    Much of a vector says only that its text asks or chats, and small talk would be near to every query. So
    that part is discounted on both sides, and a text that has little else is compared by that little.
    """
    scale, share = query.scale, _asking_share(query, question)
    whole = dot_products(query.vector, others)
    if not scale.asking:
        return whole, scale.similarity(whole)
    asking = dot_products(scale.asking, others)
    lift = params.VAGUENESS * (cosine(query.vector, scale.asking) - scale.usual_asking)
    topic = (1 - scale.usual_asking**2) / (1 - asking**2).clip(params.LEAST_TOPIC)
    return whole, scale.similarity(whole - share * (asking - scale.usual_asking) + lift) * topic**0.5


def feedback(vectors: Sequence[bytes], model: QueryVector) -> Column:
    """Pseudo-relevance feedback. `vectors` come best first, and each loses by being unlike the first few."""
    leans = dot_products(mean(vectors[: params.FEEDBACK_LINES]), vectors) - dot_products(
        mean(vectors), vectors
    )
    gains: Column = params.FEEDBACK * model.scale.slope * (leans - leans[: params.FEEDBACK_LINES].mean())
    return gains


def _asking_share(query: QueryVector, question: ParsedQuery) -> float:
    share = params.REQUEST_ASKING if question.about == "user" else params.ASKING
    return share * max(cosine(query.vector, query.scale.asking), 0)


def legibility(text: str, model: QueryVector) -> float:
    """How far the model's vector of `text` can be believed. An English model finds all Chinese alike."""
    return english_share(text) if model.english_only else 1.0


def similarities_to(one: Candidate, others: Sequence[Candidate], model: QueryVector | None) -> list[float]:
    """Compare `one` with each of `others`, by cosine or, if the model cannot read one, by words."""
    row: Sequence[float | None] = [None] * len(others)
    if model and (vector := believable(one, model)):
        row = similarities(vector, [believable(other, model) for other in others], model)
    return [_shared_words(one, other) if m is None else m for other, m in zip(others, row, strict=True)]


def believable(chunk: Candidate, model: QueryVector) -> bytes | None:
    return None if legibility(chunk.text, model) < 1 else chunk.vector


def _shared_words(one: Candidate, other: Candidate) -> float:
    first, second = content_terms(one.text), content_terms(other.text)
    shared = len(first & second) / math.sqrt(len(first) * len(second)) if first and second else 0.0
    return float(shared**params.WORDS_AS_COSINE)


@functools.lru_cache(maxsize=2048)
def content_terms(text: str) -> frozenset[str]:
    return frozenset(word.exact for word in words(plain_text(text)) if not is_function_word(word))
