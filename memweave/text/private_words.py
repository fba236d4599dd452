"""Keep the words of a private passage out of the answers that follow it."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator

from memweave.text.function_words import is_function_word
from memweave.text.scripts import UNSPACED, WORD_MARKS
from memweave.text.words import Word, fold, normalize

MASK = "[private]"

# A number keeps its separators, since an answer may write 91000 as 91,000.
_TOKEN = re.compile(rf"[{UNSPACED}]|\d+(?:[,.]\d+)*(?!\w)|(?:[^\W{UNSPACED}_]|[{WORD_MARKS}])+")
_ONE_CHARACTER = re.compile(f"[{UNSPACED}]")
_MOST_KEPT = 20_000  # digests; a pasted file must not make each later hook slow
# Words that any talk has. Alone they give nothing away, so they are hidden only as part of a phrase.
_COMMON = """
add already always ask back bad big branch bug build call change check code come commit day done error file
files find first fix get give go going good got help home just keep know last let like line look made make
mean name need new next note now number old one only open part people put read really right run said same
say see set show start still sure take tell test tests thing think time today try two use used user using
value want way week well work works write year yes
biết cần dùng đi đây làm lên mới nói năm ngày người phải thấy việc xem
"""
_COMMON_WORDS = frozenset(_COMMON.split())


class PrivateWords:
    """It holds digests and not the words, since hooks keep it on disk between two events."""

    def __init__(self, salt: str = "", digests: Iterable[str] = ()) -> None:
        self._salt, self._digests = salt, dict.fromkeys(digests)

    @property
    def digests(self) -> list[str]:
        return list(self._digests)[-_MOST_KEPT:]

    def note(self, passages: Iterable[str], public: str) -> None:
        """`public` is the rest of their message, whose words are no secret."""
        if hidden := [key for passage in passages for _, _, key in _keys(passage)]:
            said = {key for _, _, key in _keys(public)}
            self._digests |= dict.fromkeys(self._digest(key) for key in hidden if key not in said)

    def masked(self, text: str) -> str:
        if not self._digests:
            return text
        pieces: list[str] = []
        position = 0
        for start, end in sorted((a, b) for a, b, key in _keys(text) if self._digest(key) in self._digests):
            if not pieces or text[position:start].strip():
                pieces += [text[position:start], MASK]
            position = max(position, end)
        return "".join([*pieces, text[position:]])

    def _digest(self, key: str) -> str:
        return hashlib.blake2b(f"{self._salt}\n{key}".encode(errors="replace"), digest_size=6).hexdigest()


def _keys(text: str) -> Iterator[tuple[int, int, str]]:
    """Each rare word, and each pair of neighbours that is more than grammar, with its start and end."""
    tokens = [(found, re.sub("[,.]", "", fold(normalize(found[0])))) for found in _TOKEN.finditer(text)]
    for found, key in tokens:
        is_short = len(key) < (3 if key.isdigit() else 2) or _ONE_CHARACTER.fullmatch(found[0])
        if not (is_short or _is_grammar(found[0]) or normalize(found[0]).lower() in _COMMON_WORDS):
            yield *found.span(), key
    for (one, first), (other, second) in itertools.pairwise(tokens):
        if not (_is_grammar(one[0]) and _is_grammar(other[0])):
            yield one.start(), other.end(), f"{first} {second}"


def _is_grammar(written: str) -> bool:
    return is_function_word(Word(normalize(written), ""))
