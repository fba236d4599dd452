"""Bring the index up to date before a call: by a scan, or from file events if those are followed."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from memweave.core.concurrency import to_thread_whole
from memweave.core.forking import PerProcess
from memweave.core.protocols import Index
from memweave.indexer.files import FileCounts, FileIndexer
from memweave.workspace.folder import Workspace

if TYPE_CHECKING:
    from memweave.workspace.events import Events

DISTRUST_SECONDS = 60.0  # events can be lost silently, so there is a scan now and then anyway

_MANY_FILES = 300  # from here on, a scan costs more than asking for events
_SCANS_FIRST = 5  # a single command needs fewer
_IDLE_SECONDS = 300
_followers = PerProcess(lambda: threading.Semaphore(4))  # each takes three threads


class Freshness:
    """A large workspace that is called again and again starts to follow events by itself."""

    def __init__(self, workspace: Workspace, index: Index, files: FileIndexer) -> None:
        self._workspace, self._index, self._files = workspace, index, files
        self.events: Events | None = None
        self._on_change: Callable[[], object] | None = None  # a watcher's
        self._checking = asyncio.Lock()
        self._epoch: int | None = None  # of the index at the last scan; None if another scan is due
        self._scans, self._scanned_at, self._called_at = 0, 0.0, 0.0
        self._unasked: asyncio.Task[None] | None = None

    async def refresh(self, *, scan: bool = False) -> FileCounts:
        self._called_at = time.monotonic()
        if self.events is None:
            counts = await self._files.refresh()
            self._consider_following()
            return counts
        async with self._checking:
            epoch, self._epoch = self._epoch, None
            touched = await asyncio.to_thread(self.events.take_changes) if self.events else None
            state, found = await self._index.state(), None
            is_recent = time.monotonic() - self._scanned_at < 2 * DISTRUST_SECONDS
            if touched is not None and is_recent and epoch == state.epoch and not (scan or state.read_only):
                found = await self._files.update_at(touched)
            if found is None:
                found, self._scanned_at = await self._files.refresh(), time.monotonic()
            self._epoch = state.epoch
            return found

    async def follow(self, on_change: Callable[[], object] | None = None) -> Events:
        """`on_change` is called from another thread."""
        from memweave.workspace.events import Events

        async with self._checking:
            self._on_change = on_change or self._on_change
            if (events := self.events) is None:
                events = self.events = Events(self._workspace, lambda: self._on_change and self._on_change())
                await to_thread_whole(events.start)
            return events

    async def stop_following(self) -> None:
        async with self._checking:
            events, self.events, self._on_change, self._scans = self.events, None, None, 0
            if events:
                await to_thread_whole(events.stop)

    async def close(self) -> None:
        if self._unasked:
            self._unasked.cancel()
            await asyncio.gather(self._unasked, return_exceptions=True)
        await self.stop_following()

    def _consider_following(self) -> None:
        scan, self._scans = self._workspace.last_scan, self._scans + 1
        is_large = scan is not None and sum(len(files) for *_, files in scan.listings) >= _MANY_FILES
        is_due = is_large and self._scans >= _SCANS_FIRST and not self._workspace.config.unattended
        slots = _followers.get()
        if is_due and (self._unasked is None or self._unasked.done()) and slots.acquire(blocking=False):
            self._unasked = asyncio.create_task(self._follow_while_called())
            self._unasked.add_done_callback(lambda _: slots.release())

    async def _follow_while_called(self) -> None:
        await self.follow()
        seen = None
        while self._on_change or seen != self._called_at:
            seen = self._called_at
            await asyncio.sleep(_IDLE_SECONDS)
        await self.stop_following()
