"""The git checkout around a folder. It is found from git's own files, so that a search starts no git."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from memweave.exceptions import GitError

_SECONDS = 20
_GIT_FILE_BYTES = 1 << 20
_TRACKED = ("ls-files", "-t")  # each with a letter for its state
_WORKSPACES = ".workspaces"
_BARE = re.compile(r"^\s*bare\s*=\s*true", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Checkout:
    top: Path  # of the work tree
    git: Path  # its own git directory
    common: Path  # the git directory that all worktrees of the repository share

    @property
    def is_linked(self) -> bool:
        """Whether `git worktree add` made it."""
        return self.git != self.common

    @property
    def is_genuine(self) -> bool:
        """Whether the git directory is this folder's. An archive's `.git` can name another project's."""
        if self.common.is_relative_to(self.top):
            return True
        if self.is_linked:
            named = _top_of(self.git)  # a worktree that was moved by hand is named at its old place
            return self.git.parent.parent == self.common and (named == self.top or not named.exists())
        return self.is_submodule

    @property
    def is_submodule(self) -> bool:
        around = checkout_of(self.top.parent)
        return bool(around and around.is_genuine and self.common.is_relative_to(around.git / "modules"))

    @property
    def head(self) -> str:
        return _text(self.git / "HEAD")

    @property
    def has_remote(self) -> bool:
        return "[remote " in _text(self.common / "config")

    @property
    def is_sparse(self) -> bool:
        return os.path.exists(self.git / "info/sparse-checkout")

    def main(self) -> Path:
        """The top of the main worktree. In a bare repository, that is the one on the default branch."""
        if not (self.is_linked and self.is_genuine):
            return self.top
        if self.common.name == ".git" and not _BARE.search(_text(self.common / "config")):
            return self.common.parent
        default = _text(self.common / "HEAD")
        return next((other.top for other in self.linked() if other.head == default), self.top)

    def linked(self) -> Iterator[Checkout]:
        """The repository's linked worktrees."""
        for git in sorted(self.common.glob("worktrees/*")):
            if (found := _checkout_at(_top_of(git))) and found.git == git:
                yield found

    def personal_folder(self, folder: Path) -> Path:
        """Where the workspace in `folder` keeps what no git command may commit or clean."""
        own = self.common / "memweave"
        name = folder.relative_to(self.top).as_posix().replace("%", "%25").replace("/", "%2F")
        return own if folder == self.top else own / _WORKSPACES / name

    def orphans(self) -> list[Path]:
        """The personal folders of subfolders that no worktree has any more."""
        tops = {self.main(), self.top, *(other.top for other in self.linked())}
        folders = sorted((self.personal_folder(self.top) / _WORKSPACES).glob("*"))
        names = {folder: folder.name.replace("%2F", "/").replace("%25", "%") for folder in folders}
        return [folder for folder in folders if not any((top / names[folder]).is_dir() for top in tops)]

    def tracked(self, *places: Path) -> set[Path]:
        """The files at or under `places` that git tracks. Raises GitError."""
        return {self.top / entry[2:] for entry in self._listed(_TRACKED, places)}

    def skipped(self, folder: Path) -> set[Path]:
        """The tracked files under `folder` that a sparse checkout leaves out. Raises GitError."""
        return {self.top / entry[2:] for entry in self._listed(_TRACKED, [folder]) if entry[0] == "S"}

    def changed(self, folder: Path) -> set[Path]:
        """The files under `folder` that this worktree has added or edited, and the main one has not."""
        edited = ("diff", "--name-only", "--diff-filter=d", "--merge-base", "main-worktree/HEAD")
        added = ("ls-files", "--others", "--exclude-standard")
        return {self.top / name for command in (edited, added) for name in self._listed(command, [folder])}

    def _listed(self, command: Iterable[str], places: Iterable[Path]) -> list[str]:
        from memweave.workspace.git import Git  # most searches never get here

        named = [f":(icase,literal){place.relative_to(self.top).as_posix()}" for place in places]
        git = Git(self.top, timeout=_SECONDS)
        listed = git.query("--git-dir=.git", "--work-tree=.", *command, "-z", "--", *named)
        return os.fsdecode(listed).split("\0")[:-1]


def checkout_of(folder: Path) -> Checkout | None:
    """The checkout that holds `folder`, a path with no links in it.

    As git does, this stays on one file system and passes over another account's repository.
    """
    present = [place for place in (folder, *folder.parents) if os.path.isdir(place)]
    with contextlib.suppress(OSError):
        own = present[0].stat()
        for top in present:
            if top.stat().st_dev != own.st_dev:
                break
            if (found := _checkout_at(top)) and _is_ours(found.common, own.st_uid):
                return found
    return None


def in_main_worktree(folder: Path) -> Path:
    """The same folder in the main worktree of its repository, or else `folder` itself."""
    checkout = checkout_of(folder)
    return checkout.main() / folder.relative_to(checkout.top) if checkout else folder


def tracked(location: Path) -> list[Path]:
    """List the tracked files at or under `location`. The list is empty if git cannot say."""
    with contextlib.suppress(GitError):
        if checkout := checkout_of(location.parent):
            return list(checkout.tracked(location))
    return []


def _checkout_at(top: Path) -> Checkout | None:
    git = top / ".git"
    if not os.path.lexists(git):
        return None
    git = _real(top / (_text(git).removeprefix("gitdir: ") or ".git"))
    return Checkout(top, git, _real(git / _text(git / "commondir"))) if (git / "HEAD").exists() else None


def _top_of(git: Path) -> Path:
    """The worktree that a linked git directory says it belongs to."""
    return _real(git / _text(git / "gitdir")).parent


def _is_ours(folder: Path, owner: int) -> bool:
    return os.name != "posix" or folder.stat().st_uid in (owner, os.geteuid())


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _text(file: Path) -> str:
    with contextlib.suppress(OSError):
        if file.is_file() and file.stat().st_size < _GIT_FILE_BYTES:
            return os.fsdecode(file.read_bytes()).replace("\0", "").strip()
    return ""
