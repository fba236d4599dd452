"""SQLite connections that open when needed, close when idle, and share a pool of threads."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import importlib.util
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import apsw

from memweave.config import STATE_FOLDER, MemoryConfig
from memweave.core.concurrency import PerProcess, at_fork, is_going
from memweave.exceptions import ConfigError, CorruptIndexError, IndexUnavailableError, LockTimeoutError
from memweave.index.quantization import coarse_distance
from memweave.workspace.atomic import close_to_others

T = TypeVar("T")

IDLE_SECONDS = 10.0
_THREADS = 8
_MOST_OPEN = 128  # connections, each with two or three descriptors

P = ParamSpec("P")

_CACHE_KILOBYTES = 24_000  # holds the inner pages of a large index
# Mapping a larger file makes a search no faster, and counts as gigabytes of the process's memory.
_MAPPED_SIZES = range(1_000 * _CACHE_KILOBYTES, 256_000_000)


class SerialExecutor:
    """Runs jobs one at a time and in order, on the shared threads.

    `let_go` closes its connection. It is called between jobs, and may refuse unless its argument is True.
    """

    def __init__(self, let_go: Callable[[bool], None]) -> None:
        self.let_go, self.last_used = let_go, 0.0
        self.working = threading.Lock()
        self._jobs: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._queueing, self._is_running = threading.Lock(), False

    def submit(self, job: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._queueing:
            self._jobs.append((future, job))
            if not self._is_running:
                _shared.get().threads.submit(self._run)
                self._is_running = True
        return future

    def here(self, job: Callable[[], T]) -> T:
        """Do a job on the caller's thread, after those that wait."""
        if self._jobs:
            return self.submit(job).result()
        with self.working:
            self.last_used = time.monotonic()
            return job()

    def opening(self) -> None:
        """Call this inside a job, before it opens the connection."""
        _shared.get().admit(self)

    def closed(self) -> None:
        _shared.get().open.discard(self)

    def _run(self) -> None:
        while True:
            with self._queueing:
                if not self._jobs:
                    self._is_running = False
                    return
                future, job = self._jobs[0]
            is_wanted = future.set_running_or_notify_cancel()
            try:
                with self.working:
                    self._jobs.popleft()
                    result = job() if is_wanted else None
                    self.last_used = time.monotonic()
                if is_wanted:
                    future.set_result(result)
            except BaseException as error:
                future.set_exception(error)


class _Shared:
    def __init__(self) -> None:
        self.threads = ThreadPoolExecutor(_THREADS, "memweave-sqlite")
        self.open: set[SerialExecutor] = set()
        self._admitting, self._is_sweeping = threading.Lock(), False
        self._paused: list[SerialExecutor] = []

    def admit(self, lane: SerialExecutor) -> None:
        for other in sorted(self.open.copy(), key=lambda other: other.last_used):
            if len(self.open) < _MOST_OPEN:
                break
            _close_if_free(other)
        with self._admitting:
            self.open.add(lane)
            if not self._is_sweeping:
                self._is_sweeping = True
                threading.Thread(target=self._sweep, name="memweave-idle", daemon=True).start()

    def before_fork(self) -> None:
        """A child that inherits a connection believes that it holds SQLite's locks, and it does not."""
        while True:
            for lane in self.open.difference(self._paused):
                lane.working.acquire()
                self._paused.append(lane)
                lane.let_go(True)
            self._admitting.acquire()
            if not self.open:
                return
            self._admitting.release()

    def after_fork(self) -> None:
        while self._paused:
            self._paused.pop().working.release()
        self._admitting.release()

    def _sweep(self) -> None:
        while self._is_sweeping:
            time.sleep(IDLE_SECONDS / 4)
            for lane in self.open.copy():
                if time.monotonic() - lane.last_used > IDLE_SECONDS:
                    _close_if_free(lane)
            with self._admitting:
                if not self.open:
                    self._is_sweeping = False
                    return


def _close_if_free(lane: SerialExecutor) -> None:
    if lane.working.acquire(blocking=False):
        try:
            lane.let_go(False)
        finally:
            lane.working.release()


_shared = PerProcess(_Shared)
at_fork(before=lambda: _shared.get().before_fork(), after_in_parent=lambda: _shared.get().after_fork())


