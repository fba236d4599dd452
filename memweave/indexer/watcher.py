"""Index edits as they happen. While a watcher runs, searches need not scan the workspace."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from memweave.core.protocols import Index
from memweave.exceptions import MemWeaveError
from memweave.index.factory import with_recovery
from memweave.indexer.change_tracker import DISTRUST_SECONDS, Events
from memweave.indexer.indexer import Indexer
from memweave.types import IndexResult

log = logging.getLogger(__name__)

_POLL_SECONDS = 2.0  # where the system sends no events
_UNWATCHED_SECONDS = 2.0  # between checks of the few files that events do not cover
_MOST_DEBOUNCES = 4  # a file that is saved without pause is still indexed


class Watcher:
    def __init__(self, index: Index, indexer: Indexer) -> None:
        self._index, self._indexer, self._config = index, indexer, indexer.workspace.config
        self._task: asyncio.Task[None] | None = None
        self._woken = asyncio.Event()
        self._starting = asyncio.Lock()
        self._last_fault = ""
        self.on_change: Callable[[IndexResult], None] | None = None

    @property
    def active(self) -> bool:
        return self._task is not None

    async def start(self, on_change: Callable[[IndexResult], None] | None = None) -> None:
        self.on_change = on_change or self.on_change
        async with self._starting:
            if not self.active:
                loop = asyncio.get_running_loop()
                events = await self._indexer.tracker.follow(
                    lambda: loop.call_soon_threadsafe(self._woken.set)
                )
                if events.fault:
                    log.warning("%s; looking for changes by polling", events.fault)
                self._task = asyncio.create_task(self._follow(events))
                self._indexer.is_watched = True

    async def stop(self) -> None:
        task, self._task = self._task, None
        self._indexer.is_watched = False
        if task:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            await self._indexer.tracker.stop_following()

    async def _follow(self, events: Events) -> None:
        while True:
            self._woken.clear()
            seen = await asyncio.to_thread(events.unwatched)
            await self._index_all()
            await self._next_change(events, seen)
            for _ in range(_MOST_DEBOUNCES):
                if not self._woken.is_set():
                    break
                self._woken.clear()
                await asyncio.sleep(self._config.sync.watch_debounce_ms / 1000)

    async def _next_change(self, events: Events, seen: object) -> None:
        deadline = time.monotonic() + (DISTRUST_SECONDS if events.working else _POLL_SECONDS)
        while time.monotonic() < deadline and not self._woken.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), _UNWATCHED_SECONDS)
            if await asyncio.to_thread(events.unwatched) != seen:
                return

    async def _index_all(self) -> None:
        try:
            result = await with_recovery(self._index, lambda: self._indexer.index(quiet=True))
            if self.on_change and (result.files_indexed or result.files_deleted):
                self.on_change(result)
        except MemWeaveError as error:
            if str(error) != self._last_fault:
                log.warning("%s; still watching", error)
            self._last_fault = str(error)
        except Exception:  # a background task has no caller to raise to
            log.exception("indexing failed; still watching")
        else:
            self._last_fault = ""
