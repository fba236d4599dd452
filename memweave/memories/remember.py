"""Store new memories unless they repeat stored ones, and find those that are related to them."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from memweave.core import validation
from memweave.core.filters import Filters, is_chat, require_user
from memweave.core.records import ANY_STATUS, EDITABLE, PROPOSED, RememberArguments, Selection
from memweave.exceptions import ConfigError, IndexUnavailableError, OutdatedError, StorageError
from memweave.markdown.mark import read_fields
from memweave.memories.export import EXPORTED_KINDS, Restorer, is_exported, restored
from memweave.memories.request import Request, about, inherited_pin, make_request
from memweave.memories.store import Store, Transaction, Written, end_relations, revise
from memweave.search.query import make_query
from memweave.search.ranking import params
from memweave.text.date_ranges import Timing
from memweave.text.fingerprint import differ_in_fillers_only, fact_key
from memweave.types import DEFAULT_TYPE, EPISODIC, Memory, Status
from memweave.workspace.transaction import ChangeSet

_QUERY_CHARS = 1000


def may_repeat(request: Request, memory: Memory, now: float) -> bool:
    """Check everything except the text: the same scope, still valid, the same day if an event, no
    conflicting metadata.
    """
    if (memory.user, memory.agent, memory.namespace) != (*request.owner, request.filters.namespace):
        return False
    if request.is_turn or is_chat(memory) or memory.status == "forgotten" or memory.task:
        return False
    if memory.expires and memory.expires.timestamp() <= now:
        return False
    if memory.status == "pending" and not request.values.get("pending"):
        return False
    if request.values.get("op") in PROPOSED:  # about one memory, whose words it may well repeat
        return False
    # The same words on another day tell of another event, and an event does not stand in for a fact.
    if memory.type == EPISODIC and (request.type != EPISODIC or memory.date != request.at.date()):
        return False
    if request.type == EPISODIC and memory.date != request.at.date():
        return False
    metadata = request.values.get("metadata", {})
    return all(memory.metadata.get(key, value) == value for key, value in metadata.items())


def additions(request: Request, memory: Memory) -> dict[str, Any]:
    """Return what a repeat adds to the stored memory, such as a pin, so that it is not lost."""
    asked = request.values
    added: dict[str, Any] = {}
    if asked.get("pending") and memory.status != "pending":  # nothing takes effect unapproved
        return added
    if request.filters.type not in (None, EPISODIC, memory.type):
        added["type"] = request.type
    if asked.get("pinned") and not memory.pinned:
        added["pinned"] = True
    if asked.get("importance", 0) > memory.importance:
        added["importance"] = asked["importance"]
    if asked.get("cite") and asked["cite"] != memory.cite:
        added["cite"] = asked["cite"]
    if set(asked.get("paths", ())) - set(memory.paths):
        added["paths"] = tuple(dict.fromkeys([*memory.paths, *asked["paths"]]))
    if memory.expires and (not asked.get("expires") or asked["expires"] > memory.expires):
        added["expires"] = asked.get("expires")
    if asked.get("metadata", {}).keys() - memory.metadata.keys():
        added["metadata"] = asked["metadata"]
    return added


def place(
    edit: ChangeSet,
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
        memory = next((twin for twin in twins if may_repeat(request, twin, now)), None)
        if memory is None:
            memory = _add(edit, request)
            known[fact_key(request.text)].append(memory)
        elif (more := additions(request, memory)) and request.filters.owns(memory):
            revise(edit, [memory], **more)
        old = (replaced or {}).get(request.id)
        if old and old[0].id != memory.id:
            revise(edit, old, struck=True, by=memory.id, why=request.values.get("why"))
        placed.append(replace(memory, duplicate=memory.id != request.id))
    return placed


def _add(edit: ChangeSet, request: Request) -> Memory:
    path, entry = request.draft_in(edit).path, request.entry()
    if request.replaces:  # the reason explains the replacement, so it goes on the old line
        entry = replace(entry, fields={key: value for key, value in entry.fields.items() if key != "why"})
    edit.draft(path).add(entry, request.owner)
    user, agent = request.owner
    values, _ = read_fields(entry.fields, None)
    status: Status = "pending" if request.values.get("pending") else "active"
    values |= {"user": user, "agent": agent, "type": request.type, "date": request.at.date()}
    return Memory(text=request.text, path=path, start_line=0, end_line=0, status=status, **values)


async def remember(store: Store, text: str, arguments: RememberArguments) -> Memory:
    request = await asyncio.to_thread(make_request, store.workspace, text, arguments)
    if request.omits_user:
        await store.catalog.check_no_user(request.filters)
    related: list[Memory] = []
    near: list[str] = []
    with contextlib.suppress(IndexUnavailableError):  # the write below reports it
        for memory, alike in await similar(
            store, request.text, request.filters, params.MOST_RELATED + 2, params.RELATED_SCORE
        ):
            related.append(memory)
            if alike > params.REPEAT_SIMILARITY and differ_in_fillers_only(memory.text, request.text):
                near.append(fact_key(memory.text))
    [memory] = await store_requests(store, [request], near)
    others = [m for m in related if m.id not in (memory.id, request.replaces)]
    return replace(memory, related=tuple(others[: params.MOST_RELATED]))


async def remember_many(
    store: Store, items: Iterable[str | Mapping[str, Any]], common: RememberArguments
) -> list[Memory]:
    requests = await asyncio.to_thread(
        lambda: [_request(store, n, item, common) for n, item in enumerate(items, 1)]
    )
    if unnamed := next((request for request in requests if request.omits_user), None):
        await store.catalog.check_no_user(unnamed.filters, {request.owner[0] for request in requests})
    return await store_requests(store, requests) if requests else []


async def similar(
    store: Store, text: str, caller: Filters, limit: int, min_score: float
) -> list[tuple[Memory, float]]:
    """The memories nearest to `text` that the caller may see, each with its similarity."""
    filters = replace(caller, type=None, all_scopes=False, chats=False)
    options = {"max_results": 2 * limit, "min_score": min_score, "strategy": "hybrid"}
    options |= {"decay": False, "rerank": False}
    query = await asyncio.to_thread(make_query, text[:_QUERY_CHARS], options, store.workspace.config, filters)
    # A fact is no question: a time or a pronoun in it says nothing about what it may outdate.
    query = replace(query, question=replace(query.question, timing=Timing(), about=""))
    alike: dict[str, float] = {}
    for hit in await store.searcher.ranked(query):
        if hit.chunk.memory:
            alike.setdefault(hit.chunk.memory, hit.parts["meaning"])
    records = await store.catalog.records(filters, Selection(ids=tuple(alike)[: 2 * limit]))
    found = {record.memory.id: record.memory for record in records}
    return [(found[name], value) for name, value in alike.items() if name in found][:limit]


async def _as_proposal(store: Store, request: Request) -> Request:
    """The old memory stays as it is until its replacement is approved."""
    old = (await store.catalog.copies(request.replaces or "", replace(request.filters, type=None)))[0]
    kept = {**inherited_pin(old), "importance": old.importance, "paths": old.paths}
    return about(request, old, "supersede", kept)


def _request(store: Store, number: int, item: str | Mapping[str, Any], common: RememberArguments) -> Request:
    own: dict[str, Any] = dict(item) if isinstance(item, Mapping) else {"text": item}
    try:
        if is_exported(own):
            request = restored(store.workspace, {**common, **own})
        else:
            text = own.pop("text", None)
            request = make_request(store.workspace, text, cast(RememberArguments, {**common, **own}))
        validation.require(not request.is_keyed, "idempotency_key", "left out of a batch", "a key")
        if request.omits_user:
            require_user(store.workspace.config.require_user, request.filters)
        return request
    except ConfigError as error:
        raise type(error)(f"memory {number}: {error}") from None


async def _holding(store: Store, requests: Sequence[Request], facts: tuple[str, ...]) -> list[Memory]:
    """The memories with which these requests' own scopes hold one of `facts` already."""
    owners = {request.owner for request in requests}
    user, agent = next(iter(owners))
    scope = Filters(user=user, agent=agent, all_scopes=len(owners) > 1)
    found = await store.catalog.records(scope, Selection(statuses=("active", "pending"), facts=facts))
    if ids := tuple(request.id for request in requests if request.exported):
        found += await store.catalog.records(scope, Selection(EXPORTED_KINDS, ANY_STATUS, ids))
    return [r.memory for r in found if (r.memory.user, r.memory.agent) in owners]


