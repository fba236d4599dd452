"""Answer one event of an agent: brief it, recall for its prompt, or capture its turn."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import datetime as dt
import functools
import mmap
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from memweave.agents.adapters.base import Adapter, Event
from memweave.agents.installs import MemoryLocation, former_namespaces
from memweave.api.lifecycle import Openable, Runtime, with_runtime, with_store
from memweave.config import DEFAULT_CONTEXT_TOKENS, MemoryConfig
from memweave.context.budget import ContextBlock
from memweave.context.builder import build_context, recall
from memweave.core.filters import make_filters
from memweave.core.request_context import absolute
from memweave.exceptions import LockTimeoutError, StorageError, UntrustedError
from memweave.transcripts.base import ASSISTANT, USER, Message
from memweave.transcripts.sanitize import MASK, PrivateWords, keepable, own_words
from memweave.workspace.session_state import (
    PendingTurn,
    SessionState,
    file_of,
    locked,
    sessions_folder,
    sessions_of,
)
from memweave.workspace.settings import forbids_capture, load_config
from memweave.workspace.workspace import Workspace

if TYPE_CHECKING:
    from memweave.memories.store import Store

_CONTINUING = ("resume", "fork")  # after these starts, the model still has all that it was shown
_LONGEST_LOG = 64 << 20  # bytes that can be read well within a hook's time

_SETTINGS = {"unattended": True, "progress": False, "lock_timeout": 1.5}
_BRIEFING_BYTES = 6500  # with a prompt's recall, this stays under the 10,000 that agents take whole
_RECORDED_KEPT = 50  # ids; more than a session says within the time in which two turns can be taken for one


def listen(
    adapter: Adapter, event: Event, talk: SessionState, config: MemoryConfig, is_captured: bool
) -> None:
    talk.ended = event.kind == "end"
    if event.kind == "compact" or (event.kind == "prompt" and _has_new_summary(adapter, event, talk)):
        talk.shown, talk.compacted = [], True
    elif event.kind == "start" and event.source not in _CONTINUING:
        talk.shown, talk.compacted = [], False
    private = PrivateWords(talk.id, talk.private)
    if event.kind == "prompt":
        prompt, name = own_words(event.prompt, private), event.turn or event.sent
        is_repeat = bool(name) and name == talk.last_prompt and _is_waiting(prompt, talk, config)
        talk.prompted, talk.last_prompt, talk.answered, talk.muted = True, name, ("", ""), False
        if not is_repeat:
            _add(talk, USER, prompt, event, config)
    elif event.kind == "answer" and not talk.muted:
        prompt, answer = _exchange(adapter, event, talk, private)
        if not (event.turn and event.turn == talk.answered[0]):  # an earlier answer has brought it
            _add(talk, USER, prompt, event, config)
        _add(talk, ASSISTANT, answer, event, config)
    talk.private = private.digests
    if not is_captured:
        talk.drop_waiting()


def _is_waiting(prompt: str, talk: SessionState, config: MemoryConfig) -> bool:
    return bool(talk.waiting) and talk.waiting[-1][:2] == (USER, keepable(prompt, config))


def _exchange(adapter: Adapter, event: Event, talk: SessionState, private: PrivateWords) -> tuple[str, str]:
    """The turn's answer, and its prompt if no hook has seen that. The log fills in what the event lacks."""
    prompt = "" if talk.prompted else own_words(event.prompt, private)
    answer = own_words(event.answer, private, is_answer=True)
    if (talk.prompted or prompt) and answer and not adapter.answers_hold_remarks:
        return prompt, answer
    from memweave.transcripts.formats import read_file

    logged: dict[str, str] = {}
    with contextlib.suppress(OSError, StorageError):
        if os.path.isfile(event.transcript) and os.path.getsize(event.transcript) <= _LONGEST_LOG:
            last = collections.deque(read_file(Path(event.transcript), adapter.name)[1], 2)
            logged = {said.role: said.text for said in last if said.role == USER or said is last[-1]}
    final = private.masked(logged.get(ASSISTANT, ""))  # an earlier turn's, if the log lags behind
    # Only the log knows the private passage of a prompt that no hook has seen, and has masked it.
    ending = "".join(final.rpartition(MASK)[2].split())
    is_final = bool(final) and (not event.answer or "".join(answer.split()).endswith(ending))
    return prompt or ("" if talk.prompted else logged.get(USER, "")), final if is_final else answer


def _add(talk: SessionState, role: str, words: str, event: Event, config: MemoryConfig) -> None:
    if text := keepable(words, config):
        # Another prompt may have come in before this answer.
        own = [
            place
            for place, waiting in enumerate(talk.waiting, 1)
            if event.turn and waiting.turn == event.turn
        ]
        place = own[-1] if own and role == ASSISTANT else len(talk.waiting)
        talk.waiting.insert(place, PendingTurn(role, text, config.now().isoformat(), event.turn))


