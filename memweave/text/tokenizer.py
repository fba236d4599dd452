"""Split text into words and index terms, in any script, and tell function words from the rest."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import operator
import re
import threading
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

import Stemmer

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

# Forms that are also common words of their own (left, saw, found, rose) are left out.
_FORMS = """
become became; begin began begun; break broke broken; bring brought; build built; buy bought; catch caught;
choose chose chosen; come came; deal dealt; draw drew drawn; drink drank drunk; drive drove driven;
eat ate eaten; fall fell fallen; feed fed; feel felt; fight fought; fly flew flown; forget forgot forgotten;
freeze froze frozen; get got gotten; give gave given; go went gone goes; grow grew grown; hear heard;
hide hid hidden; hold held; keep kept; know knew known; lead led; lend lent; lose lost; make made; mean meant;
meet met; pay paid; ride rode ridden; run ran; say said; see seen; seek sought; sell sold; send sent;
show shown; sing sang; sit sat; sleep slept; speak spoke spoken; spend spent; stand stood; steal stole stolen;
swim swam; take took taken; teach taught; tell told; think thought; throw threw thrown;
understand understood; wake woke; wear wore worn; win won; write wrote written;
child children; foot feet; man men; mouse mice; person people; tooth teeth; woman women; index indices
"""

BASE_FORMS = {form: group.split()[0] for group in _FORMS.split(";") for form in group.split()[1:]}

T = TypeVar("T")

_MOST_WORDS, _LONGEST_CHARS = 1 << 16, 40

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

_ENGLISH = """
a about after again all also am an and any are aren't as at be because been before being both but by can
can't could did didn't do does doesn't doing don't during each for from had has have having he her here hers
him his how i if in into is isn't it its just may me might more most must my no nor not of off on or other
our ours out over shall she should so some such than that the their theirs them then there these they this
those through to too under until up us very was wasn't we were what when where whether which while who whom
whose why will with won't would you your yours many much ever
"""
_VIETNAMESE = """
ai bao bởi bị cho chúng chưa các cái còn có cũng của do gì hay hoặc họ khi không là lại mà mình một nhiêu nhé
như nhưng những nào này nên nó nếu ra rất rồi sao sẽ ta thì thế trong trên tôi tại từ vào và vì vậy về với
đang đâu đã đó được đến để ở mấy
"""
_CHINESE_CHARACTERS = frozenset(
    "的了是吗呢吧啊呀什么麼哪谁誰怎我你您他她它们們这這那在和与與或被把也都就很个個"
)
_CHINESE_PAIRS = frozenset(
    ["多少", "如何", "为何", "為何", "何时", "何時", "何处", "为什", "为甚", "时候", "是否"]
)
# A Korean particle is written onto its noun.
_PARTICLE = (
    "(?<=[가-힣]{2})(?:에서|에게|한테|으로|부터|까지|보다|처럼"
    "|[에은는이가을를의와과로도만])[는도의]?(?![가-힣])"
)
ENGLISH = frozenset(_ENGLISH.split())
_SPACED = ENGLISH.union(_VIETNAMESE.split())


def pattern_for(text: str, pattern: str) -> re.Pattern[str]:
    """Compile `pattern`, without the slow Unicode classes if `text` is ASCII."""
    return _compiled(pattern, text.isascii())


@functools.cache
def _compiled(pattern: str, for_ascii: bool) -> re.Pattern[str]:
    for characters in (UNSPACED, WORD_MARKS, EMOJI) if for_ascii else ():
        pattern = pattern.replace(characters, "\x80")
    return re.compile(pattern)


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
    if not importlib.util.find_spec("opencc"):
        return ()
    import opencc

    return opencc.OpenCC("hk2s"), opencc.OpenCC(
        "tw2s"
    )  # Hong Kong and Taiwan each have variants of their own


class WordMemo(dict[str, T]):
    """Looking a word up calls the function if need be. Unlike `lru_cache`, it keeps no long text."""

    def __init__(self, function: Callable[[str], T]) -> None:
        self._function = function

    def __missing__(self, word: str) -> T:
        value = self._function(word)
        if len(word) <= _LONGEST_CHARS:
            if len(self) >= _MOST_WORDS:
                self.clear()
            self[word] = value
        return value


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
    found = list(map(_terms_between_spaces.__getitem__, normalize(text).split()))
    return [*itertools.chain(*map(_EXACT, found), *map(_LOOSE, found))]


@WordMemo
def _terms_between_spaces(piece: str) -> tuple[list[str], list[str]]:
    exact: list[str] = []
    loose: list[str] = []
    previous_end = 0
    for start, end, word in located_words(piece):
        exact.append(word.exact)
        # Overlapping pairs share a character, which counts once.
        loose += word.loose[1:] if start < previous_end else word.loose
        previous_end = end
    return exact, loose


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


def is_function_word(word: Word) -> bool:
    written = word.written.casefold()
    if word.kind == "pair":
        return written in _CHINESE_PAIRS or not _CHINESE_CHARACTERS.isdisjoint(written)
    return written in _SPACED or written in _CHINESE_CHARACTERS or written.partition("'")[0] in _SPACED


def particles(text: str) -> set[int]:
    """The places of the characters that are grammar, though they are part of a word."""
    found = () if text.isascii() else re.finditer(_PARTICLE, text)
    return {place for particle in found for place in range(*particle.span())}
