"""Whether a text is English, and how much of it a model that knows only English can read."""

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
_RUN = rf"([{UNSPACED}]+)|([^\W\d_{UNSPACED}]+)"
_NAME_CHARS = 4  # the longest run without spaces that may be a name
# Grammar words of languages that are written mostly in ASCII.
_SURELY_FOREIGN = frozenset(
    """und der das ist nicht mit wir ein eine auf sind wird ich dem zu les est une pour avec nous dans sont je
    du pas que le los las una del por para es se il che di della sono uma com em yang dan untuk dengan tidak
    het een niet zijn voor""".split()  # noqa: SIM905
)
# A Vietnamese syllable without its accents, and the spellings in one that English seldom has.
_SYLLABLE = re.compile(
    r"(?:ngh?|[cgknpt]h|gi|qu|tr|[bcdghklmnrstvx])?(?:(?:[aeiou]|[iy]e|[ou][ae]|uo|uye?)(?:ch?|m|n[gh]?|p|t)"
    r"|[aeiouy]|a[iouy]|e[ou]|i[au]|o[aei]|u[aeiuy]|oa[iy]|uay|uo[iu]|[iy]eu|uya)"
)
_UNLIKE_ENGLISH = re.compile(
    r"\b(?:n[gh]|kh|x[aeiou])|nh\b|uo|ie[cmntu]\b|(?:[aou]i|ao|ua|uy|[aou]c|uu)\b|\b(?:gi|la|va|co)\b"
)
_ONLY_ENGLISH = {word for word in ENGLISH if not _SYLLABLE.fullmatch(word)}


def english_share(text: str) -> float:
    """How English a text is: 1 with a few foreign names, and 0 if half of its words are not ASCII."""
    found = [] if text.isascii() else pattern_for(text, _WORD).findall(_sample(text))
    if not found:
        return 1.0
    # Capitals mark names, which stand in any language.
    telling = [word for word in found if not word[0].isupper()] or found
    return min(max((sum(map(str.isascii, telling)) / len(telling) - 0.5) / 0.3, 0.0), 1.0)


def readable_share(query: str, in_vocabulary: Callable[[str], bool]) -> float:
    """Like `english_share`, but also detects languages written in ASCII, from the model's vocabulary."""
    found = pattern_for(query, _WORD).findall(_sample(query))
    common = [word for word in found if word.islower() and len(word) > 3]
    if len(common) < 2 or len(found) < 4 or _SURELY_ENGLISH.intersection(map(str.lower, found)):
        return english_share(query)
    known = sum(word.isascii() and in_vocabulary(word) for word in common) / len(common)
    return english_share(query) * min(2 * known, 1.0) ** 2


def accented_share(text: str) -> float:
    """1 for most text, and down to 0 for Vietnamese that is typed without accents."""
    sample = _sample(text).lower()
    if not _UNLIKE_ENGLISH.search(sample):
        return 1.0
    found = pattern_for(sample, _WORD).findall(sample)
    bare = sum(bool(_SYLLABLE.fullmatch(word)) for word in found)
    against = sum(word in _ONLY_ENGLISH or not word.isascii() for word in found)
    share = (bare - 3 * against) / len(found)  # the other words may be English terms or names
    return min(max((0.6 - share) / 0.2, 0.0), 1.0)


def is_foreign(line: str) -> bool:
    """Whether a line is in another language. A foreign name, or a word or two, does not make it so."""
    if line.isascii() and _SURELY_FOREIGN.isdisjoint(spaced := line[:_SAMPLE_CHARS].split()):
        return (
            sum(map(str.islower, spaced)) > 2
            and _ONLY_ENGLISH.isdisjoint(spaced)
            and not accented_share(line)
        )
    found = pattern_for(line, _RUN).findall(_sample(line))
    runs, spaced = [run for run, _ in found if run], [word for _, word in found if word]
    telling = [word for word in spaced if not word[0].isupper()]  # capitals mark names in any language
    marked = sum(not word.isascii() or word in _SURELY_FOREIGN for word in telling)
    foreign = marked + sum(
        len(run) / 2 for run in runs if len(run) > _NAME_CHARS or len(runs) > len(telling) + 1
    )
    if not spaced:
        return bool(runs)
    # Other words in ASCII count for little, since every language borrows its technical terms.
    english = sum(word.lower() in _SURELY_ENGLISH or word in ("is", "of", "at") for word in spaced)
    return foreign >= min(2, len(spaced)) and foreign > 2 * english + (len(telling) - marked) / 5


def _sample(text: str) -> str:
    """A word whose accents are separate characters would otherwise fall into pieces of ASCII."""
    return unicodedata.normalize("NFC", text[:_SAMPLE_CHARS])
