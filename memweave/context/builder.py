"""Assemble a block for a prompt: a briefing, or the results for a query."""

from __future__ import annotations

import asyncio
import datetime as dt
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from memweave.config import QueryConfig
from memweave.context import briefing
from memweave.context.budget import ContextBlock, Line, Sections, fit, hit_line
from memweave.context.past_talk import PAST
from memweave.core import validation
from memweave.core.filters import Filters, require_user
from memweave.core.request_context import collected_caveats
from memweave.memories.preferences import read_preferences
from memweave.memories.retractions import forgotten_memories, restates
from memweave.memories.sessions import list_sessions
from memweave.search.query import ParsedQuery, SearchOptions, read_question
from memweave.search.ranking import params
from memweave.types import EPISODIC, AgentSession, SearchResults
from memweave.workspace.citations import code_root
from memweave.workspace.git import branch_at

if TYPE_CHECKING:
    from memweave.memories.store import Store

_TOKENS_A_LINE = 12  # the fewest that a line with its source takes; this limits how many are fetched

Search = Callable[[str, Mapping[str, Any]], Awaitable[SearchResults]]


async def build_context(
    store: Store,
    search: Search,
    query: str | None,
    max_tokens: int,
    keywords: Mapping[str, Any],
    known: Collection[str] = (),
    branch: str | None = None,
) -> ContextBlock:
    """`keywords` are search options. With no `query`, the block briefs an agent that starts on `branch`."""
    validation.require(isinstance(query, str | None), "the query", "a string", query)
    validation.whole_number("max_tokens", max_tokens, 1)
    options = SearchOptions.from_keywords(keywords, store.workspace.config)
    now = store.workspace.config.now()
    filters, most = options.filters(now), min(max_tokens // _TOKENS_A_LINE + 1, 1000)
    today = options.as_of or now.date()
    require_user(store.workspace.config.require_user, filters)
    with collected_caveats() as caveats:
        preferences = await read_preferences(store, filters.user)  # this also indexes changed files
        searched = {**keywords, "max_results": most}
        relevant = await _relevant(store, search, query, searched, options.min_score) if query else []
    if query and query.strip():
        sections = await briefing.personal(store, filters, preferences)
        sections |= await sessions_asked_for(store, filters, read_question(query, today))
        sections["Relevant"] = relevant
    else:
        branch = branch or await asyncio.to_thread(lambda: branch_at(code_root(store.workspace.root)))
        sections = await briefing.standing(store, filters, preferences)
        sections |= await briefing.recent(store, filters, branch, today, most)
    return await asyncio.to_thread(
        fit, sections, max_tokens, filling=briefing.FILLING, known=known, caveats=caveats
    )


async def sessions_asked_for(store: Store, filters: Filters, question: ParsedQuery) -> Sections:
    """The sessions that answer a question such as "what did I do on Tuesday?"."""
    period = question.timing.period
    if not period or question.has_topic or filters.type not in (None, EPISODIC):
        return {}
    found = await list_sessions(store, filters.between(period.first, period.last), None, None)
    forgotten = await forgotten_memories(store.catalog.view, filters) if found else []
    lines = (_session_line(session) for session in reversed(found))
    return {
        f"Sessions of that time, {PAST}": [
            line for line in lines if not restates(line.text, forgotten, params.RESTATES_LOOSELY)
        ]
    }


def _session_line(session: AgentSession) -> Line:
    start = session.start or dt.datetime.min
    where = " on ".join(filter(None, [f"{start:%H:%M} {session.agent or ''}".strip(), session.branch]))
    return Line(
        f"{where}, session {session.id}. User: {session.goal} Assistant: {session.outcome}", start.date()
    )


async def _relevant(
    store: Store, search: Search, query: str, keywords: dict[str, Any], threshold: float
) -> list[Line]:
    if keywords.get("min_score") is None and threshold == QueryConfig.min_score:
        keywords["min_score"] = params.CONTEXT_SCORE
    hits = await search(query, keywords)
    if hits.best_score < threshold:  # weak hits are only worth reading beside a good one
        return []
    hits[params.CONTEXT_LATER_UNDER :] = [
        replace(hit, later=hit.later[:1] * (hit.score >= threshold))
        for hit in hits[params.CONTEXT_LATER_UNDER :]
    ]
    exchanges = ((hit, hit.question, hit.answer) if hit.score >= threshold else (hit,) for hit in hits)
    return [hit_line(turn, str(store.workspace.root)) for turns in exchanges for turn in turns if turn]
