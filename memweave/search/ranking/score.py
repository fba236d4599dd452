"""The candidates of a search as a table of arrays, the hits that it yields, and the scale of their scores."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from memweave.core.records import Candidate
from memweave.search.ranking import params

if TYPE_CHECKING:
    from numpy.typing import NDArray

DIGITS = 6  # finer differences are rounding noise

Column: TypeAlias = "NDArray[Any]"  # a value for each candidate; NaN where it has none

_ODDS_AT_NOISE = params.SCORE_AT_NOISE / (1 - params.SCORE_AT_NOISE)


def column(values: Iterable[Any], kind: type = float) -> Column:
    import numpy as np

    return np.fromiter(values, kind)


def score_of(strength: Column, noise: float) -> Column:
    """Map strengths to scores from 0 to 1. The noise level maps to the default `min_score`."""
    odds = _ODDS_AT_NOISE * (strength.clip(0) / noise) ** 2
    scores: Column = odds / (1 + odds)
    return scores


def ramp(value: float, low: float, high: float) -> float:
    """0 up to `low`, 1 from `high`, and a straight line between them."""
    return 0.0 if value <= low else 1.0 if value >= high else (value - low) / (high - low)


def ramps(values: Column, low: float, high: float) -> Column:
    return ((values - low) / (high - low)).clip(0, 1)


@dataclass(slots=True)  # never changed, but a frozen one takes three times as long to make
class Hit:
    chunk: Candidate
    score: float
    vector_score: float | None = None
    text_score: float | None = None
    parts: Mapping[str, float] = field(default_factory=dict)  # what --explain shows
    coverage: float = 0.0  # the share of the query's words that the line holds, weighed by their IDF
    noise: float = 1.0  # the strength that chance gives in its workspace
    ended: bool = False  # a relation that no longer holds
    replaced_by: str | None = None
    past: bool = False  # a later note seems to have changed it, though nobody has said so
    later: Sequence[Hit] = ()

    def rescored(self, cause: str, score: float) -> Hit:
        factor = score / self.score if self.score else 1.0
        return replace(self, score=score, parts={**self.parts, cause: factor * self.parts.get(cause, 1)})


@dataclass(slots=True)
class Ranking:
    """The candidates of one search. Each step of the ranking changes whole columns."""

    chunks: list[Candidate]
    term_scores: Column | None  # a row for each candidate, with a value for each word of the query
    cosine: Column
    coverage: Column
    parts: dict[str, Column]
    score: Column  # the own strength, until `in_context` has weighed it against the noise
    noise: float = 1.0
    ended: set[str | None] = field(default_factory=set)  # the ids of relations that no longer hold
    replaced_by: dict[str | None, str] = field(default_factory=dict)

    def take(self, rows: Sequence[int]) -> Ranking:
        places = column(rows, int)
        return replace(
            self,
            chunks=[self.chunks[row] for row in rows],
            term_scores=None if self.term_scores is None else self.term_scores[places],
            cosine=self.cosine[places],
            coverage=self.coverage[places],
            parts={name: values[places] for name, values in self.parts.items()},
            score=self.score[places],
        )

    def where(self, is_kept: Column) -> Ranking:
        return self if is_kept.all() else self.take(is_kept.nonzero()[0].tolist())

    def joined(self, other: Ranking) -> Ranking:
        from numpy import concatenate

        own, others = self.term_scores, other.term_scores
        return Ranking(
            self.chunks + other.chunks,
            None if own is None or others is None else concatenate([own, others]),
            concatenate([self.cosine, other.cosine]),
            concatenate([self.coverage, other.coverage]),
            {name: concatenate([values, other.parts[name]]) for name, values in self.parts.items()},
            concatenate([self.score, other.score]),
        )

    def order(self) -> list[int]:
        """The rows, best first. Ties go by path and position, so that a rebuilt index answers alike."""
        keys = [
            (score, chunk.path, chunk.position)
            for score, chunk in zip((-self.score).round(DIGITS).tolist(), self.chunks, strict=True)
        ]
        return sorted(range(len(keys)), key=keys.__getitem__)

    @property
    def strength(self) -> Column:
        """The inverse of `score_of`, in multiples of the noise level. It does not bunch up near 1."""
        score = self.score.clip(0, 1 - 1e-9)
        strength: Column = (score / (1 - score) / _ODDS_AT_NOISE) ** 0.5
        return strength

    def rescore(self, cause: str, score: Column) -> None:
        """Note the factor as a part. A candidate whose new score is NaN stays as it is."""
        import numpy as np

        self.parts[cause] = np.divide(score, self.score, out=score * 0 + 1, where=self.score != 0)
        self.score = np.where(np.isnan(score), self.score, score)

    def strengthen(self, cause: str, factors: Column) -> None:
        import numpy as np

        if (factors != 1).any():
            self.rescore(cause, np.where(factors == 1, np.nan, score_of(self.strength * factors, 1)))

    def hits(self, rows: Iterable[int]) -> Iterator[Hit]:
        scores, cosines, coverage = (
            self.score.tolist(),
            self.cosine.clip(0, 1).tolist(),
            self.coverage.tolist(),
        )
        words = None if self.term_scores is None else self.term_scores.sum(axis=1).tolist()
        for row in rows:
            chunk = self.chunks[row]
            yield Hit(
                chunk,
                scores[row],
                None if math.isnan(cosines[row]) else cosines[row],
                None if words is None else math.tanh(words[row]),
                _Parts(self.parts, row),
                coverage[row],
                self.noise,
                chunk.memory in self.ended,
                self.replaced_by.get(chunk.memory) if chunk.facet.replaced else None,
            )


class _Parts(Mapping[str, float]):
    """One candidate's parts. Few are ever read, so they stay in their columns."""

    def __init__(self, columns: Mapping[str, Column], row: int) -> None:
        self._columns, self._row = columns, row

    def __getitem__(self, name: str) -> float:
        if math.isnan(value := self._columns[name][self._row]):
            raise KeyError(name)
        return float(value)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._columns if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def best_of_each_place(ranking: Ranking) -> Ranking:
    """Sort it. If a long line was cut into several chunks, only the best of them stays."""
    places: dict[tuple[str, int, int], int] = {}
    for row in ranking.order():
        chunk = ranking.chunks[row]
        places.setdefault((chunk.path, chunk.start_line, chunk.end_line), row)
    return ranking.take(list(places.values()))


def calibrate(ranking: Ranking) -> None:
    """Pull toward the default threshold the scores of lines that match only a part of the query.

    The lines come best first. Their order stays, and so does the side of the threshold on which each lies.
    """
    import numpy as np

    # Either sign is enough: a very close meaning, or nearly all of the query's words.
    close = ramps(ranking.parts["meaning"], *params.ANSWERING_MEANING)
    sign = np.maximum(close, ramps(ranking.coverage, *params.ANSWERING_WORDS))
    sign[(ranking.parts["speaker"] < 0) | (ranking.parts["other_code"] < 0)] = 0
    sign = np.maximum.accumulate(sign[::-1])[::-1]  # never less than that of a weaker line
    excess = (ranking.score - params.SCORE_AT_NOISE).clip(0)
    ranking.rescore("certainty", ranking.score - (1 - params.ON_TOPIC) * (1 - sign) * excess)
