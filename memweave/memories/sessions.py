"""List the sessions that were captured or imported, and open one."""

from __future__ import annotations

import asyncio
import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from memweave.core import validation
from memweave.core.filters import Filters, is_recorded
from memweave.core.records import Selection
from memweave.exceptions import MemoryNotFoundError
from memweave.search.ranking.similarity import content_terms
from memweave.text.display import storable
from memweave.transcripts.turns import ChatExchange, by_session, session_name, spoken
from memweave.types import EPISODIC, AgentExchange, AgentSession, HookAddition, Memory
from memweave.workspace.citations import applies_to, path_globs
from memweave.workspace.session_state import sessions_of

if TYPE_CHECKING:
    from memweave.memories.store import Store

_GOAL_CHARS, _OUTCOME_CHARS = 200, 300
_LEAST_TERMS = 3  # of a prompt or an answer that tells what a session was about


async def list_sessions(
    store: Store, filters: Filters, branch: str | None, path: str | None
) -> list[AgentSession]:
    """The newest first. A session of several days is described by the days that pass the filters."""
    validation.require(isinstance(branch, str | None), "branch", "a string", branch)
    globs = await asyncio.to_thread(path_globs, store.workspace.root, [path] if path else [])
    await store.indexer.sync()
    turns = await _turns(store, filters, Selection())

    def is_wanted(session: Sequence[ChatExchange]) -> bool:
        own = [turn for exchange in session for turn in exchange.turns]
        is_on_branch = not branch or any(turn.branch == branch for turn in own)
        return is_on_branch and (not globs or any(applies_to(globs, p) for turn in own for p in turn.paths))

    return await asyncio.to_thread(lambda: list(map(_summary, filter(is_wanted, by_session(turns)))))


async def open_session(store: Store, filters: Filters, name: str) -> AgentSession:
    """`name` is the id of the session, or of one of its turns."""
    validation.nonempty_text("the id", name)
    await store.indexer.sync()
    named = await _turns(store, filters, Selection(ids=(storable(name).strip(),)))
    origin = named[0].origin or "" if named else session_name(name)
    if not (sessions := by_session(await _turns(store, filters, Selection(origins=(origin,))))):
        raise MemoryNotFoundError(f"no session {name[:70]!r} in this scope; `mem sessions` shows their ids")
    states = await asyncio.to_thread(lambda: list(sessions_of(store.workspace)))
    added = [added for talk in states if session_name(talk.id) == origin for added in talk.added]
    ids = tuple({name for addition in added for name in addition.names})
    anywhere = replace(filters, type=None, since=None, until=None)
    found = await store.catalog.records(
        anywhere, Selection(("memory", "prose"), ("active", "forgotten"), ids)
    )
    memories = {record.memory.id: record.memory for record in found}
    additions = (
        HookAddition(dt.datetime.fromisoformat(at), event, tuple(filter(None, map(memories.get, names))), why)
        for at, event, names, why in added
    )
    return replace(
        _summary(sessions[0]), exchanges=tuple(map(_exchange, sessions[0])), added=tuple(additions)
    )


async def _turns(store: Store, filters: Filters, selection: Selection) -> list[Memory]:
    found = await store.catalog.records(replace(filters, type=EPISODIC), selection)
    return [record.memory for record in found if is_recorded(record.memory) and record.memory.origin]


def _summary(session: Sequence[ChatExchange]) -> AgentSession:
    turns = [turn for exchange in session for turn in exchange.turns]
    times = [turn.at for turn in turns if turn.at]
    own = [exchange for exchange in session if not exchange.is_scheduled] or session
    return AgentSession(
        id=turns[0].origin or "",
        agent=turns[0].author or turns[0].agent,
        start=min(times, default=None),
        end=max(times, default=None),
        branch=next((turn.branch for turn in reversed(turns) if turn.branch), None),
        goal=_first_telling([exchange.prompt for exchange in own], _GOAL_CHARS),
        outcome=_first_telling([exchange.answer for exchange in reversed(own)], _OUTCOME_CHARS),
        files=tuple(dict.fromkeys(path for turn in turns for path in turn.paths)),
    )


def _first_telling(turns: Sequence[Memory | None], most: int) -> str:
    texts = [spoken(turn.text) for turn in turns if turn]
    telling = (text for text in texts if len(content_terms(text[:most])) >= _LEAST_TERMS)
    text = " ".join(next(telling, texts[0] if texts else "").split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _exchange(exchange: ChatExchange) -> AgentExchange:
    turns = exchange.turns
    return AgentExchange(
        at=turns[0].at,
        prompt=spoken(exchange.prompt.text) if exchange.prompt else "",
        answer="\n\n".join(spoken(answer.text) for answer in exchange.answers),
        refusals=tuple(spoken(turn.text) for turn in exchange.refusals),
        branch=next((turn.branch for turn in reversed(turns) if turn.branch), None),
        files=exchange.files,
        failed=tuple(dict.fromkeys(failure for turn in turns for failure in turn.failed)),
        ids=tuple(turn.id for turn in turns),
    )
