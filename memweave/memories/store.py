"""The store of memories, and the transaction that every write takes: lock, read, edit, save and index."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import datetime as dt
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from memweave.core import validation
from memweave.core.concurrency import to_thread_whole
from memweave.core.filters import Filters, omits_user
from memweave.core.paths import is_personal
from memweave.core.protocols import Index
from memweave.core.records import Record
from memweave.exceptions import ConfigError, IndexUnavailableError, ReadOnlyError, StorageError
from memweave.index.factory import with_recovery
from memweave.indexer.indexer import Erasure, Indexer
from memweave.markdown.entry import Entry
from memweave.markdown.mark import with_values
from memweave.markdown.wikilinks import write_relation
from memweave.memories.catalog import Catalog, not_found
from memweave.memories.request import scope_opening
from memweave.search.searcher import Searcher
from memweave.types import DEFAULT_TYPE, Memory, Relation
from memweave.workspace.atomic import FileChangedError, Save
from memweave.workspace.init import define_merge_driver
from memweave.workspace.locks import WriteLocks
from memweave.workspace.privacy import close_private_files, relocate
from memweave.workspace.transaction import ChangeSet, finish_interrupted, journal_of

log = logging.getLogger(__name__)
T = TypeVar("T")

_ATTEMPTS = 5  # an editor takes no lock, so its save makes a write start over


class _SharedFileError(Exception):
    """A write under a user's lock is about a file that others write to as well. Nothing was saved."""


@dataclass(frozen=True, slots=True)
class Written(Generic[T]):
    value: T
    edit: ChangeSet
    indexed: bool


class Store:
    """The open workspace that operations on memories work on."""

    def __init__(self, index: Index, indexer: Indexer, searcher: Searcher) -> None:
        self.index, self.indexer, self.searcher = index, indexer, searcher
        self.workspace, self.config = indexer.workspace, indexer.workspace.config
        self.catalog, self.erasure = Catalog(index, indexer), Erasure(index, indexer)
        self.undo_log: list[tuple[str, Save]] | None = None
        self._locks, self._is_prepared = WriteLocks(self.config.lock_timeout), False

    def guarded(self, texts: Mapping[str, str], undo_log: list[tuple[str, Save]]) -> Store:
        """Return this store with preconditions for its writes, which it adds to `undo_log`.

        A write is refused unless the memories still have these `texts`.
        """
        store = copy.copy(self)
        store.undo_log = undo_log
        store.catalog = Catalog(self.index, self.indexer, texts)
        return store

    @contextlib.asynccontextmanager
    async def transaction(self, *, sync: bool = True, dry_run: bool = False) -> AsyncIterator[Transaction]:
        """Take the write lock, and index the files that have changed.

        A write that looks nothing up passes `sync=False`, and so works without the index.
        """
        await self._require_writable()
        async with self.locked(dry_run=dry_run):
            if sync:
                await self.indexer.sync(always=True)
            yield Transaction(self, dry_run)

    async def transact(self, user: str | None, work: Callable[[Transaction], Awaitable[T]]) -> T:
        """Run `work` under the lock of `user` alone, so that other users' writes go on beside it.

        If that lock does not cover what it changes, it is run again under the workspace's.
        """
        if user and self._is_prepared and len(folders := await asyncio.to_thread(self._lock_folders)) == 1:
            await self._require_writable()
            with contextlib.suppress(_SharedFileError):
                async with self._locks.of_user(folders[0], user):
                    left = (journal_of(self.workspace), journal_of(self.workspace, user))
                    if not (self.erasure.is_pending or any(map(os.path.lexists, left))):
                        return await work(Transaction(self, dry_run=False, user=user))
        async with self.transaction(sync=False) as tx:
            return await work(tx)

    async def preview(self, change: Callable[[ChangeSet], T]) -> Written[T]:
        """Work out a change, with no lock, and save nothing."""
        return await Transaction(self, dry_run=True).apply(change)

    @contextlib.asynccontextmanager
    async def locked(self, *, dry_run: bool = False) -> AsyncIterator[None]:
        """Lock the workspace against other writers, and first finish what earlier ones have left."""
        folders = await asyncio.to_thread(self._lock_folders)
        async with self._locks.whole(folders):
            await to_thread_whole(lambda: self._prepare(dry_run))
            if self.erasure.is_pending:
                await self.erasure.finish()
            yield

    async def relocate(self) -> None:
        """Move what belongs in the personal folder now, as the next write would."""
        async with self.locked():
            pass

    async def check_user(self, filters: Filters, shared: bool = False) -> None:
        """Refuse a write that might share a user's words by an omission."""
        validation.boolean("shared", shared)
        if omits_user(filters, shared, self.config.require_user):
            await self.catalog.check_no_user(filters)

    async def _require_writable(self) -> None:
        with contextlib.suppress(IndexUnavailableError):
            if refusal := (await self.index.state()).read_only:
                raise ReadOnlyError(f"{refusal}; nothing was written")

    def _lock_folders(self) -> list[Path]:
        """Worktrees that are each opened as a workspace still share the personal folder."""
        folders, found = [self.workspace.state_folder()], self.workspace.boundary.checkout()
        if found and any(found[0].linked()):
            with contextlib.suppress(StorageError):  # then nobody writes there
                folders += [f for f in [self.workspace.personal_folder()] if f and os.access(f, os.W_OK)]
        return folders

    def _prepare(self, dry_run: bool) -> None:
        finish_interrupted(self.workspace)
        if not dry_run:
            relocate(self.workspace)
            close_private_files(self.workspace)
            define_merge_driver(self.workspace)
            self._is_prepared = True


