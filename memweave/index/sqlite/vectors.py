"""SQL for vectors, and the one-bit sketches that a large index compares first."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import apsw

from memweave.core.records import Backlog, Passage, QueryVector, VectorSpace
from memweave.index.quantization import as_matrix, compacted
from memweave.index.rows import PASSAGE
from memweave.index.sqlite.writer import rows, writing

if TYPE_CHECKING:
    from numpy.typing import NDArray

EXACT_UP_TO = 5_000  # up to this many chunks, an exact scan takes only a few milliseconds

_CENTRE_SAMPLE = 1_000
# Candidates kept for each result: first by Hamming distance, then by comparison with the query's floats.
_BY_BITS, _BY_NUMBERS = 50, 12
_MOST_BY_BITS = 50_000  # bounds memory where thousands of results are wanted
_MOST_STALE = 500
_IN_CACHE = 8_192  # sketches that fit the processor's cache
_PAGE, _NEW_AT_ONCE = 50_000, 2_000

_HAS_VECTOR = "EXISTS (SELECT 1 FROM vectors v WHERE v.space = :space AND v.hash = c.hash)"
_OWNER = "coalesce((SELECT user_name FROM facets WHERE id = c.facet), '')"
_EMBEDDED_THROUGH = "coalesce((SELECT embedded_through FROM spaces WHERE key = :space), 0)"


def add_missing(db: apsw.Connection, space: VectorSpace) -> None:
    """Sketch the chunks that have gained a vector. Call it inside a write."""
    [(centre, done)] = rows(
        db, "SELECT centre, embedded_through FROM spaces WHERE key = ?", (space.key,)
    ) or [(None, 0)]
    if centre is None:
        if (centre := _choose_centre(db, space)) is None:
            return
        done = 0
    query = """
        SELECT c.id, c.facet, v.id, v.vector FROM chunks c
        CROSS JOIN vectors v ON v.space = ?1 AND v.hash = c.hash
        WHERE c.id > ?2 AND NOT EXISTS (SELECT 1 FROM sketches WHERE chunk = c.id AND space = ?1)
        ORDER BY c.id LIMIT ?3"""
    while page := rows(db, query, (space.key, done, _NEW_AT_ONCE)):
        import numpy as np

        above = as_matrix([row[3] for row in page], space.dimensions) > np.frombuffer(centre, np.float32)
        signs = zip(page, np.packbits(above, axis=1, bitorder="little"), strict=True)
        db.executemany(
            "INSERT INTO sketches (space, chunk, facet, vector, bits) VALUES (?, ?, ?, ?, ?)",
            [(space.key, *row[:3], bits.tobytes()) for row, bits in signs],
        )
        done = page[-1][0]


def _choose_centre(db: apsw.Connection, space: VectorSpace) -> bytes | None:
    """Compute the mean vector.

    A model's vectors share a direction, so sign bits only tell them apart once the mean is subtracted.
    """
    if db.execute("SELECT chunks FROM state").get <= EXACT_UP_TO or len(space.probe) % 32:
        return None
    sample = rows(
        db, "SELECT vector FROM vectors WHERE space = ? ORDER BY hash LIMIT ?", (space.key, _CENTRE_SAMPLE)
    )
    if len(sample) < _CENTRE_SAMPLE:
        return None
    centre = as_matrix([row[0] for row in sample], space.dimensions).mean(axis=0)
    db.execute("UPDATE spaces SET centre = ?, epoch = random() WHERE key = ?", (centre.tobytes(), space.key))
    return bytes(centre.tobytes())


@dataclass(frozen=True, slots=True)
class _Loaded:
    epoch: int
    dropped: int  # how many chunks the index had ever dropped when these were first read
    ids: NDArray[Any]
    facets: NDArray[Any]
    bits: NDArray[Any]  # a row for each 64 dimensions, a column for each chunk


class Sketches:
    """The sketches in memory. All connections to one index file share them, each from its own thread."""

    def __init__(self) -> None:
        self._loading = threading.Lock()
        self._loaded: _Loaded | None = None

    def shortlist(
        self, db: apsw.Connection, query: QueryVector, limit: int, visible: str, values: dict[str, Any]
    ) -> list[int] | None:
        """Pick the sketches whose vectors are worth an exact comparison.

        None if the index has no sketches.
        """
        state = "SELECT centre, s.epoch, dropped FROM spaces s, state WHERE key = ? AND centre IS NOT NULL"
        if not (found := rows(db, state, (query.space.key,))):
            return None
        import numpy as np

        [(centre, epoch, dropped)] = found
        asked, mean = (np.frombuffer(vector, np.float32) for vector in (query.vector, centre))
        asked = asked - mean * (asked @ mean) / max(mean @ mean, 1e-9)
        loaded = self._current(db, query.space, epoch, dropped, len(asked) // 8)
        passes = are_visible(db, loaded.facets, visible, values)

        # Sketches of dropped chunks stay here for a while, and must not take others' places.
        wanted = _BY_NUMBERS * limit + max(dropped - loaded.dropped, 0)
        if np.count_nonzero(passes) > (by_bits := max(min(_BY_BITS * limit, _MOST_BY_BITS), wanted)):
            distances = _distances(loaded.bits, asked) + ~passes * np.uint16(len(asked) + 1)
            furthest = np.searchsorted(np.bincount(distances).cumsum(), by_bits, "right")
            places = np.flatnonzero(distances <= np.uint16(furthest))
            places = places[np.argsort(distances[places], kind="stable")[: 2 * by_bits]]
        else:
            places = np.flatnonzero(passes)
        if len(places) > wanted:
            places = places[np.argpartition(-_agreement(loaded.bits[:, places], asked), wanted)[:wanted]]
        return list(loaded.ids[places].tolist())

    def _current(
        self, db: apsw.Connection, space: VectorSpace, epoch: int, dropped: int, size: int
    ) -> _Loaded:
        import numpy as np

        with self._loading:
            old = self._loaded
            if old is None or old.epoch != epoch or dropped - old.dropped > _MOST_STALE:
                nothing = np.empty(0, np.int64)
                old = self._loaded = _Loaded(
                    epoch, dropped, nothing, nothing, _words(np.empty((0, size), np.uint8))
                )
            pages, last = [(old.ids, old.facets, old.bits)], int(old.ids[-1]) if len(old.ids) else 0
            newer = "SELECT id, facet, bits FROM sketches WHERE id > ? AND +space = ? ORDER BY id LIMIT ?"
            while page := rows(db, newer, (last, space.key, _PAGE)):
                ids, facets, bits = zip(*page, strict=True)
                packed = np.frombuffer(b"".join(bits), np.uint8).reshape(-1, size)
                pages.append((np.array(ids), np.array(facets), _words(packed)))
                last = ids[-1]
            if len(pages) > 1:
                joined = (np.concatenate(parts, axis=-1) for parts in zip(*pages, strict=True))
                old = self._loaded = _Loaded(epoch, old.dropped, *joined)
            return old


def are_visible(
    db: apsw.Connection, facets: NDArray[Any], visible: str, values: dict[str, Any]
) -> NDArray[Any]:
    import numpy as np

    listed = db.execute(f"SELECT group_concat(id, ' ') FROM facets x WHERE {visible}", values).get
    allowed = np.fromstring(listed or "", np.int64, sep=" ")
    is_allowed = np.zeros(allowed.max(initial=0) + 2, bool)
    is_allowed[allowed] = True
    return is_allowed.take(facets, mode="clip")


def _words(packed: NDArray[Any]) -> NDArray[Any]:
    import numpy as np

    padded = np.zeros((len(packed), -(-packed.shape[1] // 8) * 8), np.uint8)
    padded[:, : packed.shape[1]] = packed
    return np.ascontiguousarray(padded.view(np.uint64).T)


def _distances(bits: NDArray[Any], asked: NDArray[Any]) -> NDArray[Any]:
    """The Hamming distance of each sketch from the query's signs."""
    import numpy as np

    distances = np.zeros(bits.shape[1], np.uint16)
    signs = _words(np.packbits(asked > 0, bitorder="little")[None])
    for start in range(0, len(distances), _IN_CACHE):
        piece = slice(start, start + _IN_CACHE)
        np.bitwise_count(bits[:, piece] ^ signs).sum(axis=0, dtype=np.uint16, out=distances[piece])
    return distances


