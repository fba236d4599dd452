"""Choose the memories for a prompt: a briefing, the results for a query, or what bears on one prompt."""

from __future__ import annotations

import asyncio
import datetime as dt
import json
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from memweave.config import QueryConfig
from memweave.context.budget import ContextBlock, Line, Sections, fit
from memweave.core import validation
from memweave.core.filters import Filters, is_chat, require_user
from memweave.core.records import Selection
from memweave.core.request_context import collected_caveats
from memweave.markdown.inline import without_bullet
from memweave.memories.retractions import forgotten_memories, restates
from memweave.search.query import SearchOptions
from memweave.search.ranking import params
from memweave.search.ranking.similarity import content_terms
from memweave.types import DEFAULT_TYPE, EPISODIC, Memory, SearchResult, SearchResults
from memweave.workspace.discovery import shown_path

if TYPE_CHECKING:
    from memweave.memories.store import Store

_TOKENS_A_LINE = 12  # the fewest that a line with its source takes; this limits how many are fetched

_LONGEST_CHARS = 1500
_RULE_TYPES = ("procedural", "rule")
_SAID_DAYS, _SAID_LINES, _SAID_CHARS, _SAID_TERMS = 7, 5, 200, 3  # of the user's turns in a briefing
_TEXTS = Selection(("memory", "prose"))

Search = Callable[[str, Mapping[str, Any]], Awaitable[SearchResults]]

RECALL_TOKENS = 500

_MOST_LINES = 5
_CANDIDATES = 20  # some have been shown already
_QUERY_CHARS = 1000  # what is asked stands at the start or the end of a long prompt, around what was pasted


