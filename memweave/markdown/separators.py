"""Find the entries of a file that has a line of `§` between them, as Hermes Agent writes its memory."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from memweave.markdown.marks import find_marks

if TYPE_CHECKING:
    from markdown_it.token import Token

_ITEM, _HEADING = "list_item_open", "heading_open"


def is_separator(line: str) -> bool:
    return line.rstrip(" \t") == "§"


def entry_spans(lines: Sequence[str], first: int, tokens: Sequence[Token]) -> Iterator[tuple[int, int]]:
    """The start and end of each entry. `tokens` are those of the lines with their separators left blank."""
    found = {number for number in range(first, len(lines)) if is_separator(lines[number])}
    if not found:
        return
    quoted = {n for token in tokens if token.map and not token.nesting for n in range(*token.map)}
    separators = found - quoted  # one inside code or a comment is text
    # The outermost blocks by their first line. A list's first item takes the place of the list.
    outer = {t.map[0]: t.type for t in tokens if t.map and t.level == (1 if t.type == _ITEM else 0)}
    starts = list(outer)
    for before, after in itertools.pairwise([first - 1, *sorted(separators), len(lines)]):
        own = starts[bisect.bisect(starts, before) : bisect.bisect_left(starts, after)]
        # A `§` between blank lines is an ornament in prose.
        if not own or separators.isdisjoint((own[0] - 1, _trimmed(lines, after))):
            continue
        # A list, and a titled note to which entries were added, keep a memory for each bullet.
        if outer[own[0]] == _ITEM or (before < first and lines[own[0]].startswith("#")):
            continue
        marked = (
            start
            for start, end in itertools.pairwise([*own, after])
            if outer[start] in (_ITEM, _HEADING) and _marks(lines[start:end])
        )
        end = _trimmed(lines, next(marked, after))  # what `remember` appends is a memory of its own
        if end > own[0] and found.isdisjoint(range(own[0], end)) and _marks(lines[own[0] : end]) <= 1:
            yield own[0], end


def _trimmed(lines: Sequence[str], end: int) -> int:
    while end and not lines[end - 1].strip():
        end -= 1
    return end


def _marks(lines: Sequence[str]) -> int:
    return len(list(find_marks("\n".join(lines))))
