"""`import_history`: store the turns of logs and exports in batches, so that memory use stays flat."""

from __future__ import annotations

import asyncio
import contextlib
import datetime as dt
import itertools
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from memweave.core import places, validation
from memweave.core.arguments import RememberArguments
from memweave.core.progress import Progress
from memweave.core.scope import Filters
from memweave.exceptions import ConfigError, StorageError
from memweave.memories.chats import Chats, stable_id, turn_request
from memweave.memories.request import Request, make_request
from memweave.transcripts.files import INVALID, Reading, Source, sources_in
from memweave.transcripts.formats import FORMATS, read_log
from memweave.transcripts.keeping import keepable
from memweave.transcripts.log import FACT, Log, Said
from memweave.types import ImportResult
from memweave.workspace.citations import code_root
from memweave.workspace.folder import Workspace, file_hash
from memweave.workspace.saving import Save, contents, save

_BATCH_LINES = 2000
_BATCH_CHARS = 500_000
_UNKNOWN, _NOT_JSON = "files in no known format", "files that are not valid JSON"


async def import_history(
    chats: Chats,
    workspace: Workspace,
    filters: Filters,
    paths: Any,
    format: str | None,
    project: str | Path | None,
    dry_run: bool,
) -> ImportResult:
    validation.require(format is None or format in FORMATS, "format", f"one of {', '.join(FORMATS)}", format)
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths or []
    listed = isinstance(paths, list | tuple) and all(isinstance(path, str | os.PathLike) for path in paths)
    validation.require(listed, "paths", "a list of files and folders", paths)
    if filters.all_scopes:
        raise ConfigError("an import cannot write to all scopes; name a user or an agent, or neither")
    job = _Job(workspace, filters, format)
    await asyncio.to_thread(job.find, paths, project)
    bookmark = _Bookmark(workspace, job.identity)
    done = 0 if dry_run else await asyncio.to_thread(bookmark.read)
    lines, imported, known = job.lines(), 0, done
    planned: set[str] = set()  # in a dry run the index does not learn of earlier batches
    await asyncio.to_thread(lambda: next(itertools.islice(lines, done, done), None))
    shown = workspace.config.progress
    with Progress("Importing (kB)", job.size // 1000, shown=shown) as progress:
        shown_size = 0
        while batch := await asyncio.to_thread(job.batch, lines):
            requests = list(filter(None, batch))
            new = await chats.store([r for r in requests if r.id not in planned], dry_run=dry_run)
            imported, known, done = imported + len(new), known + len(requests) - len(new), done + len(batch)
            if dry_run:
                planned.update(request.id for request in new)
            else:
                await asyncio.to_thread(bookmark.write, done)
            progress.advance(job.position // 1000 - shown_size)
            shown_size = job.position // 1000
    if not dry_run:
        await asyncio.to_thread(bookmark.write, 0)
    if not done:
        raise ConfigError(job.why_nothing())
    return ImportResult(
        imported, known, job.conversations, dict(job.files), dict(+job.skipped), tuple(job.failures), dry_run
    )


class _Job:
    """The reading side of one import. Every method blocks."""

    def __init__(self, workspace: Workspace, filters: Filters, format: str | None) -> None:
        self._workspace, self._filters, self._format = workspace, filters, format
        self._sources: list[Source] = []
        self._reading: Reading | None = None
        self._finished = 0  # bytes, of the sources before it
        self.files: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.failures: list[str] = []
        self.conversations, self.size, self.identity, self._searched = 0, 0, "", ""

    def find(self, paths: Sequence[str | Path], project: str | Path | None) -> None:
        found = [Path(os.path.abspath(os.path.expanduser(path))) for path in paths]
        self._searched = ", ".join(map(str, found))
        if not found:
            root = (
                Path(os.path.realpath(os.path.expanduser(project)))
                if project
                else code_root(self._workspace.root)
            )
            found = [
                log
                for name, known in FORMATS.items()
                if self._format in (None, name)
                for log in known.logs_of(root)
            ]
            if not found:
                raise ConfigError(f"no coding agent has a log of the project {root}; name a file or a folder")
            self._searched = f"the logs of {root}"
        self._sources = list(
            dict.fromkeys(source for path in found for source in sources_in(path, self.skipped))
        )
        self.size = sum(source.size for source in self._sources)
        stamps = [(str(source), source.size, source.path.stat().st_mtime_ns) for source in self._sources]
        self.identity = file_hash(ascii([stamps, replace(self._filters, now=None), self._format]).encode())

    @property
    def position(self) -> int:
        return self._finished + (self._reading.position if self._reading else 0)

    def lines(self) -> Iterator[tuple[str, Said, dt.datetime]]:
        """Each turn or fact with its format and its time. One that has none takes that of its file."""
        zone = self._workspace.config.zone()
        for source in self._sources:
            skipped: Counter[str] = Counter()
            self._reading, last = Reading(source, skipped), None
            try:
                saved = dt.datetime.fromtimestamp(source.path.stat().st_mtime, dt.UTC).astimezone(zone)
                name, turns = read_log(Log(iter(self._reading), source.stem, zone, skipped), self._format)
                self.files.update([name] if name else [])
                for said in turns:
                    self.conversations += said.role != FACT and said.conversation != last
                    last = said.conversation
                    yield name or "", said, said.at or saved
            except (StorageError, OSError) as error:  # what came before the fault is kept
                self.failures.append(str(error))
            else:
                skipped = skipped if name else Counter([_NOT_JSON if skipped[INVALID] else _UNKNOWN])
            self.skipped += skipped
            self._finished, self._reading = self._finished + source.size, None

    def batch(self, lines: Iterator[tuple[str, Said, dt.datetime]]) -> list[Request | None]:
        """The next lines as requests, with None for each that cannot be stored."""
        batch: list[Request | None] = []
        size = 0
        for name, said, at in lines:
            batch.append(request := (self._fact if said.role == FACT else self._turn)(name, said, at))
            size += len(request.text) if request else 0
            if len(batch) >= _BATCH_LINES or size >= _BATCH_CHARS:
                break
        return batch

    def why_nothing(self) -> str:
        if self.failures:
            return f"no turn was found: {self.failures[0]}"
        if self.files:
            return f"no turn was found in {self._searched}, read as {' and '.join(self.files)}"
        if self.skipped[_NOT_JSON]:
            return f"no turn was found in {self._searched}: the format is not known, and is not valid JSON"
        known = ", ".join(FORMATS)
        return f"no turn was found in {self._searched}: the format is not known ({known} are)"

    def _turn(self, name: str, said: Said, at: dt.datetime) -> Request | None:
        if text := keepable(said.text, self._workspace.config):
            return turn_request(said._replace(text=text), at, name, "import", self._filters)
        self.skipped["turns with a secret, which the settings refuse"] += 1
        return None

    def _fact(self, name: str, said: Said, at: dt.datetime) -> Request | None:
        scope = {
            key: value
            for key in ("user", "agent", "namespace", "type")
            if (value := getattr(self._filters, key))
        }
        arguments = cast(RememberArguments, {**(said.arguments or {}), **scope, "at": at, "via": "import"})
        try:
            request = make_request(self._workspace, said.text, arguments, quiet=True)
        except ConfigError as error:
            self.skipped[f"facts that cannot be stored ({str(error).partition(', not ')[0][:120]})"] += 1
            return None
        file = places.imported_file(at.date(), name, *request.owner)
        return replace(request, file=file, id=stable_id(request.filters, request.text))


class _Bookmark:
    """How many lines an interrupted import has stored. It only saves time: no line is ever stored twice."""

    def __init__(self, workspace: Workspace, identity: str) -> None:
        self._workspace, self._identity = workspace, identity

    def read(self) -> int:
        with contextlib.suppress(OSError, ValueError, TypeError, LookupError):
            return max(int(json.loads(self._file().read_bytes())[self._identity]), 0)
        return 0

    def write(self, lines: int) -> None:
        file = self._file()
        with contextlib.suppress(StorageError):  # another import keeps its own there
            if (old := contents(file)) or lines:
                save([Save(file, old, json.dumps({self._identity: lines}).encode() if lines else None)])

    def _file(self) -> Path:
        return self._workspace.state_folder() / "import.json"
