"""The interfaces that index backends and users' plug-ins implement."""

from __future__ import annotations

import datetime as dt
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar, runtime_checkable

from memweave.core.filters import Filters
from memweave.core.records import (
    Backlog,
    Candidate,
    FileRecord,
    FileRows,
    IndexState,
    IndexTotals,
    Passage,
    QueryVector,
    Record,
    Selection,
    TermStatistics,
    VectorSpace,
)
from memweave.types import ModelReply, RawSearchRow

T = TypeVar("T")


@runtime_checkable
class EmbeddingProvider(Protocol):
    async def embed_query(self, text: str) -> list[float]:
        """Return the vector of a search query."""

    async def embed_batch(self, texts: list[str]) -> list[list[float]]:
        """Return one vector for each text, in order. All vectors must have the same length."""


@runtime_checkable
class LanguageModel(Protocol):
    async def complete(
        self, messages: list[dict[str, str]], *, tool: dict[str, Any] | None = None
    ) -> ModelReply | str:
        """`tool` has a name, a description and JSON Schema parameters. The prompt asks for the same JSON."""


@runtime_checkable
class PostProcessor(Protocol):
    async def apply(self, rows: list[RawSearchRow], query: str, **kwargs: Any) -> list[RawSearchRow]:
        """Return the rows to keep, in their new order. `kwargs` are the keywords unknown to `search`."""


class IndexView(Protocol):
    """A consistent snapshot of the index. Everything it returns has passed one call's filters."""

    async def by_keyword(self, terms: Sequence[str], limit: int) -> list[int]:
        """The chunks that hold any of `terms`, best BM25 first."""

    async def by_vector(self, query: QueryVector, limit: int) -> list[int]:
        """The chunks nearest to `query`. May run at the same time as `by_keyword`."""

    async def statistics(self, terms: Collection[str]) -> TermStatistics:
        """How many chunks hold each of `terms`, counted over all scopes."""

    async def load(self, ids: Collection[int], space: VectorSpace | None = None) -> list[Candidate]:
        """Load chunks in the order of path and line, each with its vector from the model of `space`."""

    async def newest(self, limit: int) -> list[int]:
        """The chunks of the latest days."""

    async def sample(self, limit: int) -> list[int]:
        """An arbitrary sample of chunks, the same one each time."""

    async def neighbours(self, ids: Collection[int], distance: int) -> list[int]:
        """The chunks up to `distance` before or after these in their files."""

    async def chunks_of(self, memories: Collection[str]) -> list[int]:
        """The chunks of the memories with these ids."""

    async def records(self, selection: Selection) -> list[Record]:
        """The matching records: the newest first, then by path, then from the end of each file."""

    async def has_links(self) -> bool:
        """Whether any record, in any scope, has a link."""

    async def paths(self) -> list[str]:
        """The files that hold anything that passes the filters, in no particular order."""

    async def owners(self) -> list[tuple[str | None, str | None]]:
        """Each pair of a user and an agent that some line belongs to, in no particular order."""

    def under(self, filters: Filters) -> IndexView:
        """The same snapshot under other filters, which have no conditions on metadata."""

    def between(self, since: dt.date, until: dt.date) -> IndexView:
        """This view, narrowed to notes of those days."""


class Index(Protocol):
    """A cache of the files' chunks and their vectors."""

    location: str  # shown to people, so it never holds a password

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    def view(self, filters: Filters) -> AbstractAsyncContextManager[IndexView]: ...

    async def with_view(self, filters: Filters, work: Callable[[IndexView], Awaitable[T]]) -> T:
        """Take a snapshot and do `work` on it, as `in_one_go` does."""

    async def in_one_go(self, work: Coroutine[Any, Any, T]) -> T:
        """Run queries and the work between them with the fewest hand-offs; see `concurrency.in_one_go`."""

    def writing(self) -> AbstractAsyncContextManager[None]:
        """Lock out other indexers, so that an older version of a file cannot overwrite a newer one."""

    def rebuilding(self, *, take_over: bool = False) -> AbstractAsyncContextManager[Index]:
        """Yield an empty index. If the block succeeds, it replaces this one in a single step."""

    async def recover(self) -> None:
        """Replace the index with an empty one if it is damaged."""

    async def check(self) -> list[str]:
        """Run an integrity check, and return the faults that it finds."""

    async def stamps(self) -> dict[str, str]:
        """Map each indexed file's path to its stamp; see `FileRecord`."""

    async def state(self) -> IndexState: ...

    async def note_scan(self, fingerprint: str, generation: int) -> None:
        """Record that the index matches this scan of the disk, unless it was written to since."""

    async def files(self, paths: Collection[str] | None = None) -> list[FileRecord]: ...

    async def apply(
        self, updates: Sequence[FileRows], touched: Sequence[FileRecord], removed: Sequence[str]
    ) -> None:
        """In one transaction, replace the chunks of `updates`, restamp `touched` and drop `removed`."""

    async def spaces(self) -> list[VectorSpace]:
        """The models that have vectors here, the one last used first."""

    async def use_space(self, space: VectorSpace, active: bool = True) -> None:
        """Add a space. An `active` one becomes the first of `spaces`."""

    async def backlog(self, space: VectorSpace) -> Backlog: ...

    async def passages(
        self, space: VectorSpace, before: int | None, limit: int, owner: str | None
    ) -> list[Passage]:
        """Chunks that have no vector yet and an id below `before`, the most recently indexed first.

        `owner` selects those of one key of `Backlog.owners`.
        """

    async def store_vectors(self, space: VectorSpace, vectors: Mapping[Passage, bytes]) -> None:
        """Store each vector, unless its chunk was deleted while the model ran."""

    async def mark_embedded(self, space: VectorSpace) -> None:
        """Record up to which chunk all have a vector, so that `backlog` need not check those again."""

    async def drop_unused_vectors(self) -> None:
        """Delete the vectors of text that is no longer in any file."""

    async def erase_traces(self, memory_ids: Collection[str], *, compact: bool) -> list[str]:
        """Erase all remains of text that is no longer in any file, and name the places out of reach.

        `memory_ids` are the memories just purged. They identify other indexes that hold them too.
        `compact` asks for the slow clean-up that only a small index gets unasked.
        """

    async def repeated_ids(self) -> dict[str, list[str]]:
        """The paths of each memory id that stands in more than one file."""

    async def count_tokens(self, tokens: int) -> None: ...

    async def totals(self) -> IndexTotals: ...
