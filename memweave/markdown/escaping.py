"""Escape a memory's text so that it cannot change the Markdown around it, and unescape it exactly."""

from __future__ import annotations

import re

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
