"""Carry out a pending change once it is approved."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from memweave.core.records import Record
from memweave.core.scope import Filters
from memweave.exceptions import ConfigError, MemoryNotFoundError
from memweave.indexer import Indexer
from memweave.learning.entities import settle
from memweave.markdown.fields import is_set
from memweave.markdown.links import name_key, write_relation
from memweave.markdown.note import Part
from memweave.memories import lines
from memweave.memories.catalog import Catalog, not_found
from memweave.memories.resolving import Resolver
from memweave.memories.writer import Writer
from memweave.types import Memory
from memweave.workspace.edit import Edit


async def approve(
    writer: Writer, catalog: Catalog, indexer: Indexer, memory_id: str, filters: Filters
) -> Memory:
    """Returns the memory that now holds the fact."""
    async with writer.locked():
        await indexer.catch_up(always=True)
        proposal = (await catalog.own_copies(memory_id, filters))[0]
        if proposal.status != "pending":
            raise ConfigError(
                f"{proposal.id} is not pending; `mem list --status pending` shows those that are"
            )
        line = (await writer.apply(lambda edit: _line(edit, proposal), dry_run=True)).value
        fields = line.entry.fields
        if "pair" in fields:
            return await Resolver(writer, catalog, indexer).approve(line, filters)
        old = await _target(catalog, proposal, fields["of"]) if "of" in fields else []
        is_update = bool(old) and fields.get("op") == "update"
        drawn, outdated = (
            await catalog.derived_from([proposal]),
            await catalog.derived_from(old[:1]),
        )
        holder = old[0] if is_update else proposal

        def change(edit: Edit) -> None:
            if is_update:
                lines.revise(edit, old, text=proposal.text, src=proposal.origin, via=proposal.via)
                edit.draft(proposal.path).remove(_line(edit, proposal))
            else:
                lines.revise(edit, [proposal], pending=None, op=None, of=None)
            if old and not is_update:
                lines.revise(edit, old, struck=True, by=proposal.id)
                lines.end_relations(edit, outdated, proposal.date or indexer.workspace.config.now().date())
            _release(edit, drawn, holder)

        written = await writer.apply(change)
    await indexer.embed_new()
    return await asyncio.to_thread(lines.as_written, written.edit, [holder.path], holder.id)


async def _target(catalog: Catalog, proposal: Memory, named: str) -> list[Memory]:
    """Find the memory that a proposal would change, in the proposal's scope and not the approver's."""
    memory_id, _, rev = named.partition(".")
    try:
        copies = await catalog.own_copies(memory_id, Filters(user=proposal.user, agent=proposal.agent))
    except MemoryNotFoundError:
        copies = []
    if not copies or copies[0].status != "active" or str(copies[0].rev) != rev:
        raise ConfigError(
            f"{proposal.id} would change {memory_id}, which has changed since; forget the proposal, "
            "or remember its text again"
        )
    return copies


def _release(edit: Edit, drawn: Sequence[Record], holder: Memory) -> None:
    for record in drawn:
        if not (link := record.link) or record.memory.status != "pending":
            continue
        part = _line(edit, record.memory)
        exclusive = is_set(part.entry.fields, "exclusive")
        _, new = settle(edit, link, holder, {name_key(link.target)}, exclusive=exclusive)
        if new is None:
            edit.draft(link.path).remove(part)
        else:
            lines.revise(
                edit, [record.memory], text=write_relation(new), pending=None, exclusive=None, src=holder.id
            )


def _line(edit: Edit, memory: Memory) -> Part:
    found = [part for part in edit.draft(memory.path).find(memory.id) if part.counts]
    if not found:
        raise not_found(memory.id)
    return found[0]
