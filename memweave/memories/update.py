"""Update or forget a memory, and edit the blocks that are none."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from memweave.core import validation
from memweave.core.filters import Filters, make_filters
from memweave.core.records import ANY_STATUS, EDITABLE, Changes, Record, Selection
from memweave.exceptions import ConfigError, OutdatedError, StorageError
from memweave.markdown.mark import read_value, with_values, write_value
from memweave.markdown.note import Note, Part, parts_by_id
from memweave.markdown.wikilinks import names_in
from memweave.memories.recovery import reopen_relations
from memweave.memories.remember import place
from memweave.memories.request import (
    Request,
    about,
    announce,
    carried,
    changed_values,
    check_author,
    checked_text,
)
from memweave.memories.store import Store, Transaction, Written, as_written, revise, unsettled
from memweave.text.redaction import SecretFilter
from memweave.types import Memory
from memweave.workspace.splice import Lines
from memweave.workspace.transaction import ChangeSet


async def update(
    store: Store,
    memory_id: str,
    text: str | None,
    filters: Filters,
    changes: Changes,
    type: str | None = None,
    *,
    pending: bool = False,
) -> Memory:
    validation.known_names("update", changes, Changes.__annotations__)
    secrets = SecretFilter(store.config.secrets)
    if text is not None:
        text = await asyncio.to_thread(checked_text, text, secrets)
    values = await asyncio.to_thread(changed_values, changes, store.config, secrets)
    if type is not None:
        values["type"] = make_filters(None, type=type).type
    check_author(values, filters)
    if text is None and not values:
        raise ConfigError("update needs a new text or another value to change")
    proposal = await _propose(store, memory_id, filters, "revise", text, values) if pending else None
    memory = proposal or await _revise(store, memory_id, filters, text=text, **values)
    with contextlib.suppress(StorageError):  # the next search embeds it
        await store.indexer.embed_new(memory.user)
    return replace(memory, redacted=announce(secrets))


async def forget(
    store: Store,
    memory_id: str,
    filters: Filters,
    reason: str | None,
    *,
    pending: bool = False,
    revive: bool = False,
) -> Memory:
    if pending and revive:
        raise ConfigError("give pending or revive, not both")
    secrets = SecretFilter(store.config.secrets)
    values = await asyncio.to_thread(changed_values, {"reason": reason}, store.config, secrets)
    proposal = await _propose(store, memory_id, filters, "forget", None, values) if pending else None
    memory = proposal or await _revise(
        store, memory_id, filters, struck=True, revive=revive, pending=None, **values
    )
    return replace(memory, redacted=announce(secrets))


async def _propose(
    store: Store, memory_id: str, filters: Filters, op: str, text: str | None, values: dict[str, Any]
) -> Memory | None:
    """None means that no approval is needed, since the memory is the caller's and still pending."""
    async with store.transaction() as tx:
        target = (await store.catalog.copies(memory_id, replace(filters, now=None)))[0]
        if (
            target.status == "pending"
            and filters.owns(target)
            and values.get("author") in (None, target.author)
        ):
            return None
        values = values | {"metadata": {**target.metadata, **values.get("metadata", {})}}
        filters = replace(filters, type=values.pop("type", None))
        request = Request(
            text or target.text, filters, (None, None), store.config.now(), values, None, None, ()
        )
        request = about(request, target, op, carried(target))
        written = await tx.apply(lambda edit: place(edit, [request])[0])
    return await asyncio.to_thread(as_written, written.edit, [written.value.path], written.value.id)


