"""The changes that the page can make. Each carries the hash of the file as it was shown."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from memweave.api.store import MemWeave
from memweave.core import validation
from memweave.exceptions import MemoryNotFoundError, OutdatedError
from memweave.markdown.fields import read_value
from memweave.memories.resolving import only_if_worded
from memweave.memories.writer import only_if_unchanged
from memweave.types import Commit, Memory
from memweave.web.views import digest


class Actions:
    def __init__(self, memory: MemWeave) -> None:
        self._memory = memory

    async def update(self, id: str, text: str, path: str, hash: str) -> Memory:
        with _as_seen(path, hash):
            return await self._memory.update(id, text, all_scopes=True)

    async def forget(self, id: str, path: str, hash: str) -> Memory:
        with _as_seen(path, hash):
            return await self._memory.forget(id, all_scopes=True)

    async def approve(self, id: str, path: str, hash: str) -> Memory:
        with _as_seen(path, hash):
            return await self._memory.approve(id, all_scopes=True)

    async def resolve(self, old: str, new: str, decision: str, old_text: str, new_text: str) -> None:
        """Only a change to one of the two memories refuses it, since one file may hold many pairs."""
        validation.require(decision in ("replace", "both"), "decision", "replace or both", decision)
        with only_if_worded({old: old_text, new: new_text}):
            await self._memory.resolve(old, new, decision == "replace", all_scopes=True)

    async def restore(self, id: str, path: str, hash: str) -> Memory:
        with _as_seen(path, hash):
            return await self._memory.restore(id)

    async def set_preference(
        self, key: str, value: str, user: str = "", path: str = "", hash: str = ""
    ) -> None:
        with _as_seen(path, hash) if path else contextlib.nullcontext():
            await self._memory.set_preference(user or None, key, read_value(value))

    async def unset_preference(self, key: str, path: str, hash: str, user: str = "") -> None:
        with _as_seen(path, hash):
            await self._memory.unset_preference(user or None, key)

    async def commit(self, seen: str, message: str = "") -> Commit | None:
        if digest(await self._memory.diff()) != seen:
            raise OutdatedError("the memory has changed since this list was shown; nothing was committed")
        return await self._memory.commit(message.strip() or None)


@contextlib.contextmanager
def _as_seen(path: str, file_hash: str) -> Iterator[None]:
    try:
        with only_if_unchanged(path, file_hash):
            yield
    except MemoryNotFoundError:  # a typed bullet gets another id when its text changes
        raise OutdatedError(f"{path} has changed since it was shown; nothing was written") from None
