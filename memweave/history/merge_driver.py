"""Git's merge driver for memory files. It merges memory by memory, so neighbouring lines do not collide.

Only here are all three versions known: a rebase or a squash leaves no trace of them. So the result must say
all that there is to say. If that cannot be done, git's ordinary merge takes over, and marks its conflicts.
"""

from __future__ import annotations

import difflib
import itertools
import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from memweave.exceptions import StorageError
from memweave.history.diff import joined, meaning, pairs
from memweave.markdown.mark import write_mark
from memweave.markdown.note import Note, Part, structure_of, typed_id
from memweave.workspace.splice import Lines
from memweave.workspace.workspace import parse_file


def merge(path: str, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """What one side changed is taken, and what both changed is kept twice. None leaves the file to git."""
    earlier, *sides = (parse_file(path, data, None, ()) for data in (base, ours, theirs))
    changes = [[(old, new) for old, new in joined(pairs([earlier], [side])) if old and new] for side in sides]
    origins = {new.entry.text: old.entry.text for side in changes for old, new in side}
    one, other = ({id(old): new for old, new in side} for side in changes)
    before, *after = (_readings(note, origins) for note in (earlier, *sides))
    marks = {}
    for part in (part for part in earlier.parts if part.block.kind != "heading"):
        if any(_reading(earlier, part, origins) in side for side in after):
            continue
        first, second = one.get(id(part)), other.get(id(part))
        if not (first and second):  # it was deleted or moved, and the other side may not agree
            return None
        is_tied = first.memory.id == second.memory.id or first.kind == second.kind == "preference"
        if not is_tied and meaning(first) != meaning(second):
            if second.block.kind != "item":
                return None
            marks[second.block.end, second.block.end] = [_rival_mark(first, second)]
    # Both sides may have made the same change, which then counts once.
    added, removed = (after[0] - before) | (after[1] - before), (before - after[0]) | (before - after[1])
    for result in _line_merges(base, ours, Lines(theirs).spliced(marks)):
        if _readings(parse_file(path, result, None, ()), origins) == before + added - removed:
            return result
    return None


def rival_key(part: Part) -> str:
    """What the field `rival` calls a typed line. Unlike its id, this does not depend on the file's name."""
    return typed_id("", part.entry.text)


def _rival_mark(first: Part, second: Part) -> str:
    """It takes a line of its own, so that `git blame` still knows who wrote the version above it."""
    return " " * len(second.entry.bullet.expandtabs(4)) + write_mark({"rival": rival_key(first)})


def _readings(note: Note, origins: Mapping[str, str]) -> Counter[Hashable]:
    parts = (*(part for part in note.parts if part.block.kind != "heading"), *structure_of(note))
    return Counter(_reading(note, part, origins) for part in parts)


def _reading(note: Note, part: Part, origins: Mapping[str, str]) -> Hashable:
    """What a part says, and what it stands under. A parent that was reworded is still the same parent."""
    parent = "" if part.block.parent is None else note.parts[part.block.parent].entry.text
    fields = {key: value for key, value in part.entry.fields.items() if key != "rival"}
    said = meaning(replace(part, entry=replace(part.entry, fields=fields)))
    return said, part.hidden, part.block.headings, origins.get(parent, parent)


def _line_merges(base: bytes, ours: bytes, theirs: bytes) -> Iterator[bytes]:
    """The ways to apply both sides' changes. They differ where both sides added lines at one place."""
    newline = b"\r\n" if b"\r\n" in ours else b"\n"
    earlier, *sides = (
        [line if line.endswith((b"\n", b"\r")) else line + newline for line in data.splitlines(keepends=True)]
        for data in (base, ours, theirs)
    )
    (kept, added), (also_kept, also_added) = (_edits(earlier, side) for side in sides)
    places = sorted({*added, *also_added, *((number, 2) for number in kept & also_kept)})
    for gap, (first, second) in itertools.product(
        ([], [newline]), [(added, also_added), (also_added, added)]
    ):
        lines: list[bytes] = []
        for place in places:
            one, other = first.get(place, []), second.get(place, [])
            # Both may start alike, as with the title of a file that both have created.
            rest = [
                line for line, _ in itertools.dropwhile(_is_same, itertools.zip_longest(other, one)) if line
            ]
            lines += [earlier[place[0]]] if place[1] == 2 else [*one, *(gap if one and rest else []), *rest]
        yield b"".join(lines)


def _is_same(lines: tuple[bytes, bytes]) -> bool:
    return lines[0] == lines[1]


def _edits(old: Sequence[bytes], new: Sequence[bytes]) -> tuple[set[int], dict[tuple[int, int], list[bytes]]]:
    """The old lines that stay, and the new ones by the old line that they precede (0) or replace (1)."""
    kept: set[int] = set()
    added: dict[tuple[int, int], list[bytes]] = defaultdict(list)
    for kind, start, end, first, last in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        if kind == "equal":
            kept.update(range(start, end))
            continue
        for number, line in enumerate(new[first:last], start):
            added[(number, 1) if number < end else (end, 0)].append(line)
    return kept, added


def main(base: str, ours: str, theirs: str, name: str) -> int:
    """The arguments are git's %O, %A, %B and %P. The folder memory/ may be a repository of its own."""
    path = "memory/" + f"/{name}".rpartition("/memory/")[2].lstrip("/")
    try:
        result = merge(path, *(Path(file).read_bytes() for file in (base, ours, theirs)))
    except StorageError:  # it is not text
        return 1
    if result is not None:
        Path(ours).write_bytes(result)
    return int(result is None)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
