"""Read changed files into the index."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
import time
import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from memweave.core.concurrency import Batcher, off_loop, to_thread_whole
from memweave.core.progress import Progress
from memweave.core.protocols import Index
from memweave.core.records import FileRecord, FileRows, IndexState
from memweave.exceptions import ReadOnlyError, StorageError
from memweave.markdown.version import READER_VERSION, ChunkSize
from memweave.workspace.discovery import FoundFile, Scan
from memweave.workspace.workspace import Workspace, file_hash, read_bytes, read_text

if TYPE_CHECKING:
    from memweave.indexer.parse_pool import Parser

log = logging.getLogger(__name__)

_AHEAD_BYTES, _AHEAD_FILES = 1_500_000, 2_000  # are parsed while a batch is stored
_BATCH_CHUNKS = 5_000  # per transaction; this bounds memory use and the wait of other writers


@dataclass(slots=True)
class FileCounts:
    scanned: int = 0
    indexed: int = 0
    deleted: int = 0
    failed: int = 0
    chunks: int = 0
    generation: int | None = None  # of the index, if there was nothing to do


@dataclass(slots=True)
class _Batch:
    updates: list[FileRows] = field(default_factory=list)
    touched: list[FileRecord] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    files: int = 0
    chunks: int = 0


@dataclass(slots=True)
class _Job:
    """One update's files on their way into batches."""

    waiting: Iterator[tuple[str, FoundFile]]
    known: Mapping[str, FileRecord]
    force: bool
    size: int
    parsing: deque[tuple[FileRecord, Callable[[], FileRows]]] = field(default_factory=deque)
    parsing_bytes: int = 0
    parser: Parser | None = None  # made when a file needs it, since most searches need not import it
    successors: Mapping[str, Mapping[str, str]] | None = None  # likewise


