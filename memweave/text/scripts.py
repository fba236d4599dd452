"""Character classes, for use inside a regular expression's brackets."""

from __future__ import annotations

import functools
import re

HAN = "\u3005\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
KANA = "\u3041-\u3096\u30a1-\u30fa\u30fc"
HANGUL = "\uac00-\ud7a3"
THAI_LAO_KHMER_MYANMAR = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ecd\u1780-\u17d3\u1000-\u103f\u1050-\u108f"

# Scripts that use no spaces, or that attach particles to words.
UNSPACED = HAN + KANA + HANGUL + THAI_LAO_KHMER_MYANMAR

EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"

# Marks that a writer may leave out: Latin, Greek and Cyrillic accents, Hebrew and Arabic vowels.
OPTIONAL_MARKS = "\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670"

# `\w` leaves out combining marks, of which Indic words are full.
WORD_MARKS = OPTIONAL_MARKS + "\u0900-\u0963\u0971-\u0df3\u0f71-\u0fbc"


def pattern_for(text: str, pattern: str) -> re.Pattern[str]:
    """Compile `pattern`, without the slow Unicode classes if `text` is ASCII."""
    return _compiled(pattern, text.isascii())


@functools.cache
def _compiled(pattern: str, for_ascii: bool) -> re.Pattern[str]:
    for characters in (UNSPACED, WORD_MARKS, EMOJI) if for_ascii else ():
        pattern = pattern.replace(characters, "\x80")
    return re.compile(pattern)
