"""A PostgreSQL server's address, and the pool of connections that all workspaces of a process share."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import math
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar
from urllib.parse import quote

import psycopg
from pgvector.psycopg import register_vector_async
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import AsyncConnectionPool, PoolClosed, PoolTimeout

from memweave.config import PostgresConfig
from memweave.core.concurrency import of_this_loop
from memweave.exceptions import (
    ConfigError,
    CorruptIndexError,
    IndexUnavailableError,
    MemWeaveError,
    StorageError,
)
from memweave.index.postgres import schema
from memweave.index.postgres.schema import Connection

_EXAMPLE = "postgresql://user:password@host:5432/database"

T = TypeVar("T")

_RETRY_SECONDS = 0.2
_IDLE_SECONDS = 60
# A generic plan cannot use a partial index, which each HNSW index is.
_SESSION = """
    SELECT set_config('search_path', %s, false), set_config('jit', 'off', false),
        set_config('plan_cache_mode', 'force_custom_plan', false),
        set_config('random_page_cost', '1.1', false)"""
_LOCK_TIMEOUT = "SELECT set_config('lock_timeout', %s, false)"


class Address:
    def __init__(self, given: str | None) -> None:
        url = given or os.environ.get("MEMWEAVE_DATABASE_URL") or os.environ.get("DATABASE_URL")
        if not url:
            raise ConfigError(
                f"the postgres backend needs an address: set MEMWEAVE_DATABASE_URL to {_EXAMPLE}"
            )
        scheme, slashes, rest = url.strip().partition("://")
        self.url = f"{scheme.partition('+')[0]}://{rest}" if slashes else url  # drop SQLAlchemy's "+driver"
        credentials = rest.rpartition("@")[0]
        # libpq would take a piece of such a password for the host, and name it in its error.
        if ":" in credentials and ("@" in credentials or "/" in credentials) and "=" not in credentials:
            raise ConfigError("write @ as %40 and / as %2F in the password of MEMWEAVE_DATABASE_URL")
        try:
            parts = {name: str(value) for name, value in conninfo_to_dict(self.url).items()}
        except (psycopg.Error, ValueError):
            raise ConfigError(f"MEMWEAVE_DATABASE_URL is not an address such as {_EXAMPLE}") from None
        self._password = parts.get("password")
        user, port = (
            form.format(parts[key]) if key in parts else ""
            for key, form in (("user", "{}@"), ("port", ":{}"))
        )
        self.shown = f"postgresql://{user}{parts.get('host', '')}{port}/{parts.get('dbname', '')}"

    def quoted(self, error: Exception) -> str:
        said = " ".join(str(error).strip().partition("\n")[0].split())
        for form in (self._password, quote(self._password, safe="")) if self._password else ():
            said = said.replace(form, "***")
        return said

    def refusal(self, error: Exception) -> MemWeaveError:
        """Turn a failed connection into an error that says what to do."""
        said = self.quoted(error)
        if "password" in str(error) or "pg_hba" in said:
            return ConfigError(
                f"{self.shown} refused the login ({said}); check the user and password in "
                f"MEMWEAVE_DATABASE_URL"
            )
        if "does not exist" in said:
            return ConfigError(f"{self.shown}: {said}; create it, or correct MEMWEAVE_DATABASE_URL")
        return IndexUnavailableError(
            f"cannot reach {self.shown} ({said}); start the server, or correct MEMWEAVE_DATABASE_URL"
        )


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
