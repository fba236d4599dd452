"""Find and remove HTML comments. One inside inline code is ordinary text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

_OPENER = re.compile(r"\\[\\`<]|`+|<!--")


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
