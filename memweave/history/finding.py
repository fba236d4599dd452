"""Find the repositories that hold a workspace's files."""

from __future__ import annotations

import os
import threading
from pathlib import Path

from memweave.exceptions import GitError
from memweave.history.paths import MEMORY, PathMap
from memweave.history.repository import Repository
from memweave.workspace.folder import Workspace
from memweave.workspace.git import Git, GitFailedError


def repositories(workspace: Workspace, stop: threading.Event) -> list[Repository]:
    """List the repository of memory/ first, and then the workspace's own if that is another one."""
    memory = workspace.config.memory_dir
    around = _work_tree(workspace.root, stop)
    if _is_link(memory):
        target = follow_memory_link(workspace)
        inner = _work_tree(target, stop) if target else None
    elif os.path.lexists(memory / ".git"):
        inner = _work_tree(memory, stop)
    else:
        inner = around and (around[0], around[1] + MEMORY)
    found = []
    for top in dict.fromkeys(tree[0] for tree in (inner, around) if tree):
        prefixes = (tree[1] if tree and tree[0] == top else None for tree in (inner, around))
        found.append(Repository(Git(top, stop), PathMap(*prefixes)))
    if not found:
        raise GitError(f"{workspace.root} is not in a git repository; run `git init` there")
    return found


def follow_memory_link(workspace: Workspace) -> Path | None:
    """Return the folder that the link memory/ leads to, or None to keep git out of it."""
    target = Path(os.path.realpath(workspace.config.memory_dir))
    return target if os.path.isdir(target) and not workspace.boundary.blocked("memory") else None


def _is_link(folder: Path) -> bool:
    """Unlike `is_symlink`, this also recognises a junction on Windows."""
    return folder.is_symlink() or Path(os.path.realpath(folder)) != Path(
        os.path.realpath(folder.parent), folder.name
    )


def _work_tree(folder: Path, stop: threading.Event) -> tuple[Path, str] | None:
    """Return the top of the work tree that holds `folder`, and the folder's prefix in it."""
    real = Path(os.path.realpath(folder))
    question = ("rev-parse", "--is-inside-work-tree", "--show-cdup", "--show-prefix")
    try:
        answer = os.fsdecode(Git(real, stop).query(*question, variables={"LC_ALL": "C"}))
    except GitFailedError as error:
        if "not a git repository (or any" in str(error):
            return None
        raise  # such as another user's repository, where git says what to do
    if not answer.startswith("true\n"):
        return None
    _, up, prefix = answer.removesuffix("\n").split("\n", 2)
    return Path(os.path.normpath(real / up)), prefix