class FileIndexer:
    def __init__(self, workspace: Workspace, index: Index, size: ChunkSize) -> None:
        self._workspace, self._index, self._size = workspace, index, size
        self._fixed_rules = (READER_VERSION, size, workspace.config.timezone)
        self.successors: Callable[[], Mapping[str, Mapping[str, str]]] = dict  # as git's merges give them
        self.reread = Batcher(self._reread)
        self._reported: set[str] = set()
        self.unreadable = 0  # files and folders, at the last scan

    @property
    def _rules(self) -> str:
        """Part of every stamp, so that a file read under other rules is read again."""
        return _digest(self._fixed_rules, self._workspace.day_formats)

    async def refresh(self, *, force: bool = False, announce: bool = False) -> FileCounts:
        """Index all changed files.

        `announce` prints the job's name, and repeats warnings that were given before.
        """

        async def look() -> tuple[IndexState, Scan, str, int]:
            if (state := await self._index.state()).read_only:
                raise ReadOnlyError(state.read_only)
            return state, *await off_loop(self._scan)

        state, scan, fingerprint, started = await self._index.in_one_go(look())
        if announce:
            self._reported.clear()
        self._report(scan.problems)
        if state.scan == fingerprint and not (force or announce):
            self.unreadable = len(scan.problems)
            return FileCounts(generation=state.generation)
        stamps = await self._index.stamps()
        changed, gone = await asyncio.to_thread(lambda: self._differences(scan.files, stamps))
        if gone and state.generation != (await self._index.state()).generation:
            # Another process may have indexed a file that came after the scan.
            later = await asyncio.to_thread(lambda: self._workspace.scan().files)
            gone = {path: stamp for path, stamp in gone.items() if path not in later}
        if changed:  # as they have in a new clone, and after an upgrade
            await asyncio.to_thread(self._override_outdated_rule)
        counts = await self.update(scan.files if force else changed, gone, force=force, announce=announce)
        if not counts.failed and not any(found.is_young(started) for found in changed.values()):
            await self._note_if_matched(scan, fingerprint)
        self.unreadable = counts.failed + len(scan.problems)
        return replace(counts, scanned=len(scan.files), failed=self.unreadable)

    async def update(
        self, files: Mapping[str, FoundFile], gone: Mapping[str, str], *, force: bool, announce: bool = False
    ) -> FileCounts:
        """Index `files`, and drop each of `gone` unless its stamp shows that it was indexed again
        meanwhile.
        """
        counts = FileCounts(scanned=len(files))
        if not files and not gone:
            return counts
        async with self._index.writing():
            known = {file.path: file for file in await self._index.files([*files, *gone])}
            batch = _Batch(
                removed=[path for path in gone if path in known and known[path].stamp == gone[path]]
            )
            job = _Job(iter(files.items()), known, force, sum(found.size for found in files.values()))
            shown = self._workspace.config.progress
            try:
                with Progress("Reading files", len(files), shown=shown, announce=announce) as progress:
                    while True:
                        more = await to_thread_whole(functools.partial(self._fill, batch, job))
                        await self._apply(batch, counts)
                        progress.advance(batch.files)
                        if not more:
                            return counts
                        batch = _Batch()
            finally:
                if job.parser:
                    await to_thread_whole(job.parser.close)

    async def update_at(self, paths: Collection[str]) -> FileCounts | None:
        """Index what is now at these paths. None means that only a scan can tell what that is."""
        scan = self._workspace.last_scan
        found = await asyncio.to_thread(scan.look_again, paths) if scan and paths else None if paths else {}
        if found is None:
            return None
        missing = [path for path, file in found.items() if file is None]
        gone = {file.path: file.stamp for file in await self._index.files(missing)} if missing else {}
        return await self.update({path: file for path, file in found.items() if file}, gone, force=False)

    async def _reread(self, paths: Collection[str]) -> None:
        """Index files that were just written. The workspace is scanned only if one is in a new place."""
        if await self.update_at(paths) is None:
            await self.refresh()

    async def stale(self) -> tuple[list[str], list[str]]:
        """List the paths where the index is out of date, and the problems found. This changes nothing."""
        stamps = await self._index.stamps()
        scan = await asyncio.to_thread(self._workspace.scan)
        changed, gone = await asyncio.to_thread(lambda: self._differences(scan.files, stamps))
        known = {file.path: file for file in await self._index.files(changed)}
        paths, problems = list(gone), scan.problems

        def compare() -> None:
            for path, found in changed.items():
                try:
                    data = read_bytes(path, found.location)
                    if not self._is_unchanged(known.get(path), found, file_hash(data)):
                        read_text(path, data)
                        paths.append(path)
                except FileNotFoundError:
                    continue
                except StorageError as error:
                    problems.append(f"{error}; skipped")

        await asyncio.to_thread(compare)
        return paths, problems

    def _override_outdated_rule(self) -> None:
        from memweave.workspace.init import override_outdated_rule

        override_outdated_rule(self._workspace)

    def _scan(self) -> tuple[Scan, str, int]:
        started, scan = time.time_ns(), self._workspace.scan()
        return scan, self._rules + scan.fingerprint(), started

    async def _note_if_matched(self, scan: Scan, fingerprint: str) -> None:
        """If the index now matches this scan, record that, so that an identical scan can skip comparing
        files.
        """
        state, stamps = await self._index.state(), await self._index.stamps()
        if not any(await asyncio.to_thread(self._differences, scan.files, stamps)):
            await self._index.note_scan(fingerprint, state.generation)

    async def _apply(self, batch: _Batch, counts: FileCounts) -> None:
        if batch.updates or batch.touched or batch.removed:
            await self._index.apply(batch.updates, batch.touched, batch.removed)
        self._report(batch.problems)
        self._report(warning for update in batch.updates for warning in update.file.warnings)
        counts.indexed += len({update.file.path for update in batch.updates})
        counts.deleted += len(batch.removed)
        counts.failed += len(batch.problems)
        counts.chunks += batch.chunks

    def _differences(
        self, files: Mapping[str, FoundFile], stamps: Mapping[str, str]
    ) -> tuple[dict[str, FoundFile], dict[str, str]]:
        changed = {path: found for path, found in files.items() if stamps.get(path) != self._stamp(found)}
        return changed, {path: stamps[path] for path in stamps.keys() - files.keys()}

    def _fill(self, batch: _Batch, job: _Job) -> bool:
        """Read files into `batch` until it is full. True if more may be waiting."""
        while batch.chunks + batch.files < _BATCH_CHUNKS:
            has_room = job.parsing_bytes < _AHEAD_BYTES and len(job.parsing) < _AHEAD_FILES
            if has_room and (item := next(job.waiting, None)):
                with _skipping(batch, job, item[0]):
                    if self._read(batch, job, *item):
                        continue
            elif job.parsing:
                file, rows = job.parsing.popleft()
                job.parsing_bytes -= file.size
                with _skipping(batch, job, file.path):
                    batch.updates.append(rows())
                    batch.chunks += batch.updates[-1].file.chunks
            else:
                return False
            batch.files += 1
        return True

    def _read(self, batch: _Batch, job: _Job, path: str, found: FoundFile) -> bool:
        """True if the file must be parsed, which has then begun."""
        known = None if job.force else job.known.get(path)
        stamp = self._rules if found.is_young(time.time_ns()) else self._stamp(found)
        mtime = found.mtime_ns / 1e9
        data = read_bytes(path, found.location)
        digest = file_hash(data)
        if known and self._is_unchanged(known, found, digest):
            if (known.stamp, known.mtime) != (stamp, mtime):
                batch.touched.append(known._replace(stamp=stamp, mtime=mtime))
            return False
        from memweave.indexer.parse_pool import Parser, patches

        job.successors = self.successors() if job.successors is None else job.successors
        successors, edit = job.successors.get(path, {}), self._workspace.last_edits.pop(path, None)
        edit = None if successors else edit
        if known and edit and edit.new_hash == digest and self._is_unchanged(known, found, edit.old_hash):
            now = known._replace(size=len(data), mtime=mtime, hash=digest, stamp=stamp)
            if updates := patches(self._workspace, edit, now, self._size):
                batch.updates += updates
                batch.chunks += updates[0].file.chunks
                return False
        file = FileRecord(path, found.source, len(data), mtime, digest, stamp)
        job.parser = job.parser or Parser(self._workspace, self._size, job.size - found.size)
        job.parsing.append((file, job.parser.start(file, data, successors)))
        job.parsing_bytes += file.size
        return True

    def _is_unchanged(self, known: FileRecord | None, found: FoundFile, digest: str) -> bool:
        if known is None or not known.stamp.startswith(self._rules):
            return False
        return known.hash == digest and known.source == found.source

    def _stamp(self, found: FoundFile) -> str:
        return f"{self._rules}{found.size}:{found.mtime_ns}:{found.ctime_ns}:{found.inode}:{found.source}"

    def _report(self, problems: Iterable[str]) -> None:
        for problem in problems:
            if problem not in self._reported:
                self._reported.add(problem)
                log.warning("%s", problem)


@contextlib.contextmanager
def _skipping(batch: _Batch, job: _Job, path: str) -> Iterator[None]:
    """A file that has gone, or cannot be read, leaves the index."""
    try:
        yield
    except (FileNotFoundError, StorageError) as error:
        batch.removed += [path] if path in job.known else []
        batch.problems += [f"{error}; skipped"] if isinstance(error, StorageError) else []


@functools.lru_cache(maxsize=16)
def _digest(*rules: object) -> str:
    return f"{zlib.crc32(ascii(rules).encode()):x}:"
