"""Ask git which files it tracks, without letting a cloned repository run or fake anything."""

from __future__ import annotations

import os
from pathlib import Path

from memweave.exceptions import GitError

_SECONDS = 20


def repository_of(location: Path) -> Path | None:
    """The nearest parent with a `.git`. Git's own search could be fooled by a bare repository in a clone."""
    return next((folder for folder in location.parents if os.path.lexists(folder / ".git")), None)


def tracked(location: Path) -> list[Path]:
    """List the tracked files at or under `location`. The list is empty if git cannot say."""
    repository = repository_of(location)
    listed = _listed(repository, location) if repository else None
    return [repository / name for name in (listed or "").split("\0") if name and repository]


def came_with_clone(location: Path) -> bool:
    """Whether a repository that has a remote tracks this file. If git cannot say, assume that it does."""
    if (repository := repository_of(location)) is None:
        return False
    return _git(repository, "remote") != "" and _listed(repository, location) != ""


def _listed(repository: Path, location: Path) -> str | None:
    return _git(
        repository, "ls-files", "-z", "--", f":(icase,literal){location.relative_to(repository).as_posix()}"
    )


def _git(repository: Path, *arguments: str) -> str | None:
    from memweave.workspace.git import Git  # most searches never get here

    try:
        return os.fsdecode(
            Git(repository, timeout=_SECONDS).query("--git-dir=.git", "--work-tree=.", *arguments)
        )
    except GitError:
        return None
