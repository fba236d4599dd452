"""Read memory changes from git history."""

from __future__ import annotations

import contextlib
import heapq
import itertools
import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from memweave.core.filters import Filters
from memweave.exceptions import ConfigError, StorageError
from memweave.history.diff import Pair, describe, joined, names_of, pairs
from memweave.history.repository import EDITED, MEMORY, UNTRACKED, Repository
from memweave.markdown.note import Note, parts_by_id
from memweave.types import Change, Commit
from memweave.workspace.discovery import membership, shown_path
from memweave.workspace.privacy import Privacy
from memweave.workspace.workspace import Workspace

log = logging.getLogger(__name__)

_RANGE = re.compile(r"(?!:/)(.*?)(\.\.\.?)(.*)", re.DOTALL)
_WORDS = re.compile(r"[\w ]+")
_MOST_LINES = 50


class History:
    """All methods block, so async callers run them in a thread.

    There are two repositories if memory/ is a submodule or a link to another one. That one comes first.
    """

    def __init__(self, workspace: Workspace, repositories: Sequence[Repository]) -> None:
        self.workspace, self.repositories = workspace, repositories
        self._is_memory, self.privacy = membership(workspace.config), Privacy(workspace)

    def resolve(self, rev: str) -> tuple[Repository, str]:
        for git in self.repositories:
            if found := git.resolve(rev):
                return git, found
        raise ConfigError(f"git has no commit {rev!r}; `mem log` lists them")

    def describe(self, rev: str) -> Commit:
        git, found = self.resolve(rev)
        return git.describe(found)

    def uncommitted(self) -> list[str]:
        return [path for git in self.repositories for path in self.uncommitted_in(git)]

    def since(self, rev: str | None) -> tuple[list[Note], list[Note]]:
        """The files that differ from `rev` or the last commit: as they were, and as they are on the disk."""
        revs = {git: git.head() for git in self.repositories} | (
            self._commits_at(rev) if rev is not None else {}
        )
        before: list[Note] = []
        after: list[Note] = []
        for git, start in revs.items():
            head = git.head()
            later = git.changed_between(start, head) if head and start != head else []
            paths = sorted({*self.uncommitted_in(git), *filter(self._is_memory, later)})
            before += self.notes_at(git, start, paths)
            after += self.notes_on_disk(paths)
        return before, after

    def uncommitted_pairs(self) -> list[Pair]:
        return pairs(*self.since(None))

    def diff(self, rev: str | None) -> list[Change]:
        if rev is not None and (ends := _RANGE.fullmatch(rev)):
            return list(
                map(describe, self._between(ends[1] or "HEAD", ends[3] or "HEAD", forked=ends[2] == "..."))
            )
        changed = list(filter(self.is_for_git, pairs(*self.since(rev))))
        self.warn_if_unseen(changed=any(p and p.memory.path.startswith(MEMORY) for c in changed for p in c))
        return list(map(describe, changed))

    def is_for_git(self, change: Pair) -> bool:
        """Taking a private line out of git is always allowed."""
        after = change[1]
        return after is None or not self.privacy.keeps_out(("unknown", None) if after.hidden else after.owner)

    def _commits_at(self, rev: str) -> dict[Repository, str]:
        git, found = self.resolve(rev)
        first = self.repositories[0]
        recorded = git.memory_submodule(found) if git is not first else None
        return {git: found} | ({first: self.resolve(recorded)[1]} if recorded else {})

    def _between(self, start: str, end: str, *, forked: bool) -> list[Pair]:
        """With `forked`, only what `end` has changed since the two parted, as a pull request shows it."""
        olds, news = self._commits_at(start), self._commits_at(end)
        before: list[Note] = []
        after: list[Note] = []
        for git, new in news.items():
            old = git.merge_base(olds[git], new) if forked and git in olds else olds.get(git)
            if old is None:
                raise ConfigError(
                    f"{start} and {end} share no commit; in a shallow clone, fetch more history"
                )
            paths = list(filter(self._is_memory, git.changed_between(old, new)))
            before += self.notes_at(git, old, paths)
            after += self.notes_at(git, new, paths)
        return pairs(before, after)

    def log(self, limit: int) -> list[Commit]:
        return list(itertools.islice(_newest_first(map(self._log_of, self.repositories)), limit))

    def of_memory(self, memory_id: str, paths: Sequence[str], filters: Filters) -> list[Commit]:
        """List the commits that changed one memory, the newest first, with only the versions that the
        caller may see.
        """
        names = {memory_id}

        def take(commit: Commit, changed: list[Pair]) -> Iterator[Commit]:
            own = [pair for pair in joined(changed) if not names.isdisjoint(names_of(pair))]
            names.update(part.memory.id for pair in own for part in pair if part)  # edits change a typed id
            seen = [
                tuple(p if p and not p.hidden and filters.sees(*p.owner) else None for p in pair)
                for pair in own
            ]
            if changes := tuple(describe((one, two)) for one, two in seen if one or two):
                # Keep only the subject line, because the body lists other memories.
                yield replace(commit, message=commit.message.partition("\n")[0], changes=changes)

        def committed(git: Repository) -> Iterator[Commit]:
            for rev, changed in self._trail(git, memory_id, names, paths):
                yield from take(git.describe(rev), changed)
                if any(not old and new and new.memory.id in names for old, new in joined(changed)):
                    break  # this commit created the memory

        waiting = list(take(Commit(None, None, None, "not committed", ()), self.uncommitted_pairs()))
        return [*waiting, *_newest_first(map(committed, self.repositories))]

    def paths_in(self, git: Repository, rev: str) -> list[str]:
        return list(filter(self._is_memory, git.changed_between(git.parent(rev), rev)))

    def pairs_in(self, git: Repository, rev: str, paths: Sequence[str]) -> list[Pair]:
        return pairs(self.notes_at(git, git.parent(rev), paths), self.notes_at(git, rev, paths))

    def _log_of(self, git: Repository) -> Iterator[Commit]:
        config = self.workspace.config
        places = [MEMORY, "MEMORY.md", "memory.md", ".memsearch", *config.bootstrap_files]
        inside = [p for p in (shown_path(self.workspace.root, p) for p in places) if not os.path.isabs(p)]
        narrow = not self._is_memory("any.md") and not config.extra_paths
        for commit, changed in git.commits(inside) if narrow else git.commits():
            if commit.rev and (paths := list(filter(self._is_memory, changed))):
                yield replace(commit, changes=tuple(map(describe, self.pairs_in(git, commit.rev, paths))))

    def _trail(
        self, git: Repository, memory_id: str, names: Collection[str], paths: Sequence[str]
    ) -> Iterator[tuple[str, list[Pair]]]:
        """Yield each commit that may have changed the memory, with its changes in the files concerned.

        Git looks for the id, or while the line has no mark, for its words. The caller adds to `names` the
        ids that a typed line had earlier.
        """
        touched, marked = git.touched(), git.changing(f"id={memory_id}")
        # git searches a file as it is stored, so it cannot find anything behind a filter.
        opaque = git.filtered(filter(self._is_memory, set().union(*touched.values())))
        files = {*paths, *filter(self._is_memory, set().union(*marked.values()))}
        worded: set[str] = set()

        def look_for_words(rev: str | None) -> None:
            for path, data in git.read(rev, sorted(files)).items():
                if b"\0" in data:  # as in UTF-16
                    opaque.add(path)
                for part in (p for note in self.notes([(path, data)]) for p in parts_by_id(note).values()):
                    if part.memory.id in names and "id" not in part.entry.fields:
                        lines = data.splitlines()[part.block.start : part.block.end]
                        worded.update(git.changing(_pattern_for(lines), [path]))

        look_for_words(git.head())
        for rev, changed in touched.items():
            compared = [path for path in changed if path in files or path in opaque]
            if rev in marked or rev in worded or not opaque.isdisjoint(compared):
                found = self.pairs_in(git, rev, compared)
                yield rev, found
                if any(part and part.memory.id in names for pair in found for part in pair):
                    look_for_words(git.parent(rev))

    def warn_if_unseen(self, *, changed: bool) -> None:
        """Say why git shows no change in memory/, if it cannot see that folder."""
        if changed:
            return
        git = self.repositories[0]
        if not git.holds(MEMORY):
            cause = "the memory folder is a link that leads to no usable git repository"
        elif git.holds("") and git.memory_submodule(git.head()):
            cause = "the memory folder is a submodule that is not checked out (`git submodule update --init`)"
        elif git.ignores(f"{MEMORY}x.md"):
            cause = "git ignores the memory folder"
        else:
            return
        log.warning("%s, so new memories cannot be reviewed or committed", cause)

    def uncommitted_in(self, git: Repository, also: Collection[str] = ()) -> list[str]:
        listed = [(code, path) for code, path in git.status() if path in also or self._is_memory(path)]
        # A change that is staged may have been taken back on the disk since.
        staged = [path for code, path in listed if code not in (EDITED, UNTRACKED)]
        committed = git.read(git.head(), staged) if staged else {}
        undone = {path for path in staged if self._is_as_committed(path, committed.get(path))}
        return sorted({path for _, path in listed} - undone)

    def _is_as_committed(self, path: str, committed: bytes | None) -> bool:
        if committed is None:
            return not os.path.lexists(self.workspace.root / path)
        return same_lines(self.on_disk(path), committed)

    def notes_at(self, git: Repository, rev: str | None, paths: Sequence[str]) -> list[Note]:
        return self.notes(sorted(git.read(rev, paths).items()))

    def notes_on_disk(self, paths: Sequence[str]) -> list[Note]:
        return self.notes((path, self.on_disk(path)) for path in paths)

    def notes(self, files: Iterable[tuple[str, bytes | None]]) -> list[Note]:
        notes = []
        for path, data in files:
            with contextlib.suppress(StorageError):  # indexing names such a file
                notes.append(self.workspace.note(path, data or b""))
        return notes

    def on_disk(self, path: str) -> bytes | None:
        if not os.path.islink(self.workspace.root / path):  # git stores a link, not the text behind it
            with contextlib.suppress(FileNotFoundError, StorageError):
                return self.workspace.read_file(path)
        return None


def same_lines(one: bytes | None, other: bytes | None) -> bool:
    """Compare two versions of a file, apart from line ends, which git may convert."""
    if one is None or other is None:
        return one is other
    return one.replace(b"\r\n", b"\n") == other.replace(b"\r\n", b"\n")


def _pattern_for(lines: Sequence[bytes]) -> str:
    """A pattern that each of these lines matches, with nothing in it that git would take for syntax."""
    runs = {
        max(_WORDS.findall(line.decode(errors="replace")), key=len, default=".")[:60]
        for line in lines
        if line.strip()
    }
    return "|".join(sorted(runs)) if 0 < len(runs) <= _MOST_LINES else "."


def _newest_first(histories: Iterable[Iterable[Commit]]) -> Iterator[Commit]:
    """Interleave the repositories' commits by time, and keep git's order within each."""
    return heapq.merge(*histories, key=lambda commit: commit.at.timestamp() if commit.at else 0, reverse=True)