async def build_context(
    store: Store,
    search: Search,
    query: str | None,
    max_tokens: int,
    keywords: Mapping[str, Any],
    known: Collection[str] = (),
) -> ContextBlock:
    """`keywords` are search options. With no `query`, the block briefs an agent that is starting."""
    from memweave.memories.preferences import read_preferences  # recall for a prompt needs no writer

    validation.require(isinstance(query, str | None), "the query", "a string", query)
    validation.whole_number("max_tokens", max_tokens, 1)
    options = SearchOptions.from_keywords(keywords, store.workspace.config)
    now = store.workspace.config.now()
    filters, most = options.filters(now), min(max_tokens // _TOKENS_A_LINE + 1, 1000)
    require_user(store.workspace.config.require_user, filters)
    with collected_caveats() as caveats:
        preferences = await read_preferences(store, filters.user)  # this also indexes changed files
        searched = {**keywords, "max_results": most}
        relevant = (
            await _relevant(store, search, query, searched, options.min_score)
            if query and query.strip()
            else None
        )
    pinned = await _memories(store, filters, Selection(pinned=True, limit=1000))
    sections = {
        "Preferences": _preference_lines(preferences),
        "Pinned": _memory_lines(sorted(pinned, key=lambda memory: -memory.importance)),
    }
    if relevant is not None:
        sections["Relevant"] = relevant
    else:
        sections = (
            await _standing(store, filters)
            | sections
            | await _recent(store, filters, options.as_of or now.date(), most)
        )
    return await asyncio.to_thread(
        fit, sections, max_tokens, filling=("Latest", "Other notes"), known=known, caveats=caveats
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
    return [hit_line(hit, str(store.workspace.root)) for hit in hits]


async def _standing(store: Store, filters: Filters) -> Sections:
    kinds = [kind for kind in _RULE_TYPES if filters.type in (None, kind)]
    rules = [
        m
        for kind in kinds
        for m in await _memories(store, replace(filters, type=kind), replace(_TEXTS, limit=1000))
    ]
    named = ("MEMORY.md", "memory.md", "memory/MEMORY.md", *store.workspace.config.bootstrap_files)
    paths = tuple(shown_path(store.workspace.root, name) for name in named)
    notes = await _memories(store, filters, replace(_TEXTS, paths=paths))
    return {
        "Rules": _memory_lines(sorted(rules, key=lambda m: (-m.importance, m.path, m.start_line))),
        "MEMORY.md": _memory_lines(sorted(notes, key=lambda m: (m.path, m.start_line))[:1000]),
    }


async def _recent(store: Store, filters: Filters, today: dt.date, most: int) -> Sections:
    said, filters = await _said_lately(store, filters, today), replace(filters, chats=False)
    latest = await _memories(store, replace(filters, until=today), replace(_TEXTS, limit=most))
    rest = await _memories(store, filters, replace(_TEXTS, limit=2 * most)) if len(latest) < most else []
    return {
        "Open tasks": _memory_lines(await _memories(store, filters, Selection(task="open", limit=most))),
        "Latest": _memory_lines(latest),
        "Other notes": _memory_lines(memory for memory in rest if not memory.date and not memory.task),
        "Said lately, and not reviewed": said,
    }


async def _said_lately(store: Store, filters: Filters, today: dt.date) -> list[Line]:
    recent = replace(filters, via="chat").between(today - dt.timedelta(_SAID_DAYS), today)
    turns = await _memories(store, recent, Selection(limit=10 * _SAID_LINES))
    own = [m for m in turns if m.text.startswith("User: ") and len(content_terms(m.text)) > _SAID_TERMS]
    forgotten = await forgotten_memories(store.catalog.view, filters) if own else []
    own = await asyncio.to_thread(
        lambda: [m for m in own if not restates(m.text, forgotten, params.RESTATES_LOOSELY)]
    )
    return _memory_lines((replace(memory, type=DEFAULT_TYPE) for memory in own[:_SAID_LINES]), _SAID_CHARS)


async def _memories(store: Store, filters: Filters, selection: Selection) -> list[Memory]:
    return [record.memory for record in await store.catalog.records(filters, selection)]


def _preference_lines(values: Mapping[str, Any]) -> list[Line]:
    shown = {key: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for key, v in values.items()}
    return [Line(f"{key}: {text}") for key, text in shown.items()]


def _memory_lines(memories: Iterable[Memory], most: int = _LONGEST_CHARS) -> list[Line]:
    lines = []
    for m in memories:
        is_cut = len(m.text) > most
        text = _labels(m.stale and "stale", m.task, m.type) + m.text[:most] + "…" * is_cut
        lines.append(Line(text, m.date, m.path, m.start_line, m.id, via=m.via, is_cut=is_cut))
    return lines


def hit_line(hit: SearchResult, workspace: str) -> Line:
    path = hit.path if hit.workspace == workspace else f"{hit.workspace}/{hit.path}"
    topic = hit.heading.rpartition(" > ")[2]
    lead = _labels(hit.stale and "stale", hit.status != "active" and hit.status) + (
        f"{topic}: " if topic and topic != str(hit.date) else ""
    )
    text = without_bullet(hit.snippet).removeprefix(f"[{EPISODIC}] " if is_chat(hit) else "")
    later = [hit_line(note, workspace) for note in hit.later]
    return Line(lead + text, hit.date, path, hit.start_line, hit.id, later, hit.via)


def _labels(*labels: object) -> str:
    return "".join(f"[{label}] " for label in labels if label and label != DEFAULT_TYPE)


async def recall(
    search: Search, prompt: str, namespace: str | None, known: Collection[str], workspace: str
) -> ContextBlock:
    """`search` must treat its query as a prompt. `known` names the lines that the agent has seen."""
    half = _QUERY_CHARS // 2
    queries = [prompt] if len(prompt) <= _QUERY_CHARS else [prompt[:half], prompt[-half:]]
    options = {
        "namespace": namespace,
        "max_results": _CANDIDATES,
        "min_score": 0,
        "strategy": "hybrid",
        "rerank": False,
    }
    found = [await search(query, options) for query in queries]
    hits = sorted((hit for results in found for hit in results), key=lambda hit: -hit.score)
    lines = [(hit, hit_line(replace(hit, later=_worth_adding(hit)), workspace)) for hit in hits]
    lines = [(hit, line) for hit, line in lines if line.name not in known][:_MOST_LINES]
    sections = {
        "Relevant": [line for hit, line in lines if not is_chat(hit)],
        "Said earlier, and not reviewed": [line for hit, line in lines if is_chat(hit)],
    }
    return await asyncio.to_thread(fit, sections, RECALL_TOKENS, known=known, caveats=found[0].warnings)


def _worth_adding(hit: SearchResult) -> tuple[SearchResult, ...]:
    """Lines of one day are seldom each other's updates, and a prompt's budget is small."""
    return tuple(note for note in hit.later if note.date != hit.date or note.score >= hit.score / 2)[:2]
