"""Read changed files into the index."""

from __future__ import annotations

import asyncio
import functools
import logging
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from memweave.core.progress import Progress
from memweave.core.protocols import Index
from memweave.core.records import FileRecord, FileUpdate
from memweave.exceptions import ReadOnlyError, StorageError
from memweave.markdown.sizes import READER_VERSION, ChunkSize
from memweave.workspace.folder import Workspace, file_hash, read_bytes, read_text
from memweave.workspace.scan import FoundFile, Scan

log = logging.getLogger(__name__)

_MOST_WARNINGS = 20  # of one file
_BATCH_CHUNKS = 5_000  # per transaction; this bounds memory use and the wait of other writers


@dataclass(slots=True)
class FileCounts:
    scanned: int = 0
    indexed: int = 0
    deleted: int = 0
    failed: int = 0
    chunks: int = 0


@dataclass(slots=True)
class _Batch:
    updates: list[FileUpdate] = field(default_factory=list)
    touched: list[FileRecord] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    files: int = 0
    chunks: int = 0


class FileIndexer:
    def __init__(self, workspace: Workspace, index: Index, size: ChunkSize) -> None:
        self._workspace, self._index, self._size = workspace, index, size
        self._evergreen = workspace.config.evergreen_patterns
        self._fixed_rules = (READER_VERSION, size, tuple(self._evergreen), workspace.config.timezone)
        self._reported: set[str] = set()

    @property
    def _rules(self) -> str:
        """Part of every stamp, so that a file read under other rules is read again."""
        return _digest(self._fixed_rules, self._workspace.day_formats)

    async def refresh(self, *, force: bool = False, announce: bool = False) -> FileCounts:
        """Index all changed files.

        `announce` prints the job's name, and repeats warnings that were given before.
        """
        if (state := await self._index.state()).read_only:
            raise ReadOnlyError(state.read_only)
        scan, fingerprint, started = await asyncio.to_thread(self._scan)
        if announce:
            self._reported.clear()
        self._report(scan.problems)
        if state.scan == fingerprint and not (force or announce):
            return FileCounts()
        stamps = await self._index.stamps()
        changed, gone = await asyncio.to_thread(lambda: self._differences(scan.files, stamps))
        if gone and state.generation != (await self._index.state()).generation:
            # Another process may have indexed a file that came after the scan.
            later = await asyncio.to_thread(lambda: self._workspace.scan().files)
            gone = {path: stamp for path, stamp in gone.items() if path not in later}
        counts = await self.update(scan.files if force else changed, gone, force=force, announce=announce)
        if not counts.failed and not any(found.is_young(started) for found in changed.values()):
            await self._note_if_matched(scan, fingerprint)
        return replace(counts, scanned=len(scan.files), failed=counts.failed + len(scan.problems))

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
            waiting = iter(files.items())
            shown = self._workspace.config.progress
            with Progress("Reading files", len(files), shown=shown, announce=announce) as progress:
                while True:
                    more = await asyncio.to_thread(self._fill, batch, waiting, known, force)
                    await self._apply(batch, counts)
                    progress.advance(batch.files)
                    if not more:
                        return counts
                    batch = _Batch()

    async def update_at(self, paths: Collection[str]) -> FileCounts | None:
        """Index what is now at these paths. None means that only a scan can tell what that is."""
        scan = self._workspace.last_scan
        found = await asyncio.to_thread(scan.look_again, paths) if scan and paths else None if paths else {}
        if found is None:
            return None
        missing = [path for path, file in found.items() if file is None]
        gone = {file.path: file.stamp for file in await self._index.files(missing)} if missing else {}
        return await self.update({path: file for path, file in found.items() if file}, gone, force=False)

    async def reread(self, paths: Collection[str]) -> None:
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
        counts.indexed += len(batch.updates)
        counts.deleted += len(batch.removed)
        counts.failed += len(batch.problems)
        counts.chunks += batch.chunks

    def _differences(
        self, files: Mapping[str, FoundFile], stamps: Mapping[str, str]
    ) -> tuple[dict[str, FoundFile], dict[str, str]]:
        changed = {path: found for path, found in files.items() if stamps.get(path) != self._stamp(found)}
        return changed, {path: stamps[path] for path in stamps.keys() - files.keys()}

    def _fill(
        self,
        batch: _Batch,
        waiting: Iterator[tuple[str, FoundFile]],
        known: Mapping[str, FileRecord],
        force: bool,
    ) -> bool:
        """Read files into `batch` until it is full. True if more may be waiting."""
        for path, found in waiting:
            try:
                self._read(batch, path, found, None if force else known.get(path))
            except (FileNotFoundError, StorageError) as error:
                batch.removed += [path] if path in known else []
                batch.problems += [f"{error}; skipped"] if isinstance(error, StorageError) else []
            batch.files += 1
            if batch.chunks + batch.files >= _BATCH_CHUNKS:
                return True
        return False

    def _read(self, batch: _Batch, path: str, found: FoundFile, known: FileRecord | None) -> None:
        stamp = self._rules if found.is_young(time.time_ns()) else self._stamp(found)
        mtime = found.mtime_ns / 1e9
        data = read_bytes(path, found.location)
        digest = file_hash(data)
        if known and self._is_unchanged(known, found, digest):
            if (known.stamp, known.mtime) != (stamp, mtime):
                batch.touched.append(known._replace(stamp=stamp, mtime=mtime))
            return
        from memweave.markdown.chunks import cut
        from memweave.markdown.listing import holders_of, records_of

        note = self._workspace.note(path, data)
        chunks = list(cut(note, found.source, self._size))
        records = records_of(note, found.source)
        evergreen = note.evergreen or any(
            PurePosixPath(path).match(p) for p in self._evergreen if p.strip(".")
        )
        found_as = (path, found.source, len(data), mtime, digest, stamp)
        file = FileRecord(*found_as, note.date, evergreen, len(chunks), tuple(note.warnings[:_MOST_WARNINGS]))
        batch.updates.append(FileUpdate(file, chunks, records, holders_of(note, found.source)))
        batch.chunks += len(chunks)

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


@functools.lru_cache(maxsize=16)
def _digest(*rules: object) -> str:
    return f"{zlib.crc32(ascii(rules).encode()):x}:"
