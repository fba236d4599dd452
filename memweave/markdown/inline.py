"""Inline Markdown: comments, escaping, and the plain text that a reader sees."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_OPENER = re.compile(r"\\[\\`<]|`+|<!--")

_BULLETS = "•◦▪‣·–"
_INLINE = re.compile(
    r"&(?=(?:amp|lt|#\d+);)|<(?=![-–—])|~(?=~)|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufeff\u2028\u2029]"
    r"|(?m:^§(?=[ \t]*$))"  # it would end an entry
)
_NAMED = {"&": "amp", "<": "lt"}
_ENTITY = re.compile(r"&(amp|lt|#\d{1,7});")
_MARKED = rf"[!-/:-@\[-`{{-~{_BULLETS}]"
# What would open a bullet, heading, quote, fence, rule, table or HTML block, or read as a type or an escape.
_OPENS_BLOCK = re.compile(
    rf"^[ \t]*+(?:\d++(?=[.)](?:\s|$)|\\{_MARKED})|(?=[-*+{_BULLETS}](?:\s|$)|#{{1,6}}(?:\s|$)|[<>~]|```"
    rf"|[-=_*|:][-=_*|: \t]*$|\[[^\[\]]*\](?:[\s:]|$)|\\{_MARKED}))"
)
_ESCAPED_START = re.compile(rf"^([ \t]*\d*)\\(?={_MARKED})", re.MULTILINE)

_BULLET = re.compile(r"\A\s*(?:[-*+•◦▪‣·–]|\d{1,9}[.)])\s+")
_LINE_MARKS = re.compile(
    r"^[ \t>]*(?:(?:[-*+•◦▪‣·–]|\d{1,9}[.)]|#{1,6})\s+)?(?:\[[ xX/-]\]\s+)?", re.MULTILINE
)
_TABLE_RULE_OR_FENCE = re.compile(r"^[ \t]*(?:[|:-][ |:-]{2,}|={3,}|`{3,}.*|~{3,}.*)$", re.MULTILINE)
_LINK = re.compile(r"!?\[([^\[\]\n]*)\]\([^()\s]*\)")
_INLINE_MARKS = re.compile(r"\*\*|`|\[\[|\]\]")
_PLAIN_ITEM = re.compile(r"- \w[^\n\[\]*`]*")  # as most lines are
_TAG = re.compile(r"</?[A-Za-z][\w-]*(?:\s[^<>]*)?/?>")
_LINE_OF_HTML = re.compile(rf"^[ \t]*{_TAG.pattern}.*", re.MULTILINE)
_MARKUP = re.compile("[*=~<&]")  # far quicker to rule out than the next
_INSIDE_A_WORD = re.compile(r"[^\W_](?:\*{1,3}|==|~~|</?[a-z]{1,6}>)[^\W_]|&#?\w{2,30};")


def find_comments(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each comment. One that is never closed is text."""
    position, last_close = 0, text.rfind("-->")
    unmatched: set[str] = set()
    while (opener := _OPENER.search(text, position)) and opener.start() < last_close:
        position = opener.end()
        if opener[0] == "<!--":
            position = text.find("-->", opener.start() + 2) + 3
            yield opener.start(), position
        elif opener[0][0] == "`" and opener[0] not in unmatched:
            closer = re.compile(f"(?<!`){opener[0]}(?!`)").search(text, position)
            if closer:
                position = closer.end()
            else:
                unmatched.add(opener[0])


def without_comments(text: str) -> str:
    return take_out(text, find_comments(text))[0]


def take_out(text: str, spans: Iterable[tuple[int, int]]) -> tuple[str, tuple[str, ...]]:
    """Cut out `spans`, and return the rest and the pieces.

    Line breaks stay, so line numbers do not change.
    """
    kept, taken, position = [], [], 0
    for start, end in spans:
        before = text[position:start]
        inside_a_line = text[end : end + 1].isalnum()
        kept += [before if inside_a_line else before.rstrip(" \t"), "\n" * text.count("\n", start, end)]
        taken.append(text[start:end])
        position = end
    return "".join([*kept, text[position:]]), tuple(taken)


def escape(text: str) -> str:
    inline = _INLINE.sub(lambda found: f"&{_NAMED.get(found[0]) or f'#{ord(found[0])}'};", text)
    return "\n".join(_OPENS_BLOCK.sub(r"\g<0>\\", line, count=1) for line in inline.split("\n"))


def unescape(text: str) -> str:
    return _ENTITY.sub(_character, _ESCAPED_START.sub(r"\1", text))


def _character(entity: re.Match[str]) -> str:
    if not entity[1].startswith("#"):
        return "&" if entity[1] == "amp" else "<"
    number = int(entity[1][1:])
    return chr(number) if number < 0x110000 and number != ord("\n") else entity[0]


def plain_text(markdown: str) -> str:
    if _PLAIN_ITEM.fullmatch(markdown):
        return " ".join(markdown[2:].split())
    text = _LINE_MARKS.sub("", _TABLE_RULE_OR_FENCE.sub("", markdown))
    return " ".join(_INLINE_MARKS.sub("", _LINK.sub(r"\1", text)).split())


def without_bullet(line: str) -> str:
    return _BULLET.sub("", line, count=1)


def without_tags(text: str) -> str:
    """Drop the tags of lines that are HTML. A tag in the middle of a sentence is more often its subject."""
    return _LINE_OF_HTML.sub(lambda line: _TAG.sub(" ", line[0]), text) if "<" in text else text


def as_rendered(text: str) -> str | None:
    """The words as a reader sees them, or None if no markup or entity stands inside a word."""
    if not (_MARKUP.search(text) and _INSIDE_A_WORD.search(text)):
        return None
    tokens = _inline_parser().parseInline(text)[0].children or ()
    words = ("\n" if t.type.endswith("break") else t.content for t in tokens if t.type != "html_inline")
    return re.sub(r"(?<=\w)==|==(?=\w)", "", "".join(words))


@functools.cache
def _inline_parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").enable("strikethrough")
    parser.parseInline("rules are compiled on *first* use, which two threads must not share")
    return parser
