"""`Index` on SQLite: one connection that writes and pairs that read, on a file that can be replaced."""

from __future__ import annotations

import asyncio
import contextlib
import glob
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import apsw

from memweave.config import STATE_FOLDER, MemoryConfig
from memweave.core.concurrency import file_lock, in_one_go, of_this_loop
from memweave.core.filters import Filters
from memweave.exceptions import CorruptIndexError, StorageError
from memweave.index.sqlite import schema, vectors, writer
from memweave.index.sqlite.cache import kept_for
from memweave.index.sqlite.connection import Connection
from memweave.index.sqlite.reader import SqliteView
from memweave.workspace.state_dir import cached_state, make_state_folder

log = logging.getLogger(__name__)

_SEARCHES_AT_ONCE = 8
_SEARCHES_IN_ALL = 32  # in all workspaces; each holds two connections

P = ParamSpec("P")
T = TypeVar("T")
Pair = tuple[Connection, Connection]
_Sql = Callable[Concatenate[apsw.Connection, P], T]
_Method = Callable[Concatenate["SqliteIndex", P], Coroutine[Any, Any, T]]


async def prepare(path: Path, connection: Connection, timeout: float, *, suspect: bool = False) -> None:
    """Make sure that `path` holds a usable index. With `suspect`, run a full integrity check first."""
    await asyncio.to_thread(make_state_folder, path.parent)
    if not suspect and await _condition(connection, False) == "current":
        return
    async with file_lock(Path(f"{path}.create.lock"), timeout):
        if await _condition(connection, False) == "earlier":
            with contextlib.suppress(CorruptIndexError):  # then it is replaced below
                await connection.run(schema.migrate)
        condition = await _condition(connection, suspect)  # another process may have repaired it
        if condition == "current":
            return
        if condition != "empty":
            await connection.disconnect()
            await asyncio.to_thread(_discard, path, condition)
        await connection.run(schema.create)


def copy_from(db: apsw.Connection, source: Path) -> None:
    """Overwrite `db` in one transaction: readers see all of the old or all of the new."""
    rebuilt = apsw.Connection(str(source))
    try:
        if schema.identify(rebuilt) != "current":
            raise CorruptIndexError(f"the new index {source} was deleted before it was complete")
        with db.backup("main", rebuilt, "main") as backup:
            backup.step(-1)
    finally:
        rebuilt.close()


def delete(path: Path, *, by_prefix: bool = False) -> None:
    """Delete a database and its journals, which would otherwise be applied to its successor."""
    names = [f"{path}-wal", f"{path}-shm", f"{path}-journal", str(path)]
    for name in glob.glob(f"{glob.escape(str(path))}*") if by_prefix else names:
        Path(name).unlink(missing_ok=True)


async def _condition(connection: Connection, thorough: bool) -> str:
    try:
        condition = await connection.run(schema.identify)
        if thorough and condition == "current":
            return "damaged" if await connection.run(schema.check) else condition
    except CorruptIndexError:
        return "damaged"
    return condition


def _discard(path: Path, condition: str) -> None:
    # db_path can be mistyped, and then names a file that is no cache.
    if path.parent.name != STATE_FOLDER and (condition == "foreign" or not _may_be_ours(path, condition)):
        raise StorageError(f"{path} is not a memweave index and was left alone; delete it or change db_path")
    cause = "was written by another version" if condition == "outdated" else "is damaged"
    log.warning("the index %s %s; rebuilding it from the files", path, cause)
    try:
        delete(path)
    except OSError as error:
        raise StorageError(f"cannot replace the index {path}: {error.strerror}") from error


