"""Edits to one memory's line, shared by the operations that write."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from memweave.core import places
from memweave.core.records import Record
from memweave.exceptions import ConfigError
from memweave.markdown.entries import Entry
from memweave.markdown.fields import with_values
from memweave.markdown.links import write_relation
from memweave.markdown.note import Part
from memweave.memories.catalog import not_found
from memweave.memories.request import scope_opening
from memweave.types import DEFAULT_TYPE, Memory, Relation
from memweave.workspace.edit import Edit


def revise(
    edit: Edit, copies: Sequence[Memory], *, text: str | None = None, struck: bool = False, **values: Any
) -> None:
    """Rewrite the latest copy in place and drop the others, which a merge or a paste has left."""
    wanted = copies[0]
    added = edit.draft(wanted.path).added
    for number, entry in enumerate(added):
        if entry.fields.get("id") == wanted.id:  # in this same write
            added[number] = _revised(entry, text, struck, values)
            return
    found = [
        (draft, part)
        for draft in map(edit.draft, dict.fromkeys(copy.path for copy in copies))
        for part in draft.find(wanted.id)
        if part.owner == (wanted.user, wanted.agent)
    ]
    if not found:  # an editor took it out a moment ago
        raise not_found(wanted.id)
    if text is None and not struck and len({_wording(part) for _, part in found if part.counts}) > 1:
        raise unsettled(wanted.id)
    draft, latest = max(found, key=lambda item: item[1].memory.rev)
    old = draft.replaced.get(latest.block.start) or latest.entry
    new = _revised(old, text, struck, values)
    if new == old and len(found) == 1:
        return
    for other_draft, part in found:
        other_draft.remove(part)
    fields = with_values(new.fields, id=wanted.id, rev=latest.memory.rev + 1, why=values.get("why"))
    path = edit.privacy.place(draft.path, latest.owner)
    if text and not any(draft.note.owner) and places.is_personal(path) and path != draft.path:
        # Its new words must not go to git with the shared file that it stands in.
        scope = with_values(fields, user=wanted.user, agent=wanted.agent, at=wanted.at)
        moved = Entry(new.text, new.type, box=new.box, struck=new.struck, fields=scope)
        edit.findable(path, scope_opening(latest.owner)).add(moved, latest.owner)
    else:
        draft.replace(latest, replace(new, fields=fields))


def unsettled(memory_id: str) -> ConfigError:
    return ConfigError(f"a merge left several versions of {memory_id}; `mem resolve {memory_id}` shows them")


def _wording(part: Part) -> tuple[str, bool]:
    return part.entry.text, part.entry.struck


def end_relations(edit: Edit, relations: Iterable[Record], day: dt.date) -> list[Relation]:
    """Give an end date to each of these relations that still holds. Their lines are kept."""
    ended = []
    for record in relations:
        if (link := record.link) and (link.until is None or link.until > day):
            ended.append(replace(link, until=max(day, link.since or day)))
            revise(edit, [record.memory], text=write_relation(ended[-1]))
    return ended


def as_written(edit: Edit, paths: Sequence[str], memory_id: str) -> Memory:
    notes = map(edit.note_after, dict.fromkeys([*paths, *edit.saves]))
    found = (part.memory for note in notes for part in note.memories() if part.memory.id == memory_id)
    return max(found, key=lambda memory: memory.rev)


def _revised(entry: Entry, text: str | None, struck: bool, values: dict[str, Any]) -> Entry:
    kind = "" if values.get("type") == DEFAULT_TYPE else values.get("type", entry.type)
    fields = with_values(entry.fields, **{key: value for key, value in values.items() if key != "type"})
    revised = replace(entry, text=text or entry.text, type=kind, struck=struck, fields=fields)
    return revised.with_task_word() if text or not revised.box else revised
