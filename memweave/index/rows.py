"""Convert chunks, records and files to and from the rows that both backends store."""

from __future__ import annotations

import dataclasses
import datetime as dt
import functools
import hashlib
import json
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from memweave.core.conditions import meets_all
from memweave.core.records import Candidate, Chunk, FileRecord, Record
from memweave.core.scope import Facet, Filters
from memweave.markdown.links import name_key
from memweave.text.display import storable
from memweave.types import Memory, Relation, Via

Row = tuple[Any, ...]


class FacetRow(NamedTuple):
    source: str
    date: str | None
    user_name: str | None
    agent: str | None
    namespace: str | None
    type: str
    expires: float | None
    replaced: bool
    via: Via | None
    cite: str | None
    metadata: str


class Place(NamedTuple):
    position: int
    start_line: int
    end_line: int


class ChunkRow(NamedTuple):
    facet: int
    hash: bytes
    text: str
    heading: str
    terms: str
    context: str
    passage: str
    memory: str | None
    importance: float
    at: float | None


class RecordRow(NamedTuple):
    facet: int
    memory: str
    kind: str
    status: str
    pinned: bool
    task: str | None
    fact: str
    at: float | None
    subject: str | None
    object: str | None
    origin: str | None
    details: str  # the whole `Memory` as JSON, so a new field needs no new column


FILE_COLUMNS, FACET_COLUMNS, PLACE_COLUMNS, CHUNK_COLUMNS, RECORD_COLUMNS = (
    ", ".join(row._fields) for row in (FileRecord, FacetRow, Place, ChunkRow, RecordRow)
)
# What `read_candidate` takes, in `Candidate`'s order, with the chunk as c and its file as f.
CANDIDATE_COLUMNS = ", ".join(
    f"{'f' if item.name in ('path', 'evergreen') else 'c'}.{item.name}"
    for item in dataclasses.fields(Candidate)
    if item.name not in ("facet", "vector")
)
FOUND_RECORD_COLUMNS = "f.path, c.start_line, c.end_line, c.kind, c.fact, c.details"  # for `read_record`
# A copy of a file, such as a sync tool's conflicted copy, must not bring back a memory that was forgotten.
FORGOTTEN = "SELECT 1 FROM records s WHERE s.memory = c.memory AND s.status = 'forgotten'"
PAGE_ORDER = "coalesce(x.date, ''), coalesce(c.at, -1e12), f.path, c.start_line"  # as `page_key`
PAGE_KEYS = ("page_date", "page_at", "page_path", "page_line")
_NOT_CHAT = "(x.via IS NULL OR x.via NOT IN ('chat', 'import') OR x.type <> 'episodic')"  # as `is_chat`
_SCOPE = {"user": "x.user_name", "agent": "x.agent", "namespace": "x.namespace"}
_FACET_WIDTH = len(FacetRow._fields)

_STORED = [
    item for item in dataclasses.fields(Memory) if item.compare and item.name not in ("path", *Place._fields)
]
_DEFAULTS: dict[str, Any] = {item.name: {} if item.name == "metadata" else item.default for item in _STORED}
_TIME_TYPES = {"dt.date | None": dt.date, "dt.datetime | None": dt.datetime}
_TIMES = {item.name: _TIME_TYPES[str(item.type)] for item in _STORED if item.type in _TIME_TYPES}
_stored_values = operator.attrgetter(*_DEFAULTS)
_as_json = json.JSONEncoder(default=lambda moment: moment.isoformat()).encode


@dataclass(slots=True)
class Plan:
    """The changes that turn a file's stored rows into its present ones. A row that moved keeps its id."""

    added: list[tuple[int, Place, Any]] = field(default_factory=list)  # fingerprint, place, content
    moved: list[Row] = field(default_factory=list)  # the new place's columns, then the id
    removed: list[int] = field(default_factory=list)


