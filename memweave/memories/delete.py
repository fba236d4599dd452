"""`prune` and `purge`: delete memories from their files, and say where copies may remain.

Both read the files themselves, since the index leaves out outdated copies and hidden lines.
"""

from __future__ import annotations

import asyncio
import contextlib
import datetime as dt
import os
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from memweave.core import validation
from memweave.core.filters import Filters, checked_name, facet_of, is_chat
from memweave.core.paths import (
    ENTITIES,
    ENTITY_KEYS,
    NO_SUMMARY,
    conversation_file,
    is_chat_file,
    is_personal,
    is_under,
    original_of,
    personal_path,
    usual_path,
)
from memweave.core.records import ANY_STATUS, EDITABLE, Selection, Work
from memweave.exceptions import ConfigError, MemoryNotFoundError, StorageError, UntrustedError
from memweave.markdown.note import Note, Part
from memweave.markdown.wikilinks import name_key
from memweave.memories.catalog import not_found
from memweave.memories.chats import (
    ChatSession,
    delete_emptied,
    is_past_retention,
    key_of,
    session_key,
    tombstones_for,
)
from memweave.memories.retractions import is_source_of, restates
from memweave.memories.store import Store
from memweave.search.ranking import params
from memweave.text.display import count
from memweave.text.fingerprint import fact_key
from memweave.transcripts.base import ASSISTANT
from memweave.transcripts.turns import session_name, spoken
from memweave.types import EPISODIC, Memory, Removal
from memweave.workspace.session_state import PendingTurn, SessionState, locked, sessions_of
from memweave.workspace.tombstones import (
    CONVERSATION,
    MEMORY,
    NONE,
    Tombstone,
    add_tombstones,
    erased_memories,
    log_purge,
    read_tombstones,
)
from memweave.workspace.transaction import ChangeSet
from memweave.workspace.windows import erase_windows
from memweave.workspace.workspace import Workspace

_HISTORY = "git's history and its clones, if the text was ever committed"
_SHORTEST_QUOTE = 12  # characters; a shorter text stands inside other lines by chance


async def prune(
    store: Store, filters: Filters, max_age: Mapping[str, Any] | None, duplicates: bool, dry_run: bool
) -> Removal:
    validation.require(isinstance(max_age, Mapping | None), "max_age", "a dict of types and ages", max_age)
    now, config = filters.now or 0.0, store.config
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

    def change(edit: ChangeSet) -> Removal:
        notes = [edit.draft(path).note for path in paths]
        chosen = list(choose(notes))
        for part in chosen:
            edit.draft(part.memory.path).remove(part)
        deleted = delete_emptied(edit, {part.memory.path for part in chosen})
        going, workspace = tuple(part.memory for part in chosen), edit.workspace
        if not dry_run:
            every = (part.memory for note in notes for part in note.parts)
            add_tombstones(workspace, tombstones_for(workspace, going, every))
            erase_windows(workspace, filters.user, only_old=True)
        return Removal(going, deleted, dry_run, hidden_notice(notes))

    async with store.transaction(dry_run=dry_run) as tx:
        every = await store.catalog.paths_of(None if filters.all_scopes else filters.user)
        paths = [path for path in every if not os.path.isabs(path)]
        return (await tx.apply(change)).value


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


