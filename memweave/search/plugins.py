"""Users' strategies and post-processors, which work on `RawSearchRow`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from memweave.exceptions import SearchError, StrategyError
from memweave.protocols import Index, IndexView, PostProcessor, SearchStrategy
from memweave.providers.vectors import unpack
from memweave.records import Candidate, FileRecord, QueryVector
from memweave.search.hits import Hit
from memweave.search.query import Query
from memweave.search.strategy import BUILT_IN
from memweave.types import RawSearchRow
from memweave.validation import suggestion


@dataclass(slots=True)
class Plugins:
    strategies: dict[str, SearchStrategy] = field(default_factory=dict)
    postprocessors: list[PostProcessor] = field(default_factory=list)

    def check(self, query: Query) -> None:
        names = [*BUILT_IN, *self.strategies]
        if query.strategy not in names:
            raise StrategyError(f"unknown strategy {query.strategy!r}; choose from {', '.join(names)}")
        if query.extra and not self.postprocessors:
            name = next(iter(query.extra))
            raise UnknownArgumentError(
                f"search has no argument {name}{suggestion(name, Query.__slots__)}, "
                "and no post-processor is registered that could take it"
            )

    async def find(
        self, index: Index, view: IndexView, query: Query, vector: QueryVector | None, model: str
    ) -> list[Hit]:
        numbers = unpack(vector.vector) if vector else None
        try:
            rows = await self.strategies[query.strategy].search(
                view, query.text, numbers, model, query.candidates, source_filter=query.filters.source
            )
            paths = {row.path for row in rows}
        except Exception as error:
            raise StrategyError(f"the strategy {query.strategy} failed: {error!r}") from error
        files = {file.path: file for file in await index.files(paths)}
        hits = [_hit(row, place, files.get(row.path)) for place, row in enumerate(rows)]
        return [hit for hit in hits if query.filters.admits(hit.chunk)]

    async def postprocess(self, hits: Sequence[Hit], query: Query) -> list[Hit]:
        by_id = {str(hit.chunk.id): hit for hit in hits}
        rows = [_row(hit) for hit in hits]
        for processor in self.postprocessors:
            try:
                rows = list(await processor.apply(rows, query.text, **query.extra))
            except Exception as error:
                raise SearchError(
                    f"the post-processor {type(processor).__name__} failed: {error!r}"
                ) from error
        return [_merged(row, place, by_id.get(row.chunk_id)) for place, row in enumerate(rows)]


class UnknownArgumentError(SearchError, TypeError):
    """A keyword that nothing would read, which is most often a typing slip."""


def _row(hit: Hit) -> RawSearchRow:
    chunk = hit.chunk
    place = (chunk.path, chunk.source, chunk.start_line, chunk.end_line)
    return RawSearchRow(str(chunk.id), *place, chunk.text, hit.score, hit.vector_score, hit.text_score)


def _hit(row: RawSearchRow, place: int, file: FileRecord | None) -> Hit:
    chunk = Candidate(
        id=row.chunk_id,
        path=row.path,
        source=row.source,
        position=place,
        start_line=row.start_line,
        end_line=row.end_line,
        text=row.text,
        date=file.date if file else None,
        evergreen=file.evergreen if file else True,
    )
    return Hit(chunk, row.score, row.vector_score, row.text_score, {"relevance": row.score})


def _merged(row: RawSearchRow, place: int, before: Hit | None) -> Hit:
    """The processor's row, with what a row has no field for."""
    hit = _hit(row, place, None)
    if before is None:
        return hit
    edits = {name: getattr(row, name) for name in ("path", "source", "start_line", "end_line", "text")}
    return replace(hit, chunk=replace(before.chunk, **edits), parts=before.parts)
