"""Progress of long jobs, on standard error."""

from __future__ import annotations

import sys
import time
from types import TracebackType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress

_QUIET_SECONDS = 0.5  # a job that ends sooner shows nothing
_LINE_SECONDS = 5.0  # between progress lines when the output is not a terminal


class Progress:
    """Show a bar on a terminal, and plain lines elsewhere. `announce` prints even a short job's name."""

    def __init__(self, job: str, total: int, *, shown: bool, announce: bool = False) -> None:
        self._job, self._total, self._done = job, total, 0
        self._shown = shown and total > 0 and sys.stderr is not None
        self._started = time.monotonic()
        self._next = self._started + _QUIET_SECONDS
        self._bar: rich.progress.Progress | None = None
        if announce and self._shown and not sys.stderr.isatty():
            print(f"{job}: {total:,}", file=sys.stderr, flush=True)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self, steps: int) -> None:
        self._done += steps
        now = time.monotonic()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._done)
        elif not self._shown or now < self._next or not 0 < self._done < self._total:
            return
        elif sys.stderr.isatty():
            self._bar = self._start_bar()
        else:
            left = (now - self._started) * (self._total - self._done) / self._done
            line = f"{self._job}: {self._done:,} of {self._total:,}, about {_duration(left)} left"
            print(line, file=sys.stderr, flush=True)
            self._next = now + _LINE_SECONDS

    def _start_bar(self) -> rich.progress.Progress:
        from rich import console, progress

        bar = progress.Progress(
            progress.TextColumn(self._job),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        bar.add_task(self._job, total=self._total, completed=self._done)
        bar.start()
        return bar


def _duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{max(seconds, 1):.0f} s"
