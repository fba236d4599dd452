"""What the built-in models share."""

from __future__ import annotations

import asyncio
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, TypeVar, cast

from memweave.core.forking import PerProcess, at_fork
from memweave.exceptions import MemWeaveError, ModelUnavailableError

Loaded = TypeVar("Loaded")


class _Slot:
    """One loaded model. It lives for as long as some open workspace uses it."""

    def __init__(self) -> None:
        self.loading = threading.Lock()
        self.model: Any = None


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
        if (slot := self._slot) is None:
            key = (type(self), self.name, self._version())
            with _finding_slot.get():
                slot = self._slot = _slots.setdefault(key, _Slot())
            for kept in _keepers:
                kept.add(slot)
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

    def close(self) -> None:
        self._slot = None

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

    def for_bulk(self) -> BuiltinProvider[Loaded]:
        """A faster form of this model with nearly the same vectors, if there is one."""
        return self

    def reads_only_english(self) -> bool:
        return False

    def in_vocabulary(self, word: str) -> bool:
        return True
