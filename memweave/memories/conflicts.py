"""Find pairs of memories that may conflict, record decisions on them, and settle what a merge has left.

A replacement strikes the old line. That both hold is a verdict: a line of its own, so that it survives a
merge with any edit of the two memories. A decision that waits for approval is a pending verdict.
"""

from __future__ import annotations

import asyncio
import heapq
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from memweave.core import paths, validation
from memweave.core.filters import Filters, share_a_reader
from memweave.core.records import EDITABLE, Candidate, QueryVector, Selection, pair_key
from memweave.core.validation import MAX_RESULTS
from memweave.exceptions import ConfigError, OutdatedError, ScopeError
from memweave.markdown.entry import Entry
from memweave.markdown.mark import with_values
from memweave.markdown.note import Owner, Part, conflict_markers, short_id
from memweave.memories.request import changed_values, inherited_pin, scope_opening
from memweave.memories.store import Store, Transaction, as_written, end_relations, revise
from memweave.search.ranking import params
from memweave.search.ranking.boosts import is_later, role_of
from memweave.search.ranking.rerank import repeat_key
from memweave.search.ranking.similarity import believable, content_terms, similarities_to
from memweave.text.fingerprint import fact_key
from memweave.text.redaction import SecretFilter
from memweave.types import EPISODIC, Conflict, Memory, Resolution, Status
from memweave.workspace.transaction import ChangeSet, FileEdit

log = logging.getLogger(__name__)

_QUOTED_CHARS = 200


async def find_conflicts(
    store: Store,
    filters: Filters,
    limit: int,
    decided: tuple[Status, ...] = ("active", "pending"),
    *,
    changeable: bool = False,
) -> tuple[list[Conflict], int]:
    """The likeliest of the pairs that have no verdict with a status in `decided`, and how many there are.

    With `changeable`, leave out those whose old memory is in a wider scope than the caller's.
    """
    validation.whole_number("limit", limit, 1, MAX_RESULTS)
    catalog, indexer = store.catalog, store.indexer
    model = await indexer.query_vector(await indexer.prepare_search(None, vectors=True), "any words")
    verdicts = await catalog.records(replace(filters, type=None), Selection(("verdict",), decided))
    settled = {record.fact for record in verdicts}
    async with catalog.view(replace(filters, chats=False)) as view:
        chunks = await view.load(await view.newest(params.CONFLICT_CHUNKS), model.space if model else None)
        pairs = await asyncio.to_thread(_nominated, chunks, model)
        if changeable and not filters.all_scopes:
            own = {c.memory for c in chunks if (c.facet.user, c.facet.agent) == (filters.user, filters.agent)}
            pairs = [pair for pair in pairs if pair[1] in own]
    pairs = [pair for pair in pairs if pair_key(*pair[1:]) not in settled]
    ids = tuple(memory_id for pair in pairs[:limit] for memory_id in pair[1:])
    found = {r.memory.id: r.memory for r in await catalog.records(filters, Selection(EDITABLE, ids=ids))}
    best = (pair for pair in pairs[:limit] if found.keys() >= {*pair[1:]})
    return [Conflict(found[old], found[new], alike) for alike, old, new in best], len(pairs)


