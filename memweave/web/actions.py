"""The changes that the page can make.

Each says what was shown, and is refused if that has changed: `was` is the memory's text, and `hash`, which is
stricter, that of its whole file.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from memweave.api.calls import within
from memweave.api.operations import Operations
from memweave.api.runtime import Runtime
from memweave.api.store import MemWeave
from memweave.core import validation
from memweave.core.records import EDITABLE
from memweave.exceptions import MemoryNotFoundError, OutdatedError
from memweave.history.changes import fingerprint
from memweave.markdown.fields import read_value
from memweave.memories.catalog import only_if_worded
from memweave.memories.rewriting import parts_by_id, rewrite
from memweave.memories.writer import only_if_unchanged
from memweave.text.redaction import SecretFilter
from memweave.types import Commit, Memory
from memweave.web.reviewing import digest
from memweave.web.undo import Undoable
from memweave.workspace.folder import Workspace

T = TypeVar("T")


class Actions:
    def __init__(self, memory: MemWeave, undoable: Undoable) -> None:
        self._memory, self._undoable = memory, undoable

    async def update(self, id: str, text: str, path: str, hash: str = "", was: str = "") -> Memory:
        with _as_seen(id, path, hash, was):
            if was and await self._is_no_memory(id, path):
                return await self._inside(lambda p: rewrite(p.writer, p.workspace, path, id, was, text))
            return await self._memory.update(id, text, all_scopes=True)

    async def forget(self, id: str, path: str, hash: str = "", was: str = "", revive: int = 0) -> Memory:
        with _as_seen(id, path, hash, was):
            if was and await self._is_no_memory(id, path):
                return await self._inside(lambda p: rewrite(p.writer, p.workspace, path, id, was, None))
            return await self._memory.forget(id, revive=bool(revive), all_scopes=True)

    async def approve(self, id: str, path: str, hash: str = "", was: str = "") -> Memory:
        with _as_seen(id, path, hash, was):
            return await self._memory.approve(id, all_scopes=True)

    async def resolve(self, old: str, new: str, decision: str, old_text: str, new_text: str) -> None:
        validation.require(decision in ("replace", "both"), "decision", "replace or both", decision)
        with only_if_worded({old: old_text, new: new_text}):
            await self._memory.resolve(old, new, decision == "replace", all_scopes=True)

    async def take(self, id: str, number: int, was: str) -> Any:
        with only_if_worded({f"{id}#{number}": was}):
            return await self._memory.resolve(id, take=number, all_scopes=True)

    async def restore(self, id: str, path: str, hash: str = "", was: str = "", rev: str = "") -> Memory:
        with _as_seen(id, path, hash, was):
            return await self._memory.restore(id, rev=rev or None)

    async def set_preference(
        self, key: str, value: str, user: str = "", path: str = "", hash: str = ""
    ) -> dict[str, list[str]]:
        with only_if_unchanged(path, hash) if path else contextlib.nullcontext():
            await self._memory.set_preference(user or None, key, read_value(value), all_scopes=True)
        secrets = SecretFilter(self._memory.config.secrets)
        secrets.clean(read_value(value), key)
        return {"redacted": list(secrets.found)}

    async def unset_preference(self, key: str, path: str, hash: str, user: str = "") -> None:
        with only_if_unchanged(path, hash):
            await self._memory.unset_preference(user or None, key, all_scopes=True)

    async def commit(self, seen: str = "", message: str = "", only: str = "") -> Commit | None:
        """`only` has the digests of single changes, with spaces between; `seen`, that of the whole list."""
        if not (chosen := set(only.split())):
            found = await self._memory.diff()
            if digest(found) != seen:
                raise OutdatedError("the memory has changed since this list was shown; nothing was committed")
            chosen = set(map(fingerprint, found))
        return await self._inside(lambda parts: parts.review.commit_shown(message.strip() or None, chosen))

    async def take_back(self, rev: str) -> None:
        await self._inside(lambda parts: parts.review.take_back(rev))

    async def undo(self, token: str) -> None:
        await self._inside(lambda parts: parts.review.undo_saves(self._undoable.saves(token)))

    async def _is_no_memory(self, name: str, path: str) -> bool:
        notes = await asyncio.to_thread(Workspace(self._memory.config).readable_notes, [path])
        parts = [part for note in notes if (part := parts_by_id(note).get(name))]
        return any(part.kind not in EDITABLE for part in parts)

    async def _inside(self, work: Callable[[Operations], Awaitable[T]]) -> T:
        return await within(self._memory, Runtime.operations, work)


@contextlib.contextmanager
def _as_seen(name: str, path: str, file_hash: str, text: str) -> Iterator[None]:
    validation.require(bool(file_hash or text), "was or hash", "a text", None)
    try:
        with only_if_unchanged(path, file_hash) if file_hash else only_if_worded({name: text}):
            yield
    except MemoryNotFoundError:  # a typed bullet gets another id when its text changes
        raise OutdatedError(f"{path} has changed since it was shown; nothing was written") from None
