"""`Index` on SQLite: one connection that writes, and pairs that read."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import apsw

from memweave.config import MemoryConfig
from memweave.core.concurrency import both, file_lock, of_this_loop
from memweave.core.scope import Filters
from memweave.exceptions import CorruptIndexError
from memweave.index.sqlite import database, documents, erasing, schema, vectors
from memweave.index.sqlite.connection import Connection
from memweave.index.sqlite.kept import kept_for
from memweave.index.sqlite.view import SqliteView
from memweave.workspace.state import cached_state

_SEARCHES_AT_ONCE = 8
_SEARCHES_IN_ALL = 32  # in all workspaces; each holds two connections
_FRAGMENTS = "unused bytes of the index file, as fragments, until `mem rebuild-index`"

P = ParamSpec("P")
T = TypeVar("T")
_Sql = Callable[Concatenate[apsw.Connection, P], T]
_Method = Callable[Concatenate["SqliteIndex", P], Coroutine[Any, Any, T]]


def _reads(sql: _Sql[P, T]) -> _Method[P, T]:
    return lambda index, /, *args, **kwargs: index._reader.run(sql, *args, **kwargs)


def _writes(sql: _Sql[P, T]) -> _Method[P, T]:
    return lambda index, /, *args, **kwargs: index._writer.run(sql, *args, **kwargs)


class SqliteIndex:
    def __init__(self, path: Path, config: MemoryConfig) -> None:
        self._path, self._config, self._timeout = path, config, config.lock_timeout
        self.location = str(path)
        self._writer = Connection(path, config)
        self._reader = Connection(path, config)  # for look-ups, which must not queue behind a write
        self._kept = kept_for(path)
        self._idle: list[tuple[Connection, Connection]] = []
        self._searches = asyncio.Semaphore(_SEARCHES_AT_ONCE)

    async def open(self) -> None:
        await database.prepare(self._path, self._writer, self._timeout)

    async def recover(self) -> None:
        for connection in self._connections():
            await connection.disconnect()
        await database.prepare(self._path, self._writer, self._timeout, suspect=True)

    async def close(self) -> None:
        for connection in self._connections():
            await connection.close()

    @asynccontextmanager
    async def view(self, filters: Filters) -> AsyncIterator[SqliteView]:
        async with self._searches, of_this_loop(SqliteView, lambda: asyncio.Semaphore(_SEARCHES_IN_ALL)):
            pair = self._idle.pop() if self._idle else (self._connection(), self._connection())
            try:
                while len(set(await both(pair[0].run(_begin_reading), pair[1].run(_begin_reading)))) > 1:
                    pass  # a write came between the two
                yield await SqliteView(*pair, self._kept, filters).with_conditions()
            finally:
                for connection in pair:
                    connection.end_reading()
                self._idle.append(pair)

    def writing(self) -> AbstractAsyncContextManager[None]:
        return file_lock(Path(f"{self._path}.lock"), self._timeout)

    @asynccontextmanager
    async def rebuilding(self, *, take_over: bool = False) -> AsyncIterator[SqliteIndex]:
        path = Path(f"{self._path}.new")
        async with file_lock(Path(f"{self._path}.rebuild.lock"), self._timeout):
            await asyncio.to_thread(database.delete, path, by_prefix=True)  # left by a killed rebuild
            fresh = SqliteIndex(path, self._config)
            try:
                await fresh.open()
                yield fresh
                await self.recover()
                async with self.writing():
                    await self._writer.run(database.copy_from, path)
            finally:
                await fresh.close()
                await asyncio.to_thread(database.delete, path, by_prefix=True)

    async def erase_traces(self, memory_ids: Collection[str], *, compact: bool) -> list[str]:
        copy = cached_state(self._config.resolved_db_path.absolute()) / self._path.name
        async with self.writing():  # a rebuild that is running finds its file gone, and starts again
            for path in {Path(f"{self._path}.new"), Path(f"{copy}.new"), copy} - {self._path}:
                await asyncio.to_thread(database.delete, path)
            was_compacted = await self._writer.run(erasing.erase_traces, compact)
        return [] if was_compacted else [_FRAGMENTS]

    async def check(self) -> list[str]:
        await self._reader.disconnect()  # FTS5 would check against the structure that it last read
        try:
            return await self._reader.run(schema.check)
        except CorruptIndexError as error:
            return [str(error)]

    stamps = _reads(documents.stamps)
    state = _reads(documents.state)
    files = _reads(documents.files)
    repeated_ids = _reads(documents.repeated_ids)
    totals = _reads(documents.totals)
    note_scan = _writes(documents.note_scan)
    apply = _writes(documents.apply)
    count_tokens = _writes(documents.count_tokens)
    spaces = _reads(vectors.spaces)
    backlog = _reads(vectors.backlog)
    passages = _reads(vectors.passages)
    use_space = _writes(vectors.use_space)
    store_vectors = _writes(vectors.store)
    mark_embedded = _writes(vectors.mark_embedded)
    trim_cache = _writes(vectors.trim)
    drop_vectors = _writes(vectors.drop)

    def _connection(self) -> Connection:
        return Connection(self._path, self._config, maps=True)

    def _connections(self) -> list[Connection]:
        return [*(connection for pair in self._idle for connection in pair), self._reader, self._writer]


def _begin_reading(db: apsw.Connection) -> int:
    db.execute("ROLLBACK; BEGIN" if db.in_transaction else "BEGIN")
    return schema.generation(db)