def _nominated(chunks: Sequence[Candidate], model: QueryVector | None) -> list[tuple[float, str, str]]:
    """Each pair's similarity and ids, by how far it stands out from the two memories' other neighbours.

    Notes on a busy subject are all alike, while a fact and its update are mostly near each other alone.
    """
    # A long memory is known by its first chunk. Turns and relations are not facts that one resolves.
    first = {chunk.memory: chunk for chunk in reversed(chunks) if chunk.memory}
    facts = [
        c
        for c in first.values()
        if not c.is_turn and c.facet.type != "relation" and role_of(c) != "assistant"
    ]
    facts.sort(key=lambda chunk: (str(chunk.date or ""), chunk.at or 0, chunk.path, chunk.position))
    near: dict[str, list[float]] = defaultdict(list)
    candidates = []
    for new, shortlist in _shortlists(facts, model):
        others = [old for old in shortlist if _may_outdate(new, old)]
        alike = zip(similarities_to(new, others, model), others, strict=True)
        candidates.append(
            [(round(min(value, 1), 6), old.memory or "", new.memory or "") for value, old in alike]
        )
        for value, *names in candidates[-1]:
            for name in names:
                near[name].append(value)
    most = params.CONFLICT_EARLIER
    crowd = {name: sum(heapq.nlargest(most, values)) / most for name, values in near.items()}

    files = {chunk.memory: chunk.path for chunk in facts if not chunk.at}

    def margin(pair: tuple[float, str, str]) -> tuple[bool, float, str, str]:
        value, old, new = pair
        # Lines that were typed into one note tell one story, and seldom update each other.
        return (
            files.get(old, old) != files.get(new, new),
            round(value - (crowd[old] + crowd[new]) / 2, 6),
            old,
            new,
        )

    best = (pair for pairs in candidates for pair in heapq.nlargest(most, pairs, key=margin))
    return sorted((pair for pair in best if pair[0] >= params.CONFLICT_SIMILARITY), key=margin, reverse=True)


def _may_outdate(new: Candidate, old: Candidate) -> bool:
    is_fact = old.facet.type != EPISODIC  # an event stays true
    return (
        is_fact
        and is_later(new, old)
        and share_a_reader(new.facet, old.facet)
        and repeat_key(new) != repeat_key(old)
    )


def _shortlists(
    facts: list[Candidate], model: QueryVector | None
) -> Iterator[tuple[Candidate, list[Candidate]]]:
    """For each of the newest facts, the earlier ones that are nearest by vector or share the most words."""
    import numpy as np

    vectors = [believable(chunk, model) if model else None for chunk in facts]
    blank = bytes(len(model.vector) if model else 4)
    matrix = np.frombuffer(b"".join(vector or blank for vector in vectors), np.float32).reshape(
        -1, len(blank) // 4
    )
    holders: dict[str, list[int]] = defaultdict(list)
    for number, chunk in enumerate(facts):
        terms = content_terms(chunk.text)
        if number >= len(facts) - params.CONFLICT_LATER and chunk.date:
            shared = Counter(
                n
                for term in sorted(terms)
                if len(holders[term]) <= params.CONFLICT_COMMON_TERM
                for n in holders[term]
            )
            near = [n for n, _ in shared.most_common(params.CONFLICT_SHORTLIST)]
            if vectors[number]:
                near += np.argsort(-(matrix[:number] @ matrix[number]), kind="stable")[
                    : params.CONFLICT_SHORTLIST
                ].tolist()
            yield chunk, [facts[n] for n in sorted(set(near))]
        for term in terms:
            holders[term].append(number)


async def resolve(
    store: Store,
    old_id: str,
    new_id: str,
    replaces: bool,
    filters: Filters,
    reason: str | None,
    *,
    pending: bool = False,
) -> Resolution:
    validation.boolean("replace", replaces)
    async with store.transaction() as tx:
        why = _cleaned(store, reason)
        olds, news = await _pair(store, old_id, new_id, replaces, filters)
        if pending:
            return await _propose(tx, olds[0], news[0], replaces, filters, why)
        return await _decide(tx, olds, news, replaces, filters, why)


async def resolve_as_seen(
    store: Store, seen: Conflict, replaces: bool, filters: Filters, reason: str | None, *, pending: bool
) -> Resolution:
    """Record a model's decision, unless either memory has changed since the model saw it."""
    async with store.transaction() as tx:
        olds, news = await _pair(store, seen.old.id, seen.new.id, replaces, filters)
        old, new = olds[0], news[0]
        if _wording(old, new) != _wording(seen.old, seen.new):
            raise OutdatedError(f"{seen.old.id} or {new.id} changed while the model was deciding")
        why = _cleaned(store, reason)
        if pending:
            return await _propose(tx, old, new, replaces, filters, why)
        return await _decide(tx, olds, news, replaces, filters, why)


