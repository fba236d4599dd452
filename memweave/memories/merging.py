"""Settle a merge that left one id on several lines."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from memweave.core import validation
from memweave.core.scope import Filters
from memweave.exceptions import ConfigError, ScopeError
from memweave.indexer import Indexer
from memweave.markdown.fields import with_values
from memweave.markdown.note import CONFLICT_MARKER, Note, Part
from memweave.memories import lines
from memweave.memories.catalog import Catalog, require_wording
from memweave.memories.writer import Writer
from memweave.types import Memory
from memweave.workspace.edit import Draft, Edit


class Merger:
    def __init__(self, writer: Writer, catalog: Catalog, indexer: Indexer) -> None:
        self._writer, self._catalog, self._indexer = writer, catalog, indexer

    async def versions(self, memory_id: str, filters: Filters) -> list[Memory]:
        await self._indexer.catch_up()
        copies = await self._catalog.copies(memory_id, replace(filters, now=None))
        edit = Edit(self._indexer.workspace)
        return [part.memory for _, part in await asyncio.to_thread(_versions, edit, copies, filters)]

    async def take(self, memory_id: str, number: int, filters: Filters) -> Memory:
        validation.whole_number("take", number, 1)
        async with self._writer.locked():
            await self._indexer.catch_up(always=True)
            copies = await self._catalog.own_copies(memory_id, filters)
            name = copies[0].id

            def change(edit: Edit) -> str:
                found = _versions(edit, copies, filters)
                if len(found) < 2:
                    raise ConfigError(f"{name} stands on one line, so there is nothing to settle")
                validation.whole_number("take", number, 1, len(found))
                home, taken = found[number - 1]
                require_wording(f"{name}#{number}", [taken.memory])
                if not filters.owns(taken.memory):
                    raise ScopeError(f"version {number} of {name} is in a wider scope than the caller's")
                for draft, part in found:
                    if filters.owns(part.memory):
                        draft.remove(part)
                rev = max(part.memory.rev for _, part in found) + 1
                # It takes the first version's place, so that lines which one side added stay below it.
                place = next(part for _, part in found if _surroundings(part) == _surroundings(taken))
                home.replace(place, replace(taken.entry, fields=with_values(taken.entry.fields, rev=rev)))
                for draft in {draft.path: draft for draft, _ in found}.values():
                    _drop_markers(draft)
                return home.path

            written = await self._writer.apply(change)
        return await asyncio.to_thread(lines.as_written, written.edit, [written.value], name)


def _versions(edit: Edit, copies: list[Memory], filters: Filters) -> list[tuple[Draft, Part]]:
    """In the order of the files and their lines, in which `check` numbers them too."""
    drafts = map(edit.draft, sorted({copy.path for copy in copies}))
    return [
        (draft, part) for draft in drafts for part in draft.find(copies[0].id) if filters.sees(*part.owner)
    ]


def _surroundings(part: Part) -> tuple[object, ...]:
    return part.memory.path, part.owner, part.block.kind, part.block.headings, part.block.parent


def _drop_markers(draft: Draft) -> None:
    """Take out the markers of each conflict that this edit settles. The other lines of both sides stay."""
    for markers in _conflicts(draft.note):
        inside = [part for part in draft.note.parts if markers[0] < part.block.start < markers[-1]]
        left = [part for part in inside if draft.replaced.get(part.block.start, part) is not None]
        ids = Counter(part.memory.id for part in left)
        is_ours = any(part.block.start in draft.replaced for part in inside)
        if is_ours and all("id" in part.entry.fields and ids[part.memory.id] == 1 for part in left):
            draft.dropped.update(markers)


def _conflicts(note: Note) -> Iterator[list[int]]:
    markers: list[int] = []
    for number, line in enumerate(note.lines):
        if CONFLICT_MARKER.fullmatch(line) and (markers or line[0] == "<"):
            markers.append(number)
            if line[0] == ">":
                yield markers
                markers = []
