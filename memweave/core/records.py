"""The values that pass between the indexer, the index and search."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from memweave.core.scope import Facet
from memweave.types import DEFAULT_IMPORTANCE, EPISODIC, Memory, Relation, Status, Task

# A bullet is a memory. A paragraph with no mark is prose: it can be corrected, but is not listed.
Kind = Literal["memory", "prose", "preference", "relation", "entity", "summary"]
EDITABLE: tuple[Kind, ...] = ("memory", "prose", "relation")
ANY_STATUS: tuple[Status, ...] = ("active", "forgotten", "pending")

SPEAKER_MARK = ":"  # in front of a speaker's term; no word's term starts with it


@dataclass(frozen=True, slots=True)
class Chunk:
    """A list item, paragraph, table or code block, or a piece of a long one."""

    start_line: int
    end_line: int
    text: str  # as in the file, less its comments
    heading: str
    passage: str  # what the embedding model reads
    terms: str  # the keywords of `text`, separated by spaces
    context: str  # the keywords of the headings, parent items and file name; a speaker comes first
    facet: Facet
    memory: str | None  # the id of the memory that it is, or is a piece of
    importance: float
    at: float | None  # seconds since 1970


@dataclass(frozen=True, slots=True)
class Record:
    """A memory as the index lists it, whether or not search may return it."""

    kind: Kind
    memory: Memory
    facet: Facet
    fact: str  # equal for two texts that say the same in the same words
    # For an entity there is a record for each name: from its own, by its kind, to that name.
    link: Relation | None = None


class FileRecord(NamedTuple):
    path: str
    source: str
    size: int
    mtime: float
    hash: str
    stamp: str  # equal for as long as the file need not be read again
    date: dt.date | None = None
    evergreen: bool = True
    chunks: int = 0
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class FileUpdate:
    file: FileRecord
    chunks: list[Chunk]
    records: list[Record]

    def facets(self) -> list[Facet]:
        return list(
            dict.fromkeys([*(chunk.facet for chunk in self.chunks), *(r.facet for r in self.records)])
        )


@dataclass(frozen=True, slots=True)
class Candidate:
    """A chunk as search reads it back."""

    id: int | str  # a text only for a row that a user's plug-in made
    path: str
    facet: Facet
    position: int  # its place among the file's chunks
    start_line: int
    end_line: int
    text: str
    heading: str = ""
    terms: str = ""
    context: str = ""
    evergreen: bool = True  # whether its file is
    memory: str | None = None
    importance: float = DEFAULT_IMPORTANCE
    at: float | None = None
    vector: bytes | None = None

    @property
    def source(self) -> str:
        return self.facet.source

    @property
    def date(self) -> dt.date | None:
        return self.facet.date

    @property
    def fades(self) -> bool:
        """Whether age counts against it. An event fades even in an evergreen file."""
        return self.date is not None and (not self.evergreen or self.facet.type == EPISODIC)

    @property
    def is_turn(self) -> bool:
        """Whether someone said this in a conversation."""
        return self.context.startswith(SPEAKER_MARK)


@dataclass(frozen=True, slots=True)
class Selection:
    """Which records to read, within a view's filters."""

    kinds: tuple[Kind, ...] = ("memory",)
    statuses: tuple[Status, ...] = ("active",)
    ids: tuple[str, ...] | None = None
    facts: tuple[str, ...] | None = None
    subjects: tuple[str, ...] | None = None  # the keys of a link's ends
    objects: tuple[str, ...] | None = None
    origins: tuple[str, ...] | None = None
    pinned: bool = False
    task: Task | None = None
    limit: int | None = None

    def columns(self) -> dict[str, list[Any]]:
        """The values that each column of a record may have."""
        pinned, task = (True,) if self.pinned else None, (self.task,) if self.task else None
        wanted: dict[str, Any] = {
            "kind": self.kinds,
            "status": self.statuses,
            "memory": self.ids,
            "fact": self.facts,
        }
        wanted |= {"subject": self.subjects, "object": self.objects, "origin": self.origins}
        return {
            name: list(v) for name, v in (wanted | {"pinned": pinned, "task": task}).items() if v is not None
        }


@dataclass(frozen=True, slots=True)
class TermStatistics:
    chunks: int
    average_length: float
    frequency: dict[str, int]  # how many chunks hold each term


@dataclass(frozen=True, slots=True)
class VectorSpace:
    """One model's vectors. They are compared only with each other."""

    key: str
    name: str
    probe: bytes  # the vector of a fixed sentence, which tells two models of one name apart
    baseline: float  # the cosine that this model gives to unrelated sentences


@dataclass(frozen=True, slots=True)
class QueryVector:
    space: VectorSpace
    vector: bytes  # float32, of unit length
    english_only: bool = False
    readable: float = 1.0  # the share of the query that such a model can read


@dataclass(frozen=True, slots=True)
class Backlog:
    """The chunks that a model has not yet been checked against."""

    cached: int
    missing: int


@dataclass(frozen=True, slots=True)
class Passage:
    chunk_id: int
    hash: bytes
    text: str


@dataclass(frozen=True, slots=True)
class IndexState:
    generation: int  # changes with each write
    scan: str | None  # what `note_scan` was given, unless a file has been indexed since
    read_only: str | None = None  # why this process may not write, if so


@dataclass(frozen=True, slots=True)
class IndexTotals:
    files: int
    chunks: int
    vectors: int
    tokens_used: int
    size: int