async def _propose(
    tx: Transaction, old: Memory, new: Memory, replaces: bool, filters: Filters, why: str | None
) -> Resolution:
    first, second = (f"“{' '.join(memory.text.split())[:_QUOTED_CHARS]}”" for memory in (old, new))
    text = f"{first} is replaced by {second}" if replaces else f"{first} and {second} both hold"
    values = {"pending": True, "op": "replace" if replaces else "both", "of": _wording(old, new), "why": why}
    written = await tx.apply(lambda edit: _add(tx.store, edit, text, old, new, filters, values))
    return Resolution(old, new, replaces, why, written.value)


async def approve_verdict(tx: Transaction, proposal: Part, filters: Filters) -> Memory:
    """Carry out a pending verdict, and return the later memory."""
    fields, verdict = proposal.entry.fields, proposal.memory
    replaces = fields.get("op") == "replace"
    olds, news = await _pair(tx.store, *proposal.pair, replaces, filters)
    if _wording(olds[0], news[0]) != fields.get("of"):
        raise ConfigError(
            f"{olds[0].id} or {news[0].id} has changed since {verdict.id} was proposed; forget it"
        )
    return (await _decide(tx, olds, news, replaces, filters, verdict.reason)).new


async def _decide(
    tx: Transaction, olds: list[Memory], news: list[Memory], replaces: bool, filters: Filters, why: str | None
) -> Resolution:
    old, new = olds[0], news[0]
    if replaces and new.expires and not (old.expires and old.expires <= new.expires):
        log.warning(
            "%s expires on %s, and then neither is recalled; `mem resolve %s %s --undo` takes this back",
            *(new.id, new.expires.date(), old.id, new.id),
        )
    day = new.date or tx.store.config.now().date()
    if old.status == "forgotten":  # it was decided the same way before
        return Resolution(old, new, True, old.reason)
    relations = await tx.store.catalog.derived_from([old]) if replaces else []
    earlier = Selection(("verdict",), ("active", "pending"), facts=(pair_key(old.id, new.id),))
    verdicts = [
        record.memory for record in await tx.store.catalog.records(replace(filters, type=None), earlier)
    ]

    def change(edit: ChangeSet) -> None:
        for verdict in verdicts:
            if verdict.status == "pending" or replaces:
                for part in edit.draft(verdict.path).find(verdict.id):
                    edit.draft(verdict.path).remove(part)
        if replaces:
            revise(edit, olds, struck=True, by=new.id, why=why)
            end_relations(edit, relations, day)
            # A typed line's id must be written down, or an edit would break the chain.
            if filters.owns(new):
                revise(edit, news, id=new.id, **({} if new.pinned else inherited_pin(old)))
        elif not any(verdict.status == "active" for verdict in verdicts):
            _add(tx.store, edit, f"{old.id} and {new.id} both hold.", old, new, filters, {"why": why})

    edit = (await tx.apply(change)).edit
    old, new = await asyncio.to_thread(
        lambda: [as_written(edit, [c.path for c in found], found[0].id) for found in (olds, news)]
    )
    return Resolution(old, new, replaces, why)


async def _pair(
    store: Store, old_id: str, new_id: str, replaces: bool, filters: Filters
) -> tuple[list[Memory], list[Memory]]:
    """The copies of the old memory and of the new one, if this decision can be made on them."""
    olds = await (store.catalog.own_copies if replaces else store.catalog.copies)(old_id, filters)
    news = await store.catalog.copies(new_id, filters)
    old, new = olds[0], news[0]
    if old.id == new.id:
        raise ConfigError(f"a conflict is between two memories, but {old.id} was named twice")
    for memory in (new,) if replaces and old.replaced_by == new.id else (old, new):
        if memory.status != "active":
            state = f"was replaced by {memory.replaced_by}" if memory.replaced_by else f"is {memory.status}"
            raise ConfigError(f"{memory.id} {state}, so there is nothing to resolve")
    if not share_a_reader(replace(old, namespace=None), new):
        raise ConfigError(f"{old.id} and {new.id} are private to different scopes, so they cannot conflict")
    if replaces and not Filters(user=old.user, agent=old.agent).sees(new.user, new.agent):
        raise ConfigError(f"{new.id} is more private than {old.id}, whose other readers would lose the fact")
    return olds, news


