"""What all embedding models share: how they are loaded and kept, and arithmetic on their vectors."""

from __future__ import annotations

import array
import asyncio
import math
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from memweave.core.concurrency import PerProcess, at_fork
from memweave.exceptions import EmbeddingError, MemWeaveError, ModelUnavailableError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Loaded = TypeVar("Loaded")


class _Slot:
    """One loaded model. It lives for as long as some open workspace uses it."""

    def __init__(self) -> None:
        self.loading = threading.Lock()
        self.model: Any = None
        self.probes: dict[str, bytes] = {}


_slots: weakref.WeakValueDictionary[Hashable, _Slot] = weakref.WeakValueDictionary()
_finding_slot = PerProcess(threading.Lock)
_keepers: list[set[_Slot]] = []


@contextmanager
def keeping_models() -> Iterator[None]:
    """Within this, a model stays loaded when the last workspace that uses it closes."""
    _keepers.append(set())
    try:
        yield
    finally:
        _keepers.pop()


def _unlock_slots() -> None:
    for slot in _slots.values():
        slot.loading = threading.Lock()


at_fork(after_in_child=_unlock_slots)


class LazyModel(ABC, Generic[Loaded]):
    """A blocking model that is loaded on first use, and once for all workspaces of a process."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._slot: _Slot | None = None

    def loaded(self) -> Loaded:
        slot = self._own_slot()
        with slot.loading:
            if slot.model is None:
                try:
                    slot.model = self._load()
                except MemWeaveError:
                    raise
                except Exception as error:  # model libraries raise bare Exceptions
                    cause = str(error).strip().partition("\n")[0]
                    raise ModelUnavailableError(f"cannot load the model {self.name} ({cause})") from error
            return cast(Loaded, slot.model)

    @property
    def probes(self) -> dict[str, bytes]:
        """Vectors by which the loaded model is recognised."""
        return self._own_slot().probes

    def close(self) -> None:
        self._slot = None

    def _own_slot(self) -> _Slot:
        if (slot := self._slot) is None:
            key = (type(self), self.name, self._version())
            with _finding_slot.get():
                slot = self._slot = _slots.setdefault(key, _Slot())
            for kept in _keepers:
                kept.add(slot)
        return slot

    def _version(self) -> Hashable:
        """What tells two models of one name apart."""
        return None

    @abstractmethod
    def _load(self) -> Loaded: ...


class BuiltinProvider(LazyModel[Loaded]):
    """An `EmbeddingProvider` whose `embed` can return an array, which avoids building lists of floats."""

    tokens_used = 0

    @abstractmethod
    def embed(self, texts: Sequence[str], *, query: bool) -> Any:
        """One row of numbers for each text."""

    async def embed_query(self, text: str) -> list[float]:
        return [float(number) for number in (await asyncio.to_thread(self.embed, [text], query=True))[0]]

    async def embed_batch(self, texts: list[str]) -> list[list[float]]:
        vectors = await asyncio.to_thread(self.embed, texts, query=False)
        return [[float(number) for number in vector] for vector in vectors]

    def reads_only_english(self) -> bool:
        return False

    def in_vocabulary(self, word: str) -> bool:
        return True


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


def as_rows(vectors: Sequence[bytes | None], size: int) -> Any:
    """A matrix of vectors that have `size` bytes, with NaN for each that is missing."""
    import numpy as np

    blank = b"\xff" * size
    return np.frombuffer(b"".join([vector or blank for vector in vectors]), np.float32).reshape(-1, size // 4)


def dot_products(one: bytes, others: Sequence[bytes | None]) -> NDArray[np.float64]:
    import numpy as np

    vector = np.frombuffer(one, np.float32).astype(np.float64)
    # No BLAS: its threads cost more than this.
    return np.einsum("ij,j->i", as_rows(others, len(one)), vector)  # type: ignore[no-any-return]


def cosine(first: bytes, second: bytes) -> float:
    return float(dot_products(first, [second])[0]) if len(first) == len(second) else 0.0


def cosines(one: bytes, others: Sequence[bytes | None]) -> list[float | None]:
    return [None if math.isnan(value) else value for value in dot_products(one, others).tolist()]


def centered_cosines(
    one: bytes, others: Sequence[bytes | None], usual: Sequence[bytes]
) -> list[float | None]:
    """The cosines after the mean of `usual` is taken off each vector."""
    return [None if math.isnan(value) else value for value in centered_table([one], others, usual)[0]]


def centered_table(
    rows: Sequence[bytes | None], columns: Sequence[bytes | None], usual: Sequence[bytes]
) -> list[list[float]]:
    """The same for each of `rows`, with NaN where a vector is missing."""
    import numpy as np

    centre = as_rows(usual, len(usual[0])).mean(axis=0)
    sides = [as_rows(side, len(usual[0])) - centre for side in (rows, columns)]
    left, right = (side / (np.linalg.norm(side, axis=1, keepdims=True) + 1e-6) for side in sides)
    return list(np.einsum("ik,jk->ij", left, right).tolist())


def mean(vectors: Sequence[bytes]) -> bytes:
    import numpy as np

    matrix = np.frombuffer(b"".join(vectors), np.float32).reshape(len(vectors), -1)
    return pack([matrix.sum(axis=0, dtype=np.float64)], 1, None, "")[0]
