"""Compute the vectors of chunks that have none, and move an index from an earlier default model.

The index's own list of vector spaces says which model is in use, so all processes that share it agree.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from memweave.config import MemoryConfig
from memweave.core.concurrency import Batcher, NamedLocks, in_daemon_thread, off_loop, on_loop
from memweave.core.names import DEFAULT_MODEL, EARLIER_DEFAULTS
from memweave.core.progress import Progress
from memweave.core.protocols import Index
from memweave.core.records import Passage, QueryVector, VectorSpace
from memweave.embeddings.embedder import Embedder, make_built_in
from memweave.exceptions import EmbeddingError, IndexUnavailableError, MemWeaveError, ModelUnavailableError
from memweave.index.quantization import rounded
from memweave.text.display import count

log = logging.getLogger(__name__)

_RETRY_SECONDS = 300


@dataclass(slots=True)
class VectorCounts:
    cached: int = 0
    computed: int = 0
    pending: int = 0


class VectorIndexer:
    def __init__(self, index: Index, embedder: Embedder, config: MemoryConfig) -> None:
        self._index, self.embedder, self._config = index, embedder, config
        self._filling = asyncio.Lock()
        self._owners = NamedLocks()
        self._store, self._mark = Batcher(self._store_all), Batcher(self._mark_all)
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
        vector, scale = await self.embedder.query(text), await self.embedder.scale(space)
        with contextlib.suppress(IndexUnavailableError):  # a search must not fail over its statistics
            await self.record_tokens()
        english = self.embedder.reads_only_english
        readable = await off_loop(lambda: self.embedder.readable_share(text)) if english else 1.0
        return QueryVector(space, vector, scale, english, readable)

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
                await self._embed_missing(space, counts, most, progress.advance)
            await self._index.mark_embedded(space)
            counts.pending = (await self._index.backlog(space)).missing
            counts.cached += max(0, backlog.missing - counts.computed - counts.pending)  # repeated texts

    async def fill_for(self, space: VectorSpace, owners: Iterable[str], counts: VectorCounts) -> None:
        """Embed the chunks of some users, where "" stands for the shared ones, and wait for no others."""
        for owner in owners:
            async with self._owners[owner]:
                await self._embed_missing(space, counts, None, lambda _: None, owner)
        await self._mark(space)

    async def take_over(self, counts: VectorCounts, *, announce: bool) -> None:
        """Become the index's model once all vectors are there. Until then, searches use the old ones."""
        space = await self.embedder.identify(await self._index.spaces())
        await self._index.use_space(space, False)
        await self.fill(space, counts, announce=announce)
        await self._index.use_space(space)

    async def record_tokens(self) -> None:
        if tokens := self.embedder.take_tokens_used():
            await on_loop(lambda: self._index.count_tokens(tokens))

    async def _embed_missing(
        self,
        space: VectorSpace,
        counts: VectorCounts,
        most: int | None,
        advance: Callable[[int], None],
        owner: str | None = None,
    ) -> None:
        embedder = self.embedder
        refusals: list[EmbeddingError] = []
        before, tried = None, 0
        running: set[asyncio.Task[None]] = set()

        async def work(passages: list[Passage]) -> None:
            refusals.extend(await self._embed(space, passages, counts))
            advance(len(passages))

        try:
            while most is None or tried < most:
                size = min(embedder.batch_size, most - tried if most else embedder.batch_size)
                if passages := await self._index.passages(space, before, size, owner):
                    before, tried = passages[-1].chunk_id, tried + len(passages)
                    running.add(asyncio.create_task(work(passages)))
                if len(passages) < size:
                    break
                if len(running) == embedder.batches_at_once:
                    done, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                    await asyncio.gather(*done)
            await asyncio.gather(*running)
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
        if refusals:
            log.warning("%s can be found by keyword only: %s", count(len(refusals), "chunk"), refusals[0])

    async def _embed(
        self, space: VectorSpace, passages: list[Passage], counts: VectorCounts
    ) -> list[EmbeddingError]:
        distinct = list({passage.hash: passage for passage in reversed(passages)}.values())
        try:
            answers = await self.embedder.documents([passage.text for passage in distinct])
        finally:
            await self.record_tokens()
        vectors = {
            key: answer for key, answer in zip(distinct, answers, strict=True) if isinstance(answer, bytes)
        }
        await self._store((space, vectors))
        counts.computed += len(vectors)
        counts.pending -= len(vectors)
        return [answer for answer in answers if isinstance(answer, EmbeddingError)]

    async def _store_all(self, batches: list[tuple[VectorSpace, dict[Passage, bytes]]]) -> None:
        for space in {space for space, _ in batches}:
            by_hash = {item[0].hash: item for of, some in batches if of == space for item in some.items()}
            vectors = dict(by_hash.values())
            stored = await asyncio.to_thread(rounded, list(vectors.values()))
            await self._index.store_vectors(space, dict(zip(vectors, stored, strict=True)))

    async def _mark_all(self, spaces: list[VectorSpace]) -> None:
        for space in set(spaces):
            await self._index.mark_embedded(space)


