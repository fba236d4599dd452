"""The rows that both backends store, and how they map to records and chunks."""

from __future__ import annotations

import dataclasses
import datetime as dt
import functools
import hashlib
import json
import marshal
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from memweave.core.filters import FilterAttributes, Filters, is_recorded, meets_all
from memweave.core.records import Candidate, Chunk, FileRecord, FileRows, FileUpdate, Record, Span
from memweave.markdown.wikilinks import name_key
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


class RowPosition(NamedTuple):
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
    memory: str | None
    importance: float
    at: float | None
    passage: str  # without its end, if `text` ends alike
    shared: int  # the length of that end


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
    ", ".join(row._fields) for row in (FileRecord, FacetRow, RowPosition, ChunkRow, RecordRow)
)
# What `read_candidate` takes, in `Candidate`'s order, with the chunk as c and its file as f.
CANDIDATE_COLUMNS = ", ".join(
    f"{'f' if item.name in ('path', 'evergreen') else 'c'}.{item.name}"
    for item in dataclasses.fields(Candidate)
    if item.init and item.name not in ("facet", "vector")
)
FOUND_RECORD_COLUMNS = (
    "f.path, c.start_line, c.end_line, c.memory, c.kind, c.fact, c.details"  # for `read_record`
)
PASSAGE = "c.passage || substr(c.text, length(c.text) - c.shared + 1)"
# A copy of a file, such as a sync tool's conflicted copy, must not bring back a memory that was forgotten.
FORGOTTEN = "SELECT 1 FROM records s WHERE s.memory = c.memory AND s.status = 'forgotten'"
PAGE_ORDER = "coalesce(x.date, ''), coalesce(c.at, -1e12), f.path, c.start_line"  # as `page_key`
PAGE_KEYS = ("page_date", "page_at", "page_path", "page_line")
_NOT_CHAT = "(x.via IS NULL OR x.via NOT IN ('chat', 'import') OR x.type <> 'episodic')"  # as `is_chat`
_SCOPE = {"user": "x.user_name", "agent": "x.agent", "namespace": "x.namespace"}
_FACET_WIDTH = len(FacetRow._fields)
vector_in = operator.itemgetter(-_FACET_WIDTH - 1)  # a row for `read_candidate`

_STORED = [
    item
    for item in dataclasses.fields(Memory)
    if item.compare and item.name not in ("id", "path", *RowPosition._fields)
]
STORED_DEFAULTS: dict[str, Any] = {
    item.name: {} if item.name == "metadata" else item.default for item in _STORED
}
_TIME_TYPES = {"dt.date | None": dt.date, "dt.datetime | None": dt.datetime}
_TIMES = {item.name: _TIME_TYPES[str(item.type)] for item in _STORED if item.type in _TIME_TYPES}
_LISTS = {item.name for item in _STORED if item.default == ()}
# In a chunk's row, counted from its end.
terms_in = operator.itemgetter(
    *(ChunkRow._fields.index(name) - len(ChunkRow._fields) for name in ("terms", "context"))
)


@dataclass(slots=True)
class Plan:
    """The changes that turn a file's stored rows into its present ones. A row that moved keeps its id."""

    added: list[Row] = field(default_factory=list)  # as `placed` gives them
    moved: list[Row] = field(default_factory=list)  # the new place's columns, then the id
    removed: list[int] = field(default_factory=list)


def plan(stored: Iterable[Row], present: Iterable[Row]) -> Plan:
    """Each of `stored` is an id, a fingerprint and the columns of a place. `present` is from `placed`."""
    known: dict[int, list[tuple[int, Row]]] = defaultdict(list)
    for row_id, fingerprint, *at in stored:
        known[fingerprint].append((row_id, tuple(at)))
    result = Plan()
    for row in present:
        if twins := known.get(row[0]):
            row_id, old_place = twins.pop()
            result.moved += [(*row[1:4], row_id)] if old_place != row[1:4] else []
        else:
            result.added.append(row)
    result.removed = [row_id for twins in known.values() for row_id, _ in twins]
    return result


def placed(
    update: FileRows, rows: Iterable[Row], ids: Mapping[FilterAttributes, int], first: int = 0
) -> list[Row]:
    """Each row as a fingerprint, the columns of its place and its own, given the ids of the facets."""
    facets = [ids[facet] for facet in update.facets]
    return [(row[0], n, row[1], row[2], facets[row[3]], *row[4:]) for n, row in enumerate(rows, first)]


