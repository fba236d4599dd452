"""Parse a query's text: its words with their weights, the period that it names, and speakers."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from memweave.core.records import SPEAKER_MARK
from memweave.search.ranking import tuning
from memweave.text.cues import asks_what_assistant_said, is_request, topic_of
from memweave.text.function_words import is_function_word
from memweave.text.labels import ROLES
from memweave.text.periods import Timing, read_timing
from memweave.text.words import Word, located_words, normalize, words

_IDENTIFIER = re.compile(r"[A-Za-z]-?\d|\d[A-Za-z]+\d|\w[_/]\w|\w\w\.\w\w|\d[.-]\d+[.-]\d")


@dataclass(frozen=True, slots=True)
class QueryWord:
    word: Word
    weight: float
    start: int
    end: int
    is_name: bool = False  # of a person, a thing or an identifier

    @property
    def is_content(self) -> bool:
        return self.weight > tuning.FUNCTION_WORD


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    words: Sequence[QueryWord]
    timing: Timing
    about: str = ""  # "user" for a request; "assistant" if it asks what the assistant said

    def terms(self) -> set[str]:
        """Every term whose frequency the ranking needs."""
        names = {*(item.word.exact for item in self.words), *(name.split()[0] for name in ROLES)}
        return all_terms(self.words) | {SPEAKER_MARK + name for name in names}

    def speakers(self, indexed: Collection[str]) -> set[str]:
        return {w.word.exact for w in self.words if w.is_content and SPEAKER_MARK + w.word.exact in indexed}

    def topic(self, speakers: Collection[str]) -> str:
        """Return the text to embed, without speakers and words of time.

        A speaker's name is on so many lines that it would outweigh the topic.
        """
        cuts = [(item.start, item.end) for item in self.words if item.word.exact in speakers]
        rest = _blanked(self.text, [*cuts, self.timing.span])
        return rest if _has_content(rest) else self.text

    @property
    def timeless(self) -> str:
        """The text without its words of time. What follows "before" says when, and goes too."""
        start, end = self.timing.span
        return _blanked(self.text, [(start, len(self.text) if self.text[start:end] == "before" else end)])

    @property
    def has_topic(self) -> bool:
        """False for "what happened yesterday?", which every note of that day answers."""
        return _has_content(topic_of(self.timeless))


def read_question(query: str, today: dt.date) -> Question:
    text = normalize(query)
    timing = read_timing(text, today)
    named = timing.period is not None and not timing.period.relative
    found = []
    for start, end, word in located_words(text):
        weight, is_name = tuning.CHARACTER_PAIR if word.kind == "pair" else 1.0, False
        if start < timing.span[1] and end > timing.span[0]:
            weight *= tuning.TIME_WORD if named else tuning.FUNCTION_WORD
        elif _IDENTIFIER.search(word.written):
            weight, is_name = tuning.IDENTIFIER, True
        elif not (is_name := _is_name(word, start, text)) and is_function_word(word):
            weight = tuning.FUNCTION_WORD
        found.append(QueryWord(word, weight, start, end, is_name))
    if not any(item.weight > tuning.TIME_WORD for item in found):  # a query of function words alone
        found = [QueryWord(item.word, 1.0, item.start, item.end) for item in found]
    about = "assistant" if asks_what_assistant_said(text) else "user" if is_request(text) else ""
    return Question(text, found, timing, about)


def all_terms(asked: Sequence[QueryWord]) -> set[str]:
    return {term for item in asked for term in (item.word.exact, *item.word.loose)}


def _is_name(word: Word, start: int, text: str) -> bool:
    """Recognise a name by its capitals, as in "IT", or "An" and "Will" in the middle of a sentence."""
    written = word.written
    if written.partition("'")[0] in ("I", "A") or text.isupper() or text.istitle():
        return False
    opens_sentence = text[:start].rstrip(" \"'(“")[-1:] in ("", ".", "?", "!", ":", "\n")
    return written.isupper() or (written[0].isupper() and not opens_sentence)


def _blanked(text: str, spans: Sequence[tuple[int, int]]) -> str:
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return " ".join(text.split())


def _has_content(text: str) -> bool:
    return not all(map(is_function_word, words(text)))
