"""What a merge has left in the files: versions to choose from, and lines that nobody means any more."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from memweave.core.records import pair_key
from memweave.history.diff import joined, meaning, pairs
from memweave.history.log import History
from memweave.markdown.note import Note, Part, conflict_markers


@dataclass(slots=True)
class Unsettled:
    conflicts: list[list[Part]] = field(default_factory=list)  # the versions of each, in the files' order
    leftovers: list[Part] = field(default_factory=list)  # only one side changed these, or both did alike


def unsettled(history: History, notes: Sequence[Note]) -> Unsettled:
    found = Unsettled()
    stale: dict[int, Part] = {}
    decided = {pair_key(*p.pair) for note in notes for p in note.memories() if _is_verdict(p)}
    for now, base, ours, theirs in _changed_in_merges(history, {note.path: note for note in notes}):
        first, second = (_standing(now, version) for version in (ours, theirs))
        if ours is base or theirs is base:
            if first and second:
                stale |= {id(part): part for part in (first if ours is base else second)}
        elif first and second and first != second and base.kind != "preference":
            ids = first[0].memory.id, second[0].memory.id
            if ids[0] != ids[1] and pair_key(*ids) not in decided:
                found.conflicts.append(sorted([first[0], second[0]], key=lambda part: part.block.start))
    stale |= {id(part): part for note in notes for part in _repeats(note)}
    versions: dict[object, list[Part]] = defaultdict(list)
    for part in (part for note in notes for part in note.parts if not part.hidden and id(part) not in stale):
        if "id" in part.entry.fields:
            versions[part.memory.id].append(part)
        elif part.kind == "preference" and not part.entry.struck:
            versions[part.memory.path, part.owner, part.entry.type].append(part)
    for first_version, *others in versions.values():
        if all(meaning(other) == meaning(first_version) for other in others):
            stale |= {id(part): part for part in others}
        else:
            found.conflicts.append([first_version, *others])
    found.conflicts = list({tuple(map(id, parts)): parts for parts in found.conflicts}.values())
    found.leftovers = sorted(stale.values(), key=lambda part: (part.memory.path, part.block.start))
    return found


def _is_verdict(part: Part) -> bool:
    return part.kind == "verdict" and part.memory.status == "active"


def _changed_in_merges(history: History, notes: dict[str, Note]) -> Iterator[tuple[Note, Part, Part, Part]]:
    """Each line that a side of a merge changed: its note now, and its three versions.

    A typed line has no id that its versions share, so only the commit that both sides started from ties them.
    """
    for git in history.repositories:
        for base, ours, theirs, paths in git.merges():
            paths = [path for path in paths if path in notes]
            earlier = history.notes_at(git, base, paths)
            one, other = (
                {
                    id(old): new
                    for old, new in joined(pairs(earlier, history.notes_at(git, side, paths)))
                    if old
                }
                for side in (ours, theirs)
            )
            for part in (
                part for note in earlier for part in note.parts if id(part) in one or id(part) in other
            ):
                first, second = one.get(id(part), part), other.get(id(part), part)
                if first and second:
                    yield notes[part.memory.path], part, first, second


def _standing(note: Note, version: Part) -> list[Part]:
    """The line that is this version, if it is still there."""
    same = (p for p in note.parts if p.entry.text == version.entry.text and not p.hidden)
    return [p for p in same if (meaning(p), p.block.headings) == (meaning(version), version.block.headings)][
        :1
    ]


def _repeats(note: Note) -> Iterator[Part]:
    """The lines that say what another one says. A lower revision proves nothing: a hand raises none."""
    said = {(part.memory.id, part.entry.text) for part in note.parts if part.counts}
    yield from (p for p in note.parts if p.outdated and not p.hidden and (p.memory.id, p.entry.text) in said)
    for markers in conflict_markers(note):
        ours = {meaning(p) for p in note.parts if markers[0] < p.block.start < markers[1] and p.counts}
        theirs = (p for p in note.parts if markers[-2] < p.block.start < markers[-1] and p.counts)
        yield from (part for part in theirs if meaning(part) in ours and "id" not in part.entry.fields)
        # With git's diff3 style, the lines that both sides started from stand in the middle.
        yield from (p for p in note.parts if len(markers) > 3 and markers[1] < p.block.start < markers[-2])