def _may_be_ours(path: Path, condition: str) -> bool:
    """Guess whether a damaged file was our index, from the lock file that indexing leaves beside it."""
    return condition == "outdated" or Path(f"{path}.lock").exists()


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
        self._idle: list[Pair] = []
        self._searches = asyncio.Semaphore(_SEARCHES_AT_ONCE)

    async def open(self) -> None:
        await prepare(self._path, self._writer, self._timeout)

    async def recover(self) -> None:
        for connection in self._connections():
            await connection.disconnect()
        await prepare(self._path, self._writer, self._timeout, suspect=True)

    async def close(self) -> None:
        for connection in self._connections():
            await connection.close()

    @asynccontextmanager
    async def view(self, filters: Filters) -> AsyncIterator[SqliteView]:
        async with self._pair() as pair:
            with _reading(pair):
                yield await in_one_go(self._begun(pair, filters))

    async def with_view(self, filters: Filters, work: Callable[[SqliteView], Awaitable[T]]) -> T:
        async def whole(pair: Pair) -> T:
            with _reading(pair):
                return await work(await self._begun(pair, filters))

        async with self._pair() as pair:
            return await in_one_go(whole(pair))

    @asynccontextmanager
    async def _pair(self) -> AsyncIterator[Pair]:
        async with self._searches, of_this_loop(SqliteView, lambda: asyncio.Semaphore(_SEARCHES_IN_ALL)):
            pair = self._idle.pop() if self._idle else (self._connection(), self._connection())
            try:
                yield pair
            finally:
                self._idle.append(pair)

    async def _begun(self, pair: Pair, filters: Filters) -> SqliteView:
        while await pair[0].run(_begin_reading) != await pair[1].run(_begin_reading):
            pass  # a write came between the two
        return await SqliteView(*pair, self._kept, filters).with_conditions()

    def writing(self) -> AbstractAsyncContextManager[None]:
        return file_lock(Path(f"{self._path}.lock"), self._timeout)

    @asynccontextmanager
    async def rebuilding(self, *, take_over: bool = False) -> AsyncIterator[SqliteIndex]:
        path = Path(f"{self._path}.new")
        async with file_lock(Path(f"{self._path}.rebuild.lock"), self._timeout):
            await asyncio.to_thread(delete, path, by_prefix=True)  # left by a killed rebuild
            fresh = SqliteIndex(path, self._config)
            try:
                await fresh.open()
                yield fresh
                await self.recover()
                async with self.writing():
                    await self._writer.run(copy_from, path)
            finally:
                await fresh.close()
                await asyncio.to_thread(delete, path, by_prefix=True)

    async def erase_traces(self, memory_ids: Collection[str], *, compact: bool) -> list[str]:
        copy = cached_state(self._config.resolved_db_path.absolute()) / self._path.name
        async with self.writing():  # a rebuild that is running finds its file gone, and starts again
            for path in {Path(f"{self._path}.new"), Path(f"{copy}.new"), copy} - {self._path}:
                await asyncio.to_thread(delete, path)
            await self._writer.run(writer.erase_traces, compact)
        return []

    async def check(self) -> list[str]:
        await self._reader.disconnect()  # FTS5 would check against the structure that it last read
        try:
            return await self._reader.run(schema.check)
        except CorruptIndexError as error:
            return [str(error)]

    in_one_go = staticmethod(in_one_go)
    stamps = _reads(writer.stamps)
    state = _reads(writer.state)
    files = _reads(writer.files)
    repeated_ids = _reads(writer.repeated_ids)
    totals = _reads(writer.totals)
    note_scan = _writes(writer.note_scan)
    apply = _writes(writer.apply)
    count_tokens = _writes(writer.count_tokens)
    spaces = _reads(vectors.spaces)
    backlog = _reads(vectors.backlog)
    passages = _reads(vectors.passages)
    use_space = _writes(vectors.use_space)
    store_vectors = _writes(vectors.store)
    mark_embedded = _writes(vectors.mark_embedded)
    drop_unused_vectors = _writes(writer.drop_unused_vectors)

    def _connection(self) -> Connection:
        return Connection(self._path, self._config, maps=True)

    def _connections(self) -> list[Connection]:
        return [*(connection for pair in self._idle for connection in pair), self._reader, self._writer]


@contextmanager
def _reading(pair: Pair) -> Iterator[None]:
    try:
        yield
    finally:
        for connection in pair:
            connection.end_reading()


def _begin_reading(db: apsw.Connection) -> int:
    db.execute("ROLLBACK; BEGIN" if db.in_transaction else "BEGIN")
    return schema.generation(db)
