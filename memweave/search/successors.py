"""Lead a question in a replaced fact's words to the memory that holds now."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from memweave.core.protocols import IndexView
from memweave.core.records import ANY_STATUS, EDITABLE, Selection
from memweave.search.ranking.hits import Hit
from memweave.types import Memory


class Succession(NamedTuple):
    next: str
    last: str | None  # None if the chain ends in a memory that is forgotten or out of the caller's sight


async def successions(view: IndexView, replaced: Collection[str]) -> dict[str, Succession]:
    """Follow each of these memories through any chain of replacements."""
    known: dict[str, Memory | None] = {}
    while wanted := {*replaced, *(m.replaced_by for m in known.values() if m and _is_replaced(m))} - {
        None,
        *known,
    }:
        ids = tuple(filter(None, wanted))
        found = sorted(
            (r.memory for r in await view.records(Selection(EDITABLE, ANY_STATUS, ids))), key=_is_replaced
        )
        known |= dict.fromkeys(ids) | {memory.id: memory for memory in found}
    result = {}
    for name in replaced:
        first = memory = known[name]
        seen = set()
        while memory and _is_replaced(memory) and memory.id not in seen:  # a merge can close a circle
            seen.add(memory.id)
            memory = known[memory.replaced_by or ""]
        if first and first.replaced_by:
            result[name] = Succession(
                first.replaced_by, memory.id if memory and memory.status == "active" else None
            )
    return result


def with_successors(hits: Sequence[Hit], chains: Mapping[str, Succession], *, history: bool) -> list[Hit]:
    """Give each successor the score of its best predecessor. The predecessors stay only with `history`."""
    best: dict[str | None, Hit] = {}
    kept = []
    for hit in sorted(hits, key=lambda hit: hit.score):
        if hit.chunk.facet.replaced and (chain := chains.get(hit.chunk.memory or "")):
            best |= {chain.last: hit} if chain.last else {}
            kept += [replace(hit, replaced_by=chain.next)] if history else []
    for hit in hits:
        if not hit.chunk.facet.replaced:
            old = best.get(hit.chunk.memory)
            if old and old.score > hit.score:
                hit = replace(
                    hit, score=old.score, coverage=old.coverage, parts={**old.parts, "successor": 1.0}
                )
            kept.append(hit)
    return kept


def _is_replaced(memory: Memory) -> bool:
    return memory.status == "forgotten" and bool(memory.replaced_by)
