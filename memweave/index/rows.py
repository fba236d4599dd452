"""Chunks and records as rows, the same in every backend."""

from __future__ import annotations

import dataclasses
import datetime as dt
import hashlib
import json
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from memweave.core.records import Candidate, Chunk, FileRecord, Record
from memweave.core.scope import Facet, Filters
from memweave.markdown.links import name_key
from memweave.text.display import storable
from memweave.types import EPISODIC, Memory, Relation

FILE_COLUMNS = "path, source, size, mtime, hash, stamp, date, evergreen, chunks, warnings"
FACET_COLUMNS = "source, date, user_name, agent, namespace, type, expires, metadata"
PLACE_COLUMNS = "position, start_line, end_line"
CHUNK_COLUMNS = "facet, hash, text, heading, terms, context, passage, memory, importance, at"
RECORD_COLUMNS = "facet, memory, kind, status, pinned, task, fact, at, subject, object, origin, details"

_SCOPE = {"user": "x.user_name", "agent": "x.agent", "namespace": "x.namespace"}

Row = tuple[Any, ...]
Place = tuple[int, int, int]

_DETAILS: dict[str, Any] = {
    item.name: {} if item.name == "metadata" else item.default
    for item in dataclasses.fields(Memory)
    if item.compare and item.name not in ("path", "start_line", "end_line")
}
_details = operator.attrgetter(*_DETAILS)
_as_json = json.JSONEncoder(default=lambda moment: moment.isoformat()).encode


@dataclass(slots=True)
class Plan:
    """How a file's stored rows become its present ones. A row that only moved keeps its id."""

    added: list[Row] = field(default_factory=list)  # fingerprint, place, content
    moved: list[Row] = field(default_factory=list)  # place, id
    removed: list[int] = field(default_factory=list)


def plan(stored: Iterable[Row], present: Iterable[tuple[Place, Row]]) -> Plan:
    """`stored` rows are an id, a fingerprint and a place."""
    known: dict[int, list[Row]] = defaultdict(list)
    for row in stored:
        known[row[1]].append(row)
    result = Plan()
    for place, content in present:
        fingerprint = int.from_bytes(
            hashlib.blake2b(ascii(content).encode(), digest_size=8).digest(), signed=True
        )
        if twins := known.get(fingerprint):
            old = twins.pop()
            if old[2:] != place:
                result.moved.append((*place, old[0]))
        else:
            result.added.append((fingerprint, *place, *content))
    result.removed = [row[0] for rows in known.values() for row in rows]
    return result


def chunk_rows(chunks: Sequence[Chunk], facets: Mapping[Facet, int]) -> Iterable[tuple[Place, Row]]:
    for position, c in enumerate(chunks):
        passage_hash = hashlib.blake2b(c.passage.encode(), digest_size=16).digest()
        texts = (c.text, c.heading, c.terms, c.context, c.passage)
        yield (
            (position, c.start_line, c.end_line),
            (facets[c.facet], passage_hash, *texts, c.memory, c.importance, c.at),
        )


def record_rows(records: Sequence[Record], facets: Mapping[Facet, int]) -> Iterable[tuple[Place, Row]]:
    for position, record in enumerate(records):
        m = record.memory
        given = {
            name: value
            for (name, default), value in zip(_DETAILS.items(), _details(m), strict=True)
            if value != default
        }
        listed = (
            m.id,
            record.kind,
            m.status,
            m.pinned,
            m.task,
            record.fact,
            m.at.timestamp() if m.at else None,
        )
        ends: Row = (None, None, None)
        if link := record.link:
            given["link"] = (link.source, link.relation, link.target, link.since, link.until)
            ends = (
                name_key(link.source)[:200],
                name_key(link.target)[:200],
                m.origin and storable(m.origin)[:200],
            )
        yield (position, m.start_line, m.end_line), (facets[record.facet], *listed, *ends, _as_json(given))


