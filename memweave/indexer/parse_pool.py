"""Turn files into rows: whole, in worker processes for a large job, or only an edit's lines."""

from __future__ import annotations

import contextlib
import difflib
import functools
import gc
import json
import os
import pickle
import subprocess
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import PurePosixPath
from typing import IO, TypeVar

from memweave.core.records import Chunk, FileRecord, FileRows, FileUpdate, Record, Span
from memweave.core.system import usable_cores
from memweave.index.rows import encoded
from memweave.markdown.chunker import cut, holders_of, labels_of, records_of
from memweave.markdown.note import Note, superseded
from memweave.markdown.version import ChunkSize
from memweave.text.speakers import speakers
from memweave.types import Memory
from memweave.workspace.tombstones import erased_memories, ids_in
from memweave.workspace.workspace import FoldedEdit, Workspace, parse_file

LARGE_JOB_BYTES = 1_000_000  # a smaller one is done before the workers have started

_MOST_WORKERS = 4  # more would only wait for the index
_MOST_WARNINGS = 20  # of one file
# Not `multiprocessing`, which would run the user's own program again in each worker.
_WORKER = f"import sys, json; sys.path[:] = json.loads(sys.argv[1]); import {__name__} as own; own.work()"

Placed = TypeVar("Placed", Chunk, Memory)

_MOST_SPANS = 20


def rows_of(note: Note, file: FileRecord, size: ChunkSize) -> FileRows:
    """`file` has what is known before parsing."""
    labels = labels_of(note)
    chunks = list(cut(note, file.source, size, speakers(labels)))
    file = file._replace(
        date=note.date,
        evergreen=note.evergreen or PurePosixPath(file.path).name in ("MEMORY.md", "memory.md"),
        chunks=len(chunks),
        warnings=tuple(note.warnings[:_MOST_WARNINGS]),
        labels=json.dumps(labels),
    )
    return encoded(FileUpdate(file, chunks, records_of(note, file.source), holders_of(note, file.source)))


class Parser:
    """Every method blocks."""

    def __init__(self, workspace: Workspace, size: ChunkSize, job_bytes: int) -> None:
        self._workspace, self._size = workspace, size
        is_python = os.path.basename(sys.executable or "").lower().startswith("python")  # not a host program
        cores = min(usable_cores(), _MOST_WORKERS) if job_bytes >= LARGE_JOB_BYTES and is_python else 1
        self._threads = ThreadPoolExecutor(cores, "memweave-parser") if cores > 1 else None
        self._erased = erased_memories(workspace)
        self._workers: dict[int, subprocess.Popen[bytes]] = {}  # by the thread that talks to each

    def start(self, file: FileRecord, data: bytes, successors: Mapping[str, str]) -> Callable[[], FileRows]:
        """Return a function that gives the file's rows, or raises StorageError."""
        returned = self._erased & ids_in(data) if self._erased else set()
        here = functools.partial(self._parse, file, data, returned, successors)
        if self._threads is None or returned or successors:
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

    def _parse(
        self, file: FileRecord, data: bytes, returned: Collection[str], successors: Mapping[str, str]
    ) -> FileRows:
        """`returned` has the ids of purged lines that git has brought back.

        They stay out of the index, as does the old wording of a line that one side of a merge changed.
        """
        note, warnings = self._workspace.note(file.path, data), []
        if returned:
            advice = "`mem purge --all-scopes` erases it again"
            warnings.append(f"{file.path}: git has brought back a purged line; {advice}")
        old = [part for part in superseded(note, successors) if not part.outdated]
        for part in old:
            advice = "it is not recalled, and you can delete it"
            warnings.append(
                f"{file.path}:{part.memory.start_line}: a merge left this older wording; {advice}"
            )
        if warnings:
            parts = [
                replace(part, outdated=True) if part.memory.id in returned or part in old else part
                for part in note.parts
            ]
            others = (w for w in note.warnings if not any(f" {part.memory.id} " in w for part in old))
            note = replace(note, parts=parts, warnings=[*warnings, *others])
        return rows_of(note, file, self._size)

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
                (file, data, self._workspace.config.zone(), self._workspace.day_formats, self._size),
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
        file, data, zone, formats, size = pickle.load(sys.stdin.buffer)
        try:
            rows = rows_of(parse_file(file.path, data, zone, formats), file, size)
        except Exception:
            rows = None
        _send(sys.stdout.buffer, rows)


