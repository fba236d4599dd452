"""SQL for files, their chunks and their records. Each function runs inside a transaction."""

from __future__ import annotations

import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from memweave.core.filters import FilterAttributes
from memweave.core.records import FileRecord, FileRows, IndexTotals
from memweave.index.postgres.reader import chunk_codes
from memweave.index.postgres.schema import TABLES, Connection, rows
from memweave.index.rows import (
    CHUNK_COLUMNS,
    FACET_COLUMNS,
    FILE_COLUMNS,
    PLACE_COLUMNS,
    RECORD_COLUMNS,
    Row,
    TermChanges,
    blanks,
    chunks_by_facet,
    facet_row,
    file_row,
    first_position,
    of,
    placed,
    plan,
    read_facet,
    read_file,
    restricted,
    terms_in,
    unused_facet,
)

Present = dict[int, Iterable[Row]]  # by file


async def stamps(db: Connection, workspace: int) -> dict[str, str]:
    return dict(await rows(db, "SELECT path, stamp FROM files WHERE workspace = %s", (workspace,)))


async def files(db: Connection, workspace: int, paths: Collection[str] | None) -> list[FileRecord]:
    named, values = ("", ()) if paths is None else ("AND path = ANY (%s)", (list(paths),))
    query = f"SELECT {FILE_COLUMNS} FROM files WHERE workspace = %s {named} ORDER BY path"
    return list(map(read_file, await rows(db, query, (workspace, *values))))


async def repeated_ids(db: Connection, workspace: int) -> dict[str, list[str]]:
    query = """
        SELECT memory, array_agg(DISTINCT path) FROM records r JOIN files f
        ON (f.workspace, f.id) = (r.workspace, file)
        WHERE r.workspace = %s GROUP BY memory HAVING count(DISTINCT file) > 1"""
    return dict(await rows(db, query, (workspace,)))


async def totals(db: Connection, workspace: int) -> IndexTotals:
    """Count one workspace's rows. The size in bytes covers all workspaces, since they share the tables."""
    query = """
        SELECT (SELECT count(*) FROM files WHERE workspace = w.id), chunks,
            (SELECT count(*) FROM vectors WHERE workspace = w.id), tokens_used,
            (SELECT sum(pg_total_relation_size(name::regclass))::bigint FROM unnest(%s::text[]) name)
        FROM workspaces w WHERE id = %s"""
    found = await rows(db, query, (list(TABLES), workspace))
    return IndexTotals(*found[0]) if found else IndexTotals(0, 0, 0, 0, 0)


async def apply(
    db: Connection,
    workspace: int,
    updates: Sequence[FileRows],
    touched: Sequence[FileRecord],
    removed: Sequence[str],
) -> None:
    patches = [update for update in updates if update.span]
    known = await files(db, workspace, {patch.file.path for patch in patches}) if patches else []
    done = {(file.path, file.hash) for file in known}  # by an attempt whose connection broke as it committed
    for patch in patches:  # a file may have several, and each builds on the one before
        if (patch.file.path, patch.file.hash) not in done:
            await _apply(db, workspace, [patch], [])
    if (whole := [update for update in updates if not update.span]) or removed:
        await _apply(db, workspace, whole, removed)
    stamped = [(file.stamp, file.mtime, workspace, file.path) for file in touched]
    await db.cursor().executemany(
        "UPDATE files SET stamp = %s, mtime = %s WHERE workspace = %s AND path = %s", stamped
    )


