"""Review with git: diff, commit, log, history, revert and sessions."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from memweave.core import validation
from memweave.core.concurrency import to_thread_whole
from memweave.core.filters import Filters
from memweave.core.protocols import Index
from memweave.exceptions import ConfigError, GitError, MemoryNotFoundError, OutdatedError, StorageError
from memweave.history.check import check
from memweave.history.commit import Choice, commit, revert_message
from memweave.history.diff import Pair, describe, fingerprint, names_of, pairs
from memweave.history.log import History, same_lines
from memweave.history.patch import undo
from memweave.history.repository import Repository, repositories
from memweave.indexer import Indexer
from memweave.markdown.mark import ID
from memweave.memories.catalog import Catalog, not_found, require_wording
from memweave.memories.writer import Writer
from memweave.types import Change, Commit, Fault, Memory, Session
from memweave.workspace.atomic import Save
from memweave.workspace.transaction import Edit

log = logging.getLogger(__name__)
T = TypeVar("T")


class Review:
    def __init__(self, writer: Writer, catalog: Catalog, index: Index, indexer: Indexer) -> None:
        self._writer, self._catalog, self._index, self._indexer = writer, catalog, index, indexer
        self._workspace = indexer.workspace

    async def diff(self, rev: str | None) -> list[Change]:
        return await self._with_git(lambda history: history.diff(rev))

    async def log(self, limit: int) -> list[Commit]:
        validation.whole_number("limit", limit, 1)
        return await self._with_git(lambda history: history.log(limit))

    async def commit(self, message: str | None, ids: Sequence[str] | None = None) -> Commit | None:
        ids = [ids] if isinstance(ids, str) else ids
        listed = isinstance(ids, list | tuple | set) and all(isinstance(name, str) for name in ids)
        validation.require(ids is None or listed, "ids", "a list of ids", ids)

        def choose(changes: Sequence[Pair]) -> list[Pair]:
            wanted = set(ids or ())
            if missing := sorted(wanted.difference(*map(names_of, changes))):
                raise MemoryNotFoundError(
                    f"{missing[0][:70]} has no change to commit; `mem diff` lists those"
                )
            return [change for change in changes if not wanted.isdisjoint(names_of(change))]

        return await self._commit(message, None if ids is None else choose)

    async def commit_shown(self, message: str | None, fingerprints: Collection[str]) -> Commit | None:
        """Commit these changes, and no other. They are compared under the lock."""

        def choose(changes: Sequence[Pair]) -> list[Pair]:
            found = [(fingerprint(describe(change)), change) for change in changes]
            if not {mark for mark, _ in found}.issuperset(fingerprints):
                raise OutdatedError("a memory has changed since it was shown; nothing was committed")
            return [change for mark, change in found if mark in fingerprints]

        return await self._commit(message, choose, rest_if_all=True)

    async def _commit(
        self, message: str | None, choose: Choice | None, *, rest_if_all: bool = False
    ) -> Commit | None:
        if message is not None:
            validation.nonempty_text("the message", message)
        async with self._writer.locked(indexing=False):
            return await self._with_git(lambda h: commit(h, message, choose=choose, rest_if_all=rest_if_all))

    async def take_back(self, rev: str) -> None:
        def undo_commit(history: History) -> None:
            git, found = history.resolve(rev)
            git.take_back(found)

        async with self._writer.locked(indexing=False):
            await self._with_git(undo_commit)

    async def check(self, staged: bool) -> list[Fault]:
        def faults() -> list[Fault]:
            try:
                found = repositories(self._workspace, threading.Event())
            except GitError:
                if staged:
                    raise
                found = []
            return check(self._workspace, found, staged=staged)

        return await asyncio.to_thread(faults)

    async def history(self, memory_id: str, filters: Filters) -> list[Commit]:
        validation.nonempty_text("the id", memory_id)
        await self._indexer.catch_up()
        try:
            now = await self._catalog.copies(memory_id, Filters(all_scopes=True))
        except MemoryNotFoundError:
            now = []  # it may have been there once
        if not ID.fullmatch(memory_id) or (now and not any(filters.sees(m.user, m.agent) for m in now)):
            raise not_found(memory_id)
        found = await self._with_git(
            lambda history: history.of_memory(memory_id, [m.path for m in now], filters)
        )
        if not found and not now:
            raise not_found(memory_id)
        return found

    async def revert(self, rev: str) -> Commit:
        """Undo a commit, and commit the result unless that would include other uncommitted changes."""
        validation.nonempty_text("the commit", rev)
        async with self._writer.locked():
            target, dirty = await self._with_git(lambda h: (h.describe(rev), h.uncommitted()))
            written = await self._writer.apply(
                lambda edit: self._open(
                    lambda history: _undo(edit, history, *history.resolve(target.rev or rev))
                )
            )
            paths = list(written.edit.saves)
            if not paths:
                raise ConfigError(f"{rev} changed no memory, or is already undone")
            changes = await asyncio.to_thread(_changes, written.edit)
            message = revert_message(target, changes)
            clean = set(dirty).isdisjoint(paths)
            done = (
                await self._with_git(lambda history: commit(history, message, among=paths)) if clean else None
            )
            return done or Commit(None, None, None, message, tuple(changes))

    async def restore(self, memory_id: str, rev: str | None = None) -> Memory:
        validation.nonempty_text("the id", memory_id)
        if rev is not None:
            validation.nonempty_text("the commit", rev)

        def change(edit: Edit) -> Memory:
            before, after = self._open(lambda history: history.since(rev))
            own = [pair for pair in pairs(before, after) if memory_id in names_of(pair)]
            if not (earlier := next((old for old, _ in own if old), None)):
                when = f"no version in {rev}" if rev else "no committed version"
                raise ConfigError(
                    f"{memory_id[:70]} has {when} that differs; `mem history` lists its versions"
                )
            require_wording(memory_id, [(new or earlier).memory for _, new in own])
            undo(self._workspace, edit, own, {note.path: note for note in before}, "run this again")
            return earlier.memory

        async with self._writer.locked():
            return (await self._writer.apply(change)).value

    async def undo_saves(self, saves: Sequence[tuple[str, Save]]) -> None:
        """Undo writes of this process, given with their files' paths, the earliest first."""

        def change(edit: Edit) -> None:
            old, new = (
                {path: save.old for path, save in reversed(saves)},
                {path: save.new for path, save in saves},
            )
            before, after = (
                {p: self._workspace.note(p, data or b"") for p, data in d.items()} for d in (old, new)
            )
            if all(edit.draft(path).data == data for path, data in new.items()):
                for path, data in old.items():
                    edit.draft(path).whole = (data,)
            else:
                undo(
                    self._workspace, edit, pairs(before.values(), after.values()), before, "it was not undone"
                )

        async with self._writer.locked():
            await self._writer.apply(change)

    async def fingerprints(self) -> dict[str, str]:
        await self._indexer.catch_up(always=True)
        return {file.path: file.hash for file in await self._index.files()}

    async def end_session(self, session: Session, before: dict[str, str]) -> None:
        async with self._writer.locked():
            after = await self.fingerprints()
            touched = {path for path, _ in before.items() ^ after.items()}
            try:
                if touched:
                    session.commit = await self._with_git(
                        lambda history: commit(history, None, title=session.name, among=touched)
                    )
            except GitError as error:
                log.warning("%s; the memories of %s are stored, but not committed", error, session.name)

    async def _with_git(self, work: Callable[[History], T]) -> T:
        stop = threading.Event()  # git has no terminal, so Ctrl-C does not reach it
        return await to_thread_whole(lambda: self._open(work, stop), stop)

    def _open(self, work: Callable[[History], T], stop: threading.Event | None = None) -> T:
        return work(History(self._workspace, repositories(self._workspace, stop or threading.Event())))