class Connection:
    """Calls run in the order in which they were made, even where their caller was cancelled."""

    def __init__(self, path: Path, config: MemoryConfig, *, maps: bool = False) -> None:
        """With `maps`, a file that outgrows the cache is mapped into memory."""
        self._maps, self._mapped = maps, 0
        self._path, self._busy_ms = path, min(round(1000 * config.lock_timeout), 2**31 - 1)
        self._lane = SerialExecutor(self._let_go)
        self._db: apsw.Connection | None = None
        self._inode: int | None = None
        self._degraded = False

    async def run(
        self, job: Callable[Concatenate[apsw.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        call = functools.partial(self._call, job, *args, **kwargs)
        return self._lane.here(call) if is_going() else await asyncio.wrap_future(self._lane.submit(call))

    def end_reading(self) -> None:
        (self._lane.here if is_going() else self._lane.submit)(self._rollback)

    async def disconnect(self) -> None:
        await asyncio.wrap_future(self._lane.submit(self._disconnect))

    async def close(self) -> None:
        closed = asyncio.wrap_future(self._lane.submit(self._disconnect))
        await asyncio.shield(closed)

    def _call(self, job: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        try:
            return job(self._connected(), *args, **kwargs)
        except (apsw.CorruptError, apsw.NotADBError, UnicodeDecodeError) as error:
            raise CorruptIndexError(f"the index {self._path} is damaged ({error})") from error
        except apsw.Error as error:
            is_cut_short = getattr(error, "extendedresult", None) == apsw.SQLITE_IOERR_SHORT_READ
            is_gone = self._inode not in (None, _inode(self._path))
            if (
                is_cut_short
                or is_gone
                or (isinstance(error, apsw.SQLError) and "no such table" in str(error))
            ):
                raise CorruptIndexError(f"the index {self._path} is missing or incomplete") from error
            cause = "the disk is full or failing" if self._degraded else error
            kind = LockTimeoutError if isinstance(error, apsw.BusyError) else IndexUnavailableError
            raise kind(f"the index {self._path} cannot be used: {cause}") from error

    def _is_current(self) -> bool:
        """The file may have been deleted or replaced since; the old one would never change again."""
        return not self._degraded and self._inode == _inode(self._path)

    def _connected(self) -> apsw.Connection:
        if self._db and not self._db.in_transaction and not self._is_current():
            self._disconnect()
        if self._db is None:
            is_link = self._path.parent.name == STATE_FOLDER and self._path.is_symlink()
            if is_link or not self._path.parent.exists():
                raise CorruptIndexError(f"the index {self._path} is missing or incomplete")
            self._lane.opening()
            _keep_private(self._path)
            try:
                self._db, self._degraded = self._open(""), False
            except (apsw.IOError, apsw.FullError):
                # On a full disk the log's shared memory cannot be made, but reading can do without it.
                self._db, self._degraded = self._open("?mode=ro&readonly_shm=1"), True
            self._inode, self._mapped = _inode(self._path), 0
        if self._maps and not self._db.in_transaction:
            self._map(self._db)
        return self._db

    def _map(self, db: apsw.Connection) -> None:
        """Follow the file's size: reading a mapped page that was cut off would kill the process."""
        size = status.st_size if (status := _status(self._path)) else 0
        if (wanted := size if size in _MAPPED_SIZES else 0) != self._mapped:
            db.pragma("mmap_size", wanted)
            self._mapped = wanted

    def _open(self, parameters: str) -> apsw.Connection:
        flags = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE | apsw.SQLITE_OPEN_URI
        db = apsw.Connection(self._path.as_uri() + parameters, flags)
        try:
            self._configure(db)
        except BaseException:
            db.close()
            raise
        return db

    def _configure(self, db: apsw.Connection) -> None:
        db.set_busy_timeout(self._busy_ms)
        db.pragma("synchronous", "normal")
        db.pragma("secure_delete", True)  # so that a purge need not rewrite a large index
        db.pragma("cache_size", -_CACHE_KILOBYTES)
        if (extension := _bundled_extension()) is None:
            db.create_scalar_function("vec_int8", lambda *given: given[0], 1, deterministic=True)
            db.create_scalar_function("vec_distance_cosine", coarse_distance, 2, deterministic=True)
            return
        try:
            db.enable_load_extension(True)
            db.load_extension(os.fspath(extension))
        except apsw.ExtensionLoadingError as error:
            raise ConfigError(f"cannot load sqlite-vec from {extension} ({error}); reinstall it") from error
        db.enable_load_extension(False)

    def _rollback(self) -> None:
        if self._db and self._db.in_transaction:
            self._db.execute("ROLLBACK")

    def _disconnect(self) -> None:
        db, self._db = self._db, None
        if db:
            db.close(True)
        self._lane.closed()

    def _let_go(self, forced: bool) -> None:
        if forced or not (self._db and self._db.in_transaction):
            self._disconnect()


def _keep_private(path: Path) -> None:
    """SQLite would create a file that all can read. Its journals take the mode of that file."""
    if not os.path.lexists(path):  # opening one that is in use would release this process's locks on it
        with contextlib.suppress(OSError):
            path.touch(0o600, exist_ok=False)
    for suffix in ("", "-wal", "-shm"):
        close_to_others(Path(f"{path}{suffix}"))


def _inode(path: Path) -> int | None:
    return status.st_ino if (status := _status(path)) else None


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def _bundled_extension() -> str | None:
    # Importing sqlite_vec would load NumPy, which a keyword search does not need.
    package = importlib.util.find_spec("sqlite_vec")
    return os.path.join(os.path.dirname(package.origin), "vec0") if package and package.origin else None