def chunks_by_facet(update: FileRows) -> Counter[FilterAttributes]:
    return Counter(update.facets[row[3]] for row in update.chunks)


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
        ("namespace", in_namespace, filters.namespace),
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


def facet_row(facet: FilterAttributes) -> FacetRow:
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
def read_facet(row: Row) -> FilterAttributes:
    x = FacetRow._make(row)
    pairs = tuple(sorted(json.loads(x.metadata).items()))
    scope, cite = (x.user_name, x.agent, x.namespace, x.type), tuple(json.loads(x.cite or "[]"))
    return FilterAttributes(x.source, _day(x.date), *scope, x.expires, pairs, bool(x.replaced), x.via, cite)


def read_candidate(row: Row, unpack: Callable[[Any], bytes]) -> Candidate:
    """`row` holds CANDIDATE_COLUMNS, the vector in the form that `unpack` takes, and FACET_COLUMNS."""
    chunk_id, path, *columns, vector = row[:-_FACET_WIDTH]
    columns.append(vector and unpack(vector))
    return Candidate(chunk_id, path, read_facet(row[-_FACET_WIDTH:]), *columns)


def read_record(row: Row) -> Record:
    """`row` holds FOUND_RECORD_COLUMNS and FACET_COLUMNS."""
    path, first, last, name, kind, fact, details = row[:-_FACET_WIDTH]
    values, link = json.loads(details) | {"id": name}, None
    values |= {name: _TIMES[name].fromisoformat(values[name]) for name in _TIMES.keys() & values.keys()}
    values |= {name: tuple(values[name]) for name in _LISTS & values.keys()}
    if "link" in values:
        source, relation, target, since, until = values.pop("link")
        line = (values["id"], path, first, values.get("user"), values.get("agent"))
        link = Relation(source, relation, target, _day(since), _day(until), *line)
    mark = values.pop("mark", {})
    memory = Memory(path=path, start_line=first, end_line=last, **values)
    return Record(kind, memory, read_facet(row[-_FACET_WIDTH:]), fact, link, mark)


@dataclass(slots=True)
class TermChanges:
    """How one write changes the term and chunk counts that BM25 needs."""

    frequencies: Counter[str] = field(default_factory=Counter)
    chunks: int = 0
    length: int = 0
    context_length: int = 0

    def count(self, texts: Iterable[Row], sign: int) -> None:
        """Add (`sign` 1) or subtract (-1) chunks, each given as its terms and its context."""
        found: list[str] = []
        for terms, context in texts:
            own, around = terms.split(), context.split()
            found += {*own, *around}
            self.chunks += sign
            self.length += sign * len(own)
            self.context_length += sign * len(around)
        (self.frequencies.update if sign > 0 else self.frequencies.subtract)(found)

    def changed(self) -> list[tuple[str, int]]:
        return sorted(item for item in self.frequencies.items() if item[1])


def _text(day: dt.date | None) -> str | None:
    return day.isoformat() if day else None


def _day(text: str | None) -> dt.date | None:
    return dt.date.fromisoformat(text) if text else None


def first_position(of_file: str, span: Span) -> str:
    """A query for the position of the span's first chunk. It finds no row if that is 0."""
    earlier = f"{of_file} AND start_line <= {span.first:d}"
    return f"SELECT position + 1 FROM chunks WHERE {earlier} ORDER BY position DESC LIMIT 1"


def restricted(table: str, update: FileRows, first: int) -> tuple[str, str]:
    """A condition for the rows that an update replaces, and a statement that moves the later ones, or "".

    `first` is from `first_position`. The caller adds to each a condition for the file.
    """
    if (span := update.span) is None:
        return "true", ""
    within, later = f"start_line BETWEEN {span.first + 1:d} AND {span.last:d}", f"start_line > {span.last:d}"
    more = 0  # a record's position only orders those of one line
    if table == "chunks":
        end, more = first + len(span.chunks), len(update.chunks) - len(span.chunks)
        within, later = f"position BETWEEN {first:d} AND {end - 1:d}", f"position >= {end:d}"
    moved = f"position = position + {more:d}, start_line = start_line + {span.shift:d}"
    shifting = f"UPDATE {table} SET {moved}, end_line = end_line + {span.shift:d} WHERE {later}"
    return within, shifting if more or span.shift else ""


def unused_facet(of_facet: str) -> str:
    return " AND ".join(f"NOT EXISTS (SELECT 1 FROM {t} WHERE {of_facet})" for t in ("chunks", "records"))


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
    if record.mark:
        details["mark"] = record.mark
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
