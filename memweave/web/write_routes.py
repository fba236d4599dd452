"""The routes that change the memory, and take a change back."""

from __future__ import annotations

import asyncio
import contextlib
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
from memweave.history.diff import names_of, pairs
from memweave.markdown.mark import read_value
from memweave.markdown.note import parts_by_id
from memweave.memories.approve import approve
from memweave.memories.conflicts import resolve, take_version
from memweave.memories.preferences import set_preferences
from memweave.memories.recovery import unresolve
from memweave.memories.store import Store
from memweave.memories.update import forget, rewrite, update
from memweave.text.redaction import SecretFilter
from memweave.types import Memory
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
            raise OutdatedError("that is too long ago for Undo; use Bring back, Take back or History instead")
        return self._kept[token]


def _size(saves: Saves) -> int:
    return sum(len(save.old or b"") + len(save.new or b"") for _, save in saves)


def touched(workspace: Workspace, saves: Saves) -> list[str]:
    """The ids of the memories that these writes changed, and the paths of their files."""
    before, after = review.versions_of(saves)
    notes = ([workspace.note(path, data or b"") for path, data in files.items()] for files in (before, after))
    return sorted({*after, *(name for change in pairs(*notes) for name in names_of(change))})


class Actions:
    """The actions of one request. They add what they write to `saves`, for an undo."""

    def __init__(self, memory: MemWeave, undoable: Undoable, saves: list[tuple[str, Save]]) -> None:
        self._memory, self._undoable, self._saves = memory, undoable, saves

    async def update(self, id: str, text: str, path: str, was: str) -> Memory:
        if await self._is_no_memory(id, path):
            return await self._as_seen({id: was}, lambda s: rewrite(s, path, id, was, text))
        return await self._as_seen({id: was}, lambda s: update(s, id, text, _all(s), {}))

    async def forget(self, id: str, path: str, was: str) -> Memory:
        if await self._is_no_memory(id, path):
            return await self._as_seen({id: was}, lambda s: rewrite(s, path, id, was, None))
        return await self._as_seen({id: was}, lambda s: forget(s, id, _all(s), None))

    async def bring_back(self, id: str, was: str) -> Memory:
        async def work(store: Store) -> Memory:
            """Taking a decision back also returns a pin, and reopens the relations that it ended."""
            await store.indexer.sync()
            if replacement := (await store.catalog.own_copies(id, _all(store)))[0].replaced_by:
                with contextlib.suppress(MemoryNotFoundError):  # that one may have been purged
                    return (await unresolve(store, id, replacement, _all(store))).old
            return await review.unforget(store, id)

        return await self._as_seen({id: was}, work)

    async def approve(self, id: str, was: str, old: str = "", old_text: str = "") -> Memory:
        return await self._as_seen({old: old_text, id: was}, lambda s: approve(s, id, _all(s)))

    async def resolve(self, old: str, new: str, decision: str, old_text: str, new_text: str) -> None:
        validation.require(decision in ("replace", "both"), "decision", "replace or both", decision)
        texts = {old: old_text, new: new_text}
        await self._as_seen(texts, lambda s: resolve(s, old, new, decision == "replace", _all(s), None))

    async def unresolve(self, old: str, new: str, old_text: str) -> None:
        await self._as_seen({old: old_text}, lambda s: unresolve(s, old, new, _all(s)))

    async def take(self, id: str, number: int, was: str) -> Memory:
        return await self._as_seen({f"{id}#{number}": was}, lambda s: take_version(s, id, number, _all(s)))

    async def clear_leftovers(self, path: str, digest: str) -> None:
        await self._as_seen({}, lambda s: review.clear_leftovers(s, path, digest))

    async def restore(self, id: str, was: str, rev: str = "") -> Memory:
        return await self._as_seen({id: was}, lambda s: review.restore(s, id, rev or None))

    async def set_preference(self, key: str, value: str, user: str = "") -> dict[str, list[str]]:
        await self._as_seen({}, lambda s: set_preferences(s, user or None, {key: read_value(value)}))
        secrets = SecretFilter(self._memory.config.secrets)
        secrets.clean(read_value(value), key)
        return {"redacted": list(secrets.found)}

    async def commit(self, only: str, message: str = "") -> list[str | None]:
        """`only` has the digests of the changes, with spaces between. Returns each repository's commit."""
        validation.nonempty_text("the changes to commit", only)
        made = await self._as_seen(
            {}, lambda s: review.commit_shown(s, message.strip() or None, {*only.split()})
        )
        return [commit.rev for commit in made]

    async def take_back(self, revs: str) -> None:
        validation.nonempty_text("the commits", revs)
        await self._as_seen({}, lambda s: review.take_commits_back(s, revs.split()))

    async def undo(self, token: str) -> None:
        await self._as_seen({}, lambda s: review.undo_saves(s, self._undoable.saves(token)))

    async def _is_no_memory(self, name: str, path: str) -> bool:
        notes = await asyncio.to_thread(Workspace(self._memory.config).readable_notes, [path])
        parts = [part for note in notes if (part := parts_by_id(note).get(name))]
        return any(part.kind not in EDITABLE for part in parts)

    async def _as_seen(self, texts: Mapping[str, str], work: Work[T]) -> T:
        """`texts` has, by id, the words that the person was shown."""
        return await with_store(self._memory, lambda store: work(store.guarded(texts, self._saves)))


def _all(store: Store) -> Filters:
    return make_filters(store.config.now(), all_scopes=True)