async def _revise(
    store: Store, memory_id: str, filters: Filters, *, revive: bool = False, **revision: Any
) -> Memory:
    async def write(tx: Transaction) -> tuple[Written[None], list[Memory], list[Memory]]:
        await store.indexer.sync(always=True)
        copies = await store.catalog.own_copies(memory_id, filters)
        latest, is_forgetting = copies[0], bool(revision.get("struck"))
        if not is_forgetting and (struck := [copy for copy in copies if copy.status == "forgotten"]):
            raise unsettled(latest.id) if len(struck) < len(copies) else _forgotten(latest)
        derived = await store.catalog.derived_from([latest])
        ended = [
            record for record in derived if is_forgetting or _is_unsaid(record, latest, revision.get("text"))
        ]
        replaced = await _replaced_by(store, latest, filters) if is_forgetting else []
        reopened = await store.catalog.derived_from(replaced) if revive else []
        if revive and not replaced:
            raise ConfigError(f"{latest.id} replaced no memory, so there is none to bring back")

        def change(edit: ChangeSet) -> None:
            if any(copy.status != "forgotten" for copy in copies if copy.rev == latest.rev):
                revise(edit, copies, **revision)
            for record in ended:
                revise(edit, [record.memory], struck=True, pending=None)
            for old in replaced if revive else ():
                revise(edit, [old], by=None)
            reopen_relations(edit, reopened, latest)

        touched = [*copies, *replaced, *(record.memory for record in (*ended, *reopened))]
        return await tx.apply(change, about=touched), copies, replaced

    written, copies, replaced = await store.transact(filters.user, write)
    memory = await asyncio.to_thread(as_written, written.edit, [copy.path for copy in copies], copies[0].id)
    related = await asyncio.to_thread(lambda: [as_written(written.edit, [m.path], m.id) for m in replaced])
    return replace(
        (await store.catalog.checked([memory]))[0], indexed=written.indexed, related=tuple(related)
    )


async def _replaced_by(store: Store, memory: Memory, filters: Filters) -> list[Memory]:
    forgotten = await store.catalog.records(replace(filters, type=None), Selection(EDITABLE, ("forgotten",)))
    return [r.memory for r in forgotten if r.memory.replaced_by == memory.id and filters.owns(r.memory)]


def _forgotten(memory: Memory) -> ConfigError:
    advice = f"{memory.replaced_by} replaced it" if memory.replaced_by else "`mem restore` brings it back"
    return ConfigError(f"{memory.id} was forgotten; {advice}")


def _is_unsaid(relation: Record, fact: Memory, text: str | None) -> bool:
    """Whether a fact's new text drops a name of a relation that was drawn from it."""
    names = (relation.link.source, relation.link.target) if relation.link and text else ()
    return any(names_in(fact.text, name) and not names_in(text or "", name) for name in names)


def source_of(note: Note, part: Part) -> str:
    """The text that a person edits: a line's own words, or any other block as it stands in the file."""
    return part.entry.text if part.kind else "\n".join(note.lines[part.block.start : part.block.end])


async def rewrite(store: Store, path: str, name: str, was: str, text: str | None) -> Memory:
    """Put `text` in the place of the block `name`, if its source is still `was`. None removes it."""
    secrets = SecretFilter(store.config.secrets)

    def change(edit: ChangeSet) -> Memory:
        draft = edit.findable(path)
        part = parts_by_id(draft.note).get(name)
        if part is None or source_of(draft.note, part) != was:
            raise OutdatedError(f"{name[:70]} has changed since it was shown; nothing was written")
        if part.kind == "preference" and text is not None:
            value = secrets.clean(read_value(checked_text(text, secrets)), part.entry.type)
            draft.replace(part, replace(part.entry, text=write_value(value)))
        else:
            indent = was[: len(was) - len(was.lstrip(" \t"))]
            lines = [] if text is None else f"{indent}{checked_text(text, secrets)}".split("\n")
            draft.whole = (Lines(draft.data or b"").spliced({(part.block.start, part.block.end): lines}),)
        return part.memory

    async with store.transaction(sync=False) as tx:
        return replace((await tx.apply(change)).value, redacted=announce(secrets))


async def merge_namespaces(store: Store, former: Collection[str], namespace: str) -> None:
    """Move the lines that a hook or a tool stored under any of the `former` names."""
    every = Selection(statuses=ANY_STATUS)
    found = [await store.catalog.records(Filters(all_scopes=True, namespace=name), every) for name in former]

    def change(edit: ChangeSet) -> None:
        for draft in map(edit.draft, paths):
            for part in draft.note.parts:
                if part.memory.namespace in former and "ns" in part.entry.fields:
                    fields = with_values(part.entry.fields, ns=namespace)
                    draft.replace(part, replace(part.entry, fields=fields))

    if paths := {record.memory.path for records in found for record in records}:
        async with store.transaction() as tx:
            await tx.apply(change)
