"""Render a note as HTML that cannot run a script or load anything."""

from __future__ import annotations

import html
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote, unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token

from memweave.core.records import EDITABLE
from memweave.markdown.note import Note, Part
from memweave.types import to_json

_OUTSIDE = re.compile(r"https?://|mailto:", re.IGNORECASE)
_NOTE_LINK = re.compile(r"([^:?#\\]+\.(?:md|markdown))(?:#.*)?", re.IGNORECASE)
_WIKI_LINK = re.compile(r"\[\[([^\[\]|#]{1,200})(?:[|#][^\[\]]{0,200})?\]\]")
_LONGEST_FORMATTED = 50_000
_DEEPEST = 6


def blocks(note: Note, parts: Sequence[Part]) -> Iterator[dict[str, Any]]:
    above: tuple[str, ...] = ()
    for part in parts:
        block, shared = part.block, len(above)
        while block.headings[:shared] != above[:shared]:
            shared -= 1
        for level, title in enumerate(block.headings[shared:], shared + 1):
            yield {"kind": "heading", "depth": 0, "html": to_html(f"{'#' * level} {title}", note.path)}
        above = block.headings
        yield {
            "kind": block.kind,
            "first": block.start + 1,
            "last": block.end,
            "depth": _depth(note, part),
            "html": to_html(part.entry.text if part.kind else block.text, note.path),
            "memory": to_json(part.memory) if part.kind else None,
            "editable": part.counts and part.kind in EDITABLE,
            "hidden": part.hidden,
        }


def to_html(text: str, path: str) -> str:
    """Raw HTML is shown as text, and an image as its description."""
    if len(text) > _LONGEST_FORMATTED:
        return f"<pre>{html.escape(text[:_LONGEST_FORMATTED])}…</pre>"
    return str(_MARKDOWN.render(text, {"folder": posixpath.dirname(path)}))


def _depth(note: Note, part: Part) -> int:
    depth = 0
    while part.block.parent is not None and depth < _DEEPEST:
        part, depth = note.parts[part.block.parent], depth + 1
    return depth


def _link(_: Any, tokens: Sequence[Token], number: int, options: Any, env: dict[str, str]) -> str:
    target = str(tokens[number].attrGet("href"))
    if _OUTSIDE.match(target):
        return f'<a href="{html.escape(target)}" target="_blank" rel="noopener noreferrer">'
    if found := _NOTE_LINK.fullmatch(target):
        path = posixpath.normpath(posixpath.join(env["folder"], unquote(found[1])))
        return f'<a href="#/file?path={quote(path)}">'
    return "<a>"


def _image(_: Any, tokens: Sequence[Token], number: int, *rest: Any) -> str:
    return f'<span class="image">image: {html.escape(tokens[number].content or "not loaded")}</span>'


def _text(_: Any, tokens: Sequence[Token], number: int, *rest: Any) -> str:
    pieces = _WIKI_LINK.split(tokens[number].content)
    return "".join(
        f'<a href="#/graph?entity={quote(piece)}">{html.escape(piece)}</a>' if n % 2 else html.escape(piece)
        for n, piece in enumerate(pieces)
    )


def _cell(_: Any, tokens: Sequence[Token], number: int, *rest: Any) -> str:
    """Render a table cell without its inline style, which the page's security policy forbids."""
    return f"<{tokens[number].tag}>"


_MARKDOWN = MarkdownIt("js-default", {"html": False})
for _name, _rule in {
    "link_open": _link,
    "image": _image,
    "text": _text,
    "th_open": _cell,
    "td_open": _cell,
}.items():
    _MARKDOWN.add_render_rule(_name, _rule)
