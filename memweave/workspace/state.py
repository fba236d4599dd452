"""The .memweave folder, which holds the index and the locks."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from memweave.config import STATE_FOLDER
from memweave.exceptions import StorageError


def make_state_folder(folder: Path) -> Path:
    """Create a folder for state. One named .memweave gets a .gitignore that keeps it out of git."""
    ignore_file = folder / ".gitignore"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if folder.name == STATE_FOLDER and not ignore_file.exists():
            ignore_file.write_text("*\n", encoding="utf-8")
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise StorageError(f"cannot create {folder}: {cause}") from error
    return folder


def cache_folder() -> Path:
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"), "memweave")


def writable_index(index: Path) -> Path:
    """Return `index`, or if the workspace is read-only, a private copy of it in the user's cache."""
    nearest = next(folder for folder in index.parents if os.path.lexists(folder))
    if not os.path.isdir(nearest) or all(
        os.access(p, os.W_OK) for p in (nearest, index) if os.path.exists(p)
    ):
        return index
    import atexit
    import hashlib
    import shutil
    import tempfile

    name = hashlib.sha256(os.fsencode(os.path.realpath(index))).hexdigest()[:16]
    try:
        (home := cache_folder() / "workspaces" / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:  # as in a container whose whole disk is read-only
        home = Path(tempfile.mkdtemp(prefix="memweave-"))
        atexit.register(shutil.rmtree, home, ignore_errors=True)
    copy = make_state_folder(home / STATE_FOLDER) / index.name
    # An index with a write-ahead log cannot be copied safely, so it is rebuilt instead.
    for suffix in (".added",) if os.path.exists(f"{index}-wal") else (".added", ""):
        with contextlib.suppress(OSError):
            if suffix or not copy.exists():
                os.replace(shutil.copyfile(f"{index}{suffix}", f"{copy}.{os.getpid()}"), f"{copy}{suffix}")
    return copy
