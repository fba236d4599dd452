"""The path that every write takes: lock the workspace, read the files again, edit, save and index."""

from __future__ import annotations

import asyncio
import contextlib
import datetime as dt
import logging
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from memweave.core.concurrency import file_lock, to_thread_whole
from memweave.core.paths import is_personal
from memweave.core.protocols import Index
from memweave.core.records import Record
from memweave.exceptions import ConfigError, IndexUnavailableError, OutdatedError, ReadOnlyError, StorageError
from memweave.index.factory import with_recovery
from memweave.indexer import Indexer
from memweave.indexer.indexer import Erasure
from memweave.markdown.entry import Entry
from memweave.markdown.mark import with_values
from memweave.markdown.note import Part
from memweave.markdown.wikilinks import write_relation
from memweave.memories.catalog import not_found
from memweave.memories.request import scope_opening
from memweave.types import DEFAULT_TYPE, Memory, Relation
from memweave.workspace.atomic import FileChangedError, Save
from memweave.workspace.privacy import close_private_files, relocate
from memweave.workspace.transaction import Edit, finish_interrupted
from memweave.workspace.workspace import file_hash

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


def revise(
    edit: Edit, copies: Sequence[Memory], *, text: str | None = None, struck: bool = False, **values: Any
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
        for draft in map(edit.draft, dict.fromkeys(copy.path for copy in copies))
        for part in draft.find(wanted.id)
        if part.owner == (wanted.user, wanted.agent)
    ]
    if not found:  # an editor took it out a moment ago
        raise not_found(wanted.id)
    if text is None and not struck and len({_wording(part) for _, part in found if part.counts}) > 1:
        raise unsettled(wanted.id)
    draft, latest = max(found, key=lambda item: item[1].memory.rev)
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


def _wording(part: Part) -> tuple[str, bool]:
    return part.entry.text, part.entry.struck


def end_relations(edit: Edit, relations: Iterable[Record], day: dt.date) -> list[Relation]:
    """Give an end date to each of these relations that still holds. Their lines are kept."""
    ended = []
    for record in relations:
        if (link := record.link) and (link.until is None or link.until > day):
            ended.append(replace(link, until=max(day, link.since or day)))
            revise(edit, [record.memory], text=write_relation(ended[-1]))
    return ended


def as_written(edit: Edit, paths: Sequence[str], memory_id: str) -> Memory:
    notes = map(edit.note_after, dict.fromkeys([*paths, *edit.saves]))
    found = (part.memory for note in notes for part in note.memories() if part.memory.id == memory_id)
    return max(found, key=lambda memory: memory.rev)


def _revised(entry: Entry, text: str | None, struck: bool, values: dict[str, Any]) -> Entry:
    kind = "" if values.get("type") == DEFAULT_TYPE else values.get("type", entry.type)
    fields = with_values(entry.fields, **{key: value for key, value in values.items() if key != "type"})
    revised = replace(entry, text=text or entry.text, type=kind, struck=struck, fields=fields)
    return revised.with_task_word() if text or not revised.box else revised
