"""The values that pass between the API, the indexer and an index."""

from __future__ import annotations

import datetime as dt
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, TypeVar

from memweave.core import validation
from memweave.core.filters import FilterAttributes
from memweave.types import DEFAULT_IMPORTANCE, EPISODIC, Memory, Relation, Status, Task, Via

if TYPE_CHECKING:
    from numpy.typing import NDArray

# A bullet is a "memory". A paragraph with no mark is "prose", which can be updated but is not listed.
# A "mention" is a link that is no relation, and a "name" is a title or an alias from a note's front matter.
# "scoped" stands for a person's own note that its front matter makes private.
# The hooks look up three more: a memory with paths "applies", and a turn has "work" and each "failure".
RecordKind = Literal[
    "memory",
    "prose",
    "preference",
    "relation",
    "entity",
    "summary",
    "verdict",
    "mention",
    "name",
    "scoped",
    "applies",
    "work",
    "failure",
]
EDITABLE: tuple[RecordKind, ...] = ("memory", "prose", "relation", "verdict")
ANY_STATUS: tuple[Status, ...] = ("active", "forgotten", "pending")

PROPOSED = ("revise", "forget", "supersede")  # the `op` of a pending change that a caller asked for
# The fields of a mark that `Memory` has no attribute for.
BOOKKEEPING = ("op", "of", "pair", "exclusive", "distilled", "learned", "unsummarised")
SPEAKER_MARK = ":"  # prefix that tells a speaker's name from an ordinary keyword
_GAVE = "→"
_MOST_FAILURES = 20  # of one exchange


PageKey = tuple[str, float, str, int]
FIRST_PAGE: PageKey = ("", -1e12, "", 0)


def page_key(memory: Memory) -> PageKey:
    """The order of a list. No write to other memories changes how two of them compare."""
    at = memory.at.timestamp() if memory.at else FIRST_PAGE[1]
    return str(memory.date or ""), at, memory.path, memory.start_line


class Work(NamedTuple):
    """What an agent did in one exchange. It is stored in the mark of the exchange's last turn."""

    branch: str | None = None
    paths: tuple[str, ...] = ()  # of the files that it changed
    failed: tuple[str, ...] = ()  # each made by `failure`

    @staticmethod
    def failure(command: str, error: str) -> str:
        return " ".join(f"{command.replace(_GAVE, '')} {_GAVE} {error}".split())

    @staticmethod
    def error_of(failure: str) -> str:
        return failure.partition(f"{_GAVE} ")[2]

    def plus(self, later: Work) -> Work:
        paths = tuple(dict.fromkeys([*self.paths, *later.paths]))[: validation.MAX_PATHS]
        failed = tuple(dict.fromkeys([*self.failed, *later.failed]))[:_MOST_FAILURES]
        return Work(later.branch or self.branch, paths, failed)


def pair_key(one: str, other: str) -> str:
    """The `fact` of a verdict's record: the two ids that it is about, in either order."""
    return ",".join(sorted((one, other)))


@dataclass(frozen=True, slots=True)
class Chunk:
    """A list item, paragraph, table or code block, or a piece of a long one."""

    start_line: int
    end_line: int
    text: str  # as in the file, without comments
    heading: str
    passage: str  # what the embedding model reads
    terms: str  # the keywords of `text`, separated by spaces
    context: str  # the keywords of the headings, parent items and file name; a speaker comes first
    facet: FilterAttributes
    memory: str | None  # the id of the memory that this chunk belongs to
    importance: float
    at: float | None  # seconds since 1970, in whole minutes, since only turns have a finer time


@dataclass(frozen=True, slots=True)
class Record:
    """A memory as the index stores it for listing and look-up, including those that search leaves out."""

    kind: RecordKind
    memory: Memory
    facet: FilterAttributes
    fact: str  # a hash that is equal for repeats; see `fact_key`
    # An entity has one record for each of its names: from the entity, by its kind, to the name.
    link: Relation | None = None
    mark: Mapping[str, str] = field(default_factory=dict, hash=False)  # its `BOOKKEEPING` fields


