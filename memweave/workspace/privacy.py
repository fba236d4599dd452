"""Decide which memories stay out of git, where they go instead, and which files only their owner reads."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from memweave.core import places
from memweave.exceptions import GitError
from memweave.workspace.checkout import Checkout, checkout_of

if TYPE_CHECKING:
    from memweave.markdown.note import Owner
    from memweave.workspace.folder import Workspace

_PRIVATE_MARK = re.compile(rb"<!-- mem [^>\n]*?\b(?:user|agent)=")
_FRONT_MATTER = rb"(?:\xef\xbb\xbf)?---\s*?\n(?:(?!---).*\n){0,100}?(?:%s)\s*:"
_USERS_FILE = re.compile(_FRONT_MATTER % rb"user")
_PRIVATE_FILE = re.compile(_FRONT_MATTER % rb"user|agent")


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
        if self.keeps_out(owner) and not places.is_own(path):
            name = places.usual_path(path).removeprefix(f"{places.MEMORY}/")
            path = f"{places.MEMORY}/{places.scope_folder(*owner)}/{name}"
        is_personal = self.keeps_out(owner) or places.is_chat_file(path)
        return places.personal_path(path) if is_personal and self._has_personal_folder else path

    def settled(self, path: str, owner: Owner) -> str:
        """Like `place`, for a file or a folder that has to be found again wherever it was started."""
        known = (places.personal_path(path), path) if self._has_personal_folder else ()
        present = (place for place in known if os.path.lexists(self._workspace.boundary.location(place)))
        return next(present, None) or self.place(path, owner)

    def is_misplaced(self, path: str, data: bytes) -> bool:
        """Whether a whole file under memory/ is of the kind that stays out of git."""
        is_users = _USERS_FILE.match(data) is not None
        owner = ("someone" if is_users else None, "some agent")
        return places.is_own(path) and _PRIVATE_FILE.match(data) is not None and self.keeps_out(owner)

    @functools.cached_property
    def _has_personal_folder(self) -> bool:
        return self._workspace.boundary.personal_folder() is not None

    @functools.cached_property
    def _keeps_users_out(self) -> bool:
        """They do where a push could take them, unless the repository tracks such files already."""
        memory = Path(os.path.realpath(self._workspace.config.memory_dir))
        if (checkout := checkout_of(memory)) is None or not checkout.has_remote:
            return False
        folders = tuple(memory / name for name in places.USER_FOLDERS if os.path.isdir(memory / name))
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
    if places.is_personal(path) or places.is_chat_file(path) or _PRIVATE_FILE.match(data):
        return True
    return (b"user=" in data or b"agent=" in data) and _PRIVATE_MARK.search(data) is not None
