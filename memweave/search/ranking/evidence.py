"""Measure how much two texts have in common, beyond what all texts of a workspace have.

All talk about one project resembles itself. What is shown unasked must resemble the prompt more than that.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from memweave.core.protocols import IndexView
from memweave.embeddings.base import centered_cosines
from memweave.search.ranking import params
from memweave.search.ranking.score import ramp
from memweave.text.tokenizer import WordMemo, is_function_word, normalize, words

# These stand in for the talk that a new workspace does not have yet.
BACKGROUND_SENTENCES = (
    "Change the source code of this program.",
    "Help me with a programming problem.",
    "There is a bug, and the software shows an error.",
    "A function, a class and a variable in a file.",
    "Edit the file and run it.",
    "User: do it now. Assistant: done.",
)


class Terms(NamedTuple):
    """A text's content words. `loose` adds their parts, by which a path holds its file's name."""

    exact: frozenset[str]
    loose: frozenset[str]

    @classmethod
    def of(cls, text: str) -> Terms:
        pieces = list(map(_terms_between_spaces.__getitem__, normalize(text).split()))
        return cls(
            frozenset().union(*(p.exact for p in pieces)), frozenset().union(*(p.loose for p in pieces))
        )


@WordMemo
def _terms_between_spaces(piece: str) -> Terms:
    found = [word for word in words(piece) if not is_function_word(word)]
    parts = (part for word in found if word.kind != "pair" for part in word.loose)
    exact = frozenset(word.exact for word in found)
    return Terms(exact, exact.union(parts))


class Overlap(NamedTuple):
    words: int  # that both hold
    weight: float  # 1 for each that nothing else has
    cosine: float


class Corpus:
    """What is usual in a workspace: how common each word is, and where its vectors lie."""

    def __init__(self, view: IndexView, usual: Sequence[bytes] = ()) -> None:
        self._view, self._usual = view, usual
        self._weights: dict[str, float] = {}
        self.present: set[str] = set()  # of the terms that were read, those that some line holds
        self.crowding = 0.0  # from 0 to 1: how likely it is that some line matches by chance

    async def read(self, texts: Iterable[Terms]) -> None:
        """Look up the frequencies of these texts' terms, which `weight` and `overlap` need."""
        terms = {term for text in texts for term in text.loose} - self._weights.keys()
        found = await self._view.statistics(terms)
        most = math.log(found.chunks + params.UNSEEN_LINES)
        self._weights |= {
            term: (1 - math.log(1 + found.frequency.get(term, 0)) / most) ** 2 for term in terms
        }
        self.present.update(found.frequency)
        self.crowding = ramp(math.log(found.chunks + 1), *map(math.log, params.CROWDED_LINES))

    def weight(self, terms: Collection[str]) -> float:
        """The sum of the terms' squared IDFs, each from 0 to 1."""
        return math.fsum(self._weights[term] for term in terms)

    def rarest(self, terms: Collection[str]) -> list[str]:
        found = sorted(self.present.intersection(terms), key=lambda term: (-self._weights[term], term))
        return found[: params.MAX_QUERY_TERMS]

    def overlap(self, asked: Terms, stored: Terms) -> Overlap:
        shared = asked.loose & stored.exact
        lengths = (self.weight(asked.exact) + params.UNSAID_WEIGHT) * self.weight(stored.exact)
        return Overlap(len(shared), weight := self.weight(shared), weight / math.sqrt(lengths or 1))

    def meanings(self, one: bytes | None, others: Sequence[bytes | None]) -> list[float | None]:
        """Cosines as seen from the middle of the workspace's vectors. None where a vector is missing."""
        return centered_cosines(one, others, self._usual) if one and self._usual else [None for _ in others]