class FileRecord(NamedTuple):
    path: str
    source: str
    size: int
    mtime: float
    hash: str
    stamp: str  # size, times and inode: while they stay the same, the file is not read again
    date: dt.date | None = None
    evergreen: bool = True
    chunks: int = 0
    warnings: tuple[str, ...] = ()
    labels: str = ""  # `labels_of` as JSON


class Span(NamedTuple):
    """The lines of a file that an update replaces: those after `first`, up to `last`."""

    first: int
    last: int
    shift: int  # by how many lines the rest moves
    chunks: list[Chunk]  # what these lines gave before
    records: list[Record]


@dataclass(frozen=True, slots=True)
class FileUpdate:
    file: FileRecord
    chunks: list[Chunk]
    records: list[Record]
    holders: tuple[
        FilterAttributes, ...
    ] = ()  # scopes that have text in the file, but no chunk and no record
    span: Span | None = None  # None if these are the rows of the whole file


class FileRows(NamedTuple):
    """A `FileUpdate` as `index.rows.encoded` gives it, which is cheap to pass between processes."""

    file: FileRecord
    facets: list[FilterAttributes]
    chunks: list[tuple[Any, ...]]  # a fingerprint, two lines, a place in `facets`, and the other columns
    records: list[tuple[Any, ...]]
    span: Span | None

    def vacated(self) -> set[FilterAttributes]:
        """The facets that the span no longer has, and that the rest of the file may or may not have."""
        old: list[Chunk | Record] = [*self.span.chunks, *self.span.records] if self.span else []
        return {row.facet for row in old}.difference(self.facets)


@dataclass(slots=True, unsafe_hash=True)  # never changed, but a frozen one is slow to make
class Candidate:
    """A chunk as search reads it back."""

    id: int | str  # a text if a user's plug-in made the row
    path: str
    facet: FilterAttributes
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
    # Ranking reads these many times.
    date: dt.date | None = field(init=False)
    is_question: bool = field(init=False)
    is_turn: bool = field(init=False)  # whether someone said this in a conversation
    speaker: str = field(init=False)  # the keywords of who said it, or ""

    def __post_init__(self) -> None:
        self.date, self.is_question = self.facet.date, self.text.endswith(("?", "？"))
        self.is_turn = self.context.startswith(SPEAKER_MARK)
        self.speaker = _speaker_in(self.context) if self.is_turn else ""

    @property
    def fades(self) -> bool:
        """Whether age counts against it. An event fades even in an evergreen file."""
        return self.date is not None and (not self.evergreen or self.facet.type == EPISODIC)


@functools.lru_cache(maxsize=1024)
def _speaker_in(context: str) -> str:
    return " ".join(term[1:] for term in context.split() if term[0] == SPEAKER_MARK)


@dataclass(frozen=True, slots=True)
class Selection:
    """Which records to read, within a view's filters."""

    kinds: tuple[RecordKind, ...] = ("memory",)
    statuses: tuple[Status, ...] = ("active",)
    ids: tuple[str, ...] | None = None
    other_than: tuple[str, ...] = ()  # ids
    facts: tuple[str, ...] | None = None
    subjects: tuple[str, ...] | None = None  # the `name_key` of a relation's source; `objects`, of its target
    objects: tuple[str, ...] | None = None
    origins: tuple[str, ...] | None = None
    paths: tuple[str, ...] | None = None
    pinned: bool = False
    task: Task | None = None
    limit: int | None = None
    after: PageKey | None = None  # only what follows this key, the oldest first

    def columns(self) -> dict[str, list[Any]]:
        """Map each column that the selection restricts to its allowed values."""
        wanted: dict[str, Any] = {"kind": self.kinds, "status": self.statuses, "memory": self.ids}
        wanted |= {
            "fact": self.facts,
            "subject": self.subjects,
            "object": self.objects,
            "origin": self.origins,
        }
        wanted |= {"pinned": (True,) if self.pinned else None, "task": (self.task,) if self.task else None}
        wanted["path"] = self.paths
        return {name: list(values) for name, values in wanted.items() if values is not None}


@dataclass(frozen=True, slots=True)
class TermStatistics:
    chunks: int
    average_length: float
    frequency: dict[str, int]  # how many chunks hold each term