def _changes(edit: Edit) -> list[Change]:
    before, after = [edit.draft(path).note for path in edit.saves], map(edit.note_after, edit.saves)
    return list(map(describe, pairs(before, after)))


def _undo(edit: Edit, history: History, git: Repository, rev: str) -> None:
    """Undo one memory at a time, because `git revert` conflicts with any line that was appended since."""
    if git.lacks_parent(rev):
        raise GitError(f"this clone lacks the commit before {rev[:8]}; run `git fetch --unshallow` first")
    paths, parent = history.paths_in(git, rev), git.parent(rev)
    committed, earlier = git.read(rev, paths), git.checked_out(parent, paths)
    existed = set(git.changed_between(None, parent)).intersection(paths) if parent else set()
    if unread := sorted(existed - earlier.keys()):
        raise StorageError(f"{unread[0]} was a link or too large before {rev[:8]}, and needs `git revert`")
    if all(same_lines(edit.draft(path).data, committed.get(path)) for path in paths):
        for path in paths:
            edit.draft(path).whole = (earlier.get(path),)
    else:
        before = {note.path: note for note in history.notes_at(git, parent, paths)}
        undo(
            history.workspace,
            edit,
            history.pairs_in(git, rev, paths),
            before,
            "revert the later commit first",
        )
