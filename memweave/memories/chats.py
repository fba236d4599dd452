"""Keep captured and imported turns in memory/chats/, each once, and delete old captured ones."""

from __future__ import annotations

import asyncio
import datetime as dt
import hashlib
import json
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from memweave.config import MemoryConfig
from memweave.core import places
from memweave.core.records import ANY_STATUS, Selection
from memweave.core.scope import Filters, is_chat
from memweave.indexer import Indexer
from memweave.markdown.note import short_id
from memweave.memories.catalog import Catalog
from memweave.memories.request import Request, scope_opening
from memweave.memories.writer import Writer
from memweave.text.display import storable
from memweave.text.facts import fact_key
from memweave.transcripts.log import Said
from memweave.types import EPISODIC, Memory, Via
from memweave.workspace.edit import Edit
from memweave.workspace.layout import keep_chats_out

_FILE_BYTES, _MARK_BYTES = 200_000, 120


def stable_id(filters: Filters, *parts: str) -> str:
    """An id that is the same whenever these words are stored in this scope, by a hook or an import."""
    named = [filters.user, filters.agent, filters.namespace, *(" ".join(part.split()) for part in parts)]
    return short_id(hashlib.sha256(json.dumps(named).encode()).digest())


def conversation_name(name: str) -> str:
    return " ".join(storable(name).split())[:100]


def turn_request(said: Said, at: dt.datetime, author: str, via: Via, filters: Filters) -> Request:
    """`said.text` must have passed through `keepable`."""
    name, owner = conversation_name(said.conversation), (filters.user, filters.agent)
    text = f"{conversation_name(said.role).title()}: {said.text}"
    values: dict[str, Any] = {"src": name, "via": via, "author": None if filters.agent else author}
    file = places.chat_file(at.date(), author, stable_id(filters, name), *owner)
    return Request(
        text,
        replace(filters, type=EPISODIC),
        owner,
        at,
        values,
        file,
        None,
        (),
        stable_id(filters, name, text),
    )


class Chats:
    def __init__(self, writer: Writer, catalog: Catalog, indexer: Indexer) -> None:
        self._writer, self._catalog, self._indexer = writer, catalog, indexer
        self._workspace = indexer.workspace

    async def store(
        self, requests: Sequence[Request], *, instead_of: Collection[str] = (), dry_run: bool = False
    ) -> list[Request]:
        """Write the requests that were never stored, not even to be forgotten since, and return them.

        `instead_of` has the ids of captured answers that one of the requests supersedes.
        """
        async with self._writer.locked():
            await self._indexer.catch_up(always=True)
            new = await self._unknown(requests)
            outdated = await self._stored(Selection(ids=tuple(instead_of))) if instead_of else []

            def change(edit: Edit) -> None:
                _remove(edit, outdated)
                sizes: dict[str, int] = {}
                for request in new:
                    path = self._with_room(request, sizes)
                    draft = edit.findable(path, scope_opening(request.owner))
                    draft.add(request.entry(), request.owner)

            if new and not dry_run:
                if any(places.is_chat_file(request.place()[0]) for request in new):
                    await asyncio.to_thread(keep_chats_out, self._workspace)
                twins = await self._stored(Selection(statuses=ANY_STATUS, ids=tuple(r.id for r in new)))
                await self._writer.apply(change, about=[*outdated, *twins])
        return new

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

            def change(edit: Edit) -> None:
                _remove(edit, over)
                delete_emptied(edit, {memory.path for memory in over})

            await self._writer.apply(change)

    def _with_room(self, request: Request, sizes: dict[str, int]) -> str:
        """The request's file, or the next in its series once that is full."""
        for path in places.series_of(request.place()[0]):
            if path not in sizes:
                file = self._workspace.root / path
                sizes[path] = os.path.getsize(file) if os.path.isfile(file) else 0
            if sizes[path] < _FILE_BYTES:
                break
        sizes[path] += len(request.text) + _MARK_BYTES
        return path

    async def _unknown(self, requests: Sequence[Request]) -> list[Request]:
        facts = await asyncio.to_thread(lambda: [fact_key(request.text) for request in requests])
        by_id = await self._stored(Selection(statuses=ANY_STATUS, ids=tuple(r.id for r in requests)))
        # A resumed or forked conversation repeats its earlier turns under another name, with their times.
        imported = [
            fact for fact, request in zip(facts, requests, strict=True) if request.values["via"] != "chat"
        ]
        by_fact = (
            await self._stored(Selection(statuses=ANY_STATUS, facts=tuple(imported))) if imported else []
        )
        known: set[object] = {(memory.id, memory.origin) for memory in by_id}
        known |= {
            _occasion(fact_key(m.text), (m.user, m.agent, m.namespace), m.at if is_chat(m) else None)
            for m in by_fact
        }
        new = []
        for request, fact in zip(requests, facts, strict=True):
            keys: set[object] = {(request.id, request.values.get("src"))}
            if request.values["via"] != "chat":
                at = request.at if request.type == EPISODIC else None
                keys.add(_occasion(fact, (*request.owner, request.filters.namespace), at))
            new += [request] if known.isdisjoint(keys) else []
            known |= keys
        return new

    async def _stored(self, selection: Selection) -> list[Memory]:
        return [record.memory for record in await self._catalog.records(Filters(all_scopes=True), selection)]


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


def _occasion(fact: str, scope: tuple[str | None, ...], at: dt.datetime | None) -> object:
    return fact, scope, at and at.timestamp() // 60


def _remove(edit: Edit, memories: Sequence[Memory]) -> None:
    for memory in memories:
        draft = edit.draft(memory.path)
        for part in draft.find(memory.id):
            if part.memory.via == "chat":
                draft.remove(part)
