"""How well a chunk's words answer a query's.

The index only nominates candidates. They are scored here, so that every backend ranks alike, and with
an IDF that stays above zero in a folder of three notes.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from memweave.records import Candidate, TermStatistics
from memweave.search import tuning
from memweave.text.function_words import is_function_word
from memweave.text.words import Word, words


@dataclass(frozen=True, slots=True)
class QueryWord:
    word: Word
    weight: float

    @property
    def is_content(self) -> bool:
        return self.weight > tuning.FUNCTION_WORD


def query_words(text: str) -> list[QueryWord]:
    found = words(text)
    grammar = [is_function_word(word) and not _is_name(word, place, text) for place, word in enumerate(found)]
    weighed: dict[str, QueryWord] = {}
    for word, is_grammar in zip(found, grammar, strict=True):
        weight = tuning.CHARACTER_PAIR if word.kind == "pair" else 1.0
        if is_grammar and not all(grammar):
            weight = tuning.FUNCTION_WORD
        if word.exact not in weighed or weight > weighed[word.exact].weight:
            weighed[word.exact] = QueryWord(word, weight)
    return list(weighed.values())


def all_terms(asked: Sequence[QueryWord]) -> set[str]:
    return {term for item in asked for term in (item.word.exact, *item.word.loose)}


def _is_name(word: Word, place: int, text: str) -> bool:
    """IT, US, and An or Will inside a sentence."""
    written = word.written
    if written.partition("'")[0] in ("I", "A") or text.isupper() or text.istitle():
        return False
    return written.isupper() or (place > 0 and written[0].isupper())


class KeywordScorer:
    def __init__(self, asked: Sequence[QueryWord], statistics: TermStatistics) -> None:
        self._asked, self._statistics = asked, statistics
        self._rarity = {term: self._idf(term) for term in all_terms(asked)}
        self._total = sum(item.weight * self._worth(item.word) for item in asked)

    def lookup_terms(self) -> list[str]:
        """What to ask the index for."""
        frequency = self._statistics.frequency
        terms = all_terms([item for item in self._asked if item.is_content]) & frequency.keys()
        return sorted(terms, key=lambda term: (frequency[term], term))[: tuning.MAX_QUERY_TERMS]

    def score(self, chunk: Candidate) -> float:
        """The IDF-weighted share of the query that the chunk holds, in [0, 1]."""
        own = chunk.terms.split()
        counts = Counter(term for term in own if term in self._rarity)
        context = self._rarity.keys() & chunk.context.split()
        length = 1 - tuning.BM25_B + tuning.BM25_B * len(own) / self._statistics.average_length

        def presence(term: str) -> float:
            frequency = counts[term] / length + tuning.CONTEXT_TERM * (term in context)
            return frequency * (tuning.BM25_K1 + 1) / (frequency + tuning.BM25_K1)

        matched = 0.0
        for item in self._asked:
            word = item.word
            gain = presence(word.exact) * self._worth(word)
            if word.loose:
                loose = sum(presence(term) * self._rarity[term] for term in word.loose) / len(word.loose)
                gain = max(gain, tuning.LOOSE_MATCH * loose)
            matched += item.weight * gain
        if not matched:
            return 0.0
        return math.tanh(matched / self._total**0.6 / self._rarest**0.4)

    @property
    def _rarest(self) -> float:
        return max(self._worth(item.word) for item in self._asked)

    def _worth(self, word: Word) -> float:
        if word.loose and word.exact not in self._statistics.frequency:
            return sum(self._rarity[term] for term in word.loose) / len(word.loose)
        return self._rarity[word.exact]

    def _idf(self, term: str) -> float:
        holding = max(self._statistics.frequency.get(term, 0), 1)
        return math.log(1 + (max(self._statistics.chunks - holding, 0) + 0.5) / (holding + 0.5))
