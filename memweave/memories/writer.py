"""The path that every write takes: lock the workspace, read the files again, edit, save and index."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from memweave.core.concurrency import file_lock, to_thread_whole
from memweave.core.protocols import Index
from memweave.exceptions import IndexUnavailableError, OutdatedError, ReadOnlyError, StorageError
from memweave.index.recovery import with_recovery
from memweave.indexer import Indexer
from memweave.indexer.erasure import Erasure
from memweave.types import Memory
from memweave.workspace.edit import Edit
from memweave.workspace.folder import file_hash
from memweave.workspace.journal import finish_interrupted
from memweave.workspace.relocation import close_private_files, relocate
from memweave.workspace.saving import FileChangedError, Save

log = logging.getLogger(__name__)
T = TypeVar("T")

_ATTEMPTS = 5  # an editor takes no lock, so its save makes a write start over
_expected: ContextVar[tuple[str, str] | None] = ContextVar("expected", default=None)
_recorded: ContextVar[list[tuple[str, Save]] | None] = ContextVar("recorded", default=None)


@contextlib.contextmanager
def only_if_unchanged(path: str, expected_hash: str) -> Iterator[None]:
    """Refuse a write inside this block unless the file still has the hash that `files` gave."""
    token = _expected.set((path, expected_hash))
    try:
        yield
    finally:
        _expected.reset(token)


@contextlib.contextmanager
def recording() -> Iterator[list[tuple[str, Save]]]:
    """Collect what the writes inside this block save, with each file's path, so that they can be undone."""
    saves: list[tuple[str, Save]] = []
    token = _recorded.set(saves)
    try:
        yield saves
    finally:
        _recorded.reset(token)


@dataclass(frozen=True, slots=True)
class Written(Generic[T]):
    value: T
    edit: Edit
    indexed: bool


class Writer:
    def __init__(self, index: Index, indexer: Indexer) -> None:
        self._index, self._indexer, self._workspace = index, indexer, indexer.workspace
        self.erasure = Erasure(index, indexer)
        self._turn = asyncio.Lock()  # tasks queue here, so only processes poll the file

    @contextlib.asynccontextmanager
    async def locked(self, *, indexing: bool = True, dry_run: bool = False) -> AsyncIterator[None]:
        """Lock the workspace against other writers, and first finish what earlier ones have left.

        Pass `indexing=False` for work that changes no memory file.
        """
        with contextlib.suppress(IndexUnavailableError):
            if indexing and (refusal := (await self._index.state()).read_only):
                raise ReadOnlyError(f"{refusal}; nothing was written")
        folders = await asyncio.to_thread(self._lock_folders)
        async with self._turn, contextlib.AsyncExitStack() as locks:
            for folder in folders:
                await locks.enter_async_context(
                    file_lock(folder / "write.lock", self._workspace.config.lock_timeout)
                )
            await to_thread_whole(lambda: self._prepare(dry_run))
            if self.erasure.is_pending:
                await self.erasure.finish()
            yield

    def _lock_folders(self) -> list[Path]:
        """Worktrees that are each opened as a workspace still share the personal folder."""
        folders, found = [self._workspace.state_folder()], self._workspace.boundary.checkout()
        if found and any(found[0].linked()):
            with contextlib.suppress(StorageError):  # then nobody writes there
                folders += [f for f in [self._workspace.personal_folder()] if f and os.access(f, os.W_OK)]
        return folders

    def _prepare(self, dry_run: bool) -> None:
        finish_interrupted(self._workspace)
        if not dry_run:
            relocate(self._workspace)
            close_private_files(self._workspace)

    async def apply(
        self, change: Callable[[Edit], T], *, dry_run: bool = False, about: Sequence[Memory] | None = None
    ) -> Written[T]:
        """Make and save a change; the caller must hold `locked`.

        `change` runs in a thread, perhaps several times. `about` is that of `Edit`.
        """
        value, edit = await to_thread_whole(lambda: self._save(change, dry_run, about))
        if not dry_run and (recorded := _recorded.get()) is not None:
            recorded += edit.saves.items()
        try:
            if edit.saves and not dry_run:
                # Recover here: if the caller did, it would make its change a second time.
                await with_recovery(self._index, lambda: self._indexer.files.reread(edit.saves.keys()))
        except StorageError as error:
            log.warning("%s; the change is in its file and will be indexed later", error)
            return Written(value, edit, indexed=False)
        return Written(value, edit, indexed=True)

    def _save(
        self, change: Callable[[Edit], T], dry_run: bool, about: Sequence[Memory] | None, attempt: int = 1
    ) -> tuple[T, Edit]:
        edit = Edit(self._workspace, about)
        if expected := _expected.get():
            path, expected_hash = expected
            if file_hash(edit.draft(path).data or b"") != expected_hash:
                raise OutdatedError(f"{path} has changed since it was shown; nothing was written")
        value = change(edit)
        edit.render()
        try:
            if not dry_run:
                edit.save()
        except FileChangedError:
            if attempt == _ATTEMPTS:
                raise
            return self._save(change, dry_run, None, attempt + 1)
        return value, edit
