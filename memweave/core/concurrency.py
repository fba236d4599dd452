"""Wait for tasks, threads and other processes without blocking the event loop."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

from memweave.exceptions import StorageError

A = TypeVar("A")
B = TypeVar("B")

_POLL_SECONDS = 0.01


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


@asynccontextmanager
async def file_lock(path: Path) -> AsyncIterator[None]:
    """Hold a lock against other processes and tasks. The system releases it if this process dies."""
    filelock = await asyncio.to_thread(importlib.import_module, "filelock")
    lock = filelock.FileLock(path, thread_local=False)
    while True:
        try:
            # One call that never waits, so a cancelled task cannot leave a thread holding the lock.
            lock.acquire(blocking=False)
            break
        except filelock.Timeout:
            await asyncio.sleep(_POLL_SECONDS)
        except OSError as error:
            raise StorageError(f"cannot lock {path}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()


async def to_thread_whole(work: Callable[[], A]) -> A:
    """Run `work` in a thread, and wait for it even if cancelled, so that locks are held until it ends."""
    running = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.gather(running, return_exceptions=True)
        raise
