"""The results that the public API returns."""

from __future__ import annotations

import dataclasses
import datetime as dt
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

DEFAULT_TYPE = "semantic"
EPISODIC = "episodic"
LESSON = "lesson"
DEFAULT_IMPORTANCE = 0.5

Status = Literal["active", "forgotten", "pending"]
Task = Literal["open", "done"]
# How a line got here: an agent's tool call, capture by a hook, `import_history`, or a language model.
Via = Literal["agent", "chat", "import", "model"]


@dataclass(frozen=True, slots=True)
class SearchResult:
    """One search result. Lines count from 1 and include the last; `score` is from 0 to 1."""

    path: str
    start_line: int
    end_line: int
    score: float
    snippet: str
    source: str
    vector_score: float | None = None
    text_score: float | None = None
    date: dt.date | None = None
    heading: str = ""
    explanation: Mapping[str, float] | None = field(default=None, hash=False)
    id: str | None = None  # None for a table, a code block or a heading
    type: str = DEFAULT_TYPE
    user: str | None = None
    agent: str | None = None
    namespace: str | None = None
    workspace: str = field(default="", compare=False)
    later: tuple[SearchResult, ...] = ()  # up to three later notes that may update this one
    # Only a relation can have ended. A "past" fact seems changed by a later note, though nobody has said so.
    status: Literal["active", "replaced", "ended", "past"] = "active"
    replaced_by: str | None = None  # the id of the memory that replaced it
    via: Via | None = None  # None for what a person wrote
    stale: bool = False  # the code that it cites has changed or gone
    question: SearchResult | None = None  # of an answer in a chat: the prompt before it
    answer: SearchResult | None = None  # of a prompt in a chat


class SearchResults(list[SearchResult]):
    """A list of results. `best_score` is the best candidate's score, even if it fell below `min_score`.

    `warnings` says why the results may be stale or incomplete.
    """

    def __init__(
        self, hits: Iterable[SearchResult] = (), *, best_score: float = 0.0, min_score: float = 0.0
    ) -> None:
        super().__init__(hits)
        self.best_score = best_score
        self.min_score = min_score
        self.warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class RawSearchRow:
    """A candidate with its whole text, as post-processors see it."""

    chunk_id: str
    path: str
    source: str
    start_line: int
    end_line: int
    text: str
    score: float
    vector_score: float | None = None
    text_score: float | None = None


@dataclass(frozen=True, slots=True)
class IndexResult:
    files_scanned: int
    files_indexed: int
    files_skipped: int
    files_deleted: int
    chunks_created: int
    embeddings_cached: int
    embeddings_computed: int
    duration_ms: float
    embeddings_pending: int = 0
    files_failed: int = 0


@dataclass(frozen=True, slots=True)
class FileInfo:
    path: str
    size: int
    hash: str
    mtime: float
    chunks: int
    is_evergreen: bool
    source: str
    date: dt.date | None = None


@dataclass(frozen=True, slots=True)
class StoreStatus:
    files: int
    chunks: int
    dirty: bool
    workspace_dir: str
    db_path: str
    search_mode: str
    provider: str
    model: str | None
    vector_available: bool
    cache_entries: int
    watcher_active: bool
    embeddings_pending: int = 0
    tokens_used: int = 0
    index_bytes: int = 0
    personal_dir: str | None = None  # in git: the folder of chats and private memories, which needs a backup


@dataclass(frozen=True, slots=True)
class Excerpt:
    """Lines of a memory file, as they are on disk. Those that the caller may not see are blank."""

    path: str
    start_line: int
    end_line: int
    text: str
    hidden_lines: int = 0


