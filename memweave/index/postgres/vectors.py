"""SQL for the embedding cache, and its HNSW index."""

from __future__ import annotations

import array
import sys
from collections.abc import Mapping

from pgvector import Vector
from psycopg import sql

from memweave.config import PostgresConfig
from memweave.core.records import Backlog, Passage, VectorSpace
from memweave.exceptions import ConfigError
from memweave.index.postgres.schema import Connection, rows
from memweave.index.rows import PASSAGE

EXACT_UP_TO = 5_000  # up to this many chunks, an exact scan takes only a few milliseconds

_MOST_DIMENSIONS = {"vector": 2_000, "halfvec": 4_000}  # that HNSW can index
_BUILD_MEMORY = "512MB"  # holds the graph of about 200,000 default vectors; past that a build slows down
_HAS_VECTOR = """EXISTS (
    SELECT FROM vectors v WHERE (v.workspace, v.space, v.hash) = (c.workspace, %(space)s, c.hash) OFFSET 0)"""
_OWNER = "coalesce((SELECT user_name FROM facets WHERE (workspace, id) = (c.workspace, c.facet)), '')"
# A mark that a crash takes back is only made again, so no writer waits for it to reach the disk.
_UNSYNCED = "set_config('synchronous_commit', 'off', true)"
_UNCHECKED = "c.workspace = %(workspace)s AND c.id > %(done)s"


def as_vector(packed: bytes) -> Vector:
    return Vector(array.array("f", packed).tolist())


def from_wire(sent: bytes) -> bytes:
    """Unpack the output of vector_send: a four-byte header, then big-endian floats."""
    numbers = array.array("f", sent[4:])
    if sys.byteorder == "little":
        numbers.byteswap()
    return numbers.tobytes()


def indexed_type(space: VectorSpace) -> tuple[str, int]:
    dimensions = space.dimensions
    for kind, most in _MOST_DIMENSIONS.items():
        if dimensions <= most:
            return kind, dimensions
    raise ConfigError(
        f"the model {space.name} has {dimensions:,} dimensions, and pgvector indexes at most {most:,}; "
        "choose a smaller model, or the sqlite backend"
    )


def index_name(workspace: int, space: VectorSpace) -> str:
    return f"hnsw_{workspace}_{space.key}"


async def spaces(db: Connection, workspace: int) -> list[VectorSpace]:
    query = "SELECT key, name, probe FROM spaces WHERE workspace = %s ORDER BY last_used DESC"
    return [VectorSpace(*row) for row in await rows(db, query, (workspace,))]


async def use_space(db: Connection, workspace: int, space: VectorSpace, active: bool) -> None:
    await db.execute(
        """INSERT INTO spaces VALUES (%s, %s, %s, %s, %s, 0, %s::int * nextval('ids'))
        ON CONFLICT (workspace, key)
        DO UPDATE SET last_used = greatest(spaces.last_used, excluded.last_used)""",
        (workspace, space.key, space.name, indexed_type(space)[1], space.probe, active),
    )


async def backlog(db: Connection, workspace: int, space: VectorSpace) -> Backlog:
    query = f"""
        SELECT {_OWNER}, count(*), count(*) FILTER (WHERE {_HAS_VECTOR})
        FROM chunks c WHERE {_UNCHECKED} GROUP BY 1"""
    return Backlog.of(await rows(db, query, await _bounds(db, workspace, space)))


async def passages(
    db: Connection, workspace: int, space: VectorSpace, before: int | None, limit: int, owner: str | None
) -> list[Passage]:
    query = f"""
        SELECT c.id, c.hash, {PASSAGE} FROM chunks c WHERE {_UNCHECKED} AND c.id < %(before)s
        AND NOT {_HAS_VECTOR} AND (%(owner)s::text IS NULL OR %(owner)s = {_OWNER})
        ORDER BY c.id DESC LIMIT %(limit)s"""
    values = await _bounds(db, workspace, space) | {
        "before": before or 1 << 62,
        "limit": limit,
        "owner": owner,
    }
    return [Passage(*row) for row in await rows(db, query, values)]


async def store(db: Connection, workspace: int, space: VectorSpace, vectors: Mapping[Passage, bytes]) -> None:
    query = f"""
        SELECT hash FROM chunks c WHERE workspace = %(workspace)s AND id = ANY (%(ids)s::bigint[])
        AND NOT {_HAS_VECTOR}"""
    values = {"workspace": workspace, "space": space.key, "ids": [passage.chunk_id for passage in vectors]}
    wanted = {text_hash for (text_hash,) in await rows(db, query, values)}
    async with db.cursor().copy(
        "COPY vectors (workspace, space, hash, embedding) FROM STDIN (FORMAT BINARY)"
    ) as copy:
        copy.set_types(["int8", "text", "bytea", "vector"])
        for passage, packed in vectors.items():
            if passage.hash in wanted:
                await copy.write_row((workspace, space.key, passage.hash, as_vector(packed)))


