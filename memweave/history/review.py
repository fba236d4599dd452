"""Review with git: diff, commit, log, history, revert and sessions."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Callable, Sequence, Set
from typing import TypeVar

from memweave.core import validation
from memweave.core.concurrency import to_thread_whole
from memweave.core.filters import Filters
from memweave.core.paths import is_chat_file
from memweave.core.records import ANY_STATUS, EDITABLE, Selection
from memweave.exceptions import ConfigError, GitError, MemoryNotFoundError, OutdatedError, StorageError
from memweave.history.check import check
from memweave.history.commit import Choice, Chosen, as_one, commit, revert_message, take_back
from memweave.history.diff import Pair, describe, fingerprint, names_of, pairs, replacements
from memweave.history.log import History, same_lines
from memweave.history.merges import unsettled
from memweave.history.patch import undo
from memweave.history.repository import repositories
from memweave.history.uncommitted import FileChange
from memweave.markdown.mark import ID
from memweave.markdown.note import conflict_markers, parts_by_id
from memweave.memories.catalog import not_found
from memweave.memories.recovery import bring_back
from memweave.memories.store import Store
from memweave.types import Change, Commit, Fault, Memory, Session
from memweave.workspace.atomic import Save
from memweave.workspace.transaction import ChangeSet

log = logging.getLogger(__name__)
T = TypeVar("T")


async def diff(store: Store, rev: str | None) -> list[Change]:
    return await with_git(store, lambda history: history.diff(rev))


async def list_commits(store: Store, limit: int) -> list[Commit]:
    validation.whole_number("limit", limit, 1)
    return await with_git(store, lambda history: history.log(limit))


async def commit_changes(
    store: Store, message: str | None, ids: Sequence[str] | None = None
) -> Commit | None:
    ids = [ids] if isinstance(ids, str) else ids
    listed = isinstance(ids, list | tuple | set) and all(isinstance(name, str) for name in ids)
    validation.require(ids is None or listed, "ids", "a list of ids", ids)

    def choose(changes: Sequence[Pair], _: object) -> Chosen:
        wanted = set(ids or ())
        if missing := sorted(wanted.difference(*map(names_of, changes))):
            raise MemoryNotFoundError(f"{missing[0][:70]} has no change to commit; `mem diff` lists those")
        halves = [names_of(old) | names_of(new) for old, new in replacements(changes)]
        while more := [both for both in halves if both & wanted and not both <= wanted]:
            wanted = wanted.union(*more)
        return [change for change in changes if not wanted.isdisjoint(names_of(change))], []

    return as_one(await _commit(store, message, None if ids is None else choose))


async def commit_shown(store: Store, message: str | None, fingerprints: Set[str]) -> list[Commit]:
    """Commit these changes, and no other. They are compared under the lock."""

    def choose(changes: Sequence[Pair], files: Sequence[FileChange]) -> Chosen:
        if not {*map(fingerprint, changes), *(file.fingerprint for file in files)} >= fingerprints:
            raise OutdatedError("something that you kept has changed since; nothing was committed")
        for old, new in replacements(changes):
            if fingerprint(old) in fingerprints and fingerprint(new) not in fingerprints and not new[0]:
                raise ConfigError(f"keep what replaces {describe(old).id} too; nothing was committed")
        return (
            [change for change in changes if fingerprint(change) in fingerprints],
            [file for file in files if file.fingerprint in fingerprints],
        )

    return await _commit(store, message, choose)


async def _commit(store: Store, message: str | None, choose: Choice | None) -> list[Commit]:
    if message is not None:
        validation.nonempty_text("the message", message)
    async with store.locked():
        return await with_git(store, lambda history: commit(history, message, choose=choose))


async def take_commits_back(store: Store, revs: Sequence[str]) -> None:
    async with store.locked():
        await with_git(store, lambda history: take_back(history, revs))


async def check_files(store: Store, staged: bool) -> list[Fault]:
    return await with_git(store, lambda history: check(history, staged=staged), is_optional=not staged)


async def clear_leftovers(store: Store, path: str, shown: str) -> None:
    """Take out of one file the markers and leftovers of a merge, if those have the fingerprint `shown`."""

    def change(edit: ChangeSet) -> None:
        history, draft = _open(store, is_optional=True), edit.draft(path)
        others = store.workspace.readable_notes(sorted(set(store.workspace.scan().files) - {path}))
        found = unsettled(history, sorted([draft.note, *others], key=lambda note: note.path))
        if any(part.memory.path == path for versions in found.conflicts for part in versions):
            raise ConfigError(f"first choose between the versions that stand in {path}")
        leftovers = [part for part in found.leftovers if part.memory.path == path]
        if fingerprint(leftovers) != shown:
            raise OutdatedError(f"{path} has changed since it was shown; nothing was written")
        for part in leftovers:
            draft.remove(part)
        draft.dropped.update(*conflict_markers(draft.note))

    async with store.transaction(sync=False) as tx:
        await tx.apply(change)


async def commits_of(store: Store, memory_id: str, filters: Filters) -> list[Commit]:
    validation.nonempty_text("the id", memory_id)
    now = await _standing(store, memory_id)
    if not ID.fullmatch(memory_id) or (now and not any(filters.sees(m.user, m.agent) for m in now)):
        raise not_found(memory_id)
    found = await with_git(
        store, lambda history: history.of_memory(memory_id, [m.path for m in now], filters)
    )
    if not found and not now:
        raise not_found(memory_id)
    return found


async def revert(store: Store, rev: str) -> Commit:
    """Undo a commit, and commit the result unless that would include other uncommitted changes."""
    validation.nonempty_text("the commit", rev)
    async with store.transaction(sync=False) as tx:
        target, dirty = await with_git(store, lambda h: (h.describe(rev), h.uncommitted()))
        written = await tx.apply(lambda edit: _undo(edit, _open(store), target.rev or rev))
        paths = list(written.edit.saves)
        if not paths:
            raise ConfigError(f"{rev} changed no memory, or is already undone")
        changes = await asyncio.to_thread(_changes, written.edit)
        message = revert_message(target, changes)
        clean = set(dirty).isdisjoint(paths)
        done = (
            await with_git(store, lambda history: as_one(commit(history, message, among=paths)))
            if clean
            else None
        )
        return done or Commit(None, None, None, message, tuple(changes))


async def _standing(store: Store, name: str) -> list[Memory]:
    """The lines that have this id now. The index has no ids of tables, headings or preferences."""
    await store.indexer.sync()
    named = Selection(EDITABLE, ANY_STATUS, (name,) if ID.fullmatch(name) else ())
    if found := await store.catalog.records(Filters(all_scopes=True), named):
        return [record.memory for record in found]
    paths = [path for path in await store.catalog.paths_of(None) if not is_chat_file(path)]
    notes = await asyncio.to_thread(store.workspace.readable_notes, paths)
    return [part.memory for note in notes if (part := parts_by_id(note).get(name))]


async def restore(store: Store, memory_id: str, rev: str | None = None) -> Memory:
    """Return a memory to its committed version. One that is struck, and has no such version, is unstruck."""
    validation.nonempty_text("the id", memory_id)
    if rev is not None:
        validation.nonempty_text("the commit", rev)
    now = await _standing(store, memory_id)
    if rev is None and any(memory.status == "forgotten" for memory in now):
        committed = [old for old, _ in await _uncommitted(store, memory_id) if old]
        if not committed or committed[0].entry.struck:
            return await unforget(store, memory_id)

    def change(edit: ChangeSet) -> Memory:
        history, names = _open(store), {memory_id}
        if rev is not None:  # each wording of a typed line has another id
            commits = history.of_memory(memory_id, [memory.path for memory in now], Filters(all_scopes=True))
            names.update(m.id for made in commits for c in made.changes for m in (c.before, c.after) if m)
        before, after = history.since(rev)
        own = [pair for pair in pairs(before, after) if not names.isdisjoint(names_of(pair))]
        if not (earlier := next((old for old, _ in own if old), None)):
            when = f"no version in {rev}" if rev else "no committed version"
            raise ConfigError(f"{memory_id[:70]} has {when} that differs; `mem history` lists its versions")
        if len(own) == 2 and all(None in pair for pair in own):
            own = [(earlier, next((new for _, new in own if new), None))]
        store.catalog.require_wording(memory_id, [(new or earlier).memory for _, new in own])
        undo(store.workspace, edit, own, {note.path: note for note in before}, "run this again")
        return earlier.memory

    async with store.transaction(sync=False) as tx:
        return (await tx.apply(change)).value


async def unforget(store: Store, memory_id: str) -> Memory:
    """Unstrike a memory in the wording that it has, whether or not that is committed."""
    now, changes = await _standing(store, memory_id), await _uncommitted(store, memory_id)
    is_in_git = await with_git(
        store, lambda h: any(git.holds(m.path) for git in h.repositories for m in now), is_optional=True
    )
    is_committed = any(old and old.entry.struck for old, _ in changes) if changes else is_in_git
    return await bring_back(store, memory_id, Filters(all_scopes=True), is_committed=is_committed)


async def _uncommitted(store: Store, memory_id: str) -> list[Pair]:
    changes = await with_git(store, History.uncommitted_pairs, is_optional=True)
    return [change for change in changes if memory_id in names_of(change)]


def versions_of(saves: Sequence[tuple[str, Save]]) -> tuple[dict[str, bytes | None], dict[str, bytes | None]]:
    """The files before the first of these writes, and after the last."""
    return {path: save.old for path, save in reversed(saves)}, {path: save.new for path, save in saves}


async def undo_saves(store: Store, saves: Sequence[tuple[str, Save]]) -> None:
    """Undo writes of this process, given with their files' paths, the earliest first."""

    def change(edit: ChangeSet) -> None:
        old, new = versions_of(saves)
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
                session.commit = await with_git(
                    store, lambda history: as_one(commit(history, None, title=session.name, among=touched))
                )
        except GitError as error:
            log.warning("%s; the memories of %s are stored, but not committed", error, session.name)


async def with_git(store: Store, work: Callable[[History], T], *, is_optional: bool = False) -> T:
    """With `is_optional`, a workspace outside git has a history with no repository."""
    stop = threading.Event()  # git has no terminal, so Ctrl-C does not reach it
    return await to_thread_whole(lambda: work(_open(store, stop, is_optional=is_optional)), stop)


def _open(store: Store, stop: threading.Event | None = None, *, is_optional: bool = False) -> History:
    try:
        return History(store.workspace, repositories(store.workspace, stop or threading.Event()))
    except GitError:
        if is_optional:
            return History(store.workspace, [])
        raise


def _changes(edit: ChangeSet) -> list[Change]:
    before, after = [edit.draft(path).note for path in edit.saves], map(edit.note_after, edit.saves)
    return list(map(describe, pairs(before, after)))


def _undo(edit: ChangeSet, history: History, rev: str) -> None:
    """Undo one memory at a time, because `git revert` conflicts with any line that was appended since."""
    git, rev = history.resolve(rev)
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
