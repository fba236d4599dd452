"""Bring back a forgotten or replaced memory, and take back a decision on a conflict. Neither needs git."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from memweave.core import validation
from memweave.core.filters import Filters
from memweave.core.records import EDITABLE, Record, Selection, pair_key
from memweave.core.validation import MAX_RESULTS
from memweave.exceptions import ConfigError
from memweave.markdown.inline import escape
from memweave.markdown.mark import read_value, with_values
from memweave.markdown.note import Part, typed_id
from memweave.markdown.wikilinks import write_relation
from memweave.memories.catalog import not_found
from memweave.memories.store import Store, as_written, revise, unsettled
from memweave.types import Memory, Resolution
from memweave.workspace.transaction import ChangeSet


async def bring_back(store: Store, memory_id: str, filters: Filters, *, is_committed: bool) -> Memory:
    """Unstrike one memory, and touch no other. `is_committed` says whether git has it struck."""
    async with store.transaction() as tx:
        memory = (await store.catalog.own_copies(memory_id, filters))[0]
        written = await tx.apply(lambda edit: _unstrike(edit, memory, is_committed=is_committed))
    await store.indexer.embed_new()
    return await asyncio.to_thread(as_written, written.edit, [memory.path], memory.id)


async def resolutions(store: Store, filters: Filters, limit: int) -> list[Resolution]:
    """The decisions that stand, those on the newest memories first."""
    validation.whole_number("limit", limit, 1, MAX_RESULTS)
    await store.indexer.sync()
    catalog, any_type = store.catalog, replace(filters, type=None, now=None)
    struck = (r.memory for r in await catalog.records(any_type, Selection(EDITABLE, ("forgotten",))))
    decided = [(old.id, old.replaced_by, True, old.reason) for old in struck if old.replaced_by]
    for verdict in await catalog.records(any_type, Selection(("verdict",))):
        one, _, other = verdict.fact.partition(",")
        decided.append((one, other, False, verdict.memory.reason))
    named = Selection(EDITABLE, ("active", "forgotten"), tuple({name for d in decided for name in d[:2]}))
    known = {r.memory.id: r.memory for r in await catalog.records(replace(filters, now=None), named)}
    found = []
    for old, new, replaces, why in decided:
        if old in known and new in known:
            two = [known[old], known[new]]
            first, second = two if replaces else sorted(two, key=_age)  # a verdict's key has no direction
            found.append(Resolution(first, second, replaces, why))
    return sorted(found, key=lambda resolution: _age(resolution.new), reverse=True)[:limit]


async def unresolve(store: Store, old_id: str, new_id: str, filters: Filters) -> Resolution:
    """Return the decision that was taken back, with the two memories as they are now."""
    catalog = store.catalog
    async with store.transaction() as tx:
        old, new = [(await catalog.copies(name, replace(filters, now=None)))[0] for name in (old_id, new_id)]
        if new.replaced_by == old.id:
            old, new = new, old
        replaces = old.replaced_by == new.id
        decided = Selection(("verdict",), facts=(pair_key(old.id, new.id),))
        verdicts = [r.memory for r in await catalog.records(replace(filters, type=None), decided)]
        if not (replaces or verdicts):
            raise ConfigError(
                f"there is no decision on {old.id} and {new.id}; `mem conflicts --decided` lists them"
            )
        for changed in [old] if replaces else verdicts:
            await catalog.own_copies(changed.id, filters)
        relations = await catalog.derived_from([old]) if replaces else []

        def change(edit: ChangeSet) -> None:
            for verdict in verdicts:
                edit.draft(verdict.path).remove(_line(edit, verdict))
            if replaces:
                _unstrike(edit, old, is_committed=True)
                reopen_relations(edit, relations, new)
                pin = _line(edit, new).entry.fields.get("pinned", "")
                if str(read_value(pin)) == old.id and filters.owns(new):
                    revise(edit, [new], struck=new.status == "forgotten", pinned=False, why=new.reason)

        edit = (await tx.apply(change)).edit
    await store.indexer.embed_new()
    now = await asyncio.to_thread(lambda: [as_written(edit, [m.path], m.id) for m in (old, new)])
    return Resolution(now[0], now[1], replaces, old.reason if replaces else verdicts[0].reason)


def reopen_relations(edit: ChangeSet, relations: Sequence[Record], replacement: Memory) -> None:
    """Take the end date off the relations that `replacement` ended."""
    for record in relations:
        if record.link and record.link.until and record.link.until == replacement.date:
            revise(edit, [record.memory], text=write_relation(replace(record.link, until=None)))


def _unstrike(edit: ChangeSet, memory: Memory, *, is_committed: bool) -> None:
    """A strike that git never saw leaves no trace. After any other, the revision must rise for merges."""
    part = _line(edit, memory)
    if not part.entry.struck:
        raise ConfigError(f"{memory.id} is not forgotten, so there is nothing to bring back")
    rev = part.memory.rev + 1 if is_committed else max(part.memory.rev - 1, 1)
    # A rejected proposal to change another memory comes back as a proposal.
    fields = with_values(part.entry.fields, rev=rev, by=None, why=None, pending="op" in part.entry.fields)
    text = part.entry.text
    if fields == {"id": typed_id(memory.path, text)} and escape(text) == text:
        fields = {}
    edit.draft(memory.path).replace(part, replace(part.entry, struck=False, fields=fields))


def _line(edit: ChangeSet, memory: Memory) -> Part:
    found = [part for part in edit.draft(memory.path).find(memory.id) if part.counts]
    if len(found) > 1:
        raise unsettled(memory.id)
    if not found:
        raise not_found(memory.id)
    return found[0]


def _age(memory: Memory) -> tuple[object, ...]:
    return str(memory.date or ""), memory.at.timestamp() if memory.at else 0, memory.start_line
