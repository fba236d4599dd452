"""Turn files into rows: in this process, or for a large job in a worker process on each core."""

from __future__ import annotations

import contextlib
import functools
import gc
import json
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import PurePosixPath
from typing import IO

from memweave.core.records import FileRecord, FileRows, FileUpdate
from memweave.index.encoding import encoded
from memweave.markdown.chunks import cut, labels_of
from memweave.markdown.listing import holders_of, records_of
from memweave.markdown.note import Note
from memweave.markdown.sizes import ChunkSize
from memweave.providers.cores import usable_cores
from memweave.text.labels import speakers
from memweave.workspace.folder import Workspace, parse_file
from memweave.workspace.tombstones import erased_memories, ids_in

LARGE_JOB_BYTES = 1_000_000  # a smaller one is done before the workers have started

_MOST_WORKERS = 4  # more would only wait for the index
_MOST_WARNINGS = 20  # of one file
# Not `multiprocessing`, which would run the user's own program again in each worker.
_WORKER = f"import sys, json; sys.path[:] = json.loads(sys.argv[1]); import {__name__} as own; own.work()"


def rows_of(note: Note, file: FileRecord, size: ChunkSize, evergreen: Sequence[str]) -> FileRows:
    """`file` has what is known before parsing."""
    labels = labels_of(note)
    chunks = list(cut(note, file.source, size, speakers(labels)))
    file = file._replace(
        date=note.date,
        evergreen=note.evergreen or any(PurePosixPath(file.path).match(p) for p in evergreen if p.strip(".")),
        chunks=len(chunks),
        warnings=tuple(note.warnings[:_MOST_WARNINGS]),
        labels=json.dumps(labels),
    )
    return encoded(FileUpdate(file, chunks, records_of(note, file.source), holders_of(note, file.source)))


class Parser:
    """Every method blocks."""

    def __init__(self, workspace: Workspace, size: ChunkSize, job_bytes: int) -> None:
        self._workspace, self._rules = workspace, (size, workspace.config.evergreen_patterns)
        is_python = os.path.basename(sys.executable or "").lower().startswith("python")  # not a host program
        cores = min(usable_cores(), _MOST_WORKERS) if job_bytes >= LARGE_JOB_BYTES and is_python else 1
        self._threads = ThreadPoolExecutor(cores, "memweave-parser") if cores > 1 else None
        self._erased = erased_memories(workspace)
        self._workers: dict[int, subprocess.Popen[bytes]] = {}  # by the thread that talks to each

    def start(self, file: FileRecord, data: bytes) -> Callable[[], FileRows]:
        """Return a function that gives the file's rows, or raises StorageError."""
        returned = self._erased & ids_in(data) if self._erased else set()
        here = functools.partial(self._parse, file, data, returned)
        if self._threads is None or returned:
            return here
        elsewhere = self._threads.submit(self._ask, file, data)
        return lambda: elsewhere.result() or here()

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)
            for worker in list(self._workers.values()):
                worker.kill()
            self._threads.shutdown()
        for worker in self._workers.values():
            with contextlib.suppress(OSError), worker:
                worker.kill()

    def _parse(self, file: FileRecord, data: bytes, returned: Collection[str]) -> FileRows:
        """`returned` has the ids of purged lines that git has brought back. They stay out of the index."""
        note = self._workspace.note(file.path, data)
        if returned:
            parts = [
                replace(part, outdated=True) if part.memory.id in returned else part for part in note.parts
            ]
            warning = (
                f"{file.path}: git has brought back a purged line; `mem purge --all-scopes` erases it again"
            )
            note = replace(note, parts=parts, warnings=[warning, *note.warnings])
        return rows_of(note, file, *self._rules)

    def _ask(self, file: FileRecord, data: bytes) -> FileRows | None:
        """After any failure the file is parsed here, which gives its error if it has one."""
        try:
            if (worker := self._workers.get(threading.get_ident())) is None:
                command = [sys.executable, "-P", "-c", _WORKER, json.dumps(list(map(str, sys.path)))]
                worker = self._workers[threading.get_ident()] = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
                )
            assert worker.stdin and worker.stdout
            _send(
                worker.stdin,
                (file, data, self._workspace.config.zone(), self._workspace.day_formats, self._rules),
            )
            rows: FileRows | None = pickle.load(worker.stdout)
        except (OSError, EOFError, pickle.PickleError):
            return None
        return rows


def work() -> None:
    """A worker's life. It ends when its parent does, since reading then fails."""
    gc.freeze()
    gc.set_threshold(100_000)
    while True:
        file, data, zone, formats, rules = pickle.load(sys.stdin.buffer)
        try:
            rows = rows_of(parse_file(file.path, data, zone, formats), file, *rules)
        except Exception:
            rows = None
        _send(sys.stdout.buffer, rows)


def _send(pipe: IO[bytes], value: object) -> None:
    pipe.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    pipe.flush()
