"""Add new memories to their files, unless they repeat stored ones."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from memweave.markdown.fields import read_fields
from memweave.memories import duplicates, lines
from memweave.memories.exporting import Restorer
from memweave.memories.request import Request
from memweave.text.facts import fact_key
from memweave.types import Memory, Status
from memweave.workspace.edit import Edit


def place(
    edit: Edit,
    requests: Sequence[Request],
    paths: Sequence[str] = (),
    near: Sequence[str] = (),
    replaced: Mapping[str, list[Memory]] | None = None,
) -> list[Memory]:
    """For each request, the memory that now stands for it.

    Repeats are looked for in the requests' own files and in `paths`, by their facts and by those in `near`.
    `replaced` has, by a request's id, the copies of the memory that it takes the place of.
    """
    targets = [request.draft_in(edit).path for request in requests]
    known: dict[str, list[Memory]] = defaultdict(list)
    for draft in map(edit.draft, dict.fromkeys([*targets, *paths])):
        struck = {part.memory.id for part in draft.note.parts if part.entry.struck}  # perhaps by a merge
        for part in draft.note.memories():
            if (
                part.kind == "memory"
                and part.block.start not in draft.replaced
                and part.memory.id not in struck
            ):
                known[fact_key(part.memory.text)].append(part.memory)
    placed, now = [], time.time()
    restore = Restorer(edit, [*targets, *paths])
    for request in requests:
        if request.exported:
            placed.append(restore(request))
            continue
        twins = (memory for key in (fact_key(request.text), *near) for memory in known[key])
        memory = next((twin for twin in twins if duplicates.may_repeat(request, twin, now)), None)
        if memory is None:
            memory = _add(edit, request)
            known[fact_key(request.text)].append(memory)
        elif (more := duplicates.additions(request, memory)) and request.filters.owns(memory):
            lines.revise(edit, [memory], **more)
        old = (replaced or {}).get(request.id)
        if old and old[0].id != memory.id:
            lines.revise(edit, old, struck=True, by=memory.id, why=request.values.get("why"))
        placed.append(replace(memory, duplicate=memory.id != request.id))
    return placed


def _add(edit: Edit, request: Request) -> Memory:
    path, entry = request.draft_in(edit).path, request.entry()
    if request.replaces:  # the reason explains the replacement, so it goes on the old line
        entry = replace(entry, fields={key: value for key, value in entry.fields.items() if key != "why"})
    edit.draft(path).add(entry, request.owner)
    user, agent = request.owner
    values, _ = read_fields(entry.fields, None)
    status: Status = "pending" if request.values.get("pending") else "active"
    values |= {"user": user, "agent": agent, "type": request.type, "date": request.at.date()}
    return Memory(text=request.text, path=path, start_line=0, end_line=0, status=status, **values)
