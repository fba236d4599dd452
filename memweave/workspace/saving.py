"""Save files atomically, so that a crash leaves each one either old or new."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memweave.exceptions import StorageError

_TEMPORARY = ".memweave-tmp"
# Windows refuses to replace or delete a file that a virus scanner, a sync client or an editor has open.
_FILES_CAN_BE_HELD = os.name == "nt"
_RETRY_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.6)


class FileChangedError(StorageError):
    """Another program saved the file after it was read."""


@dataclass(frozen=True, slots=True)
class Save:
    """A file's old and new content. None means that the file does not exist."""

    location: Path
    old: bytes | None
    new: bytes | None


def save(saves: Sequence[Save]) -> None:
    """Save the files in order, and undo them all if one fails. The caller holds the workspace's lock."""
    # Through links, so that they stay links.
    real = [Save(Path(os.path.realpath(item.location)), item.old, item.new) for item in saves]
    done: list[Save] = []
    item = None
    try:
        for item in real:
            _prepare(item)
        for item in real:
            _publish(item)
            done.append(item)
    except (OSError, FileChangedError) as error:
        for undone in (Save(saved.location, saved.new, saved.old) for saved in reversed(done)):
            with contextlib.suppress(OSError, FileChangedError):
                _prepare(undone)
                _publish(undone)
        if isinstance(error, FileChangedError) or item is None:
            raise
        raise StorageError(f"cannot write {item.location}: {error.strerror}; nothing was changed") from error
    finally:
        for item in real:
            with contextlib.suppress(OSError):
                _temporary(item.location).unlink()


def contents(location: Path) -> bytes | None:
    try:
        return location.read_bytes()
    except FileNotFoundError:
        return None


def is_temporary(name: str) -> bool:
    return name.startswith(".") and name[9:] == _TEMPORARY


def _temporary(location: Path) -> Path:
    """Use a fixed temporary name for each file, so that the next write removes what a killed one left."""
    return location.with_name(f".{zlib.crc32(os.fsencode(location.name)):08x}{_TEMPORARY}")


def _prepare(item: Save) -> None:
    exists = item.location.exists()
    if exists and not (os.access(item.location, os.W_OK) and item.location.stat().st_mode & 0o222):
        raise PermissionError(errno.EACCES, "it is read-only")
    if item.new is None:
        return
    _make_folder(item.location.parent)
    temporary = _temporary(item.location)
    temporary.unlink(missing_ok=True)
    with temporary.open("xb") as file:
        with contextlib.suppress(FileNotFoundError):  # then `_publish` finds that it has changed
            if exists:
                _copy_access(item.location, temporary)
        file.write(item.new)
        file.flush()
        os.fsync(file.fileno())


def _publish(item: Save) -> None:
    for pause in _RETRY_SECONDS if _FILES_CAN_BE_HELD else ():
        with contextlib.suppress(PermissionError):
            return _publish_once(item)
        time.sleep(pause)
    try:
        return _publish_once(item)
    except PermissionError as error:
        if not _FILES_CAN_BE_HELD:
            raise
        raise PermissionError(error.errno, f"{error.strerror} (another program may have it open)") from error


def _publish_once(item: Save) -> None:
    # Checked on each try, since the program that held the file may have saved it.
    if contents(item.location) != item.old:
        raise FileChangedError(f"{item.location} was saved by another program meanwhile; nothing was changed")
    if item.new is None:
        item.location.unlink(missing_ok=True)
    else:
        os.replace(_temporary(item.location), item.location)
    _sync_folder(item.location.parent)


def _copy_access(source: Path, target: Path) -> None:
    status = source.stat()
    if hasattr(os, "chown"):
        with contextlib.suppress(OSError):
            os.chown(target, status.st_uid, status.st_gid)
    with contextlib.suppress(PermissionError):  # some file systems have no modes
        shutil.copystat(source, target)
    os.utime(target)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Windows cannot open a folder, and needs no such step
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