def _agreement(bits: NDArray[Any], asked: NDArray[Any]) -> NDArray[Any]:
    """For each sketch, sum the query's floats at its set bits, using a look-up table for each byte."""
    import numpy as np

    size = len(asked) // 8
    patterns = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    tables = np.einsum("pb,sb->sp", patterns.astype(np.float32), asked.reshape(size, 8)).ravel()
    packed = np.ascontiguousarray(bits.T).view(np.uint8)[:, :size]
    sums: NDArray[Any] = tables.take(packed + np.arange(size) * 256).sum(axis=1)
    return sums


def spaces(db: apsw.Connection) -> list[VectorSpace]:
    found = rows(db, "SELECT key, name, probe FROM spaces ORDER BY last_used DESC")
    return [VectorSpace(*row) for row in found]


def use_space(db: apsw.Connection, space: VectorSpace, active: bool = True) -> None:
    with writing(db):
        db.execute(
            """INSERT INTO spaces (key, name, probe, baseline, last_used)
            VALUES (?, ?, ?, 0, ? * (SELECT coalesce(max(last_used), 0) + 1 FROM spaces))
            ON CONFLICT (key) DO UPDATE SET last_used = max(last_used, excluded.last_used)""",
            (space.key, space.name, space.probe, active),
        )


def backlog(db: apsw.Connection, space: VectorSpace) -> Backlog:
    query = f"""
        SELECT {_OWNER}, count(*), sum({_HAS_VECTOR})
        FROM chunks c WHERE c.id > {_EMBEDDED_THROUGH} GROUP BY 1"""
    return Backlog.of(rows(db, query, {"space": space.key}))


