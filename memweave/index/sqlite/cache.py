"""What a lasting process keeps in memory for an index: common terms' postings, and its vectors."""

from __future__ import annotations

import os
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import apsw

from memweave.core.concurrency import PerProcess
from memweave.core.records import QueryVector, TermStatistics
from memweave.index.bm25 import CONTEXT_WEIGHT, K1, B, idf
from memweave.index.quantization import as_matrix
from memweave.index.sqlite.schema import count_of
from memweave.index.sqlite.vectors import EXACT_UP_TO, Sketches, are_visible
from memweave.index.sqlite.writer import rows

if TYPE_CHECKING:
    from numpy.typing import NDArray

FEW_MATCHES = 1_000  # FTS5 scores these in about a millisecond

_SEARCHES_FIRST = 4  # a single command makes fewer, and would not gain from loading
_MOST_KEPT = 2_000_000  # postings, of 16 bytes each
_MOST_STALE, _MOST_NEW = 2_000, 5_000  # chunks; past either, starting again is quicker
_OCCURRENCES = "SELECT group_concat(2 * doc + (col = 'terms'), ' ') FROM occurrences WHERE term = ?"
_VECTORS = (
    "SELECT c.id, c.facet, v.vector FROM chunks c CROSS JOIN vectors v ON v.space = ? AND v.hash = c.hash"
)
_LENGTHS = f"""
    SELECT group_concat(id, ' '), group_concat({count_of("terms")} + {count_of("context")}, ' ')
    FROM (SELECT id, terms, context FROM chunks ORDER BY id)"""


class Postings:
    """All connections to one index file share them, each from its own thread."""

    def __init__(self) -> None:
        self._using, self._searches = threading.Lock(), 0
        self._epoch, self._dropped, self._last = 0, 0, 0
        self._ids: Any = None  # of the chunks, in order; dropped ones stay for a while
        self._lengths: Any = None
        self._terms: dict[str, tuple[NDArray[Any], NDArray[Any]]] = {}  # places in `_ids`, and weighed counts

    def ranked(
        self, db: apsw.Connection, statistics: TermStatistics, first: int
    ) -> Iterator[list[tuple[int, float]]] | None:
        """Ever longer lists of the best matches, as FTS5 scores them, or None if FTS5 should be asked."""
        if sum(statistics.frequency.values()) <= FEW_MATCHES:
            return None
        self._searches += 1
        if self._searches <= _SEARCHES_FIRST:
            return None
        import numpy as np

        [(epoch, dropped, length, last)] = rows(
            db, "SELECT epoch, dropped, term_count + context_count, (SELECT max(id) FROM chunks) FROM state"
        )
        with self._using:
            if epoch != self._epoch or dropped - self._dropped > _MOST_STALE or last - self._last > _MOST_NEW:
                self._ids, self._lengths = map(_numbers, rows(db, _LENGTHS)[0])
                self._epoch, self._dropped, self._last, self._terms = epoch, dropped, last, {}
            if last < self._last or dropped < self._dropped:  # this snapshot is older than what is kept
                return None
            self._add(
                rows(db, "SELECT id, terms, context FROM chunks WHERE id > ? ORDER BY id", (self._last,))
            )
            found = {term: self._postings(db, term) for term in sorted(statistics.frequency)}
            ids, lengths = self._ids, self._lengths
        scores = np.zeros(len(ids))
        for term, (places, counts) in found.items():
            saturation = K1 * (1 - B + B * lengths[places] / (length / statistics.chunks))
            scores[places] -= idf(term, statistics) * (counts * (K1 + 1) / (counts + saturation))
        matches = np.flatnonzero(scores < 0)
        return _best_first(ids[matches], scores[matches], first)

    def _add(self, chunks: list[tuple[int, str, str]]) -> None:
        if not chunks:
            return
        import numpy as np

        added: dict[str, list[tuple[int, float]]] = defaultdict(list)
        lengths = []
        for place, (_, terms, context) in enumerate(chunks, len(self._ids)):
            own, around = terms.split(), context.split()
            lengths.append(len(own) + len(around))
            for term in self._terms.keys() & {*own, *around}:
                added[term].append((place, own.count(term) + CONTEXT_WEIGHT * around.count(term)))
        for term, new in added.items():
            places, counts = map(np.append, self._terms[term], zip(*new, strict=True))
            self._terms[term] = places, counts
        self._ids, self._last = np.append(self._ids, [chunk[0] for chunk in chunks]), chunks[-1][0]
        self._lengths = np.append(self._lengths, lengths)

    def _postings(self, db: apsw.Connection, term: str) -> tuple[NDArray[Any], NDArray[Any]]:
        import numpy as np

        if term not in self._terms:
            if sum(len(places) for places, _ in self._terms.values()) > _MOST_KEPT:
                self._terms = {}
            found = _numbers(db.execute(_OCCURRENCES, (term,)).get)
            chunks, starts = np.unique(found >> 1, return_index=True)
            counts = np.add.reduceat(np.where(found & 1, 1, CONTEXT_WEIGHT), starts)
            self._terms[term] = np.searchsorted(self._ids, chunks), counts
        return self._terms[term]


