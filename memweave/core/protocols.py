"""The seams: what an index backend and a user's plug-ins must provide."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, runtime_checkable

from memweave.core.records import (
    Backlog,
    Candidate,
    FileRecord,
    FileUpdate,
    IndexState,
    IndexTotals,
    Passage,
    QueryVector,
    Record,
    Selection,
    TermStatistics,
    VectorSpace,
)
from memweave.core.scope import Filters
from memweave.types import ModelReply, RawSearchRow


@runtime_checkable
class EmbeddingProvider(Protocol):
    async def embed_query(self, text: str) -> list[float]: ...

    async def embed_batch(self, texts: list[str]) -> list[list[float]]: ...


@runtime_checkable
class LanguageModel(Protocol):
    async def complete(
        self, messages: list[dict[str, str]], *, tool: dict[str, Any] | None = None
    ) -> ModelReply | str:
        """`tool` has a name, a description and JSON Schema parameters. The prompt asks for the same JSON."""


@runtime_checkable
class SearchStrategy(Protocol):
    async def search(
        self,
        db: IndexView,
        query: str,
        query_vec: list[float] | None,
        model: str,
        limit: int,
        *,
        source_filter: str | None = None,
    ) -> list[RawSearchRow]: ...


@runtime_checkable
class PostProcessor(Protocol):
    async def apply(self, rows: list[RawSearchRow], query: str, **kwargs: Any) -> list[RawSearchRow]: ...


class IndexView(Protocol):
    """The index at one moment, with one call's filters applied to all that it returns."""

    async def by_keyword(self, terms: Sequence[str], limit: int) -> list[int]:
        """The chunks that hold any of `terms`, best BM25 first."""

    async def by_vector(self, query: QueryVector, limit: int) -> list[int]:
        """The chunks nearest to `query`. May run at the same time as `by_keyword`."""

    async def statistics(self, terms: Collection[str]) -> TermStatistics: ...

    async def load(self, ids: Collection[int], space: VectorSpace | None = None) -> list[Candidate]:
        """The chunks themselves in the order of path and line, each with its vector in `space`."""

    async def newest(self, limit: int) -> list[int]:
        """The chunks of the latest days."""

    async def sample(self, limit: int) -> list[int]:
        """Chunks from all over the index, the same ones each time."""

    async def neighbours(self, ids: Collection[int], distance: int) -> list[int]:
        """The chunks up to `distance` before or after these in their files."""

    async def chunks_of(self, memories: Collection[str]) -> list[int]:
        """The chunks of the memories with these ids."""

    async def records(self, selection: Selection) -> list[Record]:
        """The newest first, then by path and from the end of each file."""

    def between(self, since: dt.date, until: dt.date) -> IndexView:
        """This view, narrowed to notes of those days."""


class Index(Protocol):
    """A cache of the files' chunks and their vectors."""

    location: str  # for people, so with no password

    async def open(self) -> None: ...

    async def close(self) -> None: ...

    def view(self, filters: Filters) -> AbstractAsyncContextManager[IndexView]: ...

    def writing(self) -> AbstractAsyncContextManager[None]:
        """Keep other indexers out, so that an older reading of a file cannot replace a newer one."""

    def rebuilding(self, *, take_over: bool = False) -> AbstractAsyncContextManager[Index]:
        """An empty index that takes this one's place, whole, when the block ends well."""

    async def recover(self) -> None:
        """Start anew where the index is damaged."""

    async def check(self) -> list[str]:
        """What an integrity check finds wrong."""

    async def stamps(self) -> dict[str, str]:
        """The stamp of every file, by path."""

    async def state(self) -> IndexState: ...

    async def note_scan(self, fingerprint: str, generation: int) -> None:
        """Note that the index matched this scan, if it is still at that generation."""

    async def files(self, paths: Collection[str] | None = None) -> list[FileRecord]: ...

    async def apply(
        self, updates: Sequence[FileUpdate], touched: Sequence[FileRecord], removed: Sequence[str]
    ) -> None:
        """Replace files' chunks, note new stamps and drop files, all or nothing."""

    async def spaces(self) -> list[VectorSpace]:
        """The models that have vectors here, the one last used first."""

    async def use_space(self, space: VectorSpace) -> None: ...

    async def backlog(self, space: VectorSpace) -> Backlog: ...

    async def passages(self, space: VectorSpace, before: int | None, limit: int) -> list[Passage]:
        """Chunks that lack a vector, the last indexed first."""

    async def store_vectors(self, space: VectorSpace, by_hash: Mapping[bytes, bytes]) -> None: ...

    async def mark_embedded(self, space: VectorSpace) -> None:
        """Note how far every chunk has a vector, so that `backlog` need not look there again."""

    async def trim_cache(self, capacity: int) -> None:
        """Drop the vectors that no chunk uses and that are not among the newest `capacity`."""

    async def erase_traces(self) -> None:
        """Leave nothing in storage of text that no file holds any more."""

    async def repeated_ids(self) -> dict[str, list[str]]:
        """The paths of each memory id that stands in more than one file."""

    async def drop_vectors(self) -> None: ...

    async def count_tokens(self, tokens: int) -> None: ...

    async def totals(self) -> IndexTotals: ...