@dataclass(frozen=True, slots=True)
class Memory:
    """One bullet or paragraph. docs/format.md says how each field is written."""

    id: str
    text: str
    path: str
    start_line: int
    end_line: int
    type: str = DEFAULT_TYPE
    user: str | None = None
    agent: str | None = None
    namespace: str | None = None
    date: dt.date | None = None  # the day of `at`, else of its file
    at: dt.datetime | None = None
    importance: float = DEFAULT_IMPORTANCE
    expires: dt.datetime | None = None
    pinned: bool = False
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)
    task: Task | None = None
    status: Status = "active"
    rev: int = 1
    replaced_by: str | None = None
    origin: str | None = None  # the memory or message that it came from
    reason: str | None = None
    author: str | None = None  # the agent that shared or signed it
    # These describe the call that returned the memory, and are not stored.
    effective_importance: float | None = field(default=None, compare=False)
    duplicate: bool = field(default=False, compare=False)
    related: tuple[Memory, ...] = field(default=(), compare=False)
    redacted: tuple[str, ...] = field(default=(), compare=False)
    indexed: bool = field(default=True, compare=False)  # False: saved, but not yet in the index
    via: Via | None = None  # None for what a person wrote
    cite: tuple[str, ...] = ()  # the code that it is about, each as PATH[:FIRST-LAST]@DIGEST
    stale: bool = field(default=False, compare=False)  # some of that code has changed or gone
    paths: tuple[str, ...] = ()  # the files that it applies to; of a turn, those that its exchange changed
    branch: str | None = None  # of a turn: where its exchange took place
    failed: tuple[str, ...] = ()  # of a turn: the commands that failed in its exchange, as COMMAND → ERROR


@dataclass(frozen=True, slots=True)
class Conflict:
    """Two memories on one subject, of which `new` may have made `old` untrue. `likeness` is from 0 to 1."""

    old: Memory
    new: Memory
    likeness: float


@dataclass(frozen=True, slots=True)
class Resolution:
    """A decision on a conflict: `new` replaces `old`, or both hold."""

    old: Memory
    new: Memory
    replace: bool
    reason: str | None = None
    proposal: str | None = None  # the id to approve, if the decision waits for that


@dataclass(frozen=True, slots=True)
class TidyResult:
    """What a language model decided. `failures` says why it left some conflicts undecided."""

    resolutions: tuple[Resolution, ...]
    applied: bool
    dry_run: bool
    failures: tuple[str, ...] = ()
    tokens_used: int = 0


@dataclass(frozen=True, slots=True)
class Removal:
    """What `purge` or `prune` took out of the files, or would take."""

    memories: tuple[Memory, ...]
    files_deleted: tuple[str, ...]
    dry_run: bool
    notice: str = ""
    unreached: tuple[str, ...] = ()  # the places where `purge` may have left the text


@dataclass(frozen=True, slots=True)
class Change:
    """What happened to one memory between two versions of the files."""

    kind: Literal["added", "changed", "forgotten"]
    id: str
    text: str
    path: str
    before: Memory | None
    after: Memory | None


@dataclass(frozen=True, slots=True)
class Commit:
    rev: str | None  # None for changes that are not committed
    at: dt.datetime | None
    author: str | None
    message: str
    changes: tuple[Change, ...]


@dataclass(slots=True)
class Session:
    """An agent's run. `commit` is set when the block ends, if there was anything to commit."""

    name: str
    commit: Commit | None = None


@dataclass(frozen=True, slots=True)
class AgentExchange:
    """A prompt with its answer. Either is empty if it was not recorded."""

    at: dt.datetime | None
    prompt: str
    answer: str
    refusals: tuple[str, ...]  # what the user typed when refusing tool calls
    branch: str | None
    files: tuple[str, ...]  # those that the agent changed
    failed: tuple[str, ...]  # commands, each as COMMAND → ERROR
    ids: tuple[str, ...]  # of its turns


@dataclass(frozen=True, slots=True)
class HookAddition:
    """What one hook added to an agent's context. Memories read as they do now, unless erased."""

    at: dt.datetime
    event: str  # "start", "prompt" or "tool"
    memories: tuple[Memory, ...]
    reminder: str = ""  # why the agent was reminded to store something


