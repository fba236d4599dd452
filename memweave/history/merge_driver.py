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
    old_parts, *new_parts = (list(_readings(note, origins)) for note in (earlier, *sides))
    before, *after = (Counter(reading for _, reading in parts) for parts in (old_parts, *new_parts))
    reading_of = {id(part): reading for parts in new_parts for part, reading in parts}
    marks: dict[Hashable, dict[str, str]] = {}  # the fields to add to a line, by its reading
    for part, reading in old_parts:
        if all(side[reading] < before[reading] for side in after):
            ties = _ties(part, one.get(id(part)), other.get(id(part))) if before[reading] == 1 else None
            if ties is None:
                return None
            marks |= {reading_of[id(version)]: fields for version, fields in ties}
    # Both sides may have made the same change, which then counts once.
    added, removed = (after[0] - before) | (after[1] - before), (before - after[0]) | (before - after[1])
    for result in _line_merges(base, ours, theirs):
        parts = list(_readings(parse_file(path, result, None, ()), origins))
        if Counter(reading for _, reading in parts) == before + added - removed:
            return _marked(path, result, [(part, marks.get(reading, {})) for part, reading in parts])
    return None


def _ties(old: Part, first: Part | None, second: Part | None) -> list[tuple[Part, dict[str, str]]] | None:
    """The fields that show two versions of a line for what they are. None if no fields can."""
    if not (first and second):  # a line with an id is known to be gone, but a typed one may be rewritten
        return [] if first is second and "id" in old.entry.fields else None
    if meaning(first) == meaning(second) or first.kind == second.kind == "preference":
        return []
    if "id" in first.entry.fields and first.entry.fields["id"] == second.entry.fields.get("id"):
        # An edit by hand raises no revision, and would pass for the line that both sides started from.
        unrevised = [version for version in (first, second) if "rev" not in version.entry.fields]
        return [(unrevised[0], {"rev": "2"})] if len(unrevised) == 1 else []
    is_plain = all(version.block.kind == "item" and not version.entry.struck for version in (first, second))
    return [(second, {"rival": rival_key(first)})] if is_plain else None


def rival_key(part: Part) -> str:
    """What the field `rival` calls a typed line. Unlike its id, this does not depend on the file's name."""
    return typed_id("", part.entry.shown().strip())


def _marked(path: str, data: bytes, marks: Sequence[tuple[Part, dict[str, str]]]) -> bytes | None:
    """A mark takes a line of its own, so that `git blame` still knows who wrote the version above it."""
    splices = {
        (part.block.end, part.block.end): [" " * len(part.entry.bullet.expandtabs(4)) + write_mark(fields)]
        for part, fields in marks
        if fields
    }
    marked = Lines(data).spliced(splices)
    # A mark can change how its line reads, or contradict one that an earlier merge has left.
    wanted = [(part.entry.text, part.hidden) for part, _ in marks]
    found = [(part.entry.text, part.hidden) for part, _ in _readings(parse_file(path, marked, None, ()), {})]
    return marked if found == wanted else None


def _readings(note: Note, origins: Mapping[str, str]) -> Iterator[tuple[Part, Hashable]]:
    """Each part with all that it says and stands under: headings, a parent item, a list's opening paragraph.

    `origins` gives the earlier wording of such a line, since rewording it moves nothing.
    """
    opening: Part | None = None
    for part in (part for part in note.parts if part.block.kind != "heading"):
        block, entry = part.block, part.entry
        if block.kind != "item" or (opening and opening.block.headings != block.headings):
            opening = None
        above = opening if block.parent is None else note.parts[block.parent]
        context = above and origins.get(above.entry.text, above.entry.text)
        yield part, (meaning(part), entry.editor, entry.comments, part.hidden, block.headings, context)
        opening = part if block.kind == "paragraph" else opening
    yield from ((part, meaning(part)) for part in structure_of(note))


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
