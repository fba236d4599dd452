"""Two versions of some files, compared memory by memory."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Literal

from memweave.markdown.note import Note, Part
from memweave.types import Change

Pair = tuple[Part | None, Part | None]  # before and after

_ALIKE = 0.6  # similarity from which two bullets without ids count as one bullet, edited
_MOST_COMPARISONS = 20_000


def pairs(before: Iterable[Note], after: Iterable[Note]) -> list[Pair]:
    """Pair up each memory's old and new version, and return the pairs that differ, in file order."""
    old, new = _parts(before), _parts(after)
    found: list[Pair] = []
    keys: tuple[Callable[[Part], Hashable], ...] = (
        lambda part: (part.memory.id, _meaning(part)),
        lambda part: part.memory.id,
        _meaning,  # moved to another file
        lambda part: (part.owner, part.entry.type) if part.kind == "preference" else id(part),
    )
    for key in keys:
        old, new = _match(old, new, key, found)
    if len(old) * len(new) <= _MOST_COMPARISONS:
        new = [part for part in new if not _match_edited(part, old, found)]
    found += [*((part, None) for part in old), *((None, part) for part in new)]
    differing = [(one, two) for one, two in found if not (one and two and _meaning(one) == _meaning(two))]
    return sorted(differing, key=lambda pair: (_latest(pair).memory.path, _latest(pair).block.start))


def describe(pair: Pair) -> Change:
    before, after = (part.memory if part else None for part in pair)
    kind: Literal["added", "changed", "forgotten"] = "changed" if before else "added"
    if after is None or (after.status == "forgotten" and (before is None or before.status != "forgotten")):
        kind = "forgotten"
    latest = _latest(pair).memory
    return Change(kind, latest.id, latest.text, latest.path, before, after)


def _parts(notes: Iterable[Note]) -> list[Part]:
    return [
        part for note in notes for part in note.parts if part.block.kind != "heading" and not part.outdated
    ]


def _latest(pair: Pair) -> Part:
    part = pair[1] or pair[0]
    assert part
    return part


def _meaning(part: Part) -> tuple[Any, ...]:
    entry = part.entry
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