def plan(stored: Iterable[Row], present: Iterable[tuple[Place, Row]]) -> Plan:
    """Each of `stored` is an id, a fingerprint and the columns of a place."""
    known: dict[int, list[tuple[int, Row]]] = defaultdict(list)
    for row_id, fingerprint, *at in stored:
        known[fingerprint].append((row_id, tuple(at)))
    result = Plan()
    for place, content in present:
        digest = hashlib.blake2b(ascii(tuple(content)).encode(), digest_size=8).digest()
        if twins := known.get(fingerprint := int.from_bytes(digest, signed=True)):
            row_id, old_place = twins.pop()
            result.moved += [(*place, row_id)] if old_place != place else []
        else:
            result.added.append((fingerprint, place, content))
    result.removed = [row_id for twins in known.values() for row_id, _ in twins]
    return result


def chunk_rows(chunks: Sequence[Chunk], facets: Mapping[Facet, int]) -> Iterable[tuple[Place, ChunkRow]]:
    copied = operator.attrgetter(*ChunkRow._fields[2:])  # these columns have their names from `Chunk`
    for position, chunk in enumerate(chunks):
        passage_hash = hashlib.blake2b(chunk.passage.encode(), digest_size=16).digest()
        row = ChunkRow(facets[chunk.facet], passage_hash, *copied(chunk))
        yield Place(position, chunk.start_line, chunk.end_line), row


def record_rows(records: Sequence[Record], facets: Mapping[Facet, int]) -> Iterable[tuple[Place, RecordRow]]:
    for position, record in enumerate(records):
        memory, link = record.memory, record.link
        values = zip(_DEFAULTS, _stored_values(memory), strict=True)
        details = {name: value for name, value in values if value != _DEFAULTS[name]}
        if link:
            details["link"] = (link.source, link.relation, link.target, link.since, link.until)
        row = RecordRow(
            facet=facets[record.facet],
            memory=memory.id,
            kind=record.kind,
            status=memory.status,
            pinned=memory.pinned,
            task=memory.task,
            fact=record.fact,
            at=memory.at.timestamp() if memory.at else None,
            subject=name_key(link.source)[:200] if link else None,
            object=name_key(link.target)[:200] if link else None,
            origin=memory.origin and storable(memory.origin)[:200] if link else None,
            details=_as_json(details),
        )
        yield Place(position, memory.start_line, memory.end_line), row


def facet_test(filters: Filters, blank: str, has_metadata: str) -> tuple[str, dict[str, Any]]:
    """Build an SQL condition on the facet `x`, with its values.

    `blank` is the backend's placeholder for a named value.
    """
    tests = ["true" if filters.replaced_too else "NOT x.replaced"]
    tests += [] if filters.chats else [_NOT_CHAT]
    tests += ["x.cite IS NOT NULL"] if filters.cited_only else []
    values: dict[str, Any] = {}
    for name in () if filters.all_scopes else ("user",) if filters.every_agent else ("user", "agent"):
        column = _SCOPE[name]
        values[name] = getattr(filters, name)
        tests.append(f"({column} IS NULL OR {column} = {blank.format(name)})")
    for name, column in _SCOPE.items() if filters.own_only else ():
        tests.append(f"{column} IS {'NULL' if getattr(filters, name) is None else 'NOT NULL'}")
    in_namespace = "(x.namespace = {} OR x.namespace IS NULL)" if filters.common_too else "x.namespace = {}"
    for name, test, value in (
        ("source", "x.source = {}", filters.source),
        ("since", "x.date >= {}", _text(filters.since)),
        ("until", "x.date <= {}", _text(filters.until)),
        (
            "namespace",
            in_namespace,
            filters.namespace,
        ),
        ("via", "x.via = {}", filters.via),
        ("type", "x.type = {}", filters.type),
        ("now", "(x.expires IS NULL OR x.expires > {})", filters.now),
        ("metadata", has_metadata, json.dumps(dict(filters.metadata)) if filters.metadata else None),
    ):
        if value is not None:
            tests.append(test.format(blank.format(name)))
            values[name] = value
    return " AND ".join(tests), values


