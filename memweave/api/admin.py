"""The methods of `MemWeave` that cover the whole workspace: git, the index and health checks."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from memweave import api
from memweave.api.doctor import diagnose, diagnose_file, list_files, status
from memweave.api.lifecycle import Openable, with_runtime, with_store
from memweave.core import validation
from memweave.types import Change, Commit, Fault, FileInfo, Finding, IndexResult, Memory, Session, StoreStatus

if TYPE_CHECKING:
    import memweave.api.operations  # noqa: F401  # `Runtime.store` imports it, before any call on a store
    from memweave.memories.store import Store


class AdminMethods(Openable):
    async def check(self, *, staged: bool = False) -> list[Fault]:
        """List what should stop a merge: conflict markers, secrets, repeated ids and unreadable scopes.

        `staged` reads the files as git's next commit would have them. It needs no model and takes no lock.
        """
        return await with_store(self, lambda store: api.operations.review.check_files(store, staged))

    async def diff(self, rev: str | None = None) -> list[Change]:
        """List the memories added, changed and forgotten since the git revision `rev`, or the last commit.

        "A..B" compares two revisions, and "A...B" lists what B has changed since it parted from A.
        This and the other methods that use git cover all scopes, and raise `GitError` outside a repository.
        """
        return await with_store(self, lambda store: api.operations.review.diff(store, rev))

    async def commit(self, message: str | None = None, *, ids: Sequence[str] | None = None) -> Commit | None:
        """Commit the changed memory files and memweave's settings. Returns None if none has changed.

        With `ids`, it commits only those of `diff`'s changes, and the others wait. The two halves of a
        replacement go together. The default message sums up the changes.
        Raises `GitError` if git or one of its hooks fails.
        """
        return await with_store(self, lambda store: api.operations.review.commit_changes(store, message, ids))

    async def log(self, limit: int = 20) -> list[Commit]:
        """List the last `limit` git commits that changed a memory file, the newest first."""
        return await with_store(self, lambda store: api.operations.review.list_commits(store, limit))

    async def revert(self, rev: str) -> Commit:
        """Undo what the commit `rev` did to the memories, and keep later changes.

        The result is committed unless the same files hold other uncommitted changes. Raises `StorageError`
        if one of those memories has changed again since.
        """
        return await with_store(self, lambda store: api.operations.review.revert(store, rev))

    async def restore(self, id: str, *, rev: str | None = None) -> Memory:
        """Return one memory to its state in the commit `rev`, or in the last one.

        Without `rev`, it also brings back a forgotten or replaced memory that has no such state, and
        touches no other. Raises `ConfigError` if there is nothing to go back to.
        """
        return await with_store(self, lambda store: api.operations.review.restore(store, id, rev))

    @asynccontextmanager
    async def session(self, name: str) -> AsyncIterator[Session]:
        """Make one git commit, titled `name`, of the files that change inside an `async with` block.

        Nothing is committed if the block raises. Outside a repository it logs a warning instead.
        """
        validation.nonempty_text("the session's name", name)
        session = Session(name)
        before = await with_store(self, lambda store: api.operations.review.file_hashes(store))
        yield session
        await with_store(self, lambda store: api.operations.review.end_session(store, session, before))

    async def start_watching(self, on_change: Callable[[IndexResult], None] | None = None) -> None:
        """Index edits in the background until `stop_watching` or `close`. `on_change` gets each result."""
        await with_runtime(self, lambda runtime: runtime.watcher.start(on_change))

    async def stop_watching(self) -> None:
        """Stop indexing in the background. Each search then checks the files itself again."""
        await with_runtime(self, lambda runtime: runtime.watcher.stop())

    async def index(self, *, force: bool = False) -> IndexResult:
        """Index the files that changed, or all files with `force`, and compute the missing embeddings."""
        return await with_runtime(self, lambda runtime: runtime.indexer.index(force=force))

    async def rebuild_index(self, *, take_over: bool = False) -> IndexResult:
        """Build a new index from the files. Searches use the old one until the new one is complete.

        On PostgreSQL it raises `ReadOnlyError` if another checkout indexes this workspace, unless
        `take_over` is set.
        """
        return await with_runtime(self, lambda runtime: runtime.indexer.rebuild(take_over=take_over))

    async def files(self, *, source: str | None = None, refresh: bool = True) -> list[FileInfo]:
        """List the indexed files, or those of one `source`. `refresh` indexes changed files first."""
        return await with_runtime(self, list_files, source, refresh)

    async def status(self) -> StoreStatus:
        """Return the size of the index, the model in use, and whether files have changed since indexing."""
        return await with_runtime(self, status)

    async def doctor(self, path: str | Path | None = None) -> list[Finding]:
        """Check the index, the files, the model and git. Each problem comes with what to do about it.

        With a `path`, say whether that file is indexed, with which date and scope, and if not, why not.
        """
        return await (
            with_runtime(self, diagnose) if path is None else with_runtime(self, diagnose_file, path)
        )

    async def init(self, *, union_merge: bool = True) -> list[str]:
        """Write memweave.toml and a first note where they are missing, and return the paths written.

        `union_merge` also writes a rule that makes git keep both sides when two branches add memories.
        """

        async def work(store: Store) -> list[str]:
            async with store.locked():
                initialize = api.operations.init.initialize
                return await asyncio.to_thread(initialize, store.workspace, union_merge=union_merge)

        return await with_store(self, work)