async def store_requests(
    store: Store,
    requests: Sequence[Request],
    near: Sequence[str] = (),
) -> list[Memory]:
    facts = await asyncio.to_thread(lambda: (*near, *(fact_key(request.text) for request in requests)))
    users = {None if request.exported else request.owner[0] for request in requests}
    user = users.pop() if len(users) == 1 else None

    async def write(tx: Transaction) -> Written[list[Memory]]:
        held: list[Memory] | None = None
        with contextlib.suppress(IndexUnavailableError):
            await store.indexer.sync(always=True)
            held = await _holding(store, requests, facts)
        if again := await _stored_before(store, requests, held):
            return await tx.apply(lambda _: [again])
        wanted = [
            await _as_proposal(store, r) if r.replaces and r.values.get("pending") else r for r in requests
        ]
        replaced = {
            request.id: await store.catalog.own_copies(request.replaces, replace(request.filters, type=None))
            for request in wanted
            if request.replaces is not None
        }
        wanted = [_inheriting(r, replaced[r.id][0]) if r.id in replaced else r for r in wanted]
        derived = {name: await store.catalog.derived_from([old[0]]) for name, old in replaced.items()}

        def change(edit: ChangeSet) -> list[Memory]:
            placed = place(edit, wanted, [memory.path for memory in held or ()], near, replaced)
            for request, memory in zip(wanted, placed, strict=True):
                if request.id in replaced and memory.id != replaced[request.id][0].id:
                    end_relations(edit, derived[request.id], request.at.date())
            return placed

        touched = [*itertools.chain(*replaced.values()), *(r.memory for d in derived.values() for r in d)]
        is_known = held is not None and not any(request.exported for request in requests)
        return await tx.apply(change, about=[*(held or ()), *touched] if is_known else None)

    written = await store.transact(user, write)
    if written.indexed:
        with contextlib.suppress(StorageError):  # the next search embeds it
            await store.indexer.embed_new(user, all_of_it=len(requests) > 1)
    stored = await asyncio.to_thread(_read_back, written.edit, {memory.path for memory in written.value})
    memories = await store.catalog.checked([stored.get((m.path, m.id), m) for m in written.value])
    return [
        replace(memory, duplicate=placed.duplicate, redacted=r.redacted, indexed=written.indexed)
        for r, placed, memory in zip(requests, written.value, memories, strict=True)
    ]