@dataclass(frozen=True, slots=True)
class VectorSpace:
    """Identifies the model that made some vectors. Vectors are compared only within one space."""

    key: str
    name: str
    probe: bytes  # the vector of a fixed sentence, which tells two models of one name apart

    @property
    def dimensions(self) -> int:
        return len(self.probe) // 4


Cosine = TypeVar("Cosine", float, "NDArray[Any]")
ANSWER_SIMILARITY = 0.35  # it fixes the unit of similarity, in which the ranking's numbers are given


class Scale(NamedTuple):
    """The cosines that a model gives to unrelated sentences, and to a question and its answer."""

    unrelated: float = 0.0
    answering: float = ANSWER_SIMILARITY
    usual_asking: float = 0.0  # the cosine of a note to `asking`
    asking: bytes = b""  # the mean vector of many requests

    @property
    def slope(self) -> float:
        """The similarity that one unit of cosine is worth, up to an answer's level."""
        return ANSWER_SIMILARITY / (self.answering - self.unrelated)

    def similarity(self, cosine: Cosine) -> Cosine:
        """0 for unrelated texts, `ANSWER_SIMILARITY` for an answer, and 1 for the same text."""
        beyond = (cosine - self.answering + abs(cosine - self.answering)) / 2
        further_slope = (1 - ANSWER_SIMILARITY) / (1 - self.answering)
        found: Cosine = self.slope * (cosine - beyond - self.unrelated) + further_slope * beyond
        return found


@dataclass(frozen=True, slots=True)
class QueryVector:
    space: VectorSpace
    vector: bytes  # float32, of unit length
    scale: Scale
    english_only: bool = False
    readable: float = 1.0  # the share of the query that the model can read


@dataclass(frozen=True, slots=True)
class Backlog:
    """Counts of the chunks indexed since the last embedding run, by whether their vector is cached."""

    cached: int
    owners: Mapping[str, int]  # how many lack one, by their user, or by "" if they are shared

    @classmethod
    def of(cls, counted: Sequence[Any]) -> Backlog:
        """Each row has a user, the number of chunks, and how many of those have a vector."""
        owners = {user: chunks - cached for user, chunks, cached in counted if chunks > cached}
        return cls(sum(cached for *_, cached in counted), owners)

    @property
    def missing(self) -> int:
        return sum(self.owners.values())


@dataclass(frozen=True, slots=True)
class Passage:
    chunk_id: int
    hash: bytes
    text: str


@dataclass(frozen=True, slots=True)
class IndexState:
    generation: int  # changes with each write
    scan: str | None  # the last fingerprint given to `note_scan`; None once a file is indexed again
    read_only: str | None = None  # why this process may not write, if so
    epoch: int = 0  # changes when the index is replaced as a whole


@dataclass(frozen=True, slots=True)
class IndexTotals:
    files: int
    chunks: int
    vectors: int
    tokens_used: int
    size: int


class Changes(TypedDict, total=False):
    """Values that `remember` sets and `update` changes. None means that a value was not given."""

    importance: float | None
    pinned: bool | None
    ttl: str | dt.timedelta | None
    expires: dt.datetime | dt.date | str | None
    metadata: Mapping[str, Any] | None
    reason: str | None
    cite: Sequence[str] | None
    paths: Sequence[str] | None
    author: str | None
    via: Via | None


class RememberArguments(Changes, total=False):
    user: str | None
    agent: str | None
    namespace: str | None
    type: str | None
    shared: bool
    replaces: str | None
    at: dt.datetime | dt.date | str | None
    file: str | Path | None
    origin: str | None
    pending: bool
    all_scopes: bool
    idempotency_key: str | None


def make_selection(status: Status, tasks: Task | None, pinned: bool, limit: int | None) -> Selection:
    validation.require(status in ANY_STATUS, "status", " or ".join(ANY_STATUS), status)
    validation.require(tasks in (None, "open", "done"), "tasks", "open or done", tasks)
    if limit is not None:
        validation.whole_number("limit", limit, 1, 2**31)
    kinds: tuple[RecordKind, ...] = ("memory", "verdict") if status == "pending" else ("memory",)
    return Selection(kinds, (status,), task=tasks, pinned=bool(pinned), limit=limit)