def resolved(filters: Filters, facets: Iterable[Row]) -> Filters:
    """Give `filters` the ids of those `facets`, each an id and its metadata, that meet its operators."""
    meets = functools.cache(lambda metadata: meets_all(filters.conditions, json.loads(metadata)))
    return dataclasses.replace(filters, facets=tuple(facet for facet, metadata in facets if meets(metadata)))


def blanks(columns: str, blank: str) -> str:
    return ", ".join([blank] * len(columns.split(", ")))


def of(table: str, columns: str) -> str:
    return ", ".join(f"{table}.{column}" for column in columns.split(", "))


def file_row(file: FileRecord) -> Row:
    return tuple(
        (file._asdict() | {"date": _text(file.date), "warnings": json.dumps(file.warnings)}).values()
    )


def facet_row(facet: Facet) -> FacetRow:
    scope = (facet.user, facet.agent, facet.namespace, facet.type)
    return FacetRow(
        facet.source,
        _text(facet.date),
        *scope,
        facet.expires,
        facet.replaced,
        facet.via,
        json.dumps(facet.cite) if facet.cite else None,
        json.dumps(dict(facet.metadata)),
    )


def read_file(row: Row) -> FileRecord:
    file = dict(zip(FileRecord._fields, row, strict=True))
    file.update(date=_day(file["date"]), evergreen=bool(file["evergreen"]))
    file.update(warnings=tuple(json.loads(file["warnings"])))
    return FileRecord(**file)


@functools.lru_cache(maxsize=1024)  # most chunks of a file share one
def read_facet(row: Row) -> Facet:
    x = FacetRow._make(row)
    pairs = tuple(sorted(json.loads(x.metadata).items()))
    scope, cite = (x.user_name, x.agent, x.namespace, x.type), tuple(json.loads(x.cite or "[]"))
    return Facet(x.source, _day(x.date), *scope, x.expires, pairs, bool(x.replaced), x.via, cite)


def read_candidate(row: Row, unpack: Callable[[Any], bytes] = bytes) -> Candidate:
    """`row` holds CANDIDATE_COLUMNS, the vector in the form that `unpack` takes, and FACET_COLUMNS."""
    chunk_id, path, *columns, vector = row[:-_FACET_WIDTH]
    columns.append(vector and unpack(vector))
    return Candidate(chunk_id, path, read_facet(row[-_FACET_WIDTH:]), *columns)


def read_record(row: Row) -> Record:
    """`row` holds FOUND_RECORD_COLUMNS and FACET_COLUMNS."""
    path, first, last, kind, fact, details = row[:-_FACET_WIDTH]
    values, link = json.loads(details), None
    values |= {name: _TIMES[name].fromisoformat(values[name]) for name in _TIMES.keys() & values.keys()}
    values["cite"] = tuple(values.get("cite", ()))
    if "link" in values:
        source, relation, target, since, until = values.pop("link")
        line = (values["id"], path, first, values.get("user"), values.get("agent"))
        link = Relation(source, relation, target, _day(since), _day(until), *line)
    memory = Memory(path=path, start_line=first, end_line=last, **values)
    return Record(kind, memory, read_facet(row[-_FACET_WIDTH:]), fact, link)


@dataclass(slots=True)
class TermChanges:
    """How one write changes the term and chunk counts that BM25 needs."""

    frequencies: Counter[str] = field(default_factory=Counter)
    chunks: int = 0
    length: int = 0

    def count(self, texts: Iterable[Row], sign: int) -> None:
        """Add (`sign` 1) or subtract (-1) chunks, each given as its terms and its context."""
        found: Counter[str] = Counter()
        for terms, context in texts:
            own = terms.split()
            found.update({*own, *context.split()})
            self.chunks += sign
            self.length += sign * len(own)
        (self.frequencies.update if sign > 0 else self.frequencies.subtract)(found)

    def changed(self) -> list[tuple[str, int]]:
        return sorted(item for item in self.frequencies.items() if item[1])


def _text(day: dt.date | None) -> str | None:
    return day.isoformat() if day else None


def _day(text: str | None) -> dt.date | None:
    return dt.date.fromisoformat(text) if text else None
