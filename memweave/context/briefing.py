"""Brief an agent that is starting, with what a colleague would tell it."""

from __future__ import annotations

import asyncio
import collections
import datetime as dt
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from memweave.context.budget import Line, Sections, memory_line
from memweave.context.past_talk import PAST, told, unretracted
from memweave.core.filters import Filters, facet_of, is_chat
from memweave.core.protocols import IndexView
from memweave.core.records import Selection
from memweave.embeddings.base import centered_table
from memweave.markdown.note import Note
from memweave.search.ranking import params
from memweave.text.display import count
from memweave.text.fingerprint import fact_key
from memweave.transcripts.turns import ANSWER, ChatExchange, by_session
from memweave.types import EPISODIC, LESSON, Memory
from memweave.workspace.discovery import shown_path

if TYPE_CHECKING:
    from memweave.memories.store import Store

RULE_TYPES = ("procedural", "rule")
FILLING = ("Lessons", "Latest", "Other notes")  # these take what room the other sections leave

_PROPOSALS = "Waiting for approval: {}, which `mem list --status pending` shows."
_TEXTS = Selection(("memory", "prose"), limit=1000)
_LESSONS = 200  # the newest ones are ranked
_RECENT_CHUNKS = 1200  # of the talk in which their uses are counted
_SESSION_DAYS, _SESSIONS, _OUTCOME_CHARS, _FILES = 30, 2, 650, 3
_SHORT_OUTCOME = 250  # characters; "Pushed." leaves room for the work before it


async def personal(store: Store, filters: Filters, preferences: Mapping[str, Any]) -> Sections:
    """The preferences and the pinned memories, which every context has."""
    pinned = await memories(store, filters, Selection(pinned=True, limit=1000))
    shown = {
        key: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for key, v in preferences.items()
    }
    return {
        "Preferences": [Line(f"{key}: {text}") for key, text in shown.items()],
        "Pinned": [memory_line(memory) for memory in sorted(pinned, key=lambda memory: -memory.importance)],
    }


async def standing(store: Store, filters: Filters, preferences: Mapping[str, Any]) -> Sections:
    """The rules and MEMORY.md, and then those."""
    kinds = [kind for kind in RULE_TYPES if filters.type in (None, kind)]
    rules = [m for kind in kinds for m in await memories(store, replace(filters, type=kind), _TEXTS)]
    named = ("MEMORY.md", "memory.md", "memory/MEMORY.md", *store.workspace.config.bootstrap_files)
    paths = tuple(dict.fromkeys(shown_path(store.workspace.root, name) for name in named))
    indexed = [file.path for file in await store.index.files(paths)]
    notes = await asyncio.to_thread(store.workspace.readable_notes, indexed)
    lines = [memory_line(m) for m in await memories(store, filters, replace(_TEXTS, paths=paths, limit=None))]
    lines += [line for note in notes for line in _tables_and_code(note, filters)]
    return {
        "Rules": [_brief(m) for m in sorted(rules, key=lambda m: (-m.importance, m.path, m.start_line))],
        "MEMORY.md": sorted(lines, key=lambda line: (line.path, line.number))[:1000],
    } | await personal(store, filters, preferences)


async def recent(store: Store, filters: Filters, branch: str | None, today: dt.date, most: int) -> Sections:
    """How the last sessions on `branch` ended, the lessons, open tasks and the latest notes."""
    async with store.catalog.view(filters) as view:
        sessions = await _last_sessions(view, filters, branch, today)
        lessons = await _lessons(store, view, filters) if filters.type in (None, LESSON) else []
    filters, texts = replace(filters, chats=False), replace(_TEXTS, limit=most)
    latest = await memories(store, replace(filters, until=today), texts)
    rest = await memories(store, filters, replace(texts, limit=2 * most)) if len(latest) < most else []
    tasks = await memories(store, filters, Selection(task="open", limit=most))
    waiting = await memories(store, replace(filters, type="rule"), Selection(statuses=("pending",)))
    return {
        "For the user": [Line(_PROPOSALS.format(count(len(waiting), "proposed rule")))] if waiting else [],
        f"How the last sessions{f' on {branch}' if branch else ''} ended, {PAST}": sessions,
        "Open tasks": list(map(memory_line, tasks)),
        "Lessons": list(map(_brief, lessons[: params.BRIEFED_LESSONS])),
        "Latest": [memory_line(memory) for memory in latest if memory.type != LESSON],
        "Other notes": [memory_line(memory) for memory in rest if not memory.date and not memory.task],
    }


