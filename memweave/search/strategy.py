"""Finding and scoring candidates."""

from __future__ import annotations

import asyncio

from memweave.concurrency import both
from memweave.protocols import IndexView, SearchStrategy
from memweave.records import QueryVector
from memweave.search import tuning
from memweave.search.fusion import fuse
from memweave.search.hits import Hit, best_first, one_for_each_place
from memweave.search.keywords import KeywordScorer, all_terms, query_words
from memweave.search.query import Query
from memweave.types import RawSearchRow

__all__ = ["BUILT_IN", "RawSearchRow", "SearchStrategy", "find"]

BUILT_IN = ("hybrid", "keyword", "vector")


async def find(view: IndexView, query: Query, vector: QueryVector | None) -> list[Hit]:
    limit = max(query.candidates, tuning.MIN_CANDIDATES)

    async def by_keyword() -> tuple[KeywordScorer | None, list[int]]:
        if vector and query.strategy == "vector":
            return None, []
        asked = query_words(query.text)
        scorer = KeywordScorer(asked, await view.statistics(all_terms(asked)))
        return scorer, await view.by_keyword(scorer.lookup_terms(), limit)

    async def by_meaning() -> list[int]:
        return await view.by_vector(vector, limit) if vector else []

    (scorer, matching), nearest = await both(by_keyword(), by_meaning())
    chunks = await view.load({*matching, *nearest}, vector)
    hits = await asyncio.to_thread(fuse, chunks, scorer, vector, query.vector_share)
    return one_for_each_place(best_first(hits))
