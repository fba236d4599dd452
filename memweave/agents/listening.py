"""Note what an event says in its conversation. This needs no index, so a fault there loses no turn."""

from __future__ import annotations

import collections
import contextlib
import mmap
import os
from pathlib import Path

from memweave.agents.adapter import Adapter, Event
from memweave.agents.conversation import Conversation, Waiting
from memweave.config import MemoryConfig
from memweave.exceptions import StorageError
from memweave.transcripts.cleaning import own_words
from memweave.transcripts.keeping import keepable
from memweave.transcripts.log import ASSISTANT, USER

_CONTINUING = ("resume", "fork")  # after these starts, the model still has all that it was shown
_LONGEST_LOG = 64 << 20  # bytes that can be read well within a hook's time


def listen(adapter: Adapter, event: Event, talk: Conversation, config: MemoryConfig) -> None:
    talk.ended = event.kind == "end"
    if event.kind == "compact" or (event.kind == "prompt" and _has_new_summary(adapter, event, talk)):
        talk.shown, talk.compacted = [], True
    elif event.kind == "start" and event.source not in _CONTINUING:
        talk.shown, talk.compacted = [], False
    if not config.capture.enabled:
        talk.waiting = []
    elif event.kind == "prompt":
        talk.prompted, talk.answered = True, ("", "")
        _add(talk, USER, own_words(event.prompt), event, config)
    elif event.kind == "answer":
        prompt, answer = _exchange(adapter, event, talk)
        _add(talk, USER, prompt, event, config)
        _add(talk, ASSISTANT, answer, event, config)


def _exchange(adapter: Adapter, event: Event, talk: Conversation) -> tuple[str, str]:
    """The turn's answer, and its prompt if no hook has seen that. The log fills in what the event lacks."""
    prompt, answer = "" if talk.prompted else own_words(event.prompt), own_words(event.answer)
    if (talk.prompted or prompt) and answer and not adapter.answers_hold_remarks:
        return prompt, answer
    from memweave.transcripts.formats import read_file

    logged: dict[str, str] = {}
    with contextlib.suppress(OSError, StorageError):
        if os.path.isfile(event.transcript) and os.path.getsize(event.transcript) <= _LONGEST_LOG:
            last = collections.deque(read_file(Path(event.transcript), adapter.name)[1], 2)
            logged = {said.role: said.text for said in last if said.role == USER or said is last[-1]}
    final = logged.get(ASSISTANT, "")  # an earlier turn's, if the log lags behind
    is_final = bool(final) and (not event.answer or "".join(answer.split()).endswith("".join(final.split())))
    return prompt or ("" if talk.prompted else logged.get(USER, "")), final if is_final else answer


def _add(talk: Conversation, role: str, words: str, event: Event, config: MemoryConfig) -> None:
    if text := keepable(words, config):
        # Another prompt may have come in before this answer.
        own = [
            place
            for place, waiting in enumerate(talk.waiting, 1)
            if event.turn and waiting.turn == event.turn
        ]
        place = own[-1] if own and role == ASSISTANT else len(talk.waiting)
        talk.waiting.insert(place, Waiting(role, text, config.now().isoformat(), event.turn))


def _has_new_summary(adapter: Adapter, event: Event, talk: Conversation) -> bool:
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