def _has_new_summary(adapter: Adapter, event: Event, talk: SessionState) -> bool:
    if not adapter.summary_tag or not os.path.isfile(event.transcript):
        return False
    with (
        contextlib.suppress(OSError, ValueError),  # an empty file cannot be mapped
        open(event.transcript, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log,
    ):
        start, talk.log_read = talk.log_read, len(log)
        return log.find(adapter.summary_tag.encode(), start) >= 0
    return False


def hook_config(place: MemoryLocation) -> MemoryConfig:
    return load_config(place.workspace, _SETTINGS)


async def handle(
    adapter: Adapter,
    event: Event,
    place: MemoryLocation,
    folder: Path,
    say: Callable[[str], None],
    tell: Callable[[str], None],
) -> None:
    """`folder` is where the session started.

    `say` gets each piece of context as soon as it is ready, since time may run out afterwards. `tell` gets
    what the user must hear of.
    """
    config = await asyncio.to_thread(hook_config, place)
    async with contextlib.AsyncExitStack() as stack:
        talk = SessionState(Path(), adapter.name, event.conversation)
        with _told(tell):
            states = await asyncio.to_thread(lambda: sessions_folder(Workspace(config)))
            file = file_of(states, adapter.name, event.conversation, place.namespace)
            talk = await stack.enter_async_context(locked(file, config.lock_timeout))
        talk.agent, talk.id, talk.namespace = adapter.name, event.conversation, place.namespace
        talk.folder = str(folder)
        is_captured = await asyncio.to_thread(_is_captured, config, folder, absolute(event.folder))
        await asyncio.to_thread(listen, adapter, event, talk, config, is_captured)

        def save() -> None:
            if talk.file.name:  # otherwise the disk had no room even for its lock
                with _told(tell):
                    talk.save()

        def show(block: ContextBlock) -> None:
            say(block.text)
            talk.shown += sorted(block.shown)
            save()

        save()
        stack.push_async_callback((memory := Openable(config)).close)
        if event.kind == "start" or (event.kind == "prompt" and talk.compacted):
            block = await with_runtime(memory, _briefing, place, talk)
            talk.compacted = False
            show(block)
        if event.kind == "prompt":
            show(await with_runtime(memory, _recall, own_words(event.prompt), place, talk))
        elif talk.waiting and event.kind != "compact" and talk.file.name:
            with _told(tell):
                await with_store(memory, _capture, talk)
        if event.kind == "start":
            await with_store(memory, _tidy_up, talk)
            if place.namespace and (former := await asyncio.to_thread(former_namespaces, folder)):
                from memweave.memories.update import merge_namespaces

                await with_store(memory, merge_namespaces, former - {place.namespace}, place.namespace)


@contextlib.contextmanager
def _told(tell: Callable[[str], None]) -> Iterator[None]:
    """Tell the user of a write that fails, unless the turn only has to wait for a lock or for trust."""
    try:
        yield
    except (LockTimeoutError, UntrustedError):
        raise
    except (StorageError, OSError) as error:
        tell(f"memweave cannot record this conversation: {error}")


def _is_captured(config: MemoryConfig, *folders: Path) -> bool:
    root = Path(config.workspace_dir)
    return config.capture.enabled and not any(forbids_capture(folder, root) for folder in set(folders))


async def _briefing(runtime: Runtime, place: MemoryLocation, talk: SessionState) -> ContextBlock:
    store, scope, budget = await runtime.store(), {"namespace": place.namespace}, DEFAULT_CONTEXT_TOKENS
    while True:
        block = await build_context(store, runtime.search, None, budget, scope, set(talk.shown))
        if len(block.text.encode()) <= _BRIEFING_BYTES:
            return block
        budget = budget * 3 // 4


async def _recall(runtime: Runtime, prompt: str, place: MemoryLocation, talk: SessionState) -> ContextBlock:
    search = functools.partial(runtime.search, is_prompt=True)
    return await recall(search, prompt, place.namespace, set(talk.shown), str(runtime.workspace.root))


async def _tidy_up(store: Store, own: SessionState) -> None:
    """Store what other sessions left waiting, and delete what has grown old."""
    from memweave.memories.chats import expire_turns

    for other in await asyncio.to_thread(lambda: list(sessions_of(store.workspace))):
        if other.is_forgotten:
            other.delete()
        elif other.waiting and other.file != own.file:
            async with locked(other.file, store.config.lock_timeout) as talk:
                folder = Path(talk.folder or store.config.workspace_dir)
                if not await asyncio.to_thread(_is_captured, store.config, folder):
                    talk.drop_waiting()
                    talk.save()
                elif talk.waiting and (talk.is_finished or talk.waiting[-1].role == ASSISTANT):
                    await _capture(store, talk)
    await expire_turns(store)


async def _capture(store: Store, talk: SessionState) -> None:
    from memweave.memories.chats import capture_turns, turn_request  # a prompt need not import these

    filters = make_filters(None, namespace=talk.namespace)
    # An agent may answer more than once in a turn, and only its last answer is kept.
    answers = {turn.turn: turn for turn in talk.waiting if turn.role == ASSISTANT and turn.turn}
    waiting = [
        turn for turn in talk.waiting if turn.role != ASSISTANT or answers.get(turn.turn, turn) is turn
    ]
    requests = [
        turn_request(
            Message(talk.id, role, text, None, 0), dt.datetime.fromisoformat(at), talk.agent, "chat", filters
        )
        for role, text, at, _ in waiting
    ]
    answered, earlier = talk.answered
    ids = await capture_turns(store, requests, talk.recorded, [earlier] if answered in answers else [])
    for turn, name in zip(waiting, ids, strict=True):
        if turn is answers.get(turn.turn):
            talk.answered = turn.turn, name
    talk.shown += ids
    talk.recorded = [*talk.recorded, *ids][-_RECORDED_KEPT:]
    talk.waiting = []
    talk.save()
