"""Users' strategies and post-processors, which work on `RawSearchRow`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from memweave.core.protocols import IndexView, PostProcessor, SearchStrategy
from memweave.core.records import Candidate, QueryVector
from memweave.core.scope import Facet
from memweave.core.validation import suggestion
from memweave.exceptions import SearchError, StrategyError
from memweave.providers.vectors import unpack
from memweave.search.options import OPTIONS, STRATEGIES
from memweave.search.query import Query
from memweave.search.ranking.hits import Hit
from memweave.types import RawSearchRow


@dataclass(slots=True)
class Plugins:
    strategies: dict[str, SearchStrategy] = field(default_factory=dict)
    postprocessors: list[PostProcessor] = field(default_factory=list)

    def check(self, query: Query) -> None:
        names = [*STRATEGIES, *self.strategies]
        if query.options.strategy not in names:
            raise StrategyError(
                f"unknown strategy {query.options.strategy!r}; choose from {', '.join(names)}"
            )
        if query.extra and not self.postprocessors:
            name = next(iter(query.extra))
            raise UnknownArgumentError(
                f"search has no argument {name}{suggestion(name, OPTIONS)}, "
                "and no post-processor is registered that could take it"
            )

    async def find(self, view: IndexView, query: Query, vector: QueryVector | None, model: str) -> list[Hit]:
        numbers = unpack(vector.vector) if vector else None
        try:
            rows = await self.strategies[query.options.strategy].search(
                view, query.text, numbers, model, query.candidates, source_filter=query.filters.source
            )
            ids = [int(row.chunk_id) for row in rows if re.fullmatch(r"[0-9]{1,18}", str(row.chunk_id))]
        except Exception as error:
            raise StrategyError(f"the strategy {query.options.strategy} failed: {error!r}") from error
        known = {(str(chunk.id), chunk.path): chunk for chunk in await view.load(ids)}
        hits = [_hit(row, place, known.get((str(row.chunk_id), row.path))) for place, row in enumerate(rows)]
        return [hit for hit in hits if query.filters.admits(hit.chunk.facet)]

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
    """An unknown keyword argument, which is usually a typing mistake."""


def _row(hit: Hit) -> RawSearchRow:
    chunk = hit.chunk
    place = (chunk.path, chunk.facet.source, chunk.start_line, chunk.end_line)
    return RawSearchRow(str(chunk.id), *place, chunk.text, hit.score, hit.vector_score, hit.text_score)


def _hit(row: RawSearchRow, place: int, known: Candidate | None) -> Hit:
    """Turn a plug-in's row into a hit. Fields that a row lacks come from the `known` chunk."""
    if known is None:
        from memweave.markdown.dates import day_of_file

        day = day_of_file(row.path)
        known = Candidate(
            row.chunk_id, row.path, Facet(row.source, day), place, 0, 0, "", evergreen=day is None
        )
    edits = {name: getattr(row, name) for name in ("path", "start_line", "end_line", "text")}
    chunk = replace(known, facet=replace(known.facet, source=row.source), **edits)
    return Hit(chunk, row.score, row.vector_score, row.text_score, {"relevance": row.score})


def _merged(row: RawSearchRow, place: int, before: Hit | None) -> Hit:
    if before is None:
        return _hit(row, place, None)
    chunk = _hit(row, place, before.chunk).chunk
    return replace(
        before, chunk=chunk, score=row.score, vector_score=row.vector_score, text_score=row.text_score
    )