async def _stored_before(store: Store, requests: Sequence[Request], held: object) -> Memory | None:
    """The memory of an earlier call with the same key. With no index, only its own file is looked at."""
    if not (request := requests[0]).is_keyed:
        return None
    if held is None:
        note = (await store.preview(lambda edit: request.draft_in(edit).note)).value
        found = [part.memory for part in note.memories() if part.memory.id == request.id]
    else:
        scope = Filters(user=request.filters.user, agent=request.filters.agent)
        found = [
            r.memory
            for r in await store.catalog.records(scope, Selection(EDITABLE, ANY_STATUS, (request.id,)))
        ]
    if found and found[0].rev == 1 and found[0].text != request.text:
        raise OutdatedError(f"this idempotency key has stored another text, as {request.id}; use a new key")
    return replace(found[0], duplicate=True) if found else None


def _inheriting(request: Request, old: Memory) -> Request:
    """A replacement gets the old memory's type, namespace, pin, importance and paths, unless it has any."""
    kind = request.filters.type or (None if old.type == DEFAULT_TYPE else old.type)
    filters = replace(request.filters, type=kind, namespace=request.filters.namespace or old.namespace)
    values = {**inherited_pin(old), "importance": old.importance, "paths": old.paths, **request.values}
    return replace(request, filters=filters, values=values, owner=(old.user, old.agent))


def _read_back(edit: ChangeSet, paths: Iterable[str]) -> dict[tuple[str, str], Memory]:
    return {
        (path, part.memory.id): part.memory for path in paths for part in edit.note_after(path).memories()
    }
