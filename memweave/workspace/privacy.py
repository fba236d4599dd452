"""Decide which memories stay out of git and closed to other accounts, and move the files that should be."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from memweave.core import paths
from memweave.exceptions import GitError, StorageError
from memweave.text.display import count
from memweave.workspace.atomic import Save, close_to_others, contents, is_temporary, save
from memweave.workspace.git import Checkout, checkout_of
from memweave.workspace.tombstones import TOMBSTONES
from memweave.workspace.workspace import Workspace

if TYPE_CHECKING:
    from memweave.markdown.note import Owner
    from memweave.workspace.workspace import Workspace

_PRIVATE_MARK = re.compile(rb"<!-- mem [^>\n]*?\b(?:user|agent)=")
_FRONT_MATTER = rb"(?:\xef\xbb\xbf)?---\s*?\n(?:(?!---).*\n){0,100}?(?:%s)\s*:"
_USERS_FILE = re.compile(_FRONT_MATTER % rb"user")
_PRIVATE_FILE = re.compile(_FRONT_MATTER % rb"user|agent")

log = logging.getLogger(__name__)

_CHAT = re.compile(r"\.chat(?:[. ]|_conflict)")  # also in the name of a sync tool's or an editor's copy
_MODES_CHECKED = "modes.checked"


class Privacy:
    """It looks at git once, so make one for each operation. All methods block."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def keeps_out(self, owner: Owner) -> bool:
        """Whether new memories of this user and agent stay out of git."""
        if (is_committed := self._workspace.config.commit_private) is not None:
            return any(owner) and not is_committed
        return bool(owner[0]) and self._keeps_users_out

    def place(self, path: str, owner: Owner) -> str:
        """The file that takes a new line of `owner` that is meant for `path`."""
        if self.keeps_out(owner) and not paths.is_own(path):
            name = paths.usual_path(path).removeprefix(f"{paths.MEMORY}/")
            path = f"{paths.MEMORY}/{paths.scope_folder(*owner)}/{name}"
        is_personal = self.keeps_out(owner) or paths.is_chat_file(path)
        return paths.personal_path(path) if is_personal and self._has_personal_folder else path

    def settled(self, path: str, owner: Owner) -> str:
        """Like `place`, for a file or a folder that has to be found again wherever it was started."""
        known = (paths.personal_path(path), path) if self._has_personal_folder else ()
        present = (place for place in known if os.path.lexists(self._workspace.boundary.location(place)))
        return next(present, None) or self.place(path, owner)

    def is_misplaced(self, path: str, data: bytes) -> bool:
        """Whether a whole file under memory/ is of the kind that stays out of git."""
        is_users = _USERS_FILE.match(data) is not None
        owner = ("someone" if is_users else None, "some agent")
        return paths.is_own(path) and _PRIVATE_FILE.match(data) is not None and self.keeps_out(owner)

    @functools.cached_property
    def _has_personal_folder(self) -> bool:
        return self._workspace.boundary.personal_folder() is not None

    @functools.cached_property
    def _keeps_users_out(self) -> bool:
        """They do where a push could take them, unless the repository tracks such files already."""
        memory = Path(os.path.realpath(self._workspace.config.memory_dir))
        if (checkout := checkout_of(memory)) is None or not checkout.has_remote:
            return False
        folders = tuple(memory / name for name in paths.USER_FOLDERS if os.path.isdir(memory / name))
        with contextlib.suppress(OSError, GitError):
            version = (checkout.git / "index").stat().st_mtime_ns
            return not (folders and _tracks_a_users_file(checkout, folders, version))
        return True


@functools.lru_cache(maxsize=64)
def _tracks_a_users_file(checkout: Checkout, folders: tuple[Path, ...], version: int) -> bool:
    files = (file for file in checkout.tracked(*folders) if file.is_file() and not file.is_symlink())
    return any(_USERS_FILE.match(file.read_bytes()) for file in files)


def is_for_owner_only(path: str, data: bytes) -> bool:
    """Whether a file holds turns or private lines, which other accounts on the machine must not read."""
    if paths.is_personal(path) or paths.is_chat_file(path) or _PRIVATE_FILE.match(data):
        return True
    return (b"user=" in data or b"agent=" in data) and _PRIVATE_MARK.search(data) is not None