async def _apply(db: Connection, workspace: int, updates: Sequence[FileRows], removed: Sequence[str]) -> None:
    """An update with a span comes alone."""
    terms, patch = TermChanges(), next((update for update in updates if update.span), None)
    deleted = "DELETE FROM files WHERE workspace = %s AND path = ANY (%s) RETURNING id"
    gone = [file for (file,) in await rows(db, deleted, (workspace, list(removed)))]
    by_file = dict(zip(await _upsert_files(db, workspace, updates), updates, strict=True))
    facets, vacated = await _facets(db, workspace, by_file, gone)
    first = 0
    if patch and patch.span:
        query = first_position("workspace = %s AND file = %s", patch.span)
        [(first,)] = await rows(db, query, (workspace, *by_file)) or [(0,)]
    records: Present = {
        file: placed(update, update.records, facets[file]) for file, update in by_file.items()
    }
    chunks: Present = {
        file: placed(update, update.chunks, facets[file], first) for file, update in by_file.items()
    }
    nothing: Present = dict.fromkeys(gone, ())

    added, stale = await _plan(db, workspace, "records", records | nothing, patch, first)
    await db.execute("DELETE FROM records WHERE workspace = %s AND id = ANY (%s)", (workspace, stale))
    await _copy(db, "records", RECORD_COLUMNS, added)

    added, stale = await _plan(db, workspace, "chunks", chunks | nothing, patch, first)
    deleted = """
        WITH gone AS (DELETE FROM chunks WHERE workspace = %s AND id = ANY (%s) RETURNING *),
        noted AS (INSERT INTO released SELECT workspace, hash FROM gone ON CONFLICT DO NOTHING)
        SELECT terms, context FROM gone"""
    dropped = await rows(db, deleted, (workspace, stale))

    def with_keywords() -> list[Row]:
        terms.count(dropped, -1)
        terms.count(texts := list(map(terms_in, added)), 1)
        codes = (",".join(map(str, chunk_codes(workspace, *pair))) for pair in texts)
        return [(*row, f"{{{listed}}}") for row, listed in zip(added, codes, strict=True)]

    await _copy(db, "chunks", f"{CHUNK_COLUMNS}, keywords", await asyncio.to_thread(with_keywords))
    await _count(db, workspace, terms)
    if patch:
        unused = unused_facet("(workspace, facet) = (x.workspace, x.id)")
        await db.execute(
            f"DELETE FROM facets x WHERE workspace = %s AND id = ANY (%s) AND {unused}".encode(),
            (workspace, vacated),
        )


async def _upsert_files(db: Connection, workspace: int, updates: Sequence[FileRows]) -> list[int]:
    upsert = f"""
        INSERT INTO files (workspace, {FILE_COLUMNS}) VALUES (%s, {blanks(FILE_COLUMNS, "%s")})
        ON CONFLICT (workspace, path) DO UPDATE SET ({FILE_COLUMNS}) = ({of("excluded", FILE_COLUMNS)})
        RETURNING id"""
    return await _returned(db, upsert, [(workspace, *file_row(update.file)) for update in updates])


async def _facets(
    db: Connection, workspace: int, updates: dict[int, FileRows], gone: list[int]
) -> tuple[dict[int, dict[FilterAttributes, int]], list[int]]:
    """Each file's facets with their ids, and the ids of those that a span has vacated."""
    query = (
        f"SELECT file, id, chunks, {FACET_COLUMNS}::text FROM facets WHERE workspace = %s AND file = ANY (%s)"
    )
    stored = {
        (row[0], read_facet(row[3:])): row[1:3]
        for row in await rows(db, query, (workspace, [*updates, *gone]))
    }
    ids: dict[int, dict[FilterAttributes, int]] = defaultdict(dict)
    new, recounted, vacated = [], [], []
    for file, update in updates.items():
        sizes, left = chunks_by_facet(update), update.vacated()
        replaced = Counter(chunk.facet for chunk in update.span.chunks) if update.span else None
        for facet in (*update.facets, *left):
            if known := stored.pop((file, facet), None):
                ids[file][facet] = known[0]
                size = sizes[facet] + (0 if replaced is None else known[1] - replaced[facet])
                recounted += [(size, workspace, known[0])] * (known[1] != size)
                vacated += [known[0]] * (facet in left)
            elif facet not in left:
                new.append((file, sizes[facet], facet))
        stored = {} if update.span else stored  # the others belong to the rest of the file
    insert = f"""
        INSERT INTO facets (workspace, file, chunks, {FACET_COLUMNS})
        VALUES (%s, %s, %s, {blanks(FACET_COLUMNS, "%s")}::jsonb) RETURNING id"""
    created = await _returned(
        db, insert, [(workspace, file, size, *facet_row(facet)) for file, size, facet in new]
    )
    for (file, _, facet), facet_id in zip(new, created, strict=True):
        ids[file][facet] = facet_id
    await db.cursor().executemany("UPDATE facets SET chunks = %s WHERE workspace = %s AND id = %s", recounted)
    await db.execute(
        "DELETE FROM facets WHERE workspace = %s AND id = ANY (%s)",
        (workspace, [row[0] for row in stored.values()]),
    )
    return ids, vacated


