"""BM25 over memweave's own terms, since PostgreSQL's text search has other tokens and another formula.

A chunk holds a number for each term. The numbers differ by workspace, so one GIN index serves all.
"""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Iterable, Iterator

from memweave.core.records import TermStatistics
from memweave.index.bm25 import K1, B, rarity

_RARE_CHUNKS = 1000  # this many chunks can be scored in a few milliseconds
_MOST_PAIRED = 8


def codes(workspace: int, terms: Iterable[str]) -> list[int]:
    """Hash terms to integers. A collision only adds a candidate, which the ranking then drops."""
    return [zlib.crc32(term.encode(), workspace & 0xFFFFFFFF) - 2**31 for term in terms]


def chunk_codes(workspace: int, terms: str, context: str) -> list[int]:
    """List a chunk's own terms twice, so that a term in its heading counts half as much."""
    return 2 * codes(workspace, terms.split()) + codes(workspace, context.split())


def conditions(workspace: int, terms: Iterable[str], statistics: TermStatistics) -> Iterator[str]:
    """Yield SQL conditions to try in turn, from the most selective to "has any term".

    They hold only numbers, so they are safe to put into a query.
    """

    def holds_any(some: list[str]) -> str:
        return f"keywords && ARRAY{codes(workspace, some)}::int[]"

    ordered = sorted(terms, key=lambda term: statistics.frequency.get(term, 0))
    totals = itertools.accumulate(statistics.frequency.get(term, 0) for term in ordered)
    rare = max(sum(total <= _RARE_CHUNKS for total in totals), 1)
    # A chunk with just one common term is seldom among the best, and most matches are such.
    if common := ordered[rare:]:
        pairs = range(min(len(common) - 1, _MOST_PAIRED))
        two_common = (f"{holds_any([common[n]])} AND {holds_any(common[n + 1 :])}" for n in pairs)
        yield " OR ".join([holds_any(ordered[:rare]), *two_common])
    yield holds_any(ordered)


def bm25(workspace: int, terms: list[str], statistics: TermStatistics) -> str:
    """Build the SQL for the BM25 score of the chunk `c`. It holds only numbers, so it is safe to inline."""
    for_each_code = K1 * B / statistics.average_length
    saturation = f"{2 * K1 * (1 - B)}::float8 + {for_each_code}::float8 * cardinality(c.keywords)"
    gains = []
    for term, code in zip(terms, codes(workspace, terms), strict=True):
        idf = rarity(term, statistics)
        count = f"cardinality(array_positions(c.keywords, ({code})::int))"
        gains.append(
            f"CASE WHEN ({code})::int = ANY (c.keywords) THEN {idf}::float8 / (1 + ({saturation}) / "
            f"{count}) ELSE 0 END"
        )
    return " + ".join(gains)
