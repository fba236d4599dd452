"""Store captured and imported turns, each once, and delete old captured ones.

A turn's id comes from its session and its place in it. Prompts have even places, and answers odd ones. A hook
and a log can count differently, as when the hooks came in the middle of a session. So a log is aligned with
what is stored by its words, and the turns around an erased one show which turn of the log it was.
"""

from __future__ import annotations

import asyncio
import datetime as dt
import hashlib
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from memweave.config import MemoryConfig
from memweave.core.filters import Filters, is_chat, is_recorded
from memweave.core.paths import chat_file, is_chat_file, series_of
from memweave.core.records import ANY_STATUS, Selection
from memweave.markdown.note import ID_ALPHABET, short_id
from memweave.memories.request import Request, scope_opening
from memweave.memories.store import Store, Transaction
from memweave.text.fingerprint import fact_key
from memweave.text.tokenizer import UNSPACED
from memweave.transcripts.base import Message
from memweave.transcripts.exports import without_markers
from memweave.transcripts.turns import ANSWER, REFUSAL, in_order, session_name
from memweave.types import EPISODIC, Memory, Via
from memweave.workspace.tombstones import (
    CONVERSATION,
    NONE,
    PurgeWatch,
    Tombstone,
    add_tombstones,
    read_tombstones,
)
from memweave.workspace.transaction import ChangeSet
from memweave.workspace.workspace import Workspace

_IDS = len(ID_ALPHABET) ** 8
_STRIDE = 0x9E3779B97F  # odd, so that an id gives its place back; large, so that neighbours look unlike
_PLACES = 1 << 22  # a turn whose place is taken by another gets the id of that place plus a multiple of this
_SAME_SECONDS = 120  # an older mark has only the minute, and a hook runs a little after the log's time
_DRIFT = 2  # places by which a turn that has no matching time may be off
_ALIKE = 0.5  # the share of words that an edited turn keeps
_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_LEFT_OUT = re.compile(r"\[(?:REDACTED[\w ]*|private|code left out)\]|\w*…$")

_FILE_BYTES, _MARK_BYTES = 200_000, 120


def session_key(user: str | None, agent: str | None, namespace: str | None, name: str) -> str:
    """It has the form of an id, and ends the names of the session's files."""
    return short_id(hashlib.sha256(json.dumps([user, agent, namespace, name]).encode()).digest())


def key_of(turn: Memory) -> str:
    return session_key(turn.user, turn.agent, turn.namespace, turn.origin or "")


def next_place(last: int, *, is_answer: bool) -> int:
    """The first turn follows the place -1."""
    return last + 1 if (last + 1) % 2 == is_answer else last + 2


def is_same_time(one: float | None, other: float | None) -> bool:
    return one is not None and other is not None and abs(one - other) < _SAME_SECONDS


class Logged(NamedTuple):
    """A turn as a log has it."""

    place: int
    text: str
    at: float | None  # None if the log has no times


class Slot(NamedTuple):
    """A turn that is stored, or that was erased if it has no `memory`."""

    place: int
    at: float
    via: str
    memory: Memory | None
    is_exact: bool  # its place is the log's own


