"""Store captured and imported turns, each once, and delete old captured ones."""

from __future__ import annotations

import asyncio
import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from memweave.config import MemoryConfig
from memweave.core import places
from memweave.core.records import ANY_STATUS, Selection
from memweave.core.scope import Filters, is_chat, is_recorded
from memweave.indexer import Indexer
from memweave.memories.catalog import Catalog
from memweave.memories.request import Request, scope_opening
from memweave.memories.turns import (
    ANSWER,
    Logged,
    Session,
    is_same_time,
    key_of,
    plain,
    session_key,
    session_name,
)
from memweave.memories.writer import Writer
from memweave.text.facts import fact_key
from memweave.transcripts.log import Said
from memweave.types import EPISODIC, Memory, Via
from memweave.workspace.edit import Edit
from memweave.workspace.folder import Workspace
from memweave.workspace.purge_log import PurgeWatch
from memweave.workspace.tombstones import Tombstone, add_tombstones, read_tombstones

_FILE_BYTES, _MARK_BYTES = 200_000, 120


class Imported(NamedTuple):
    """A turn of a log, or a fact of an export, which is a session of its own."""

    request: Request
    place: int
    is_timed: bool  # the log says when it was said
    source: int  # the number of its file

    @property
    def logged(self) -> Logged:
        return Logged(self.place, self.request.text, self.request.at.timestamp() if self.is_timed else None)


def turn_request(said: Said, at: dt.datetime, author: str, via: Via, filters: Filters) -> Request:
    """`said.text` must have passed through `keepable`. The request gets its id when it is stored."""
    name, owner = session_name(said.conversation), (filters.user, filters.agent)
    text = f"{session_name(said.role).title()}: {said.text}"
    values: dict[str, Any] = {"src": name, "via": via, "author": None if filters.agent else author}
    file = places.chat_file(at.date(), author, session_key(*owner, filters.namespace, name), *owner)
    return Request(text, replace(filters, type=EPISODIC), owner, at, values, file, None, ())


class Chats:
    def __init__(self, writer: Writer, catalog: Catalog, indexer: Indexer) -> None:
        self._writer, self._catalog, self._indexer = writer, catalog, indexer
        self._workspace = indexer.workspace

    async def capture(
        self, turns: Sequence[Request], recorded: Collection[str], instead_of: Collection[str] = ()
    ) -> list[str]:
        """Add turns to the end of their session. Return the id of each, or "" for one that was erased.

        `recorded` has the ids of the session's last turns, whose words may well be said again.
        `instead_of` has the ids of captured answers that one of the turns supersedes.
        """
        async with self._writer.locked():
            await self._indexer.catch_up(always=True)
            key = _key(turns[0])
            stored = (await self._turns_of(turns))[key]
            outdated = [turn for turn in stored if turn.id in instead_of and turn.status == "active"]
            stored = [turn for turn in stored if turn not in outdated]
            session = Session(key, stored, await asyncio.to_thread(read_tombstones, self._workspace, [key]))
            ids: list[str] = []
            new: list[Request] = []
            for turn in turns:
                if turn.at.timestamp() <= session.erased_until:
                    ids.append("")
                elif twin := _stored_already(turn, session, {*recorded, *ids}):
                    ids.append(twin)
                else:
                    ids.append(session.append(turn.at.timestamp(), is_answer=turn.text.startswith(ANSWER)))
                    new.append(replace(turn, id=ids[-1]))
            await self._write(new, outdated)
        return ids

    async def store(
        self, lines: Sequence[Imported], purges: PurgeWatch, *, dry_run: bool
    ) -> tuple[list[Request], int]:
        """Write the lines that were never stored. Return those, and how many others were erased."""
        async with self._writer.locked(dry_run=dry_run):
            for user, agent in {line.request.owner for line in lines}:
                await asyncio.to_thread(purges.check, user, agent, None)
            await self._indexer.catch_up(always=True)
            requests = [line.request for line in lines]
            facts = await asyncio.to_thread(lambda: tuple({fact_key(request.text) for request in requests}))
            twins = await self._stored(Selection(statuses=ANY_STATUS, facts=facts))
            stored = await self._turns_of(requests)
            new, erased = await asyncio.to_thread(_unknown, self._workspace, lines, stored, twins)
            if not dry_run:
                await self._write(new)
        return new, erased

    async def expire(self) -> None:
        """Delete the captured turns that are older than `capture.retention`."""
        config = self._workspace.config
        if (kept_for := config.capture.kept_for) is None:
            return
        now = config.now()
        async with self._writer.locked():
            await self._indexer.catch_up(always=True)
            old = Filters(all_scopes=True, via="chat", until=(now - kept_for).date())
            records = await self._catalog.records(old, Selection(statuses=ANY_STATUS))
            over = [r.memory for r in records if is_past_retention(r.memory, now.timestamp(), config)]
            origins = tuple({turn.origin or "" for turn in over})
            every = await self._stored(Selection(statuses=ANY_STATUS, origins=origins)) if over else []

            def change(edit: Edit) -> None:
                _remove(edit, over)
                delete_emptied(edit, {memory.path for memory in over})
                add_tombstones(self._workspace, tombstones_for(self._workspace, over, every))

            await self._writer.apply(change)

    async def _write(self, new: Sequence[Request], outdated: Sequence[Memory] = ()) -> None:
        def change(edit: Edit) -> None:
            _remove(edit, outdated)
            sizes: dict[str, int] = {}
            for request in new:
                draft = edit.findable(_with_room(edit, request, sizes), scope_opening(request.owner))
                draft.add(request.entry(), request.owner)

        if new:
            await self._writer.apply(change, about=outdated)

    async def _turns_of(self, requests: Iterable[Request]) -> dict[str, list[Memory]]:
        """What the sessions of these requests hold, by the key of each."""
        origins = tuple({request.values["src"] for request in requests})
        return _by_session(await self._stored(Selection(statuses=ANY_STATUS, origins=origins)))

    async def _stored(self, selection: Selection) -> list[Memory]:
        return [record.memory for record in await self._catalog.records(Filters(all_scopes=True), selection)]


