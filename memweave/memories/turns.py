"""The turns of one session: their ids, and which turns of a log are stored or erased already.

A turn's id comes from its session and its place in it. Prompts have even places, and answers odd ones. A hook
and a log can count differently, as when the hooks came in the middle of a session. So a log is aligned with
what is stored by its words, and the turns around an erased one show which turn of the log it was.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from memweave.markdown.note import ID_ALPHABET, short_id
from memweave.text.display import storable
from memweave.text.scripts import UNSPACED
from memweave.types import Memory
from memweave.workspace.tombstones import CONVERSATION, NONE, Tombstone

ANSWER = "Assistant: "

_IDS = len(ID_ALPHABET) ** 8
_STRIDE = 0x9E3779B97F  # odd, so that an id gives its place back; large, so that neighbours look unlike
_PLACES = 1 << 22  # a turn whose place is taken by another gets the id of that place plus a multiple of this
_SAME_SECONDS = 120  # a mark has only the minute, and a hook runs a little after the log's time
_DRIFT = 2  # places by which a turn that has no matching time may be off
_ALIKE = 0.5  # the share of words that an edited turn keeps
_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_LEFT_OUT = re.compile(r"\[(?:REDACTED[\w ]*|private|code left out)\]|\w*…$")


def session_name(name: str) -> str:
    return " ".join(storable(name).split())[:100]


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


class Session:
    def __init__(self, key: str, stored: Iterable[Memory], tombstones: Iterable[Tombstone]) -> None:
        self.key, self.slots = key, list[Slot]()
        turns = sorted(stored, key=lambda turn: (turn.path.rpartition("/")[2], turn.start_line))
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
        ids = map(self._id_at, itertools.count(place, _PLACES))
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
        erased = []
        for slot in slots:
            turn = _counterpart(slot, unmatched, shifts)
            if turn and (slot.memory is None or _is_edit_of(slot, turn, is_same_talk=bool(shifts))):
                del unmatched[turn.place]
                erased += [] if slot.memory else [turn]
        erased += [turn for turn in unmatched.values() if turn.at and turn.at <= self.erased_until]
        return [turn for turn in unmatched.values() if not turn.at or turn.at > self.erased_until], erased

    def _id_at(self, place: int) -> str:
        number = (_number(self.key) + (place + 1) * _STRIDE) % _IDS
        return "".join(ID_ALPHABET[number >> shift & 31] for shift in range(35, -1, -5))

    def _place_of(self, name: str) -> int | None:
        if name == NONE or len(name) != len(self.key) or not set(name) <= set(ID_ALPHABET):
            return None
        place = ((_number(name) - _number(self.key)) * pow(_STRIDE, -1, _IDS) - 1) % _IDS
        return place % _PLACES if place < 16 * _PLACES else None


def plain(text: str) -> str:
    return " ".join(text.split())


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
    for turn in unmatched.values():
        by_text[plain(turn.text)].append(turn)

    def twins_of(slot: Slot) -> list[Logged]:
        return by_text[plain(slot.memory.text)] if slot.memory else []

    left = []
    for slot in sorted(
        rest, key=lambda slot: len(twins_of(slot))
    ):  # words said once show where the others are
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
    if slot.memory.rev > 1:
        return True
    if slot.via == "chat":  # a hook's session has no namesake
        return len(stored & logged) > _ALIKE * min(len(stored), len(logged))
    return is_same_talk and (stored <= logged or (logged <= stored and bool(_LEFT_OUT.search(turn.text))))
