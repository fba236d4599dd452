"""Review with git: diff, commit, log, history, revert and sessions."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from memweave.core import validation
from memweave.core.concurrency import to_thread_whole
from memweave.core.protocols import Index
from memweave.core.scope import Filters
from memweave.exceptions import ConfigError, GitError, MemoryNotFoundError, StorageError
from memweave.history.changes import Pair, describe, pairs
from memweave.history.finding import repositories
from memweave.history.messages import revert_message
from memweave.history.reader import History, same_lines
from memweave.history.repository import Repository
from memweave.indexer import Indexer
from memweave.markdown.escaping import escape
from memweave.markdown.fields import ID
from memweave.markdown.note import Part
from memweave.memories.catalog import Catalog, not_found
from memweave.memories.request import scope_opening
from memweave.memories.writer import Writer
from memweave.types import Change, Commit, Memory, Session
from memweave.workspace.edit import Edit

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

    async def commit(self, message: str | None) -> Commit | None:
        if message is not None:
            validation.nonempty_text("the message", message)
        async with self._writer.locked(indexing=False):
            return await self._with_git(lambda history: history.commit(message))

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
                await self._with_git(lambda history: history.commit(message, among=paths)) if clean else None
            )
            return done or Commit(None, None, None, message, tuple(changes))

    async def restore(self, memory_id: str) -> Memory:
        validation.nonempty_text("the id", memory_id)

        def change(edit: Edit) -> Memory:
            for before, after in self._open(History.uncommitted_pairs):
                if before and memory_id in (before.memory.id, after and after.memory.id):
                    _undo_one(edit, (before, after))
                    return before.memory
            raise ConfigError(
                f"{memory_id[:70]} has no committed version that differs; `mem diff` lists those"
            )

        async with self._writer.locked():
            return (await self._writer.apply(change)).value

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
                        lambda history: history.commit(None, session.name, touched)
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
        for pair in history.pairs_in(git, rev, paths):
            _undo_one(edit, pair)


def _undo_one(edit: Edit, pair: Pair) -> None:
    before, after = pair
    if after is None:
        assert before
        draft = edit.draft(before.memory.path)
        if not draft.find(before.memory.id):
            named = {key: name for key, name in zip(("user", "agent"), before.owner, strict=True) if name}
            inherited = before.block.parent is not None or draft.note.owner != before.owner
            if not draft.data:
                draft.opening = [] if before.entry.fields.keys() & named else scope_opening(before.owner)
            fields = {**before.entry.fields, **(named if inherited else {})}
            _require_line(before)
            draft.add(replace(before.entry, bullet="- ", fields=fields), before.owner)
        return
    draft = edit.draft(after.memory.path)
    present = [part for part in draft.find(after.memory.id) if part.counts]
    if (before is None and not present) or (before and any(part.entry == before.entry for part in present)):
        return
    if [part.entry for part in present] != [after.entry] or (before and before.owner != after.owner):
        raise StorageError(
            f"{after.memory.id} in {draft.path} has changed since; revert the later commit first"
        )
    if before:
        _require_line(before)
        draft.replace(present[0], before.entry)
    else:
        draft.remove(present[0])


def _require_line(part: Part) -> None:
    """Refuse to rewrite a line unless it will read the same afterwards, as memweave's own lines do."""
    plain = part.entry.fields or part.kind == "preference" or escape(part.entry.text) == part.entry.text
    if part.hidden or not part.kind or not plain:
        raise StorageError(
            f"{part.memory.path} has changed since, and line {part.memory.start_line} needs `git revert`"
        )
