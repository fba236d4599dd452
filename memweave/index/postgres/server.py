"""The pool of connections, and what happens when the server goes away."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import psycopg
from pgvector.psycopg import register_vector_async
from psycopg import errors
from psycopg_pool import AsyncConnectionPool, PoolClosed, PoolTimeout

from memweave.config import PostgresConfig
from memweave.core.concurrency import of_this_loop
from memweave.exceptions import CorruptIndexError, IndexUnavailableError, MemWeaveError, StorageError
from memweave.index.postgres import schema
from memweave.index.postgres.address import Address
from memweave.index.postgres.schema import Connection

T = TypeVar("T")

_RETRY_SECONDS = 0.2
_IDLE_SECONDS = 60
# A generic plan cannot use a partial index, which each HNSW index is.
_SESSION = """
    SELECT set_config('search_path', %s, false), set_config('jit', 'off', false),
        set_config('plan_cache_mode', 'force_custom_plan', false),
        set_config('random_page_cost', '1.1', false)"""
_LOCK_TIMEOUT = "SELECT set_config('lock_timeout', %s, false)"

# The pool logs each failed attempt; the caller gets one error that says what to do.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


class ConnectionLostError(IndexUnavailableError):
    """The connection failed in a way that may be temporary."""


class Server:
    def __init__(self, address: Address, config: PostgresConfig, lock_timeout: float) -> None:
        self._lock_timeout = (str(min(math.ceil(1000 * lock_timeout), 2**31 - 1)),)
        self.address, self._config = address, config
        self._options: dict[str, Any] = {
            "autocommit": True,
            "connect_timeout": max(2, round(config.timeout)),
            "keepalives_idle": 30,  # notice a server that has vanished in the middle of a query
            "keepalives_interval": 5,
            "client_encoding": "utf8",
            "fallback_application_name": "memweave",
        }
        self._pool: AsyncConnectionPool[Connection] | None = None
        self._connecting = asyncio.Lock()
        self._last_contact = -float("inf")
        self._users: set[object] = set()
        # Each search takes two connections, and may need one more for a moment.
        self.searches = asyncio.Semaphore(max((config.pool_size - 1) // 2, 1))

    def shared(self, user: object) -> Server:
        """The one server of this event loop that has this address and these settings."""
        config = self._config
        key = (self.address.url, config.pool_size, config.timeout, config.read_only, self._lock_timeout)
        server = of_this_loop((Server, key), lambda: self)
        server._users.add(user)
        return server

    async def leave(self, user: object) -> None:
        self._users.discard(user)
        if not self._users:
            self._last_contact = -float("inf")
            await self.close()

    async def run(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        """Run `work` on a pooled connection. It may be retried, so it must be safe to repeat."""

        async def attempt() -> T:
            async with self.connection() as db:
                return await work(db)

        return await self.retrying(attempt)

    async def retrying(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Retry once after a stale connection, and for up to `timeout` seconds if a working server went
        away.
        """
        with contextlib.suppress(ConnectionLostError):
            return await attempt()
        while True:
            try:
                return await attempt()
            except ConnectionLostError:
                if time.monotonic() > self._last_contact + self._config.timeout:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)

    @contextlib.asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        pool, db = await self._connected(), None
        try:
            async with pool.connection() as db:
                yield db
            self._last_contact = time.monotonic()
        except psycopg.Error as error:
            if isinstance(error, PoolTimeout | PoolClosed) or (db and db.closed):
                await self._discard(pool)  # its other connections are dead too
                raise ConnectionLostError(
                    f"lost {self.address.shown} ({self.address.quoted(error)})"
                ) from None
            raise self._translated(error) from None

    async def close(self) -> None:
        if self._pool:
            await self._discard(self._pool)

    async def _discard(self, pool: AsyncConnectionPool[Connection]) -> None:
        if self._pool is pool:
            self._pool = None
            await pool.close(timeout=1)

    async def _connected(self) -> AsyncConnectionPool[Connection]:
        async with self._connecting:
            if self._pool is None:
                path = await self._prepared()

                async def configure(db: Connection) -> None:
                    await db.execute(_SESSION, (path,))
                    await db.execute(_LOCK_TIMEOUT, self._lock_timeout)
                    await register_vector_async(db)

                self._pool = AsyncConnectionPool(
                    self.address.url,
                    kwargs=self._options,
                    min_size=0,
                    max_idle=_IDLE_SECONDS,
                    max_size=self._config.pool_size,
                    timeout=3 * self._config.timeout,
                    configure=configure,
                    open=False,
                )
                await self._pool.open()
            return self._pool

    async def _prepared(self) -> str:
        """Migrate the schema on a separate connection, because a pool would hide why connecting fails."""
        try:
            db = await psycopg.AsyncConnection.connect(self.address.url, **self._options)
        except (psycopg.Error, UnicodeError) as error:
            refusal = self.address.refusal(error)
            raise (
                ConnectionLostError(refusal) if isinstance(refusal, IndexUnavailableError) else refusal
            ) from None
        try:
            await db.execute(_LOCK_TIMEOUT, self._lock_timeout)
            return await schema.prepare(db, read_only=self._config.read_only)
        except psycopg.Error as error:
            raise (
                ConnectionLostError(self.address.refusal(error)) if db.closed else self._translated(error)
            ) from None
        finally:
            await db.close()

    def _translated(self, error: psycopg.Error) -> MemWeaveError:
        said = f"{self.address.shown}: {self.address.quoted(error)}"
        if isinstance(error, errors.UndefinedTable | errors.InvalidSchemaName):
            return CorruptIndexError(
                f"{said}; if this lasts, DROP SCHEMA memweave CASCADE and run `mem index`"
            )
        return (IndexUnavailableError if isinstance(error, psycopg.OperationalError) else StorageError)(said)
