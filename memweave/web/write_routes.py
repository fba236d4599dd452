"""The routes that change the memory, and take a change back."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, TypeVar

from memweave.api.lifecycle import Runtime, within
from memweave.api.memweave import MemWeave
from memweave.api.services import Operations
from memweave.core import validation
from memweave.core.records import EDITABLE
from memweave.exceptions import MemoryNotFoundError, OutdatedError
from memweave.history.diff import fingerprint
from memweave.markdown.mark import read_value
from memweave.memories.catalog import only_if_worded
from memweave.memories.update import parts_by_id, rewrite
from memweave.memories.writer import only_if_unchanged
from memweave.text.redaction import SecretFilter
from memweave.types import Commit, Memory
from memweave.web.review_routes import digest
from memweave.workspace.atomic import Save
from memweave.workspace.workspace import Workspace

Saves = Sequence[tuple[str, Save]]

_MOST_BYTES = 64 << 20

T = TypeVar("T")


class Undoable:
    def __init__(self) -> None:
        self._kept: dict[str, Saves] = {}

    def keep(self, saves: Saves) -> str:
        token = secrets.token_urlsafe(12)
        self._kept[token] = saves
        while len(self._kept) > 1 and sum(map(_size, self._kept.values())) > _MOST_BYTES:
            del self._kept[next(iter(self._kept))]
        return token

    def saves(self, token: str) -> Saves:
        if token not in self._kept:
            raise OutdatedError("that is too long ago to undo; a memory's History has its committed versions")
        return self._kept[token]


def _size(saves: Saves) -> int:
    return sum(len(save.old or b"") + len(save.new or b"") for _, save in saves)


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
