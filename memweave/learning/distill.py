"""`distill`: have a model draw pending facts from captured conversations, each turn once."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from memweave.core import validation
from memweave.core.filters import Filters
from memweave.core.records import Selection
from memweave.core.validation import MAX_RESULTS
from memweave.exceptions import BadReplyError, PurgedError, SecretError
from memweave.learning.extract import extract
from memweave.llm.chat import LlmClient
from memweave.markdown.mark import is_set, with_values
from memweave.memories.remember import remember_many
from memweave.memories.store import Store
from memweave.text.splitter import estimate_tokens
from memweave.transcripts.base import Message
from memweave.transcripts.turns import session_name
from memweave.types import DistillResult, Memory
from memweave.workspace.tombstones import PurgeWatch
from memweave.workspace.transaction import ChangeSet

_REQUEST_TOKENS = 6000  # most conversations then take one request


async def distill(
    store: Store, asker: LlmClient, filters: Filters, names: Collection[str] | None, limit: int
) -> DistillResult:
    validation.whole_number("limit", limit, 1, MAX_RESULTS)
    listed = names is None or (
        isinstance(names, list | tuple | set) and all(isinstance(n, str) for n in names)
    )
    validation.require(listed, "conversations", "a list of ids", names)
    purges = await asyncio.to_thread(PurgeWatch, store.workspace)
    await store.indexer.sync(always=True)
    wanted = None if names is None else set(map(session_name, names))
    chats: dict[object, list[Memory]] = {}  # the newest first
    for record in await store.catalog.records(replace(filters, via="chat", type=None), Selection()):
        turn = record.memory
        if filters.owns(turn) and (wanted is None or turn.origin in wanted):
            chats.setdefault((turn.origin, turn.user, turn.agent, turn.namespace), []).append(turn)
    facts: list[Memory] = []
    failures, done = [], 0
    for turns in chats.values():
        if done == limit:
            break
        unread = await asyncio.to_thread(_unread, store, turns)
        done += bool(unread)
        for piece in _pieces(unread):
            try:
                facts += await _facts(store, asker, piece, purges)
            except (BadReplyError, PurgedError, SecretError) as error:
                failures.append(f"{piece[0].path}: {error}")
                break
            await _note_read(store, piece[-1])
    return DistillResult(tuple(facts), done, tuple(failures), asker.tokens_used)


def _unread(store: Store, turns: Sequence[Memory]) -> list[Memory]:
    notes = store.workspace.readable_notes({turn.path for turn in turns})
    read = [
        (p.memory.path, p.memory.start_line)
        for n in notes
        for p in n.parts
        if is_set(p.entry.fields, "distilled")
    ]
    ordered = sorted(turns, key=lambda turn: (turn.path, turn.start_line))
    return [turn for turn in ordered if (turn.path, turn.start_line) > max(read, default=("", 0))]


async def _facts(store: Store, asker: LlmClient, lines: Sequence[Memory], purges: PurgeWatch) -> list[Memory]:
    turns: list[Message] = []
    for line in lines:
        speaker, _, text = line.text.partition(": ")
        turns.append(Message("", speaker.lower(), text, line.at, len(turns), speaker=speaker))
    first, today = lines[0], store.config.now().date()
    scope = {
        "user": first.user,
        "agent": first.agent,
        "namespace": first.namespace,
        "author": first.author,
    }

    def check() -> None:
        if purges.is_touched(first.user, first.agent, first.origin):
            raise PurgedError("a purge came between; the same call reads what is left")

    await asyncio.to_thread(check)
    items: list[dict[str, Any]] = [
        {"text": fact.text, "at": fact.turn.at, "origin": f"{first.origin}#{fact.turn.number}", **scope}
        for fact in await extract(asker, turns, [], "", [], first.user, today)
    ]
    stored = await remember_many(store, items, {"pending": True, "via": "model", "all_scopes": True}, check)
    return [memory for memory in stored if not memory.duplicate]


async def _note_read(store: Store, last: Memory) -> None:
    def change(edit: ChangeSet) -> None:
        draft = edit.draft(last.path)
        for part in draft.find(last.id):
            draft.replace(part, replace(part.entry, fields=with_values(part.entry.fields, distilled=True)))

    async with store.transaction(sync=False) as tx:
        await tx.apply(change)


def _pieces(turns: Sequence[Memory]) -> Iterator[list[Memory]]:
    piece: list[Memory] = []
    size = 0
    for turn in turns:
        tokens = estimate_tokens(turn.text)
        if piece and size + tokens > _REQUEST_TOKENS:
            yield piece
            piece, size = [], 0
        piece.append(turn)
        size += tokens
    if piece:
        yield piece