def facet_test(filters: Filters, blank: str, has_metadata: str) -> tuple[str, dict[str, Any]]:
    """A condition on the facet `x`, and its values. `blank` is the dialect's form of a named value."""
    tests = ["true"]
    values: dict[str, Any] = {}
    for name, column in () if filters.all_scopes else (("user", "x.user_name"), ("agent", "x.agent")):
        values[name] = getattr(filters, name)
        tests.append(f"({column} IS NULL OR {column} = {blank.format(name)})")
    for name, column in _SCOPE.items() if filters.own_only else ():
        tests.append(f"{column} IS {'NULL' if getattr(filters, name) is None else 'NOT NULL'}")
    for name, test, value in (
        ("source", "x.source = {}", filters.source),
        ("since", "x.date >= {}", _text(filters.since)),
        ("until", "x.date <= {}", _text(filters.until)),
        ("namespace", "x.namespace = {}", filters.namespace),
        ("type", "x.type = {}", filters.type),
        ("now", "(x.expires IS NULL OR x.expires > {})", filters.now),
        ("metadata", has_metadata, json.dumps(dict(filters.metadata)) if filters.metadata else None),
    ):
        if value is not None:
            tests.append(test.format(blank.format(name)))
            values[name] = value
    return " AND ".join(tests), values


def blanks(columns: str, blank: str) -> str:
    return ", ".join([blank] * len(columns.split(", ")))


def of(table: str, columns: str) -> str:
    return ", ".join(f"{table}.{column}" for column in columns.split(", "))


def file_row(file: FileRecord) -> Row:
    place = (file.path, file.source, file.size, file.mtime, file.hash, file.stamp)
    return (*place, _text(file.date), file.evergreen, file.chunks, json.dumps(file.warnings))


def facet_row(facet: Facet) -> Row:
    scope = (facet.user, facet.agent, facet.namespace, facet.type)
    return (facet.source, _text(facet.date), *scope, facet.expires, json.dumps(dict(facet.metadata)))


def read_file(row: Row) -> FileRecord:
    path, source, size, mtime, digest, stamp, date, evergreen, chunks, warnings = row
    return FileRecord(
        path,
        source,
        size,
        mtime,
        digest,
        stamp,
        _day(date),
        bool(evergreen),
        chunks,
        (*json.loads(warnings),),
    )


def read_facet(row: Row) -> Facet:
    source, date, user, agent, namespace, kind, expires, metadata = row
    pairs = () if metadata == "{}" else tuple(sorted(json.loads(metadata).items()))
    return Facet(source, _day(date), user, agent, namespace, kind, expires, pairs)


def read_candidates(rows: Iterable[Row]) -> list[Candidate]:
    """Each row is a `Candidate`'s fields in order, with the facet's columns moved to the end."""
    facets: dict[Row, Facet] = {}
    found = []
    for row in rows:
        facet = facets.get(row[14:]) or facets.setdefault(row[14:], read_facet(row[14:]))
        chunk_id, path, position, first, last, text, heading, terms, context, evergreen = row[:10]
        lasting = bool(evergreen) and not (facet.type == EPISODIC and facet.date)
        found.append(
            Candidate(
                chunk_id,
                path,
                facet,
                position,
                first,
                last,
                text,
                heading,
                terms,
                context,
                lasting,
                *row[10:14],
            )
        )
    return found


def read_record(row: Row) -> Record:
    path, first, last, kind, fact, details = row[:6]
    values = json.loads(details)
    for name, moment in (("date", dt.date), ("at", dt.datetime), ("expires", dt.datetime)):
        if name in values:
            values[name] = moment.fromisoformat(values[name])
    link = None
    if "link" in values:
        source, relation, target, since, until = values.pop("link")
        link = Relation(source, relation, target, _day(since), _day(until), values["id"], path, first)
    return Record(
        kind, Memory(path=path, start_line=first, end_line=last, **values), read_facet(row[6:]), fact, link
    )


@dataclass(slots=True)
class TermChanges:
    """What a write does to the counts that BM25 needs."""

    frequencies: Counter[str] = field(default_factory=Counter)
    chunks: int = 0
    length: int = 0

    def count(self, texts: Iterable[Row], sign: int) -> None:
        """`texts` are chunks' terms and context."""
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
