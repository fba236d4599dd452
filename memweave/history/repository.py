"""The git repository around a workspace. Paths are relative to the workspace."""

from __future__ import annotations

import contextlib
import datetime as dt
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from memweave.core.limits import MAX_FILE_BYTES
from memweave.exceptions import ConfigError, GitError
from memweave.types import Commit

_NOBODY = ("-c", "user.name=memweave", "-c", "user.email=memweave@localhost")
_LINK_MODE = 0o120000


class Repository:
    """All methods block, so async callers run them in a thread."""

    def __init__(self, repo: Any, root: Path) -> None:
        import git

        self._repo, self._git = repo, git.Git(root)
        self._prefix = self._run("rev-parse", "--show-prefix").removesuffix("\n")

    def resolve(self, rev: str) -> str:
        found = (
            None
            if "\0" in rev
            else self._try("rev-parse", "--verify", "--end-of-options", f"{rev}^{{commit}}")
        )
        if found is None:
            raise ConfigError(f"git has no commit {rev!r}; `mem log` lists them")
        return found.strip()

    def head(self) -> str | None:
        return (self._try("rev-parse", "--verify", "HEAD") or "").strip() or None

    def parent(self, rev: str) -> str | None:
        return (self._try("rev-parse", "--verify", f"{rev}^") or "").strip() or None

    def changed_on_disk(self, since: str | None) -> list[str]:
        """List the paths that differ from the commit `since`, including untracked files."""
        command = ("diff", "--name-only", "--relative", "--no-renames", since) if since else ("ls-files",)
        tracked = self._paths(*command)
        return sorted({*tracked, *self._paths("ls-files", "--others", "--exclude-standard")})

    def changed_in(self, rev: str, parent: str | None) -> list[str]:
        ends = (parent, rev) if parent else ("--root", rev)
        return self._paths("diff-tree", "-r", "--no-commit-id", "--name-only", "--relative", *ends)

    def ignores(self, path: str) -> bool:
        return self._try("--no-literal-pathspecs", "check-ignore", "-q", "--", f"./{path}") is not None

    def read(self, rev: str | None, path: str) -> bytes | None:
        try:
            blob = self._repo.commit(rev).tree[self._prefix + path] if rev else None
        except KeyError:
            return None
        if blob is None or blob.type != "blob" or blob.mode == _LINK_MODE or blob.size > MAX_FILE_BYTES:
            return None
        return bytes(blob.data_stream.read())

    def commits(self, *options: str, paths: Sequence[str] = (".",)) -> list[str]:
        """List commit ids, the newest first.

        Merges are left out, since their branches hold the same changes.
        """
        if self.head() is None:
            return []
        return self._run(
            "log", "--no-merges", "--no-show-signature", "--format=%H", *options, "--", *paths
        ).split()

    def describe(self, rev: str) -> Commit:
        commit = self._repo.commit(rev)
        at = dt.datetime.fromisoformat(commit.authored_datetime.isoformat())
        return Commit(rev, at, commit.author.name, str(commit.message).strip(), ())

    def commit(self, paths: Sequence[str], message: str) -> str:
        """Commit only these paths. Anything else that is staged stays staged."""
        has_identity = self._try("var", "GIT_COMMITTER_IDENT") and self._try("var", "GIT_AUTHOR_IDENT")
        identity = () if has_identity else _NOBODY
        with tempfile.TemporaryDirectory() as folder:
            listing, new, text = Path(folder, "paths"), Path(folder, "new"), Path(folder, "message")
            untracked = set(self._paths("ls-files", "--others", "--exclude-standard")).intersection(paths)
            listing.write_bytes(b"\0".join(map(os.fsencode, paths)))
            new.write_bytes(b"\0".join(map(os.fsencode, untracked)))
            text.write_text(message, encoding="utf-8", errors="replace")
            if untracked:
                self._run("add", "--intent-to-add", f"--pathspec-from-file={new}", "--pathspec-file-nul")
            only = ("--only", f"--pathspec-from-file={listing}", "--pathspec-file-nul")
            self._run(*identity, "commit", "--quiet", "--cleanup=whitespace", f"--file={text}", *only)
        return self.resolve("HEAD")

    def _paths(self, command: str, *arguments: str) -> list[str]:
        return [path for path in self._run(command, "-z", *arguments, "--", ".").split("\0") if path]

    def _try(self, *arguments: str) -> str | None:
        with contextlib.suppress(GitError):
            return self._run(*arguments)
        return None

    def _run(self, *arguments: str) -> str:
        # GitPython gives git no standard input, which under MCP carries the protocol.
        literal = () if "--no-literal-pathspecs" in arguments else ("--literal-pathspecs",)
        status, out, err = self._git.execute(
            ["git", "-c", "core.fsmonitor=false", *literal, *arguments],
            with_extended_output=True,
            with_exceptions=False,
            stdout_as_string=False,
            strip_newline_in_stdout=False,
        )
        if status:
            raise GitError(f"git failed: {' '.join((err or os.fsdecode(out)).split())[:500]}")
        return os.fsdecode(out)


@contextlib.contextmanager
def repository(root: Path) -> Iterator[Repository]:
    try:
        import git  # fails where git is missing, which only these commands need
    except ImportError:
        raise GitError("git is not installed, or not on PATH; reviewing changes needs it") from None
    try:
        repo = git.Repo(os.path.realpath(root), search_parent_directories=True, expand_vars=False)
    except (git.InvalidGitRepositoryError, git.NoSuchPathError):
        raise GitError(f"{root} is not in a git repository; run `git init` there") from None
    with repo:
        yield Repository(repo, root)