def _add(
    store: Store,
    edit: ChangeSet,
    text: str,
    old: Memory,
    new: Memory,
    filters: Filters,
    values: Mapping[str, object],
) -> str:
    # It binds only its caller, and is no more public than the memories that it names.
    owner: Owner = (filters.user or old.user or new.user, filters.agent or old.agent or new.agent)
    verdict_id = short_id(os.urandom(8))
    scope = {"user": owner[0], "agent": owner[1], "ns": old.namespace or new.namespace}
    fields = with_values(
        {}, id=verdict_id, at=store.config.now(), pair=f"{old.id},{new.id}", **scope, **values
    )
    path = edit.privacy.place(paths.verdicts_file(*owner), owner)
    edit.appendable(path, scope_opening(owner)).add(Entry(text, "verdict", fields=fields), owner)
    return verdict_id


def _cleaned(store: Store, reason: str | None) -> str | None:
    return changed_values({"reason": reason}, store.config, SecretFilter(store.config.secrets)).get("why")


def _wording(old: Memory, new: Memory) -> str:
    return fact_key(f"{old.text}\n{new.text}")


async def versions(store: Store, memory_id: str, filters: Filters) -> list[Memory]:
    await store.indexer.sync()
    copies = await store.catalog.copies(memory_id, replace(filters, now=None))
    edit = ChangeSet(store.workspace)
    return [part.memory for _, part in await asyncio.to_thread(_versions, edit, copies, filters)]


async def take_version(store: Store, memory_id: str, number: int, filters: Filters) -> Memory:
    validation.whole_number("take", number, 1)
    async with store.transaction() as tx:
        copies = await store.catalog.own_copies(memory_id, filters)
        name = copies[0].id

        def change(edit: ChangeSet) -> str:
            found = _versions(edit, copies, filters)
            if len(found) < 2:
                raise ConfigError(f"{name} stands on one line, so there is nothing to settle")
            validation.whole_number("take", number, 1, len(found))
            home, taken = found[number - 1]
            store.catalog.require_wording(f"{name}#{number}", [taken.memory])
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

        written = await tx.apply(change)
    return await asyncio.to_thread(as_written, written.edit, [written.value], name)


def _versions(edit: ChangeSet, copies: list[Memory], filters: Filters) -> list[tuple[FileEdit, Part]]:
    """In the order of the files and their lines, in which `check` numbers them too."""
    drafts = map(edit.draft, sorted({copy.path for copy in copies}))
    return [
        (draft, part) for draft in drafts for part in draft.find(copies[0].id) if filters.sees(*part.owner)
    ]


def _surroundings(part: Part) -> tuple[object, ...]:
    return part.memory.path, part.owner, part.block.kind, part.block.headings, part.block.parent


def _drop_markers(draft: FileEdit) -> None:
    """Take out the markers of each conflict that this edit settles. The other lines of both sides stay."""
    for markers in conflict_markers(draft.note):
        inside = [part for part in draft.note.parts if markers[0] < part.block.start < markers[-1]]
        left = [part for part in inside if draft.replaced.get(part.block.start, part) is not None]
        ids = Counter(part.memory.id for part in left)
        is_ours = any(part.block.start in draft.replaced for part in inside)
        if is_ours and all("id" in part.entry.fields and ids[part.memory.id] == 1 for part in left):
            draft.dropped.update(markers)
