"""Return a line once, even if several files hold it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from memweave.core.records import Candidate
from memweave.markdown.plain import plain_text
from memweave.search.ranking.hits import Hit
from memweave.text.facts import fact_key
from memweave.types import EPISODIC

_SELF_CONTAINED = 4  # terms; a shorter line, such as "Port 443", means what its heading and file say


def without_repeats(hits: Iterable[Hit], wanted: int) -> list[Hit]:
    """Keep the first of equal lines, up to `wanted` hits."""
    kept: dict[Hashable, Hit] = {}
    for hit in hits:
        if len(kept) == wanted:
            break
        kept.setdefault(repeat_key(hit.chunk), hit)
    return list(kept.values())


def repeat_key(chunk: Candidate) -> Hashable:
    facet = chunk.facet
    day = chunk.date if chunk.is_turn or facet.type == EPISODIC else None  # the same words, but another event
    setting = (chunk.context, chunk.path) if len(chunk.terms.split()) < _SELF_CONTAINED else None
    scope = (facet.user, facet.agent, facet.namespace, facet.metadata, facet.replaced)
    return fact_key(plain_text(chunk.text).removeprefix(f"[{facet.type}] ")), scope, day, setting