class ChatSession:
    def __init__(self, key: str, stored: Iterable[Memory], tombstones: Iterable[Tombstone]) -> None:
        self.key, self.slots = key, list[Slot]()
        turns = in_order(stored)
        self._taken = {turn.id for turn in turns}
        self.erased_until = 0.0
        for tombstone in (tombstone for tombstone in tombstones if tombstone.session == key):
            if tombstone.kind == CONVERSATION:
                self.erased_until = max(self.erased_until, tombstone.at)
            elif tombstone.id not in self._taken and (place := self._place_of(tombstone.id)) is not None:
                self._taken.add(tombstone.id)
                self.slots.append(Slot(place, tombstone.at, tombstone.kind, None, tombstone.kind == "import"))
        erased, last = {slot.place for slot in self.slots}, -1
        for turn in turns:
            place, is_exact = self._place_of(turn.id), turn.via == "import"
            if place is None:  # version 1.1 made the id from the words, so the order has to tell
                first = next_place(last, is_answer=turn.text.startswith(ANSWER))
                place = last = next(n for n in itertools.count(first, 2) if n not in erased)
                is_exact = False
            self.slots.append(
                Slot(place, turn.at.timestamp() if turn.at else 0, turn.via or "", turn, is_exact)
            )

    def take(self, place: int) -> str:
        """Give out the id for a new turn at this place."""
        ids = _ids_at(self.key, itertools.count(place, _PLACES))
        self._taken.add(name := next(name for name in ids if name not in self._taken))
        return name

    def append(self, at: float, *, is_answer: bool) -> str:
        """Give out the id for a turn that follows all others."""
        place = next_place(max((slot.place for slot in self.slots), default=-1), is_answer=is_answer)
        self.slots.append(Slot(place, at, "chat", None, False))
        return self.take(place)

    def tombstones(self, ids: Collection[str]) -> list[Tombstone]:
        """For those of the stored turns that are to go. An id that was made from the words is not kept."""
        found = []
        for slot in self.slots:
            if slot.memory and slot.memory.id in ids:
                is_placed = self._place_of(slot.memory.id) is not None
                name = slot.memory.id if is_placed else self.take(slot.place)
                found.append(Tombstone(name, self.key, slot.at, slot.via if is_placed else "chat"))
        return found

    def align(self, log: Sequence[Logged]) -> tuple[list[Logged], list[Logged]]:
        """Return the turns that are new, and those that were erased. `log` may be a later part of one."""
        unmatched = {turn.place: turn for turn in log}
        slots = [slot for slot in self.slots if slot.place >= log[0].place or log[0].place <= 1]
        slots, shifts = _match_words(slots, unmatched)
        seen = self._imported_up_to(log)
        erased = [
            unmatched.pop(place) for place in seen - {slot.place for slot in slots} if place in unmatched
        ]
        for slot in slots:
            turn = _counterpart(slot, unmatched, shifts)
            if turn and (slot.memory is None or _is_edit_of(slot, turn, is_same_talk=bool(shifts))):
                del unmatched[turn.place]
                erased += [] if slot.memory else [turn]
        erased += [turn for turn in unmatched.values() if turn.at and turn.at <= self.erased_until]
        return [turn for turn in unmatched.values() if not turn.at or turn.at > self.erased_until], erased

    def _imported_up_to(self, log: Sequence[Logged]) -> set[int]:
        """The places that an earlier import of this log has passed.

        A turn that is missing there was deleted in an editor, or was another session's.
        """
        times, texts = {t.place: t.at for t in log}, {t.place: t.text for t in log}
        passed = (
            slot.place
            for slot in self.slots
            if slot.is_exact and is_same_time(slot.at, times.get(slot.place))
            if slot.memory is None or plain(slot.memory.text) == plain(texts[slot.place])
        )
        last = max(passed, default=0)
        return {place for place in times if place < last}

    def _place_of(self, name: str) -> int | None:
        if name == NONE or len(name) != len(self.key) or not set(name) <= set(ID_ALPHABET):
            return None
        place = ((_number(name) - _number(self.key)) * pow(_STRIDE, -1, _IDS) - 1) % _IDS
        return place % _PLACES if place < 16 * _PLACES else None


def plain(text: str) -> str:
    """Version 1.1 kept the markers of ChatGPT's export."""
    return " ".join((text if text.isascii() else without_markers(text)).split())


def _ids_at(key: str, places: Iterable[int]) -> Iterator[str]:
    first = _number(key)
    for number in ((first + (place + 1) * _STRIDE) % _IDS for place in places):
        yield "".join([ID_ALPHABET[number >> shift & 31] for shift in range(35, -1, -5)])


def _number(name: str) -> int:
    return sum(ID_ALPHABET.index(letter) << 5 * power for power, letter in enumerate(reversed(name)))


def _match_words(slots: Sequence[Slot], unmatched: dict[int, Logged]) -> tuple[list[Slot], dict[int, int]]:
    """Take out of `unmatched` a turn for each stored one with its words.

    Returns the other slots, and for each matched place how much further on the log has that turn.
    """
    rest, shifts = [], {}
    for slot in slots:
        turn = unmatched.get(slot.place)
        if turn and slot.is_exact and slot.memory and plain(slot.memory.text) == plain(turn.text):
            del unmatched[slot.place]
            shifts[slot.place] = 0
        else:
            rest.append(slot)
    by_text = defaultdict(list)
    for turn in unmatched.values() if rest else ():
        by_text[plain(turn.text)].append(turn)

    def twins_of(slot: Slot) -> list[Logged]:
        return by_text[plain(slot.memory.text)] if slot.memory else []

    left = []
    # Words that were said once show where the others are.
    for slot in sorted(rest, key=lambda slot: len(twins_of(slot))):
        if twins := [turn for turn in twins_of(slot) if turn.place in unmatched and _may_be(slot, turn)]:
            turn = _nearest(slot, twins, _expected(slot, shifts)) if twins[1:] else twins[0]
            shifts[slot.place] = unmatched.pop(turn.place).place - slot.place
        else:
            left.append(slot)
    return left, shifts


