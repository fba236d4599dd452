"""The entry points of indexing: explicit runs, syncing before a search or after a write, and erasure."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Awaitable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from memweave.core.concurrency import Batcher, both
from memweave.core.protocols import Index
from memweave.core.records import QueryVector, VectorSpace
from memweave.core.request_context import caveat
from memweave.embeddings.embedder import Embedder
from memweave.embeddings.onnx import MINILM_TOKENS
from memweave.exceptions import (
    CorruptIndexError,
    EmbeddingError,
    IndexUnavailableError,
    ReadOnlyError,
    StorageError,
)
from memweave.index.factory import with_recovery
from memweave.indexer.change_tracker import ChangeTracker
from memweave.indexer.files import FileCounts, FileIndexer
from memweave.indexer.vectors import Models, VectorCounts, VectorIndexer
from memweave.markdown.version import ChunkSize
from memweave.text.display import count
from memweave.types import IndexResult
from memweave.workspace.atomic import Save, contents, save
from memweave.workspace.discovery import Scan
from memweave.workspace.workspace import Workspace

log = logging.getLogger(__name__)
T = TypeVar("T")

# A search first embeds a backlog of up to some seconds' work. Of a larger one it embeds only a few chunks.
_SMALL_BACKLOG = 2_000
_SHARE_OF_LARGE_BACKLOG = 64
_REBUILD_ATTEMPTS = 10
_fixed: dict[tuple[str, tuple[str, ...]], list[bytes]] = {}  # by vector space, for all workspaces

_OTHER_FILES = (
    "the notes in this folder differ from the indexed ones: {}. To search that index all the same, set "
    "postgres.read_only; to index these notes by themselves, give them another workspace_id"
)
_TEMPORARY_FILES = ".????????.memweave-tmp"


class Indexer:
    def __init__(self, workspace: Workspace, index: Index, embedder: Embedder | None) -> None:
        self.workspace, self._index = workspace, index
        self._settled: tuple[int, VectorSpace] | None = None  # a generation in which no vector was missing
        self._generation: int | None = None  # of the index, if the last sync found nothing to do
        self._agreeing: tuple[str, int] | None = None  # the last scan and index that were found alike
        self._config = config = workspace.config
        size = ChunkSize(config.chunking.tokens, config.chunking.overlap)
        self.files = FileIndexer(
            workspace, index, size.within(embedder.max_tokens if embedder else MINILM_TOKENS)
        )
        self.models = Models(index, config, embedder) if embedder else None
        self._most_embedded = _SHARE_OF_LARGE_BACKLOG if config.unattended else _SMALL_BACKLOG
        self.tracker = ChangeTracker(workspace, index, self.files)
        self._refresh = Batcher[None, FileCounts](lambda _: self.tracker.refresh())
        self.is_watched = False  # a watcher then works off any backlog

    @property
    def embedder(self) -> Embedder | None:
        return self.models.current.embedder if self.models else None

    @property
    def model(self) -> str | None:
        return self.embedder.name if self.embedder else None

    async def index(self, *, force: bool = False, quiet: bool = False) -> IndexResult:
        started = time.monotonic()
        refresh = self.tracker.refresh(scan=True) if quiet else self.files.refresh(force=force, announce=True)
        return await self._with_vectors(await refresh, started, quiet)

    async def rebuild(self, *, take_over: bool = False, attempts: int = _REBUILD_ATTEMPTS) -> IndexResult:
        embedder = self.embedder
        with contextlib.suppress(CorruptIndexError):
            embedder = await self.models.for_rebuild() if self.models else None
        try:
            async with self._index.rebuilding(take_over=take_over) as fresh:
                builder = Indexer(self.workspace, fresh, embedder)
                builder.files.successors = self.files.successors
                return await builder.index()
        except CorruptIndexError:
            if attempts == 1:
                raise
        log.warning("the new index was deleted, as a purge does; starting the rebuild again")
        return await self.rebuild(take_over=take_over, attempts=attempts - 1)

    async def pending(self) -> int:
        if self.models is None:
            return 0
        await self.models.follow()
        return await self.models.current.pending()

    async def sync(self, *, always: bool = False) -> bool:
        """Index changed files.

        Returns False if `sync.on_search` is off, or this process may only read the index.
        """
        if not (always or self._config.sync.on_search):
            return False
        try:
            self._generation = (await self._refresh()).generation
        except ReadOnlyError as error:
            if always:
                raise
            if not self._config.postgres.read_only and await self._has_other_files():
                raise ReadOnlyError(_OTHER_FILES.format(error)) from None
            return False
        except IndexUnavailableError as error:
            if always:
                raise
            await self._index.state()  # raises if the index cannot be read either
            caveat(f"{error}; the latest changes to the files are not in these results")
            return False
        for message in self._unread():
            caveat(message, is_logged=False)  # the log has named them
        return True

    async def _has_other_files(self) -> bool:
        scan = await asyncio.to_thread(self.workspace.scan)
        compared = scan.fingerprint(), (await self._index.state()).generation
        if scan.files and compared != self._agreeing and (await self.files.stale())[0]:
            return True
        self._agreeing = compared
        return False

    def _unread(self) -> Iterator[str]:
        if self.files.unreadable:
            yield f"{count(self.files.unreadable, 'file')} could not be read; `mem doctor` says why"
        if self.workspace.untrusted:
            yield "paths outside the workspace were left out, until its owner runs `mem trust`"
        if self.workspace.is_partial:
            yield "this sparse checkout leaves out notes; `git sparse-checkout add memory` brings them"

    async def embed_new(self, user: str | None = None, *, all_of_it: bool = False) -> None:
        """Embed what was just written. If the model is unavailable, a later call does it."""
        if self.models and (space := await _unless_down(self.models.space())):
            await self._embed_backlog(self.models.maker_of(space), space, user, all_of_it=all_of_it)

    async def prepare_search(self, user: str | None, *, vectors: bool) -> VectorSpace | None:
        """Index changed files while the model loads. Returns None if the search must use keywords alone."""
        if not vectors or (models := self.models) is None:
            await self.sync()
            return None
        if self._settled:
            current = await self.sync()
            generation, space = self._settled
            if current and generation == self._generation:
                return space
            found = await _unless_down(models.space())
        else:
            current, found = await both(self.sync(), _unless_down(models.space()))
        if found and current:
            await _unless_down(self._embed_backlog(models.maker_of(found), found, user))
        return found

    async def query_vector(self, space: VectorSpace | None, text: str) -> QueryVector | None:
        return (
            await _unless_down(self.models.maker_of(space).query(space, text))
            if space and self.models
            else None
        )

    async def embed(self, space: VectorSpace, texts: Sequence[str]) -> list[bytes | None]:
        """The vectors of texts that are not stored. None stands for each that the model fails on."""
        maker = self.models.maker_of(space) if self.models else None
        found = await _unless_down(maker.embedder.documents(texts)) if maker else None
        if found is None:
            return [None for _ in texts]
        return [vector if isinstance(vector, bytes) else None for vector in found]

    async def vectors_of(self, space: VectorSpace, texts: tuple[str, ...]) -> list[bytes]:
        """The vectors of some fixed sentences, which are computed once. It is empty if the model fails."""
        if self.models and (space.key, texts) not in _fixed:
            found = await _unless_down(self.models.maker_of(space).embedder.documents(texts))
            if found:
                _fixed[space.key, texts] = [vector for vector in found if isinstance(vector, bytes)]
        return _fixed.get((space.key, texts), [])

    async def _embed_backlog(
        self, vectors: VectorIndexer, space: VectorSpace, user: str | None, *, all_of_it: bool = False
    ) -> None:
        """With a `user`, other users' chunks are left to their own calls."""
        generation, backlog = (await self._index.state()).generation, await self._index.backlog(space)
        if not backlog.missing and not backlog.cached:
            self._settled = (generation, space) if (await self._index.spaces())[:1] == [space] else None
            return
        seen = {owner: number for owner, number in backlog.owners.items() if not user or owner in ("", user)}
        counts = VectorCounts(pending=sum(seen.values()))
        large = counts.pending > self._most_embedded and not all_of_it
        try:
            if user and not large:
                await vectors.fill_for(space, seen, counts)
            elif not (large and vectors.busy):
                await vectors.fill(space, counts, most=_SHARE_OF_LARGE_BACKLOG if large else None)
        except EmbeddingError as error:
            _warn_of_pending(error, counts.pending)
            return
        if large:
            rest = (
                "embedding is under way" if vectors.busy or self.is_watched else "`mem index` finishes them"
            )
            message = f"{_chunks(counts.pending)} can so far be found by keyword only; {rest}"
            caveat(message, is_logged=not self._config.unattended)

    async def _with_vectors(self, files: FileCounts, started: float, quiet: bool = False) -> IndexResult:
        vectors = VectorCounts()
        if models := self.models:  # a watcher indexes quietly, and must go on meanwhile
            await (models.move_in_background() if quiet else models.move(vectors, announce=True))
        if models and (await self._index.totals()).chunks:
            try:
                space = await models.space()
                await models.maker_of(space).fill(space, vectors, announce=not quiet)
            except EmbeddingError as error:
                vectors = replace(vectors, pending=await models.current.pending())
                _warn_of_pending(error, vectors.pending)
            await models.current.record_tokens()
        if files.indexed or files.deleted or not quiet:
            await self._index.drop_unused_vectors()
        kept = files.chunks - vectors.computed - vectors.pending  # a changed file's other lines
        log.debug("indexed: %s, %s", files, vectors)
        return IndexResult(
            files_scanned=files.scanned,
            files_indexed=files.indexed,
            files_skipped=files.scanned - files.indexed,
            files_deleted=files.deleted,
            chunks_created=files.chunks,
            embeddings_cached=max(vectors.cached, kept if self.models else 0),
            embeddings_computed=vectors.computed,
            duration_ms=round((time.monotonic() - started) * 1000, 1),
            embeddings_pending=vectors.pending,
            files_failed=files.failed,
        )


