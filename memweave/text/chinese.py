"""Fold traditional and simplified Chinese into one form, for keywords."""

from __future__ import annotations

import functools
from typing import Any

from memweave.text.scripts import HAN, pattern_for


@functools.lru_cache(maxsize=1 << 15)
def simplified(character: str) -> str:
    """Each character is folded alone, so a word gets the same form whatever stands around it."""
    if not pattern_for(character, f"[{HAN}]").match(character):
        return character
    folded = character
    for converter in _converters():
        folded = converter.convert(folded)
    return folded if len(folded) == 1 else character


@functools.cache
def _converters() -> tuple[Any, ...]:
    import opencc

    return opencc.OpenCC("hk2s"), opencc.OpenCC(
        "tw2s"
    )  # Hong Kong and Taiwan each have variants of their own
