"""Split text in any script into the terms that keyword search stores and looks up."""

from __future__ import annotations

import functools
import itertools
import operator
import re
import threading
import unicodedata
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import Stemmer

from memweave.text.chinese import simplified
from memweave.text.irregular import BASE_FORMS
from memweave.text.memo import WordMemo
from memweave.text.scripts import EMOJI, OPTIONAL_MARKS, UNSPACED, WORD_MARKS, pattern_for

# What may stand inside a term besides letters and digits. The index must not split at these.
JOINERS = "-_./:@+#"

_MAX_TERM_CHARS = 80
_LETTER = rf"(?:[^\W_{UNSPACED}]|[{WORD_MARKS}])"
_PART = rf"{_LETTER}+(?:['’]{_LETTER}+)*(?:(?:\+\+|(?<=\b[CFcf])\#)(?!{_LETTER}))?"
_TOKEN = (
    rf"(?P<run>[{UNSPACED}]+)"
    rf"|(?P<word>{_PART}(?:(?:[-./:@]|::|_+){_PART})*)"
    rf"|(?P<emoji>[{EMOJI}])"
)
_JOINER = re.compile(r"[-./:@_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_NUMBER_AND_UNIT = re.compile(r"(\d+)([a-z]{1,3})")
_CLITIC = re.compile(r"'(?:s|d|ll|m|re|ve)$")
_OPTIONAL_MARK = re.compile(f"[{OPTIONAL_MARKS}]")
_VIETNAMESE_TONE = re.compile("[\u0300\u0301\u0303\u0309\u0323]")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff\ufe0f]")
_PIECE = re.compile(r".{1,1000}(?![^\s\u3002\uff0c])|.{1,1000}", re.DOTALL)  # ends between words where it can
_STROKED = str.maketrans({"đ": "d", "ð": "d", "ø": "o", "ł": "l", "ı": "i", "æ": "ae", "œ": "oe"})
_TYPOGRAPHY = str.maketrans("’‐‑", "'--")
# The commonest language of each script; a wrong guess stems notes and queries alike.
_LANGUAGES = (
    ("\u0370", "english"),
    ("\u0400", "greek"),
    ("\u0530", "russian"),
    ("\u0600", None),
    ("\u0700", "arabic"),
    ("\u0900", None),
    ("\u0980", "hindi"),
)
_EXACT, _LOOSE = operator.itemgetter(0), operator.itemgetter(1)
_stemmers = threading.local()  # a Snowball stemmer must not be shared between threads


class Word(NamedTuple):
    """A word's own term, and the looser terms that also find it."""

    written: str
    exact: str
    loose: tuple[str, ...] = ()
    kind: Literal["plain", "accented", "compound", "pair"] = "plain"


def normalize(text: str) -> str:
    """Normalise text that looks the same: NFC and NFD accents, wide letters, curly apostrophes."""
    if text.isascii():
        return text
    # Sorting a run of combining marks takes quadratic time, so a long text goes in pieces.
    pieces = _PIECE.findall(_INVISIBLE.sub("", text))
    return "".join([unicodedata.normalize("NFKC", piece) for piece in pieces]).translate(_TYPOGRAPHY)


def fold(text: str) -> str:
    """Lower case without accents."""
    lowered = text.casefold()
    if lowered.isascii():
        return lowered
    bare = _OPTIONAL_MARK.sub("", unicodedata.normalize("NFD", lowered)).translate(_STROKED)
    return unicodedata.normalize("NFC", bare)


def words(text: str) -> list[Word]:
    return [word for _, _, word in located_words(normalize(text))]


def located_words(text: str) -> Iterator[tuple[int, int, Word]]:
    """Each word with its start and end in `text`. An unspaced run yields its overlapping pairs."""
    for token in pattern_for(text, _TOKEN).finditer(text):
        start, written = token.start(), token[0]
        if token.lastgroup == "word":
            yield start, token.end(), _analyse(written)
            continue
        folded = "".join(map(simplified, written))
        if len(written) == 1:
            yield start, token.end(), Word(written, folded)
        for offset in range(len(written) - 1):
            pair = folded[offset : offset + 2]
            word = Word(written[offset : offset + 2], pair, (pair[0], pair[1]), "pair")
            yield start + offset, start + offset + 2, word


def terms(text: str) -> list[str]:
    """All that the index stores for `text`: its words in their order, then their looser terms."""
    if text.isascii():  # has no pairs, and no word of it holds a space
        found = list(map(_terms_between_spaces.__getitem__, text.split()))
        return [*itertools.chain(*map(_EXACT, found), *map(_LOOSE, found))]
    exact: list[str] = []
    loose: list[str] = []
    previous_end = 0
    for start, end, word in located_words(normalize(text)):
        exact.append(word.exact)
        # Overlapping pairs share a character, which counts once.
        loose += word.loose[1:] if start < previous_end else word.loose
        previous_end = end
    return exact + loose


@WordMemo
def _terms_between_spaces(piece: str) -> tuple[list[str], list[str]]:
    found = [_analyse(word) for _, word, _ in pattern_for(piece, _TOKEN).findall(piece)]
    return [word.exact for word in found], [term for word in found for term in word.loose]


@functools.lru_cache(maxsize=1 << 16)
def _analyse(written: str) -> Word:
    clean = normalize(written)[: _MAX_TERM_CHARS * 8]
    parts = [hump for part in _JOINER.split(clean) for hump in _humps(part) if hump]
    if len(parts) > 1:
        whole = fold(clean).replace("'", "") if _JOINER.search(clean) else _stem(fold(clean))
        # A path is also found by each of its names, and a name such as useState inside a longer one.
        inner = [name for name in re.split("[/@:]", clean) if name != clean and _JOINER.search(name)]
        inner += [part for part in _JOINER.split(clean) if part != clean and len(_humps(part)) > 1]
        loose = [_stem(fold(part)) for part in parts] + [_analyse(name).exact for name in inner]
        return Word(written, _bounded(whole), tuple(dict.fromkeys(filter(None, loose))), "compound")
    lowered = clean.casefold()
    stem = _stem(fold(clean))
    if fold(clean) == lowered or not stem:
        return Word(written, stem or _bounded(lowered))
    return Word(written, _accented(lowered), (stem,), "accented")


def _humps(part: str) -> list[str]:
    measure = _NUMBER_AND_UNIT.fullmatch(part.lower())
    return list(measure.groups()) if measure else _CAMEL_HUMP.split(part)


def _accented(lowered: str) -> str:
    """Vietnamese writes both hòa and hoà, so the tone goes to the end of the term."""
    letters = unicodedata.normalize("NFD", _CLITIC.sub("", lowered).replace("'", ""))
    tones = "".join(_VIETNAMESE_TONE.findall(letters))
    return _bounded(unicodedata.normalize("NFC", _VIETNAMESE_TONE.sub("", letters)) + tones)


def _stem(folded: str) -> str:
    word = _bounded(_CLITIC.sub("", folded).replace("'", ""))
    language = next((name for end, name in _LANGUAGES if word[:1] < end), None)
    if language is None or any(map(str.isdigit, word)):
        return word
    stemmer: Any = getattr(_stemmers, language, None)
    if stemmer is None:
        setattr(_stemmers, language, stemmer := Stemmer.Stemmer(language))
    return str(stemmer.stemWord(BASE_FORMS.get(word, word))) or word


def _bounded(term: str) -> str:
    # Compatibility forms can unfold into spaces, which would end the term.
    return "".join(term.split())[:_MAX_TERM_CHARS]