def _counterpart(slot: Slot, unmatched: dict[int, Logged], shifts: dict[int, int]) -> Logged | None:
    """The log's turn for a slot whose words are no help."""
    expected = _expected(slot, shifts)
    turn = unmatched.get(expected)
    if slot.is_exact or (turn and is_same_time(slot.at, turn.at)):
        return turn if turn and _may_be(slot, turn) else None
    candidates = [
        turn
        for turn in unmatched.values()
        if turn.place % 2 == slot.place % 2
        and (is_same_time(slot.at, turn.at) or abs(turn.place - expected) <= _DRIFT)
    ]
    return _nearest(slot, candidates, expected) if candidates else None


def _expected(slot: Slot, shifts: dict[int, int]) -> int:
    if slot.is_exact or not shifts:
        return slot.place
    if near := shifts.keys() & {slot.place - 1, slot.place + 1}:
        return slot.place + shifts[min(near)]
    return slot.place + shifts[min(shifts, key=lambda place: abs(place - slot.place))]


def _nearest(slot: Slot, turns: Sequence[Logged], expected: int) -> Logged:
    return min(turns, key=lambda turn: (not is_same_time(slot.at, turn.at), abs(turn.place - expected)))


def _may_be(slot: Slot, turn: Logged) -> bool:
    """An imported turn has its log's time. Another time means another file with the same name."""
    return slot.via != "import" or turn.at is None or is_same_time(slot.at, turn.at)


def _is_edit_of(slot: Slot, turn: Logged, *, is_same_talk: bool) -> bool:
    """Whether a stored turn is the log's, corrected by someone, or cut or redacted in another way."""
    assert slot.memory
    stored, logged = (set(_WORD.findall(_LEFT_OUT.sub("", text))) for text in (slot.memory.text, turn.text))
    if slot.memory.rev > 1 or (slot.memory.text.endswith("…") and stored <= logged):
        return True
    if slot.via == "chat":  # a hook's session has no namesake
        return len(stored & logged) > _ALIKE * min(len(stored), len(logged))
    return is_same_talk and (stored <= logged or (logged <= stored and bool(_LEFT_OUT.search(turn.text))))


class Imported(NamedTuple):
    """A turn of a log, or a fact of an export, which is a session of its own."""

    request: Request
    place: int
    is_timed: bool  # the log says when it was said
    source: int  # the number of its file

    @property
    def logged(self) -> Logged:
        return Logged(self.place, self.request.text, self.request.at.timestamp() if self.is_timed else None)


def turn_request(said: Message, at: dt.datetime, author: str, via: Via, filters: Filters) -> Request:
    """`said.text` must have passed through `keepable`. The request gets its id when it is stored."""
    name, owner = session_name(said.conversation), (filters.user, filters.agent)
    text = f"{session_name(said.role).title()}: {said.text}"
    values: dict[str, Any] = {"src": name, "via": via, "author": None if filters.agent else author}
    values |= said.work._asdict() | {"why": REFUSAL if said.is_refusal else None}
    file = chat_file(at.date(), author, session_key(*owner, filters.namespace, name), *owner)
    return Request(text, replace(filters, type=EPISODIC), owner, at, values, file, None, ())


async def capture_turns(
    store: Store, turns: Sequence[Request], recorded: Collection[str], instead_of: Collection[str] = ()
) -> list[str]:
    """Add turns to the end of their session. Return the id of each, or "" for one that was erased.

    `recorded` has the ids of the session's last turns, whose words may well be said again.
    `instead_of` has the ids of captured answers that one of the turns supersedes.
    """
    async with store.transaction() as tx:
        key = _key(turns[0])
        stored = (await _turns_of(store, turns))[key]
        outdated = [turn for turn in stored if turn.id in instead_of and turn.status == "active"]
        stored = [turn for turn in stored if turn not in outdated]
        session = ChatSession(key, stored, await asyncio.to_thread(read_tombstones, store.workspace, [key]))
        ids: list[str] = []
        new: list[Request] = []
        for turn in turns:
            if turn.at.timestamp() <= session.erased_until:
                ids.append("")
            elif twin := _stored_already(turn, session, {*recorded, *ids}):
                ids.append(twin)
            else:
                ids.append(session.append(turn.at.timestamp(), is_answer=turn.text.startswith(ANSWER)))
                new.append(replace(turn, id=ids[-1]))
        await _write(tx, new, outdated)
    return ids


