"""The state folder, which holds the index and the locks. No file in it is ever reached through a link."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
from pathlib import Path

from memweave.config import STATE_FOLDER
from memweave.exceptions import StorageError
from memweave.workspace.atomic import close_to_others

log = logging.getLogger(__name__)


def choose_state_folder(root: Path) -> Path:
    """Return the workspace's .memweave, or a folder in the user's cache if that has links in it."""
    usual = root / STATE_FOLDER
    link = usual if os.path.islink(usual) else _link_in(usual)
    if link is None:
        return usual
    elsewhere = private_state(usual / "index.sqlite")
    log.warning("%s is a link, which is not followed; the index is kept in %s", link, elsewhere)
    return elsewhere


def make_state_folder(folder: Path) -> Path:
    """Create a folder for state, but never its parent. One named .memweave is for its owner, not for git."""
    try:
        folder.mkdir(0o700, exist_ok=True)
    except FileNotFoundError:
        raise workspace_gone(folder.parent) from None
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise StorageError(f"cannot create {folder}: {cause}") from error
    if folder.name == STATE_FOLDER:
        if link := _link_in(folder):
            raise StorageError(f"{link} has become a link, which is not followed; delete it")
        close_to_others(folder)
        if not (folder / ".gitignore").exists() or not (folder / ".gitignore").stat().st_size:
            with contextlib.suppress(OSError):  # a full disk must not stop a search
                (folder / ".gitignore").write_text("*\n", encoding="utf-8")
    return folder


def workspace_gone(root: Path) -> StorageError:
    return StorageError(f"the workspace {root} has been moved or deleted; start memweave in its new place")


def cache_folder() -> Path:
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"), "memweave")


def cached_state(index: Path) -> Path:
    """Where this user's stand-in for the state folder of `index` is, if one was ever needed."""
    place = Path(os.path.realpath(index.parent.parent), index.parent.name, index.name)
    return cache_folder() / "workspaces" / hashlib.sha256(os.fsencode(place)).hexdigest()[:16] / STATE_FOLDER


def writable_index(index: Path) -> Path:
    """Return `index`, or if the workspace is read-only, a private copy of it in the user's cache."""
    nearest = next(folder for folder in index.parents if os.path.lexists(folder))
    present = [path for path in (nearest, index) if os.path.exists(path)]
    if not os.path.isdir(nearest) or all(os.access(path, os.W_OK) for path in present):
        return index
    import shutil

    copy = private_state(index) / index.name
    # An index with a write-ahead log cannot be copied safely, so it is rebuilt instead.
    if not copy.exists() and not os.path.exists(f"{index}-wal"):
        with contextlib.suppress(OSError):
            os.replace(shutil.copyfile(index, f"{copy}.{os.getpid()}"), copy)
    return copy


def private_state(index: Path) -> Path:
    """Create the stand-in that `cached_state` names."""
    folder = cached_state(index)
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:  # as in a container whose whole disk is read-only
        import atexit
        import shutil
        import tempfile

        folder = Path(tempfile.mkdtemp(prefix="memweave-"), STATE_FOLDER)
        atexit.register(shutil.rmtree, folder.parent, ignore_errors=True)
    return make_state_folder(folder)


def _link_in(folder: Path) -> Path | None:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return next((Path(entry.path) for entry in entries if entry.is_symlink()), None)
    return None