async def memories(store: Store, filters: Filters, selection: Selection) -> list[Memory]:
    return [record.memory for record in await store.catalog.records(filters, selection)]


def _brief(memory: Memory) -> Line:
    """Its section gives its type, and its id leads to its place and day."""
    return replace(memory_line(memory, with_type=False), path="", is_dated=False)


def _tables_and_code(note: Note, filters: Filters) -> Iterator[Line]:
    """They are no memories, but people keep rules in them. Each row is a line, so that some may fit."""
    for part in note.parts:
        block, is_seen = part.block, part.counts and filters.admits(facet_of(part.memory, ""))
        for number, row in enumerate(block.text.split("\n"), block.start + 1):
            is_content = any(map(str.isalnum, row)) and not row.lstrip().startswith(("```", "~~~"))
            if block.kind in ("table", "code") and is_seen and is_content:
                yield Line(row[:1500], path=note.path, number=number, is_row=True)


async def _last_sessions(view: IndexView, filters: Filters, branch: str | None, today: dt.date) -> list[Line]:
    """A session whose branch is not known may have been on this one."""
    if filters.type not in (None, EPISODIC):
        return []
    view = view.under(replace(filters, type=EPISODIC)).between(today - dt.timedelta(_SESSION_DAYS), today)
    here = (
        await view.records(Selection(("work",), facts=(fact_key(branch or ""),), limit=300)) if branch else []
    )
    names = dict.fromkeys(r.memory.origin or "" for r in here or await view.records(Selection(limit=300)))
    found = await view.records(Selection(origins=tuple(names)[: 10 * _SESSIONS]))
    outcomes: list[list[Line]] = []
    for session in by_session(record.memory for record in found if is_chat(record.memory)):
        branches = [{turn.branch for turn in exchange.turns} - {None} for exchange in session]
        is_anywhere = not (branch and any(branches))
        own = [one for one, on in zip(session, branches, strict=True) if is_anywhere or branch in on]
        outcomes += filter(None, [await unretracted(view, filters, _outcome(own))])
        if len(outcomes) == _SESSIONS:
            break
    return [line for lines in outcomes for line in lines]


def _outcome(session: Sequence[ChatExchange]) -> list[Line]:
    """The last answer that says anything, and if that is short, the last report of changed files."""
    lines: list[Line] = []
    for exchange in reversed(session):
        said = told(exchange, _OUTCOME_CHARS)
        if not said or (lines and not exchange.files):
            continue
        line, files = said[-1], exchange.files
        if files and line.text.startswith(ANSWER):
            names = ", ".join([*files[:_FILES], *["…"] * (len(files) > _FILES)])
            line = replace(line, text=f"{line.text} [changed {names}]")
        lines.insert(0, line)
        if files or len(line.text) > _SHORT_OUTCOME:
            break
    return lines


async def _lessons(store: Store, view: IndexView, filters: Filters) -> list[Memory]:
    """First those that the most sessions had to do with lately, and among equals the newest.

    The stored vectors tell, so no model is loaded, and imported sessions count too.
    """
    lessons = await memories(store, replace(filters, type=LESSON), replace(_TEXTS, limit=_LESSONS))
    spaces = await store.index.spaces() if len(lessons) > params.BRIEFED_LESSONS else []
    uses: collections.Counter[str] = collections.Counter()
    if spaces:
        talk = view.under(replace(filters, type=EPISODIC))
        turns = [c for c in await talk.load(await talk.newest(_RECENT_CHUNKS), spaces[0]) if c.vector]
        chunks = await view.load(await view.chunks_of([lesson.id for lesson in lessons]), spaces[0])
        usual = [chunk.vector for chunk in turns if chunk.vector]
        prompts = [chunk for chunk in turns if chunk.speaker == "user"]
        rows, columns = ([chunk.vector for chunk in side] for side in (chunks, prompts))
        table = await asyncio.to_thread(centered_table, rows, columns, usual) if prompts else []
        for chunk, row in zip(chunks, table, strict=False):
            near = (turn for turn, meaning in zip(prompts, row, strict=True) if meaning >= params.LESSON_USED)
            uses[chunk.memory or ""] = len({turn.path for turn in near})
    worth = {
        lesson.id: lesson.importance * math.log(2 + uses[lesson.id]) / (1 + age / params.LESSON_AGE)
        for age, lesson in enumerate(lessons)
    }
    return sorted(lessons, key=lambda lesson: -worth[lesson.id])
