"""Save files so that a crash leaves each one either old or new, and an editor's save is never lost."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import signal
import sys
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from memweave.exceptions import StorageError

_TEMPORARY = ".memweave-tmp"
# Windows refuses to replace or delete a file that a virus scanner, a sync client or an editor has open.
_FILES_CAN_BE_HELD = os.name == "nt"
_RETRY_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.6)
_MOST_APPENDED = 4096  # bytes; a kill could cut a longer write short
_OTHERS = 0o077


class FileChangedError(StorageError):
    """Another program saved the file after it was read."""


@dataclass(frozen=True, slots=True)
class Save:
    """A file's old and new content. None means that the file does not exist."""

    location: Path
    old: bytes | None
    new: bytes | None
    private: bool = False  # only its owner may read it

    @property
    def appended(self) -> bytes | None:
        """The few lines that are added at the end, if that is all. They are written in place."""
        lines = _added_lines(self.old, self.new)
        return lines if lines and len(lines) <= _MOST_APPENDED else None


def save(saves: Sequence[Save]) -> None:
    """Save the files in order, and undo them all if one fails. The caller holds the workspace's lock."""
    # Through links, so that they stay links.
    real = [replace(item, location=Path(os.path.realpath(item.location))) for item in saves]
    done: list[Save] = []
    item = None
    try:
        for item in real:
            _prepare(item)
        for item in real:
            _publish(item)
            done.append(item)
    except (OSError, FileChangedError) as error:
        for undone in (replace(saved, old=saved.new, new=saved.old) for saved in reversed(done)):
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


def write_private(location: Path, data: bytes | None) -> None:
    """Replace a file of memweave's own that is for its owner alone, or delete it if `data` is None."""
    try:
        if location.is_symlink():  # it may have come with an archive
            location.unlink()
        old = contents(location)
    except OSError as error:
        raise StorageError(f"cannot read {location}: {error.strerror}") from error
    if old != data:
        save([Save(location, old, data, private=True)])


def write_state(location: Path, data: bytes) -> None:
    """Like `write_private`, with no wait for the disk. The file outlasts a kill, but perhaps no power cut."""
    temporary = _temporary(location)
    try:
        location.parent.mkdir(0o700, exist_ok=True)
        temporary.unlink(missing_ok=True)
        with open(temporary, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(data)
        _retrying(lambda: os.replace(temporary, location))
    except OSError as error:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise StorageError(f"cannot write {location}: {error.strerror}; nothing was changed") from error


def contents(location: Path) -> bytes | None:
    try:
        return location.read_bytes()
    except FileNotFoundError:
        return None


def is_temporary(name: str) -> bool:
    return name.startswith(".") and name[9:] == _TEMPORARY


def make_private_folder(folder: Path) -> Path:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    close_to_others(folder)
    return folder


def close_to_others(location: Path) -> None:
    with contextlib.suppress(OSError):  # it is another account's, or its file system has no modes
        if (mode := location.stat().st_mode) & _OTHERS:
            location.chmod(mode & 0o7777 & ~_OTHERS)


def _temporary(location: Path) -> Path:
    """Use a fixed temporary name for each file, so that the next write removes what a killed one left."""
    return location.with_name(f".{zlib.crc32(os.fsencode(location.name)):08x}{_TEMPORARY}")


def _prepare(item: Save) -> None:
    exists = item.location.exists()
    if exists and not (os.access(item.location, os.W_OK) and item.location.stat().st_mode & 0o222):
        raise PermissionError(errno.EACCES, "it is read-only")
    if item.private:
        close_to_others(item.location)
    if item.new is None or item.appended:
        return
    _make_folder(item.location.parent)
    temporary, mode = _temporary(item.location), 0o600 if item.private else 0o666
    temporary.unlink(missing_ok=True)
    with open(temporary, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
        with contextlib.suppress(FileNotFoundError):  # then `_publish` finds that it has changed
            if exists:
                _copy_access(item.location, temporary)
        file.write(item.new)
        file.flush()
        os.fsync(file.fileno())


def _publish(item: Save) -> None:
    _retrying(lambda: (_append if item.appended else _replace)(item))


def _retrying(publish: Callable[[], None]) -> None:
    for pause in _RETRY_SECONDS if _FILES_CAN_BE_HELD else ():
        with contextlib.suppress(PermissionError):
            return publish()
        time.sleep(pause)
    try:
        return publish()
    except PermissionError as error:
        if not _FILES_CAN_BE_HELD:
            raise
        raise PermissionError(error.errno, f"{error.strerror} (another program may have it open)") from error


def _append(item: Save) -> None:
    """Add to the file in place, beside any other program that does the same."""
    lines = item.appended or b""
    if not item.location.exists():
        raise _changed(item)
    with open(item.location, "a+b", buffering=0) as file:
        file.seek(0)
        if _added_lines(item.old, file.read()) is None:
            raise _changed(item)
        written = 0
        try:
            while written < len(lines):
                written += file.write(lines[written:])
            os.fsync(file.fileno())
        except OSError:
            if written:
                file.truncate(file.tell() - written)
            raise
        if not os.fstat(file.fileno()).st_nlink:  # an editor has just renamed its own version over it
            raise _changed(item)


def _replace(item: Save) -> None:
    """Rename the new content over the file, and keep what another program writes to the old one meanwhile."""
    with contextlib.ExitStack() as stack:
        can_follow = item.new and item.location.exists() and not _FILES_CAN_BE_HELD
        old = stack.enter_context(item.location.open("rb")) if can_follow else None
        # Checked on each try, since the program that held the file may have saved it.
        found = contents(item.location)
        if found != item.old and not (old and _added_lines(item.old, found)):
            raise _changed(item)
        if item.new is None:
            item.location.unlink(missing_ok=True)
        else:
            os.replace(_temporary(item.location), item.location)
        _sync_folder(item.location.parent)
        if old and (late := _last_content(old)) != item.old:
            _keep(item, late)


def _keep(item: Save, late: bytes) -> None:
    """Bring over what was saved to the file that `item` has replaced."""
    if (lines := _added_lines(item.old, late)) is None:
        item.location.write_bytes(late)
        raise _changed(item)
    with item.location.open("ab") as file:
        file.write(lines if (item.new or b"").endswith(b"\n") else b"\n" + lines)


def _added_lines(old: bytes | None, now: bytes | None) -> bytes | None:
    """The whole lines that a file has gained at its end, or None if it has changed in another way."""
    if old and now and old.endswith(b"\n") and now.endswith(b"\n") and now.startswith(old):
        return now[len(old) :]
    return None


def _last_content(file: IO[bytes]) -> bytes:
    """Read a file that has lost its name, once those who had it open for writing have closed it."""
    if sys.platform == "linux":
        import fcntl

        for pause in _RETRY_SECONDS:
            try:
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # a broken lease must not end this process
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)  # granted only when nobody writes
            except BlockingIOError:
                time.sleep(pause)
                continue
            except OSError:
                pass  # this file system cannot tell
            break
    return file.read()


def _changed(item: Save) -> FileChangedError:
    return FileChangedError(f"{item.location} was saved by another program meanwhile; nothing was changed")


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
