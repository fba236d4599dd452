"""SQL for the table of workspaces: who may index one, and swapping in a rebuilt one."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from memweave.core.records import IndexState
from memweave.exceptions import CorruptIndexError, ReadOnlyError
from memweave.index.postgres import vectors
from memweave.index.postgres.schema import TABLES, Connection, rows

ABSENT = 0  # no row has this id, so reading it finds nothing

REBUILT = "\nrebuilt by "  # joins a workspace's name and a checkout into the name of a rebuild
_DELETED = "the new index was deleted before it was complete"
_TAKE_OVER = "`mem rebuild-index --take-over` moves the indexing here"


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
