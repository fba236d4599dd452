"""Strip Markdown syntax, leaving the text that a person would read aloud."""

from __future__ import annotations

import re

_BULLET = re.compile(r"\A\s*(?:[-*+•◦▪‣·–]|\d{1,9}[.)])\s+")
_LINE_MARKS = re.compile(r"^[ \t>]*(?:(?:[-*+•◦▪‣·–]|\d{1,9}[.)]|#{1,6})\s+)?(?:\[[ xX]\]\s+)?", re.MULTILINE)
_TABLE_RULE_OR_FENCE = re.compile(r"^[ \t]*(?:[|:-][ |:-]{2,}|={3,}|`{3,}.*|~{3,}.*)$", re.MULTILINE)
_LINK = re.compile(r"!?\[([^\[\]\n]*)\]\([^()\s]*\)")
_INLINE_MARKS = re.compile(r"\*\*|`|\[\[|\]\]")


def plain_text(markdown: str) -> str:
    text = _LINE_MARKS.sub("", _TABLE_RULE_OR_FENCE.sub("", markdown))
    return " ".join(_INLINE_MARKS.sub("", _LINK.sub(r"\1", text)).split())


def without_bullet(line: str) -> str:
    return _BULLET.sub("", line, count=1)
