"""A note as the page shows it: its front matter, and one row for each block, heading and rule."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from typing import Any

from memweave.core.records import EDITABLE
from memweave.markdown.comments import without_comments
from memweave.markdown.editors import is_editors_key, separate
from memweave.markdown.links import name_key
from memweave.markdown.note import Note, Part
from memweave.markdown.plain import without_tags
from memweave.markdown.structure import HEADING, structure_of
from memweave.types import to_json
from memweave.web.rendering import Env, references_in, to_html

Row = dict[str, Any]

_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *")
_NUMBER = re.compile(r"(\d+)[.)]\s*$")
_CALLOUT = re.compile(r"\[!([\w-]{1,30})\][+-]? *(.*)")
_DEEPEST = 6


def rows(note: Note, parts: list[Part]) -> list[Row]:
    """The rows of `parts`, with the headings and rules that stand directly above each, or end the note."""
    references, wanted = references_in(note.lines), {part.block.start for part in parts}
    body = [part for part in note.parts if part.block.kind != "heading"]
    numbers, callouts = dict(_numbers(body)), set(_in_callouts(note, body))
    shown: list[Row] = []
    above: list[Row] = []
    is_wanted = not body
    for part in sorted([*body, *structure_of(note)], key=lambda part: part.block.start):
        start = part.block.start
        if part.block.kind == "heading":
            above += _structure(note, part)
            continue
        if is_wanted := start in wanted:
            row = _row(note, part, references) | {"number": numbers.get(start)}
            shown += [*above, row | ({"quote": "callout"} if start in callouts else {})]
        above = []
    return [row for row in shown + above * is_wanted if row["html"].strip()]


def properties(note: Note) -> list[Row]:
    found = []
    for key, start, end in note.front.spans:
        written = "\n".join(note.lines[start:end]).partition(":")[2].lstrip(":")
        value = ", ".join(note.front.values.get(key, ())) or " ".join(written.split())
        found.append(
            {"key": key.rstrip(":"), "html": to_html(value, note.path), "first": start + 1, "last": end}
        )
    return found


def line_of(note: Note, place: str) -> int | None:
    """The line that a link's fragment names: a heading, a ^block or a [^footnote]."""
    if place.startswith("[^"):
        return next(
            (n for n, line in enumerate(note.lines, 1) if line.lstrip().startswith(f"{place}:")), None
        )
    if place.startswith("^"):
        at = next((n for n, part in enumerate(note.parts) if place in part.block.editor.trailer), None)
        # An id on a line of its own names the block above it.
        return (
            None
            if at is None
            else note.parts[at - (at > 0 and not note.parts[at].entry.text)].block.start + 1
        )
    wanted = _slug(place.rpartition("#")[2])
    headings = (part for part in structure_of(note) if part.memory.type == HEADING)
    return next((part.block.start + 1 for part in headings if _slug(_typed(part)) == wanted), None)


def _slug(heading: str) -> str:
    return name_key(re.sub(r"[^\w]", "", heading))


def _typed(part: Part) -> str:
    return separate("", without_comments(part.block.text), is_item=False)[0]


def _structure(note: Note, part: Part) -> Iterator[Row]:
    place = {"first": part.block.start + 1, "last": part.block.end, "depth": 0}
    if part.memory.type == HEADING:
        yield place | {"kind": "heading", "html": to_html(_typed(part), note.path)}
    elif _RULE.fullmatch(part.block.text):
        yield place | {"kind": "rule", "html": "<hr>"}


def _row(note: Note, part: Part, references: Env) -> Row:
    block, entry = part.block, part.entry
    text = entry.text if part.kind or not entry.text else textwrap.dedent(block.text)
    text = block.text if block.kind == "code" and not block.text.lstrip().startswith(("```", "~~~")) else text
    if callout := _CALLOUT.match(text) if ">" in entry.bullet else None:
        text = f"**{callout[2].strip() or callout[1].title()}**{text[callout.end() :]}"
    is_only_tags = part.kind == "prose" and "<img" not in text and not without_tags(text).strip()
    own = (line.strip() for line in block.editor.properties)
    return {
        "kind": block.kind,
        "first": block.start + 1,
        "last": block.end,
        "depth": _depth(note, part),
        "quote": "quote" if part.kind and ">" in entry.bullet else None,
        "html": "" if is_only_tags else to_html(text, note.path, references),
        "properties": [line for line in own if "::" in line and not is_editors_key(line.partition(":")[0])],
        "memory": to_json(part.memory) if part.kind else None,
        "editable": part.counts and part.kind in EDITABLE,
        "hidden": part.hidden,
    }


def _numbers(parts: list[Part]) -> Iterator[tuple[int, int]]:
    """Count each numbered list on from its first number, as an editor does."""
    last: dict[int | None, tuple[tuple[str, ...], int]] = {}
    for part in parts:
        block = part.block
        headings, before = last.pop(block.parent, ((), -1))
        if block.kind == "item" and (found := _NUMBER.search(part.entry.bullet)):
            number = before + 1 if before >= 0 and headings == block.headings else int(found[1])
            last[block.parent] = block.headings, number
            yield block.start, number


def _in_callouts(note: Note, parts: list[Part]) -> Iterator[int]:
    inside, end = False, 0
    for part in parts:
        is_same_quote = all(line.lstrip().startswith(">") for line in note.lines[end : part.block.start + 1])
        inside = (inside and is_same_quote) or bool(
            ">" in part.entry.bullet and _CALLOUT.match(part.entry.text)
        )
        end = part.block.end
        yield from [part.block.start] * inside


def _depth(note: Note, part: Part) -> int:
    depth = 0
    while part.block.parent is not None and depth < _DEEPEST:
        part, depth = note.parts[part.block.parent], depth + 1
    return depth
