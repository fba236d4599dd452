"""`distill`: have a model draw pending facts from captured conversations, each turn once."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import replace

from memweave.core import validation
from memweave.core.filters import Filters, make_filters
from memweave.core.records import Selection
from memweave.core.validation import MAX_RESULTS
from memweave.exceptions import BadReplyError, OutdatedError, PurgedError, SecretError
from memweave.learning.exchanges import batches, exchanges
from memweave.learning.plan import Planner, take
from memweave.learning.summary import Heard, as_heard, window
from memweave.llm.chat import LlmClient
from memweave.markdown.mark import is_set, with_values
from memweave.memories.store import Store
from memweave.transcripts.base import Message
from memweave.transcripts.turns import session_name
from memweave.types import DistillResult, Memory
from memweave.workspace.tombstones import PurgeWatch
from memweave.workspace.transaction import ChangeSet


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
        try:
            async for found in _facts(store, asker, unread, purges):
                facts += found
        except (BadReplyError, OutdatedError, SecretError) as error:
            failures.append(f"{unread[0].path}: {error}")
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


async def _facts(
    store: Store, asker: LlmClient, lines: Sequence[Memory], purges: PurgeWatch
) -> AsyncIterator[list[Memory]]:
    """Take the steps of `learn`, and yield the proposals of each batch once they are saved."""
    if not lines:
        return
    first, turns = lines[0], list[Message]()
    for line in lines:
        speaker, _, text = line.text.partition(": ")
        turns.append(Message("", speaker.lower(), text, line.at, len(turns), speaker=speaker))
    scope = make_filters(store.config.now(), user=first.user, agent=first.agent, namespace=first.namespace)
    planner = Planner(store, scope, first.origin or "", {"pending": True, "author": first.author})

    def check() -> None:
        if purges.is_touched(first.user, first.agent, first.origin):
            raise PurgedError("a purge came between; the same call reads what is left")

    def change(edit: ChangeSet, last: Memory) -> set[str | None]:
        check()
        operations, _ = take(edit, planner.unwritten, pending=True)
        draft = edit.draft(last.path)
        for part in draft.find(last.id):
            draft.replace(part, replace(part.entry, fields=with_values(part.entry.fields, distilled=True)))
        return {done.id for done in operations if done.kind != "NOOP"}

    heard: Heard = {}
    for batch in batches(list(exchanges(turns, "facts"))):
        await asyncio.to_thread(check)
        said = [turn for exchange in batch for turn in exchange.turns]
        await planner.as_facts(asker, said, window(heard), "")
        async with store.transaction(sync=False) as tx:
            written = await tx.apply(functools.partial(change, last=lines[said[-1].number]))
        planner.unwritten, heard = [], heard | as_heard(batch)
        notes = await asyncio.to_thread(list, map(written.edit.note_after, written.edit.saves))
        yield [part.memory for note in notes for part in note.memories() if part.memory.id in written.value]
