"""`prune`: delete expired, old and repeated memories from their files."""

from __future__ import annotations

import datetime as dt
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from memweave.core import validation
from memweave.core.records import EDITABLE
from memweave.core.scope import Filters, facet_of
from memweave.indexer import Indexer
from memweave.markdown.note import Note, Part
from memweave.memories.catalog import Catalog
from memweave.memories.chats import delete_emptied, is_past_retention, tombstones_for
from memweave.memories.writer import Writer
from memweave.text.display import count
from memweave.text.facts import fact_key
from memweave.types import EPISODIC, Memory, Removal
from memweave.workspace.edit import Edit
from memweave.workspace.tombstones import add_tombstones


class Pruner:
    """Reads the files themselves, since the index leaves out outdated copies and hidden lines."""

    def __init__(self, writer: Writer, catalog: Catalog, indexer: Indexer) -> None:
        self._writer, self._catalog, self._indexer = writer, catalog, indexer

    async def prune(
        self, filters: Filters, max_age: Mapping[str, Any] | None, duplicates: bool, dry_run: bool
    ) -> Removal:
        validation.require(
            isinstance(max_age, Mapping | None), "max_age", "a table of types and ages", max_age
        )
        now, config = filters.now or 0.0, self._indexer.workspace.config
        oldest = {
            kind.lower(): now - validation.as_duration(f"max_age of {kind}", age).total_seconds()
            for kind, age in (max_age or {}).items()
        }

        def choose(notes: list[Note]) -> Iterator[Part]:
            kept, ageing = [], {note.path for note in notes if note.may_age}
            for part in within(notes, filters):
                if part.kind in EDITABLE and filters.owns(part.memory):
                    ages = oldest if part.memory.at or part.memory.path in ageing else {}
                    over = _is_over(part.memory, now, ages) or is_past_retention(part.memory, now, config)
                    if over or (duplicates and part.outdated):
                        yield part
                    elif part.kind == "memory" and part.counts and part.memory.status == "active":
                        kept.append(part)
            if duplicates:
                yield from _repeats(kept)

        def change(edit: Edit) -> Removal:
            notes = [edit.draft(path).note for path in paths]
            chosen = list(choose(notes))
            for part in chosen:
                edit.draft(part.memory.path).remove(part)
            deleted = delete_emptied(edit, {part.memory.path for part in chosen})
            going, workspace = tuple(part.memory for part in chosen), edit.workspace
            if not dry_run:
                every = (part.memory for note in notes for part in note.parts)
                add_tombstones(workspace, tombstones_for(workspace, going, every))
            return Removal(going, deleted, dry_run, hidden_notice(notes))

        async with self._writer.locked(dry_run=dry_run):
            await self._indexer.catch_up(always=True)
            every = await self._catalog.paths_of(None if filters.all_scopes else filters.user)
            paths = [path for path in every if not os.path.isabs(path)]
            return (await self._writer.apply(change, dry_run=dry_run)).value


def hidden_notice(notes: Iterable[Note]) -> str:
    hidden = sum(part.hidden for note in notes for part in note.parts)
    return (
        f"Left alone: {count(hidden, 'line')} whose scope cannot be read; `mem doctor` names them."
        if hidden
        else ""
    )


def within(notes: Iterable[Note], filters: Filters) -> Iterator[Part]:
    expired_too = replace(filters, now=None)
    return (
        p for note in notes for p in note.parts if not p.hidden and expired_too.admits(facet_of(p.memory, ""))
    )


def _is_over(memory: Memory, now: float, oldest: Mapping[str, float]) -> bool:
    if memory.expires and memory.expires.timestamp() <= now:
        return True
    if memory.pinned or memory.date is None or memory.type not in oldest:
        return False
    return (memory.at or dt.datetime.combine(memory.date, dt.time.max, dt.UTC)).timestamp() < oldest[
        memory.type
    ]


def _repeats(parts: Iterable[Part]) -> Iterator[Part]:
    """Yield each memory that repeats a kept one in the same context, and adds no expiry or metadata to it."""
    kept: dict[Any, list[Memory]] = {}
    for part in sorted(
        parts, key=lambda p: (not p.memory.pinned, -p.memory.importance, bool(p.memory.expires))
    ):
        memory = part.memory
        # "Port 443" means another thing under another heading, and "Ran the backup" on another day.
        typed = (memory.path, part.block.headings, part.block.parent) if memory.at is None else None
        day = memory.date if memory.type == EPISODIC else None
        key = (fact_key(memory.text), part.owner, memory.namespace, memory.type, memory.task, typed, day)
        if any(_covers(first, memory) for first in kept.setdefault(key, [])):
            yield part
        else:
            kept[key].append(memory)


def _covers(first: Memory, other: Memory) -> bool:
    lasts = first.expires is None or bool(other.expires and other.expires <= first.expires)
    return lasts and all(item in first.metadata.items() for item in other.metadata.items())