async def mark_embedded(db: Connection, workspace: int, space: VectorSpace) -> bool:
    """Return True if nearly all chunks have a vector, and there are enough of them to need HNSW."""
    query = f"""
        WITH gap AS (SELECT c.id FROM chunks c WHERE {_UNCHECKED} AND NOT {_HAS_VECTOR} ORDER BY c.id LIMIT 1)
        UPDATE spaces SET embedded_through = coalesce(
            (SELECT id - 1 FROM gap), (SELECT max(id) FROM chunks WHERE workspace = %(workspace)s), 0)
        WHERE workspace = %(workspace)s AND key = %(space)s"""
    await db.execute(query.encode(), await _bounds(db, workspace, space))
    [(chunks, _)] = await rows(db, f"SELECT chunks, {_UNSYNCED} FROM workspaces WHERE id = %s", (workspace,))
    return bool(chunks > EXACT_UP_TO and (await backlog(db, workspace, space)).missing < chunks / 100)


async def build_hnsw(db: Connection, workspace: int, space: VectorSpace, config: PostgresConfig) -> None:
    """Build the HNSW index if it is missing, without blocking writers. Call it outside a transaction."""
    name, (kind, dimensions) = index_name(workspace, space), indexed_type(space)
    wanted = [f"m={config.m}", f"ef_construction={config.ef_construction}"]
    query = """
        SELECT reloptions FROM pg_class c JOIN pg_index ON indexrelid = c.oid
        WHERE c.oid = to_regclass(%s) AND indisvalid"""
    if await rows(db, query, (name,)) == [(wanted,)]:
        return
    if await rows(db, "SELECT pg_try_advisory_lock(hashtextextended(%s, 0))", (name,)) != [(True,)]:
        return  # another process is building it
    try:
        await db.execute("SELECT set_config('maintenance_work_mem', %s, false)", (_BUILD_MEMORY,))
        await db.execute(sql.SQL("DROP INDEX CONCURRENTLY IF EXISTS {}").format(sql.Identifier(name)))
        create = f"""
            CREATE INDEX CONCURRENTLY {{}}
            ON vectors USING hnsw ((embedding::{kind}({dimensions})) {kind}_cosine_ops)
            WITH ({", ".join(wanted)}) WHERE workspace = {{}} AND space = {{}}"""
        await db.execute(sql.SQL(create).format(sql.Identifier(name), workspace, space.key))
        await db.execute("ANALYZE vectors, chunks, facets")
    finally:
        if not db.closed:
            await db.execute("SELECT pg_advisory_unlock_all(); RESET maintenance_work_mem")


async def drop_hnsw(db: Connection, workspace: int) -> None:
    """Call it outside a transaction."""
    query = "SELECT indexname FROM pg_indexes WHERE schemaname = 'memweave' AND starts_with(indexname, %s)"
    for (name,) in await rows(db, query, (f"hnsw_{workspace}_",)):
        await db.execute(sql.SQL("DROP INDEX CONCURRENTLY IF EXISTS {}").format(sql.Identifier(name)))


async def erase_released(db: Connection, workspace: int) -> None:
    """Delete every model's vectors of the text that is no longer there."""
    erase = """
        WITH gone AS (DELETE FROM released WHERE workspace = %(workspace)s RETURNING workspace, hash)
        DELETE FROM vectors WHERE workspace = %(workspace)s
        AND space = ANY (ARRAY(SELECT key FROM spaces WHERE workspace = %(workspace)s))
        AND hash = ANY (ARRAY(SELECT hash FROM gone v WHERE NOT EXISTS (
            SELECT FROM chunks c WHERE (c.workspace, c.hash) = (v.workspace, v.hash) OFFSET 0)))"""
    await db.execute(erase, {"workspace": workspace})


async def _bounds(db: Connection, workspace: int, space: VectorSpace) -> dict[str, object]:
    """Read `embedded_through` separately, so that the planner sees how few chunks lie beyond it."""
    query = "SELECT max(embedded_through) FROM spaces WHERE workspace = %s AND key = %s"
    [(done,)] = await rows(db, query, (workspace, space.key))
    return {"workspace": workspace, "space": space.key, "done": done or 0}