def passages(
    db: apsw.Connection, space: VectorSpace, before: int | None, limit: int, owner: str | None
) -> list[Passage]:
    query = f"""
        SELECT c.id, c.hash, {PASSAGE} FROM chunks c
        WHERE c.id > {_EMBEDDED_THROUGH} AND c.id < coalesce(:before, 1 << 62) AND NOT {_HAS_VECTOR}
        AND (:owner IS NULL OR :owner = {_OWNER}) ORDER BY c.id DESC LIMIT :limit"""
    values = {"space": space.key, "before": before, "limit": limit, "owner": owner}
    return [Passage(*row) for row in rows(db, query, values)]


def store(db: apsw.Connection, space: VectorSpace, vectors: Mapping[Passage, bytes]) -> None:
    stored = zip(vectors, compacted(list(vectors.values())), strict=True)
    with writing(db):
        db.executemany(
            """INSERT OR IGNORE INTO vectors (space, hash, vector)
            SELECT ?, hash, ? FROM chunks WHERE id = ? AND hash = ?""",
            [(space.key, vector, passage.chunk_id, passage.hash) for passage, vector in stored],
        )


def mark_embedded(db: apsw.Connection, space: VectorSpace) -> None:
    with writing(db):
        add_missing(db, space)
        db.execute(
            f"""UPDATE spaces SET embedded_through = coalesce(
                (SELECT c.id - 1 FROM chunks c
                 WHERE c.id > embedded_through AND NOT {_HAS_VECTOR} ORDER BY c.id LIMIT 1),
                (SELECT max(id) FROM chunks), 0)
            WHERE key = :space""",
            {"space": space.key},
        )
