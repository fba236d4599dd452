"""One memory's lines: `- [type] text <!-- mem … -->`, read and written."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from memweave.markdown.blocks import Block
from memweave.markdown.escaping import escape, unescape
from memweave.markdown.links import takes_mark_inside
from memweave.markdown.marks import UnreadableMarkError, read_mark, write_mark

TYPE = re.compile(r"(?![xX]\])[^\W\d_][^\[\]<>&`\x00-\x1f]{0,79}")

_BULLET = re.compile(r"[ \t>]*(?:(?:[-*+•◦▪‣·–]|\d{1,9}[.)])[ \t\u00a0\u3000]+)*")
_INDENT = re.compile(r"[ \t>]*")
_BOX = re.compile(r"\[([ xX])\]\s+")
_LABEL = re.compile(rf"\[({TYPE.pattern})\][ \t\u00a0\u3000]+(?=\S)")


@dataclass(frozen=True, slots=True)
class Entry:
    text: str
    type: str = ""  # as typed; empty for the default
    box: str = ""  # what stands in a task's brackets
    struck: bool = False
    fields: Mapping[str, str] = field(default_factory=dict)  # of its mark
    bullet: str = "- "  # with its indent; for a paragraph, the indent alone
    comments: tuple[str, ...] = ()  # other HTML comments, which a rewrite keeps

    def lines(self) -> list[str]:
        body = f"~~{escape(self.text)}~~" if self.struck else escape(self.text)
        mark = [write_mark(self.fields)] if self.fields else []
        comments = [" ".join(comment.split()) for comment in self.comments]
        if takes_mark_inside(body) and not comments:
            return self._laid_out(f"{body[:-1]}{''.join(mark)})")
        return self._laid_out(" ".join([body, *comments, *mark]))

    def shown(self) -> str:
        """The lines as search shows them: with no comment and no escape."""
        return "\n".join(self._laid_out(self.text))

    def _laid_out(self, body: str) -> list[str]:
        first, *rest = body.split("\n")
        lead = "".join(f"[{part}] " for part in (self.box, self.type) if part)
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
        if found := _BOX.match(body):
            box, body = found[1], body[found.end() :]
        if found := _LABEL.match(body):
            kind, body = found[1].strip(), body[found.end() :]
    struck = len(body) > 4 and body[:2] == body[-2:] == "~~" and "~~" not in body[1:-2]  # ~~~ is a fence
    body = body[2:-2] if struck else body
    text = unescape(body) if fields or escaped else body
    return Entry(text, kind, box, struck, fields, bullet[0], block.comments)


def _indent_under(bullet: str) -> str:
    return re.sub(r"[^\t>]", " ", bullet)


def _dedented(line: str, indent: str) -> str:
    return line[len(indent) :] if line.startswith(indent) else line.lstrip(" \t>")
