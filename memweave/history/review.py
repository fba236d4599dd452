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
from memweave.exceptions import ConfigError, GitError, MemoryNotFoundError, OutdatedError, StorageError
from memweave.history.check import check
from memweave.history.commit import Choice, commit, revert_message
from memweave.history.diff import Pair, describe, fingerprint, names_of, pairs
from memweave.history.log import History, same_lines
from memweave.history.patch import undo
from memweave.history.repository import Repository, repositories
from memweave.markdown.mark import ID
from memweave.memories.catalog import not_found
from memweave.memories.store import Store
from memweave.types import Change, Commit, Fault, Memory, Session
from memweave.workspace.atomic import Save
from memweave.workspace.transaction import ChangeSet

log = logging.getLogger(__name__)
T = TypeVar("T")


async def diff(store: Store, rev: str | None) -> list[Change]:
    return await _with_git(store, lambda history: history.diff(rev))


async def list_commits(store: Store, limit: int) -> list[Commit]:
    validation.whole_number("limit", limit, 1)
    return await _with_git(store, lambda history: history.log(limit))


async def commit_changes(
    store: Store, message: str | None, ids: Sequence[str] | None = None
) -> Commit | None:
    ids = [ids] if isinstance(ids, str) else ids
    listed = isinstance(ids, list | tuple | set) and all(isinstance(name, str) for name in ids)
    validation.require(ids is None or listed, "ids", "a list of ids", ids)

    def choose(changes: Sequence[Pair]) -> list[Pair]:
        wanted = set(ids or ())
        if missing := sorted(wanted.difference(*map(names_of, changes))):
            raise MemoryNotFoundError(f"{missing[0][:70]} has no change to commit; `mem diff` lists those")
        return [change for change in changes if not wanted.isdisjoint(names_of(change))]

    return await _commit(store, message, None if ids is None else choose)


async def commit_shown(store: Store, message: str | None, fingerprints: Collection[str]) -> Commit | None:
    """Commit these changes, and no other. They are compared under the lock."""

    def choose(changes: Sequence[Pair]) -> list[Pair]:
        found = [(fingerprint(describe(change)), change) for change in changes]
        if not {mark for mark, _ in found}.issuperset(fingerprints):
            raise OutdatedError("a memory has changed since it was shown; nothing was committed")
        return [change for mark, change in found if mark in fingerprints]

    return await _commit(store, message, choose, rest_if_all=True)


async def _commit(
    store: Store, message: str | None, choose: Choice | None, *, rest_if_all: bool = False
) -> Commit | None:
    if message is not None:
        validation.nonempty_text("the message", message)
    async with store.locked():
        return await _with_git(store, lambda h: commit(h, message, choose=choose, rest_if_all=rest_if_all))


async def take_back(store: Store, rev: str) -> None:
    def undo_commit(history: History) -> None:
        git, found = history.resolve(rev)
        git.take_back(found)

    async with store.locked():
        await _with_git(store, undo_commit)


async def check_files(store: Store, staged: bool) -> list[Fault]:
    def faults() -> list[Fault]:
        try:
            found = repositories(store.workspace, threading.Event())
        except GitError:
            if staged:
                raise
            found = []
        return check(store.workspace, found, staged=staged)

    return await asyncio.to_thread(faults)


async def commits_of(store: Store, memory_id: str, filters: Filters) -> list[Commit]:
    validation.nonempty_text("the id", memory_id)
    await store.indexer.sync()
    try:
        now = await store.catalog.copies(memory_id, Filters(all_scopes=True))
    except MemoryNotFoundError:
        now = []  # it may have been there once
    if not ID.fullmatch(memory_id) or (now and not any(filters.sees(m.user, m.agent) for m in now)):
        raise not_found(memory_id)
    found = await _with_git(
        store, lambda history: history.of_memory(memory_id, [m.path for m in now], filters)
    )
    if not found and not now:
        raise not_found(memory_id)
    return found


