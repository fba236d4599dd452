"""Answer one event of an agent: brief it, recall for its prompt or its tool call, or capture its turn."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memweave.agents import reminders
from memweave.agents.adapters.base import Adapter, Event
from memweave.agents.capture import Listener, store_waiting
from memweave.agents.installs import MemoryLocation, former_namespaces
from memweave.agents.reminders import Reminder
from memweave.api.lifecycle import Openable, Runtime, with_runtime, with_store
from memweave.config import MemoryConfig
from memweave.context import recall
from memweave.context.budget import ContextBlock, Sections, fit
from memweave.core.filters import Filters, make_filters
from memweave.core.records import Selection
from memweave.core.request_context import absolute, collected_caveats
from memweave.exceptions import LockTimeoutError, StorageError, UntrustedError
from memweave.integrations.guidance import GOOD_MEMORY
from memweave.search.query import make_query
from memweave.search.ranking import params
from memweave.text.errors import rule_of, signature
from memweave.text.fingerprint import fact_key
from memweave.text.utterances import corrections
from memweave.transcripts.turns import session_name
from memweave.workspace.session_state import SessionState, file_of, locked, sessions_folder, sessions_of
from memweave.workspace.settings import forbids_capture, load_config
from memweave.workspace.workspace import Workspace

if TYPE_CHECKING:
    from memweave.memories.store import Store

_SETTINGS = {"unattended": True, "progress": False, "lock_timeout": 1.5}
_LATEST = 10  # memories; more than an agent stores between two prompts
_BRIEFING_TOKENS, _RECALL_TOKENS = 1900, 950
_BRIEFING_BYTES, _RECALL_BYTES = 6400, 2900  # together they stay under the 10,000 that agents take whole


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
    config = hook_config(place)  # the event loop is this hook's own, so nothing else waits for the disk
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((memory := Openable(config)).close)
        if event.kind == "subagent":
            say((await with_runtime(memory, _rules, place.namespace)).text)
            return
        talk = SessionState(Path(), adapter.name, event.conversation)
        with _told(tell):
            states = sessions_folder(Workspace(config))
            file = file_of(states, adapter.name, event.conversation, place.namespace)
            talk = await stack.enter_async_context(locked(file, config.lock_timeout))
        talk.agent, talk.id, talk.namespace = adapter.name, event.conversation, place.namespace
        talk.folder = str(folder)
        is_captured = _is_captured(config, folder, absolute(event.folder))
        heard = Listener(adapter, event, talk, config)
        heard.listen(is_captured)
        talk.corrected |= heard.was_refused or bool(corrections(heard.prompt))

        def save() -> None:
            if talk.file.name:  # otherwise the disk had no room even for its lock
                with _told(tell):
                    talk.save()

        def show(block: ContextBlock) -> None:
            say(block.text)
            talk.shown += sorted(block.shown)
            talk.note_added(config.now(), event.kind, sorted(block.shown))
            save()

        def remind(reminder: Reminder | None) -> None:
            if reminder and config.recall.reminders:
                say(reminder.line)
                talk.corrected, talk.reminded, talk.edits = False, True, 0
                talk.note_added(config.now(), event.kind, [], reminder.reason)
                save()

        save()
        if heard.needs_rules and not talk.compacted:
            show(await with_runtime(memory, _rules, place.namespace))
        if (event.kind == "start" and adapter.briefs_at_start) or (event.kind == "prompt" and talk.compacted):
            block = await with_runtime(memory, _briefing, talk, heard.branch)
            talk.compacted = False
            show(block)
        if event.kind == "prompt":
            remind(_reminder(event, talk))
            if heard.prompt and config.recall.prompts:
                show(await with_runtime(memory, _for_prompt, heard.prompt, talk))
        elif event.kind == "tool":
            if config.recall.tools or (heard.errors and config.recall.reminders):
                block, reminder = await with_runtime(memory, _for_tool, event.call.command, heard, talk)
                if block.text or heard.errors:  # otherwise the state is as it was saved
                    show(block)
                remind(reminder)
            remind(_reminder(event, talk))
        elif talk.waiting and event.kind != "compact" and talk.file.name:
            with _told(tell):
                await with_store(memory, store_waiting, talk)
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


def _reminder(event: Event, talk: SessionState) -> Reminder | None:
    """A turn gets one of these at most."""
    if talk.reminded:
        talk.corrected = False
        return None
    is_committed = event.call.error is None and reminders.is_commit(event.call.command) and talk.edits
    return reminders.ON_CORRECTION if talk.corrected else reminders.ON_COMMIT if is_committed else None


async def _briefing(runtime: Runtime, talk: SessionState, branch: str | None) -> ContextBlock:
    from memweave.context.builder import build_context

    store, scope, budget = await runtime.store(), {"namespace": talk.namespace}, _BRIEFING_TOKENS
    while True:
        block = await build_context(store, runtime.search, None, budget, scope, set(talk.shown), branch)
        if len(block.text.encode()) <= _BRIEFING_BYTES:
            break
        budget = budget * 9 // 10
    is_guided = block.text and runtime.config.recall.reminders
    return block._replace(text=f"{block.text}\n{Reminder('', GOOD_MEMORY).line}") if is_guided else block


async def _rules(runtime: Runtime, namespace: str | None) -> ContextBlock:
    """The part of a briefing that no agent may miss."""
    from memweave.context.briefing import standing
    from memweave.memories.preferences import read_preferences

    store = await runtime.store()
    preferences = await read_preferences(store, None)  # this also indexes changed files
    sections = await standing(store, make_filters(store.config.now(), namespace=namespace), preferences)
    return await asyncio.to_thread(_fitted, sections, _BRIEFING_TOKENS, _BRIEFING_BYTES)


async def _for_prompt(runtime: Runtime, prompt: str, talk: SessionState) -> ContextBlock:
    options = {"namespace": talk.namespace, "min_score": 0, "strategy": "hybrid"}
    query = await asyncio.to_thread(make_query, recall.as_query(prompt), options, runtime.config)
    with collected_caveats() as caveats:
        await _note_own_memories(runtime, query.filters, talk)
        found = await runtime.in_each(
            lambda one: recall.for_prompt(one.searcher, query, prompt, _situation(talk))
        )
    talk.leads, told = dict(found[0].leads), found[0].talk
    if query.question.timing.period and not query.question.has_topic:
        from memweave.context.builder import sessions_asked_for

        told = await sessions_asked_for(await runtime.store(), query.filters, query.question)
    return await asyncio.to_thread(_block, found, told, talk, caveats)


async def _note_own_memories(runtime: Runtime, filters: Filters, talk: SessionState) -> None:
    """No tool call names its session. What an agent stored while only this one ran is known here."""
    async with runtime.searcher.view(replace(filters, via="agent")) as view:
        latest = [record.memory for record in await view.records(Selection(limit=_LATEST))]
    if talk.prompted_at and await asyncio.to_thread(talk.has_run_alone, talk.prompted_at):
        new = itertools.takewhile(lambda memory: memory.id not in talk.latest, latest)
        talk.own += [memory.id for memory in new if memory.author in (None, talk.agent)]
    talk.latest, talk.prompted_at = [memory.id for memory in latest], time.time()


async def _for_tool(
    runtime: Runtime, command: str, heard: Listener, talk: SessionState
) -> tuple[ContextBlock, Reminder | None]:
    filters = make_filters(runtime.config.now(), namespace=talk.namespace)
    errors = [error for error in heard.errors if signature(error)]
    found = await runtime.in_each(
        lambda one: recall.for_tool(one.searcher, filters, command, errors, heard.files, _situation(talk))
    )
    covered = {error for one in found for error in one.covered}
    errors = [error for error in errors if error not in covered and (rule_of(error) or not covered)]
    new = {key: error for error in errors if (key := fact_key(signature(error))) not in talk.errors}
    talk.errors += new
    reminder = await reminders.on_repeated_error(
        runtime.index, filters, session_name(talk.id), [*new.values()]
    )
    return _block(found, {}, talk, []) if runtime.config.recall.tools else ContextBlock(), reminder


def _situation(talk: SessionState) -> recall.Situation:
    return recall.Situation(
        {*talk.shown, *talk.own}, [name for name in talk.recorded if name], talk.files, talk.leads
    )


def _block(
    found: Sequence[recall.Recalled], told: Sections, talk: SessionState, caveats: Sequence[str]
) -> ContextBlock:
    weighed = sorted((pair for one in found for pair in one.lines), key=lambda pair: -pair[0])
    sections = {"Relevant": [line for _, line in weighed[: params.PUSHED_ON_QUESTION]], **told}
    return _fitted(sections, _RECALL_TOKENS, _RECALL_BYTES, known=set(talk.shown), caveats=caveats)


def _fitted(sections: Sections, tokens: int, size: int, **options: Any) -> ContextBlock:
    while len((block := fit(sections, tokens, **options)).text.encode()) > size:
        tokens = tokens * 9 // 10
    return block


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
                elif talk.waiting and (talk.is_finished or talk.waiting[-1].is_answer):
                    await store_waiting(store, talk)
    await expire_turns(store)