class Models:
    """The model of the settings and, while the index is yet to move to the default, the one that made it."""

    def __init__(self, index: Index, config: MemoryConfig, embedder: Embedder) -> None:
        self._index, self._config = index, config
        self.current = self._wanted = VectorIndexer(index, embedder, config)
        is_default = embedder.kind == "onnx" and embedder.name.startswith(DEFAULT_MODEL)
        earlier = (make_built_in(name, config) for name in EARLIER_DEFAULTS if is_default)
        self._earlier = {old.name: VectorIndexer(index, old, config) for old in earlier}
        self._moving = asyncio.Lock()
        self._background: asyncio.Task[None] | None = None
        self._not_before, self._is_told = 0.0, False

    @property
    def notice(self) -> str | None:
        if self.current is self._wanted:
            return None
        return (
            f"this index uses the model {self.current.embedder.name}; `mem index` moves it to {DEFAULT_MODEL}"
        )

    def maker_of(self, space: VectorSpace) -> VectorIndexer:
        return self._earlier.get(space.name, self._wanted)

    async def follow(self) -> list[VectorSpace]:
        """Take the model that the index last used, and return the index's spaces."""
        known = await self._index.spaces()
        self.current = self.maker_of(known[0]) if known else self._wanted
        return known

    async def space(self) -> VectorSpace:
        """The current model's space. Raises EmbeddingError if that model cannot be used now."""
        known = await self.follow()
        if self.notice and not (self._is_told or self._config.unattended or self._background):
            self._is_told = True
            log.warning("%s", self.notice)
        return await self.current.space(known)

    async def for_rebuild(self) -> Embedder:
        """An index is never rebuilt for a model that cannot be had, while its own is at hand."""
        await self.follow()
        return (self._wanted if self.notice is None or await self._download() else self.current).embedder

    async def move(self, counts: VectorCounts, *, announce: bool) -> None:
        """Move the index to the default model if that is due, however long it takes."""
        async with self._moving:
            if await self._is_due():
                self._is_told = True
                log.warning(
                    "moving the index from the model %s to %s", self.current.embedder.name, DEFAULT_MODEL
                )
                if await self._download():
                    await self._wanted.take_over(counts, announce=announce)
                    await self.follow()
                    for earlier in self._earlier.values():
                        earlier.embedder.close()

    async def move_in_background(self) -> None:
        is_idle = (
            self._background is None or self._background.done()
        ) and time.monotonic() >= self._not_before
        if is_idle and self._config.embedding.background_download and await self._is_due():
            self._background = asyncio.create_task(self._move_or_warn())

    async def close(self) -> None:
        if self._background:
            self._background.cancel()
            await asyncio.gather(self._background, return_exceptions=True)
        for model in (self._wanted, *self._earlier.values()):
            await asyncio.to_thread(model.embedder.close)

    async def _is_due(self) -> bool:
        await self.follow()
        return bool(self.notice) and not (self._config.unattended or (await self._index.state()).read_only)

    async def _download(self) -> bool:
        try:
            await in_daemon_thread(self._wanted.embedder.load)  # closing must not wait for it
        except ModelUnavailableError as error:
            log.warning("%s; the index keeps its model until then", error)
            return False
        return True

    async def _move_or_warn(self) -> None:
        try:
            await self.move(VectorCounts(), announce=False)
        except MemWeaveError as error:
            log.warning("%s; the index keeps its model for now", error)
        self._not_before = time.monotonic() + _RETRY_SECONDS