@dataclass(frozen=True, slots=True)
class Transaction:
    store: Store
    dry_run: bool
    user: str | None = None  # whose lock it holds, if not the workspace's

    async def apply(
        self, change: Callable[[ChangeSet], T], about: Sequence[Memory] | None = None
    ) -> Written[T]:
        """Make a change, save it and index it.

        `change` runs in a thread, perhaps several times. `about` is that of `ChangeSet`.
        """
        store = self.store
        value, edit = await to_thread_whole(lambda: self._save(change, about))
        if edit.saves and not self.dry_run:
            if store.undo_log is not None:
                store.undo_log += edit.saves.items()
            try:
                # Recover here: if the caller did, it would make its change a second time.
                await with_recovery(store.index, lambda: store.indexer.files.reread(*edit.saves))
            except StorageError as error:
                log.warning("%s; the change is in its file and will be indexed later", error)
                return Written(value, edit, indexed=False)
        return Written(value, edit, indexed=True)

    def _save(
        self, change: Callable[[ChangeSet], T], about: Sequence[Memory] | None, attempt: int = 1
    ) -> tuple[T, ChangeSet]:
        edit = ChangeSet(self.store.workspace, about)
        value = change(edit)
        edit.render()
        if self.user and not edit.is_only_about(self.user):
            raise _SharedFileError
        try:
            if not self.dry_run:
                edit.save(self.user)
        except FileChangedError:
            if attempt == _ATTEMPTS:
                raise
            return self._save(change, None, attempt + 1)
        return value, edit


def revise(
    edit: ChangeSet, copies: Sequence[Memory], *, text: str | None = None, struck: bool = False, **values: Any
) -> None:
    """Rewrite the latest copy in place and drop the others, which a merge or a paste has left."""
    wanted = copies[0]
    added = edit.draft(wanted.path).added
    for number, entry in enumerate(added):
        if entry.fields.get("id") == wanted.id:  # in this same write
            added[number] = _revised(entry, text, struck, values)
            return
    found = [
        (draft, part)
        for draft in map(edit.draft, dict.fromkeys(line.path for line in copies))
        for part in draft.find(wanted.id)
        if part.owner == (wanted.user, wanted.agent)
    ]
    if not found:  # an editor took it out a moment ago
        raise not_found(wanted.id)
    if text is None and not struck and len({(line.text, line.status) for line in copies}) > 1:
        raise unsettled(wanted.id)
    draft, latest = max(found, key=lambda item: (item[1].memory.rev, item[1].entry.text == wanted.text))
    old = draft.replaced.get(latest.block.start) or latest.entry
    new = _revised(old, text, struck, values)
    if new == old and len(found) == 1:
        return
    for other_draft, part in found:
        other_draft.remove(part)
    fields = with_values(new.fields, id=wanted.id, rev=latest.memory.rev + 1, why=values.get("why"))
    path = edit.privacy.place(draft.path, latest.owner)
    if text and not any(draft.note.owner) and is_personal(path) and path != draft.path:
        # Its new words must not go to git with the shared file that it stands in.
        scope = with_values(fields, user=wanted.user, agent=wanted.agent, at=wanted.at)
        moved = Entry(new.text, new.type, box=new.box, struck=new.struck, fields=scope)
        edit.findable(path, scope_opening(latest.owner)).add(moved, latest.owner)
    else:
        draft.replace(latest, replace(new, fields=fields))


def unsettled(memory_id: str) -> ConfigError:
    return ConfigError(f"a merge left several versions of {memory_id}; `mem resolve {memory_id}` shows them")


def end_relations(edit: ChangeSet, relations: Iterable[Record], day: dt.date) -> list[Relation]:
    """Give an end date to each of these relations that still holds. Their lines are kept."""
    ended = []
    for record in relations:
        if (link := record.link) and (link.until is None or link.until > day):
            ended.append(replace(link, until=max(day, link.since or day)))
            revise(edit, [record.memory], text=write_relation(ended[-1]))
    return ended


def as_written(edit: ChangeSet, paths: Sequence[str], memory_id: str) -> Memory:
    notes = map(edit.note_after, dict.fromkeys([*paths, *edit.saves]))
    found = (part.memory for note in notes for part in note.memories() if part.memory.id == memory_id)
    return max(found, key=lambda memory: memory.rev)


def _revised(entry: Entry, text: str | None, struck: bool, values: dict[str, Any]) -> Entry:
    kind = "" if values.get("type") == DEFAULT_TYPE else values.get("type", entry.type)
    fields = with_values(entry.fields, **{key: value for key, value in values.items() if key != "type"})
    revised = replace(entry, text=text or entry.text, type=kind, struck=struck, fields=fields)
    return revised.with_task_word() if text or not revised.box else revised
