"""One memory's lines: `- [type] text <!-- mem … -->`, read and written."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from memweave.markdown.blocks import Block
from memweave.markdown.dialects import NO_DATA, EditorData, as_text
from memweave.markdown.inline import escape, unescape
from memweave.markdown.mark import UnreadableMarkError, read_mark, write_mark
from memweave.markdown.wikilinks import takes_mark_inside
from memweave.types import Task

TYPE = re.compile(r"(?![xX]\])[^\W\d_][^\[\]<>&`\x00-\x1f]{0,79}")

_BULLET = re.compile(r"[ \t>]*(?:(?:[-*+•◦▪‣·–]|\d{1,9}[.)])[ \t\u00a0\u3000]+)*")
_INDENT = re.compile(r"[ \t>]*")
_BOX = re.compile(r"\[([ xX/-])\]\s+")
_DONE = ("x", "X", "-", "DONE", "CANCELED", "CANCELLED")
_TASK_WORD = re.compile(
    r"(TODO|DOING|NOW|LATER|WAIT(?:ING)?|IN-PROGRESS|DONE|CANCELL?ED)[ \u00a0]+(?=\S)"
)  # Logseq's
_CITATION = re.compile(r"\s[A-Z\d]")  # [RFC 9110] and [Smith 2020] are no types
_LABEL = re.compile(rf"\[({TYPE.pattern})\][ \t\u00a0\u3000]+(?=\S)")


@dataclass(frozen=True, slots=True)
class Entry:
    text: str
    type: str = ""  # as typed; empty for the default
    box: str = ""  # what stands in a task's brackets, or its word, such as TODO
    struck: bool = False
    fields: Mapping[str, str] = field(default_factory=dict)  # of its mark
    bullet: str = "- "  # with its indent; for a paragraph, the indent alone
    comments: tuple[str, ...] = ()  # other HTML comments, which a rewrite keeps
    editor: EditorData = NO_DATA

    @property
    def task(self) -> Task | None:
        return ("done" if self.box in _DONE else "open") if self.box else None

    def with_task_word(self) -> Entry:
        """Move a leading word such as TODO from the text to the box, if that is how the line would read."""
        is_typed_item = self.bullet.strip(" \t>") and "at" not in self.fields and not self.struck
        takes_word = len(self.box) > 1 or not (self.box or self.type)
        found = _TASK_WORD.match(self.text) if is_typed_item and takes_word else None
        return replace(self, box=found[1], text=self.text[found.end() :]) if found else self

    def lines(self) -> list[str]:
        body = f"~~{escape(self.text)}~~" if self.struck else escape(self.text)
        # Properties follow the first line, and count only after the mark.
        body, *later = body.split("\n") if self.editor.properties else [body]
        mark = [write_mark(self.fields)] if self.fields else []
        comments = [" ".join(comment.split()) for comment in self.comments]
        if takes_mark_inside(body) and not comments:
            body = f"{body[:-1]}{''.join(mark)})"
        else:
            body = " ".join([body, *comments, *mark])
        trailer = "".join(f" {' '.join(piece.split())}" for piece in self.editor.trailer)
        first, *rest = self._laid_out("\n".join([body, *map(as_text, later)]) + trailer)
        return [first, *self.editor.properties, *rest]

    def shown(self) -> str:
        """The lines as search shows them: with no comment and no escape."""
        return "\n".join(self._laid_out(self.text))

    def _laid_out(self, body: str) -> list[str]:
        first, *rest = body.split("\n")
        box = f"{self.box} " if len(self.box) > 1 else self.box and f"[{self.box}] "
        lead = box + (self.type and f"[{self.type}] ")
        indent = _indent_under(self.bullet)
        return [self.bullet + lead + first, *(indent + line if line else indent.rstrip() for line in rest)]


def read_entry(block: Block, *, escaped: bool = False) -> Entry:
    """Parse a block, or raise UnreadableMarkError.

    Escapes are undone only if it has a mark, or with `escaped`.
    """
    fields: dict[str, str] = {}
    for mark in block.marks:
        for key, value in read_mark(mark).items():
            if fields.setdefault(key, value) != value:
                raise UnreadableMarkError(f"it has two mem comments that differ in {key[:40]!r}")
    first, *rest = block.text.split("\n")
    bullet = (_BULLET if block.kind == "item" else _INDENT).match(first)
    assert bullet
    indent = _indent_under(bullet[0])
    body = "\n".join([first[bullet.end() :], *(_dedented(line, indent) for line in rest)]).strip()
    box = kind = ""
    if block.kind == "item":
        is_typed = not escaped and "at" not in fields  # not written by `remember`
        if found := _BOX.match(body) or (_TASK_WORD.match(body) if is_typed else None):
            box, body = found[1], body[found.end() :]
        if (found := _LABEL.match(body)) and not (is_typed and _CITATION.search(found[1])):
            kind, body = found[1].strip(), body[found.end() :]
    struck = len(body) > 4 and body[:2] == body[-2:] == "~~" and "~~" not in body[1:-2]  # ~~~ is a fence
    body = body[2:-2] if struck else body
    text = unescape(body) if fields or escaped else body
    return Entry(text, kind, box, struck, fields, bullet[0], block.comments, block.editor)


@functools.lru_cache(maxsize=64)
def _indent_under(bullet: str) -> str:
    return re.sub(r"[^\t>]", " ", bullet)


def _dedented(line: str, indent: str) -> str:
    return line[len(indent) :] if line.startswith(indent) else line.lstrip(" \t>")
