"""Strip Markdown syntax, leaving the text that a person would read aloud."""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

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
