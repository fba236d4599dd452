"""Carry out a pending change once it is approved."""

from __future__ import annotations

import asyncio
import datetime as dt
from collections.abc import Sequence
from typing import Any

from memweave.core import paths
from memweave.core.filters import Filters
from memweave.core.records import PROPOSED, Record
from memweave.exceptions import ConfigError, MemoryNotFoundError, ScopeError
from memweave.markdown.mark import is_set
from memweave.markdown.note import Part
from memweave.markdown.wikilinks import name_key, names_in, write_relation
from memweave.memories.catalog import Catalog, not_found
from memweave.memories.conflicts import approve_verdict
from memweave.memories.graph import settle
from memweave.memories.request import carried, scope_opening
from memweave.memories.store import Store, as_written, end_relations, revise
from memweave.text.fingerprint import fact_key
from memweave.types import Memory
from memweave.workspace.transaction import ChangeSet


async def approve(store: Store, memory_id: str, filters: Filters) -> Memory:
    """Returns the memory that now holds the fact."""
    catalog = store.catalog
    async with store.transaction() as tx:
        proposal = (await catalog.own_copies(memory_id, filters))[0]
        if proposal.status == "active" and paths.is_built_in_file(proposal.path):
            moved = await tx.apply(lambda edit: _move_to_notes(edit, proposal))
            return await asyncio.to_thread(as_written, moved.edit, [moved.value], proposal.id)
        if proposal.status != "pending":
            raise ConfigError(
                f"{proposal.id} is not pending; `mem list --status pending` shows those that are"
            )
        line = (await store.preview(lambda edit: _line(edit, proposal))).value
        fields = line.entry.fields
        if "pair" in fields:
            return await approve_verdict(tx, line, filters)
        old = await _target(catalog, line) if target_id(line) else []
        op = fields.get("op") if old else None
        if op in PROPOSED and not filters.owns(old[0]):
            raise ScopeError(
                f"{proposal.id} would change {old[0].id}, so only that one's scope may approve it"
            )
        drawn, outdated = await catalog.derived_from([proposal]), await catalog.derived_from(old[:1])
        holder = old[0] if op in ("update", "revise", "forget") else proposal

        def change(edit: ChangeSet) -> None:
            if op == "forget":
                for copies in (old, *([record.memory] for record in outdated)):
                    revise(edit, copies, struck=True, pending=None, why=proposal.reason)
            elif op == "revise":
                signed: dict[str, Any] = {"via": proposal.via, "why": proposal.reason}
                if proposal.type != old[0].type:
                    signed["type"] = proposal.type
                revise(edit, old, text=proposal.text, **carried(proposal), **signed)
            elif op == "update":
                added: dict[str, Any] = {"metadata": proposal.metadata} | (
                    {"pinned": True} if proposal.pinned else {}
                )
                revise(edit, old, text=proposal.text, src=proposal.origin, via=proposal.via, **added)
            elif old:
                revise(edit, old, struck=True, by=proposal.id, why=proposal.reason)
                end_relations(edit, outdated, proposal.date or store.config.now().date())
            if holder is proposal:
                revise(edit, [proposal], pending=None, op=None, of=None)
            else:
                edit.draft(proposal.path).remove(_line(edit, proposal))
            _release(edit, drawn, holder, proposal.text, store.config.now().date())

        written = await tx.apply(change)
    await store.indexer.embed_new()
    return await asyncio.to_thread(as_written, written.edit, [holder.path], holder.id)


def _move_to_notes(edit: ChangeSet, memory: Memory) -> str:
    """Move what an import took from an agent's built-in memory to where it can be committed."""
    part, owner = _line(edit, memory), (memory.user, memory.agent)
    edit.draft(memory.path).remove(part)
    draft = edit.appendable(edit.privacy.place(paths.facts_file(*owner), owner), scope_opening(owner))
    draft.add(part.entry, owner)
    return draft.path


def target_id(proposal: Part) -> str:
    """The id of the memory that a proposal would change, if any."""
    fields = proposal.entry.fields
    return fields.get("of", "").partition(".")[0] if "op" in fields and "pair" not in fields else ""


def is_outdated(proposal: Part, target: Memory) -> bool:
    """An edit by hand raises no revision, but a proposal to forget repeats the words that it means."""
    fields = proposal.entry.fields
    is_reworded = fields.get("op") == "forget" and proposal.memory.text != target.text
    return is_reworded or target.status != "active" or fields.get("of") != f"{target.id}.{target.rev}"


async def _target(catalog: Catalog, line: Part) -> list[Memory]:
    """Find the memory that a proposal would change, in the proposal's scope and not the approver's."""
    proposal, memory_id = line.memory, target_id(line)
    try:
        copies = await catalog.own_copies(memory_id, Filters(user=proposal.user, agent=proposal.agent))
    except MemoryNotFoundError:
        copies = []
    if not copies or is_outdated(line, copies[0]):
        raise ConfigError(
            f"{proposal.id} would change {memory_id}, which has changed since; forget the proposal, "
            "or remember its text again"
        )
    return copies


def _release(edit: ChangeSet, drawn: Sequence[Record], holder: Memory, fact: str, today: dt.date) -> None:
    for record in drawn:
        if not (link := record.link) or record.memory.status != "pending":
            continue
        part = _line(edit, record.memory)
        exclusive = is_set(part.entry.fields, "exclusive")
        # If the fact was corrected since, a relation holds only while the fact still names both of its ends.
        is_as_drawn = part.entry.fields.get("of", fact_key(fact)) == fact_key(fact)
        is_said = is_as_drawn or (names_in(fact, link.source) and names_in(fact, link.target))
        new = (
            settle(
                edit, link, holder, {name_key(link.target)}, record.memory.date or today, exclusive=exclusive
            )[1]
            if is_said
            else None
        )
        if new is None:
            edit.draft(link.path).remove(part)
        else:
            revise(
                edit,
                [record.memory],
                text=write_relation(new),
                pending=None,
                exclusive=None,
                of=None,
                src=holder.id,
            )


def _line(edit: ChangeSet, memory: Memory) -> Part:
    found = [part for part in edit.draft(memory.path).find(memory.id) if part.counts]
    if not found:
        raise not_found(memory.id)
    return found[0]
