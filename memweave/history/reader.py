"""Read memory changes from git history, and commit them."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from memweave.core.scope import Filters
from memweave.exceptions import StorageError
from memweave.history.changes import Pair, describe, pairs, summary
from memweave.history.repository import Repository
from memweave.markdown.note import Note
from memweave.types import Change, Commit
from memweave.workspace.folder import Workspace, read_bytes
from memweave.workspace.rules import membership

log = logging.getLogger(__name__)


class History:
    """All methods block, so async callers run them in a thread."""

    def __init__(self, workspace: Workspace, git: Repository) -> None:
        self._workspace, self.git = workspace, git
        self._is_memory = membership(workspace.config)

    def uncommitted(self) -> list[str]:
        return list(filter(self._is_memory, self.git.changed_on_disk(self.git.head())))

    def uncommitted_pairs(self) -> list[Pair]:
        return self._against_disk(self.git.head(), self.uncommitted())

    def diff(self, rev: str | None) -> list[Change]:
        since = self.git.head() if rev is None else self.git.resolve(rev)
        paths = list(filter(self._is_memory, self.git.changed_on_disk(since)))
        if not paths and self.git.ignores("memory/x.md"):
            log.warning("git ignores the memory folder, so new memories cannot be reviewed or committed")
        return list(map(describe, self._against_disk(since, paths)))

    def commit(
        self, message: str | None, title: str | None = None, among: Iterable[str] | None = None
    ) -> Commit | None:
        paths = self.uncommitted()
        if among is not None:
            paths = sorted(set(paths).intersection(among))
        if not paths:
            return None
        changes = tuple(map(describe, self._against_disk(self.git.head(), paths)))
        rev = self.git.commit(paths, message or summary(changes, title))
        return replace(self.git.describe(rev), changes=changes)

    def log(self, limit: int) -> list[Commit]:
        places = ["memory", "MEMORY.md", "memory.md", ".memsearch", *self._workspace.config.bootstrap_files]
        narrow = not self._is_memory("any.md") and not self._workspace.config.extra_paths
        found: list[Commit] = []
        for rev in self.git.commits(
            paths=[p for p in places if not p.startswith(("/", "..", "~"))] if narrow else ["."]
        ):
            if paths := self.paths_in(rev):
                found.append(
                    replace(self.git.describe(rev), changes=tuple(map(describe, self.pairs_in(rev, paths))))
                )
                if len(found) == limit:
                    break
        return found

    def of_memory(self, memory_id: str, paths: Sequence[str], filters: Filters) -> list[Commit]:
        """List the commits that changed one memory, the newest first, with only the versions that the
        caller may see.
        """
        names, found = {memory_id}, []

        def take(commit: Commit, changed: list[Pair]) -> None:
            own = [pair for pair in changed if any(part and part.memory.id in names for part in pair)]
            names.update(
                part.memory.id for pair in own for part in pair if part
            )  # editing changes a typed id
            seen = [
                tuple(p if p and not p.hidden and filters.sees(*p.owner) else None for p in pair)
                for pair in own
            ]
            if changes := tuple(describe((one, two)) for one, two in seen if one or two):
                # Keep only the subject line, because the body lists other memories.
                found.append(replace(commit, message=commit.message.partition("\n")[0], changes=changes))

        take(Commit(None, None, None, "not committed", ()), self.uncommitted_pairs())
        marked = self.git.commits(f"-Gid={memory_id}")
        files = {
            *paths,
            *(path for rev in marked for path in self.paths_in(rev) if self._mentions(rev, path, memory_id)),
        }
        for rev in self.git.commits(paths=sorted(files)) if files else ():
            # Parsing every version of a long file is slow, and needless while the line has its id in it.
            if rev in marked or not all(self._mentions(rev, path, memory_id) for path in files):
                changed = self.pairs_in(rev, sorted(files))
                take(self.git.describe(rev), changed)
                if any(before is None and after and after.memory.id in names for before, after in changed):
                    break  # this commit created the memory
        return found

    def paths_in(self, rev: str) -> list[str]:
        return list(filter(self._is_memory, self.git.changed_in(rev, self.git.parent(rev))))

    def pairs_in(self, rev: str, paths: Sequence[str]) -> list[Pair]:
        return pairs(self._notes_at(self.git.parent(rev), paths), self._notes_at(rev, paths))

    def _mentions(self, rev: str, path: str, memory_id: str) -> bool:
        versions = (self.git.read(version, path) or b"" for version in (rev, self.git.parent(rev)))
        return any(f"id={memory_id}".encode() in data for data in versions)

    def _against_disk(self, since: str | None, paths: Sequence[str]) -> list[Pair]:
        return pairs(self._notes_at(since, paths), self._notes(paths, self._on_disk))

    def _notes_at(self, rev: str | None, paths: Sequence[str]) -> list[Note]:
        return self._notes(paths, lambda path: self.git.read(rev, path))

    def _notes(self, paths: Sequence[str], read: Callable[[str], bytes | None]) -> list[Note]:
        notes = []
        for path in paths:
            with contextlib.suppress(FileNotFoundError, StorageError):  # indexing names such a file
                notes.append(self._workspace.note(path, read(path) or b""))
        return notes

    def _on_disk(self, path: str) -> bytes | None:
        location = self._workspace.root / path
        return None if os.path.islink(location) else read_bytes(path, str(location))
