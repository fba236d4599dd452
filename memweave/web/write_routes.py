"""The routes that change the memory, and take a change back."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TypeVar

from memweave.api.lifecycle import with_store
from memweave.api.memweave import MemWeave
from memweave.core import validation
from memweave.core.filters import Filters, make_filters
from memweave.core.records import EDITABLE
from memweave.exceptions import MemoryNotFoundError, OutdatedError
from memweave.history import review
from memweave.history.diff import fingerprint
from memweave.markdown.mark import read_value
from memweave.memories.approve import approve
from memweave.memories.conflicts import resolve, take_version
from memweave.memories.preferences import set_preferences, unset_preference
from memweave.memories.store import Store
from memweave.memories.update import forget, parts_by_id, rewrite, update
from memweave.text.redaction import SecretFilter
from memweave.types import Commit, Memory
from memweave.web.review_routes import digest
from memweave.workspace.atomic import Save
from memweave.workspace.workspace import Workspace

Saves = Sequence[tuple[str, Save]]

_MOST_BYTES = 64 << 20

T = TypeVar("T")
Work = Callable[[Store], Awaitable[T]]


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
    """The actions of one request. They add what they write to `saves`, for an undo."""

    def __init__(self, memory: MemWeave, undoable: Undoable, saves: list[tuple[str, Save]]) -> None:
        self._memory, self._undoable, self._saves = memory, undoable, saves

    async def update(self, id: str, text: str, path: str, hash: str = "", was: str = "") -> Memory:
        if was and await self._is_no_memory(id, path):
            return await self._as_seen(id, path, hash, was, lambda s: rewrite(s, path, id, was, text))
        return await self._as_seen(id, path, hash, was, lambda s: update(s, id, text, _all(s), {}))

    async def forget(self, id: str, path: str, hash: str = "", was: str = "", revive: int = 0) -> Memory:
        if was and await self._is_no_memory(id, path):
            return await self._as_seen(id, path, hash, was, lambda s: rewrite(s, path, id, was, None))
        return await self._as_seen(
            id, path, hash, was, lambda s: forget(s, id, _all(s), None, revive=bool(revive))
        )

    async def approve(self, id: str, path: str, hash: str = "", was: str = "") -> Memory:
        return await self._as_seen(id, path, hash, was, lambda s: approve(s, id, _all(s)))

    async def resolve(self, old: str, new: str, decision: str, old_text: str, new_text: str) -> None:
        validation.require(decision in ("replace", "both"), "decision", "replace or both", decision)
        texts = {old: old_text, new: new_text}
        await self._write(lambda s: resolve(s, old, new, decision == "replace", _all(s), None), texts=texts)

    async def take(self, id: str, number: int, was: str) -> Memory:
        return await self._write(
            lambda s: take_version(s, id, number, _all(s)), texts={f"{id}#{number}": was}
        )

    async def restore(self, id: str, path: str, hash: str = "", was: str = "", rev: str = "") -> Memory:
        return await self._as_seen(id, path, hash, was, lambda s: review.restore(s, id, rev or None))

    async def set_preference(
        self, key: str, value: str, user: str = "", path: str = "", hash: str = ""
    ) -> dict[str, list[str]]:
        hashes = {path: hash} if path else {}
        await self._write(lambda s: set_preferences(s, user or None, {key: read_value(value)}), hashes)
        secrets = SecretFilter(self._memory.config.secrets)
        secrets.clean(read_value(value), key)
        return {"redacted": list(secrets.found)}

    async def unset_preference(self, key: str, path: str, hash: str, user: str = "") -> None:
        await self._write(lambda s: unset_preference(s, user or None, key), {path: hash})

    async def commit(self, seen: str = "", message: str = "", only: str = "") -> Commit | None:
        """`only` has the digests of single changes, with spaces between; `seen`, that of the whole list."""
        if not (chosen := set(only.split())):
            found = await self._memory.diff()
            if digest(found) != seen:
                raise OutdatedError("the memory has changed since this list was shown; nothing was committed")
            chosen = set(map(fingerprint, found))
        return await self._write(lambda s: review.commit_shown(s, message.strip() or None, chosen))

    async def take_back(self, rev: str) -> None:
        await self._write(lambda s: review.take_back(s, rev))

    async def undo(self, token: str) -> None:
        await self._write(lambda s: review.undo_saves(s, self._undoable.saves(token)))

    async def _is_no_memory(self, name: str, path: str) -> bool:
        notes = await asyncio.to_thread(Workspace(self._memory.config).readable_notes, [path])
        parts = [part for note in notes if (part := parts_by_id(note).get(name))]
        return any(part.kind not in EDITABLE for part in parts)

    async def _as_seen(self, name: str, path: str, file_hash: str, text: str, work: Work[T]) -> T:
        validation.require(bool(file_hash or text), "was or hash", "a string", None)
        try:
            return await (
                self._write(work, {path: file_hash}) if file_hash else self._write(work, texts={name: text})
            )
        except MemoryNotFoundError:  # a typed bullet gets another id when its text changes
            raise OutdatedError(f"{path} has changed since it was shown; nothing was written") from None

    async def _write(
        self, work: Work[T], hashes: Mapping[str, str] | None = None, texts: Mapping[str, str] | None = None
    ) -> T:
        return await with_store(
            self._memory, lambda store: work(store.guarded(hashes or {}, texts or {}, self._saves))
        )


def _all(store: Store) -> Filters:
    return make_filters(store.config.now(), all_scopes=True)
