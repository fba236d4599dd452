"""Put every model's cosines on one scale, so that each threshold means the same with any of them."""

from __future__ import annotations

from collections.abc import Sequence

from memweave.core.records import QueryVector
from memweave.providers.vectors import cosines
from memweave.search.ranking import tuning
from memweave.text.language import accented_share, english_share


def meanings(
    one: bytes, others: Sequence[bytes | None], model: QueryVector, known: Sequence[float | None] = ()
) -> list[float | None]:
    """How alike `one` is to each of `others`: about 0 if unrelated, and at most 1. `known` are their cosines.

    The multilingual model puts what it half understands near sentences that say nothing, so all such text
    looks alike. That happens more in Vietnamese than in Chinese, and least in English. Taking off each
    text's likeness to those sentences gives all three languages the English model's scale.
    """
    found, baseline = known or cosines(one, others), model.space.baseline
    if model.emptiness is None:
        return [None if cosine is None else (cosine - baseline) / (1 - baseline) for cosine in found]
    own, *empty = (cosine or 0.0 for cosine in cosines(model.emptiness, [one, *others]))
    return [
        None if cosine is None else min(cosine - tuning.EMPTINESS * (own + other), 1)
        for cosine, other in zip(found, empty, strict=True)
    ]


def legibility(text: str, model: QueryVector) -> float:
    """How far the model's vector of `text` can be believed, from 0 to 1.

    An English model finds all Vietnamese alike, and all Chinese too. The multilingual one does the same with
    Vietnamese that is typed without accents.
    """
    return english_share(text) if model.english_only else accented_share(text) if model.emptiness else 1.0
