"""Split a note into list items, paragraphs, tables and code blocks, each with its exact lines."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from memweave.markdown.dialects import (
    COMMENT_TOKEN,
    NO_DATA,
    EditorData,
    comment_rule,
    entry_spans,
    is_separator,
    may_hold_data,
    separate,
)
from memweave.markdown.inline import find_comments, take_out, without_comments
from memweave.markdown.mark import OPENER, find_marks

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

BlockKind = Literal["item", "entry", "paragraph", "code", "table", "heading"]

_LEAVES: dict[str, BlockKind] = {
    "paragraph_open": "paragraph",
    "html_block": "paragraph",
    "fence": "code",
    "code_block": "code",
    "table_open": "table",
    "heading_open": "heading",
}
# Lists that were pasted from a word processor or typed without the space.
_TYPED_BULLET = re.compile(r"^([ \t]*)(?:[•◦▪‣·–]\s|[-*+][\u00a0\u3000])")
# Most memory files hold only these, and need no parser.
_SIMPLE_LINE = re.compile(r"|- (?:[^\W\d_]|\[|~~\w).*|(#{1,6}) (\w.*?[^\s#])")
_MAX_REPAIRS = 8  # each unclosed fence or comment costs one more parse


@dataclass(frozen=True, slots=True)
class Block:
    kind: BlockKind
    start: int  # 0-based
    end: int  # exclusive
    text: str  # its lines without comments
    headings: tuple[str, ...] = ()
    parent: int | None = None  # the block of the list item that it is nested under
    marks: tuple[str, ...] = ()
    comments: tuple[str, ...] = ()
    editor: EditorData = NO_DATA


@dataclass(slots=True)
class _Item:
    first: int | None = None  # its own block
    last: int | None = None  # the block that further lines of this item extend


def read_blocks(lines: Sequence[str], first: int = 0) -> list[Block]:
    """Read the blocks from line `first` on. A heading is a block of its own only if nothing is under it."""
    simple = [_SIMPLE_LINE.fullmatch(line) for line in lines[first:]]
    if not all(simple):
        return parse_blocks(lines, first)
    reader = _Reader(lines, first)
    for number, line in enumerate(filter(None, simple), first):
        if line[1]:
            reader.heading(len(line[1]), line[2], number, number + 1)
        elif line[0]:
            reader.open_item(number)
            reader.leaf("paragraph", number, number + 1)
            reader.items.pop()
    return reader.finish()


def parse_blocks(lines: Sequence[str], first: int = 0) -> list[Block]:
    reader = _Reader(lines, first)
    body = ["" if is_separator(line) else _TYPED_BULLET.sub(r"\1- ", line) for line in lines[first:]]
    tokens = _tokens([""] * first + body)
    entries, entry_end = dict(entry_spans(lines, first, tokens)), first
    for index, token in enumerate(tokens):
        if token.type == "list_item_close":
            reader.items.pop()
        elif token.map is None:
            continue
        elif token.type == "list_item_open":
            reader.open_item(token.map[0])
        elif token.map[0] < entry_end:
            continue
        elif token.map[0] in entries:
            entry_end = entries[token.map[0]]
            reader.leaf("entry", token.map[0], entry_end)
        elif token.type == "heading_open" and not reader.items:
            reader.heading(int(token.tag[1]), tokens[index + 1].content, *token.map)
        elif token.type == COMMENT_TOKEN:
            reader.skip(*token.map)
        elif token.type in _LEAVES:
            reader.leaf(_LEAVES[token.type], *token.map, fenced=token.type == "fence")
    return reader.finish()


def without_editor_data(block: Block, lines: Sequence[str]) -> Block:
    if block.kind == "code" or not may_hold_data(block.text):
        return block
    typed = block.text
    if block.marks:
        source = "\n".join(lines[block.start : block.end])
        typed = without_comments(source.rpartition(block.marks[-1])[2])
        if not block.text.endswith(typed):
            return block
    written = block.text[: len(block.text) - len(typed)]
    text, data = separate(written, typed, is_item=block.kind == "item")
    return replace(block, text=text, editor=data)


class _Reader:
    def __init__(self, lines: Sequence[str], first: int) -> None:
        self.lines = lines
        self.items: list[_Item] = []
        self._blocks: list[Block] = []
        self._levels: list[tuple[int, str]] = []
        self._headings: tuple[str, ...] = ()
        self._bare_heading: Block | None = None
        self._position = first

    def open_item(self, start: int) -> None:
        self._catch_up(start)
        self.items.append(_Item())

    def heading(self, level: int, title: str, start: int, end: int) -> None:
        self._catch_up(start)
        if self._bare_heading and level <= self._levels[-1][0]:
            self._blocks.append(self._bare_heading)
        self._enter(level, "")
        block = self._block("heading", start, end)
        if block.marks:  # it may be private, so other lines must not inherit it
            self._add(block)
        else:
            self._bare_heading = block
            self._enter(level, " ".join(separate("", without_comments(title), is_item=False)[0].split()))
        self._position = end

    def leaf(self, kind: BlockKind, start: int, end: int, *, fenced: bool = False) -> None:
        self._catch_up(start)
        self._position = end
        item = self.items[-1] if self.items else None
        block = self._block(
            "item" if item and item.first is None else kind, start, end, code=kind == "code", fenced=fenced
        )
        if item and item.last == len(self._blocks) - 1:
            self._extend(block)
        elif block.text.strip():
            self._add(block)
            if item:
                item.last = len(self._blocks) - 1
                item.first = item.last if item.first is None else item.first
        elif block.marks and self._blocks and not "".join(self.lines[self._blocks[-1].end : start]).strip():
            self._extend(block)  # a mark that slipped to the next line

    def skip(self, start: int, end: int) -> None:
        self._catch_up(start)
        self._position = end

    def finish(self) -> list[Block]:
        self._catch_up(len(self.lines))
        return self._blocks + ([self._bare_heading] if self._bare_heading else [])

    def _enter(self, level: int, title: str) -> None:
        self._levels = [*(heading for heading in self._levels if heading[0] < level), (level, title)]
        self._headings = tuple(title for _, title in self._levels if title)

    def _add(self, block: Block) -> None:
        self._blocks.append(block)
        if any(map(str.isalnum, block.text)):
            self._bare_heading = None

    def _extend(self, more: Block) -> None:
        head = self._blocks[-1]
        text = "\n".join([head.text, *self.lines[head.end : more.start], more.text])
        marks, comments = head.marks + more.marks, head.comments + more.comments
        self._blocks[-1] = replace(head, end=more.end, text=text, marks=marks, comments=comments)

    def _catch_up(self, line: int) -> None:
        """Keep lines for which the parser has no token, such as lists nested too deep."""
        skipped, self._position = range(self._position, line), max(self._position, line)
        for number in skipped:
            if any(map(str.isalpha, self.lines[number])):
                self._add(self._block("paragraph", number, number + 1))

    def _block(
        self, kind: BlockKind, start: int, end: int, *, code: bool = False, fenced: bool = False
    ) -> Block:
        text = "\n".join(self.lines[start:end])
        marks: tuple[str, ...] = ()
        comments: tuple[str, ...] = ()
        if "<!" in text and not fenced:  # indented code may be a bullet that was indented too far
            text, marks = take_out(text, find_marks(text))
            text, comments = take_out(text, () if code else find_comments(text))
        parent = next((item.first for item in reversed(self.items) if item.first is not None), None)
        return Block(kind, start, end, text, self._headings, parent, marks, comments)


def _tokens(lines: list[str]) -> list[Token]:
    """Parse, reading a fence or comment that is never closed as text: it would swallow the rest."""
    for _ in range(_MAX_REPAIRS):
        tokens = _parser().parse("\n".join(lines) + "\n")
        unclosed = next((token for token in tokens if _is_unclosed(token, token is tokens[-1], lines)), None)
        if unclosed is None or unclosed.map is None:
            break
        lines[unclosed.map[0]] = "text"
    return tokens


def _is_unclosed(token: Token, is_last: bool, lines: list[str]) -> bool:
    if token.map is None or token.level:
        return False
    if token.type == "fence":
        closed = token.map[1] - token.map[0] > 1 and lines[token.map[1] - 1].strip().startswith(token.markup)
        return is_last and not closed
    if token.type != "html_block" or not token.content.lstrip().startswith("<!--"):
        return False
    # A later memory's mark does not close it.
    return "-->" not in token.content or f" {OPENER}" in token.content.partition("\n")[2]


@functools.cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").enable("table").disable(["inline", "text_join", "reference"])
    parser.block.ruler.before("fence", COMMENT_TOKEN, comment_rule, {"alt": ["paragraph", "blockquote"]})
    parser.parse("- rules are compiled on first use, which two threads must not share")
    return parser