async def _unless_down(work: Awaitable[T]) -> T | None:
    try:
        return await work
    except EmbeddingError as error:
        caveat(f"{error}; searching by keyword only until the model is back")
    except IndexUnavailableError as error:
        caveat(f"{error}; new text is found by keyword only until the index can be written")
    return None


def _warn_of_pending(error: EmbeddingError, pending: int) -> None:
    caveat(f"{error}; {_chunks(pending)} can be found by keyword only until the model is back")


def _chunks(number: int) -> str:
    return count(number, "chunk")


class Erasure:
    """A marker file lists the purged ids until the erasure is done. The caller holds the write lock."""

    def __init__(self, index: Index, indexer: Indexer) -> None:
        self._index, self._indexer, self._workspace = index, indexer, indexer.workspace
        self._marker = self._workspace.state / "erasure.pending"

    @property
    def is_pending(self) -> bool:
        return os.path.lexists(self._marker)

    def announce(self, memory_ids: Collection[str]) -> None:
        """Call this before the files change. It blocks."""
        old = contents(self._marker)
        with contextlib.suppress(StorageError):  # a full disk must not stop a purge
            new = b" ".join([old or b"", *map(str.encode, memory_ids)])
            save([Save(self._marker, old, new, private=True)])

    async def finish(self, *, compact: bool = False) -> list[str]:
        """Erase temporary files and the index's remains. Returns the places that could not be reached."""

        async def erase() -> list[str]:
            await self._indexer.tracker.refresh()
            listed = await asyncio.to_thread(contents, self._marker) or b""
            return await self._index.erase_traces(listed.decode(errors="replace").split(), compact=compact)

        try:
            unreached = await with_recovery(self._index, erase)
        except StorageError as error:
            unreached = await asyncio.to_thread(lambda: self._delete_temporary_files(self._workspace.scan()))
            return [*unreached, f"the index, which the next write will try again ({error})"]
        assert self._workspace.last_scan
        unreached += await asyncio.to_thread(self._delete_temporary_files, self._workspace.last_scan)
        self._marker.unlink(missing_ok=True)
        return unreached

    def _delete_temporary_files(self, scan: Scan) -> list[str]:
        """A killed write leaves a whole copy of its file, also in a folder that has no note yet."""
        folders = {Path(os.path.realpath(scan.location(path))).parent for path in scan.singles}
        unlisted = (
            file for folder in {*folders, self._workspace.state} for file in folder.glob(_TEMPORARY_FILES)
        )
        unreached = []
        for file in {*unlisted, *(Path(scan.location(path)) for path in list(scan.temporaries))}:
            try:
                file.unlink(missing_ok=True)
            except OSError as error:
                unreached.append(f"{file} ({error.strerror})")
        return unreached