async def _plan(
    db: Connection, workspace: int, table: str, present: Present, patch: FileRows | None, first: int
) -> tuple[list[Row], list[int]]:
    """Update the rows that only moved. Return the rows to add, each after its key, and the ids to delete."""
    within, shifting = restricted(table, patch, first) if patch else ("true", "")
    of_files = "workspace = %s AND file = ANY (%s)"
    query = f"SELECT file, id, fingerprint, {PLACE_COLUMNS} FROM {table} WHERE {of_files} AND {within}"
    stored = defaultdict(list)
    for row in await rows(db, query, (workspace, list(present))):
        stored[row[0]].append(row[1:])
    if shifting:
        await db.execute(f"{shifting} AND {of_files}".encode(), (workspace, list(present)))
    plans = await asyncio.to_thread(lambda: {file: plan(stored[file], present[file]) for file in present})
    if moved := [row for plan in plans.values() for row in plan.moved]:
        await db.execute(
            f"""UPDATE {table} SET ({PLACE_COLUMNS}) = ((m->>0)::int, (m->>1)::int, (m->>2)::int)
            FROM jsonb_array_elements(%s::jsonb) m WHERE workspace = %s AND id = (m->>3)::bigint""".encode(),
            (json.dumps(moved), workspace),
        )
    added = [(workspace, file, *row) for file, plan in plans.items() for row in plan.added]
    return added, [row_id for plan in plans.values() for row_id in plan.removed]


async def _copy(db: Connection, table: str, columns: str, added: list[Row]) -> None:
    statement = f"COPY {table} (workspace, file, fingerprint, {PLACE_COLUMNS}, {columns}) FROM STDIN"
    async with db.cursor().copy(statement.encode()) as copy:
        for number, row in enumerate(added):
            await copy.write_row(row)
            if number % 500 == 0:
                await asyncio.sleep(0)  # writing to a ready socket never yields


async def _count(db: Connection, workspace: int, terms: TermChanges) -> None:
    changed = terms.changed()
    await db.execute(
        """INSERT INTO frequencies SELECT %s, * FROM unnest(%s::text[], %s::bigint[])
        ON CONFLICT (workspace, term) DO UPDATE SET chunks = frequencies.chunks + excluded.chunks""",
        (workspace, [term for term, _ in changed], [change for _, change in changed]),
    )
    fewer = [term for term, change in changed if change < 0]
    await db.execute(
        "DELETE FROM frequencies WHERE workspace = %s AND term = ANY (%s) AND chunks = 0", (workspace, fewer)
    )
    await db.execute(
        "UPDATE workspaces SET chunks = chunks + %s, term_count = term_count + %s, scan = NULL WHERE id = %s",
        (terms.chunks, terms.length, workspace),
    )


async def _returned(db: Connection, statement: str, values: list[Row]) -> list[int]:
    if not values:
        return []
    cursor = db.cursor()
    await cursor.executemany(statement.encode(), values, returning=True)
    return [row[0] async for result in cursor.results() for row in await result.fetchall()]
