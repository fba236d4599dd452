"""Choose the embedding model, and compute the vectors of chunks that have none.

The choice is the index's own list of vector spaces, so all processes and machines that share it agree.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from memweave.config import MemoryConfig
from memweave.core.concurrency import in_daemon_thread
from memweave.core.filters import Filters
from memweave.core.progress import Progress
from memweave.core.protocols import Index
from memweave.core.records import FOREIGN_MARK, Passage, QueryVector, VectorSpace
from memweave.embeddings.embedder import Embedder
from memweave.embeddings.onnx import MULTILINGUAL, is_at_hand
from memweave.exceptions import EmbeddingError, IndexUnavailableError, MemWeaveError, ModelUnavailableError
from memweave.index.quantization import rounded
from memweave.text.display import count
from memweave.text.language import accented_share

log = logging.getLogger(__name__)

BULK_CHUNKS = 2_000  # fewer take only seconds, so they get the model at its most exact

_SHARE, _LEAST_LINES = 0.2, 20  # of foreign lines; more than half is enough with any number
_RETRY_SECONDS = 300
_MOST_BORROWED = 2000  # chunks; more would keep a query waiting for long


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
        centroid = await self.embedder.centroid()
        return QueryVector(space, vector, False, accented_share(text) if centroid else 1.0, centroid)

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


async def foreign_share(index: Index) -> float:
    """The share of lines that are not English, or 0 if those are too few to need a multilingual model."""
    async with index.view(Filters(all_scopes=True)) as view:
        statistics = await view.statistics([FOREIGN_MARK])
    foreign = statistics.frequency.get(FOREIGN_MARK, 0)
    share = foreign / max(statistics.chunks, 1)
    return share if share > 0.5 or (share >= _SHARE and foreign >= _LEAST_LINES) else 0.0


class ModelSelector:
    def __init__(self, index: Index, config: MemoryConfig, first: Embedder, second: Embedder | None) -> None:
        """`second` is the multilingual model, if the settings allow a move to it."""
        self._index, self._config = index, config
        self.current = self._first = VectorIndexer(index, first, config)
        self._second = VectorIndexer(index, second, config) if second else None
        self._moving = asyncio.Lock()
        self._share: tuple[int | None, float] = None, 0.0  # of foreign lines, in a generation of the index
        self._background: asyncio.Task[None] | None = None
        self._not_before, self._announced, self._loaded = 0.0, False, False

    @property
    def may_move(self) -> bool:
        return self._second not in (None, self.current)

    def maker_of(self, space: VectorSpace) -> VectorIndexer:
        return self._second if self._second and space.name == self._second.embedder.name else self._first

    def keep_choice_of(self, other: ModelSelector) -> None:
        self.current = self._second if self._second and not other.may_move else self._first

    async def follow(self) -> list[VectorSpace]:
        """Take the model that the index last used, and return the index's spaces."""
        known = await self._index.spaces()
        ours = (self.maker_of(space) for space in known if self.maker_of(space).embedder.name == space.name)
        self.current = next(ours, self.current)
        return known

    async def require(self) -> list[VectorSpace]:
        """Like `follow`, but raises ModelUnavailableError if the index's model is yet to be downloaded."""
        known = await self.follow()
        if self.current is self._second and not await self._is_at_hand():
            advice = "it is being downloaded" if self._start(self._load) else "`mem index` downloads it"
            name = self.current.embedder.name
            raise ModelUnavailableError(f"this workspace uses {name} ({MULTILINGUAL.megabytes} MB); {advice}")
        return known

    async def space(self) -> VectorSpace:
        """The chosen model's space. Raises EmbeddingError if that model cannot be used now."""
        known = await self.require()
        return await self.current.space(known)

    async def settle(self, counts: VectorCounts, *, announce: bool) -> None:
        """Download the model that the text calls for and move to it, however long that takes."""
        await self.follow()
        try:
            if self.current is self._second:
                await self._load()
            elif share := await self._need():
                await self._move(share, counts, announce=announce)
        except ModelUnavailableError as error:
            log.warning("%s; other languages are found by keyword only until then", error)

    async def reconsider(self, most: int) -> bool:
        """Move now if that takes no download and at most `most` embeddings. True if it has moved."""
        if self._moving.locked() or not (share := await self._need()):
            return False
        known = await self.follow()
        if not self.may_move:  # another process has moved it
            return False
        assert self._second
        if await self._is_at_hand() and (not known or await self._second.pending() <= most):
            if time.monotonic() >= self._not_before:
                await self._guarded(lambda: self._move(share, VectorCounts()))
        elif not self._start(lambda: self._move(share, VectorCounts())) and not self._announced:
            self._announced = True
            log.warning(
                "%s; `mem index` would let it be found by meaning%s", _described(share), await self._cost()
            )
        return not self.may_move

    async def borrow(self, most: int) -> VectorSpace | None:
        """For a foreign query over English notes: the multilingual model's space, if that comes cheaply.

        The workspace keeps its model. Machines that share an index must rank alike, so they never borrow.
        """
        config = self._config
        if not (self._second and self.may_move and config.backend == "sqlite"):
            return None
        if self._moving.locked() or not await self._is_at_hand():
            return None
        if not 0 < (await self._index.totals()).chunks <= _MOST_BORROWED:
            return None
        space = await self._second.embedder.identify(await self._index.spaces())
        return space if await self._second.fill_aside(space, VectorCounts(), most=most) else None

    async def close(self) -> None:
        if self._background:
            self._background.cancel()
            await asyncio.gather(self._background, return_exceptions=True)
        for model in filter(None, (self._first, self._second)):
            await asyncio.to_thread(model.embedder.close)

    async def _need(self) -> float:
        if not self.may_move or (state := await self._index.state()).read_only:
            return 0.0
        if self._share[0] != state.generation:
            self._share = state.generation, await foreign_share(self._index)
        return self._share[1]

    async def _move(self, share: float, counts: VectorCounts, *, announce: bool = False) -> None:
        assert self._second
        async with self._moving:
            if self.may_move:
                self._announced = True
                log.warning(
                    "%s; moving to the model %s%s",
                    _described(share),
                    self._second.embedder.name,
                    await self._cost(),
                )
                await self._load()
                await self._second.take_over(counts, announce=announce)
                self.current = self._second
                self._first.embedder.close()

    async def _load(self) -> None:
        assert self._second
        await in_daemon_thread(self._second.embedder.load)
        self._loaded = True

    def _start(self, work: Callable[[], Awaitable[None]]) -> bool:
        """Run `work` in the background unless it runs or has just failed. False if that is not allowed."""
        if self._config.unattended or not self._config.embedding.background_download:
            return False
        if (self._background is None or self._background.done()) and time.monotonic() >= self._not_before:
            self._background = asyncio.create_task(self._guarded(work))
        return True

    async def _guarded(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except MemWeaveError as error:
            self._not_before = time.monotonic() + _RETRY_SECONDS
            log.warning("%s; other languages are found by keyword only until then", error)

    async def _is_at_hand(self) -> bool:
        return self._loaded or await asyncio.to_thread(
            is_at_hand, MULTILINGUAL, built=self._config.unattended
        )

    async def _cost(self) -> str:
        is_here = await asyncio.to_thread(is_at_hand, MULTILINGUAL, built=False)
        return "" if is_here else f" (a download of {MULTILINGUAL.megabytes} MB, once)"


def _described(share: float) -> str:
    return f"{share:.0%} of this memory is not in English"
