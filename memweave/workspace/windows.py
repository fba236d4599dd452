"""The last messages of conversations that `learn` follows from call to call.

They are kept in the state folder, where every replica finds them and git does not. Every function blocks.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import time
from pathlib import Path
from typing import Any

from memweave.exceptions import StorageError
from memweave.workspace.atomic import make_private_folder, write_state
from memweave.workspace.locks import user_key
from memweave.workspace.workspace import Workspace

_FOLDER = "windows"
_KEPT_SECONDS = 30 * 86_400


def read_window(workspace: Workspace, user: str | None, path: str) -> Any:
    """`path` is that of the conversation's file. None if nothing is kept."""
    with contextlib.suppress(OSError, ValueError):
        return json.loads(_file(workspace, user, path).read_bytes())
    return None


def save_window(workspace: Workspace, user: str | None, path: str, value: Any) -> None:
    """The caller holds a write lock. A window only helps the model, so a failure stops nothing."""
    with contextlib.suppress(OSError, StorageError):
        make_private_folder((file := _file(workspace, user, path)).parent)
        write_state(file, json.dumps(value).encode())


def erase_windows(workspace: Workspace, user: str | None, *, only_old: bool = False) -> None:
    """Erase those of one user, or with None all. The caller holds the workspace's lock."""
    folder = workspace.state / _FOLDER
    for file in () if folder.is_symlink() else list(folder.glob(f"{user_key(user) if user else '*'}/*")):
        if not file.parent.is_symlink() and (
            not only_old or file.lstat().st_mtime < time.time() - _KEPT_SECONDS
        ):
            file.unlink()


def _file(workspace: Workspace, user: str | None, path: str) -> Path:
    name = hashlib.sha256(path.encode()).hexdigest()[:16]
    return workspace.state_folder() / _FOLDER / user_key(user or "") / f"{name}.json"