def relocate(workspace: Workspace) -> None:
    """Files that git tracks stay. Each other is copied, synced and compared before it is deleted."""
    if workspace.boundary.personal_folder() is None or workspace.boundary.blocked(paths.MEMORY):
        return
    privacy, moved = Privacy(workspace), 0
    for memory in _memory_folders(workspace):
        try:
            for file in _untracked(memory, list(_misplaced(memory, privacy))):
                _move(workspace, file, f"{paths.MEMORY}/{file.relative_to(memory).as_posix()}")
                moved += 1
        except (GitError, StorageError, OSError) as error:
            log.warning("private files stay in %s until the next write: %s", memory, error)
        _remove_if_empty(memory / "chats")
    if moved:
        folder = workspace.boundary.personal_folder()
        log.warning("moved %s to %s, where git neither commits nor cleans them", count(moved, "file"), folder)


def close_private_files(workspace: Workspace) -> None:
    """Once, take other accounts' access from the private files that an earlier version or git has written."""
    if (marker := workspace.state / _MODES_CHECKED).exists():
        return
    with contextlib.suppress(OSError):
        for path, file in workspace.scan().files.items():
            if path.startswith(f"{paths.MEMORY}/") and is_for_owner_only(
                path, Path(file.location).read_bytes()
            ):
                close_to_others(Path(file.location))
        marker.touch(0o600)


def _memory_folders(workspace: Workspace) -> set[Path]:
    """This workspace's memory/, and its counterparts in the linked worktrees."""
    memory = Path(os.path.realpath(workspace.config.memory_dir))
    checkout = checkout_of(memory)
    if checkout is None or not checkout.is_genuine:
        return set()
    return {memory, *(other.top / memory.relative_to(checkout.top) for other in checkout.linked())}


def _misplaced(memory: Path, privacy: Privacy) -> Iterator[Path]:
    for file in _files(memory / "chats"):
        if _CHAT.search(file.name) or is_temporary(file.name) or file == memory.parent / TOMBSTONES:
            yield file
    if privacy.keeps_out(("someone", None)):
        for file in (file for name in (*paths.USER_FOLDERS, "agents") for file in _files(memory / name)):
            path = f"{paths.MEMORY}/{file.relative_to(memory).as_posix()}"
            if file.suffix == ".md" and privacy.is_misplaced(path, file.read_bytes()):
                yield file


def _files(folder: Path) -> Iterator[Path]:
    """Whatever is behind a link stays where its owner has put it."""
    if os.path.isdir(folder) and os.path.realpath(folder) == str(folder):
        files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in sorted(names))
        yield from (file for file in files if file.is_file() and not file.is_symlink())


def _untracked(memory: Path, files: list[Path]) -> list[Path]:
    checkout = checkout_of(memory) if files else None
    tracked = checkout.tracked(memory) if checkout else set()
    return [file for file in files if file not in tracked]


def _move(workspace: Workspace, file: Path, path: str) -> None:
    workspace.personal_folder()
    data = file.read_bytes()
    if path == TOMBSTONES:
        target = workspace.locate(paths.personal_path(path))
        new = (contents(target) or b"") + data
    else:
        targets = map(workspace.locate, paths.series_of(paths.personal_path(path)))
        target, new = next(target for target in targets if contents(target) in (None, data)), data
    save([Save(target, contents(target), new, private=True)])
    if contents(target) != new:
        raise StorageError(f"the copy {target} differs from {file}")
    save([Save(file, data, None)])


def _remove_if_empty(chats: Path) -> None:
    """Take away the folder, if all that is left in it is our rule for git."""
    if os.path.realpath(chats) == str(chats) and list(_files(chats)) == [rule := chats / ".gitignore"]:
        with contextlib.suppress(OSError):
            if b"\n/.gitignore\n" in rule.read_bytes():
                rule.unlink()
                for folder, _, _ in os.walk(chats, topdown=False):
                    os.rmdir(folder)
