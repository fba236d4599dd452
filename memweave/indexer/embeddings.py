"""Compute the vectors of chunks that have none in the cache."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from dataclasses import dataclass

from memweave.config import MemoryConfig
from memweave.core.progress import Progress
from memweave.core.protocols import Index
from memweave.core.records import Passage, QueryVector, VectorSpace
from memweave.exceptions import EmbeddingError, IndexUnavailableError
from memweave.index.compact import rounded
from memweave.providers.embedder import Embedder
from memweave.text.display import count
from memweave.text.language import accented_share

log = logging.getLogger(__name__)

BULK_CHUNKS = 2_000  # fewer take only seconds, so they get the model at its most exact


@dataclass(slots=True)
class VectorCounts:
    cached: int = 0
    computed: int = 0
    pending: int = 0


class VectorIndexer:
    def __init__(self, index: Index, embedder: Embedder, config: MemoryConfig) -> None:
        self._index, self.embedder, self._config = index, embedder, config
        self._filling = asyncio.Lock()
        self._identifying = asyncio.Lock()

    @property
    def busy(self) -> bool:
        return self._filling.locked()

    async def space(self, known: list[VectorSpace]) -> VectorSpace:
        """Make the model's vector space the index's, whose spaces were `known` when this model was chosen.

        This loads the model, and raises EmbeddingError if it cannot.
        """
        async with self._identifying:
            space = await self.embedder.identify(known)
            if known[:1] != [space]:  # another call may have registered it while the model loaded
                known = await self._index.spaces()
                space = await self.embedder.identify(known)
            if known[:1] != [space] and (await self._index.state()).read_only:
                if known:
                    raise EmbeddingError(
                        f"the index holds vectors of {known[0].name} ({known[0].dimensions} dimensions), "
                        f"not of {space.name}; set embedding.model as it is where the index is written"
                    )
            elif known[:1] != [space]:
                if known:
                    was = known[0].name if known[0].name != space.name else "another model of that name"
                    log.warning("the embedding model changed from %s to %s; re-embedding", was, space.name)
                await self._index.use_space(space)
            return space

    async def query(self, space: VectorSpace, text: str) -> QueryVector:
        vector = await self.embedder.query(text)
        with contextlib.suppress(IndexUnavailableError):  # a search must not fail over its statistics
            await self.record_tokens()
        readable = await asyncio.to_thread(self.embedder.readable_share, text)
        if readable is not None:
            return QueryVector(space, vector, True, readable)
        emptiness = await self.embedder.emptiness()
        return QueryVector(space, vector, False, accented_share(text) if emptiness else 1.0, emptiness)

    async def pending(self) -> int:
        """Count the chunks that lack a vector, without loading the model."""
        named = (space for space in await self._index.spaces() if space.name == self.embedder.name)
        if space := next(named, None):
            return (await self._index.backlog(space)).missing
        return (await self._index.totals()).chunks

    async def fill(
        self, space: VectorSpace, counts: VectorCounts, *, most: int | None = None, announce: bool = False
    ) -> None:
        """Embed the chunks that lack a vector, or at most `most` of them.

        `counts` is valid even after an error.
        """
        async with self._filling:
            backlog = await self._index.backlog(space)
            counts.cached, counts.pending = backlog.cached, backlog.missing
            if not backlog.cached and not backlog.missing:
                return
            goal = min(backlog.missing, most or backlog.missing)
            with Progress(
                "Embedding chunks", goal, shown=self._config.progress, announce=announce
            ) as progress:
                await self._embed_missing(space, counts, most, progress, goal)
            await self._index.mark_embedded(space)
            counts.pending = (await self._index.backlog(space)).missing
            counts.cached += max(0, backlog.missing - counts.computed - counts.pending)  # repeated texts

    async def take_over(self, counts: VectorCounts, *, announce: bool) -> None:
        """Become the index's model once all vectors are there. Until then, searches use the old ones."""
        known = await self._index.spaces()
        space = await self.embedder.identify(known)
        if known:
            await self.fill_aside(space, counts, announce=announce)
        await self._index.use_space(space)
        await self._index.mark_embedded(space)

    async def fill_aside(
        self, space: VectorSpace, counts: VectorCounts, *, most: int | None = None, announce: bool = False
    ) -> bool:
        """Like `fill`, for a model that is not the index's. True if `most` was enough."""
        async with self._filling:
            missing = (await self._index.backlog(space)).missing
            goal = min(missing, most or missing)
            with Progress(
                "Embedding chunks", goal, shown=self._config.progress, announce=announce
            ) as progress:
                await self._embed_missing(space, counts, most, progress, goal)
        return goal == missing

    async def record_tokens(self) -> None:
        if tokens := self.embedder.take_tokens_used():
            await self._index.count_tokens(tokens)

    async def _embed_missing(
        self, space: VectorSpace, counts: VectorCounts, most: int | None, progress: Progress, goal: int
    ) -> None:
        embedder = self.embedder.for_bulk() if goal > BULK_CHUNKS else self.embedder
        refusals: list[EmbeddingError] = []
        before, tried = None, 0
        while most is None or tried < most:
            size = min(embedder.batch_size, most - tried if most else embedder.batch_size)
            if not (passages := await self._index.passages(space, before, size)):
                break
            before, tried = passages[-1].chunk_id, tried + len(passages)
            refusals += await self._embed(embedder, space, passages, counts)
            progress.advance(len(passages))
        if refusals:
            log.warning("%s can be found by keyword only: %s", count(len(refusals), "chunk"), refusals[0])

    async def _embed(
        self, embedder: Embedder, space: VectorSpace, passages: list[Passage], counts: VectorCounts
    ) -> list[EmbeddingError]:
        distinct = list({passage.hash: passage for passage in reversed(passages)}.values())
        try:
            answers = await embedder.documents([passage.text for passage in distinct])
        finally:
            await self.record_tokens()
        vectors = {
            key: answer for key, answer in zip(distinct, answers, strict=True) if isinstance(answer, bytes)
        }
        stored = await asyncio.to_thread(rounded, list(vectors.values()))
        await self._index.store_vectors(space, dict(zip(vectors, stored, strict=True)))
        counts.computed += len(vectors)
        counts.pending -= len(vectors)
        return [answer for answer in answers if isinstance(answer, EmbeddingError)]
