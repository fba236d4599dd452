"""The lines of a note that are no memory: its front matter, headings, rules and comments."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections import Counter

from memweave.markdown.blocks import Block
from memweave.markdown.entries import Entry
from memweave.markdown.note import CONFLICT_MARKER, Note, Part, short_id
from memweave.text.display import storable
from memweave.types import Memory

FRONT_MATTER, HEADING, MARKUP = "front matter", "heading", "markup"

_ATX = re.compile(r" {0,3}(#{1,6})(?:\s|$)")
_UNDERLINE = re.compile(r" {0,3}(=+|-+)\s*")


def structure_of(note: Note) -> list[Part]:
    """Those lines as parts, so that a change to them can be listed, committed and undone like any other."""
    covered = {n for p in note.parts if p.block.kind != "heading" for n in range(p.block.start, p.block.end)}
    spans = [(0, note.front.end)] if note.front.end and covered.isdisjoint(range(note.front.end)) else []
    left = (n for n in range(note.front.end, len(note.lines)) if n not in covered and note.lines[n].strip())
    for number in left:
        line, joins = note.lines[number], bool(spans) and spans[-1][1] == number > note.front.end
        if line.startswith(("<", "|", ">")) and CONFLICT_MARKER.fullmatch(line):
            continue
        if joins and not _ATX.match(line) and not _ATX.match(note.lines[number - 1]):
            spans[-1] = (spans[-1][0], number + 1)
        else:
            spans.append((number, number + 1))
    seen: Counter[str] = Counter()
    parts = []
    for start, end in spans:
        text = storable("\n".join(note.lines[start:end]))
        kind = FRONT_MATTER if end <= note.front.end else HEADING if level_of(text) else MARKUP
        key = kind if kind == FRONT_MATTER else text
        seen[key] += 1
        name = short_id(hashlib.sha256(ascii([note.path, key, seen[key]]).encode()).digest())
        memory = Memory(name, text, note.path, start + 1, end, kind, *note.owner)
        parts.append(Part(Block("heading", start, end, text), Entry(text, kind), memory, None))
    return parts


def level_of(text: str) -> int:
    """A heading's level, or 0 for any other text."""
    if found := _ATX.match(text):
        return len(found[1])
    title, _, last = text.rpartition("\n")
    return (1 if "=" in last else 2) if title and _UNDERLINE.fullmatch(last) else 0


def headings_above(part: Part, structure: list[Part]) -> list[Part]:
    """The headings that a part stands under, the outermost first."""
    above: list[Part] = []
    level = level_of(part.block.text) if part.memory.type == HEADING else 7
    earlier = itertools.takewhile(lambda other: other.block.start < part.block.start, structure)
    for heading in reversed([other for other in earlier if other.memory.type == HEADING]):
        if (own := level_of(heading.block.text)) < level:
            above, level = [heading, *above], own
    return above
