"""Choose the memories that go into a block for a prompt."""

from __future__ import annotations

import asyncio
import datetime as dt
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from memweave.config import QueryConfig
from memweave.core import validation
from memweave.core.records import Selection
from memweave.core.scope import Filters
from memweave.memories.block import Line, Sections, fit
from memweave.memories.catalog import Catalog
from memweave.memories.preferences import Preferences
from memweave.search.options import SearchOptions
from memweave.search.ranking import tuning
from memweave.types import DEFAULT_TYPE, Memory, SearchResult, SearchResults
from memweave.workspace.folder import Workspace
from memweave.workspace.rules import shown_path

_BULLET = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)])\s+")

_TOKENS_A_LINE = 12  # the fewest that a line with its source takes; this limits how many are fetched

_LONGEST_CHARS = 1500
_RULE_TYPES = ("procedural", "rule")
_LATER_UNDER = 2  # hits; further down, the budget is better spent on other hits
_TEXTS = Selection(("memory", "prose"))

Search = Callable[[str, Mapping[str, Any]], Awaitable[SearchResults]]


class Briefing:
    def __init__(
        self, catalog: Catalog, preferences: Preferences, search: Search, workspace: Workspace
    ) -> None:
        self._catalog, self._preferences = catalog, preferences
        self._search, self._workspace = search, workspace

    async def block(self, query: str | None, max_tokens: int, keywords: Mapping[str, Any]) -> str:
        """`keywords` are search options. With no `query`, the block briefs an agent that is starting."""
        validation.require(isinstance(query, str | None), "the query", "a text", query)
        validation.whole_number("max_tokens", max_tokens, 1)
        options, now = (
            SearchOptions.from_keywords(keywords, self._workspace.config),
            self._workspace.config.now(),
        )
        filters, most = options.filters(now), min(max_tokens // _TOKENS_A_LINE + 1, 1000)
        preferences = await self._preferences.read(filters.user)  # this also indexes changed files
        pinned = await self._memories(filters, Selection(pinned=True, limit=1000))
        sections = {
            "Preferences": _preference_lines(preferences),
            "Pinned": _memory_lines(sorted(pinned, key=lambda memory: -memory.importance)),
        }
        if query and query.strip():
            sections["Relevant"] = await self._relevant(
                query, {**keywords, "max_results": most}, options.min_score
            )
        else:
            sections = (
                await self._standing(filters)
                | sections
                | await self._recent(filters, options.as_of or now.date(), most)
            )
        return await asyncio.to_thread(fit, sections, max_tokens, filling=("Latest", "Other notes"))

    async def _relevant(self, query: str, keywords: dict[str, Any], threshold: float) -> list[Line]:
        if keywords.get("min_score") is None and threshold == QueryConfig.min_score:
            keywords["min_score"] = tuning.CONTEXT_SCORE
        hits = await self._search(query, keywords)
        if hits.best_score < threshold:  # weak hits are only worth reading beside a good one
            return []
        hits[_LATER_UNDER:] = [
            replace(hit, later=hit.later[:1] * (hit.score >= threshold)) for hit in hits[_LATER_UNDER:]
        ]
        return [_hit_line(hit, str(self._workspace.root)) for hit in hits]

    async def _standing(self, filters: Filters) -> Sections:
        kinds = [kind for kind in _RULE_TYPES if filters.type in (None, kind)]
        rules = [
            m
            for kind in kinds
            for m in await self._memories(replace(filters, type=kind), replace(_TEXTS, limit=1000))
        ]
        named = ("MEMORY.md", "memory.md", "memory/MEMORY.md", *self._workspace.config.bootstrap_files)
        paths = tuple(shown_path(self._workspace.root, name) for name in named)
        notes = await self._memories(filters, replace(_TEXTS, paths=paths))
        return {
            "Rules": _memory_lines(sorted(rules, key=lambda m: (-m.importance, m.path, m.start_line))),
            "MEMORY.md": _memory_lines(sorted(notes, key=lambda m: (m.path, m.start_line))[:1000]),
        }

    async def _recent(self, filters: Filters, today: dt.date, most: int) -> Sections:
        latest = await self._memories(replace(filters, until=today), replace(_TEXTS, limit=most))
        rest = await self._memories(filters, replace(_TEXTS, limit=2 * most)) if len(latest) < most else []
        return {
            "Open tasks": _memory_lines(await self._memories(filters, Selection(task="open", limit=most))),
            "Latest": _memory_lines(latest),
            "Other notes": _memory_lines(memory for memory in rest if not memory.date and not memory.task),
        }

    async def _memories(self, filters: Filters, selection: Selection) -> list[Memory]:
        return [record.memory for record in await self._catalog.records(filters, selection)]


def _preference_lines(values: Mapping[str, Any]) -> list[Line]:
    shown = {key: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for key, v in values.items()}
    return [Line(f"{key}: {text}") for key, text in shown.items()]


def _memory_lines(memories: Iterable[Memory]) -> list[Line]:
    lines = []
    for m in memories:
        text = m.text if len(m.text) <= _LONGEST_CHARS else f"{m.text[:_LONGEST_CHARS]}…"
        labels = "".join(f"[{label}] " for label in (m.task, m.type) if label not in (None, DEFAULT_TYPE))
        lines.append(Line(labels + text, m.date, m.path, m.start_line, m.id))
    return lines


def _hit_line(hit: SearchResult, workspace: str) -> Line:
    path = hit.path if hit.workspace == workspace else f"{hit.workspace}/{hit.path}"
    bullet = _BULLET.match(hit.snippet)
    topic = hit.heading.rpartition(" > ")[2]
    lead = ("" if hit.status == "active" else f"[{hit.status}] ") + (
        f"{topic}: " if topic and topic != str(hit.date) else ""
    )
    text = lead + hit.snippet[bullet.end() if bullet else 0 :]
    return Line(
        text, hit.date, path, hit.start_line, hit.id, [_hit_line(note, workspace) for note in hit.later]
    )
