"""The threads and the open files that all SQLite indexes of a process share."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from memweave.core.forking import PerProcess, at_fork

T = TypeVar("T")

IDLE_SECONDS = 10.0
_THREADS = 8
_MOST_OPEN = 128  # connections, each with two or three descriptors


class Lane:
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
                future, job = self._jobs.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    with self.working:
                        result = job()
                        self.last_used = time.monotonic()
                    future.set_result(result)
                except BaseException as error:
                    future.set_exception(error)


class _Shared:
    def __init__(self) -> None:
        self.threads = ThreadPoolExecutor(_THREADS, "memweave-sqlite")
        self.open: set[Lane] = set()
        self._admitting, self._is_sweeping = threading.Lock(), False
        self._paused: list[Lane] = []

    def admit(self, lane: Lane) -> None:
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


def _close_if_free(lane: Lane) -> None:
    if lane.working.acquire(blocking=False):
        try:
            lane.let_go(False)
        finally:
            lane.working.release()


_shared = PerProcess(_Shared)
at_fork(before=lambda: _shared.get().before_fork(), after_in_parent=lambda: _shared.get().after_fork())
