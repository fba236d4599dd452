"""A note's list items, paragraphs, tables and code blocks, each with its exact lines."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from memweave.markdown.comments import without_comments

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

Kind = Literal["item", "paragraph", "code", "table", "heading"]

_LEAVES: dict[str, Kind] = {
    "paragraph_open": "paragraph",
    "html_block": "paragraph",
    "fence": "code",
    "code_block": "code",
    "table_open": "table",
    "heading_open": "heading",
}
# Lists that were pasted from a word processor or typed without the space.
_TYPED_BULLET = re.compile(r"^([ \t]*)(?:[•◦▪‣·–]\s|[-*+][\u00a0\u3000])")
_MAX_REPAIRS = 8  # each unclosed fence or comment costs one more parse


@dataclass(frozen=True, slots=True)
class Block:
    kind: Kind
    start: int  # 0-based
    end: int  # exclusive
    text: str  # its lines without comments
    headings: tuple[str, ...] = ()
    parent: str = ""  # the list item that it is nested under


@dataclass(slots=True)
class _Item:
    start: int
    text: str = ""
    block: int | None = None  # the block that further lines of this item extend


def read_blocks(lines: Sequence[str], first: int = 0) -> list[Block]:
    """The blocks from line `first` on. A heading is one only where nothing stands under it."""
    reader = _Reader(lines, first)
    tokens = _tokens([""] * first + [_TYPED_BULLET.sub(r"\1- ", line) for line in lines[first:]])
    for index, token in enumerate(tokens):
        if token.type == "list_item_close":
            reader.items.pop()
        elif token.map is None:
            continue
        elif token.type == "list_item_open":
            reader.open_item(token.map[0])
        elif token.type == "heading_open" and not reader.items:
            reader.heading(int(token.tag[1]), tokens[index + 1].content, *token.map)
        elif token.type in _LEAVES:
            reader.leaf(_LEAVES[token.type], *token.map)
    return reader.finish()


class _Reader:
    def __init__(self, lines: Sequence[str], first: int) -> None:
        self.lines = lines
        self.items: list[_Item] = []
        self._blocks: list[Block] = []
        self._headings: list[tuple[int, str]] = []
        self._bare_heading: Block | None = None
        self._position = first

    def open_item(self, start: int) -> None:
        self._catch_up(start)
        self.items.append(_Item(start))

    def heading(self, level: int, title: str, start: int, end: int) -> None:
        self._catch_up(start)
        if self._bare_heading and level <= self._headings[-1][0]:
            self._blocks.append(self._bare_heading)
        self._headings = [heading for heading in self._headings if heading[0] < level]
        self._bare_heading = self._block("heading", start, end)
        self._headings.append((level, " ".join(without_comments(title).split())))
        self._position = end

    def leaf(self, kind: Kind, start: int, end: int) -> None:
        self._catch_up(start)
        self._position = end
        block = self._block(kind, start, end)
        if not block.text.strip():
            return
        self._bare_heading = None
        item = self.items[-1] if self.items else None
        if item is None:
            self._blocks.append(block)
        elif item.block == len(self._blocks) - 1:
            head = self._blocks[-1]
            self._blocks[-1] = replace(
                head, end=end, text=head.text + "\n" * (start - head.end + 1) + block.text
            )
        else:
            parent = item.text or (self.items[-2].text if len(self.items) > 1 else "")
            self._blocks.append(replace(block, kind=kind if item.text else "item", parent=parent))
            item.text, item.block = item.text or block.text, len(self._blocks) - 1

    def finish(self) -> list[Block]:
        self._catch_up(len(self.lines))
        return self._blocks + ([self._bare_heading] if self._bare_heading else [])

    def _catch_up(self, line: int) -> None:
        """Keep lines for which the parser has no token: link definitions, and lists nested too deep."""
        skipped, self._position = range(self._position, line), max(self._position, line)
        for number in skipped:
            if any(map(str.isalpha, self.lines[number])):
                self._blocks.append(self._block("paragraph", number, number + 1))
                self._bare_heading = None

    def _block(self, kind: Kind, start: int, end: int) -> Block:
        text = "\n".join(self.lines[start:end])
        headings = tuple(title for _, title in self._headings if title)
        return Block(kind, start, end, text if kind == "code" else without_comments(text), headings)


def _tokens(lines: list[str]) -> list[Token]:
    """Parse, reading a fence or comment that is never closed as text: it would swallow the rest."""
    for _ in range(_MAX_REPAIRS):
        tokens = _parser().parse("\n".join(lines) + "\n")
        last = tokens[-1] if tokens else None
        if last is None or last.map is None or not _is_unclosed(last, lines):
            break
        lines[last.map[0]] = "text"
    return tokens


def _is_unclosed(token: Token, lines: list[str]) -> bool:
    assert token.map is not None
    if token.type == "fence":
        return token.map[1] - token.map[0] < 2 or not lines[token.map[1] - 1].strip().startswith(token.markup)
    return (
        token.type == "html_block"
        and token.content.lstrip().startswith("<!--")
        and "-->" not in token.content
    )


@functools.cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").enable("table").disable(["inline", "text_join"])
    parser.parse("- rules are compiled on first use, which two threads must not share")
    return parser
