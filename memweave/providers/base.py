"""What the built-in models share."""

from __future__ import annotations

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from memweave.exceptions import MemWeaveError, ModelUnavailableError

Loaded = TypeVar("Loaded")


class LazyModel(ABC, Generic[Loaded]):
    """A blocking model that is loaded on first use."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._loading = threading.Lock()
        self._loaded: Loaded | None = None

    def loaded(self) -> Loaded:
        with self._loading:
            if self._loaded is None:
                try:
                    self._loaded = self._load()
                except MemWeaveError:
                    raise
                except Exception as error:  # model libraries raise bare Exceptions
                    cause = str(error).strip().partition("\n")[0]
                    raise ModelUnavailableError(f"cannot load the model {self.name} ({cause})") from error
            return self._loaded

    def close(self) -> None:
        self._loaded = None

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
