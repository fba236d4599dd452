"""Apply some changes from one version of a file to another, and leave all its other lines as they are.

A commit of chosen memories applies them from the disk to the last commit. An undo goes the other way.
"""

from __future__ import annotations

import bisect
import difflib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from memweave.exceptions import OutdatedError, StorageError
from memweave.history.diff import Pair, meaning, pairs
from memweave.markdown.note import FRONT_MATTER, Note, Part, headings_above, structure_of
from memweave.workspace.splice import Lines
from memweave.workspace.transaction import ChangeSet
from memweave.workspace.workspace import Workspace


def carry(workspace: Workspace, data: bytes | None, source: Note, changes: Sequence[Pair]) -> bytes | None:
    """Each change is a part of `data` and the part of `source` that takes its place. Either may be None.

    None stands for no file. Raises StorageError if a line would read differently than where it came from.
    """
    path = source.path
    target = workspace.note(path, data or b"")
    own = [(_within(old, path), _within(new, path)) for old, new in changes]  # a move has a half in each file
    splices = {(old.block.start, old.block.end): _raw(source, new) if new else [] for old, new in own if old}
    added = [new for old, new in own if new and not old]
    for place, lines in _insertions(target, source, added).items():
        splices[place, place] = lines
    result = Lines(data or b"").spliced(splices)
    after = workspace.note(path, result)
    expected = Counter(map(meaning, without_headings(target.parts)))
    expected.subtract(map(meaning, without_headings([old for old, _ in own if old])))
    expected.update(map(meaning, without_headings([new for _, new in own if new])))
    if +expected != Counter(map(meaning, without_headings(after.parts))):
        raise _refusal(target, source, own)
    return None if not source.lines and not without_headings(after.parts) else result


def _within(part: Part | None, path: str) -> Part | None:
    return part if part and part.memory.path == path else None


def without_headings(parts: Sequence[Part]) -> list[Part]:
    return [part for part in parts if part.block.kind != "heading"]


def _raw(note: Note, part: Part) -> list[str]:
    return note.lines[part.block.start : part.block.end]


def _insertions(target: Note, source: Note, added: Sequence[Part]) -> dict[int, list[str]]:
    """The lines to put in front of each line of `target`: each part, and the headings that it lacks there."""
    if not added:
        return {}
    known, structure = _counterparts(target, source), structure_of(source)
    wanted = {part.block.start: part for part in added}
    context = [part for part in structure if part.memory.type == FRONT_MATTER and not target.lines]
    for part in added:
        context += headings_above(part, structure)
        parent = None if part.block.parent is None else source.parts[part.block.parent]
        if parent and parent.block.start not in known and parent.block.start not in wanted:
            raise StorageError(f"{part.memory.id} is nested under {parent.memory.id}, which must go with it")
    wanted |= {part.block.start: part for part in context if part.block.start not in known}
    runs: dict[int, list[Part]] = {}
    shared = sorted(known)
    for start, part in sorted(wanted.items()):
        before = known[shared[above - 1]] if (above := bisect.bisect_left(shared, start)) else -1
        runs.setdefault(
            max(before + 1, target.front.end if part.memory.type != FRONT_MATTER else 0), []
        ).append(part)
    return dict(_spaced(target, source, place, parts) for place, parts in runs.items())


def _counterparts(target: Note, source: Note) -> dict[int, int]:
    """For each line of `source` that is in `target` too, even in another wording, its place there."""
    blocks = difflib.SequenceMatcher(None, source.lines, target.lines).get_matching_blocks()
    known = {a + n: b + n for a, b, size in blocks for n in range(size) if source.lines[a + n].strip()}
    for old, new in pairs([target], [source]):
        if old and new:
            known |= dict.fromkeys(range(new.block.start, new.block.end), old.block.end - 1)
    # A line that two versions of a long block share is no place to insert at.
    ends = {n: part.block.end - 1 for part in target.parts for n in range(part.block.start, part.block.end)}
    return {line: ends.get(place, place) for line, place in known.items()}


def _spaced(target: Note, source: Note, place: int, parts: Sequence[Part]) -> tuple[int, list[str]]:
    """Give the parts the blank lines that they have around them in `source`."""

    def is_blank(note: Note, line: int) -> bool:
        return 0 <= line < len(note.lines) and not note.lines[line].strip()

    def spaced() -> Iterator[str]:
        follows_text = place > 0 and not is_blank(target, place - 1)
        for part in parts:
            yield from [""] * (follows_text and is_blank(source, part.block.start - 1))
            yield from _raw(source, part)
            follows_text = True
        precedes_text = place < len(target.lines) and not is_blank(target, place)
        yield from [""] * (precedes_text and is_blank(source, parts[-1].block.end))

    if is_blank(source, parts[0].block.start - 1) and is_blank(target, place):
        place += 1
    return place, list(spaced())


def _refusal(target: Note, source: Note, changes: Sequence[Pair]) -> StorageError:
    named = next(part for change in changes for part in reversed(change) if part).memory.id
    if target.lines and (target.owner, target.hidden) != (source.owner, source.hidden):
        front = [
            p.memory.id
            for note in (source, target)
            for p in structure_of(note)
            if p.memory.type == FRONT_MATTER
        ]
        cause = f"the change to the file's scope ({''.join(front[:1])}) must go with it"
    else:
        cause = "it or the lines around it would read differently"
    return StorageError(f"{source.path}: {named} was left as it is, because {cause}")


def undo(
    workspace: Workspace, edit: ChangeSet, changes: Sequence[Pair], earlier: Mapping[str, Note], advice: str
) -> None:
    """`earlier` has the notes that the changes started from. `advice` is for one that has changed again."""
    swaps = [swap for change in changes if (swap := _swap(edit, change, advice))]
    for path in sorted({part.memory.path for swap in swaps for part in swap if part}):
        draft = edit.draft(path)
        draft.whole = (carry(workspace, draft.data, earlier.get(path) or workspace.note(path, b""), swaps),)


def _swap(edit: ChangeSet, change: Pair, advice: str) -> Pair | None:
    """The part that stands in the file now and the one to put there, or None if that is done already."""
    before, after = change
    latest = after or before
    assert latest
    present = _find(edit, latest)
    if after is None:
        # The same words under another heading are another line, which has only taken over the id.
        is_back = any("id" in p.entry.fields or p.block.headings == latest.block.headings for p in present)
        return None if is_back else (None, before)
    if same := [part for part in present if meaning(part) == meaning(after)]:
        return same[0], before
    if (not present and before is None) or (before and meaning(before) in map(meaning, _find(edit, before))):
        return None
    raise OutdatedError(f"{after.memory.id} in {after.memory.path} has changed since; {advice}")


def _find(edit: ChangeSet, like: Part) -> list[Part]:
    note = edit.draft(like.memory.path).note
    parts = structure_of(note) if like.block.kind == "heading" else note.parts
    return [part for part in parts if part.memory.id == like.memory.id and not part.outdated]