async def store_imported(
    store: Store, lines: Sequence[Imported], purges: PurgeWatch, *, dry_run: bool
) -> tuple[list[Request], int]:
    """Write the lines that were never stored. Return those, and how many others were erased."""
    async with store.transaction(dry_run=dry_run) as tx:
        for user, agent in {line.request.owner for line in lines}:
            await asyncio.to_thread(purges.check, user, agent, None)
        requests = [line.request for line in lines]
        facts = await asyncio.to_thread(lambda: tuple({fact_key(request.text) for request in requests}))
        twins = await _stored(store, Selection(statuses=ANY_STATUS, facts=facts))
        stored = await _turns_of(store, requests, await asyncio.to_thread(_passed, lines))
        new, erased = await asyncio.to_thread(_unknown, store.workspace, lines, stored, twins)
        if not dry_run:
            await _write(tx, new)
    return new, erased


async def expire_turns(store: Store) -> None:
    """Delete the captured turns that are older than `capture.retention`."""
    config = store.workspace.config
    if (kept_for := config.capture.kept_for) is None:
        return
    now = config.now()
    async with store.transaction() as tx:
        old = Filters(all_scopes=True, via="chat", until=(now - kept_for).date())
        records = await store.catalog.records(old, Selection(statuses=ANY_STATUS))
        over = [r.memory for r in records if is_past_retention(r.memory, now.timestamp(), config)]
        origins = tuple({turn.origin or "" for turn in over})
        every = await _stored(store, Selection(statuses=ANY_STATUS, origins=origins)) if over else []

        def change(edit: ChangeSet) -> None:
            _remove(edit, over)
            delete_emptied(edit, {memory.path for memory in over})
            add_tombstones(store.workspace, tombstones_for(store.workspace, over, every))

        await tx.apply(change)


async def _write(tx: Transaction, new: Sequence[Request], outdated: Sequence[Memory] = ()) -> None:
    def change(edit: ChangeSet) -> None:
        _remove(edit, outdated)
        sizes: dict[str, int] = {}
        for request in new:
            draft = edit.findable(_with_room(edit, request, sizes), scope_opening(request.owner))
            draft.add(request.entry(), request.owner)

    if new:
        await tx.apply(change, about=outdated)


def _passed(lines: Sequence[Imported]) -> tuple[str, ...]:
    """The ids before the place where these lines go on with a long conversation. `align` needs none."""
    starts = {_key(line.request): line.place for line in sorted(lines, key=lambda line: -line.place)}
    return tuple(name for key, start in starts.items() if start > 1 for name in _ids_at(key, range(start)))


async def _turns_of(
    store: Store, requests: Iterable[Request], other_than: tuple[str, ...] = ()
) -> dict[str, list[Memory]]:
    """What the sessions of these requests hold, by the key of each."""
    origins = tuple({request.values["src"] for request in requests})
    wanted = Selection(statuses=ANY_STATUS, origins=origins, other_than=other_than)
    return _by_session(await _stored(store, wanted))


async def _stored(store: Store, selection: Selection) -> list[Memory]:
    return [record.memory for record in await store.catalog.records(Filters(all_scopes=True), selection)]


def tombstones_for(workspace: Workspace, going: Iterable[Memory], every: Iterable[Memory]) -> list[Tombstone]:
    """For the captured and imported lines among `going`. `every` has all lines of their sessions."""
    gone, stored = _by_session(going), _by_session(every)
    known = _grouped(read_tombstones(workspace, gone)) if gone else {}
    return [
        tombstone
        for key, turns in gone.items()
        for tombstone in ChatSession(key, stored[key], known.get(key, ())).tombstones(
            {turn.id for turn in turns}
        )
    ]


def is_past_retention(memory: Memory, now: float, config: MemoryConfig) -> bool:
    kept_for = config.capture.kept_for
    if kept_for is None or memory.via != "chat" or memory.pinned or memory.at is None:
        return False
    return memory.at.timestamp() < now - kept_for.total_seconds()


def delete_emptied(edit: ChangeSet, paths: Collection[str]) -> tuple[str, ...]:
    """Delete those of our chat files from which this edit takes the last line."""
    emptied = tuple(path for path in sorted(paths) if is_chat_file(path) and edit.draft(path).leaves_nothing)
    for path in emptied:
        edit.draft(path).whole = (None,)
    return emptied


def _key(request: Request, name: str | None = None) -> str:
    name = request.values["src"] if name is None else name
    return session_key(*request.owner, request.filters.namespace, name)


def _by_session(memories: Iterable[Memory]) -> dict[str, list[Memory]]:
    sessions = defaultdict(list)
    for memory in filter(is_recorded, memories):
        sessions[key_of(memory)].append(memory)
    return sessions


def _grouped(tombstones: Iterable[Tombstone]) -> dict[str, list[Tombstone]]:
    sessions = defaultdict(list)
    for tombstone in tombstones:
        sessions[tombstone.session].append(tombstone)
    return sessions