def _send(pipe: IO[bytes], value: object) -> None:
    pipe.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def patches(workspace: Workspace, edit: FoldedEdit, file: FileRecord, size: ChunkSize) -> list[FileRows]:
    """`file` is what the index holds, with its new size and hash. The last span comes first.

    The list is empty if the edit may bear on the whole file, which must then be parsed.
    """
    before, after = (workspace.note(file.path, data) for data in (edit.before.data, edit.data))
    labels = Counter(json.loads(file.labels))
    talking = speakers(labels)
    labels = labels + labels_of(after) - labels_of(before)
    if speakers(labels) != talking or not _is_local(before, after):
        return []
    old, new = (_Rows(note, file.source, size, talking) for note in (before, after))
    differences = difflib.SequenceMatcher(None, old.lines(), new.lines()).get_opcodes()
    changes = [(range(a, b), range(c, d)) for tag, a, b, c, d in differences if tag != "equal"]
    numbers, renumbers = edit.before.line_numbers(edit.before.data), edit.before.line_numbers(edit.data)
    file = file._replace(chunks=file.chunks + new.count - old.count, labels=json.dumps(labels))
    updates = []
    for gone, come in reversed(changes):
        first = numbers[gone.start]
        if first is None and (previous := numbers[gone.start - 1]) is not None:  # added just before a fold
            first = previous + 1
        is_folded = None in (*numbers[gone.start : gone.stop], *renumbers[come.start : come.stop])
        moves_warnings = file.warnings and len(come) != len(gone) and gone.stop < len(before.lines)
        if not first or is_folded or moves_warnings or not (old.stand_alone(gone) and new.stand_alone(come)):
            return []
        span = Span(first, first + len(gone), len(come) - len(gone), *old.within(gone, first))
        updates.append(FileUpdate(file, *new.within(come, first), holders_of(after, file.source), span))
    return list(map(encoded, updates)) if len(updates) <= _MOST_SPANS else []


def _is_local(before: Note, after: Note) -> bool:
    """Whether all that the index holds about the file as a whole stays as it is."""
    owners = [{part.owner for part in note.memories()} for note in (before, after)]
    links = [any(part.link for part in note.parts) for note in (before, after)]
    is_alike = before.evergreen == after.evergreen and links[0] == links[1]
    return is_alike and owners[0] <= owners[1] and before.warnings == after.warnings


class _Rows:
    """A folded note's chunks and records, by the line that each starts on."""

    def __init__(self, note: Note, source: str, size: ChunkSize, talking: Collection[str]) -> None:
        self._note, self.count = note, 0
        self._chunks: dict[int, list[Chunk]] = defaultdict(list)
        self._records: dict[int, list[Record]] = defaultdict(list)
        for chunk in cut(note, source, size, talking):
            self._chunks[chunk.start_line - 1].append(chunk)
            self.count += 1
        for record in records_of(note, source):
            self._records[record.memory.start_line - 1].append(record)

    def lines(self) -> list[tuple[str, str]]:
        """Each line with what it gives, in a form that does not depend on its number."""
        return [(line, ascii(self.within(range(n, n + 1), 0))) for n, line in enumerate(self._note.lines)]

    def stand_alone(self, lines: range) -> bool:
        """A typed line does not: its id depends on the lines before it."""
        parts = (p for p in self._note.parts if p.block.start < lines.stop and p.block.end > lines.start)
        return all("id" in part.entry.fields for part in parts)

    def within(self, lines: range, first: int) -> tuple[list[Chunk], list[Record]]:
        """The rows of these lines, moved so that the lines start at `first`."""
        by = first - lines.start
        chunks = [_moved(chunk, by) for line in lines for chunk in self._chunks.get(line, ())]
        records = [
            replace(record, memory=_moved(record.memory, by))
            for line in lines
            for record in self._records.get(line, ())
        ]
        return chunks, records


def _moved(row: Placed, by: int) -> Placed:
    return replace(row, start_line=row.start_line + by, end_line=row.end_line + by)