def _numbers(listed: str | None) -> NDArray[Any]:
    import numpy as np

    return np.fromstring(listed or "", np.int64, sep=" ")


def _best_first(ids: NDArray[Any], scores: NDArray[Any], most: int) -> Iterator[list[tuple[int, float]]]:
    """Each list ends with all that tie with its last."""
    import numpy as np

    while True:
        best = np.flatnonzero(scores <= (np.partition(scores, most)[most] if most < len(ids) else np.inf))
        best = best[np.argsort(scores[best])]
        yield list(zip(ids[best].tolist(), scores[best].tolist(), strict=True))
        if len(best) == len(ids):
            return
        most = 8 * len(best)


class SmallMatrix:
    """All vectors of an index that is too small for sketches. They are read again after any write."""

    def __init__(self) -> None:
        self._asked: tuple[object, int] = (None, 0)  # a state of the index, and the searches in it
        self._loaded: tuple[object, Any, Any, Any] | None = None

    def nearest(
        self, db: apsw.Connection, query: QueryVector, limit: int, visible: str, values: dict[str, Any]
    ) -> list[tuple[int, float]] | None:
        """The nearest chunks with their distances, or None if sqlite-vec should be asked."""
        [(generation, chunks)] = rows(db, "SELECT generation, chunks FROM state")
        state = generation, query.space.key
        self._asked = state, self._asked[1] + 1 if self._asked[0] == state else 1
        if chunks > EXACT_UP_TO or self._asked[1] <= _SEARCHES_FIRST:
            return None
        import numpy as np

        if (loaded := self._loaded) is None or loaded[0] != state:
            if not (found := rows(db, _VECTORS, (query.space.key,))):
                return None
            *keys, vectors = zip(*found, strict=True)
            loaded = self._loaded = (
                state,
                np.array(keys[0]),
                np.array(keys[1]),
                as_matrix(vectors, query.space.dimensions),
            )
        _, ids, facets, matrix = loaded
        passes = are_visible(db, facets, visible, values)
        distances = 1 - np.einsum("ij,j->i", matrix, np.frombuffer(query.vector, np.float32))
        return next(_best_first(ids[passes], distances[passes], limit))


@dataclass(frozen=True)
class IndexCache:
    matrix: SmallMatrix = field(default_factory=SmallMatrix)
    sketches: Sketches = field(default_factory=Sketches)
    postings: Postings = field(default_factory=Postings)


_by_file = PerProcess(weakref.WeakValueDictionary[str, IndexCache])


def kept_for(index: Path) -> IndexCache:
    return _by_file.get().setdefault(os.path.realpath(index), IndexCache())
