"""`Index` on PostgreSQL, and the table of workspaces that says which checkout may write each."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import hashlib
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import filelock
from psycopg import sql

from memweave.core.concurrency import both, file_lock
from memweave.core.filters import Filters
from memweave.core.paths import is_personal
from memweave.core.records import Backlog, FileRecord, FileRows, IndexState, IndexTotals, Passage, VectorSpace
from memweave.core.validation import SMALL_INDEX_CHUNKS
from memweave.exceptions import CorruptIndexError, ReadOnlyError, StorageError
from memweave.index.postgres import vectors, writer
from memweave.index.postgres.connection import Address, ConnectionLostError, Server
from memweave.index.postgres.reader import PostgresView, Snapshot
from memweave.index.postgres.schema import TABLES, Connection, rows, stored_version
from memweave.index.postgres.vectors import store
from memweave.text.display import one_line, storable
from memweave.workspace.atomic import contents, write_private
from memweave.workspace.workspace import Workspace

ABSENT = 0  # no row has this id, so reading it finds nothing

REBUILT = "\nrebuilt by "  # joins a workspace's name and a checkout into the name of a rebuild
_DELETED = "the new index was deleted before it was complete"
_TAKE_OVER = "`mem rebuild-index --take-over` moves the indexing here"

T = TypeVar("T")

_READ_ONLY = "postgres.read_only is set, so the index is only read here"
_LACKS_FILES = (
    "this folder lacks most files of the workspace {}, whose index is only read here; if they are meant "
    "to be gone, run `mem rebuild-index --take-over`"
)
_NO_FILES = "{} has no notes, so taking over would empty the index of the workspace {}; it was left alone"
_INDEXER_MARKER = "postgres.indexer"
_BULK_CHUNKS = 2_000  # a write of this many chunks makes the planner's statistics stale


@dataclass(frozen=True, slots=True)
class Claim:
    """A workspace's name, and the checkout that asks."""

    name: str
    checkout: str
    id: int | None = None  # of a rebuild's rows; a write fails if the name now stands for others

    def refusal(self, holder: str | None) -> str | None:
        if holder in (None, self.checkout):
            return None
        return f"the workspace {self.name} is indexed from {holder}, and only read here; {_TAKE_OVER}"


async def find(db: Connection, claim: Claim) -> int:
    found = await rows(db, "SELECT id FROM workspaces WHERE name = %s", (claim.name,))
    return int(found[0][0]) if found else ABSENT


async def state(db: Connection, claim: Claim) -> IndexState:
    query = """
        SELECT coalesce(generation, 0), coalesce(id, 0), scan, checkout,
            current_setting('transaction_read_only')::boolean OR NOT has_table_privilege('workspaces',
            'UPDATE')
        FROM (SELECT) one LEFT JOIN workspaces ON name = %s"""
    [(generation, epoch, scan, holder, frozen)] = await rows(db, query, (claim.name,))
    return IndexState(
        generation, scan, "this database is read-only here" if frozen else claim.refusal(holder), epoch
    )


async def lock(db: Connection, claim: Claim, *, claiming: bool = False) -> int:
    """Start a write. The first checkout to index a file keeps the workspace; no other may change it."""
    query = """
        INSERT INTO workspaces AS w (name, checkout) VALUES (%s, %s) ON CONFLICT (name)
        DO UPDATE SET generation = excluded.generation, checkout = coalesce(w.checkout, excluded.checkout)
        RETURNING id, checkout"""
    [(workspace, holder)] = await rows(db, query, (claim.name, claim.checkout if claiming else None))
    if refusal := claim.refusal(holder):
        raise ReadOnlyError(refusal)
    if claim.id not in (None, workspace):
        raise CorruptIndexError(_DELETED)
    return int(workspace)


async def swap(db: Connection, claim: Claim, rebuilt: Claim, new: int, *, take_over: bool) -> None:
    """Give the rebuilt rows the workspace's name in one transaction. The old rows get the temporary name."""
    async with db.transaction():
        if take_over:
            await db.execute(
                "UPDATE workspaces SET checkout = %s WHERE name = %s", (claim.checkout, claim.name)
            )
        if (old := await lock(db, claim)) != new:  # equal if an earlier attempt already succeeded
            if await find(db, rebuilt) != new:
                raise CorruptIndexError(_DELETED)
            for workspace, name in ((old, f"{rebuilt.name} (old)"), (new, claim.name), (old, rebuilt.name)):
                await db.execute("UPDATE workspaces SET name = %s WHERE id = %s", (name, workspace))


