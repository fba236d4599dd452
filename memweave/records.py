"""The values that pass between the indexer, the index and search."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass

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


@dataclass(frozen=True, slots=True)
class FileRecord:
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


@dataclass(frozen=True, slots=True)
class Candidate:
    """A chunk as search reads it back."""

    id: int | str  # a text only for a row that a user's plug-in made
    path: str
    source: str
    position: int  # its place among the file's chunks
    start_line: int
    end_line: int
    text: str
    heading: str = ""
    terms: str = ""
    context: str = ""
    date: dt.date | None = None
    evergreen: bool = True
    vector: bytes | None = None

    @property
    def is_turn(self) -> bool:
        """Whether someone said this in a conversation."""
        return self.context.startswith(SPEAKER_MARK)


@dataclass(frozen=True, slots=True)
class Filters:
    """What a call may see. The index applies it before it takes the best."""

    source: str | None = None
    since: dt.date | None = None
    until: dt.date | None = None

    def admits(self, chunk: Candidate) -> bool:
        """The same test as the index's, for rows that did not come from it."""
        if self.source not in (None, chunk.source):
            return False
        if chunk.date is None:
            return self.since is None and self.until is None
        return (self.since or dt.date.min) <= chunk.date <= (self.until or dt.date.max)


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
class IndexTotals:
    files: int
    chunks: int
    vectors: int
    tokens_used: int
    size: int