@dataclass(frozen=True, slots=True)
class _Target:
    """One memory or conversation; or else all of the filters' user or agent; or else the forgotten ones."""

    memory_id: str | None
    filters: Filters
    conversation: str | None = None
    forgotten: bool = False

    @property
    def is_sweep(self) -> bool:
        is_named = self.memory_id or self.conversation or self.filters.user or self.filters.agent
        return self.forgotten or not is_named

    @property
    def is_whole_scope(self) -> bool:
        return not (self.memory_id or self.conversation or self.is_sweep)

    def is_of(self, talk: SessionState) -> bool:
        """Whether it is this session of an agent. Hooks write to the shared scope."""
        may_change = self.filters.all_scopes or not (self.filters.user or self.filters.agent)
        is_named = self.conversation == session_name(talk.id)
        return may_change and is_named and self.filters.namespace in (None, talk.namespace)

    def owns(self, user: str | None, agent: str | None) -> bool:
        return (
            self.is_whole_scope and self.filters.user in (None, user) and self.filters.agent in (None, agent)
        )

    def choose(self, notes: Sequence[Note], erased: Collection[str]) -> list[Part]:
        """`erased` has the ids of earlier purges, whose lines a merge may have brought back."""
        parts = list(within(notes, replace(self.filters, all_scopes=True)))
        if self.is_whole_scope:
            return [part for part in parts if self.owns(*part.owner)]
        own = [part for part in parts if part.kind and self._may_change(part.memory)]
        struck = [part for part in own if part.entry.struck and part.counts and "id" in part.entry.fields]
        going = {self.memory_id} if self.memory_id else {part.memory.id for part in struck}
        going |= set(erased) if self.is_sweep else set()
        if self.conversation:
            going = {part.memory.id for part in own if self._is_from_conversation(part)}
        # A proposal to update a memory repeats its text, and so do the relations drawn from either.
        going |= {part.memory.id for part in own if _updates(part) in going}
        chosen = [
            p for p in own if p.memory.id in going or (p.kind == "relation" and p.memory.origin in going)
        ]
        # A verdict may quote the memory, also from the scope of another caller.
        return chosen + [
            p for p in parts if p.kind == "verdict" and going.intersection(p.pair) and p not in chosen
        ]

    def _may_change(self, memory: Memory) -> bool:
        """A user's conversation is theirs whichever agent held it."""
        is_users = bool(self.conversation and memory.user) and not self.filters.agent
        user = self.filters.user or f"run:{self.conversation}"  # as an import names a run that has no user
        return self.filters.owns(memory) or (is_users and memory.user == user)

    def _is_from_conversation(self, part: Part) -> bool:
        memory, name = part.memory, self.conversation or ""
        if part.kind == "summary":
            return usual_path(original_of(memory.path)) == _summary_file(memory, name)
        if memory.via == "import" and str(memory.metadata.get("run_id")) == name:  # Mem0's conversation
            return True
        return (
            part.kind != "relation"
            and re.fullmatch(rf"{re.escape(name)}(#\d+)?", memory.origin or "") is not None
        )


async def purge(
    store: Store,
    memory_id: str | None,
    filters: Filters,
    dry_run: bool,
    conversation: str | None,
    forgotten: bool,
) -> Removal:
    if memory_id is not None:
        validation.nonempty_text("the id", memory_id)
    validation.boolean("forgotten", forgotten)
    if (memory_id is not None) + (conversation is not None) + forgotten > 1:
        raise ConfigError("give an id, a conversation or forgotten, but only one of them")
    name = checked_name("conversation", conversation)
    target = _Target(memory_id and memory_id.strip(), filters, name, forgotten)
    async with store.transaction(dry_run=dry_run) as tx:
        paths, named = await store.catalog.paths_of(None if filters.all_scopes else filters.user), set()
        if memory_id is not None:
            with contextlib.suppress(MemoryNotFoundError):  # it may be in an ignored file
                named = {copy.path for copy in await store.catalog.own_copies(memory_id, filters)}
        if not named:
            await asyncio.to_thread(_require_all_seen, store)
        # Files outside the workspace change only for a memory that is named by its id.
        outside = {path for path in paths if os.path.isabs(path)} - named
        inside = [path for path in paths if path not in outside]
        written = await tx.apply(lambda edit: _remove(store, edit, target, inside, outside, dry_run))
        removal = written.value
        left = () if dry_run else await store.erasure.finish(compact=target.is_sweep)
        unreached = (*removal.unreached, *left)
    if not dry_run:
        await _erase_waiting(store, target, removal.memories)
    notice = f"The text may remain in: {'; '.join(unreached)}. {removal.notice}"
    return replace(removal, notice=notice.strip(), unreached=unreached)


def _require_all_seen(store: Store) -> None:
    if unseen := store.workspace.unseen():
        raise UntrustedError(f"nothing was erased: {store.workspace.boundary.advice(unseen)}")


