"""Create the index file, replace a damaged one, and swap in a rebuilt one."""

from __future__ import annotations

import asyncio
import contextlib
import glob
import logging
from pathlib import Path

import apsw

from memweave.config import STATE_FOLDER
from memweave.core.concurrency import file_lock
from memweave.exceptions import CorruptIndexError, StorageError
from memweave.index.sqlite import schema
from memweave.index.sqlite.connection import Connection
from memweave.workspace.state import make_state_folder

log = logging.getLogger(__name__)


async def prepare(path: Path, connection: Connection, timeout: float, *, suspect: bool = False) -> None:
    """Make sure that `path` holds a usable index. With `suspect`, run a full integrity check first."""
    await asyncio.to_thread(make_state_folder, path.parent)
    if not suspect and await _condition(connection, False) == "current":
        return
    async with file_lock(Path(f"{path}.create.lock"), timeout):
        if await _condition(connection, False) == "earlier":
            with contextlib.suppress(CorruptIndexError):  # then it is replaced below
                await connection.run(schema.migrate)
        condition = await _condition(connection, suspect)  # another process may have repaired it
        if condition == "current":
            return
        if condition != "empty":
            await connection.disconnect()
            await asyncio.to_thread(_discard, path, condition)
        await connection.run(schema.create)


def copy_from(db: apsw.Connection, source: Path) -> None:
    """Overwrite `db` in one transaction: readers see all of the old or all of the new."""
    rebuilt = apsw.Connection(str(source))
    try:
        if schema.identify(rebuilt) != "current":
            raise CorruptIndexError(f"the new index {source} was deleted before it was complete")
        with db.backup("main", rebuilt, "main") as backup:
            backup.step(-1)
    finally:
        rebuilt.close()


def delete(path: Path, *, by_prefix: bool = False) -> None:
    """Delete a database and its journals, which would otherwise be applied to its successor."""
    names = [f"{path}-wal", f"{path}-shm", f"{path}-journal", str(path)]
    for name in glob.glob(f"{glob.escape(str(path))}*") if by_prefix else names:
        Path(name).unlink(missing_ok=True)


async def _condition(connection: Connection, thorough: bool) -> str:
    try:
        condition = await connection.run(schema.identify)
        if thorough and condition == "current":
            return "damaged" if await connection.run(schema.check) else condition
    except CorruptIndexError:
        return "damaged"
    return condition


def _discard(path: Path, condition: str) -> None:
    # db_path can be mistyped, and then names a file that is no cache.
    if path.parent.name != STATE_FOLDER and (condition == "foreign" or not _may_be_ours(path, condition)):
        raise StorageError(f"{path} is not a memweave index and was left alone; delete it or change db_path")
    cause = "was written by another version" if condition == "outdated" else "is damaged"
    log.warning("the index %s %s; rebuilding it from the files", path, cause)
    try:
        delete(path)
    except OSError as error:
        raise StorageError(f"cannot replace the index {path}: {error.strerror}") from error


def _may_be_ours(path: Path, condition: str) -> bool:
    """Guess whether a damaged file was our index, from the lock file that indexing leaves beside it."""
    return condition == "outdated" or Path(f"{path}.lock").exists()
