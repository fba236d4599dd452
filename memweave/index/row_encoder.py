"""Turn a file's chunks and records into plain rows, whose columns rows.py names."""

from __future__ import annotations

import hashlib
import json
import marshal
import operator

from memweave.core.filters import is_recorded
from memweave.core.records import Chunk, FileRows, FileUpdate, Record
from memweave.index.rows import STORED_DEFAULTS, ChunkRow, RecordRow, Row, facet_row
from memweave.markdown.wikilinks import name_key
from memweave.text.display import storable

_stored_values = operator.attrgetter(*STORED_DEFAULTS)
_copied = operator.attrgetter(*ChunkRow._fields[2:-2])  # these columns have their names from `Chunk`
_as_json = json.JSONEncoder(default=lambda moment: moment.isoformat(), separators=(",", ":")).encode
_BY_VALUE = 2  # later versions of marshal also record which values are one object


def encoded(update: FileUpdate) -> FileRows:
    facets = list(
        dict.fromkeys(
            [*(c.facet for c in update.chunks), *(r.facet for r in update.records), *update.holders]
        )
    )
    known = {facet: (number, ascii(facet_row(facet))) for number, facet in enumerate(facets)}

    def row(facet: tuple[int, str], first: int, last: int, columns: Row) -> Row:
        digest = hashlib.blake2b(marshal.dumps((facet[1], columns), _BY_VALUE), digest_size=8).digest()
        return int.from_bytes(digest, signed=True), first, last, facet[0], *columns

    chunks = [row(known[c.facet], c.start_line, c.end_line, _chunk_columns(c)) for c in update.chunks]
    records = [
        row(known[r.facet], r.memory.start_line, r.memory.end_line, _record_columns(r))
        for r in update.records
    ]
    return FileRows(update.file, facets, chunks, records, update.span)


def _chunk_columns(chunk: Chunk) -> Row:
    passage_hash = hashlib.blake2b(chunk.passage.encode(), digest_size=16).digest()
    ends = (chunk.text, chunk.text[2:], chunk.text.partition("] ")[2], "")  # after a bullet or a type
    end = next(filter(chunk.passage.endswith, ends))
    return passage_hash, *_copied(chunk), chunk.passage.removesuffix(end), len(end)


def _record_columns(record: Record) -> Row:
    memory, link = record.memory, record.link
    values = zip(STORED_DEFAULTS.items(), _stored_values(memory), strict=True)
    details = {name: value for (name, default), value in values if value != default}
    if link:
        details["link"] = (link.source, link.relation, link.target, link.since, link.until)
    return RecordRow(
        facet=0,
        memory=memory.id,
        kind=record.kind,
        status=memory.status,
        pinned=memory.pinned,
        task=memory.task,
        fact=record.fact,
        at=memory.at.timestamp() if memory.at else None,
        subject=name_key(link.source)[:200] if link else None,
        object=name_key(link.target)[:200] if link else None,
        origin=memory.origin and storable(memory.origin)[:200] if link or is_recorded(memory) else None,
        details=_as_json(details),
    )[1:]
