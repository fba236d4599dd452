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
from memweave.search.ranking.score import Column, column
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
        self._columns = {term: number for number, term in enumerate(self._idf)}
        self._exact = [self._columns[w.word.exact] for w in self._words]
        self._worth = column(w.weight * idf / scale for w, idf in zip(self._words, idfs, strict=True))
        self._shares = self._worth * column(w.weight > params.TIME_WORD for w in self._words)
        self._phrases = {
            (self._columns[one.word.exact], self._columns[two.word.exact]): params.PHRASE
            * min(self._word_idf(one.word), self._word_idf(two.word))
            for one, two in itertools.pairwise(asked)
            if one.is_content and two.is_content and two.start >= one.end
        }

    def lookup_terms(self) -> list[str]:
        """What to ask the index for."""
        frequency = self._statistics.frequency
        terms = all_terms([item for item in self._words if item.is_content]) & frequency.keys()
        return sorted(terms, key=lambda term: (frequency[term], term))[: params.MAX_QUERY_TERMS]

    def term_scores(self, chunks: Sequence[Candidate]) -> Column:
        """For each chunk, what each word of the query earns in it, and last what the query's phrases earn."""
        import numpy as np

        own, lengths, phrases = self._counts([chunk.terms for chunk in chunks])
        context = self._counts([chunk.context for chunk in chunks])[0] > 0
        length = 1 - params.BM25_B + params.BM25_B * lengths / self._statistics.average_length
        frequency = own / length[:, None] + params.CONTEXT_TERM * context
        presence = frequency * (params.BM25_K1 + 1) / (frequency + params.BM25_K1)
        scores = presence[:, self._exact] * self._worth
        for number, item in enumerate(self._words):
            if loose := item.word.loose:  # these count where the word itself is missing
                held = sum(presence[:, self._columns[term]] * self._idf[term] for term in loose)
                scores[:, number] += (
                    (scores[:, number] == 0) * item.weight * params.LOOSE_MATCH * held / len(loose)
                )
        return np.column_stack([scores, phrases])

    def coverage(self, term_scores: Column) -> Column:
        """The share of the query's content words, weighed by IDF, that earned something in each chunk."""
        earned: Column = ((term_scores[:, :-1] != 0) * self._shares).sum(axis=1)
        return earned / total if (total := self._shares.sum()) else earned + 1

    def _counts(self, texts: Sequence[str]) -> tuple[Column, Column, Column]:
        """For each list of terms: its counts of the query's, its length, and what its phrases earn."""
        import numpy as np

        split, width = [text.split() for text in texts], len(self._columns)
        lengths = column(map(len, split), int)
        found = column(map(self._columns.get, itertools.chain(*split), itertools.repeat(-1)), int)
        places = (found >= 0).nonzero()[0]
        rows, terms = np.arange(len(texts)).repeat(lengths)[places], found[places]
        counts = np.bincount(rows * width + terms, minlength=len(texts) * width).reshape(len(texts), width)
        firsts = ((places[1:] == places[:-1] + 1) & (rows[1:] == rows[:-1])).nonzero()[0]
        phrases = np.zeros(len(texts))
        for row, *pair in sorted(
            {*zip(*(a.tolist() for a in (rows[firsts], terms[firsts], terms[firsts + 1])), strict=True)}
        ):
            phrases[row] += self._phrases.get((pair[0], pair[1]), 0)
        return counts, lengths, phrases

    def _word_idf(self, word: Word) -> float:
        if word.loose and word.exact not in self._statistics.frequency:
            return sum(self._idf[term] for term in word.loose) / len(word.loose)
        return self._idf[word.exact]

    def _idf_of(self, term: str) -> float:
        holding = max(self._statistics.frequency.get(term, 0), 1)
        return math.log(1 + (max(self._statistics.chunks - holding, 0) + 0.5) / (holding + 0.5))