@dataclass(frozen=True, slots=True)
class AgentSession:
    """A captured or imported conversation. The last two fields are filled if it was asked for by its id."""

    id: str
    agent: str | None
    start: dt.datetime | None
    end: dt.datetime | None
    branch: str | None  # the last one
    goal: str  # the start of its first prompt
    outcome: str  # the start of its last answer that says anything
    files: tuple[str, ...]
    exchanges: tuple[AgentExchange, ...] = ()
    added: tuple[HookAddition, ...] = ()


@dataclass(frozen=True, slots=True)
class Entity:
    name: str
    kind: str | None = None
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Relation:
    """An edge of the graph. It holds from `since` until the day before `until`; None means no limit."""

    source: str
    relation: str
    target: str
    since: dt.date | None = None
    until: dt.date | None = None
    id: str = ""
    path: str = ""
    line: int = 0
    user: str | None = field(default=None, compare=False)  # the scope of its line
    agent: str | None = field(default=None, compare=False)

    def holds_on(self, day: dt.date) -> bool:
        """Whether the relation is true on `day`."""
        return (self.since or day) <= day and (self.until is None or day < self.until)


@dataclass(frozen=True, slots=True)
class Graph:
    """Entities and their relations, with the entity asked for first. Both are empty if it is unknown."""

    entities: tuple[Entity, ...]
    relations: tuple[Relation, ...]


@dataclass(frozen=True, slots=True)
class Operation:
    """What `learn` did with one fact. `id` is the memory that now holds it."""

    kind: Literal["ADD", "UPDATE", "DELETE", "NOOP"]
    text: str
    message: int  # its place in the messages given, from 0
    id: str | None = None
    old_id: str | None = None
    old_text: str | None = None
    tokens_used: int = 0  # spent by the model on this decision


@dataclass(frozen=True, slots=True)
class Failure:
    message: int
    cause: str


@dataclass(frozen=True, slots=True)
class LearnResult:
    conversation: str
    extracted: bool  # False: there is no language model, and the turns were stored as they are
    operations: tuple[Operation, ...] = ()
    relations: tuple[Relation, ...] = ()  # added or ended
    failures: tuple[Failure, ...] = ()
    messages_skipped: int = 0  # because they were learned before
    tokens_used: int = 0
    pending: bool = False
    diff: str | None = None  # of a dry run


@dataclass(frozen=True, slots=True)
class ImportResult:
    """What `import_history` stored, or would store. `skipped` counts what it left out, by the reason."""

    imported: int  # turns and facts
    known: int  # those that were stored before
    conversations: int
    files: Mapping[str, int] = field(default_factory=dict, hash=False)  # how many of each format were read
    skipped: Mapping[str, int] = field(default_factory=dict, hash=False)
    failures: tuple[str, ...] = ()  # the files that could not be read to their end
    dry_run: bool = False


@dataclass(frozen=True, slots=True)
class DistillResult:
    """The pending facts that a model drew from captured conversations."""

    memories: tuple[Memory, ...]
    conversations: int
    failures: tuple[str, ...] = ()
    tokens_used: int = 0


@dataclass(frozen=True, slots=True)
class ModelReply:
    """A language model's answer: its text, or the arguments of its tool call as JSON."""

    text: str = ""
    tool_arguments: str | None = None
    tokens_used: int = 0


@dataclass(frozen=True, slots=True)
class Finding:
    """The outcome of one of `doctor`'s checks."""

    check: str
    status: Literal["ok", "warning", "error"]
    message: str


@dataclass(frozen=True, slots=True)
class Fault:
    """Something that `check` found, and that should stop a merge. `id` is set if several lines share one."""

    path: str
    line: int
    kind: Literal["conflict", "secret", "id", "scope", "unreadable"]
    message: str
    id: str | None = None


def to_json(value: Any) -> Any:
    """Turn results into the plain values that `json.dumps` takes."""
    if dataclasses.is_dataclass(value):
        return {item.name: to_json(getattr(value, item.name)) for item in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value.isoformat() if isinstance(value, dt.date) else value
