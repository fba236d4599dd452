"""Two versions of some files, compared memory by memory."""

from __future__ import annotations

import difflib
import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any, Literal

from memweave.markdown.note import Note, Part, structure_of
from memweave.types import Change

Pair = tuple[Part | None, Part | None]  # before and after

_ALIKE = 0.6  # similarity from which two bullets without ids count as one bullet, edited
_MOST_COMPARISONS = 20_000


def pairs(before: Iterable[Note], after: Iterable[Note]) -> list[Pair]:
    """Pair up each memory's old and new version, and return the pairs that differ, in file order."""
    before, after = list(before), list(after)
    # The headings of a file that is new or gone come and go with its memories.
    staying = {note.path for note in before if note.lines} & {note.path for note in after if note.lines}
    old, new = _parts(before, staying), _parts(after, staying)
    found: list[Pair] = []
    keys: tuple[Callable[[Part], Hashable], ...] = (
        lambda part: (part.memory.path, part.block.headings, meaning(part)),  # a twin may have taken its id
        lambda part: (part.memory.id, meaning(part)),
        lambda part: part.memory.id,
        meaning,  # moved to another file
        lambda part: (part.owner, part.entry.type) if part.kind == "preference" else id(part),
    )
    for key in keys:
        old, new = _match(old, new, key, found)
    if len(old) * len(new) <= _MOST_COMPARISONS:
        new = [part for part in new if not _match_edited(part, old, found)]
    found += [*((part, None) for part in old), *((None, part) for part in new)]
    differing = [(one, two) for one, two in found if not (one and two and meaning(one) == meaning(two))]
    return sorted(differing, key=lambda pair: (_latest(pair).memory.path, _latest(pair).block.start))


def joined(changes: Sequence[Pair]) -> list[Pair]:
    """Take a typed line that has given way to another, in the same place, for one line that was rewritten."""

    def place(part: Part) -> Hashable:
        return (
            id(part) if "id" in part.entry.fields else (part.memory.path, part.block.kind, part.block.start)
        )

    both: list[Pair] = [(old, new) for old, new in changes if old and new]
    gone = [old for old, new in changes if old and not new]
    gone, added = _match(gone, [new for old, new in changes if new and not old], place, both)
    return [*both, *((part, None) for part in gone), *((None, part) for part in added)]


def paths_of(changes: Iterable[Pair]) -> set[str]:
    return {part.memory.path for change in changes for part in change if part}


def replacements(changes: Sequence[Pair]) -> list[tuple[Pair, Pair]]:
    """Each change that strikes a memory in favour of another, with the change to that other one."""
    by_id = {change[1].memory.id: change for change in changes if change[1]}
    named = ((change, change[1].memory.replaced_by) for change in changes if change[1])
    return [(change, by_id[name]) for change, name in named if name in by_id]


def names_of(pair: Pair) -> set[str]:
    """An edit changes the id of a line that was typed, so a change may have two."""
    return {part.memory.id for part in pair if part}


def is_private(pair: Pair) -> bool:
    return any(part and (part.hidden or any(part.owner)) for part in pair)


def fingerprint(change: Iterable[Part | None]) -> str:
    """A hash of all that these lines say, and of where they stand. Line numbers do not count."""
    lines = [part and (part.memory.id, part.memory.path, part.block.headings, part.entry) for part in change]
    return hashlib.sha256(ascii(lines).encode()).hexdigest()[:20]


def describe(pair: Pair) -> Change:
    before, after = (part.memory if part else None for part in pair)
    kind: Literal["added", "changed", "forgotten"] = "changed" if before else "added"
    if after is None or (after.status == "forgotten" and (before is None or before.status != "forgotten")):
        kind = "forgotten"
    latest = _latest(pair).memory
    return Change(kind, latest.id, latest.text, latest.path, before, after)


def _parts(notes: Sequence[Note], with_structure: Collection[str]) -> list[Part]:
    parts = [
        part for note in notes for part in note.parts if part.block.kind != "heading" and not part.outdated
    ]
    return parts + [part for note in notes if note.path in with_structure for part in structure_of(note)]


def _latest(pair: Pair) -> Part:
    part = pair[1] or pair[0]
    assert part
    return part


def meaning(part: Part) -> tuple[Any, ...]:
    entry = part.entry
    if part.block.kind == "heading":  # it cannot move to another file, and has no scope of its own
        return part.memory.path, entry.text
    return entry.text, entry.type, entry.box, entry.struck, frozenset(entry.fields.items()), part.owner


def _match(
    old: list[Part], new: list[Part], key: Callable[[Part], Hashable], found: list[Pair]
) -> tuple[list[Part], list[Part]]:
    waiting = defaultdict(list)
    for part in reversed(old):
        waiting[key(part)].append(part)
    unmatched = []
    for part in new:
        if twins := waiting.get(key(part)):
            found.append((twins.pop(), part))
        else:
            unmatched.append(part)
    return [part for twins in waiting.values() for part in reversed(twins)], unmatched


def _match_edited(part: Part, old: list[Part], found: list[Pair]) -> bool:
    def likeness(other: Part) -> float:
        if "heading" in (other.block.kind, part.block.kind):
            is_in_place = (other.memory.path, other.block.start) == (part.memory.path, part.block.start)
            if other.memory.type != part.memory.type or is_in_place:
                return float(other.memory.type == part.memory.type)
        if other.memory.path != part.memory.path or "id" in other.entry.fields or "id" in part.entry.fields:
            return 0.0
        matcher = difflib.SequenceMatcher(None, other.entry.text[:300], part.entry.text[:300])
        return matcher.ratio() if matcher.quick_ratio() >= _ALIKE else 0.0

    best = max(old, key=likeness, default=None)
    if best is None or part.kind == "preference" or likeness(best) < _ALIKE:
        return False
    old.remove(best)
    found.append((best, part))
    return True
