"""Vectors with 11 bits for each number, which usually moves a cosine by less than 0.0002.

The high 8 bits of all numbers come first, as a vector that sqlite-vec can compare by itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

_LOW_BITS = 3
_LARGEST = 127 << _LOW_BITS


def compacted(vectors: Sequence[bytes]) -> list[bytes]:
    """Each of `vectors` is float32, and all have one length."""
    import numpy as np

    if not vectors:
        return []
    floats = np.frombuffer(b"".join(vectors), np.float32).reshape(len(vectors), -1)
    scales = _LARGEST / np.maximum(np.abs(floats).max(axis=1, keepdims=True), 1e-12)
    whole = np.rint(floats * scales).astype(np.int16) + (1 << _LOW_BITS - 1)  # so the high bits are rounded
    low = [np.packbits(whole >> bit & 1, axis=1) for bit in range(_LOW_BITS)]
    return [row.tobytes() for row in np.hstack([(whole >> _LOW_BITS).astype(np.int8).view(np.uint8), *low])]


def expanded(vectors: Sequence[bytes], dimensions: int) -> list[bytes]:
    """The inverse of `compacted`: float32, of unit length."""
    return [row.tobytes() for row in as_matrix(vectors, dimensions)] if vectors else []


def as_matrix(vectors: Sequence[bytes], dimensions: int) -> NDArray[Any]:
    import numpy as np

    packed = np.frombuffer(b"".join(vectors), np.uint8).reshape(len(vectors), -1)
    planes = packed[:, dimensions:].reshape(len(vectors), _LOW_BITS, -1)
    first, second, third = (
        np.unpackbits(planes[:, bit], axis=1, count=dimensions) for bit in range(_LOW_BITS)
    )
    low = (first + second * 2 + third * 4).view(np.int8) - (1 << _LOW_BITS - 1)
    floats: NDArray[Any] = (packed[:, :dimensions].view(np.int8) * np.int16(1 << _LOW_BITS) + low).astype(
        np.float32
    )
    floats /= np.maximum(np.sqrt(np.einsum("ij,ij->i", floats, floats)), 1)[:, None]
    return floats


def distances(vectors: Sequence[bytes], query: bytes) -> list[float]:
    """One less the cosine, between each compact vector and a float32 one."""
    import numpy as np

    asked = np.frombuffer(query, np.float32)
    return list((1 - np.einsum("ij,j->i", as_matrix(vectors, len(asked)), asked)).tolist()) if vectors else []


def coarse_distance(*pair: Any) -> float:
    """What sqlite-vec computes from two vectors' high bits, for a system on which it cannot be installed."""
    import numpy as np

    one, other = (np.frombuffer(vector, np.int8).astype(np.float32) for vector in pair)
    return 1 - float(one @ other) / (float((one @ one) * (other @ other)) ** 0.5 or 1)


def rounded(vectors: Sequence[bytes]) -> list[bytes]:
    """As SQLite will return them. Every backend stores these, so that all rank alike."""
    return expanded(compacted(vectors), len(vectors[0]) // 4) if vectors else []
