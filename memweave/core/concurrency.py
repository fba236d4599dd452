"""Wait for tasks, threads and other processes without blocking the event loop, also after a fork."""

from __future__ import annotations

import asyncio
import importlib
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Generic, TypeVar, cast
from weakref import WeakValueDictionary

from memweave.exceptions import IndexUnavailableError, LockTimeoutError

A = TypeVar("A")
B = TypeVar("B")

log = logging.getLogger(__name__)

POLL_SECONDS = 0.01
_NOTICE_SECONDS = 2.0
_SAME_WAIT_SECONDS = 1.0
_LOCKS_AT_ONCE = 48  # of one kind, in all workspaces; each holds a descriptor
_shared: dict[asyncio.AbstractEventLoop, dict[Hashable, object]] = {}
_blocked: dict[Path, tuple[float, float]] = {}  # when each lock was first and last found taken

T = TypeVar("T")

_imported: dict[str, ModuleType] = {}
_inherited: list[object] = []


def of_this_loop(key: Hashable, make: Callable[[], A]) -> A:
    """The one value for `key` that all workspaces on the running event loop share."""
    for closed in [loop for loop in list(_shared) if loop.is_closed()]:
        _shared.pop(closed, None)
    values = _shared.setdefault(asyncio.get_running_loop(), {})
    if key not in values:
        values[key] = make()
    return cast(A, values[key])


async def both(first: Awaitable[A], second: Awaitable[B]) -> tuple[A, B]:
    """Await two things at once. If one fails, the other is cancelled before the error is raised."""
    tasks = asyncio.ensure_future(first), asyncio.ensure_future(second)
    try:
        one, two = await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise
    return one, two


@dataclass(slots=True)
class _Batch(Generic[A, B]):
    items: list[A] = field(default_factory=list)
    outcome: Future[B] = field(default_factory=Future)


class Batcher(Generic[A, B]):
    """Runs `work` once for all callers that are waiting. Each gets a run that starts after its call."""

    def __init__(self, work: Callable[[list[A]], Awaitable[B]]) -> None:
        self._work, self._running, self._next = work, asyncio.Lock(), _Batch[A, B]()

    async def __call__(self, *items: A) -> B:
        batch = self._next
        batch.items += items
        async with self._running:
            if not batch.outcome.done():  # also if the caller that ran it was cancelled
                self._next = _Batch() if self._next is batch else self._next
                try:
                    batch.outcome.set_result(await self._work(batch.items))
                except Exception as error:
                    batch.outcome.set_exception(error)
        return batch.outcome.result()


class NamedLocks:
    """A lock for each name, which lasts while a task holds it or waits for it."""

    def __init__(self) -> None:
        self._locks = WeakValueDictionary[Hashable, asyncio.Lock]()

    def __getitem__(self, name: Hashable) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())


@asynccontextmanager
async def file_lock(path: Path, timeout: float) -> AsyncIterator[None]:
    """Hold a lock against other processes and tasks. The system releases it if this process dies."""
    filelock = _imported.get("filelock") or await asyncio.to_thread(importlib.import_module, "filelock")
    _imported["filelock"] = filelock
    lock, announced = filelock.FileLock(path, mode=0o600, thread_local=False), False
    slots = of_this_loop(("lock", path.name.partition("-")[0]), lambda: asyncio.Semaphore(_LOCKS_AT_ONCE))
    while True:
        async with slots:
            if not path.parent.is_dir():  # the library would create it, and with it a deleted workspace
                raise IndexUnavailableError(f"cannot lock {path}: its folder has been moved or deleted")
            try:
                # One call that never waits, so a cancelled task cannot leave a thread holding the lock.
                lock.acquire(blocking=False)
            except filelock.Timeout:
                waited = _blocked_for(path)
            except OSError as error:
                raise IndexUnavailableError(f"cannot lock {path}: {error.strerror}") from error
            else:
                _blocked.pop(path, None)
                try:
                    yield
                finally:
                    lock.release()
                return
        if waited >= timeout:
            raise lock_timed_out(path, timeout)
        if waited >= _NOTICE_SECONDS and not announced:
            announced = True
            log.warning("waiting up to %g s for another process to release %s", timeout, path)
        await asyncio.sleep(POLL_SECONDS)


def lock_timed_out(path: Path, timeout: float) -> LockTimeoutError:
    return LockTimeoutError(
        f"another process has held {path} for {timeout:g} s; end it, or raise lock_timeout"
    )


def _blocked_for(path: Path) -> float:
    """Count waits that follow one another as one, so that queued calls do not each wait out the timeout."""
    now = time.monotonic()
    first, last = _blocked.get(path, (now, now))
    first = first if now - last < _SAME_WAIT_SECONDS else now
    _blocked[path] = first, now
    return now - first


async def in_thread_if(is_long: bool, work: Callable[[], A]) -> A:
    """For work that is usually done sooner than it could be handed to a thread and back."""
    return await asyncio.to_thread(work) if is_long else work()


async def to_thread_whole(work: Callable[[], A], stop: threading.Event | None = None) -> A:
    """Run `work` in a thread, and wait for it even if cancelled, so that locks are held until it ends.

    Cancelling sets `stop`, for work that can end early.
    """
    running = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        if stop:
            stop.set()
        await asyncio.gather(running, return_exceptions=True)
        raise


async def in_daemon_thread(work: Callable[[], A]) -> A:
    """Run long work that cannot be interrupted, such as a download, so that it never holds up an exit."""
    outcome: Future[A] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=run, name="memweave-download", daemon=True).start()
    return await asyncio.wrap_future(outcome)


class PerProcess(Generic[T]):
    """A value that is made on first use, and again in each forked child."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make, self._making = make, threading.Lock()
        self._made: list[T] = []
        at_fork(after_in_child=self._forget)

    def get(self) -> T:
        with self._making:
            if not self._made:
                self._made.append(self._make())
            return self._made[0]

    def _forget(self) -> None:
        abandon(self._made)
        self._making, self._made = threading.Lock(), []


def abandon(value: object) -> None:
    """Never finalise what the parent still uses: that could close its sockets or end its locks."""
    _inherited.append(value)


def at_fork(**hooks: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows cannot fork
        os.register_at_fork(**hooks)
