"""Timing several things in turns, so that the machine's moods hit all alike."""

from __future__ import annotations

import inspect
import io
import statistics
import subprocess
import tarfile
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).parent.parent
VERSION_1_1 = "8b8c4f7"


class Times(list[float]):
    """Seconds."""

    @property
    def p50(self) -> float:
        return statistics.median(self)

    @property
    def p95(self) -> float:
        return statistics.quantiles(self, n=20)[-1]


async def in_turns(jobs: Mapping[str, Callable[[Any], Any]], inputs: Iterable[Any]) -> dict[str, Times]:
    """Each job gets each input. The first round warms up and is not counted."""
    times = {name: Times() for name in jobs}
    for turn, item in enumerate(inputs):
        for name, job in jobs.items():
            started = time.perf_counter()
            if inspect.isawaitable(result := job(item)):
                await result
            if turn:
                times[name].append(time.perf_counter() - started)
    return times


def release(commit: str, work: Path) -> Path:
    """An earlier version's source, out of git. It runs on the same installed packages."""
    archive = subprocess.check_output(["git", "archive", commit, "memweave"], cwd=CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(work / commit, filter="data")
    return work / commit


def row(work: str, figure: str, baseline: str = "", ratio: float | None = None) -> None:
    print(f"| {work} | {figure} | {baseline} | {'' if ratio is None else f'{ratio:.2f}×'} |", flush=True)


def timed_row(work: str, seconds: float, baseline: float) -> None:
    row(work, shown(seconds), shown(baseline), seconds / baseline)


def shown(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 2 else f"{seconds * 1000:.{int(seconds < 0.1)}f} ms"
