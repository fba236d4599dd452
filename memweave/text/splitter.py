"""Sizes of text in tokens, estimated without loading a tokenizer."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from memweave.text.tokenizer import HANGUL, UNSPACED, WordMemo, pattern_for

# Each match is about one WordPiece token: most English words are one, while numbers,
# accented words and other scripts fall into many.
_PIECE = (
    rf"(?<![^\W_])[A-Za-z][a-z]{{0,7}}(?![^\W\x00-\x7f{UNSPACED}])|[a-z]{{1,3}}|[A-Z][A-Za-z]?|\d{{1,2}}|\S"
)
_HANGUL = f"[{HANGUL}]"  # a syllable falls into its two or three letters
_BREAKS = (
    re.compile(r"(?<=[.!?…])[\"'”’)\]*_]*\s+(?![a-z])|(?<=[。！？；।])[”’」』）]*\s*"),
    re.compile(r"\n+"),
    re.compile(r"[,;:]\s+|[，、：]"),
    re.compile(r"\s+"),
)

CharRange = tuple[int, int]

T = TypeVar("T")


def estimate_tokens(text: str) -> int:
    return sum(map(_tokens_between_spaces.__getitem__, text.split()))


@WordMemo
def _tokens_between_spaces(piece: str) -> int:
    tokens = len(pattern_for(piece, _PIECE).findall(piece))
    return tokens if piece.isascii() else tokens + 2 * len(pattern_for(piece, _HANGUL).findall(piece))


def clip(text: str, tokens: int) -> str:
    """The start of `text`, within `tokens`."""
    head = text[: tokens * 10]
    return head[: split_to_fit(head, tokens)[0][1]].strip() if tokens > 0 else ""


def split_to_fit(text: str, limit: int, overlap: int = 0, *, by_line: bool = False) -> list[CharRange]:
    """Spans that cover `text`, each within `limit` tokens, cut at the widest break that serves.

    A span repeats up to `overlap` tokens from the end of the one before it.
    """
    if len(text) * (1 if text.isascii() else 3) <= limit or estimate_tokens(text) <= limit:
        return [(0, len(text))]
    units = _units(text, 0, len(text), limit, 1 if by_line else 0)
    edges, totals = [0, *(end for end, _ in units)], [0, *itertools.accumulate(size for _, size in units)]
    spans, first, last = [], 0, 0
    while last < len(units):
        last = max(bisect.bisect_right(totals, totals[first] + limit) - 1, last + 1)
        spans.append((edges[first], edges[last]))
        least = max(totals[last] - overlap, totals[min(last + 1, len(units))] - limit)
        first = bisect.bisect_left(totals, least, first, last)
    return spans


def _units(text: str, start: int, end: int, limit: int, level: int) -> list[tuple[int, int]]:
    """Cut a stretch that is over the limit into pieces that fit. Each is given as its end and its size."""
    if level < len(_BREAKS):
        cuts = [found.end() for found in _BREAKS[level].finditer(text, start, end)]
    else:
        cuts = list(range(start, end, max(1, min(limit // 3, (end - start) // 2))))
    if not cuts and level < len(_BREAKS):
        return _units(text, start, end, limit, level + 1)
    units = []
    for left, right in itertools.pairwise([start, *cuts, end]):
        if (size := estimate_tokens(text[left:right])) > limit and right - left > 1:
            units += _units(text, left, right, limit, level + 1)
        elif left < right:
            units.append((right, size))
    return units


def batched(items: Iterable[T], size_of: Callable[[T], int], room: int, most: int) -> Iterator[list[T]]:
    """Group up to `most` items whose sizes fit in `room`. One that is too large stands alone."""
    batch: list[T] = []
    filled = 0
    for item in items:
        size = size_of(item)
        if batch and (len(batch) >= most or filled + size > room):
            yield batch
            batch, filled = [], 0
        batch.append(item)
        filled += size
    if batch:
        yield batch
