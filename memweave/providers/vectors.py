"""Arithmetic on vectors as the index stores them: float32 bytes of unit length."""

from __future__ import annotations

import array
import itertools
from collections.abc import Sequence
from typing import Any

from memweave.exceptions import EmbeddingError


def pack(raw: Any, rows: int, size: int | None, model: str) -> list[bytes]:
    """Check and normalise a provider's vectors. `size` is the length in bytes of its earlier ones."""
    import numpy as np

    try:
        matrix = np.array(raw, np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.ndim != 2 or len(matrix) != rows or not matrix.size:
        raise EmbeddingError(f"the model {model} did not return one list of numbers for each text")
    if size is not None and matrix.shape[1] * 4 != size:
        raise EmbeddingError(f"the model {model} returned {matrix.shape[1]} dimensions after {size // 4}")
    if not np.isfinite(matrix).all():
        raise EmbeddingError(f"the model {model} returned a vector with NaN or infinity in it")
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return [row.tobytes() for row in (matrix / np.where(lengths, lengths, 1)).astype(np.float32)]


def unpack(vector: bytes) -> list[float]:
    return array.array("f", vector).tolist()


def cosine(first: bytes, second: bytes) -> float:
    return (cosines(first, [second])[0] or 0.0) if len(first) == len(second) else 0.0


def cosines(one: bytes, others: Sequence[bytes | None]) -> list[float | None]:
    import numpy as np

    vector = np.frombuffer(one, np.float32).astype(np.float64)
    matrix = np.frombuffer(b"".join(filter(None, others)), np.float32).reshape(-1, len(vector))
    found = iter(np.einsum("ij,j->i", matrix, vector).tolist())  # no BLAS: its threads cost more than this
    return [next(found) if other else None for other in others]


def mean_cosine(vectors: Sequence[bytes]) -> float:
    pairs = [cosine(*pair) for pair in itertools.combinations(vectors, 2)]
    return sum(pairs) / len(pairs)


def mean(vectors: Sequence[bytes]) -> bytes:
    return pack([list(map(sum, zip(*map(unpack, vectors), strict=True)))], 1, None, "")[0]
