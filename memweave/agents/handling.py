"""Answer one event of an agent: brief it, recall for its prompt, or capture its turn."""

from __future__ import annotations

import asyncio
import datetime as dt
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from memweave.agents.adapter import Adapter, Event
from memweave.agents.conversation import Conversation, conversations_in, file_of, locked
from memweave.agents.listening import listen
from memweave.agents.locating import Place
from memweave.api.calls import Openable, using
from memweave.api.runtime import Runtime
from memweave.config import DEFAULT_CONTEXT_TOKENS, MemoryConfig
from memweave.core.scope import make_filters
from memweave.memories.block import Block
from memweave.memories.recall import recall
from memweave.transcripts.cleaning import own_words
from memweave.transcripts.log import ASSISTANT, Said
from memweave.workspace.folder import Workspace
from memweave.workspace.settings import load_config

if TYPE_CHECKING:
    from memweave.api.operations import Operations

_SETTINGS = {"unattended": True, "progress": False, "lock_timeout": 1.5, "sync.watch": False}
_BRIEFING_BYTES = 6500  # with a prompt's recall, this stays under the 10,000 that agents take whole


def hook_config(place: Place) -> MemoryConfig:
    return load_config(place.workspace, _SETTINGS | ({} if place.capture else {"capture.enabled": False}))


async def handle(adapter: Adapter, event: Event, place: Place, say: Callable[[str], None]) -> None:
    """`say` gets each piece of context as soon as it is ready, since time may run out afterwards."""
    config = await asyncio.to_thread(hook_config, place)
    folder = await asyncio.to_thread(lambda: Workspace(config).state_folder())
    async with locked(
        file_of(folder, adapter.name, event.conversation, place.namespace), config.lock_timeout
    ) as talk:
        talk.agent, talk.id, talk.namespace = adapter.name, event.conversation, place.namespace
        await asyncio.to_thread(listen, adapter, event, talk, config)
        talk.save()

        def show(block: Block) -> None:
            say(block.text)
            talk.shown += sorted(block.shown)
            talk.save()

        memory = _HookMemory(config)
        try:
            if event.kind == "start" or (event.kind == "prompt" and talk.compacted):
                block = await memory.briefing(place, talk)
                talk.compacted = False
                show(block)
            if event.kind == "prompt":
                show(await memory.recall(own_words(event.prompt), place, talk))
            elif talk.waiting and event.kind != "compact":
                await memory.capture(talk)
            if event.kind == "start":
                await memory.tidy_up(talk)
        finally:
            await memory.close()


class _HookMemory(Openable):
    @using(Runtime.operations)
    async def briefing(self, parts: Operations, place: Place, talk: Conversation) -> Block:
        budget, scope, known = DEFAULT_CONTEXT_TOKENS, {"namespace": place.namespace}, set(talk.shown)
        while (
            len((block := await parts.briefing.block(None, budget, scope, known)).text.encode())
            > _BRIEFING_BYTES
        ):
            budget = budget * 3 // 4
        return block

    @using(Runtime.itself)
    async def recall(self, runtime: Runtime, prompt: str, place: Place, talk: Conversation) -> Block:
        return await recall(
            functools.partial(runtime.search, is_prompt=True),
            prompt,
            place.namespace,
            set(talk.shown),
            str(runtime.workspace.root),
        )

    @using(Runtime.operations)
    async def capture(self, parts: Operations, talk: Conversation) -> None:
        await _capture(parts, talk)

    @using(Runtime.operations)
    async def tidy_up(self, parts: Operations, own: Conversation) -> None:
        """Store what other conversations left waiting, and delete what has grown old."""
        for other in await asyncio.to_thread(lambda: list(conversations_in(own.file.parent))):
            if other.is_forgotten:
                other.delete()
            elif (
                other.waiting
                and other.file != own.file
                and (other.is_finished or other.waiting[-1].role == ASSISTANT)
            ):
                async with locked(other.file, self.config.lock_timeout) as talk:
                    await _capture(parts, talk)
        await parts.chats.expire()


async def _capture(parts: Operations, talk: Conversation) -> None:
    from memweave.memories.chats import turn_request  # a prompt need not wait for the writer's imports

    filters = make_filters(None, namespace=talk.namespace)
    waiting = talk.waiting
    requests = [
        turn_request(
            Said(talk.id, role, text, None, 0), dt.datetime.fromisoformat(at), talk.agent, "chat", filters
        )
        for role, text, at, _ in waiting
    ]
    answers = {
        r.id: turn.turn
        for r, turn in zip(requests, waiting, strict=True)
        if turn.role == ASSISTANT and turn.turn
    }
    # An agent may answer more than once in a turn, and only its last answer is kept.
    turn, earlier = talk.answered
    superseded = [earlier] if turn in answers.values() and earlier not in answers else []
    for request in await parts.chats.store(requests, instead_of=superseded):
        talk.answered = (answers[request.id], request.id) if request.id in answers else talk.answered
    talk.shown += [request.id for request in requests]
    talk.waiting = []
    talk.save()