def tombstones_for(workspace: Workspace, going: Iterable[Memory], every: Iterable[Memory]) -> list[Tombstone]:
    """For the captured and imported lines among `going`. `every` has all lines of their sessions."""
    gone, stored = _by_session(going), _by_session(every)
    known = _grouped(read_tombstones(workspace, gone)) if gone else {}
    return [
        tombstone
        for key, turns in gone.items()
        for tombstone in Session(key, stored[key], known.get(key, ())).tombstones({turn.id for turn in turns})
    ]


def is_past_retention(memory: Memory, now: float, config: MemoryConfig) -> bool:
    kept_for = config.capture.kept_for
    if kept_for is None or memory.via != "chat" or memory.pinned or memory.at is None:
        return False
    return memory.at.timestamp() < now - kept_for.total_seconds()


def delete_emptied(edit: Edit, paths: Collection[str]) -> tuple[str, ...]:
    """Delete those of our chat files from which this edit takes the last line."""
    emptied = tuple(
        path for path in sorted(paths) if places.is_chat_file(path) and edit.draft(path).leaves_nothing
    )
    for path in emptied:
        edit.draft(path).whole = (None,)
    return emptied


def _key(request: Request, name: str | None = None) -> str:
    name = request.values["src"] if name is None else name
    return session_key(*request.owner, request.filters.namespace, name)


def _by_session(memories: Iterable[Memory]) -> dict[str, list[Memory]]:
    sessions = defaultdict(list)
    for memory in filter(is_recorded, memories):
        sessions[key_of(memory)].append(memory)
    return sessions


def _grouped(tombstones: Iterable[Tombstone]) -> dict[str, list[Tombstone]]:
    sessions = defaultdict(list)
    for tombstone in tombstones:
        sessions[tombstone.session].append(tombstone)
    return sessions


def _stored_already(turn: Request, session: Session, recorded: Collection[str]) -> str | None:
    """An import may have been quicker, a hook may have been killed, or an answer is reported twice."""
    last = max(session.slots, key=lambda slot: slot.place, default=None)
    for slot in session.slots:
        if slot.memory and is_same_time(slot.at, turn.at.timestamp()):
            is_free = slot.memory.id not in recorded or (slot is last and turn.text.startswith(ANSWER))
            if is_free and plain(slot.memory.text) == plain(turn.text):
                return slot.memory.id
    return None


