"""Wait for tasks, threads and other processes without blocking the event loop, also after a fork."""

from __future__ import annotations

import asyncio
import importlib
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import asynccontextmanager, closing
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import ModuleType, coroutine
from typing import Any, Generic, TypeVar, cast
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
_thread = threading.local()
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
    """Await two things at once. If one fails, the other is cancelled before the error is raised.

    Inside `in_one_go`, the first is a coroutine that needs no event loop, and runs on a second thread.
    """
    if is_going():
        beside = _helpers.get().submit(
            copy_context().run, _advance, cast(Coroutine[Any, Any, A], first), None
        )
        try:
            two = await second
        finally:
            wait([beside])
        return beside.result()[1], two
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


async def in_one_go(work: Coroutine[Any, Any, A]) -> A:
    """Run a coroutine of many short blocking steps on a thread, with no hand-off between them.

    It may wait only for `off_loop`, which then runs at once, and for `on_loop`, which leaves the thread.
    """
    outcome: Future[Any] | None = None
    with closing(work):
        while True:
            is_done, value = await to_thread_whole(partial(_advance, work, outcome))
            if is_done:
                return cast(A, value)
            outcome = Future()
            try:
                outcome.set_result(await value())
            except Exception as error:
                outcome.set_exception(error)


def _advance(work: Coroutine[Any, Any, Any], outcome: Future[Any] | None) -> tuple[bool, Any]:
    """Whether it has ended, and its result or what it wants done on the event loop."""
    _thread.is_going = True
    try:
        return False, work.send(outcome)
    except StopIteration as end:
        return True, end.value
    finally:
        _thread.is_going = False


def is_going() -> bool:
    """Whether this code runs inside `in_one_go`, and so may block."""
    return getattr(_thread, "is_going", False)


async def off_loop(work: Callable[[], A]) -> A:
    return work() if is_going() else await asyncio.to_thread(work)


async def on_loop(work: Callable[[], Awaitable[A]]) -> A:
    return cast(A, (await _to_loop(work)).result()) if is_going() else await work()


@coroutine
def _to_loop(work: object) -> Generator[object, Future[Any], Future[Any]]:
    return (yield work)


async def to_thread_whole(work: Callable[[], A], stop: threading.Event | None = None) -> A:
    """Run `work` in a thread, and wait for it even if cancelled, so that locks are held until it ends.

    Cancelling sets `stop`, for work that can end early.
    """
    running = asyncio.get_running_loop().run_in_executor(None, copy_context().run, work)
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


_helpers = PerProcess(lambda: ThreadPoolExecutor(8, "memweave-beside"))
