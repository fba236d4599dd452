"""Sizes of text in tokens, estimated without loading a tokenizer."""

from __future__ import annotations

import re
from collections.abc import Iterator

from memweave.text.tokenizer import HANGUL, UNSPACED, pattern_for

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


def estimate_tokens(text: str) -> int:
    pieces = len(pattern_for(text, _PIECE).findall(text))
    return pieces if text.isascii() else pieces + 2 * len(pattern_for(text, _HANGUL).findall(text))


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
    spans: list[CharRange] = []
    held: list[tuple[int, int, int]] = []
    total = 0
    for start, end, size in _units(text, 0, len(text), limit, 1 if by_line else 0):
        if held and total + size > limit:
            spans.append((held[0][0], held[-1][1]))
            while held and (total > overlap or total + size > limit):
                total -= held.pop(0)[2]
        held.append((start, end, size))
        total += size
    return [*spans, (held[0][0], held[-1][1])]


def _units(text: str, start: int, end: int, limit: int, level: int) -> Iterator[tuple[int, int, int]]:
    size = estimate_tokens(text[start:end])
    if size <= limit or end - start == 1:
        yield start, end, size
        return
    if level < len(_BREAKS):
        cuts = [found.end() for found in _BREAKS[level].finditer(text, start, end)]
    else:
        cuts = list(range(start, end, max(1, min(limit // 3, (end - start) // 2))))
    for left, right in zip([start, *cuts], [*cuts, end], strict=True):
        if left < right:
            yield from _units(text, left, right, limit, level + 1)
