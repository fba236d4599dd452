"""What a merge has left in the files: versions to choose from, and lines that nobody means any more."""

from __future__ import annotations

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any

from memweave.core.records import pair_key
from memweave.exceptions import GitError
from memweave.history.diff import joined, meaning, pairs
from memweave.history.log import History
from memweave.history.merge_driver import rival_key
from memweave.history.repository import Repository, repositories
from memweave.markdown.note import Note, Part, conflict_markers, superseded, version_key
from memweave.workspace.workspace import Workspace

_KEPT = "merges.json"


@dataclass(slots=True)
class Unsettled:
    conflicts: list[list[Part]] = field(default_factory=list)  # the versions of each, in the files' order
    leftovers: list[Part] = field(default_factory=list)  # only one side changed these, or both did alike
    superseded: list[Part] = field(default_factory=list)  # those of the leftovers that only one side changed


def unsettled(history: History, notes: Sequence[Note]) -> Unsettled:
    found = Unsettled()
    decided = {pair_key(*p.pair) for note in notes for p in note.memories() if _is_verdict(p)}
    by_path, rivals = {note.path: note for note in notes}, [pair for note in notes for pair in _rivals(note)]
    for base, ours, theirs in (line for merge in _merges(history) for line in _changed_in(history, *merge)):
        if (now := by_path.get(base.memory.path)) is None:
            continue
        found.superseded += superseded(now, _successor(base, ours, theirs))
        first, second = (_standing(now, version) for version in (ours, theirs))
        is_disputed = base is not ours and base is not theirs and first != second
        if is_disputed and first and second and base.kind != "preference":
            rivals.append((first[0], second[0]))
    for one, two in rivals:
        if one.memory.id != two.memory.id and pair_key(one.memory.id, two.memory.id) not in decided:
            found.conflicts.append(sorted([one, two], key=lambda part: part.block.start))
    stale = {id(part): part for parts in (found.superseded, *map(_repeats, notes)) for part in parts}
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


def _rivals(note: Note) -> Iterator[tuple[Part, Part]]:
    """The two versions of each typed line that the merge driver found changed on both sides."""
    standing = [part for part in note.parts if not (part.hidden or part.entry.struck)]
    for part in (part for part in standing if "rival" in part.entry.fields):
        yield from ((other, part) for other in standing if rival_key(other) == part.entry.fields["rival"])


def _is_verdict(part: Part) -> bool:
    return part.kind == "verdict" and part.memory.status == "active"


def successors(workspace: Workspace) -> dict[str, dict[str, str]]:
    """By path, what `superseded` needs to find the old wording of lines that one side of a merge changed.

    The answer is kept, by merge, so that git is asked only after others' commits have come in.
    """
    file, arrival = workspace.state / _KEPT, workspace.last_arrival()
    kept: dict[str, Any] = {"arrival": "", "merges": {}}
    with contextlib.suppress(OSError, ValueError):
        kept = json.loads(file.read_bytes())
    if kept["arrival"] != arrival:
        with contextlib.suppress(GitError, OSError):
            history = History(workspace, repositories(workspace, Event()))
            earlier, merges = kept["merges"], {}
            for git, sides in _merges(history):
                if (name := " ".join(sides)) not in earlier:
                    lines = _changed_in(history, git, sides)
                    earlier[name] = [(line[0].memory.path, _successor(*line)) for line in lines]
                merges[name] = earlier[name]
            kept = {"arrival": arrival, "merges": merges}
            file.write_text(json.dumps(kept), encoding="ascii")
    found: dict[str, dict[str, str]] = {}
    for path, successor in (line for lines in kept["merges"].values() for line in lines if line[1]):
        found.setdefault(path, {}).update(successor)
    return found


def _merges(history: History) -> list[tuple[Repository, tuple[str, str]]]:
    return [(git, sides) for git in history.repositories for sides in git.merges()]


def _successor(base: Part, ours: Part, theirs: Part) -> dict[str, str]:
    """Empty if both sides changed the line."""
    changed = [version for version in (ours, theirs) if version is not base]
    return {version_key(base): changed[0].memory.id} if len(changed) == 1 else {}


def _changed_in(
    history: History, git: Repository, sides: tuple[str, str]
) -> Iterator[tuple[Part, Part, Part]]:
    """The three versions of each line that a side of a merge changed, in the files that both changed.

    A typed line has no id that its versions share, so only the commit that both sides started from ties them.
    """
    if not (base := git.merge_base(*sides)):
        return
    paths = sorted(set.intersection(*({*git.changed_between(base, side)} for side in sides)))
    earlier = history.notes_at(git, base, paths)
    one, other = (
        {id(old): new for old, new in joined(pairs(earlier, history.notes_at(git, side, paths))) if old}
        for side in sides
    )
    for part in (part for note in earlier for part in note.parts if id(part) in one or id(part) in other):
        first, second = one.get(id(part), part), other.get(id(part), part)
        if first and second:
            yield part, first, second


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
