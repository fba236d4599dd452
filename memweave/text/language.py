"""Rough signs of a text's language, and how much of it a model that knows only English can read."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable

from memweave.text.tokenizer import ENGLISH, UNSPACED, pattern_for

_WORD = rf"[{UNSPACED}]{{1,2}}|[^\W\d_{UNSPACED}]+"
# Short English words are also words of other languages; these are not.
_ALSO_FOREIGN = {"was", "will", "her", "has", "can", "than", "also"}
_SURELY_ENGLISH = {word for word in ENGLISH if len(word) > 2} - _ALSO_FOREIGN
_SAMPLE_CHARS = 300


def english_share(text: str) -> float:
    """How English a text is: 1 with a few foreign names, and 0 if half of its words are not ASCII."""
    found = [] if text.isascii() else pattern_for(text, _WORD).findall(_sample(text))
    if not found:
        return 1.0
    # Capitals mark names, which stand in any language.
    telling = [word for word in found if not word[0].isupper()] or found
    return min(max((sum(map(str.isascii, telling)) / len(telling) - 0.5) / 0.3, 0.0), 1.0)


def is_vietnamese(text: str) -> bool:
    """By the letters that no other common language has."""
    return not text.isascii() and re.search("(?i)[ăđơưẠ-ỹ]", _sample(text)) is not None


def alphabet(text: str) -> str:
    """A rough sign of a text's language, which is enough to tell that two texts share no ordinary word."""
    if text.isascii() or english_share(text) > 0.5:
        return "latin"
    return "vietnamese" if is_vietnamese(text) else "other"


def readable_share(query: str, in_vocabulary: Callable[[str], bool]) -> float:
    """Like `english_share`, but also detects languages written in ASCII, from the model's vocabulary."""
    found = pattern_for(query, _WORD).findall(_sample(query))
    common = [word for word in found if word.islower() and len(word) > 3]
    if len(common) < 2 or len(found) < 4 or _SURELY_ENGLISH.intersection(map(str.lower, found)):
        return english_share(query)
    known = sum(word.isascii() and in_vocabulary(word) for word in common) / len(common)
    return english_share(query) * min(2 * known, 1.0) ** 2


def _sample(text: str) -> str:
    """A word whose accents are separate characters would otherwise fall into pieces of ASCII."""
    return unicodedata.normalize("NFC", text[:_SAMPLE_CHARS])
