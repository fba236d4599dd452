"""`Index` on SQLite: one connection that writes, and pairs that read."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

import apsw

from memweave.config import VectorConfig
from memweave.core.concurrency import both, file_lock
from memweave.core.records import (
    Backlog,
    FileRecord,
    FileUpdate,
    IndexState,
    IndexTotals,
    Passage,
    VectorSpace,
)
from memweave.core.scope import Filters
from memweave.exceptions import CorruptIndexError
from memweave.index.sqlite import database, documents, schema, vectors
from memweave.index.sqlite.connection import Connection
from memweave.index.sqlite.sketches import Sketches
from memweave.index.sqlite.view import SqliteView

_SEARCHES_AT_ONCE = 8


class SqliteIndex:
    def __init__(self, path: Path, vector: VectorConfig) -> None:
        self._path, self._vector = path, vector
        self.location = str(path)
        self._writer = Connection(path, vector)
        self._reader = Connection(path, vector)  # for look-ups, which must not queue behind a write
        self._sketches = Sketches()
        self._idle: list[tuple[Connection, Connection]] = []
        self._searches = asyncio.Semaphore(_SEARCHES_AT_ONCE)

    async def open(self) -> None:
        await database.prepare(self._path, self._writer)

    async def recover(self) -> None:
        for connection in self._connections():
            await connection.disconnect()
        await database.prepare(self._path, self._writer, suspect=True)

    async def close(self) -> None:
        for connection in self._connections():
            await connection.close()

    @asynccontextmanager
    async def view(self, filters: Filters) -> AsyncIterator[SqliteView]:
        async with self._searches:
            pair = self._idle.pop() if self._idle else (self._connection(), self._connection())
            try:
                while len(set(await both(pair[0].run(_begin_reading), pair[1].run(_begin_reading)))) > 1:
                    pass  # a write came between the two
                yield SqliteView(*pair, self._sketches, filters)
            finally:
                for connection in pair:
                    connection.end_reading()
                self._idle.append(pair)

    def writing(self) -> AbstractAsyncContextManager[None]:
        return file_lock(Path(f"{self._path}.lock"))

    @asynccontextmanager
    async def rebuilding(self, *, take_over: bool = False) -> AsyncIterator[SqliteIndex]:
        path = Path(f"{self._path}.new")
        async with file_lock(Path(f"{self._path}.rebuild.lock")):
            await asyncio.to_thread(database.delete, path, by_prefix=True)  # left by a killed rebuild
            fresh = SqliteIndex(path, self._vector)
            try:
                await fresh.open()
                yield fresh
                await self.recover()
                async with self.writing():
                    await self._writer.run(database.copy_from, path)
            finally:
                await fresh.close()
                await asyncio.to_thread(database.delete, path, by_prefix=True)

    async def check(self) -> list[str]:
        try:
            return await self._reader.run(schema.check)
        except CorruptIndexError as error:
            return [str(error)]

    async def stamps(self) -> dict[str, str]:
        return await self._reader.run(documents.stamps)

    async def state(self) -> IndexState:
        return await self._reader.run(documents.state)

    async def note_scan(self, fingerprint: str, generation: int) -> None:
        await self._writer.run(documents.note_scan, fingerprint, generation)

    async def files(self, paths: Collection[str] | None = None) -> list[FileRecord]:
        return await self._reader.run(documents.files, paths)

    async def apply(
        self, updates: Sequence[FileUpdate], touched: Sequence[FileRecord], removed: Sequence[str]
    ) -> None:
        await self._writer.run(documents.apply, updates, touched, removed)

    async def spaces(self) -> list[VectorSpace]:
        return await self._reader.run(vectors.spaces)

    async def use_space(self, space: VectorSpace) -> None:
        await self._writer.run(vectors.use_space, space)

    async def backlog(self, space: VectorSpace) -> Backlog:
        return await self._reader.run(vectors.backlog, space)

    async def passages(self, space: VectorSpace, before: int | None, limit: int) -> list[Passage]:
        return await self._reader.run(vectors.passages, space, before, limit)

    async def store_vectors(self, space: VectorSpace, by_hash: Mapping[bytes, bytes]) -> None:
        await self._writer.run(vectors.store, space, by_hash)

    async def mark_embedded(self, space: VectorSpace) -> None:
        await self._writer.run(vectors.mark_embedded, space)

    async def trim_cache(self, capacity: int) -> None:
        await self._writer.run(vectors.trim, capacity)

    async def erase_traces(self) -> None:
        await self._writer.run(documents.erase_traces)

    async def repeated_ids(self) -> dict[str, list[str]]:
        return await self._reader.run(documents.repeated_ids)

    async def drop_vectors(self) -> None:
        await self._writer.run(vectors.drop)

    async def count_tokens(self, tokens: int) -> None:
        await self._writer.run(documents.count_tokens, tokens)

    async def totals(self) -> IndexTotals:
        return await self._reader.run(documents.totals)

    def _connection(self) -> Connection:
        return Connection(self._path, self._vector)

    def _connections(self) -> list[Connection]:
        return [*(connection for pair in self._idle for connection in pair), self._reader, self._writer]


def _begin_reading(db: apsw.Connection) -> int:
    db.execute("ROLLBACK; BEGIN" if db.in_transaction else "BEGIN")
    return schema.generation(db)
