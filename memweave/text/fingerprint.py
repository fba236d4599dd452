"""Decide whether two texts state the same fact.

In doubt the answer is no, since a repeat is better than a loss.
"""

from __future__ import annotations

import functools
import hashlib

from memweave.text.tokenizer import UNSPACED, WordMemo, normalize, pattern_for

# Symbols are kept, so that 1.5 differs from 15 and < from >. Only sentence punctuation is dropped.
_TOKEN = rf"[{UNSPACED}]|[^\W{UNSPACED}]+|[.,!](?=[^\s{UNSPACED}])|[^\s.,!。、*`]|(?<=\s)\*(?=\s)"
_FILLERS = frozenset(("the", "a", "an", "that", "also", "really", "just", "very", "is", "are", "am"))


@functools.lru_cache(maxsize=1 << 13)  # an edited file is read whole again
def fact_key(text: str) -> str:
    """Hash a text so that spacing, capitals at the start of words and final punctuation do not matter."""
    is_simple = "*" not in text  # then no token depends on what is beyond a space
    plain = (
        " ".join(filter(None, map(_plain_piece.__getitem__, normalize(text).split()))) if is_simple else ""
    )
    plain = plain or " ".join(map(_plain, _tokens(text)))
    return hashlib.blake2b(plain.encode(errors="replace"), digest_size=8).hexdigest()


@WordMemo
def _plain_piece(piece: str) -> str:
    return " ".join(map(_plain, pattern_for(piece, _TOKEN).findall(piece)))


def differ_in_fillers_only(one: str, other: str) -> bool:
    """Whether the texts have the same words in the same order, apart from fillers such as "the"."""
    return _without_fillers(one) == _without_fillers(other)


def _tokens(text: str) -> list[str]:
    return pattern_for(text, _TOKEN).findall(normalize(text)) or [text]


def _plain(token: str) -> str:
    return token.lower() if token.isalpha() and token[1:].islower() else token


def _without_fillers(text: str) -> list[str]:
    tokens = _tokens(text)
    opening = 1 if tokens[0] in ("The", "A") else 0  # An is also a name
    return [_plain(token) for token in tokens[opening:] if token not in _FILLERS]