async def revert(store: Store, rev: str) -> Commit:
    """Undo a commit, and commit the result unless that would include other uncommitted changes."""
    validation.nonempty_text("the commit", rev)
    async with store.transaction(sync=False) as tx:
        target, dirty = await _with_git(store, lambda h: (h.describe(rev), h.uncommitted()))
        written = await tx.apply(
            lambda edit: _open(
                store, lambda history: _undo(edit, history, *history.resolve(target.rev or rev))
            )
        )
        paths = list(written.edit.saves)
        if not paths:
            raise ConfigError(f"{rev} changed no memory, or is already undone")
        changes = await asyncio.to_thread(_changes, written.edit)
        message = revert_message(target, changes)
        clean = set(dirty).isdisjoint(paths)
        done = (
            await _with_git(store, lambda history: commit(history, message, among=paths)) if clean else None
        )
        return done or Commit(None, None, None, message, tuple(changes))


async def restore(store: Store, memory_id: str, rev: str | None = None) -> Memory:
    validation.nonempty_text("the id", memory_id)
    if rev is not None:
        validation.nonempty_text("the commit", rev)

    def change(edit: ChangeSet) -> Memory:
        before, after = _open(store, lambda history: history.since(rev))
        own = [pair for pair in pairs(before, after) if memory_id in names_of(pair)]
        if not (earlier := next((old for old, _ in own if old), None)):
            when = f"no version in {rev}" if rev else "no committed version"
            raise ConfigError(f"{memory_id[:70]} has {when} that differs; `mem history` lists its versions")
        store.catalog.require_wording(memory_id, [(new or earlier).memory for _, new in own])
        undo(store.workspace, edit, own, {note.path: note for note in before}, "run this again")
        return earlier.memory

    async with store.transaction(sync=False) as tx:
        return (await tx.apply(change)).value


async def undo_saves(store: Store, saves: Sequence[tuple[str, Save]]) -> None:
    """Undo writes of this process, given with their files' paths, the earliest first."""

    def change(edit: ChangeSet) -> None:
        old = {path: save.old for path, save in reversed(saves)}
        new = {path: save.new for path, save in saves}
        before, after = (
            {p: store.workspace.note(p, data or b"") for p, data in d.items()} for d in (old, new)
        )
        if all(edit.draft(path).data == data for path, data in new.items()):
            for path, data in old.items():
                edit.draft(path).whole = (data,)
        else:
            undo(store.workspace, edit, pairs(before.values(), after.values()), before, "it was not undone")

    async with store.transaction(sync=False) as tx:
        await tx.apply(change)


async def file_hashes(store: Store) -> dict[str, str]:
    await store.indexer.sync(always=True)
    return {file.path: file.hash for file in await store.index.files()}


async def end_session(store: Store, session: Session, before: dict[str, str]) -> None:
    async with store.transaction(sync=False):
        after = await file_hashes(store)
        touched = {path for path, _ in before.items() ^ after.items()}
        try:
            if touched:
                session.commit = await _with_git(
                    store, lambda history: commit(history, None, title=session.name, among=touched)
                )
        except GitError as error:
            log.warning("%s; the memories of %s are stored, but not committed", error, session.name)


async def _with_git(store: Store, work: Callable[[History], T]) -> T:
    stop = threading.Event()  # git has no terminal, so Ctrl-C does not reach it
    return await to_thread_whole(lambda: _open(store, work, stop), stop)


def _open(store: Store, work: Callable[[History], T], stop: threading.Event | None = None) -> T:
    return work(History(store.workspace, repositories(store.workspace, stop or threading.Event())))


def _changes(edit: ChangeSet) -> list[Change]:
    before, after = [edit.draft(path).note for path in edit.saves], map(edit.note_after, edit.saves)
    return list(map(describe, pairs(before, after)))


def _undo(edit: ChangeSet, history: History, git: Repository, rev: str) -> None:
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