def _remove(
    store: Store, edit: ChangeSet, target: _Target, paths: list[str], outside: set[str], dry_run: bool
) -> Removal:
    notes, workspace = [edit.draft(path).note for path in paths], store.workspace
    untouched = workspace.readable_notes([*outside, *workspace.ignored_files()])
    found, editable = target.choose([*notes, *untouched], erased_memories(workspace)), set(paths)
    if target.memory_id and not found:
        raise not_found(target.memory_id)
    found += _echoes(edit, notes, found, target)
    chosen = [part for part in found if part.memory.path in editable]
    for part in chosen:
        edit.draft(part.memory.path).remove(part)
    _clear_summaries(edit, chosen, editable)
    takes_files = not (target.filters.namespace or target.filters.type)
    doomed = {note.path for note in notes if takes_files and target.owns(*note.owner)}
    doomed |= _unlinked_entities(notes, chosen)
    doomed |= {part.memory.path for part in chosen if is_chat_file(part.memory.path)}
    if target.conversation:  # its summary's file is named after it
        doomed |= {part.memory.path for part in chosen if part.kind == "summary"}
    deleted = [path for path in paths if path in doomed and edit.draft(path).leaves_nothing]
    for path in deleted:
        edit.draft(path).whole = (None,)
    unreached = [*_left_in([*notes, *untouched], found, editable, target), *_out_of_sight(store), _HISTORY]
    if not dry_run:
        store.erasure.announce({part.memory.id for part in found})
        unreached += _prevent_return(store, target, found, [*notes, *untouched])
    removed = tuple(part.memory for part in chosen)
    return Removal(removed, tuple(deleted), dry_run, hidden_notice(notes), tuple(unreached))


def _out_of_sight(store: Store) -> Iterator[str]:
    workspace = store.workspace
    yield from (f"{request}, which `mem trust` has not allowed" for request in sorted(workspace.untrusted))
    if workspace.left_out():
        yield "the notes that this sparse checkout leaves out"
    if (found := workspace.boundary.checkout()) and any(found[0].linked()):
        yield "the notes of other worktrees, if the text was ever committed"


def _prevent_return(store: Store, target: _Target, going: Sequence[Part], notes: Sequence[Note]) -> list[str]:
    """Leave tombstones, and stop work in flight. Returns the place that may bring the text back."""
    workspace, filters, name = store.workspace, target.filters, target.conversation
    is_whole = target.is_whole_scope or name is not None
    log_purge(workspace, filters.user, filters.agent, name, is_whole=is_whole)
    erase_windows(workspace, None if filters.all_scopes else filters.user)
    memories = [part.memory for part in going]
    tombstones = tombstones_for(workspace, memories, (p.memory for note in notes for p in note.parts))
    sessions = {tombstone.session for tombstone in tombstones} if name else set()
    tombstones += [Tombstone(NONE, key, time.time(), CONVERSATION) for key in sorted(sessions)]
    if workspace.boundary.personal_folder():
        # Only a line with `at` has an id that is random, and not derived from its words.
        merged = {m.id for m in memories if m.at and m.via != "import" and not is_personal(m.path)}
        tombstones += [Tombstone(name, NONE, 0, MEMORY) for name in sorted(merged)]
    try:
        add_tombstones(workspace, tombstones)
    except StorageError as error:  # a full disk must not stop a purge
        return [f"the next import, which cannot be told to skip it ({error})"]
    return []


async def _erase_waiting(store: Store, target: _Target, purged: Sequence[Memory]) -> None:
    """Erase the turns that hooks hold until their answer comes. The locks are taken in a hook's order."""
    workspace = store.workspace
    for state in await asyncio.to_thread(lambda: list(sessions_of(workspace))):
        if not _doomed_turns(state, target, purged) and not target.is_of(state):
            continue
        async with locked(state.file, workspace.config.lock_timeout) as talk, store.locked():
            doomed, key = _doomed_turns(talk, target, purged), _key(talk)
            turns = Selection(statuses=ANY_STATUS, origins=(session_name(talk.id),))
            stored = [r.memory for r in await store.catalog.records(Filters(all_scopes=True), turns)]
            await asyncio.to_thread(_bury, workspace, talk, doomed, [m for m in stored if key_of(m) == key])
            if target.is_of(talk):
                await asyncio.to_thread(
                    add_tombstones, workspace, [Tombstone(NONE, key, time.time(), CONVERSATION)]
                )


def _key(talk: SessionState) -> str:
    return session_key(None, None, talk.namespace, session_name(talk.id))


def _doomed_turns(talk: SessionState, target: _Target, purged: Sequence[Memory]) -> list[PendingTurn]:
    if target.is_of(talk):
        return talk.waiting
    return [
        turn
        for turn in talk.waiting
        if target.memory_id and restates(turn.text, purged, params.RESTATES_CLOSELY)
    ]


