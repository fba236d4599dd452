"""The parts of a note that search finds in its front matter, or in its name if it has nothing else."""

from __future__ import annotations

from memweave.core.places import MEMORY, is_own
from memweave.markdown.blocks import Block
from memweave.markdown.editors import is_editors_key
from memweave.markdown.entries import Entry
from memweave.markdown.note import Note, Part
from memweave.text.display import storable
from memweave.types import Memory

_SETTINGS = frozenset({"user", "agent", "namespace", "ns", "evergreen", "date", "created"})
_NAMES = frozenset({"title", "aliases", "alias", "tags", "kind"})  # these count for each of the note's lines


def property_parts(note: Note) -> list[Part]:
    if note.hidden or note.front.error:
        return []
    is_bare = not (note.parts or is_own(note.path))
    skipped = _SETTINGS if is_bare else _SETTINGS | _NAMES
    written = (
        (start, storable("\n".join(note.lines[start:end])).rstrip())
        for key, start, end in note.front.spans
        if key not in skipped and not is_editors_key(key.rstrip(":"))
    )
    texts = [(start, text) for start, text in written if any(map(str.isalnum, text.partition(":")[2]))]
    if is_bare and not texts and _is_named_for_a_subject(note):
        texts = [(0, note.title)]
    return [_part(note, start, text) for start, text in texts]


def _is_named_for_a_subject(note: Note) -> bool:
    """An editor shows a file's name as its title. An empty day, or an emptied file in memory/, has none."""
    return not (note.is_log or note.path.lower().startswith((f"{MEMORY}/", f"{MEMORY}.", "untitled")))


def _part(note: Note, start: int, text: str) -> Part:
    block, (user, agent) = Block("paragraph", start, start + 1 + text.count("\n"), text), note.owner
    memory = Memory(
        "",
        text,
        note.path,
        start + 1,
        block.end,
        date=note.date,
        user=user,
        agent=agent,
        namespace=note.namespace,
    )
    return Part(block, Entry(text), memory, None)