async def sharing(db: Connection, claim: Claim, memory_ids: Collection[str]) -> list[Claim]:
    """List this workspace's unfinished rebuilds, and the other workspaces that hold one of these memories."""
    query = """
        SELECT name, coalesce(checkout, '') FROM workspaces w WHERE name != %s AND (starts_with(name, %s)
            OR EXISTS (SELECT FROM records WHERE workspace = w.id AND memory = ANY (%s)))"""
    return [
        Claim(*row) for row in await rows(db, query, (claim.name, claim.name + REBUILT, list(memory_ids)))
    ]


async def delete(db: Connection, claim: Claim) -> None:
    if (workspace := await find(db, claim)) == ABSENT:
        return
    await vectors.drop_hnsw(db, workspace)
    async with db.transaction():
        # This row first: deleting it waits for a write under way, whose rows then go too.
        await db.execute("DELETE FROM workspaces WHERE id = %s", (workspace,))
        for table in TABLES:
            await db.execute(f"DELETE FROM {table} WHERE workspace = %s".encode(), (workspace,))


class PostgresIndex:
    def __init__(
        self, workspace: Workspace, server: Server | None = None, claim: Claim | None = None
    ) -> None:
        self._workspace, self._config = workspace, (config := workspace.config)
        self._claim = claim or _claim_of(workspace)
        self._server = server or Server(Address(config.database_url), config.postgres, config.lock_timeout)
        self._is_proven = claim is not None or config.workspace_id is None
        self._turn = asyncio.Lock()  # tasks queue here, so only processes poll the file
        self._lock_name = "postgres.new.lock" if claim else "postgres.lock"
        self.location = f"{self._server.address.shown} (workspace {self._claim.name})"

    async def open(self) -> None:
        """Connect if possible.

        A server that is down is not yet an error, since writes can still reach the files.
        """
        self._server = self._server.shared(self)
        with contextlib.suppress(ConnectionLostError):
            await self._server.run(stored_version)  # a shared pool may be older than a migration
            await self.state()

    async def close(self) -> None:
        await self._server.leave(self)

    async def recover(self) -> None:
        await self._server.close()  # reconnecting creates any missing tables

    @contextlib.asynccontextmanager
    async def view(self, filters: Filters) -> AsyncIterator[PostgresView]:
        async def begin() -> tuple[Snapshot, contextlib.AsyncExitStack]:
            async with contextlib.AsyncExitStack() as stack:
                pair = [await stack.enter_async_context(self._server.connection()) for _ in range(2)]
                while len(seen := set(await both(*map(self._begin_reading, pair)))) > 1:
                    await both(*(db.rollback() for db in pair))  # a write came between the two
                _, workspace, chunks, terms = seen.pop()
                return Snapshot(
                    pair[0], pair[1], workspace, chunks, terms, self._config.postgres.ef_search
                ), stack.pop_all()

        async with self._server.searches:
            snapshot, connections = await self._server.retrying(begin)
            async with connections:
                yield await PostgresView(snapshot, filters).with_conditions()

    async def with_view(self, filters: Filters, work: Callable[[PostgresView], Awaitable[T]]) -> T:
        async with self.view(filters) as view:
            return await work(view)

    async def in_one_go(self, work: Coroutine[Any, Any, T]) -> T:
        """Queries wait on the event loop here, so there is no hand-off to save."""
        return await work

    @contextlib.asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        # Only one checkout writes, so a lock in its folder is enough, and it survives a lost connection.
        async with self._turn, self._locked(self._lock_name):
            yield

    @contextlib.asynccontextmanager
    async def rebuilding(self, *, take_over: bool = False) -> AsyncIterator[PostgresIndex]:
        if refusal := (await (self._state_of(Claim("", "")) if take_over else self.state())).read_only:
            raise ReadOnlyError(refusal)
        if take_over and await self.stamps() and not (await asyncio.to_thread(self._workspace.scan)).files:
            raise ReadOnlyError(_NO_FILES.format(self._workspace.root, self._claim.name))
        draft = replace(self._claim, name=f"{self._claim.name}{REBUILT}{self._claim.checkout}")
        async with self._locked("postgres.rebuild.lock"):
            await self._server.run(lambda db: delete(db, draft))  # left by a killed rebuild
            try:
                new = await self._server.run(lambda db: lock(db, draft, claiming=take_over))
                yield PostgresIndex(self._workspace, self._server, replace(draft, id=new))
                async with self.writing():
                    await self._server.run(lambda db: swap(db, self._claim, draft, new, take_over=take_over))
            finally:
                with contextlib.suppress(StorageError):
                    await self._server.run(lambda db: delete(db, draft))

    async def check(self) -> list[str]:
        """Only check that the server can be reached: PostgreSQL guards its own integrity."""
        await self.state()
        return []

    async def state(self) -> IndexState:
        state = await self._state_of(self._claim)
        if self._is_proven or state.read_only:
            return state
        indexed = [path for path in await self.stamps() if not is_personal(path)]
        if await asyncio.to_thread(self._prove, indexed):
            return state
        return replace(state, read_only=_LACKS_FILES.format(self._claim.name))

    async def note_scan(self, fingerprint: str, generation: int) -> None:
        update = "UPDATE workspaces SET scan = %s WHERE name = %s AND generation = %s"
        await self._server.run(lambda db: db.execute(update, (fingerprint, self._claim.name, generation)))

    async def stamps(self) -> dict[str, str]:
        return await self._read(writer.stamps)

    async def files(self, paths: Collection[str] | None = None) -> list[FileRecord]:
        return await self._read(writer.files, paths)

    async def apply(
        self, updates: Sequence[FileRows], touched: Sequence[FileRecord], removed: Sequence[str]
    ) -> None:
        await self._write(writer.apply, updates, touched, removed, claiming=True)
        if sum(len(update.chunks) for update in updates) >= _BULK_CHUNKS:
            await self._server.run(_analyse_if_grown)

    async def spaces(self) -> list[VectorSpace]:
        return await self._read(vectors.spaces)

    async def use_space(self, space: VectorSpace, active: bool = True) -> None:
        await self._write(vectors.use_space, space, active)

    async def backlog(self, space: VectorSpace) -> Backlog:
        return await self._read(vectors.backlog, space)

    async def passages(
        self, space: VectorSpace, before: int | None, limit: int, owner: str | None
    ) -> list[Passage]:
        return await self._read(vectors.passages, space, before, limit, owner)

    async def store_vectors(self, space: VectorSpace, vectors: Mapping[Passage, bytes]) -> None:
        await self._write(store, space, vectors)

    async def mark_embedded(self, space: VectorSpace) -> None:
        if await self._write(vectors.mark_embedded, space):
            await self._read(vectors.build_hnsw, space, self._config.postgres)

    async def drop_unused_vectors(self) -> None:
        await self._write(vectors.erase_released)

    async def erase_traces(self, memory_ids: Collection[str], *, compact: bool) -> list[str]:
        unreached = ["PostgreSQL's write-ahead log and backups, and its data files until VACUUM FULL"]
        async with self.writing():  # a rebuild that is running finds its rows gone, and starts again
            for other in await self._server.run(lambda db: sharing(db, self._claim, memory_ids)):
                if other.name.startswith(self._claim.name + REBUILT) or _has_moved(other):
                    await self._server.run(functools.partial(delete, claim=other))
                else:
                    unreached.append(f"the PostgreSQL workspace {one_line(other.name)}, which has a copy")
        await self._write(vectors.erase_released)
        if compact or await self._server.run(_is_small):  # otherwise autovacuum gets to the dead rows
            await self._server.run(lambda db: db.execute(f"VACUUM (ANALYZE) {', '.join(TABLES)}".encode()))
        return unreached

    async def repeated_ids(self) -> dict[str, list[str]]:
        return await self._read(writer.repeated_ids)

    async def count_tokens(self, tokens: int) -> None:
        update = "UPDATE workspaces SET tokens_used = tokens_used + %s WHERE id = %s"
        if not (await self.state()).read_only:
            await self._write(lambda db, workspace: db.execute(update, (tokens, workspace)))

    async def totals(self) -> IndexTotals:
        return await self._read(writer.totals)

    @contextlib.asynccontextmanager
    async def _locked(self, name: str) -> AsyncIterator[None]:
        folder = await asyncio.to_thread(self._workspace.state_folder)
        async with file_lock(folder / name, self._config.lock_timeout):
            yield

    def _prove(self, indexed: Collection[str]) -> bool:
        """Whether this folder has the index's files, or once had. Any can be given the indexer's name."""
        marker = self._workspace.state / _INDEXER_MARKER
        if not marker.exists():
            files = self._workspace.scan().files
            if 2 * sum(path in files for path in indexed) < len(indexed):
                return False
            if not files:  # the indexer may yet come, in another folder
                return True
            with contextlib.suppress(OSError, StorageError):
                (self._workspace.state_folder() / _INDEXER_MARKER).touch(0o600)
        self._is_proven = True
        return True

    async def _state_of(self, claim: Claim) -> IndexState:
        found = await self._server.run(lambda db: state(db, claim))
        return replace(found, read_only=_READ_ONLY) if self._config.postgres.read_only else found

    async def _begin_reading(self, db: Connection) -> tuple[int, int, int, int]:
        """Start a read-only snapshot in one round trip. Several statements at once cannot take parameters."""
        begin = sql.SQL("""
            BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL plan_cache_mode = auto;
            SELECT generation, id, chunks, term_count FROM workspaces WHERE name = {}""")
        cursor = await db.execute(begin.format(self._claim.name), prepare=False)
        found = await (await cursor.set_result(-1)).fetchall()
        return found[0] if found else (0, ABSENT, 0, 0)

    async def _read(self, work: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        async def located(db: Connection) -> T:
            return await work(db, await find(db, self._claim), *arguments)

        return await self._server.run(located)

    async def _write(self, work: Callable[..., Awaitable[T]], *arguments: Any, claiming: bool = False) -> T:
        if self._config.postgres.read_only:
            raise ReadOnlyError(_READ_ONLY)

        async def in_transaction(db: Connection) -> T:
            async with db.transaction():
                return await work(db, await lock(db, self._claim, claiming=claiming), *arguments)

        return await self._server.run(in_transaction)


def _claim_of(workspace: Workspace) -> Claim:
    config, root = workspace.config, workspace.boundary.root
    checkout = storable(config.postgres.checkout or _checkout_name(workspace))
    folder = root if config.postgres.checkout else Path(checkout.partition(":")[2])
    return Claim(config.workspace_id or _derived_name(folder, checkout), checkout)


def _checkout_name(workspace: Workspace) -> str:
    """HOST:FOLDER, as the first machine saw it, so that all which mount this folder are one checkout.

    The name is recorded under the state folder's inode, which a copy of the folder does not have.
    """
    host, root = socket.gethostname(), workspace.boundary.root
    own = f"{host}:{root}"
    with contextlib.suppress(OSError, StorageError):
        state = workspace.state_folder()
        file = state / f"postgres.{state.stat().st_ino}.checkout"
        with filelock.FileLock(state / "postgres.checkout.lock", workspace.config.lock_timeout, 0o600):
            first, _, folder = (recorded := os.fsdecode(contents(file) or b"")).partition(":")
            has_moved = first == host and not (os.path.exists(folder) and os.path.samefile(folder, root))
            if recorded and not has_moved:
                return recorded
            write_private(file, os.fsencode(own))
    return own


def _derived_name(root: Path, checkout: str) -> str:
    return f"{storable(root.name)}-{hashlib.sha256(checkout.encode()).hexdigest()[:12]}"


def _has_moved(other: Claim) -> bool:
    """Whether a workspace was named after a folder of this machine that is no longer there."""
    host, _, folder = other.checkout.partition(":")
    is_derived = other.name.partition(REBUILT)[0] == _derived_name(Path(folder), other.checkout)
    return is_derived and host == socket.gethostname() and not os.path.lexists(folder)


async def _is_small(db: Connection) -> bool:
    query = "SELECT coalesce(sum(chunks), 0) <= %s FROM workspaces"
    return await rows(db, query, (SMALL_INDEX_CHUNKS,)) == [(True,)]


async def _analyse_if_grown(db: Connection) -> None:
    """Update the planner's statistics sooner than autovacuum would, to speed up the rest of a bulk load."""
    query = """
        SELECT pg_relation_size(oid) > 2 * relpages::bigint * 8192 FROM pg_class
        WHERE oid = 'chunks'::regclass"""
    if await rows(db, query) == [(True,)]:
        await db.execute("ANALYZE files, facets, chunks, records, frequencies")
