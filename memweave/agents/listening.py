"""Note what an event says in its conversation. This needs no index, so a fault there loses no turn."""

from __future__ import annotations

import collections
import contextlib
import mmap
import os
from pathlib import Path

from memweave.agents.adapter import Adapter, Event
from memweave.config import MemoryConfig
from memweave.exceptions import StorageError
from memweave.text.private_words import MASK, PrivateWords
from memweave.transcripts.cleaning import own_words
from memweave.transcripts.keeping import keepable
from memweave.transcripts.log import ASSISTANT, USER
from memweave.workspace.sessions import SessionState, Waiting

_CONTINUING = ("resume", "fork")  # after these starts, the model still has all that it was shown
_LONGEST_LOG = 64 << 20  # bytes that can be read well within a hook's time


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
        talk.waiting.insert(place, Waiting(role, text, config.now().isoformat(), event.turn))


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
