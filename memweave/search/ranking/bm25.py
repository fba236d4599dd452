"""How well a chunk's words answer a query's.

The index only nominates candidates. They are scored here, so that every backend ranks alike, and with
an IDF that stays above zero in a folder of three notes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from memweave.core.records import Candidate, TermStatistics
from memweave.search.query import QueryWord, all_terms
from memweave.search.ranking import params
from memweave.text.tokenizer import Word


class KeywordScorer:
    """BM25, scaled so that all of a query's n rare words give √n, and one of them 1/√n."""

    def __init__(self, asked: Sequence[QueryWord], statistics: TermStatistics) -> None:
        self._statistics = statistics
        self._words = list({item.word.exact: item for item in sorted(asked, key=lambda w: w.weight)}.values())
        self._idf = {term: self._idf_of(term) for term in all_terms(asked)}
        idfs = [self._word_idf(item.word) for item in self._words]
        total = sum(item.weight * idf for item, idf in zip(self._words, idfs, strict=True))
        # A query of common words alone is measured against its own rarest, or nothing could answer it.
        rarest = max((self._word_idf(item.word) for item in self._words if item.is_content), default=0)
        scale = math.sqrt(total * rarest) or 1.0
        self._idf = {term: idf / scale for term, idf in self._idf.items()}
        self._terms = frozenset(self._idf)
        self._exact = [
            (w.word.exact, w.weight, idf / scale) for w, idf in zip(self._words, idfs, strict=True)
        ]
        self._loose = [(n, w.weight, w.word.loose) for n, w in enumerate(self._words) if w.word.loose]
        self._shares = [weight * idf * (weight > params.TIME_WORD) for _, weight, idf in self._exact]
        self._total = sum(self._shares)
        self._phrases = {
            f" {one.word.exact} {two.word.exact} ": params.PHRASE
            * min(self._word_idf(one.word), self._word_idf(two.word))
            for one, two in itertools.pairwise(asked)
            if one.is_content and two.is_content and two.start >= one.end
        }

    def lookup_terms(self) -> list[str]:
        """What to ask the index for."""
        frequency = self._statistics.frequency
        terms = all_terms([item for item in self._words if item.is_content]) & frequency.keys()
        return sorted(terms, key=lambda term: (frequency[term], term))[: params.MAX_QUERY_TERMS]

    def term_scores(self, chunk: Candidate) -> list[float]:
        """What each word of the query earns in this chunk, and last what its phrases earn."""
        own, idf = chunk.terms.split(), self._idf
        context = self._terms.intersection(chunk.context.split())
        length = 1 - params.BM25_B + params.BM25_B * len(own) / self._statistics.average_length
        presence = {}
        for term in context.union(self._terms.intersection(own)):
            frequency = own.count(term) / length + params.CONTEXT_TERM * (term in context)
            presence[term] = frequency * (params.BM25_K1 + 1) / (frequency + params.BM25_K1)
        term_scores = [
            weight * (presence[term] * idf) if term in presence else 0.0 for term, weight, idf in self._exact
        ]
        for number, weight, loose in self._loose:
            if not term_scores[number]:
                held = sum(presence[term] * idf[term] for term in loose if term in presence)
                term_scores[number] = weight * (params.LOOSE_MATCH * held / len(loose))
        line = f" {chunk.terms} " if presence else ""
        return [*term_scores, sum([idf for phrase, idf in self._phrases.items() if phrase in line])]

    def coverage(self, term_scores: Sequence[float]) -> float:
        """The share of the query's content words, weighed by IDF, that earned something in a chunk."""
        return sum(itertools.compress(self._shares, term_scores)) / self._total if self._total else 1.0

    def _word_idf(self, word: Word) -> float:
        if word.loose and word.exact not in self._statistics.frequency:
            return sum(self._idf[term] for term in word.loose) / len(word.loose)
        return self._idf[word.exact]

    def _idf_of(self, term: str) -> float:
        holding = max(self._statistics.frequency.get(term, 0), 1)
        return math.log(1 + (max(self._statistics.chunks - holding, 0) + 0.5) / (holding + 0.5))
