"""The write locks: one for the whole workspace, and one for each user's own files.

They are file locks in the state folder, so they hold between machines that share it, and a crash releases
them. A user's lock is taken only by whoever holds the workspace's, which is then released at once.
"""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from memweave.core.concurrency import POLL_SECONDS, NamedLocks, file_lock, lock_timed_out
from memweave.exceptions import LockTimeoutError

_WHOLE = "write.lock"
_OF_USERS = "user-*.lock"


def user_key(user: str) -> str:
    """Names a user's files in the state folder."""
    return "user-" + hashlib.sha256(user.encode()).hexdigest()[:16]


class WriteLocks:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._turns = NamedLocks()  # tasks queue here, so only processes poll the files

    @contextlib.asynccontextmanager
    async def whole(self, folders: Sequence[Path]) -> AsyncIterator[None]:
        async with self._turns[None], contextlib.AsyncExitStack() as held:
            for folder in folders:
                await held.enter_async_context(file_lock(folder / _WHOLE, self._timeout))
                for file in list(folder.glob(_OF_USERS)):
                    async with file_lock(file, self._timeout):
                        pass  # its write has ended, and no other can start
                    file.unlink(missing_ok=True)
            yield

    @contextlib.asynccontextmanager
    async def of_user(self, folder: Path, user: str) -> AsyncIterator[None]:
        file = folder / f"{user_key(user)}.lock"
        async with self._turns[user], contextlib.AsyncExitStack() as held:
            deadline = asyncio.get_running_loop().time() + self._timeout
            while True:
                async with self._turns[None], file_lock(folder / _WHOLE, self._timeout):
                    try:
                        await held.enter_async_context(file_lock(file, 0))  # others must not wait behind it
                        break
                    except LockTimeoutError:
                        if asyncio.get_running_loop().time() > deadline:
                            raise lock_timed_out(file, self._timeout) from None
                await asyncio.sleep(POLL_SECONDS)
            yield