def _stored_already(turn: Request, session: ChatSession, recorded: Collection[str]) -> str | None:
    """An import may have been quicker, a hook may have been killed, or an answer is reported twice."""
    last = max(session.slots, key=lambda slot: slot.place, default=None)
    for slot in session.slots:
        if slot.memory and is_same_time(slot.at, turn.at.timestamp()):
            is_free = slot.memory.id not in recorded or (slot is last and turn.text.startswith(ANSWER))
            if is_free and plain(slot.memory.text) == plain(turn.text):
                return slot.memory.id
    return None


def _unknown(
    workspace: Workspace, lines: Sequence[Imported], stored: dict[str, list[Memory]], twins: Sequence[Memory]
) -> tuple[list[Request], int]:
    """The requests of the new lines, with their ids, and the number of those that were erased."""
    logs: dict[tuple[int, str], list[Imported]] = defaultdict(list)
    for line in lines:
        logs[line.source, _key(line.request)].append(line)
    unnamed = {_key(line.request, "") for line in lines if line.request.type != EPISODIC}
    erased = _grouped(read_tombstones(workspace, {*(key for _, key in logs), *map(key_of, twins), *unnamed}))
    by_words: dict[object, list[Memory]] = defaultdict(list)
    for twin in twins:
        by_words[fact_key(twin.text), twin.user, twin.agent, twin.namespace].append(twin)
    new, skipped = [], 0
    for (_, key), log in logs.items():
        session = ChatSession(key, stored[key], erased.get(key, ()))
        unknown, gone = session.align([line.logged for line in log])
        held = _held_elsewhere(log, key, by_words, erased)
        wanted = {turn.place for turn in unknown} - held
        skipped += len({turn.place for turn in gone} - held)
        for line in (line for line in log if line.place in wanted):
            new.append(request := replace(line.request, id=session.take(line.place)))
            stored[key].append(memory := _planned(request))  # the next file may be a copy or a fork
            by_words[_words(request)].append(memory)
    return new, skipped


def _held_elsewhere(
    log: Sequence[Imported],
    key: str,
    by_words: Mapping[object, list[Memory]],
    erased: Mapping[str, list[Tombstone]],
) -> set[int]:
    """The places of a log's first turns, if another session has or had them too.

    A resumed or forked session repeats its earlier turns under another name, with their times.
    """
    first = log[0].request
    # This is a fact, which version 1.1 stored under no name.
    if first.type != EPISODIC or not is_chat_file(first.place()[0]):
        was_erased = any(is_same_time(t.at, log[0].logged.at) for t in erased.get(_key(first, ""), ()))
        return {log[0].place} if was_erased or by_words.get(_words(first)) else set()
    twins = [
        [
            twin
            for twin in by_words.get(_words(line.request), ())
            if is_chat(twin) and twin.origin != first.values["src"] and twin.at
            if is_same_time(twin.at.timestamp(), line.request.at.timestamp())
        ]
        for line in log
    ]
    parents = {key_of(twin) for found in twins for twin in found}
    times = [tombstone.at for parent in parents for tombstone in erased.get(parent, ())]
    used: set[str] = set()
    held = set()
    for line, found in zip(log, twins, strict=True):
        if twin := next((twin for twin in found if twin.id not in used), None):
            used.add(twin.id)
        elif said := [at for at in times if is_same_time(at, line.logged.at)]:
            times.remove(said[0])
        else:
            break
        held.add(line.place)
    return held


def _words(request: Request) -> object:
    return fact_key(request.text), *request.owner, request.filters.namespace


def _planned(request: Request) -> Memory:
    scope = (request.type, *request.owner, request.filters.namespace)
    memory = Memory(request.id, request.text, request.place()[0], 0, 0, *scope, at=request.at)
    return replace(memory, origin=request.values["src"], via="import")


def _with_room(edit: ChangeSet, request: Request, sizes: dict[str, int]) -> str:
    """The request's file, or the next in its series once that is full."""
    for path in series_of(edit.privacy.place(request.place()[0], request.owner)):
        if path not in sizes:
            file = edit.workspace.locate(path)
            sizes[path] = file.stat().st_size if file.is_file() else 0
        if sizes[path] < _FILE_BYTES:
            break
    sizes[path] += len(request.text) + _MARK_BYTES
    return path


def _remove(edit: ChangeSet, memories: Sequence[Memory]) -> None:
    for memory in memories:
        draft = edit.draft(memory.path)
        for part in draft.find(memory.id):
            if part.memory.via == "chat":
                draft.remove(part)
