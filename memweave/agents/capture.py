"""Follow a session through its events, and store its exchanges as an import of its log would."""

from __future__ import annotations

import collections
import contextlib
import datetime as dt
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from memweave.agents.adapters.base import Adapter, Event
from memweave.agents.log_tail import new_records
from memweave.config import MemoryConfig
from memweave.core.filters import make_filters
from memweave.core.records import Work
from memweave.core.request_context import absolute
from memweave.exceptions import StorageError
from memweave.transcripts.agent_logs import claude_refusals
from memweave.transcripts.base import ASSISTANT, USER, Message
from memweave.transcripts.sanitize import MASK, PrivateWords, keepable, own_words
from memweave.workspace.git import checkout_of
from memweave.workspace.session_state import PendingTurn, SessionState

if TYPE_CHECKING:
    from memweave.memories.store import Store

_CONTINUING = (
    "resume",
    "fork",
)  # after these starts, the model has its talk, but perhaps not what hooks added
_LONGEST_LOG = 64 << 20  # bytes that can be read well within a hook's time
_RECORDED_KEPT = 50  # ids; more than a session says within the time in which two turns can be taken for one
_LAG_SECONDS = 2.0  # by which a log may be behind the event
_FILES_KEPT = 100


class Listener:
    """Takes one event into its session's state. This reads the disk, so use it in a thread."""

    def __init__(self, adapter: Adapter, event: Event, talk: SessionState, config: MemoryConfig) -> None:
        self._adapter, self._event, self._talk, self._config = adapter, event, talk, config
        self._private = PrivateWords(talk.id, talk.private)
        self._folder = Path(os.path.realpath(absolute(event.folder)))
        checkout = checkout_of(self._folder)
        self._root = checkout.top if checkout else Path(talk.folder)
        self.branch = checkout.branch if checkout else None
        # What the event has brought:
        self.prompt = ""
        self.files: tuple[str, ...] = ()
        self.errors: list[str] = []
        self.was_refused = self.needs_rules = False

    def listen(self, is_captured: bool) -> None:
        event, talk = self._event, self._talk
        talk.ended = event.kind == "end"
        self._read_log()
        if event.kind == "compact":
            talk.forget_context(compacted=True)
        elif event.kind == "start":
            talk.forget_context(compacted=not self._adapter.briefs_at_start)
            talk.started = True
            talk.shown += talk.recorded if event.source in _CONTINUING else []
        elif event.kind == "prompt":
            self._hear_prompt()
        elif event.kind == "tool":
            self._hear_tool()
        elif event.kind == "answer" and not talk.muted:
            self._hear_answer()
        talk.private = self._private.digests
        if not is_captured:
            talk.drop_waiting()

    def _read_log(self) -> None:
        """No event tells of a refused call, nor of every compaction."""
        adapter, event, talk = self._adapter, self._event, self._talk
        is_first = not (talk.prompted or talk.log_read)  # of a resumed log; what it holds is not of this turn
        records, talk.log_read = new_records(event.transcript, talk.log_read, adapter.log_cue)
        if records and adapter.cue_is_summary:
            talk.forget_context(compacted=True)
        for refusal in () if is_first else (text for record in records for text in claude_refusals(record)):
            self.was_refused = True
            if not talk.muted:
                self._add(USER, own_words(refusal, self._private), is_refusal=True)

    def _hear_prompt(self) -> None:
        event, talk = self._event, self._talk
        self.prompt, name = own_words(event.prompt, self._private), event.turn or event.sent
        is_waiting = bool(talk.waiting) and talk.waiting[-1][:2] == (
            USER,
            keepable(self.prompt, self._config),
        )
        is_repeat = bool(name) and name == talk.last_prompt and is_waiting
        talk.compacted |= not (talk.prompted or self._adapter.briefs_at_start)
        self.needs_rules, talk.started = self._adapter.may_drop_start and talk.started, False
        talk.prompted, talk.last_prompt, talk.answered, talk.muted = True, name, ("", ""), False
        if not is_repeat:
            talk.end_exchange()
            talk.work, talk.reminded = Work(self.branch), False
            self._add(USER, self.prompt)

    def _hear_tool(self) -> None:
        call, talk = self._event.call, self._talk
        self.files = call.paths(self._folder, self._root) if call.error is None else ()
        self.errors = call.errors(self._private)
        talk.files = list(dict.fromkeys([*self.files, *talk.files]))[:_FILES_KEPT]
        talk.edits += call.is_edit and bool(self.files)
        if not talk.muted:
            talk.work = talk.work.plus(call.work(self._folder, self._root, self._private))
            self._add(ASSISTANT, own_words(call.plan, self._private, is_answer=True), is_plan=True)

    def _hear_answer(self) -> None:
        event, talk = self._event, self._talk
        prompt, answer = self._exchange()
        if event.is_continued and self._adapter.continues_by_prompt:
            talk.waiting = (
                talk.waiting[:-1] if talk.waiting and talk.waiting[-1].role == USER else talk.waiting
            )
        elif not (event.turn and event.turn == talk.answered[0]):  # an earlier answer has brought it
            self._add(USER, prompt)
        talk.work = talk.work.plus(Work(self.branch))
        self._add(ASSISTANT, answer)

    def _exchange(self) -> tuple[str, str]:
        """The answer, and its prompt if no hook has seen that. The log fills in what the event lacks."""
        adapter, event, talk, private = self._adapter, self._event, self._talk, self._private
        prompt = "" if talk.prompted else own_words(event.prompt, private)
        answer = own_words(event.answer, private, is_answer=True)
        if (talk.prompted or prompt) and answer and not adapter.answers_hold_remarks:
            return prompt, answer
        logged, deadline = self._logged(), time.monotonic() + _LAG_SECONDS
        while adapter.answers_only_in_log and not self._is_current(logged):
            if time.monotonic() > deadline:
                return prompt, ""
            time.sleep(_LAG_SECONDS / 20)
            logged = self._logged()
        final = private.masked(logged.get(ASSISTANT, ""))  # an earlier turn's, if the log lags behind
        # Only the log knows the private passage of a prompt that no hook has seen, and has masked it.
        ending = "".join(final.rpartition(MASK)[2].split())
        is_final = bool(final) and (not event.answer or "".join(answer.split()).endswith(ending))
        return prompt or ("" if talk.prompted else logged.get(USER, "")), final if is_final else answer

    def _is_current(self, logged: dict[str, str]) -> bool:
        """Whether the log has got as far as the answer to the prompt that waits."""
        asked = [turn.text for turn in self._talk.waiting if turn.role == USER][-1:]
        return ASSISTANT in logged and asked in ([], [keepable(logged.get(USER, ""), self._config)])

    def _logged(self) -> dict[str, str]:
        """The log's last prompt, and its answer if that has been written, by their roles."""
        from memweave.transcripts.formats import FORMATS, read_file

        name, log = self._adapter.name, self._event.transcript
        with contextlib.suppress(OSError, StorageError):
            if name in FORMATS and os.path.isfile(log) and os.path.getsize(log) <= _LONGEST_LOG:
                last = collections.deque(
                    (said for said in read_file(Path(log), name)[1] if not said.is_refusal), 2
                )
                return {said.role: said.text for said in last if said.role == USER or said is last[-1]}
        return {}

    def _add(self, role: str, words: str, *, is_refusal: bool = False, is_plan: bool = False) -> None:
        if not (words and (text := keepable(words, self._config))):
            return
        talk, is_final = self._talk, role == ASSISTANT and not is_plan
        name = "" if is_refusal or is_plan else self._event.turn
        # Another prompt may have come in before this answer.
        later = (
            [n for n, turn in enumerate(talk.waiting) if turn.turn and turn.role == USER] if is_final else []
        )
        own = [n for n in later if talk.waiting[n].turn == name]
        place = next((n for n in later if own and n > own[-1]), len(talk.waiting))
        work = talk.work if is_final and place == len(talk.waiting) else Work()
        talk.waiting.insert(
            place, PendingTurn(role, text, self._config.now().isoformat(), name, is_refusal, work)
        )


async def store_waiting(store: Store, talk: SessionState) -> None:
    from memweave.memories.chats import capture_turns, turn_request  # a prompt need not import these
    from memweave.memories.rule_proposals import propose_rules

    talk.end_exchange()
    filters = make_filters(None, namespace=talk.namespace)
    # An agent may answer more than once in a turn, and only its last answer is kept.
    answers = {turn.turn: turn for turn in talk.waiting if turn.role == ASSISTANT and turn.turn}
    waiting = [
        turn for turn in talk.waiting if turn.role != ASSISTANT or answers.get(turn.turn, turn) is turn
    ]
    requests = [
        turn_request(
            Message(talk.id, turn.role, turn.text, None, 0, is_refusal=turn.is_refusal, work=turn.work),
            dt.datetime.fromisoformat(turn.at),
            talk.agent,
            "chat",
            filters,
        )
        for turn in waiting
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
    await propose_rules(store, filters, ids)