def _unknown(
    workspace: Workspace, lines: Sequence[Imported], stored: dict[str, list[Memory]], twins: Sequence[Memory]
) -> tuple[list[Request], int]:
    """The requests of the new lines, with their ids, and the number of those that were erased."""
    logs: dict[tuple[int, str], list[Imported]] = defaultdict(list)
    for line in lines:
        logs[line.source, _key(line.request)].append(line)
    unnamed = {_key(line.request, "") for line in lines if line.request.type != EPISODIC}
    erased = _grouped(read_tombstones(workspace, {*(key for _, key in logs), *map(key_of, twins), *unnamed}))
    by_words: dict[object, list[Memory]] = defaultdict(list)
    for twin in twins:
        by_words[fact_key(twin.text), twin.user, twin.agent, twin.namespace].append(twin)
    new, skipped = [], 0
    for (_, key), log in logs.items():
        session = Session(key, stored[key], erased.get(key, ()))
        unknown, gone = session.align([line.logged for line in log])
        wanted = {turn.place for turn in unknown} - _held_elsewhere(log, key, by_words, erased)
        skipped += len(gone)
        for line in (line for line in log if line.place in wanted):
            new.append(request := replace(line.request, id=session.take(line.place)))
            stored[key].append(memory := _planned(request))  # the next file may be a copy or a fork
            by_words[_words(request)].append(memory)
    return new, skipped


def _held_elsewhere(
    log: Sequence[Imported],
    key: str,
    by_words: Mapping[object, list[Memory]],
    erased: Mapping[str, list[Tombstone]],
) -> set[int]:
    """The places of a log's first turns, if another session has or had them too.

    A resumed or forked session repeats its earlier turns under another name, with their times.
    """
    first = log[0].request
    if not places.is_chat_file(first.place()[0]):  # a fact; version 1.1 stored it under no name
        was_erased = any(is_same_time(t.at, log[0].logged.at) for t in erased.get(_key(first, ""), ()))
        return {log[0].place} if was_erased or by_words.get(_words(first)) else set()
    twins = [
        [
            twin
            for twin in by_words.get(_words(line.request), ())
            if is_chat(twin) and twin.origin != first.values["src"] and twin.at
            if is_same_time(twin.at.timestamp(), line.request.at.timestamp())
        ]
        for line in log
    ]
    parents = {key_of(twin) for found in twins for twin in found}
    times = [tombstone.at for parent in parents for tombstone in erased.get(parent, ())]
    used: set[str] = set()
    held = set()
    for line, found in zip(log, twins, strict=True):
        if twin := next((twin for twin in found if twin.id not in used), None):
            used.add(twin.id)
        elif said := [at for at in times if is_same_time(at, line.logged.at)]:
            times.remove(said[0])
        else:
            break
        held.add(line.place)
    return held


def _words(request: Request) -> object:
    return fact_key(request.text), *request.owner, request.filters.namespace


def _planned(request: Request) -> Memory:
    scope = (request.type, *request.owner, request.filters.namespace)
    memory = Memory(request.id, request.text, request.place()[0], 0, 0, *scope, at=request.at)
    return replace(memory, origin=request.values["src"], via="import")


def _with_room(edit: Edit, request: Request, sizes: dict[str, int]) -> str:
    """The request's file, or the next in its series once that is full."""
    for path in places.series_of(edit.privacy.place(request.place()[0], request.owner)):
        if path not in sizes:
            file = edit.workspace.locate(path)
            sizes[path] = file.stat().st_size if file.is_file() else 0
        if sizes[path] < _FILE_BYTES:
            break
    sizes[path] += len(request.text) + _MARK_BYTES
    return path


def _remove(edit: Edit, memories: Sequence[Memory]) -> None:
    for memory in memories:
        draft = edit.draft(memory.path)
        for part in draft.find(memory.id):
            if part.memory.via == "chat":
                draft.remove(part)