def _bury(workspace: Workspace, talk: SessionState, doomed: list[PendingTurn], stored: list[Memory]) -> None:
    """The answer to an erased prompt is left out too, when it comes."""
    session = ChatSession(key := _key(talk), stored, read_tombstones(workspace, [key]))
    said = [(dt.datetime.fromisoformat(turn.at).timestamp(), turn.role == ASSISTANT) for turn in doomed]
    if doomed and doomed[-1] == talk.waiting[-1] and doomed[-1].role != ASSISTANT:
        said.append((time.time(), True))
        talk.muted = True
    ids = [session.append(at, is_answer=is_answer) for at, is_answer in said]
    talk.waiting, talk.work = [turn for turn in talk.waiting if turn not in doomed], Work()
    talk.save()
    add_tombstones(
        workspace, (Tombstone(name, key, at, "chat") for name, (at, _) in zip(ids, said, strict=True))
    )


def _echoes(edit: ChangeSet, notes: Sequence[Note], found: Sequence[Part], target: _Target) -> list[Part]:
    """Strike the turns that say in other words what is purged, and return those that quote it.

    Nothing would keep a hook from recalling them afterwards.
    """
    if target.is_whole_scope or target.conversation:
        return []
    purged = [part.memory for part in found if part.kind in ("memory", "prose")]
    going, quoting = {id(part) for part in found}, []
    for part in (part for note in notes if is_chat_file(note.path) for part in note.parts):
        turn = part.memory
        if id(part) in going or part.hidden or not (is_chat(turn) and target.filters.owns(turn)):
            continue
        sources = [memory for memory in purged if is_source_of(turn, memory)]
        quotes = (spoken(memory.text).rstrip(".") for memory in sources if target.memory_id)
        if any(len(quote) >= _SHORTEST_QUOTE and quote in turn.text for quote in quotes):
            quoting.append(part)
        elif turn.status == "active" and restates(turn.text, sources, params.RESTATES_LOOSELY):
            edit.draft(turn.path).replace(part, replace(part.entry, struck=True))
    return quoting


def _updates(part: Part) -> str:
    fields = part.entry.fields
    return (
        fields.get("of", "").partition(".")[0] if fields.get("op") in ("update", "revise", "forget") else ""
    )


def _summary_file(memory: Memory, conversation: str) -> str:
    name = "/".join(filter(None, [memory.namespace, conversation]))
    return conversation_file(name, memory.user, memory.agent)


def _clear_summaries(edit: ChangeSet, chosen: Sequence[Part], paths: set[str]) -> None:
    """The summary of the conversation that a memory came from says the same in other words."""
    for memory in (part.memory for part in chosen if "#" in (part.memory.origin or "")):
        file = _summary_file(memory, (memory.origin or "").rpartition("#")[0])
        for path in paths & {file, personal_path(file)}:
            draft = edit.draft(path)
            for part in draft.note.parts:
                if part.kind == "summary" and part.block.start not in draft.replaced:
                    draft.replace(part, replace(part.entry, text=NO_SUMMARY))


def _unlinked_entities(notes: Sequence[Note], chosen: Sequence[Part]) -> set[str]:
    """The files of entities that only the purged relations named. Their titles come from that text."""

    def ends(parts: Iterable[Part]) -> set[tuple[object, str]]:
        return {(p.owner, name_key(end)) for p in parts if p.link for end in (p.link.source, p.link.target)}

    going = {id(part) for part in chosen}
    unlinked = ends(chosen) - ends(part for note in notes for part in note.parts if id(part) not in going)
    return {
        note.path
        for note in notes
        if is_under(ENTITIES, note.path) and (note.owner, name_key(note.title)) in unlinked
        if note.front.values.keys() <= ENTITY_KEYS
    }


def _left_in(
    notes: Sequence[Note], found: Sequence[Part], editable: set[str], target: _Target
) -> Iterator[str]:
    """Name the files that were not ours to change, and other visible lines with the same text."""
    going = {id(part) for part in found}
    texts = {part.memory.text for part in found if len(part.memory.text) >= _SHORTEST_QUOTE}
    for note in notes:
        if note.path not in editable and any(id(part) in going for part in note.parts):
            reason = "outside the workspace" if os.path.isabs(note.path) else "ignored"
            yield f"{note.path}, which is {reason}"
            continue
        for part in note.parts:
            text = part.memory.text
            quotes = any(purged in text for purged in texts) if target.memory_id else text in texts
            if quotes and id(part) not in going and not part.hidden and target.filters.sees(*part.owner):
                yield f"{note.path}, where the memory {part.memory.id} repeats it"
                break
