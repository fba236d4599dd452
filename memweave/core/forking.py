"""State that belongs to one process. A forked child has none of its parent's threads, so it starts afresh."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_inherited: list[object] = []


class PerProcess(Generic[T]):
    """A value that is made on first use, and again in each forked child."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make, self._making = make, threading.Lock()
        self._made: list[T] = []
        at_fork(after_in_child=self._forget)

    def get(self) -> T:
        with self._making:
            if not self._made:
                self._made.append(self._make())
            return self._made[0]

    def _forget(self) -> None:
        abandon(self._made)
        self._making, self._made = threading.Lock(), []


def abandon(value: object) -> None:
    """Never finalise what the parent still uses: that could close its sockets or end its locks."""
    _inherited.append(value)


def at_fork(**hooks: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows cannot fork
        os.register_at_fork(**hooks)
