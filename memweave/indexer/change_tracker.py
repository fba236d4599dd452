"""Find out which files have changed: by a scan, or from the system's file events."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from memweave.config import SETTINGS_FILE, STATE_FOLDER
from memweave.core.concurrency import PerProcess, off_loop, to_thread_whole
from memweave.core.protocols import Index
from memweave.core.records import IndexState
from memweave.exceptions import MemWeaveError
from memweave.indexer.files import FileCounts, FileIndexer
from memweave.workspace.atomic import is_temporary
from memweave.workspace.discovery import IGNORE_FILE, day_formats, is_markdown, is_whole_tree
from memweave.workspace.workspace import Workspace

log = logging.getLogger(__name__)

SYNC_MARKER = ".memweave-sync-"
_MARKER_SECONDS = 0.1  # after this long, scanning is quicker than waiting
_FIRST_MARKER_SECONDS = 2.0
_MOST_TOUCHED = 1000  # in such a burst the system may drop events
_MOUNTS = Path("/proc/self/mountinfo")
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "9p", "ceph", "afs", "lustre", "virtiofs", "vboxsf", "fuse.")

DISTRUST_SECONDS = 60.0  # events can be lost silently, so there is a scan now and then anyway

_MANY_FILES = 300  # from here on, a scan costs more than asking for events
_SCANS_FIRST = 5  # a single command needs fewer
_IDLE_SECONDS = 300
_followers = PerProcess(lambda: threading.Semaphore(4))  # each takes three threads


class Events:
    """Watches memory/, or the whole tree. Every method blocks."""

    def __init__(self, workspace: Workspace, on_change: Callable[[], object]) -> None:
        self._workspace, self._on_change = workspace, on_change
        self._folder = workspace.root
        self._observer: Any = None
        self.fault = ""
        self._touched: set[str] | None = None  # None where only a scan can tell what has changed
        self._noting = threading.Lock()
        self._prefix = ""
        self._rest: object = None
        self._identity: tuple[int, int] | None = None
        self._awaited, self._arrived = "", threading.Event()

    @property
    def working(self) -> bool:
        return self._observer is not None

    def start(self) -> None:
        from watchdog import events, observers

        self._folder = self._wanted_folder()
        self._identity, self._touched = _identity(self._folder), None
        self._prefix = "" if self._folder == self._workspace.boundary.root else "memory/"
        # Not opens and closes: reading a file must not start indexing.
        kinds = [events.FileCreatedEvent, events.FileMovedEvent, events.FileDeletedEvent]
        kinds += [events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent]
        kinds += [events.FileModifiedEvent]
        observer: Any = observers.Observer()
        try:
            observer.schedule(self, str(self._folder), recursive=True, event_filter=kinds)
            observer.start()
        except OSError as error:
            self.fault = f"cannot watch {self._folder} ({error.strerror})"
        else:
            self._observer = observer
            if _is_on_network(self._folder) or not self._has_seen_all(_FIRST_MARKER_SECONDS):
                log.info("file events cannot be relied on in %s; polling instead", self._folder)
                self.stop()

    def stop(self) -> None:
        observer, self._observer = self._observer, None
        if observer:
            observer.stop()
            observer.join()

    def dispatch(self, event: Any) -> None:
        """watchdog calls this on its own thread."""
        for location in filter(None, (event.src_path, event.dest_path)):
            *folders, name = os.path.relpath(location, self._folder).split(os.sep)
            if name == self._awaited:
                self._arrived.set()
            elif not {STATE_FOLDER, ".git"}.isdisjoint([*folders, name]):
                continue
            elif event.is_directory or is_markdown(name, named=True) or is_temporary(name):
                with self._noting:
                    if event.is_directory or len(self._touched or ()) > _MOST_TOUCHED:
                        self._touched = None
                    elif self._touched is not None:
                        self._touched.add(self._prefix + "/".join([*folders, name]))
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    self._on_change()

    def take_changes(self) -> set[str] | None:
        """The paths that were touched since the last call, or None if only a scan can tell."""
        if self.working and (
            self._folder != self._wanted_folder() or self._identity != _identity(self._folder)
        ):
            self.stop()
            self.start()
        if not self.working:
            return None
        before, self._rest = self._rest, self.unwatched()
        is_complete = self._has_seen_all() and before is not None and before == self._rest
        with self._noting:
            touched, self._touched = self._touched, set()
        return touched if is_complete else None

    def unwatched(self) -> object | None:
        """The state of the files that events do not cover. None while one is too young to trust."""
        try:
            files = self._workspace.scan_unwatched()
            rules = [self._workspace.boundary.contents(name) for name in (IGNORE_FILE, SETTINGS_FILE)]
        except (MemWeaveError, OSError):
            return None
        if any(file.is_young(time.time_ns()) for file in files.values()):
            return None
        return files, rules, day_formats(self._workspace.boundary)

    def _has_seen_all(self, seconds: float = _MARKER_SECONDS) -> bool:
        """Create a marker file and wait for its event.

        Events arrive in order, so all earlier ones are then in.
        """
        self._awaited = SYNC_MARKER + os.urandom(6).hex()
        self._arrived.clear()
        marker = self._folder / self._awaited
        try:
            marker.touch()
            marker.unlink()
        except OSError:
            return False
        return self._arrived.wait(seconds)

    def _wanted_folder(self) -> Path:
        config = self._workspace.config
        whole = is_whole_tree(config) or not os.path.isdir(config.memory_dir)
        whole = whole or self._workspace.boundary.blocked("memory") is not None
        return Path(os.path.realpath(self._workspace.root if whole else config.memory_dir))


def _identity(folder: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        return (status := folder.stat()).st_dev, status.st_ino
    return None


def _is_on_network(folder: Path) -> bool:
    """Whether Linux lists the folder on a mount that other machines can change without sending an event."""
    kind = ""
    with contextlib.suppress(OSError):
        device = folder.stat().st_dev
        for mount in _MOUNTS.read_text(errors="replace").splitlines():
            if mount.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                kind = mount.partition(" - ")[2].partition(" ")[0]
    return kind.startswith(_NETWORK_FILE_SYSTEMS)


class ChangeTracker:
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
            (touched, state), found = await self._index.in_one_go(self._look()), None
            is_recent = time.monotonic() - self._scanned_at < 2 * DISTRUST_SECONDS
            if touched is not None and is_recent and epoch == state.epoch and not (scan or state.read_only):
                found = (
                    await self._files.update_at(touched)
                    if touched
                    else FileCounts(generation=state.generation)
                )
            if found is None:
                found, self._scanned_at = await self._files.refresh(), time.monotonic()
            self._epoch = state.epoch
            return found

    async def _look(self) -> tuple[set[str] | None, IndexState]:
        return await off_loop(self.events.take_changes) if self.events else None, await self._index.state()

    async def follow(self, on_change: Callable[[], object] | None = None) -> Events:
        """`on_change` is called from another thread."""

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
